# Whatever dies, stops or runs out costs at most the job: the engine never restarts the cluster, and nothing is left.
use strict;
use warnings;
use Test::More;
use PostgreSQL::Test::Utils;
use Gbm;

my $node = start_node('faults', 'restart_after_crash = on');
my $data = $node->data_dir;
fill_table($node, 'samples', 200_000, 12);
query($node, q{SELECT gbm_train('m', 'samples', 'y', '{"n_estimators": 2}')});
my $quick = q{SELECT trees FROM gbm_train('quick', 'SELECT * FROM samples LIMIT 999', 'y', '{"n_estimators": 2}')};
my $endless = q{SELECT gbm_fit('SELECT * FROM samples LIMIT 999', 'y', '{"n_estimators": 1000000, "max_depth": 1}')};
my $parallel = 'SET parallel_setup_cost = 0; SET min_parallel_table_scan_size = 0';
query($node, 'CREATE FUNCTION slowly() RETURNS boolean LANGUAGE plpgsql PARALLEL SAFE AS $$ BEGIN PERFORM pg_sleep(0.001); RETURN true; END $$');
my $slow_rows = 'SELECT * FROM samples WHERE id % 50 > 0 OR slowly()';

sub holds { my ($condition) = @_; wait_until(sub { query($node, "SELECT $condition") eq 't' }) }
sub in_phase { holds("count(*) = ${\ ($_[1] // 1)} FROM gbm_progress WHERE phase = '$_[0]'") }
sub cancel_all { query($node, "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE query ~ 'gbm_(fit|predict)' AND pid <> pg_backend_pid()") }
sub restarts { scalar(() = slurp_file($node->logfile) =~ /reinitializing/g) }

sub is_clean
{
	ok(holds('sum(jobs) = 0 AND NOT EXISTS (SELECT FROM gbm_progress) FROM gbm_devices()') && wait_until(sub { !engine_processes($node, 'cpu|rank') })
		  && !(() = glob "$data/pg_stat_tmp/pg_gbm-progress* $data/base/pgsql_tmp/*"), "$_[0]: nothing is left");
}

# Binning is short, so the job is held still while the test looks at its phase.
sub stop_in_binning
{
	my ($worker) = @_;
	for (my $phase = 0; $phase < 2;)
	{
		my ($file) = glob "$data/pg_stat_tmp/pg_gbm-progress*";
		$phase = unpack('L', ($file && eval { slurp_file($file) }) || "\0\0\0\0");
	}
	kill 'STOP', engine_processes($node, $worker);
}

for my $device (devices($node))
{
	my $worker = $device eq 'cpu' ? 'cpu' : 'gpu';
	my %phases = (
		reading => [ "SELECT gbm_fit('$slow_rows', 'y')", sub { in_phase('reading') } ],
		binning => [ q{SELECT gbm_fit('samples', 'y', '{"n_estimators": 1000000, "max_bin": 60000}')}, sub { stop_in_binning($worker) } ],
		boosting => [ $endless, sub { in_phase('boosting') } ],
		refitting => [ q{SELECT gbm_fit('samples', 'y', '{"n_estimators": 1000000, "max_depth": 1, "refit": true, "time_limit": 2}')}, sub { in_phase('refitting') } ]);
	$phases{scoring} = [ "SELECT count(*) FROM gbm_predict_batch('m', '$slow_rows', 'id')", sub { holds('sum(jobs) = 1 FROM gbm_devices()') } ] if $device eq 'cuda';
	for my $phase (sort keys %phases)
	{
		my $finish = start_psql($node, "SET gbm.device = $device", $phases{$phase}[0], $quick);
		$phases{$phase}[1]->();
		kill 'KILL', engine_processes($node, $worker);
		like($finish->(), qr/\AERROR:  the pg_gbm engine stopped unexpectedly(?!.*ERROR).*^2$/ms, "$device: killed while $phase");

		$finish = start_psql($node, "SET gbm.device = $device", $phases{$phase}[0], 'SET gbm.device = cpu', $quick);
		$phases{$phase}[1]->();
		kill 'STOP', engine_processes($node, $worker);
		cancel_all();
		like($finish->(), qr/\AERROR:  canceling statement(?!.*ERROR).*^2$/ms, "$device: stopped while $phase, it can be cancelled");
		kill 'CONT', engine_processes($node, 'gpu');
		is_clean("$device, $phase");
	}
}

my $finish = start_psql($node, $quick, '\! sleep 1', 'SET statement_timeout = 200', $quick, 'SELECT 42');
holds("count(*) > 0 FROM pg_stat_activity WHERE state = 'idle' AND query LIKE '%quick%'");
kill 'STOP', engine_processes($node, 'engine');
like($finish->(), qr/statement timeout.*^42$/ms, 'a stopped supervisor can be waited for no longer than the timeout');
kill 'CONT', engine_processes($node, 'engine');

