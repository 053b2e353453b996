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

# Asking for a GPU that is not there must not cut off others who ask at the same time.
my $listing = $node->basedir . '/devices.sql';
PostgreSQL::Test::Utils::append_to_file($listing, 'SELECT count(*) FROM gbm_devices();');
$node->command_like([ qw(pgbench -n -c 8 -t 20 -f), $listing, 'postgres' ],
	qr{processed: 160/160}, '8 connections list the devices');

done_testing();
