/* Takes the target statistics of the rows that are fitted. steps/statistics.h has their arithmetic. */
#include "boost/booster.h"

static void take_statistic(Booster *booster, uint32_t f)
{
    const Task *task = booster->task;
    const Device *device = booster->device;
    Feature *feature = &booster->model->features[f];
    size_t cells = statistic_cells(feature), sum_count = cells * STATISTIC_FOLDS + STEP_COPIES;
    Blob *room = store_require(booster->store, sum_count * sizeof(Sums) + cells);
    Sums *sums = (Sums *)room->memory, totals[STEP_COPIES], total = {0, 0};
    Statistic *statistic = &booster->work.statistic;
    *statistic = (Statistic){.feature = f,
                             .sources = {feature->sources[0], feature->sources[1]},
                             .sizes = {feature->sizes[0], feature->sizes[1]},
                             .of_class = task->classes.key_count > 2 ? (int32_t)feature->element
                                         : task->classes.key_count   ? 1
                                                                     : -1,
                             .low = task->lowest,
                             .range = task->highest > task->lowest ? task->highest - task->lowest : 1,
                             .totals = sums,
                             .sums = sums + STEP_COPIES,
                             .table = (uint8_t *)(sums + sum_count)};
    device->clear(sums, sum_count * sizeof *sums);
    dataset_run_step(booster->dataset, STEP_sum_targets, &booster->work, PAGE_UNCHANGED);
    ranks_sum(sums, sum_count * sizeof *sums);
    device->download(totals, sums, sizeof totals);
    for (int copy = 0; copy < STEP_COPIES; copy++)
        total = sums_add(total, totals[copy]);
    statistic->mean = (double)total.g / (double)GBM_MAX(total.h, 1);
    statistic->prior_weight = STATISTIC_PRIOR_ROWS * (double)GBM_MAX(total.h, 1) / (double)booster->model->rows;
    statistic->scale = GBM_MAX(GBM_MIN(statistic->mean, 1 - statistic->mean), 1e-9) / 3;

    dataset_run_step(booster->dataset, STEP_store_statistic, &booster->work, PAGE_REWRITTEN);
    run_step(booster, STEP_tabulate_statistic, cells);
    if (!feature->table)
        feature->table = gbm_alloc(cells);
    device->download(feature->table, statistic->table, cells);
    store_drop(booster->store, room);
}

void take_statistics(Booster *booster)
{
    for (uint32_t f = booster->model->feature_count; f < tree_feature_count(booster->model); f++)
        if (booster->model->features[f].derivation == DERIVED_STATISTIC && !booster->is_barred[f])
            take_statistic(booster, f);
}
