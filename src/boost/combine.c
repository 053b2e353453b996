/* With several ranks the host chooses the splits, so a node has the same number, and slot, on every rank. */
#include "boost/booster.h"

static void combine_nodes(Booster *booster, uint32_t node_bound, Step collect, Step spread)
{
    size_t count = (size_t)booster->work.grower.outputs * node_bound;
    if (rank_count() == 1)
        return;
    booster->work.node_bound = node_bound;
    run_step(booster, collect, count);
    ranks_sum(booster->work.node_sums, count * sizeof(Sums));
    run_step(booster, spread, count);
}

void combine_roots(Booster *booster)
{
    combine_nodes(booster, 2, STEP_collect_roots, STEP_spread_roots);
}

void combine_leaves(Booster *booster)
{
    combine_nodes(booster, booster->work.node_bound, STEP_collect_leaves, STEP_spread_leaves);
}

/*
 * A batch's histograms lie together: one for each pair if their siblings' are subtracted, and else from slot 0 on.
 */
void combine_histograms(Booster *booster, Level batch)
{
    const Grower *grower = &booster->work.grower;
    if (rank_count() == 1)
        return;
    Summand *summands = GBM_NEW(Summand, grower->outputs);
    for (uint32_t k = 0; k < grower->outputs; k++) {
        Span level = booster->chosen[k].level;
        size_t all = divide_up(level.end - level.begin, 2),
               pairs = GBM_MIN(all - GBM_MIN(all, batch.first_pair), batch.pairs);
        size_t slot = (size_t)k * grower->slots + (batch.subtracts ? level.begin / 2 : 0);
        summands[k] = (Summand){&grower->histograms[slot * grower->storage.cells].g,
                                2 * pairs / listed_step(batch) * grower->storage.cells * 2};
    }
    ranks_sum_all(summands, grower->outputs);
    gbm_free(summands);
}
