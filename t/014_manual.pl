# The manual's SQL runs, on the tutorial's table.
use strict;
use warnings;
use File::Basename;
use Test::More;
use PostgreSQL::Test::Utils;
use Gbm;

my $root = dirname(__FILE__) . '/..';
chomp(my $libraries = `pg_config --pkglibdir`);
my $has_cron = -e "$libraries/pg_cron.so";
my $node = start_node('manual', $has_cron ? 'shared_preload_libraries = pg_cron' : '');
query($node, 'DROP EXTENSION pg_gbm; CREATE ROLE analyst; CREATE EXTENSION postgres_fdw; CREATE SERVER shard1 FOREIGN DATA WRAPPER postgres_fdw');
query($node, 'CREATE EXTENSION pg_cron') if $has_cron;

for my $page ("$root/docs/tutorial.md", "$root/README.md", grep { !/tutorial/ } glob "$root/docs/*.md")
{
	for my $example (slurp_file($page) =~ /^```sql\n(.*?)^```/msg)
	{
		my $title = basename($page) . ': ' . substr($example =~ s/\n.*//sr, 0, 60);
		$example =~ s/^.*gbm_schedule.*$//mg unless $has_cron;
		$example =~ s/CREATE EXTENSION pg_gbm/CREATE EXTENSION IF NOT EXISTS pg_gbm/;
		is(($node->psql('postgres', $example))[2], '', $title);
	}
}

done_testing();
