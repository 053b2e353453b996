/*
 * Every training option, declared once. src/pg parses JSON by this table, and docs/options.md is written from it.
 */
#pragma once

#include "boost/objectives.h"

#define MAX_QUANTILES 100
#define MAX_FOLDS 100
#define MAX_TRIALS 10000
#define MAX_METRICS 16
#define MAX_INTERACTION_LISTS 64
#define MAX_SYMMETRIC_DEPTH 16

typedef enum GrowPolicy { GROW_BY_DEPTH, GROW_BY_GAIN, GROW_SYMMETRIC } GrowPolicy;
typedef enum SamplingMethod { SAMPLE_UNIFORMLY, SAMPLE_BY_GRADIENT } SamplingMethod;
typedef enum BoosterKind { BOOSTER_TREES, BOOSTER_DART } BoosterKind;
typedef enum Distribution { DISTRIBUTION_NORMAL, DISTRIBUTION_LOGISTIC, DISTRIBUTION_EXTREME } Distribution;

/* The options that pg_gbm chooses when it is left to. */
typedef enum Tunable {
    TUNABLE_RATE,
    TUNABLE_PATIENCE,
    TUNABLE_DEPTH,
    TUNABLE_CHILD_WEIGHT,
    TUNABLE_L2,
    TUNABLE_ROWS,
    TUNABLE_COLUMNS,
    TUNABLE_COUNT
} Tunable;

/* Memory and copy numbers are set up for these before anything is chosen. */
#define DEEPEST_CHOSEN 10
#define CHOSEN_SUBSAMPLE 0.8

typedef struct Options {
    double missing;

    int64_t objective, aft_loss_distribution, num_class;
    double tweedie_variance_power, huber_slope, aft_loss_distribution_scale, scale_pos_weight;
    uint32_t quantile_count, metric_count;
    double quantiles[MAX_QUANTILES];             /* ascending */
    Metric metrics[MAX_METRICS + MAX_QUANTILES]; /* the last one decides when to stop */
    bool balances_classes;

    int64_t n_estimators, max_depth, max_leaves, max_bin, grow_policy, min_child_samples, max_cat_threshold,
        max_cat_to_onehot, tree_method;
    double learning_rate, min_child_weight, reg_lambda, reg_alpha, gamma, max_delta_step, cat_smooth;
    bool limits_interactions;

    int64_t sampling_method, bagging_freq, booster, num_parallel_tree;
    double subsample, colsample_bytree, colsample_bylevel, colsample_bynode, rate_drop, skip_drop;

    double validation_fraction, time_limit;
    int64_t refit, early_stopping_rounds;
    uint32_t chosen;        /* a bit for each Tunable */
    uint32_t trials, folds; /* of gbm_tune and gbm_cv; else 0 */
    bool chooses_rounds, may_fold;
    bool is_holdout_optional; /* nobody asked for one, so a table that is too small does without */
    bool only_evaluates;      /* for gbm_evaluate: every row is held out, and nothing is learned */

    int64_t random_state, n_jobs, verbosity;
} Options;

typedef struct TunableSpec {
    const char *name;
    size_t offset;
    bool is_integer;
} TunableSpec;

extern const TunableSpec TUNABLES[TUNABLE_COUNT];

static inline bool is_chosen(const Options *options, Tunable tunable)
{
    return options->chosen >> tunable & 1;
}

double tunable_get(const Options *options, Tunable tunable);
void tunable_set(Options *options, Tunable tunable, double value);

/* Replaces the metrics with those that gbm_evaluate gives. The objective's own comes first. */
void list_usual_metrics(Options *options, Objective objective, uint32_t outputs);

static inline bool is_class_weight(double weight)
{
    return weight >= 1e-9 && weight <= 1e9;
}

/* What the options say about one column. */
typedef struct ColumnRule {
    uint64_t interactions; /* a bit for each list that names it */
    int32_t monotone;
} ColumnRule;

/* The class's name follows, ended by a NUL and padded to 8 bytes. */
typedef struct ClassWeight {
    double weight;
    uint64_t size; /* with the name */
} ClassWeight;

typedef enum OptionKind {
    OPTION_NUMBER,
    OPTION_INTEGER,
    OPTION_BOOLEAN,
    OPTION_CHOICE,
    /* These have no field of their own in Options. */
    OPTION_COLUMN,
    OPTION_COLUMNS,
    OPTION_OTHER
} OptionKind;

typedef struct OptionSpec {
    const char *names; /* separated by spaces; the first is the main one */
    const char *group;
    OptionKind kind;
    size_t offset;
    double initial, low, high;
    bool excludes_low, excludes_high;
    bool is_transient;          /* has no place in a model */
    uint32_t objectives;        /* a bit for each one that uses it; 0 for all */
    const char *const *choices; /* each as `names`; the list ends with NULL */
    const char *form;           /* what an OPTION_OTHER looks like */
    const char *description;
} OptionSpec;

extern const OptionSpec OPTION_SPECS[];
extern const size_t OPTION_COUNT;

/* The length of the first of a list of names. */
static inline int main_name_length(const char *names)
{
    return (int)strcspn(names, " ");
}
