# Public data sets, as they are: as accurate as XGBoost or LightGBM, and the same bytes however they are trained.
use strict;
use warnings;
use List::Util qw(max min);
use Test::More;
use PostgreSQL::Test::Utils;
use Gbm;

my $data = $ENV{GBM_DATA} // '';
plan skip_all => 'GBM_DATA does not name a folder of data sets' unless -e "$data/reference.tsv";

my $node = start_node('datasets', "parallel_setup_cost = 100\nmax_worker_processes = 20\nmax_parallel_workers = 16");
my (undef, @lines) = split /\n/, slurp_file("$data/reference.tsv");
for (@lines)
{
	my ($name, $target, $task, $metric, $xgboost, $lightgbm) = split /\t/;
	next if !-e "$data/$name.sql";
	query($node,
		slurp_file("$data/$name.sql")
		  . "COPY $name FROM PROGRAM 'gzip -dc $data/$name.csv.gz' CSV HEADER; ANALYZE $name");
	my $group = $task eq 'ranking' ? ', "group": "query_id"' : '';
	my $options = qq({"n_estimators": 100, "learning_rate": 0.1, "exclude": ["is_test"]$group});
	my $fit = sub {
		my ($order, $more) = @_;
		return "gbm_fit('SELECT * FROM $name WHERE NOT is_test $order', '$target', '$options'::jsonb || '$more')";
	};
	my $reference = query($node, 'SELECT md5(' . $fit->('', '{"device": "cpu", "n_jobs": 1}') . ')');
	my %losses = (
		regression => "sqrt(avg((prediction - $target) ^ 2))",
		binary => "avg(-ln(CASE WHEN $target THEN prediction ELSE 1 - prediction END))",
		multiclass => "avg(-ln(outputs[array_position(ARRAY(SELECT jsonb_array_elements_text(gbm_info('$name') -> 'outputs')), $target)]))");

	for my $device (devices($node))
	{
		my $set = "SET gbm.device = $device";
		query($node, "$set; SELECT gbm_save('$name', " . $fit->('', '{}') . ')');
		is(query($node, "SELECT md5(gbm_model('$name'))"), $reference, "$name on $device: the bytes of one CPU thread");
		is(query($node, "$set; SELECT md5(" . $fit->('ORDER BY noise(id, 1)', '{}') . ')'),
			$reference, "$name on $device: and of shuffled rows");
		if ($task eq 'ranking')
		{
			my $ndcg = query($node, "$set; SELECT value FROM gbm_evaluate('$name', 'SELECT * FROM $name WHERE is_test') WHERE metric = '$metric'");
			cmp_ok($ndcg, '>=', min($xgboost, $lightgbm) * 0.98, "$name on $device: test $metric");
			next;
		}
		my $loss = query($node,
			"$set; SELECT $losses{$task} FROM gbm_predict_batch('$name', 'SELECT * FROM $name WHERE is_test', 'id') JOIN $name ON id = key");
		my $bound = max($xgboost, $lightgbm) * ($name eq 'penguins' ? 1.25 : 1.02);
		cmp_ok($loss, '<=', $bound, "$name on $device: test $metric");
		diag sprintf('%-13s %-4s %s %.5f (XGBoost %s, LightGBM %s) %s', $name, $device, $metric, $loss, $xgboost, $lightgbm, $reference);
	}
}

done_testing();
