# Stored models survive pg_dump and pg_upgrade, and reach standbys and databases in other encodings.
use strict;
use warnings;
use File::Basename;
use List::Util qw(first);
use Test::More;
use PostgreSQL::Test::Utils;
use Gbm;

my $node = start_node('primary', '', allows_streaming => 1);
my $source = q{'SELECT i % 3 AS x, i % 3 AS y FROM generate_series(1, 90) i'};
query(
	$node, qq{
	CREATE ROLE keeper; CREATE ROLE leaver; CREATE ROLE reader;
	SET ROLE keeper;
	SELECT gbm_train('kept', $source, 'y'); SELECT gbm_train('kept', $source, 'y', '{"max_depth": 1}', false);
	SELECT gbm_grant('kept', 'reader'), gbm_retrain('kept');
	SET ROLE leaver;
	SELECT gbm_train('left', $source, 'y')});
my $listing = 'SELECT name, version, live, created_at, source, options, granted_to, md5(gbm_model(name, version)) FROM gbm_models ORDER BY 1, 2; TABLE gbm_runs';
my $before = query($node, $listing);

my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump';
$node->command_ok([ 'pg_dump', '-Fc', '-f', $dump, 'postgres' ], 'pg_dump works');
query($node, 'DROP ROLE leaver; CREATE DATABASE restored');
$node->command_ok([ 'pg_restore', '--exit-on-error', '-d', 'restored', $dump ], 'pg_restore works, though a role is gone');
is($node->safe_psql('restored', $listing), $before, 'every version, grant and run is back');
my $in_use = q{SET ROLE keeper; SELECT outcome FROM gbm_retrain('kept'); SET ROLE reader; SELECT count(*) FROM gbm_runs};
is($node->safe_psql('restored', $in_use), "unchanged\n2", 'the recipe and the grant work');
query($node, 'CREATE ROLE leaver');
is($node->safe_psql('restored', 'SELECT DISTINCT name, owner FROM gbm_models ORDER BY 1'),
	"kept|keeper\nleft|", 'owners are back, and a new role inherits nothing');
is($node->safe_psql('restored', "SET ROLE keeper; SELECT version FROM gbm_train('kept', $source, 'y')"),
	3, 'training goes on from the last version');

query($node, 'CREATE DATABASE elsewhere');
is( $node->safe_psql(
		'elsewhere', qq{
		CREATE SCHEMA "M L"; GRANT USAGE ON SCHEMA "M L" TO keeper;
		ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO keeper, PUBLIC;
		CREATE EXTENSION pg_gbm SCHEMA "M L";
		SET ROLE keeper;
		SELECT version FROM "M L".gbm_train('m', $source, 'y');
		SELECT round("M L".gbm_predict('m', '{"x": 2}')), has_table_privilege('"M L".gbm_versions', 'SELECT')}),
	"1\n2|f", 'any schema works, and default privileges do not open the tables');

my $fit = q{gbm_fit($$SELECT c AS U&"gr\00f6\00dfe", c AS y FROM unnest(ARRAY[U&'caf\00e9', 'tea']) c, generate_series(1, 9)$$, 'y')};
my $model = query($node, "SELECT $fit");
query($node, "CREATE DATABASE latin TEMPLATE template0 ENCODING 'LATIN1'");
is( $node->safe_psql(
		'latin', qq{
		CREATE EXTENSION pg_gbm;
		SELECT $fit = '$model', gbm_classify('$model'::bytea, t) = U&'caf\\00e9', gbm_classify('$model'::bytea, to_jsonb(t)) = U&'caf\\00e9'
		FROM (SELECT U&'caf\\00e9' AS U&"gr\\00f6\\00dfe") t}),
	't|t|t', 'a LATIN1 database trains the same bytes, and matches names and categories');

$node->command_checks_all([ 'pg_basebackup', '-D', PostgreSQL::Test::Utils::tempdir() . '/copy', '-c', 'fast', '--no-sync' ],
	0, [qr/^$/], [qr/^$/], 'a running engine does not disturb pg_basebackup');
$node->backup('base');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($node, 'base', has_streaming => 1);
$standby->start;
is(query($standby, "SELECT gbm_fit($source, 'y') = gbm_model('kept')"), 't', 'a standby fits and scores');
like(($standby->psql('postgres', "SELECT gbm_train('kept', $source, 'y')"))[2], qr/read-only/, 'but stores nothing');

# The standby's session waits in the middle of a prepared statement's life until the promotion has arrived.
my $score = q{gbm_predict('kept', '{"x": 2}')};
my $session = start_psql(
	$standby, "PREPARE s AS SELECT $score = gbm_predict(gbm_model('kept', \$1), '{\"x\": 2}')", ('EXECUTE s(1)') x 7,
	q{DO $$ BEGIN WHILE (SELECT version FROM gbm_models WHERE name = 'kept' AND live) = 1 LOOP PERFORM pg_sleep(0.01); END LOOP; END $$},
	'EXECUTE s(1)', 'EXECUTE s(2)');
$standby->poll_query_until('postgres', q{SELECT count(*) = 1 FROM pg_stat_activity WHERE query LIKE 'DO %'});
query($node, "SELECT gbm_promote('kept', 2)");
is($session->(), "t\n" x 7 . "f\nt\n", 'a standby session follows a promotion');
$standby->stop;

$before = query($node, $listing);
$node->stop;
my $upgraded = PostgreSQL::Test::Cluster->new('upgraded');
$upgraded->init(extra => [ '--encoding=UTF8', '--no-locale' ]);
my $programs = dirname(first { -x } map { "$_/pg_upgrade" } split /:/, $ENV{PATH});
chdir $upgraded->basedir;
command_ok(
	[   'pg_upgrade', '--no-sync', '-b', $programs, '-B', $programs, '-d', $node->data_dir, '-D', $upgraded->data_dir,
		'-s', $node->host, '-p', $node->port, '-P', $upgraded->port ],
	'pg_upgrade works');
$upgraded->start;
is(query($upgraded, $listing), $before, 'and keeps everything');
is(query($upgraded, $in_use), "unchanged\n2", 'in working order');

done_testing();
