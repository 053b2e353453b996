# What the TAP tests share.
package Gbm;

use strict;
use warnings;
use Exporter 'import';
use IPC::Run;
use PostgreSQL::Test::Cluster;
use Time::HiRes qw(time usleep);

our @EXPORT = qw(start_node devices query engine_processes wait_until start_psql fill_table attempt processes_in);

sub start_node
{
	my ($name, $settings, %init) = @_;
	my $node = PostgreSQL::Test::Cluster->new($name);
	$node->init(extra => [ '--encoding=UTF8', '--no-locale' ], %init);
	$node->append_conf('postgresql.conf',
		"client_min_messages = warning\nlog_statement = none\nshared_buffers = 256MB\n" . ($settings // ''));
	$node->start;
	query(
		$node, q{
		CREATE EXTENSION pg_gbm;
		CREATE FUNCTION noise(i bigint, stream int) RETURNS float8 LANGUAGE sql IMMUTABLE PARALLEL SAFE
		RETURN (hashint8extended(i, stream) & 4503599627370495) / 4503599627370496.0::float8});
	return $node;
}

sub query
{
	my ($node, $sql) = @_;
	return $node->safe_psql('postgres', $sql);
}

# All that the statements print, errors and notices included.
sub attempt
{
	my ($node, @statements) = @_;
	return start_psql($node, 'SET client_min_messages = notice', @statements)->();
}

sub devices
{
	return split /\n/, query($_[0], "SELECT DISTINCT split_part(device, ':', 1) FROM gbm_devices() ORDER BY 1");
}

# A table with a key `id`, features x1 to xN and a target y.
sub fill_table
{
	my ($node, $name, $rows, $features) = @_;
	my $columns = join ', ', map { "noise(i, $_)::real AS x$_" } 1 .. $features;
	query(
		$node, "CREATE UNLOGGED TABLE $name AS
			SELECT i AS id, $columns, noise(i, 1) * noise(i, 2) + noise(i, 0) AS y FROM generate_series(1, $rows) i;
		ALTER TABLE $name ALTER id SET NOT NULL, ALTER id ADD GENERATED ALWAYS AS IDENTITY;
		ANALYZE $name");
}

# The ids of the living processes that work in this node's data directory.
sub processes_in
{
	my $directory = Cwd::realpath($_[0]->data_dir);
	return grep { (readlink("/proc/$_/cwd") // '') eq $directory } map { m{(\d+)} } glob '/proc/[0-9]*';
}

# Those with a name that matches: pg_gbm_engine, pg_gbm_cpu, pg_gbm_gpu or pg_gbm_rank.
sub engine_processes
{
	my ($node, $pattern) = @_;
	return grep { my $file; open($file, '<', "/proc/$_/comm") && (<$file> // '') =~ /^pg_gbm_($pattern)$/ } processes_in($node);
}

# Returns whether the condition came true.
sub wait_until
{
	my ($condition) = @_;
	for (my $deadline = time + 120; time < $deadline; usleep 10_000)
	{
		return 1 if $condition->();
	}
	return 0;
}

# Runs statements in the background, going on after errors. Returns a function that waits for all their output.
sub start_psql
{
	my ($node, @statements) = @_;
	my $output = '';
	my $handle = IPC::Run::start([ 'psql', '-XAtq', '-d', $node->connstr('postgres'), map { ('-c', $_) } @statements ],
		'<', \undef, '>&', \$output);
	return sub { $handle->finish; return $output };
}

1;
