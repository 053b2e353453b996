# Many connections scoring batches at once get right answers, and share one CUDA context.
use strict;
use warnings;
use Test::More;
use Gbm;

my $node = start_node('concurrency', 'max_connections = 120');
fill_table($node, 'points', 20_000, 5);
query($node, q{SELECT gbm_train('m', 'points', 'y', '{"n_estimators": 20, "device": "cpu"}')});
my $wanted = query($node,
	q{SET gbm.enable_batching = off; SELECT sum(hashfloat8(gbm_predict('m', t) + id)) FROM points t});

my $script = $node->basedir . '/score.sql';
PostgreSQL::Test::Utils::append_to_file(
	$script, qq{
	SELECT 1 / (sum(hashfloat8(prediction + key)) = $wanted)::int FROM gbm_predict_batch('m', 'points', 'id');
	SELECT 1 / (sum(hashfloat8(gbm_predict('m', t) + id)) = $wanted)::int FROM points t;});

for my $device (devices($node))
{
	local $ENV{PGOPTIONS} = "-c gbm.device=$device";
	$node->command_like(
		[ qw(pgbench -n -c 100 -j 4 -t 2 -f), $script, 'postgres' ],
		qr{processed: 200/200},
		"100 connections score on $device");
	is(engine_processes($node, 'gpu'), 1, 'one process holds the context') if $device eq 'cuda';
}

# Each partition has a batch node of its own, and together they would need more sockets than a backend may open.
query($node, 'CREATE TABLE parted (LIKE points) PARTITION BY HASH (id);'
	  . join('', map { "CREATE TABLE part$_ PARTITION OF parted FOR VALUES WITH (MODULUS 200, REMAINDER $_);" } 0 .. 199)
	  . 'INSERT INTO parted TABLE points; ANALYZE parted');
is(query($node, "SET gbm.device = $_; SET max_parallel_workers_per_gather = 0; SELECT sum(hashfloat8(gbm_predict('m', t) + id)) FROM parted t"),
	$wanted, "200 partitions score on $_")
  for devices($node);

# Asking for a GPU that is not there must not cut off others who ask at the same time.
my $listing = $node->basedir . '/devices.sql';
PostgreSQL::Test::Utils::append_to_file($listing, 'SELECT count(*) FROM gbm_devices();');
$node->command_like([ qw(pgbench -n -c 8 -t 20 -f), $listing, 'postgres' ],
	qr{processed: 160/160}, '8 connections list the devices');

# Two retrainings at once take turns, while other sessions score and listen.
query(
	$node, q{CREATE TABLE facts AS SELECT noise(i, 1) AS x, noise(i, 1) AS y FROM generate_series(1, 200) i;
	SELECT gbm_train('fresh', 'facts', 'y');
	INSERT INTO facts SELECT noise(i, 1), noise(i, 1) FROM generate_series(201, 20000) i});
my $scorer = start_psql(
	$node, 'LISTEN pg_gbm', q{DO $$ BEGIN
		WHILE (SELECT count(*) FROM gbm_runs) < 2 LOOP
			ASSERT abs(gbm_predict('fresh', '{"x": 0.5}') - 0.5) < 0.05;
		END LOOP; END $$}, 'SELECT pg_sleep(0.2)');
$node->poll_query_until('postgres', q{SELECT count(*) = 1 FROM pg_stat_activity WHERE query LIKE 'DO %'});
my @runs = map { start_psql($node, q{SELECT outcome, version FROM gbm_retrain('fresh')}) } 1 .. 2;
is(join('', sort map { $_->() } @runs), "promoted|2\nunchanged|2\n", 'the second retraining sees the first');
my $heard = $scorer->();
unlike($heard, qr/ERROR|fresh/, 'scoring goes on, and no notification names the model');
like($heard, qr/"run": 1, "outcome": "promoted".*"run": 2, "outcome": "unchanged"/s, 'each outcome is announced');

done_testing();
