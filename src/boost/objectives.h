/* What each objective takes and gives, and the metrics that judge it. boost/loss.h has their arithmetic. */
#pragma once

#include "model/portable.h"

typedef enum Objective {
    OBJECTIVE_AUTOMATIC,
    OBJECTIVE_SQUARED,
    OBJECTIVE_SQUARED_LOG,
    OBJECTIVE_ABSOLUTE,
    OBJECTIVE_HUBER,
    OBJECTIVE_PSEUDO_HUBER,
    OBJECTIVE_QUANTILE,
    OBJECTIVE_MAPE,
    OBJECTIVE_POISSON,
    OBJECTIVE_GAMMA,
    OBJECTIVE_TWEEDIE,
    OBJECTIVE_LOGISTIC,
    OBJECTIVE_CROSS_ENTROPY,
    OBJECTIVE_SOFTMAX,
    OBJECTIVE_ONE_AGAINST_ALL,
    OBJECTIVE_RANK_NDCG,
    OBJECTIVE_RANK_MAP,
    OBJECTIVE_RANK_PAIRWISE,
    OBJECTIVE_COX,
    OBJECTIVE_AFT,
    OBJECTIVE_COUNT
} Objective;

typedef enum MetricKind {
    METRIC_RMSE,
    METRIC_RMSLE,
    METRIC_MAE,
    METRIC_MAPE,
    METRIC_HUBER,
    METRIC_PSEUDO_HUBER,
    METRIC_PINBALL,
    METRIC_POISSON,
    METRIC_GAMMA,
    METRIC_GAMMA_DEVIANCE,
    METRIC_TWEEDIE,
    METRIC_LOG_LOSS,
    METRIC_ERROR,
    METRIC_MULTI_LOG_LOSS,
    METRIC_MULTI_ERROR,
    METRIC_ACCURACY,
    METRIC_AFT,
    METRIC_AUC, /* from here on they need more than one row at a time */
    METRIC_PR_AUC,
    METRIC_NDCG,
    METRIC_MAP,
    METRIC_COX,
    METRIC_NAMED_COUNT,
    METRIC_COVERAGE = METRIC_NAMED_COUNT, /* the rest are gbm_evaluate's: one quantile's, and the parts of R² */
    METRIC_DEVIATION,
    METRIC_SQUARED_DEVIATION
} MetricKind;

typedef struct Metric {
    uint32_t kind;
    uint32_t at; /* how many ranks count, 0 for all; or which output */
} Metric;

#define USUAL_RANKS 10

/* Objectives of one family have the same kind of target, and share their metrics. */
typedef enum Family {
    FAMILY_REGRESSION = 1,
    FAMILY_BINARY = 2,
    FAMILY_MULTICLASS = 4,
    FAMILY_RANKING = 8,
    FAMILY_COX = 16,
    FAMILY_AFT = 32
} Family;

typedef struct ObjectiveSpec {
    Family family;
    uint8_t link;
    MetricKind metric;
    double low, high; /* of a numeric target */
    bool excludes_low;
} ObjectiveSpec;

typedef struct MetricSpec {
    uint32_t families;
    bool prefers_high;
} MetricSpec;

/* Names are separated by spaces, the first being the main one. Each list ends with NULL. */
extern const char *const OBJECTIVE_NAMES[], *const METRIC_NAMES[];
extern const ObjectiveSpec OBJECTIVE_SPECS[];
extern const MetricSpec METRIC_SPECS[];

/* These take a leaf's value from a quantile of its residuals, since their hessians say nothing. */
GBM_INLINE bool renews_leaves(uint32_t objective)
{
    return objective == OBJECTIVE_ABSOLUTE || objective == OBJECTIVE_QUANTILE || objective == OBJECTIVE_MAPE;
}

/* Newton's method is not safe for these, so they start from a quantile of the targets. */
GBM_INLINE bool base_is_quantile(uint32_t objective)
{
    return objective >= OBJECTIVE_SQUARED_LOG && objective <= OBJECTIVE_MAPE;
}

GBM_INLINE bool objective_ranks(uint32_t objective)
{
    return objective >= OBJECTIVE_RANK_NDCG && objective <= OBJECTIVE_RANK_PAIRWISE;
}

/* A row's gradient depends on other rows. */
GBM_INLINE bool needs_lineup(uint32_t objective)
{
    return objective_ranks(objective) || objective == OBJECTIVE_COX;
}

GBM_INLINE bool metric_is_pointwise(uint32_t kind)
{
    return kind < METRIC_AUC || kind >= METRIC_NAMED_COUNT;
}

static inline Metric usual_metric(Objective objective)
{
    MetricKind kind = OBJECTIVE_SPECS[objective].metric;
    Metric metric = {(uint32_t)kind, kind == METRIC_NDCG ? USUAL_RANKS : 0U};
    return metric;
}
