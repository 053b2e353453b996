#include "boost/options.h"

#include <float.h>
#include <math.h>

#include "model/bounds.h"

static const char *const GROW_POLICIES[] = {"depthwise", "lossguide leafwise", "symmetric oblivious", NULL};
static const char *const SAMPLING_METHODS[] = {"uniform bagging", "gradient_based goss", NULL};
static const char *const BOOSTERS[] = {"gbtree gbdt", "dart", NULL};
static const char *const DISTRIBUTIONS[] = {"normal", "logistic", "extreme", NULL};
static const char *const TREE_METHODS[] = {"hist auto gpu_hist", NULL};

#define FIELD(name, aliases, type) .names = #name aliases, .kind = (type), .offset = offsetof(Options, name)
#define RANGE(start, from, to) .initial = (start), .low = (from), .high = (to)
#define NUMBER(name, aliases, start, from, to) FIELD(name, aliases, OPTION_NUMBER), RANGE(start, from, to)
#define INTEGER(name, aliases, start, from, to) FIELD(name, aliases, OPTION_INTEGER), RANGE(start, from, to)
#define SHARE(name, aliases) NUMBER(name, aliases, 1, 0, 1), .excludes_low = true
#define CHOICE(name, aliases, list) FIELD(name, aliases, OPTION_CHOICE), .choices = (list)
#define COLUMN(list) .names = (list), .kind = OPTION_COLUMN
#define COLUMNS(list) .names = (list), .kind = OPTION_COLUMNS
#define OTHER(list, shape) .names = (list), .kind = OPTION_OTHER, .form = (shape)

#define ONLY(objective) (1U << OBJECTIVE_##objective)
#define CLASSIFIERS (ONLY(AUTOMATIC) | ONLY(LOGISTIC) | ONLY(SOFTMAX) | ONLY(ONE_AGAINST_ALL))

