/* When trees sample few of the columns, each round regroups just those, and histograms pass the others by. */
#include "boost/booster.h"

/* The CPU's loops take so many lanes at a time, and the GPU's a whole group. */
#define CPU_LANES 4

void lanes_reserve(Booster *booster, const Storage *storage)
{
    Grower *grower = &booster->work.grower;
    size_t unit = booster->device->is_host ? CPU_LANES : GROUP_WIDTH;
    size_t sampled = round_up((size_t)grower->sampling.per_tree * grower->outputs, unit);
    grower->lanes = grower->storage.columns;
    grower->lane_count = storage->byte_columns;
    if (sampled * 3 > round_up(storage->byte_columns, unit) * 2) /* regrouping would cost what it saves */
        return;
    booster->lanes = (Lanes){storage, GBM_NEW(BinColumn, storage->byte_columns),
                             store_zeros(booster->store, storage->byte_columns * sizeof(BinColumn))};
    grower->lanes = booster->lanes.shared;
}

void lanes_regroup(Booster *booster)
{
    Grower *grower = &booster->work.grower;
    const Storage *storage = booster->lanes.storage;
    BinColumn *lanes = booster->lanes.chosen;
    if (!storage)
        return;
    memset(lanes, 0, storage->byte_columns * sizeof *lanes);
    for (uint32_t f = 0; f < storage->feature_count; f++) {
        uint32_t column = storage->places[f].offset;
        for (uint32_t k = 0; k < grower->outputs && column < storage->byte_columns && !lanes[column].bins; k++)
            if (tree_samples_feature(&grower->sampling, f, storage->feature_count, k))
                lanes[column] = storage->columns[column];
    }
    grower->lane_count = 0;
    for (uint32_t column = 0; column < storage->byte_columns; column++)
        if (lanes[column].bins)
            lanes[grower->lane_count++] = lanes[column];
    booster->device->post(booster->lanes.shared, lanes, grower->lane_count * sizeof *lanes);
    for (uint32_t p = 0; p < booster->dataset->page_count; p++) {
        booster->work.page = dataset_open(booster->dataset, p);
        run_step(booster, STEP_regroup,
                 booster->work.page.pitch / REGROUPED_ROWS * group_count(grower->lane_count));
        dataset_close(booster->dataset, p, PAGE_REWRITTEN);
    }
}
