# The engine starts by itself, stops when told, dies alone, and leaves nothing behind.
use strict;
use warnings;
use Test::More;
use Gbm;

my $node = start_node('engine');
fill_table($node, 'samples', 20_000, 4);
my $quick = q{SELECT trees FROM gbm_train('quick', 'samples', 'y', '{"n_estimators": 2}')};
my $endless = q{SELECT gbm_train('endless', 'samples', 'y', '{"n_estimators": 1000000, "max_depth": 1}')};
my $slow_source = q{'SELECT *, pg_sleep(0.01) IS NULL AS slow FROM samples'};

is(engine_processes($node, '.*'), 0, 'nothing runs before the first call');
is(query($node, $quick), 2, 'the first call starts the engine');
is(engine_processes($node, 'gpu'), 0, 'a small job does not start CUDA');
kill 'KILL', engine_processes($node, 'engine');
ok(wait_until(sub { !engine_processes($node, '.*') }), 'the engine is gone');
query($node, "SELECT gbm_predict('quick', s) FROM samples s LIMIT 1") for 1 .. 20;
is(engine_processes($node, '.*'), 0, 'scoring single rows starts nothing');

my @racers = map { start_psql($node, $quick) } 1 .. 6;
is($_->(), "2\n", 'sessions can start the engine at the same time') for @racers;
is(engine_processes($node, 'engine'), 1, 'and they share one supervisor');
is(query($node, "SELECT count(DISTINCT version) FROM gbm_models WHERE name = 'quick'"), 7, 'each got its own version');

sub jobs { return query($node, 'SELECT sum(jobs) FROM gbm_devices()') }

for my $device (devices($node))
{
	my $set = "SET gbm.device = $device";
	my $worker = $device eq 'cpu' ? 'cpu' : 'gpu';
	my %phases = (
		reading => "SELECT gbm_train('endless', $slow_source, 'y')",
		boosting => $endless,
		scoring => "SELECT count(*) FROM gbm_predict_batch('quick', 'SELECT * FROM samples WHERE pg_sleep(0.01) IS NOT NULL', 'id')");
	for my $phase (sort keys %phases)
	{
		my $finish = start_psql($node, $set, 'SET statement_timeout = 700', $phases{$phase}, 'RESET statement_timeout', $quick);
		like($finish->(), qr/statement timeout.*^2$/ms, "$device: a timeout stops $phase, and the session works on");
		ok(wait_until(sub { jobs() == 0 }), "$device: the engine drops the job");
	}

	my $finish = start_psql($node, $set, 'BEGIN', $endless, '\! sleep 2', 'ROLLBACK');
	ok(wait_until(sub { jobs() == 1 }), "$device: gbm_devices shows the job");
	query($node, "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE query LIKE 'SELECT gbm_train(''endless%'");
	ok(wait_until(sub { jobs() == 0 }), "$device: a cancel inside a transaction frees the engine");
	like($finish->(), qr/due to user request/, "$device: and is reported");

	for my $victim ($worker, 'engine')
	{
		$finish = start_psql($node, $set, $endless, $quick);
		wait_until(sub { jobs() == 1 });
		kill 'KILL', engine_processes($node, $victim);
		my $output = $finish->();
		is(() = $output =~ /ERROR/g, 1, "$device: killing pg_gbm_$victim costs one error");
		like($output, qr/engine stopped unexpectedly.*^2$/ms, "$device: and the next call works");
	}
}

query($node, 'CREATE ROLE onlooker');
my $watched = start_psql($node, 'SET client_min_messages = notice', "SELECT gbm_train('endless', $slow_source, 'y')", $endless);
sub progress_shows { my ($condition) = @_; wait_until(sub { query($node, "SELECT count(*) FROM gbm_progress WHERE $condition") }) }
sub cancel_job { query($node, 'SELECT pg_cancel_backend(pid) FROM gbm_progress') }
ok(progress_shows("name = 'endless' AND phase = 'reading'"), 'another session sees the job reading');
cancel_job();
ok(progress_shows("phase = 'boosting' AND rows = 20000 AND round BETWEEN 1 AND rounds AND loss > 0 AND seconds > 5.5 AND seconds_left > 0"),
	'and boosting');
is(query($node, 'SET ROLE onlooker; SELECT count(*) FROM gbm_progress'), 0, 'another role does not');
cancel_job();
like($watched->(), qr/NOTICE:  round \d+ of at most 1000000: rmse 0\.\d+/, 'a long job sends notices');
is(query($node, 'SELECT count(*) FROM gbm_progress'), 0, 'an ended job is gone from the view');

is(query($node, "SELECT count(*) FROM gbm_models WHERE name = 'endless'"), 0, 'no stopped job stored anything');
unlike(PostgreSQL::Test::Utils::slurp_file($node->logfile), qr/reinitializing/, 'the cluster never restarted');

query($node, "SET gbm.idle_timeout = 1; $quick; SELECT gbm_devices()");
ok(wait_until(sub { !engine_processes($node, '.*') }), 'an idle engine leaves');

my $finish = start_psql($node, $endless);
wait_until(sub { jobs() == 1 });
$node->stop('immediate');
$finish->();
ok(wait_until(sub { !engine_processes($node, '.*') }), 'the engine does not outlive the server');
is(() = glob($node->data_dir . '/pg_stat_tmp/pg_gbm*.sock'), 0, 'and its socket goes with it');

done_testing();