// clang-format off
const OptionSpec OPTION_SPECS[] = {
    {COLUMNS("features"), .group = "Columns",
     .description = "The feature columns. By default all that no other option names, but keys and nearly unique text."},
    {COLUMNS("exclude ignore_column"), .group = "Columns", .description = "Columns that are not features."},
    {COLUMNS("categorical categorical_feature cat_features"), .group = "Columns",
     .description = "Columns whose values are categories, though their type has an order."},
    {COLUMN("weight weight_column sample_weight"), .group = "Columns",
     .description = "Row weights. Rows of weight 0 count as absent."},
    {COLUMN("offset base_margin init_score"), .group = "Columns",
     .description = "Added to the margin, in training and in scoring."},
    {COLUMN("exposure"), .group = "Columns", .objectives = ONLY(POISSON) | ONLY(GAMMA) | ONLY(TWEEDIE),
     .description = "Its logarithm is added to the margin, in training and in scoring."},
    {COLUMN("group qid group_column"), .group = "Columns",
     .objectives = ONLY(RANK_NDCG) | ONLY(RANK_MAP) | ONLY(RANK_PAIRWISE),
     .description = "Rows with the same value here are ranked together. They may come in any order."},
    {COLUMN("event"), .group = "Columns", .objectives = ONLY(COX) | ONLY(AFT),
     .description = "True or 1 where the event was seen; false or 0 where the time is censored."},
    {COLUMN("target_upper"), .group = "Columns", .objectives = ONLY(AFT),
     .description = "The latest time of the event, the target being the earliest. NULL and infinity mean no bound."},
    {NUMBER(missing, "", NAN, -DBL_MAX, DBL_MAX), .group = "Columns",
     .description = "A number that means NULL in numeric features, in training and in scoring."},

    {CHOICE(objective, " application loss", OBJECTIVE_NAMES), .group = "Loss",
     .description = "The loss. `auto` goes by the target's type."},
    {OTHER("eval_metric metric", "a metric, or a list of them"), .choices = METRIC_NAMES, .group = "Loss",
     .description = "What is measured each round. The last one decides when to stop. `ndcg@K` and `map@K` count K ranks."},
    {OTHER("quantile_alpha", "a number above 0 and below 1, or a list of different ones"), .group = "Loss",
     .objectives = ONLY(QUANTILE), .description = "The quantiles to predict; by default the median."},
    {NUMBER(tweedie_variance_power, "", 1.5, 1, 2), .excludes_low = true, .excludes_high = true, .group = "Loss",
     .objectives = ONLY(TWEEDIE), .description = "Near 1 is like Poisson, near 2 like gamma."},
    {NUMBER(huber_slope, "", 1, 0, MAX_MAGNITUDE), .excludes_low = true, .group = "Loss",
     .objectives = ONLY(HUBER) | ONLY(PSEUDO_HUBER), .description = "The error beyond which the loss grows linearly."},
    {CHOICE(aft_loss_distribution, "", DISTRIBUTIONS), .group = "Loss", .objectives = ONLY(AFT),
     .description = "The distribution of the error in log time."},
    {NUMBER(aft_loss_distribution_scale, "", 1, 1e-6, 1e6), .group = "Loss", .objectives = ONLY(AFT),
     .description = "Its scale."},
    {NUMBER(scale_pos_weight, "", 1, 1e-9, 1e9), .group = "Loss", .objectives = ONLY(AUTOMATIC) | ONLY(LOGISTIC),
     .description = "Multiplies the weight of positive rows in the loss, but not in metrics."},
    {OTHER("class_weight", "\"balanced\", or an object from class to a weight between 1e-9 and 1e9"), .group = "Loss",
     .objectives = CLASSIFIERS, .description = "Likewise for each class. It makes any target's values classes."},
    {INTEGER(num_class, " num_classes", 0, 0, MAX_CLASSES), .is_transient = true, .group = "Loss",
     .objectives = CLASSIFIERS, .description = "If given, it must be the number of classes that the target has."},

    {INTEGER(n_estimators, " num_boost_round num_round num_iterations num_trees n_iter", 100, 1, MAX_ROUNDS),
     .group = "Trees", .description = "Boosting rounds. Without it, see [Defaults](training.md#defaults)."},
    {NUMBER(learning_rate, " eta shrinkage_rate", 0.3, 0, 10), .excludes_low = true, .group = "Trees",
     .description = "The share of each round's correction that is kept."},
    {INTEGER(max_depth, "", 6, -1, MAX_TREE_DEPTH), .group = "Trees",
     .description = "The most splits on the way to a leaf. 0 and -1 mean 64."},
    {INTEGER(max_leaves, " num_leaves max_leaf_nodes", 0, 0, 131072), .group = "Trees",
     .description = "The most leaves; 0 is no limit. As `num_leaves` it also makes `lossguide` and any depth the defaults."},
    {CHOICE(grow_policy, "", GROW_POLICIES), .group = "Trees",
     .description = "Which splits `max_leaves` keeps: the shallowest, or the best first. `symmetric` uses one split per level."},
    {INTEGER(max_bin, " max_bins", 256, 2, MAX_BINS), .group = "Trees",
     .description = "The most bins of a numeric feature. At 256 and 65536, missing values take one of them."},
    {NUMBER(min_child_weight, " min_sum_hessian_in_leaf min_sum_hessian", 1, 0, MAX_MAGNITUDE), .group = "Trees",
     .description = "The least sum of hessians in a leaf."},
    {INTEGER(min_child_samples, " min_data_in_leaf min_samples_leaf", 1, 0, 1e9), .group = "Trees",
     .description = "The fewest rows in a leaf. Above 1, histograms take a second pass to count them."},
    {NUMBER(reg_lambda, " lambda lambda_l2", 1, 0, MAX_MAGNITUDE), .group = "Trees",
     .description = "The L2 penalty on leaf values."},
    {NUMBER(reg_alpha, " alpha lambda_l1", 0, 0, MAX_MAGNITUDE), .group = "Trees",
     .description = "The L1 penalty on leaf values. With the objectives `quantile` and `huber`, `alpha` is theirs, as in LightGBM."},
    {NUMBER(gamma, " min_split_loss min_gain_to_split min_split_gain", 0, 0, MAX_MAGNITUDE), .group = "Trees",
     .description = "The least gain for which a node splits."},
    {NUMBER(max_delta_step, " poisson_max_delta_step", 0, 0, MAX_MAGNITUDE), .group = "Trees",
     .description = "The largest leaf value before the learning rate; 0 is no limit. For Poisson the default is 0.7."},
    {OTHER("monotone_constraints", "an object from column to 1 or -1, or a list with 1, 0 or -1 for each feature column"),
     .group = "Trees", .description = "Every margin rises (1) or falls (-1) with the column."},
    {OTHER("interaction_constraints", "a list of up to 64 lists of column names"), .group = "Trees",
     .description = "The features on the way to a leaf all come from one list. A column in none stands alone."},
    {NUMBER(cat_smooth, "", 10, 0, 1e9), .group = "Trees",
     .description = "How many average rows pull each category toward its node's mean when categories are ordered."},
    {INTEGER(max_cat_threshold, "", 64, 1, MAX_LEVELS), .group = "Trees",
     .description = "The most categories on the smaller side of a split, unless their effects are all but equal."},
    {INTEGER(max_cat_to_onehot, "", 4, 1, UINT32_MAX), .group = "Trees",
     .description = "A column with fewer categories is only split one category against the rest. XGBoost 3.5 splits all so."},
    {CHOICE(tree_method, "", TREE_METHODS), .is_transient = true, .group = "Trees",
     .description = "There is only one."},

    {SHARE(subsample, " bagging_fraction"), .group = "Sampling",
     .description = "The share of the rows, or of the ranking groups, that each tree sees."},
    {CHOICE(sampling_method, " data_sample_strategy", SAMPLING_METHODS), .group = "Sampling",
     .description = "`gradient_based` prefers rows with large gradients, and weights the others up."},
    {INTEGER(bagging_freq, " subsample_freq", 1, 1, MAX_ROUNDS), .group = "Sampling",
     .description = "For how many rounds a sample of rows is kept."},
    {SHARE(colsample_bytree, " feature_fraction"), .group = "Sampling",
     .description = "The share of the features that a tree may use."},
    {SHARE(colsample_bylevel, ""), .group = "Sampling", .description = "The share of those for each level."},
    {SHARE(colsample_bynode, " feature_fraction_bynode"), .group = "Sampling",
     .description = "The share of those for each node."},
    {CHOICE(booster, " boosting boosting_type", BOOSTERS), .group = "Sampling",
     .description = "`dart` drops some earlier rounds while it fits each new one."},
    {NUMBER(rate_drop, " drop_rate", 0, 0, 1), .group = "Sampling", .description = "DART's chance to drop each round."},
    {NUMBER(skip_drop, "", 0, 0, 1), .group = "Sampling", .description = "DART's chance to drop none."},
    {INTEGER(num_parallel_tree, "", 1, 1, 10000), .group = "Sampling",
     .description = "Trees per round and output, fitted to the same gradients and averaged: a boosted forest."},

    {NUMBER(validation_fraction, "", 0, 0, 1), .excludes_high = true, .group = "Stopping",
     .description = "The share of rows held out. With another option of this group that needs some, the default is 0.15."},
    {COLUMN("validation_column"), .group = "Stopping", .description = "A boolean: true holds the row out."},
    {COLUMN("validation_order"), .group = "Stopping",
     .description = "Holds out the latest rows by this column. Ties stay together."},
    {COLUMN("validation_group"), .group = "Stopping",
     .description = "Keeps rows with the same value here on the same side."},
    {FIELD(refit, "", OPTION_BOOLEAN), .group = "Stopping",
     .description = "After validating, trains again on all rows for the rounds that were kept."},
    {INTEGER(early_stopping_rounds, " early_stopping_round n_iter_no_change", 0, 0, MAX_ROUNDS), .group = "Stopping",
     .description = "Stops after so many rounds with no better score, and keeps those up to the best; 0 never stops."},
    {NUMBER(time_limit, "", 0, 0, 1e9), .group = "Stopping",
     .description = "Seconds from the start after which no round begins; 0 is no limit."},

    {INTEGER(random_state, " seed random_seed", 0, 0, 4294967295.0), .group = "Running",
     .description = "The seed of every random choice."},
    {OTHER("device device_type", "\"auto\", \"cpu\", \"cuda\", \"cuda:all\", or a list such as \"cuda:0,1\""), .is_transient = true,
     .group = "Running", .description = "By default the setting `gbm.device`."},
    {INTEGER(n_jobs, " nthread num_threads", 0, -1, 65536), .is_transient = true, .group = "Running",
     .description = "The most threads, and processes that scan. 0 and -1 mean all that `gbm.max_threads` allows."},
    {OTHER("init_model xgb_model", "a stored model's name"), .is_transient = true, .group = "Running",
     .description = "Adds rounds to this model, with its columns and objective."},
    {INTEGER(verbosity, " verbose", 1, -1, 3), .is_transient = true, .group = "Running",
     .description = "At 0 or less, no NOTICEs. From 2 on, one for each set of settings that is tried."},
};
// clang-format on

