# In namespaces of its own: the postmaster as PID 1, a disk that fills, limits on CPU and memory, and an upgrade under a running engine.
use strict;
use warnings;
use IPC::Run;
use Test::More;
use PostgreSQL::Test::Utils;
use Gbm;

my @unshare = qw(unshare --user --map-current-user --keep-caps --pid --fork --mount-proc);
plan skip_all => 'this user cannot make namespaces' if system("@unshare mount -t tmpfs none /tmp 2>/dev/null") != 0;

my $node = start_node('container', 'gbm.device = cpu');
fill_table($node, 'samples', 200_000, 12);
query($node, 'ALTER TABLE samples SET LOGGED');
$node->stop;

# The server sees a copy of the library's folder, which the test can change.
my ($data, $copy) = ($node->data_dir, PostgreSQL::Test::Utils::tempdir());
chomp(my $installed = `pg_config --pkglibdir`);
system_or_bail('sh', '-c', "mkdir -p $data/base/pgsql_tmp && cp $installed/pg_gbm.so $installed/pg_gbm_engine $copy");
$node->append_conf('postgresql.conf', "dynamic_library_path = '$copy:\$libdir'");
my $log = '';
my $cgroup = PostgreSQL::Test::Utils::tempdir();
my $mounts = "mount -t tmpfs -o size=2m none $data/base/pgsql_tmp && mount --bind $cgroup /sys/fs/cgroup";
my $server = IPC::Run::start([ @unshare, 'sh', '-c', "$mounts && exec postgres -D $data" ], '>&', \$log);
wait_until(sub { $server->pump_nb; $node->psql('postgres', 'SELECT') == 0 });
query($node, "UPDATE pg_proc SET probin = '$copy/pg_gbm' WHERE probin LIKE '%pg_gbm'");
is(query($node, "SELECT split_part(pg_read_file('postmaster.pid'), E'\\n', 1)"), 1, 'the postmaster is PID 1');

my $quick = q{SELECT trees FROM gbm_train('quick', 'samples', 'y', '{"n_estimators": 2}')};
my $endless = q{SELECT gbm_fit('SELECT * FROM samples LIMIT 999', 'y', '{"n_estimators": 1000000, "max_depth": 1}')};
sub await_boosting { wait_until(sub { query($node, "SELECT count(*) FROM gbm_progress WHERE phase = 'boosting'") }) }

like(attempt($node, "SET gbm.memory_limit = '32MB'", '\set VERBOSITY verbose', $quick), qr/ERROR:  53100: could not write a temporary file/, 'a full disk is an error');

for my $fault ([ KILL => 'cpu' ], [ SEGV => 'cpu' ], [ TERM => 'engine' ], [ KILL => 'engine' ])
{
	my $finish = start_psql($node, $endless, $quick);
	await_boosting();
	kill $fault->[0], engine_processes($node, $fault->[1]);
	like($finish->(), qr/engine stopped unexpectedly.*^2$/ms, "$fault->[0] to pg_gbm_$fault->[1] costs one error");
}

sub threads_while_boosting
{
	my $finish = start_psql($node, q{SELECT gbm_fit('samples', 'y', '{"n_estimators": 1000000}')});
	await_boosting();
	my @threads = map { glob "/proc/$_/task/*" } engine_processes($node, 'cpu');
	query($node, 'SELECT pg_cancel_backend(pid) FROM gbm_progress');
	$finish->();
	wait_until(sub { !engine_processes($node, 'cpu') });
	return @threads - 1;    # the first only waits for connections
}
cmp_ok(threads_while_boosting(), '>', 1, 'a job takes several threads') if `nproc` > 1;
append_to_file("$cgroup/cpu.max", "100000 100000\n");
is(threads_while_boosting(), 1, 'but only one under a quota of one CPU');
unlink "$cgroup/cpu.max";

my ($own_group) = slurp_file('/proc/self/cgroup') =~ /^0::(.*)/m;
my $group_folder = $cgroup . ($own_group // '');
system_or_bail('mkdir', '-p', $group_folder);
append_to_file("$group_folder/memory.max", 2**29 . "\n");
is(query($node, "LOAD '$copy/pg_gbm'; SHOW gbm.memory_limit"), '64MB', 'by default, a job gets an eighth of a small container');
unlink "$group_folder/memory.max";

my $old = start_psql($node, $endless, $quick, 'SET max_parallel_workers = 0', $quick);
await_boosting();
my ($build) = (glob "$data/pg_stat_tmp/pg_gbm-*.sock")[0] =~ /pg_gbm-(\w+)\.sock/;
my $next = $build =~ tr/0-9/1-90/r;
for my $file ("$copy/pg_gbm.so", "$copy/pg_gbm_engine")
{
	system_or_bail('perl', '-0777', '-pi', '-e', "s/$build/$next/g", $file);
}
is(query($node, $quick), 2, 'after an upgrade, a new session trains');
is(engine_processes($node, 'engine'), 2, 'with an engine of its own build');
query($node, 'SELECT pg_cancel_backend(pid) FROM gbm_progress');
like($old->(), qr/user request.*was upgraded.*Reconnect.*^2$/ms, 'an older session goes on with the older one, but not with newer parallel workers');

$server->pump_nb;
unlike($log, qr/reinitializing/, 'the cluster never restarted');
kill 'INT', grep { (eval { slurp_file("/proc/$_/status") } // '') =~ /^NSpid:.*\t1$/m } processes_in($node);
$server->finish;

done_testing();
