# Several ranks make the model that one does, and a rank that fails ends the job with one error.
use strict;
use warnings;
use Test::More;
use Gbm;

my $node = start_node('ranks');
fill_table($node, 'samples', 20_000, 4);
my $features = 'x1, x2, x3, x4';
my %cases = (
	binary => [ "SELECT $features, y > 0.7 AS y FROM samples", '"eval_metric": "auc", "validation_fraction": 0.2' ],
	multiclass => [ "SELECT $features, (y * 2)::int::text AS y FROM samples", '"num_leaves": 12' ],
	quantile => [ 'samples', '"quantile_alpha": [0.2, 0.9]' ],
	categorical => [ "SELECT x2, ''c'' || (x1 * 600)::int AS c, y FROM samples", '"subsample": 0.7' ],
	# Groups stay whole, so the ranks of these two are uneven, or have no rows.
	ranking => [ "SELECT $features, (y * 2)::int AS y, log(id)::int AS q FROM samples WHERE id < 3000", '"group": "q"' ],
	'one group' => [ "SELECT $features, (y * 2)::int AS y, 1 AS q FROM samples WHERE id < 300", '"group": "q"' ]);

sub fit
{
	my ($case, $device, $rounds) = @_;
	return qq{SELECT md5(gbm_fit('$case->[0]', 'y', '{"device": "$device", "n_estimators": $rounds, $case->[1]}'))};
}

sub rank_processes { return engine_processes($node, 'cpu|rank') }

for my $device (devices($node))
{
	for my $name (sort keys %cases)
	{
		my $one = query($node, fit($cases{$name}, $device, 3));
		is(query($node, fit($cases{$name}, "$device:$_", 3)), $one, "$device:$_ makes the same $name model") for '0,0', '0,0,0';
	}

	my $endless = fit([ 'samples', '"max_depth": 1' ], "$device:0,0", 1_000_000);
	for my $fault ([ KILL => qr/engine stopped unexpectedly/ ], [ STOP => qr/did not answer within gbm.rank_timeout/ ], [ cancel => qr/user request/ ])
	{
		my ($signal, $error) = @$fault;
		my $timeout = $signal ne 'STOP' ? 300 : $device eq 'cpu' ? 2 : 6;
		my $finish = start_psql($node, "SET gbm.rank_timeout = $timeout", $endless, 'SELECT 42');
		wait_until(sub { query($node, "SELECT count(*) FROM gbm_progress WHERE round > 0 AND device = '$device:0,0'") });
		is(rank_processes(), 2, "$device: each rank has a process");
		if ($signal eq 'cancel') { query($node, 'SELECT pg_cancel_backend(pid) FROM gbm_progress') }
		else { kill $signal, (rank_processes())[1] }
		my $output = $finish->();
		like($output, qr/\AERROR:  (?!.*ERROR).*$error.*^42$/ms, "$device: $signal gives one error, and the session works on");
		ok(wait_until(sub { !rank_processes() }), "$device: and no rank is left");
	}
}

query($node, q{SELECT gbm_train('m', 'samples', 'y', '{"n_estimators": 9, "device": "cpu:0,0"}')});
is(query($node, "SELECT device FROM gbm_models WHERE name = 'm'"), 'cpu:0,0', 'the summary lists the devices');
is(query($node, "SELECT md5(gbm_fit('SELECT x1, (x2 * 3)::int AS c, (y * 2)::int AS y FROM samples', 'y', '{\"device\": \"cpu:0,0\", \"features\": [\"c\"], \"validation_fraction\": 0.2}'))"),
	query($node, "SELECT md5(gbm_fit('SELECT x1, (x2 * 3)::int AS c, (y * 2)::int AS y FROM samples', 'y', '{\"device\": \"cpu\", \"features\": [\"c\"], \"validation_fraction\": 0.2}'))"),
	'ranks choose the same settings');
like(attempt($node, q{SELECT gbm_train('t', 'samples', 'y', '{"device": "cpu:0,0", "time_limit": 0.5, "n_estimators": 1000000}')}), qr/promoted/, 'and agree when time is up');
like(attempt($node, fit([ 'SELECT x1, y + 1 AS y, true AS seen FROM samples', '"event": "seen"' ], 'cpu:0,0', 1)), qr/NOTICE:  the Cox objective needs all rows on one device/, 'Cox says that it takes one device');
like(attempt($node, fit([ 'SELECT x1, true AS y FROM samples', '"max_depth": 1' ], 'cpu:0,0,0', 1)), qr/\AERROR:  (?!.*ERROR).*only one class/s, 'an error of every rank is reported once');
like(attempt($node, "SET gbm.memory_limit = '64MB'", fit($cases{quantile}, 'cpu:0,0,0', 1)), qr/too low for 3 ranks/, 'the ranks share the memory limit');
like(attempt($node, fit($cases{quantile}, 'cuda:0,999', 1)), qr/ERROR:  there is no (usable GPU|GPU 999)|without CUDA/, 'an absent GPU is an error');

if (grep { $_ eq 'cuda' } devices($node))
{
	my @scores = ("SELECT md5(array_agg(prediction ORDER BY key)::text) FROM gbm_predict_batch('m', 'samples', 'id')",
		"SELECT sum(hashfloat8(gbm_predict('m', s))) FROM samples s");
	my $parallel = 'SET parallel_setup_cost = 0; SET min_parallel_table_scan_size = 0';
	for my $device ('cuda:0,0', 'cuda:all')
	{
		is(query($node, "SET gbm.device = '$device'; $parallel; $_"), query($node, "SET gbm.device = cpu; $_"), "$device scores alike") for @scores;
	}
}

done_testing();