const size_t OPTION_COUNT = GBM_COUNT(OPTION_SPECS);

#define TUNABLE(name, is_integer) {#name, offsetof(Options, name), is_integer}

const TunableSpec TUNABLES[TUNABLE_COUNT] = {
    [TUNABLE_RATE] = TUNABLE(learning_rate, false),
    [TUNABLE_PATIENCE] = TUNABLE(early_stopping_rounds, true),
    [TUNABLE_DEPTH] = TUNABLE(max_depth, true),
    [TUNABLE_CHILD_WEIGHT] = TUNABLE(min_child_weight, false),
    [TUNABLE_L2] = TUNABLE(reg_lambda, false),
    [TUNABLE_ROWS] = TUNABLE(subsample, false),
    [TUNABLE_COLUMNS] = TUNABLE(colsample_bynode, false),
};

double tunable_get(const Options *options, Tunable tunable)
{
    const void *field = (const char *)options + TUNABLES[tunable].offset;
    return TUNABLES[tunable].is_integer ? (double)*(const int64_t *)field : *(const double *)field;
}

void tunable_set(Options *options, Tunable tunable, double value)
{
    void *field = (char *)options + TUNABLES[tunable].offset;
    if (TUNABLES[tunable].is_integer)
        *(int64_t *)field = (int64_t)value;
    else
        *(double *)field = value;
}

