# Import and export against the real libraries. exchange.py does the work, and prints "what: problem" for each check.
use strict;
use warnings;
use File::Basename;
use Test::More;
use PostgreSQL::Test::Utils;
use Gbm;

plan skip_all => 'python3 lacks the packages in .ci/requirements.txt'
  if !$ENV{CI} && system('python3 -c "import catboost, lightgbm, onnx, onnxruntime, pandas, xgboost" 2>/dev/null') != 0;

my $node = start_node('exchange');
local @ENV{qw(PGHOST PGPORT PGDATABASE)} = ($node->host, $node->port, 'postgres');
open(my $checks, '-|', 'python3', dirname(__FILE__) . '/exchange.py', PostgreSQL::Test::Utils::tempdir()) or die $!;
is($_->[1], 'fine', $_->[0]) for map { chomp; [ split /: /, $_, 2 ] } grep { !/^\[LightGBM\]/ } <$checks>;
ok(close($checks), 'every check ran');

done_testing();
