# A table that is partitioned over postgres_fdw servers trains where its rows lie, or says why it does not.
use strict;
use warnings;
use Test::More;
use Gbm;

my $columns = 'id int, q int, x1 real, x2 numeric(6, 3), c text, y float8, grade int, late boolean';
my $coordinator = start_node('coordinator', "gbm.network_interface = 'lo'");
my @shards = map { start_node("shard$_", "gbm.network_interface = 'lo'") } 0, 1;
query($coordinator, "CREATE EXTENSION postgres_fdw; CREATE ROLE analyst; CREATE TABLE facts ($columns) PARTITION BY RANGE (q); GRANT ALL ON facts TO analyst");
for my $i (0, 1)
{
	my ($host, $port) = ($shards[$i]->host, $shards[$i]->port);
	query($shards[$i], "CREATE ROLE reader LOGIN; GRANT EXECUTE ON FUNCTION gbm_shard TO reader");
	query(
		$coordinator, "CREATE SERVER s$i FOREIGN DATA WRAPPER postgres_fdw
		OPTIONS (host '$host', port '$port', dbname 'postgres', extensions 'pg_gbm', batch_size '1000', fetch_size '5000');
		CREATE USER MAPPING FOR PUBLIC SERVER s$i OPTIONS (user 'reader', password_required 'false')");
}
# The first shard has two partitions, and its own name for a column.
for my $part ([ 0, 0, 30 ], [ 0, 30, 40 ], [ 1, 40, 50 ])
{
	my ($i, $from, $to) = @$part;
	my $name = $i ? 'c' : 'Kind';
	my $own_columns = $columns =~ s/ c / "$name" /r;
	query($shards[$i], "CREATE TABLE rows$from ($own_columns, PRIMARY KEY (id)); GRANT ALL ON rows$from TO reader");
	query(
		$coordinator, "CREATE FOREIGN TABLE facts$from PARTITION OF facts FOR VALUES FROM ($from) TO ($to) SERVER s$i OPTIONS (table_name 'rows$from');
		ALTER FOREIGN TABLE facts$from ALTER c OPTIONS (column_name '$name')");
}
query(
	$coordinator, "CREATE TABLE copied ($columns);
	INSERT INTO copied SELECT i, i % 50, a, b, 'c' || c, y, y * 2, i % 3 > 0 FROM generate_series(1, 6000) i,
		LATERAL (SELECT noise(i, 1) AS a, noise(i, 2) AS b, (noise(i, 3) * 300)::int AS c) f, LATERAL (SELECT a * b + c % 2 * 0.5 + noise(i, 0) AS y) t;
	INSERT INTO facts TABLE copied");

sub train
{
	my ($source, $target, $options) = @_;
	return qq{SELECT device FROM gbm_train('m', '$source', '$target', '{"n_estimators": 3, $options}')}, "SELECT md5(gbm_model('m'))";
}

sub reference
{
	my ($target, $options) = @_;
	return query($coordinator, qq{SELECT md5(gbm_fit('copied', '$target', '{"n_estimators": 3, $options}'))});
}

sub engines { return map { engine_processes($_, 'cpu|rank') } @shards }

my %cases = (
	'categories and numbers' => [ 'y', '"exclude": ["grade"]' ],
	'classes' => [ 'grade', '"exclude": ["y"], "objective": "multiclass", "early_stopping_rounds": 2' ],
	'quantiles' => [ 'y', '"quantile_alpha": [0.2, 0.9]' ],
	'ranking' => [ 'grade', '"exclude": ["y"], "group": "q"' ],
	'rows that repeat on both shards' => [ 'grade', '"features": ["c"], "subsample": 0.5' ]);
for my $device (devices($coordinator))
{
	my $set = "SET gbm.device = $device; SET ROLE analyst";
	my $name = $device eq 'cpu' ? 'cpu' : 'cuda:0';
	is(attempt($coordinator, $set, train('facts', @{ $cases{$_} })), "$name on 2 shards\n" . reference(@{ $cases{$_} }) . "\n", "$device: $_ give the model of one table") for sort keys %cases;

	my $endless = q{SELECT gbm_fit('facts', 'y', '{"n_estimators": 1000000, "max_depth": 1}')};
	my %faults = (
		'a cancel' => [ sub { query($coordinator, 'SELECT pg_cancel_backend(pid) FROM gbm_progress') }, qr/user request/ ],
		'a killed engine' => [ sub { kill 'KILL', engine_processes($shards[1], 'cpu|rank') }, qr/stopped unexpectedly.*shard "s1"/s ],
		'a killed shard' => [ sub { $shards[1]->stop('immediate'); $shards[1]->start }, qr/lost the connection to shard "s1"|stopped unexpectedly/ ]);
	for my $fault (sort keys %faults)
	{
		my $finish = start_psql($coordinator, $set, $endless, 'SELECT count(*) FROM facts');
		wait_until(sub { query($shards[0], 'SELECT count(*) FROM gbm_progress WHERE round > 0') });
		$faults{$fault}[0]->();
		like($finish->(), qr/\AERROR:.*$faults{$fault}[1]/s, "$device: $fault gives a clear error");
		ok(wait_until(sub { !engines() }), "$device: and frees every rank");
		is(query($coordinator, 'SELECT count(*) FROM facts'), 6000, "$device: and the coordinator works on");
	}
}

$coordinator->append_conf('postgresql.conf', 'gbm.device = cpu');
$coordinator->restart;
my @usual = @{ $cases{quantiles} };
my $usual = reference(@usual);
is(attempt($coordinator, train('SELECT * FROM facts', @usual)), "cpu on 2 shards\n$usual\n", 'a query that only picks columns stays in place');
is(query($coordinator, "SELECT outcome FROM gbm_retrain('m')"), 'unchanged', 'rows that are pulled have the hashes that the shards gave them');

my $locker = start_psql($shards[1], 'BEGIN', 'LOCK rows40', 'SELECT pg_sleep(600)');
wait_until(sub { query($shards[1], "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'") });
like(attempt($coordinator, 'SET gbm.rank_timeout = 1', train('facts', @usual)), qr/\AERROR:  a rank of the job did not answer.*shard "s1"/s, 'a shard that hangs is named');
query($shards[1], "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'PgSleep'");
$locker->();

sub is_pulled
{
	my ($reason, $before, $source, @job) = @_;
	@job = @usual unless @job;
	like(attempt($coordinator, $before, train($source, @job)), qr/NOTICE:  the shards' rows are pulled to this server\nDETAIL:  .*$reason.*\ncpu\n${\ reference(@job)}$/, "pulled, to the same model: $reason");
}
query($coordinator, 'CREATE VIEW seen AS TABLE facts');
is_pulled('network_interface is empty', "SET gbm.network_interface = ''", 'facts');
is_pulled("more than a table's columns", ';', $_) for 'seen', 'SELECT * FROM facts WHERE id > 0';
is_pulled('may have changed rows', 'BEGIN; UPDATE facts SET y = y WHERE id = 1', 'facts');
is_pulled('one snapshot', 'BEGIN ISOLATION LEVEL REPEATABLE READ', 'facts');
is_pulled('Row security', 'BEGIN; ALTER TABLE facts ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON facts USING (true); SET ROLE analyst', 'facts');
is_pulled('Cox', ';', 'facts', 'y', '"event": "late"');
is_pulled('may span shards', ';', 'facts', 'grade', '"group": "c"');
for my $change (
	[ 'permission denied for function gbm_shard', 'REVOKE EXECUTE ON FUNCTION gbm_shard FROM reader', 'GRANT EXECUTE ON FUNCTION gbm_shard TO reader' ],
	[ 'says: the setting gbm.network_interface is empty', "ALTER ROLE reader SET gbm.network_interface = ''", 'ALTER ROLE reader RESET ALL' ],
	[ 'types are', 'ALTER TABLE rows40 ALTER x2 TYPE numeric', 'ALTER TABLE rows40 ALTER x2 TYPE numeric(6, 3)' ],
	[ 'does not have pg_gbm', 'DROP EXTENSION pg_gbm', 'CREATE EXTENSION pg_gbm; GRANT EXECUTE ON FUNCTION gbm_shard TO reader' ])
{
	query($shards[1], $change->[1]);
	is_pulled($change->[0], ';', 'facts');
	query($shards[1], $change->[2]);
}

like(attempt($coordinator, 'BEGIN; REVOKE ALL ON facts FROM analyst; SET ROLE analyst', train('facts', @usual)), qr/ERROR:  permission denied for table facts/, 'the table needs its privilege');
like(attempt($coordinator, "BEGIN; ALTER USER MAPPING FOR PUBLIC SERVER s0 OPTIONS (DROP password_required); SET ROLE analyst", train('facts', @usual)),
	qr/has no password.*ERROR:  password (or GSSAPI delegated credentials )?(is )?required/s, "a role cannot borrow the server's trust");
like(attempt($shards[0], "SELECT gbm_shard('\\x00')"), qr/not the same release/, 'a malformed order is refused');

my $model = query($coordinator, q{SELECT gbm_fit('copied', 'y', '{"n_estimators": 5, "exclude": ["grade"]}')});
for my $table ('facts', 'facts40')
{
	my $filter = "SELECT count(*), sum(id) FROM $table t WHERE gbm_predict('$model'::bytea, t) > 1";
	my $local = $filter =~ s/$table t WHERE/copied t WHERE q >= ${\ ($table eq 'facts' ? 0 : 40)} AND/r;
	like(query($coordinator, "EXPLAIN (VERBOSE) $filter"), qr/Remote SQL: .*gbm_predict/, "$table: a filter is scored on the shards");
	is(query($coordinator, $filter), query($coordinator, $local), "$table: to the same result");
}
my $highest = "SELECT max(gbm_predict('$model'::bytea, t)) FROM";
like(query($coordinator, "SET enable_partitionwise_aggregate = on; EXPLAIN (VERBOSE) $highest facts t GROUP BY q"), qr/Remote SQL: .*max\(public.gbm_predict/, 'so is an aggregate');
is(query($coordinator, "SELECT count(*) FROM (VALUES (40), (-1)) v (n) LEFT JOIN facts40 t ON t.id = n WHERE gbm_predict('$model'::bytea, t) IS NULL"), 1, "an outer join's absent row has no score");

done_testing();