static void add_metric(Options *options, MetricKind kind, uint32_t at)
{
    for (uint32_t m = 0; m < options->metric_count; m++)
        if (options->metrics[m].kind == kind && options->metrics[m].at == at)
            return;
    options->metrics[options->metric_count++] = (Metric){kind, at};
}

void list_usual_metrics(Options *options, Objective objective, uint32_t outputs)
{
    options->metric_count = 0;
    const ObjectiveSpec *spec = &OBJECTIVE_SPECS[objective];
    add_metric(options, usual_metric(objective).kind, usual_metric(objective).at);
    if (spec->family == FAMILY_RANKING) {
        add_metric(options, METRIC_NDCG, USUAL_RANKS);
        add_metric(options, METRIC_NDCG, 0);
        add_metric(options, METRIC_MAP, 0);
    } else if (spec->family == FAMILY_MULTICLASS || objective == OBJECTIVE_LOGISTIC) {
        add_metric(options, METRIC_ACCURACY, 0);
        if (outputs == 1) {
            add_metric(options, METRIC_AUC, 0);
            add_metric(options, METRIC_PR_AUC, 0);
        }
    } else if (objective == OBJECTIVE_QUANTILE) {
        for (uint32_t k = 0; k < GBM_MIN(outputs, MAX_QUANTILES); k++)
            add_metric(options, METRIC_COVERAGE, k);
    } else if (spec->family <= FAMILY_BINARY) {
        add_metric(options, METRIC_RMSE, 0);
        add_metric(options, METRIC_MAE, 0);
        if (outputs == 1 && spec->family == FAMILY_REGRESSION) {
            add_metric(options, METRIC_DEVIATION, 0);
            add_metric(options, METRIC_SQUARED_DEVIATION, 0);
        }
    }
}
