# Real pg_cron retrains an ordinary role's model, from its own database and from another.
use strict;
use warnings;
use Test::More;
use PostgreSQL::Test::Utils;
use Gbm;

chomp(my $libraries = `pg_config --pkglibdir`);
plan skip_all => 'pg_cron is not installed' unless -e "$libraries/pg_cron.so";

my $node = start_node('schedule', "shared_preload_libraries = pg_cron\ncron.use_background_workers = on");
query($node, 'CREATE ROLE ann LOGIN; CREATE DATABASE other');
$node->safe_psql('other', 'CREATE EXTENSION pg_gbm; ' . query($node, q{SELECT pg_get_functiondef('noise'::regproc)}));
sub as_ann { return $node->safe_psql($_[0], $_[1], extra_params => [ '-U', 'ann' ]) }
sub error_of { return ($node->psql($_[0], $_[1], extra_params => [ '-U', 'ann' ]))[2] }
my $name = q{'it''s; --'};
my $rows = 'SELECT i, noise(i, 1) AS a, noise(i, 2) AS b, sin(9 * noise(i, 1)) * noise(i, 2) + noise(i, 3) / 9 AS y FROM generate_series';

for my $database (qw(postgres other))
{
	$node->safe_psql($database, 'CREATE SCHEMA AUTHORIZATION ann');
	as_ann($database, "CREATE TABLE facts AS $rows(1, 200) i; SELECT gbm_train($name, 'SELECT a, b, y FROM facts', 'y', '{\"learning_rate\": 0.1}');
		INSERT INTO facts $rows(201, 4000) i");
	like(error_of($database, "SELECT gbm_schedule($name, '* * * * *')"), qr/needs the extension pg_cron/, "$database: pg_cron must be created");
}
query($node, 'CREATE EXTENSION pg_cron');
sub jobs { return query($node, 'SELECT database, username, schedule FROM cron.job ORDER BY 1') }

for my $database (qw(postgres other))
{
	like(error_of($database, "SELECT gbm_schedule($name, 'nightly')"), qr/invalid schedule/, "$database: a bad schedule is refused");
	as_ann($database, "BEGIN; SELECT gbm_schedule($name, '0 3 * * *'); ROLLBACK;
		BEGIN; SAVEPOINT s; SELECT gbm_schedule($name, '0 3 * * *'); ROLLBACK TO s; COMMIT");
}
is(jobs(), '', 'an error or a rollback leaves no job');
as_ann($_, "SELECT gbm_schedule($name, '0 3 * * *'); SELECT gbm_schedule($name, '* * * * *')") for qw(postgres other);
is(jobs(), "other|ann|* * * * *\npostgres|ann|* * * * *", 'each model has one job, as its owner');

sub check_run
{
	my ($outcome, $what) = @_;
	for my $database (qw(postgres other))
	{
		ok(wait_until(sub { as_ann($database, "SELECT count(*) FROM gbm_runs WHERE outcome = '$outcome'") }), "$database: $what");
		is(as_ann($database, 'SELECT version FROM gbm_models WHERE live'), 2, "$database: version 2 is live");
	}
}
check_run('promoted', 'more rows bring a new version');
is(as_ann('postgres', q{SELECT score < live_score FROM gbm_runs WHERE outcome = 'promoted'}), 't', 'which is better');

# From here on, a restart stands in for waiting a minute.
as_ann($_, "SELECT gbm_schedule($name, '\@restart'); UPDATE facts f SET y = g.y FROM facts g WHERE g.i = 1 + f.i * 1237 % 4000") for qw(postgres other);
$node->restart;
check_run('rejected', 'shuffled labels are rejected');
as_ann($_, 'ALTER TABLE facts DROP b') for qw(postgres other);
$node->restart;
check_run('failed', 'a broken source is recorded');
like(as_ann('other', q{SELECT error FROM gbm_runs WHERE outcome = 'failed'}), qr/column .*b.* does not exist/, 'with its error');

as_ann('postgres', "SELECT gbm_unschedule($name); SELECT gbm_unschedule($name)");
as_ann('other', "SELECT gbm_drop($name)");
is(jobs(), '', 'unscheduling and dropping remove the jobs');

done_testing();
