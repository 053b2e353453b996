# Jobs stay within their limits, spill the rest, and give everything back.
use strict;
use warnings;
use List::Util qw(max sum0);
use Test::More;
use PostgreSQL::Test::Utils;
use Gbm;

my $node = start_node('memory');
fill_table($node, 'large', 900_000, 32);    # 130 MB as raw rows, and 100 MB binned
my $options = '{"n_estimators": 2, "max_depth": 4}';
my $fit = "SELECT md5(gbm_fit('large', 'y', '$options'))";
my $limits = "SET gbm.memory_limit = '32MB'; SET gbm.gpu_memory_limit = '24MB'";

sub status_megabytes
{
	my ($field, @processes) = @_;
	return sum0(map { (eval { slurp_file("/proc/$_/status") } // '') =~ /^$field:\s*(\d+)/m ? $1 / 1024 : 0 } @processes);
}

# Runs statements on the CPU. Returns their output, and the most memory that the job's process held.
sub with_peak
{
	my $finish = start_psql($node, 'SET gbm.device = cpu', @_);
	my ($peak, @workers) = (0);
	wait_until(sub { @workers = engine_processes($node, 'cpu') });
	wait_until(sub { my $now = status_megabytes('VmHWM', @workers); $peak = max($peak, $now); !$now });
	return ($finish->() =~ s/\n$//r, $peak);
}

my ($unlimited, $free_peak) = with_peak($fit);
my ($limited, $peak) = with_peak($limits, $fit);
is($limited, $unlimited, 'a table four times the limit gives the same model');
cmp_ok($free_peak, '>', 128, 'with no limit the job holds the table');
cmp_ok($peak, '<', 32 + 8, 'with one it holds no more than the limit, beside its program and its ring');

my $unique = q{SELECT trees FROM gbm_train('m', 'SELECT x1, md5(id::text) || md5(x2::text) AS token, y FROM large', 'y', '{"n_estimators": 1}')};
($limited, $peak) = with_peak($limits, $unique);
is($limited, 1, 'unique text, twice the limit, trains');
cmp_ok($peak, '<', 32 + 8, 'within the limit');

# 100,000 rows by 20,000 features would be 2 GB as bytes.
query(
	$node, q{CREATE UNLOGGED TABLE tagged AS
	SELECT (SELECT array_agg('t' || (noise(i, k) * 20000)::int) FROM generate_series(1, 10) k) AS tags, noise(i, 1) AS y
	FROM generate_series(1, 100000) i});
my $sparse = "SELECT md5(gbm_fit('tagged', 'y', '$options'))";
(my $sparse_model, $peak) = with_peak($sparse);
cmp_ok($peak, '<', 120, 'sparse data takes memory by its non-zeros');

for my $device (devices($node))
{
	my $set = "SET gbm.device = $device; $limits";
	is(query($node, "$set; $fit"), $unlimited, "$device: pages give the same model");
	is(query($node, "$set; $sparse"), $sparse_model, "$device: so do pages of sparse rows");
	like(
		($node->psql('postgres', "$set; SET temp_file_limit = '10MB'; $fit"))[2],
		qr/temporary file size exceeds temp_file_limit/,
		"$device: spilling respects temp_file_limit");

	my $worker = $device eq 'cpu' ? 'cpu' : 'gpu';
	my $finish = start_psql($node, $set, q{SELECT gbm_fit('large', 'y', '{"n_estimators": 100000}')});
	my $spills = sub { grep { (readlink($_) // '') =~ m{/base/pgsql_tmp/pgsql_tmp} } map { glob "/proc/$_/fd/*" } engine_processes($node, $worker) };
	ok(wait_until($spills), "$device: the file lies where PostgreSQL's temporary files do");
	kill 'KILL', engine_processes($node, $worker);
	$finish->();
	is(() = glob($node->data_dir . '/base/pgsql_tmp/*'), 0, "$device: and a crash does not leave it behind");

	my $cycle = join '', map {
		"SET statement_timeout = " . ($_ % 5 ? 0 : 30) . ";
		 SELECT length(gbm_fit('SELECT * FROM large LIMIT 20000', 'y', '{\"n_estimators\": " . ($_ % 5 ? 1 : 99999) . "}'));"
	} 1 .. 25;
	my $held = sub {
		$node->psql('postgres', "SET gbm.device = $device; $cycle", on_error_stop => 0);
		wait_until(sub { query($node, 'SELECT sum(jobs) FROM gbm_devices()') == 0 });
		sleep 1;
		return (status_megabytes('RssAnon', engine_processes($node, '.*')),
			query($node, 'SELECT coalesce(sum(used_bytes), 0) / 1048576.0 FROM gbm_devices()'));
	};
	my @first = $held->();
	my @second = $held->();
	cmp_ok($second[0], '<', $first[0] + 8, "$device: 50 jobs, some cancelled, leave host memory where it was");
	cmp_ok($second[1], '<', $first[1] + 40, "$device: and GPU memory");
}

done_testing();
