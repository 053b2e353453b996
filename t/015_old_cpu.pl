# On an emulated CPU without AVX, models, scores and SHAP values are the same.
use strict;
use warnings;
use IPC::Run;
use Test::More;
use PostgreSQL::Test::Utils;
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

# The engine starts its workers with execl, which this library turns into a start of the emulator.
my $folder = PostgreSQL::Test::Utils::tempdir();
chomp(my $engine = `pg_config --pkglibdir` =~ s{$}{/pg_gbm_engine}r);
my $words = join ', ', map { qq("$_") } @emulator, $engine;
append_to_file(
	"$folder/emulate.c", qq{int execvp(const char *, char *const *), creat(const char *, unsigned);
	int execl(char *path, char *name, char *first, char *second)
	{
		if (__builtin_strcmp(first, "--worker") != 0)
			return execvp(path, (char *[]){name, first, second, 0});
		creat("$folder/emulated", 0600);
		return execvp("$emulator[0]", (char *[]){$words, first, second, 0});
	}});
system_or_bail(qw(cc -shared -fPIC -fno-builtin -o), "$folder/emulate.so", "$folder/emulate.c");
ok(wait_until(sub { !engine_processes($node, '.*') }), 'the native engine has left');
{
	local $ENV{LD_PRELOAD} = "$folder/emulate.so";
	$node->start;
}
is(query($node, q{SELECT gbm_fit('samples', 'y', '{"n_estimators": 30}') = gbm_model('m')}), 't', 'training gives the same bytes');
ok(-e "$folder/emulated", 'on the emulated CPU');

done_testing();
