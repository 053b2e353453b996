/* The boosting loop, which drives either device, and its parts. Each part has a file of its own. */
#pragma once

#include "boost/archive.h"
#include "boost/dataset.h"
#include "boost/task.h"

/* What the host knows of one tree's nodes while it chooses the splits. */
typedef struct ChosenTree {
    ByteBuffer nodes;
    Span level;
} ChosenTree;

/* The rounds' metrics. They wait on the device as the trees do. */
typedef struct History {
    Series *series;
    uint32_t series_count, capacity, waiting;
    Total *totals, *host_totals;
    double side_rows[SIDE_COUNT], side_weights[SIDE_COUNT];
    ByteBuffer values; /* per round and series */
    double *constants; /* per series: the values before any tree, or NULL */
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

typedef struct Booster {
    Store *store;
    const Device *device;
    const Options *options;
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
} Booster;

static inline void run_step(Booster *booster, Step step, size_t count)
{
    booster->device->run_step(step, &booster->work, count);
}

/* reserve.c: takes the device memory that boosting needs. It comes before the pages, which can spill. */
void booster_reserve(Booster *booster, const Storage *storage, const Storage *shared_storage,
                     const ColumnRule *rules);

/* booster.c: sets the model's base, trees and curves. */
void booster_run(Booster *booster);
void reset_margins(Booster *booster, const double *base);
void take_gradients(Booster *booster);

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

/* lineup.c */
void lineup_build(Booster *booster);
void lineup_derive(Booster *booster);

/* history.c. The margins are measured just after take_gradients. */
void history_open(Booster *booster);
void history_measure(Booster *booster);
void history_measure_constant(Booster *booster);
void history_collect(Booster *booster);
void history_store(Booster *booster, uint32_t rounds);
char *metric_name(Metric metric);
void running_sums(Booster *booster, Pair *pairs, size_t count);

static inline uint32_t history_rounds(const History *history)
{
    return (uint32_t)(BUFFER_COUNT(&history->values, double) / history->series_count);
}

/* The value of the series that decides when to stop. */
static inline double history_value(const History *history, uint32_t round)
{
    return BUFFER_ITEMS(&history->values, double)[((size_t)round + 1) * history->series_count - 1];
}

/* dart.c. dart_drop returns whether it changed the margins. */
void dart_reserve(Booster *booster);
bool dart_drop(Booster *booster, uint32_t round);
void dart_keep_tree(Booster *booster, uint32_t tree);
void dart_restore(Booster *booster, uint32_t round);
void dart_weigh_trees(Booster *booster, uint32_t rounds);
