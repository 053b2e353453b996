# pgvector's types, where it is installed.
use strict;
use warnings;
use Test::More;
use Gbm;

my $node = start_node('pgvector');
plan skip_all => 'pgvector is not installed'
  unless query($node, "SELECT count(*) FROM pg_available_extensions WHERE name = 'vector'");

# Every number here is exact as a half, the smallest of them a subnormal one.
query(
	$node, q{
	CREATE EXTENSION vector;
	CREATE TABLE embedded AS
	SELECT i AS id, v AS plain, v::vector AS dense, v::halfvec AS half, v::vector::sparsevec AS sparse,
	       coalesce(v[1] * 4 + v[2] * 2 ^ 20 + v[4], 50) AS y
	FROM generate_series(1, 300) i,
	     LATERAL (SELECT CASE WHEN i % 31 > 0 THEN ARRAY[i % 5 / 4.0 - 0.5, i % 2 / 2 ^ 20, 0, i % 3 * 16]::real[] END) s (v)});

my $exact = '"n_estimators": 1, "learning_rate": 1, "reg_lambda": 0, "max_depth": 12';
for my $device (devices($node))
{
	for my $trained (qw(plain dense half sparse))
	{
		query($node, "SET gbm.device = $device; SELECT gbm_train('m', 'SELECT $trained AS v, y FROM embedded', 'y', '{$exact}')");
		for my $scored (qw(plain dense half), $trained eq 'sparse' ? 'sparse' : ())
		{
			my $source = "SELECT id, $scored AS v, y FROM embedded";
			is( query(
					$node, "SET gbm.device = $device;
					SELECT count(*) FROM ($source) t JOIN gbm_predict_batch('m', '$source', 'id') ON key = id
					WHERE abs(prediction - y) < 1e-5 AND prediction = gbm_predict('m', t) AND prediction = gbm_predict('m', to_jsonb(t))"),
				300,
				"$device: trained on $trained, scored on $scored");
		}
	}
}

query($node, "SELECT gbm_train('m', 'SELECT dense AS v, y FROM embedded', 'y', '{$exact}')");
is(query($node, "SELECT max(abs(gbm_predict('m', half) - y)) < 1e-5 FROM embedded"), 't', 'a vector alone is a row');
like(
	($node->psql('postgres', q{SELECT gbm_fit($$SELECT v::sparsevec, 1 AS y FROM unnest(ARRAY['{1:1}/5', '{1:1}/7']) v$$, 'y')}))[2],
	qr/unequal length: 5 and 7/,
	'sparse vectors of two sizes are an error');

done_testing();
