/* Grows a tree for each output, a level at a time. */
#include "boost/booster.h"

/*
 * Up to so many pairs, launching work for nodes that may not exist is cheaper than waiting to learn their number.
 */
#define MOST_ASSUMED_PAIRS 256

void sum_leaves(Booster *booster, uint32_t depth, uint32_t node_bound)
{
    booster->work.node_bound = node_bound;
    for (uint32_t p = 0; p < booster->dataset->page_count; p++) {
        Page page = dataset_open(booster->dataset, p);
        booster->device->sum_leaves(&booster->work.grower, &page, depth, node_bound);
        dataset_close(booster->dataset, p, PAGE_BOOSTED);
    }
    combine_leaves(booster);
}

void renew_leaves(Booster *booster)
{
    Renewal *renewal = &booster->work.renewal;
    size_t leaves = (size_t)booster->work.grower.outputs * booster->work.node_bound,
           digits = leaves << renewal->digit_bits;
    for (renewal->known_bits = 0; renewal->known_bits < 32; renewal->known_bits += renewal->digit_bits) {
        booster->device->clear(renewal->weights, renewal->copies * digits * sizeof(int64_t));
        dataset_run_step(booster->dataset, STEP_count_residuals, &booster->work, PAGE_UNCHANGED);
        run_step(booster, STEP_merge_digits, digits);
        ranks_sum(renewal->weights, digits * sizeof(int64_t));
        run_step(booster, STEP_select_digit, leaves);
    }
}

static void split_symmetrically(Booster *booster, Level level)
{
    Work *work = &booster->work;
    size_t outputs = work->grower.outputs, features = work->grower.storage.feature_count;
    work->level = level;
    work->node_bound = level.depth ? 2 * level.pairs : 1;
    run_step(booster, STEP_sum_lefts, outputs * work->node_bound * features);
    run_step(booster, STEP_sum_gains, outputs * work->symmetry.candidates * 2);
    run_step(booster, STEP_best_of_feature, outputs * features);
    run_step(booster, STEP_best_of_level, outputs);
    run_step(booster, STEP_choose_alike, outputs * work->node_bound);
}

static void grow_batch(Booster *booster, Level level, Level batch)
{
    const Device *device = booster->device;
    const Grower *grower = &booster->work.grower;
    Level counting = batch;
    counting.counts = true;
    device->clear_histograms(grower, batch);
    for (uint32_t p = 0; p < booster->dataset->page_count; p++) {
        Page page = dataset_open(booster->dataset, p);
        if (level.depth == 0)
            device->pack_gradients(grower, &page);
        else if (batch.first_pair == 0)
            device->route_rows(grower, &page, level);
        device->add_histograms(grower, &page, batch);
        if (grower->count_bits)
            device->add_histograms(grower, &page, counting);
        dataset_close(booster->dataset, p, batch.first_pair == 0 ? PAGE_BOOSTED : PAGE_UNCHANGED);
    }
    if (level.depth == 0)
        combine_roots(booster);
    combine_histograms(booster, batch);
    if (booster->options->grow_policy == GROW_SYMMETRIC)
        split_symmetrically(booster, batch);
    else
        device->split_nodes(grower, batch);
}

/*
 * The most pairs that any tree can have at the next depth. It waits for the device only where a guess is too dear.
 */
static uint32_t next_pairs(Booster *booster, Level level, uint32_t all_pairs)
{
    const Grower *grower = &booster->work.grower;
    if (grower->choices)
        return choose_level(booster, level);
    uint32_t pairs = level.depth ? 2 * level.pairs : 1;
    if (!booster->device->is_host &&
        (level.is_last || (pairs <= MOST_ASSUMED_PAIRS && all_pairs + pairs <= grower->slots)))
        return pairs;
    job_check();
    booster->device->download(booster->states, grower->trees, grower->outputs * sizeof(TreeState));
    pairs = 0;
    for (uint32_t k = 0; k < grower->outputs; k++)
        pairs = GBM_MAX(pairs, booster->states[k].pairs[level.depth + 1]);
    return pairs;
}

void grow_trees(Booster *booster)
{
    const Grower *grower = &booster->work.grower;
    lanes_regroup(booster);
    booster->device->plant_trees(grower);
    if (grower->choices)
        choose_roots(booster);
    Level level = {.pairs = 1, .subtracts = true};
    uint32_t all_pairs = 1;
    while (level.pairs && level.depth < booster->options->max_depth) {
        level.is_last = level.depth + 1 == booster->options->max_depth;
        for (Level batch = level; batch.first_pair < level.pairs; batch.first_pair += batch.pairs) {
            batch.pairs =
                GBM_MIN(level.pairs - batch.first_pair, level.subtracts ? level.pairs : grower->slots / 2);
            grow_batch(booster, level, batch);
        }
        level.pairs = next_pairs(booster, level, all_pairs);
        level.depth++;
        all_pairs += level.pairs;
        level.subtracts = level.subtracts && all_pairs <= grower->slots;
    }

    uint32_t node_bound = (uint32_t)GBM_MIN(2ULL * all_pairs, grower->max_nodes);
    if (grower->owners)
        prune_trees(booster, node_bound);
    sum_leaves(booster, level.depth, node_bound);
    if (!renews_leaves(grower->loss.objective)) {
        run_step(booster, STEP_set_leaf_values, (size_t)grower->outputs * node_bound);
        return;
    }
    renew_leaves(booster);
    if (grower->rules)
        run_step(booster, STEP_restore_monotony, grower->outputs);
}
