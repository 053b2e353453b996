/* For ranking and Cox: puts the rows in their fixed order once, and takes their derivatives each round. */
#include <stdlib.h>

#include "boost/booster.h"
#include "boost/sort.h"

/* All rows, in the order of the pages. */
typedef struct Rows {
    Member *members;
    Key *hashes, *keys;
} Rows;

static void *download_array(const Device *device, const void *memory, size_t size)
{
    void *copy = gbm_alloc(size);
    if (memory)
        device->download(copy, memory, size);
    return copy;
}

static void read_page(const Device *device, const Page *page, Rows rows)
{
    double *targets = download_array(device, page->targets, page->rows * sizeof(double));
    double *latest = download_array(device, page->latest, page->rows * sizeof(double));
    float *weights = download_array(device, page->weights, page->rows * sizeof(float));
    uint8_t *parts = download_array(device, page->parts, page->rows);
    device->download(rows.hashes, page->full_hashes, page->rows * sizeof(Key));
    if (page->group_keys)
        device->download(rows.keys, page->group_keys, page->rows * sizeof(Key));
    for (uint32_t r = 0; r < page->rows; r++) {
        rows.members[r] = (Member){0, targets[r], page->weights ? weights[r] : 1, 0, 0, latest[r] == targets[r]};
        /* A group that the holdout cuts through becomes two. */
        rows.keys[r] = page->group_keys ? hash_mix(rows.keys[r]) + parts[r] : ~key_of_double(targets[r]);
    }
    gbm_free(targets);
    gbm_free(latest);
    gbm_free(weights);
    gbm_free(parts);
}

static void sort_by(Sorting *sorting, const Key *keys, size_t count)
{
    job_check();
    for (size_t i = 0; i < count; i++)
        sorting->keys[i] = keys[sorting->values[i]];
    sort_on_host(sorting, count);
}

static int compare_falling(const void *a, const void *b)
{
    return (*(const double *)a < *(const double *)b) - (*(const double *)a > *(const double *)b);
}

static void share_groups(Store *store, Lineup *lineup, const Member *members, const Span *groups)
{
    double *ideal = GBM_NEW(double, lineup->count);
    uint32_t largest = 0;
    for (uint32_t i = 0; i < lineup->count; i++)
        ideal[i] = members[i].target;
    for (const Span *group = groups; group < groups + lineup->block_count; group++) {
        qsort(ideal + group->begin, group->end - group->begin, sizeof *ideal, compare_falling);
        largest = GBM_MAX(largest, group->end - group->begin);
    }
    double *discounts = GBM_NEW(double, largest);
    for (uint32_t rank = 0; rank < largest; rank++)
        discounts[rank] = exact_log(2) / exact_log(rank + 2.0);
    lineup->ideal = store_share(store, ideal, lineup->count * sizeof *ideal);
    lineup->discounts = store_share(store, discounts, largest * sizeof *discounts);
}

/* Returns each row's position. */
static uint32_t *line_up(Booster *booster, Rows rows, Lineup *lineup)
{
    size_t count = lineup->count;
    Sorting sorting = {rows.hashes, GBM_NEW(Key, count), GBM_NEW(uint32_t, count), GBM_NEW(uint32_t, count)};
    for (uint32_t i = 0; i < count; i++)
        sorting.values[i] = i;
    sort_on_host(&sorting, count);
    sort_by(&sorting, rows.keys, count);

    Member *members = GBM_NEW(Member, count);
    ByteBuffer blocks = {};
    for (uint32_t i = 0; i < count; i++) {
        if (i == 0 || sorting.keys[i] != sorting.keys[i - 1])
            *BUFFER_PUSH(&blocks, Span) = (Span){i, i};
        members[i] = rows.members[sorting.values[i]];
        members[i].block = (uint32_t)BUFFER_COUNT(&blocks, Span) - 1;
        BUFFER_ITEMS(&blocks, Span)[members[i].block].end++;
        sorting.spare_values[sorting.values[i]] = i;
    }
    gbm_free(sorting.keys);
    gbm_free(sorting.spare_keys);
    gbm_free(sorting.values);
    gbm_free(rows.keys);
    gbm_free(rows.members);
    lineup->block_count = (uint32_t)BUFFER_COUNT(&blocks, Span);
    lineup->blocks = store_share(booster->store, blocks.data, blocks.size);
    lineup->members = (Member *)store_share(booster->store, members, count * sizeof *members);
    if (objective_ranks(booster->task->objective))
        share_groups(booster->store, lineup, members, BUFFER_ITEMS(&blocks, Span));
    return sorting.spare_values;
}

void lineup_build(Booster *booster)
{
    Store *store = booster->store;
    Dataset *dataset = booster->dataset;
    Work *work = &booster->work;
    size_t count = dataset->rows, first = 0;
    Rows rows = {GBM_NEW(Member, count), GBM_NEW(Key, count), GBM_NEW(Key, count)};
    for (uint32_t p = 0; p < dataset->page_count; first += dataset->pages[p++].shape.rows) {
        Page page = dataset_open(dataset, p);
        read_page(booster->device, &page, (Rows){rows.members + first, rows.hashes + first, rows.keys + first});
    }
    work->lineup.count = (uint32_t)count;
    uint32_t *positions = line_up(booster, rows, &work->lineup);
    first = 0;
    for (uint32_t p = 0; p < dataset->page_count; first += dataset->pages[p++].shape.rows) {
        Page page = dataset_open(dataset, p);
        booster->device->upload(page.positions, positions + first, page.rows * sizeof *positions);
        dataset_close(dataset, p, PAGE_REWRITTEN);
    }
    gbm_free(positions);

    bool ranks = objective_ranks(booster->task->objective);
    work->grower.derivatives = work->lineup.derivatives = store_zeros(store, count * sizeof(Derivatives));
    work->pairs = store_zeros(store, (ranks ? 1 : 2) * count * sizeof(Pair));
    if (ranks)
        work->sorting = store_sorting(store, count);
    else
        work->partial_sums = store_zeros(store, partial_sum_count(count) * sizeof(Pair));
}

void lineup_derive(Booster *booster)
{
    Work *work = &booster->work;
    size_t count = work->lineup.count;
    dataset_run_step(booster->dataset, STEP_line_up_margins, work, PAGE_UNCHANGED);
    if (objective_ranks(booster->task->objective)) {
        run_step(booster, STEP_key_by_score, count);
        booster->device->sort(&work->sorting, count);
        run_step(booster, STEP_survey_group, work->lineup.block_count);
        run_step(booster, STEP_sum_lambdas, count);
        run_step(booster, STEP_damp_group, work->lineup.block_count);
    } else {
        run_step(booster, STEP_weigh_risks, count);
        running_sums(booster, work->pairs, count);
        run_step(booster, STEP_weigh_events, count);
        running_sums(booster, work->pairs + count, count);
        run_step(booster, STEP_cox_derivatives, count);
    }
}
