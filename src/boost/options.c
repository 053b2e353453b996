#include "boost/options.h"

#include <float.h>
#include <math.h>

#include "model/bounds.h"

const char *const OBJECTIVE_NAMES[] = {
    [OBJECTIVE_AUTOMATIC] = "auto",
    [OBJECTIVE_SQUARED] = "reg:squarederror regression regression_l2 l2 mse rmse squared_error reg:linear",
    [OBJECTIVE_LOGISTIC] = "binary:logistic binary logistic",
    [OBJECTIVE_SOFTMAX] = "multi:softprob multi:softmax multiclass softmax",
    [OBJECTIVE_COUNT] = NULL,
};

static const char *const GROW_POLICIES[] = {"depthwise", NULL};

#define FIELD(name, aliases, type) .names = #name aliases, .kind = (type), .offset = offsetof(Options, name)
#define NUMBER(name, aliases, start, from, to) \
    FIELD(name, aliases, OPTION_NUMBER), .initial = (start), .low = (from), .high = (to)
#define INTEGER(name, aliases, start, from, to) \
    FIELD(name, aliases, OPTION_INTEGER), .initial = (start), .low = (from), .high = (to)
#define CHOICE(name, aliases, list) FIELD(name, aliases, OPTION_CHOICE), .choices = (list)

// clang-format off
const OptionSpec OPTION_SPECS[] = {
    {.names = "features", .kind = OPTION_COLUMNS, .group = "Columns",
     .description = "The feature columns. By default every column but the target, keys and nearly unique text."},
    {.names = "exclude ignore_column", .kind = OPTION_COLUMNS, .group = "Columns",
     .description = "Columns that are not features."},
    {.names = "categorical categorical_feature cat_features", .kind = OPTION_COLUMNS, .group = "Columns",
     .description = "Columns whose values are categories, though their type has an order."},
    {.names = "weight weight_column sample_weight", .kind = OPTION_COLUMN, .group = "Columns",
     .description = "A column of row weights. Rows of weight 0 count as absent."},
    {NUMBER(missing, "", NAN, -DBL_MAX, DBL_MAX), .group = "Columns",
     .description = "A number that means NULL in numeric features, when training and when scoring."},

    {CHOICE(objective, " application loss", OBJECTIVE_NAMES), .group = "Loss",
     .description = "The loss. `auto` goes by the target's type."},

    {INTEGER(n_estimators, " num_boost_round num_round num_iterations num_trees n_iter", 100, 1, MAX_ROUNDS),
     .group = "Trees", .description = "Boosting rounds. Each adds one tree per output."},
    {NUMBER(learning_rate, " eta shrinkage_rate", 0.3, 0, 10), .excludes_low = true, .group = "Trees",
     .description = "The share of each tree's correction that is kept. Without `n_estimators`, the default is 0.1."},
    {INTEGER(max_depth, "", 6, 1, MAX_TREE_DEPTH), .group = "Trees",
     .description = "The most splits on the way to a leaf."},
    {CHOICE(grow_policy, "", GROW_POLICIES), .group = "Trees", .description = "The order in which nodes split."},
    {INTEGER(max_bin, " max_bins", 256, 2, MAX_BINS), .group = "Trees",
     .description = "The most bins of a numeric feature. At 256 and 65536, missing values take one of them."},
    {NUMBER(min_child_weight, " min_sum_hessian_in_leaf min_sum_hessian", 1, 0, MAX_MAGNITUDE), .group = "Trees",
     .description = "The least sum of hessians in a leaf."},
    {NUMBER(reg_lambda, " lambda lambda_l2", 1, 0, MAX_MAGNITUDE), .group = "Trees",
     .description = "The L2 penalty on leaf values."},
    {NUMBER(reg_alpha, " alpha lambda_l1", 0, 0, MAX_MAGNITUDE), .group = "Trees",
     .description = "The L1 penalty on leaf values."},
    {NUMBER(gamma, " min_split_loss min_gain_to_split min_split_gain", 0, 0, MAX_MAGNITUDE), .group = "Trees",
     .description = "The least gain for which a node splits."},
    {NUMBER(max_delta_step, "", 0, 0, MAX_MAGNITUDE), .group = "Trees",
     .description = "The largest leaf value before the learning rate; 0 is no limit."},
    {NUMBER(cat_smooth, "", 10, 0, 1e9), .group = "Trees",
     .description = "How many average rows pull each category toward its node's mean when categories are ordered."},

    {INTEGER(random_state, " seed random_seed", 0, 0, 4294967295.0), .group = "Running",
     .description = "The seed of every random choice."},
    {.names = "device device_type", .kind = OPTION_TEXT, .is_transient = true, .group = "Running",
     .description = "`auto`, `cpu`, `cuda` or `cuda:N`. By default the setting `gbm.device`."},
    {INTEGER(n_jobs, " nthread num_threads", 0, -1, 65536), .is_transient = true, .group = "Running",
     .description = "The most threads, and processes that scan. 0 and -1 mean all that `gbm.max_threads` allows."},
    {INTEGER(verbosity, " verbose", 1, -1, 3), .is_transient = true, .group = "Running",
     .description = "At 0 or less, no NOTICEs."},
};
// clang-format on

const size_t OPTION_COUNT = GBM_COUNT(OPTION_SPECS);
