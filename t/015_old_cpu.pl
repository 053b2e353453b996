# On an emulated CPU without AVX, scores and SHAP values are the same.
use strict;
use warnings;
use IPC::Run;
use Test::More;
use Gbm;

my @emulator = qw(qemu-x86_64 -cpu Nehalem);
chomp(my $server = `pg_config --bindir` =~ s{$}{/postgres}r);
plan skip_all => 'qemu-user cannot run this server' if system("@emulator $server -V >/dev/null 2>&1") != 0;

my $node = start_node('old_cpu', "gbm.device = cpu\njit = off");
fill_table($node, 'samples', 5000, 6);
query($node, q{ALTER TABLE samples ADD c text; UPDATE samples SET c = 'c' || (x2 * 9)::int;
	SELECT gbm_train('m', 'samples', 'y', '{"n_estimators": 30}')});

my @queries = map { "SELECT md5(string_agg(v::text, ',' ORDER BY v)) AS digest FROM ($_) s (v)" }
  "SELECT gbm_predict('m', t) FROM samples t",
  "SELECT gbm_predict('m', t) FROM samples t WHERE id = 7",
  "SELECT e::text FROM samples t, gbm_explain('m', t) e WHERE id < 20";
my @native = map { query($node, $_) } @queries;
$node->stop;

IPC::Run::run([ @emulator, $server, '--single', '-D', $node->data_dir, 'postgres' ], \(join '', map { "$_\n" } @queries), '>&', \my $output);
is_deeply([ $output =~ /digest = "(\w+)"/g ], \@native, 'batches, single rows and explanations') or diag $output;

done_testing();
