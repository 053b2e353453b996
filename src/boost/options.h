/* Every training option, declared once. src/pg parses JSON by this table, and docs/options.md is written from it.
 */
#pragma once

#include "model/portable.h"

typedef enum Objective {
    OBJECTIVE_AUTOMATIC,
    OBJECTIVE_SQUARED,
    OBJECTIVE_LOGISTIC,
    OBJECTIVE_SOFTMAX,
    OBJECTIVE_COUNT
} Objective;

typedef struct Options {
    double missing;
    int64_t objective;
    int64_t n_estimators, max_depth, max_bin, grow_policy;
    double learning_rate, min_child_weight, reg_lambda, reg_alpha, gamma, max_delta_step, cat_smooth;
    int64_t random_state, n_jobs, verbosity;
} Options;

/* The default when n_estimators is not given either. */
#define UNTUNED_LEARNING_RATE 0.1

typedef enum OptionKind {
    OPTION_NUMBER,
    OPTION_INTEGER,
    OPTION_CHOICE,
    /* These have no field in Options: only src/pg reads them. */
    OPTION_COLUMN,
    OPTION_COLUMNS,
    OPTION_TEXT
} OptionKind;

typedef struct OptionSpec {
    const char *names; /* separated by spaces; the first is the main one */
    const char *group;
    OptionKind kind;
    size_t offset;
    double initial, low, high;
    bool excludes_low;
    bool is_transient;          /* changes how a job runs, never its model */
    const char *const *choices; /* each as `names`; the list ends with NULL */
    const char *description;
} OptionSpec;

extern const OptionSpec OPTION_SPECS[];
extern const size_t OPTION_COUNT;
extern const char *const OBJECTIVE_NAMES[];

/* The length of the first of a list of names. */
static inline int main_name_length(const char *names)
{
    return (int)strcspn(names, " ");
}