$node->append_conf('postgresql.conf', "gbm.max_jobs = 2\ngbm.device = cpu");
$node->reload;
my @running = map { start_psql($node, $endless) } 1, 2;
in_phase('boosting', 2);
my ($waiting, $impatient) = (start_psql($node, $quick), start_psql($node, 'SET statement_timeout = 1500', $quick));
ok(in_phase('queued', 2), 'jobs past gbm.max_jobs queue');
like($impatient->(), qr/statement timeout/, 'cancellably');
is(query($node, "SELECT count(*) FROM gbm_predict_batch('m', 'samples', 'id'), gbm_evaluate('m', 'samples') WHERE metric = 'rmse'"), 200_000, 'scoring does not wait');
query($node, "SELECT pg_cancel_backend(min(pid)) FROM gbm_progress WHERE phase = 'boosting'");
is($waiting->(), "2\n", 'a waiting job runs when one ends');
is(query($node, qq{SELECT length(gbm_fit(\$s\$SELECT x1, y FROM samples WHERE id < 9 AND length(gbm_fit('SELECT x1, y FROM samples LIMIT 9', 'y', '{"n_estimators": 1}')) > 0\$s\$, 'y', '{"n_estimators": 1}')) > 0}), 't',
	"a job inside another's source does not wait behind it");
cancel_all();
$_->() for @running;
is_clean('the queue');

my $fit = q{SELECT md5(gbm_fit('samples', 'y', '{"n_estimators": 2}'))};
is(query($node, "$parallel; SET max_parallel_workers = 0; $fit"), query($node, "$parallel; $fit"), 'with no free worker, the model is the same');
like(attempt($node, "SET gbm.memory_limit = '32MB'", q{SELECT gbm_fit('samples', 'y', '{"n_estimators": 1, "grow_policy": "symmetric", "max_depth": 16}')}),
	qr/ERROR:  the job needs more than gbm.memory_limit/, 'memory beyond the limit is an error');
like(attempt($node, 'SET gbm.device = cuda', "SET gbm.gpu_memory_limit = '64kB'", $fit), qr/ERROR:  the GPU has no room/, 'so is GPU memory') if grep { $_ eq 'cuda' } devices($node);

# Workers inherit the supervisor's limits.
for my $lack ([ '--data=30000000', '2GB', qr/out of memory|stopped unexpectedly/ ], [ '--fsize=4000000', '32MB', qr/could not write a temporary file/ ])
{
	my ($limit, $memory, $error) = @$lack;
	query($node, $quick);
	system_or_bail('prlimit', $limit, '--pid', engine_processes($node, 'engine'));
	like(attempt($node, "SET gbm.memory_limit = '$memory'", $fit), qr/ERROR:.*$error/, "the system refuses more than $limit");
	kill 'TERM', engine_processes($node, 'engine');
	wait_until(sub { !engine_processes($node, '.*') });
	is_clean($limit);
}

$finish = start_psql($node, $parallel, "SELECT gbm_fit('$slow_rows', 'y')", $quick);
holds("count(*) > 0 FROM pg_stat_activity WHERE backend_type = 'parallel worker' AND wait_event = 'PgSleep'");
query($node, "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE backend_type = 'parallel worker'");
like($finish->(), qr/terminating.*^2$/ms, 'a terminated parallel worker costs one error');
is_clean('a terminated worker');
is(restarts(), 0, 'none of that restarted the cluster');

# PostgreSQL itself restarts when one of its own processes is killed.
for my $victim ('client backend', 'parallel worker')
{
	my $before = restarts();
	$finish = start_psql($node, $parallel, "SELECT gbm_fit('$slow_rows', 'y')");
	my $process;
	wait_until(sub { $process = query($node, "SELECT min(pid) FROM pg_stat_activity WHERE backend_type = '$victim' AND wait_event = 'PgSleep'") });
	kill 'KILL', $process;
	$finish->();
	wait_until(sub { restarts() > $before && $node->psql('postgres', 'SELECT') == 0 });
	is_clean("a killed $victim");
	query($node, 'INSERT INTO samples OVERRIDING SYSTEM VALUE SELECT i, ' . ('random(), ' x 12) . 'random() FROM generate_series(1, 200000) i; ANALYZE samples');
}

$finish = start_psql($node, $endless);
in_phase('boosting');
my ($postmaster) = slurp_file("$data/postmaster.pid") =~ /(\d+)/;
$node->kill9;
$finish->();
ok(wait_until(sub { !engine_processes($node, '.*') }), 'the engine leaves with a killed postmaster');
wait_until(sub { !processes_in($node) && !kill 0, $postmaster });
$node->start;
is_clean('a killed postmaster');
is(query($node, "SELECT count(*) FROM gbm_models WHERE name = 'm'"), 1, 'and the stored model is there');

done_testing();
