# More than 2^31 cells in one page, and more than 2^16 columns. It takes about 16 GB of memory, so it runs only when asked for.
use strict;
use warnings;
use Test::More;
use Gbm;

plan skip_all => 'PG_TEST_EXTRA does not include "large"' unless ($ENV{PG_TEST_EXTRA} // '') =~ /\blarge\b/;

my $node = start_node('large', "gbm.memory_limit = 64GB\nmax_worker_processes = 20\nmax_parallel_workers = 16\nwork_mem = 256MB");
query(
	$node, q{
	CREATE TABLE patterns (id int, x real[], y real);
	ALTER TABLE patterns ALTER x SET STORAGE PLAIN;
	INSERT INTO patterns SELECT i, x, x[1] + 2 * x[1000] + 4 * x[2000] FROM generate_series(0, 999) i,
	    LATERAL (SELECT array_agg((noise(i, f) > 0.5)::int::real ORDER BY f) FROM generate_series(1, 2000) f) s (x);
	CREATE TABLE picks AS SELECT (noise(i, 0) * 999)::int AS id FROM generate_series(1, 1200000) i;
	ANALYZE});

my %models;
for my $device (devices($node))
{
	my $summary = query(
		$node, qq{SELECT rows * features FROM gbm_train('m', 'SELECT x, y FROM picks JOIN patterns USING (id)', 'y',
		'{"n_estimators": 1, "learning_rate": 1, "reg_lambda": 0, "max_depth": 3, "device": "$device"}')});
	is($summary, 2_400_000_000, "$device: every cell is read");
	is(query($node, "SELECT max(abs(gbm_predict('m', p) - y)) < 1e-6 FROM patterns p"), 't', "$device: and learned from");
	$models{ query($node, "SELECT md5(gbm_model('m'))") } = 1;
}
is(keys %models, 1, 'the devices agree');

# Only the last element follows the target.
query(
	$node, q{CREATE TABLE broad AS SELECT array_fill(noise(i, 1)::real, '{66000}') || i::real AS x, (i > 150)::int * 9 AS y
	FROM generate_series(1, 300) i});
for my $device (devices($node))
{
	query($node, qq{SELECT gbm_train('m', 'broad', 'y',
		'{"n_estimators": 1, "learning_rate": 1, "reg_lambda": 0, "max_depth": 1, "max_bin": 512, "device": "$device"}')});
	is(query($node, "SELECT max(abs(gbm_predict('m', b) - y)) < 1e-6 FROM broad b"), 't', "$device: more two-byte columns than a CUDA grid has layers");
}

done_testing();
