/* Finds each node's best split. A task takes one node and a range of features, and keeps only their best. */
#include "cpu/cpu.h"

#define LEAST_TASK_CELLS 4096

typedef struct Searching {
    const Grower *grower;
    Level level;
    uint32_t nodes_per_tree, ranges;
} Searching;

/* `rest` stands in for the default bin's cell, which may not be stored. */
static void scan_bins(Search search, const Sums *cells, const Place *place, Sums rest, Split *best)
{
    Sums left = {0, 0};
    Split found = *best;
    consider_sides(&search, SPLIT_THRESHOLD, 0, left, &found);
    for (uint32_t b = 1, bins = place->bins, default_bin = place->default_bin; b < bins; b++) {
        Sums cell = b == default_bin ? rest : cells[b];
        if (!cell.h)
            continue;
        left = sums_add(left, cell);
        consider_sides(&search, SPLIT_THRESHOLD, b, left, &found);
    }
    *best = found;
}

static void search_categories(const Grower *grower, uint32_t output, Search search, const Sums *cells,
                              uint32_t bins, Split *best)
{
    double smoothing = category_smoothing(grower, output), lowest = 1e300, highest = -1e300;
    uint32_t present = 0;
    for (uint32_t code = 1; code < bins; code++) {
        if (!cells[code].h)
            continue;
        double effect = category_effect(cells[code], search.total, smoothing);
        lowest = GBM_MIN(lowest, effect);
        highest = GBM_MAX(highest, effect);
        present++;
        consider_one_category(&search, code, cells[code], best);
    }
    CategoryOrder order = category_order(lowest, highest);
    Sums buckets[CATEGORY_BUCKETS] = {0}, left = {0, 0};
    uint32_t in_buckets[CATEGORY_BUCKETS] = {0};
    for (uint32_t code = 1; code < bins; code++)
        if (cells[code].h) {
            uint32_t b = category_bucket(order, category_effect(cells[code], search.total, smoothing));
            buckets[b] = sums_add(buckets[b], cells[code]);
            in_buckets[b]++;
        }
    CategoryCounts counts =
        category_counts(grower, output, in_buckets, present, present ? category_bucket(order, highest) : 0);
    for (uint32_t b = 0, on_left = 0; b < CATEGORY_BUCKETS; b++)
        if (b == 0 || in_buckets[b])
            consider_buckets(search, &counts, b, left = sums_add(left, buckets[b]), on_left += in_buckets[b], best);
    if (best->feature == search.feature)
        best->order = order;
}

/* Subtracts the sibling's cells if there are any, and returns the sum of all the cells. */
GBM_VECTORIZED static Sums complete_cells(Sums *restrict cells, const Sums *restrict sibling, uint32_t bins)
{
    Sums sum = {0, 0};
    for (uint32_t b = 0; b < bins; b++) {
        if (sibling)
            cells[b] = sums_subtract(cells[b], sibling[b]);
        sum = sums_add(sum, cells[b]);
    }
    return sum;
}

static void search_range(void *argument, size_t task, int thread)
{
    const Searching *searching = argument;
    const Grower *grower = searching->grower;
    uint32_t range = (uint32_t)(task % searching->ranges), index = (uint32_t)(task / searching->ranges);
    uint32_t output = index / searching->nodes_per_tree;
    Span batch = level_nodes(grower, output, searching->level);
    uint32_t node = batch.begin + index % searching->nodes_per_tree;
    if (node >= batch.end)
        return;
    const TreeState *tree = &grower->trees[output];
    const GrowNode *grown = &tree_nodes(grower, output)[node];
    Sums *histogram = node_histogram(grower, output, searching->level, batch, node);
    const Sums *sibling = node_subtrahend(grower, output, searching->level, batch, node);
    uint64_t features = grower->storage.feature_count;
    uint32_t end = node_may_split(tree, grown) ? (uint32_t)(features * (range + 1) / searching->ranges) : 0;

    Split best = no_split();
    for (uint32_t f = (uint32_t)(features * range / searching->ranges); f < end; f++) {
        if (!tree_may_use(grower, output, f))
            continue;
        const Place *place = &grower->storage.places[f];
        Sums *cells = histogram + place->first_cell;
        Sums stored = complete_cells(cells, sibling ? sibling + place->first_cell : NULL, place->bins);
        Sums rest = sums_subtract(grown->total, sums_subtract(stored, cells[place->default_bin]));
        if (!node_may_use(grower, output, searching->level.depth, grown, f))
            continue;
        Search search = begin_search(grower, tree, grown, place->default_bin ? cells[0] : rest, f);
        if (place->is_categorical)
            search_categories(grower, output, search, cells, place->bins, &best);
        else
            scan_bins(search, cells, place, rest, &best);
    }
    node_candidates(grower, output, batch, node)[range] = best;
}

static void split_node(const Searching *searching, uint32_t output, Span batch, uint32_t node)
{
    const Grower *grower = searching->grower;
    TreeState *tree = &grower->trees[output];
    const Split *candidates = node_candidates(grower, output, batch, node), *best = candidates;
    for (uint32_t range = 1; range < searching->ranges; range++)
        best = split_is_better(&candidates[range], best) ? &candidates[range] : best;
    if (!split_is_worthwhile(tree, best))
        return;
    uint32_t depth = searching->level.depth;
    if (grower->choices)
        grower->choices[node_index(grower, output, node)] = *best;
    else
        commit_split(grower, output, depth, node, best, tree->pairs[depth + 1]++);
    if (!split_has_set(best))
        return;

    const Place *place = &grower->storage.places[best->feature];
    const Sums *cells = node_histogram(grower, output, searching->level, batch, node) + place->first_cell;
    Sums total = tree_nodes(grower, output)[node].total;
    double smoothing = category_smoothing(grower, output);
    uint32_t *set = node_set(grower, output, node);
    memset(set, 0, divide_up(place->bins, 32) * sizeof *set);
    for (uint32_t code = 0; code < place->bins; code++)
        set[code / 32] |= (uint32_t)set_takes_code(best, code, cells[code], total, smoothing) << code % 32;
}

void cpu_split_nodes(const Grower *grower, Level level)
{
    if (grower->storage.feature_count == 0)
        return;
    Searching searching = {grower, level, level.depth ? 2 * level.pairs : 1, 1};
    size_t nodes = (size_t)searching.nodes_per_tree * grower->outputs;
    int threads = nodes * grower->storage.cells > LEAST_TASK_CELLS ? current_job()->threads : 1;
    searching.ranges = (uint32_t)GBM_MIN(divide_up((size_t)threads * 2 - 1, nodes), grower->storage.feature_count);
    parallel_for(threads, nodes * searching.ranges, search_range, &searching);
    for (uint32_t k = 0; k < grower->outputs; k++) {
        Span batch = level_nodes(grower, k, level);
        for (uint32_t node = batch.begin; node < batch.end; node++)
            split_node(&searching, k, batch, node);
    }
}
