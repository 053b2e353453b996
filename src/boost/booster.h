/* The boosting loop, which drives either device, and its parts. Each part has a file of its own. */
#pragma once

#include "boost/archive.h"
#include "boost/dataset.h"
#include "boost/features.h"
#include "boost/ranks.h"
#include "boost/task.h"

/* What the host knows of one tree's nodes while it chooses the splits. */
typedef struct ChosenTree {
    ByteBuffer nodes;
    Span level;
} ChosenTree;

/* The rounds' metrics. They wait on the device as the trees do. */
typedef struct History {
    Series *series;
    const Series *shared_series;
    uint32_t series_count, capacity, waiting;
    Total *totals, *host_totals;
    double side_rows[SIDE_COUNT], side_weights[SIDE_COUNT];
    ByteBuffer values;    /* per round and series */
    ByteBuffer constants; /* per series: the values before any tree, unless a model is being continued */
} History;

/* Every tree so far, on the device, so that DART can take some out of the margins and put them back. */
typedef struct Forest {
    Route *routes;
    double *leaf_values;
    uint32_t *sets;
    Replay *replays;
    double *weights; /* per round, on the host */
    ByteBuffer dropped;
} Forest;

/* All zeros unless columns are regrouped. */
typedef struct Lanes {
    const Storage *storage; /* as the host sees it */
    BinColumn *chosen, *shared;
} Lanes;

typedef struct Booster {
    Store *store;
    const Device *device;
    Options *options; /* the chosen ones change from trial to trial */
    uint32_t deepest, rounds_run;
    uint8_t *is_barred; /* per feature */
    Holdout holdout;
    uint32_t side_starts[SIDE_COUNT]; /* how many rows of each side the lower ranks have */
    const Task *task;
    Model *model;
    Model *initial;
    Work work; /* holds the grower, and the device memory of the steps */
    Archive archive;
    Dataset *dataset;
    TreeState *states; /* room on the host to look at the growing trees */
    ChosenTree *chosen;
    uint32_t *numbers; /* on the device, for what the host decides */
    double *base;      /* on the device */
    History history;
    Forest forest;
    Lanes lanes;
} Booster;

static inline void run_step(Booster *booster, Step step, size_t count)
{
    booster->device->run_step(step, &booster->work, count);
}

/* reserve.c: takes the device memory that boosting needs. It comes before the pages, which can spill. */
void booster_reserve(Booster *booster, const Storage *storage, const Storage *shared_storage,
                     const ColumnRule *rules);

/* Takes on the options as they are now. Trees can be no deeper than those that memory was taken for. */
void booster_configure(Booster *booster);

/* One pass from the base to the last round. A refit is a further one. */
typedef struct Pass {
    Phase phase;
    uint32_t rounds, least_rounds;
    double started;
    uint32_t judged, best; /* rounds whose metrics have been looked at, and the best of them */
    bool is_over;
} Pass;

/* booster.c: booster_run sets the model's base, trees and curves. run_pass returns the rounds to keep. */
void booster_run(Booster *booster);
uint32_t run_pass(Booster *booster, Pass *pass);
bool is_no_better(const Booster *booster, uint32_t round, uint32_t best);
void reset_margins(Booster *booster, const double *base);
void take_gradients(Booster *booster);
bool is_past(const Options *options, double end); /* for any rank, if there is a time limit */

typedef struct Validation {
    uint32_t rounds; /* the best number */
    double loss;
} Validation;

/* validation.c: run_folds leaves the folds' mean curves in the history, and the last one's trees in the archive. */
void enter_fold(Booster *booster, uint32_t fold);
Validation run_folds(Booster *booster);
void cross_validate(Booster *booster, uint32_t rounds);

/* settings.c */
void choose_settings(Booster *booster);

/* derived.c */
typedef enum DerivedKind { KIND_CALENDAR, KIND_SINGLE, KIND_PAIR, KIND_COUNT } DerivedKind;
DerivedKind derived_kind(const Feature *feature);
void plan_derived_features(Model *model, const Task *task, const TrainingRequest *request, FeatureUsage **usage);
void choose_pairs(Model *model, const double *gains);

/* statistics.c */
void take_statistics(Booster *booster);

/* base.c */
void fit_base(Booster *booster);

/* grow.c: one tree for each output, from the gradients to the leaves' values. */
void grow_trees(Booster *booster);
void sum_leaves(Booster *booster, uint32_t depth, uint32_t node_bound);
void renew_leaves(Booster *booster);

/* choose.c: where the host takes or leaves each split. choose_level returns the most pairs that any tree gets. */
void choose_roots(Booster *booster);
uint32_t choose_level(Booster *booster, Level level);
void prune_trees(Booster *booster, uint32_t node_bound);

/* combine.c: adds what the other ranks have summed. */
void combine_roots(Booster *booster);
void combine_histograms(Booster *booster, Level batch);
void combine_leaves(Booster *booster);

/* lanes.c */
void lanes_reserve(Booster *booster, const Storage *storage);
void lanes_regroup(Booster *booster);

/* running_sums.c: replaces each pair, on the device, with the sum up to it. */
void running_sums(Booster *booster, Pair *pairs, size_t count);

/* lineup.c */
void lineup_build(Booster *booster);
void lineup_derive(Booster *booster);

/* history.c. The margins are measured just after take_gradients. */
void history_open(Booster *booster);
History history_create(Booster *booster, const Metric *metrics, uint32_t count, bool watches_fitted);
void count_sides(Booster *booster);
void history_measure(Booster *booster);
void history_measure_constant(Booster *booster);
void history_collect(Booster *booster);
void history_store(Booster *booster, uint32_t rounds);
char *metric_name(Metric metric);

static inline uint32_t history_rounds(const History *history)
{
    return (uint32_t)(BUFFER_COUNT(&history->values, double) / history->series_count);
}

/* The value of the series that decides when to stop. */
static inline double history_value(const History *history, uint32_t round)
{
    return BUFFER_ITEMS(&history->values, double)[((size_t)round + 1) * history->series_count - 1];
}

static inline bool history_prefers_high(const History *history)
{
    uint32_t kind = history->series[history->series_count - 1].metric.kind;
    return METRIC_SPECS[kind].prefers_high;
}

/* That value, negated if higher is better. */
static inline double history_loss(const History *history, uint32_t round)
{
    return history_prefers_high(history) ? -history_value(history, round) : history_value(history, round);
}

/* dart.c. dart_drop returns whether it changed the margins. */
void dart_reserve(Booster *booster);
bool dart_drop(Booster *booster, uint32_t round);
void dart_keep_tree(Booster *booster, uint32_t tree);
void dart_restore(Booster *booster, uint32_t round);
void dart_weigh_trees(Booster *booster, uint32_t rounds);
