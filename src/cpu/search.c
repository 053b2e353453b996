/* Finds each node's best split. A task takes one node and a range of features, and keeps only their best. */
#include "cpu/cpu.h"

#define LEAST_TASK_CELLS 4096

typedef struct Searching {
    const Grower *grower;
    Level level;
    uint32_t nodes_per_tree, ranges;
} Searching;

#define CHUNK_BINS 256

/* Each bin's sums with those before it. */
typedef struct Lefts {
    int64_t g[CHUNK_BINS], h[CHUNK_BINS];
} Lefts;

/* Raises each score to that of its split with `added` on the left, and returns the highest. */
GBM_VECTORIZED static float score_roughly(const Search *shared, const Lefts *lefts, Sums added, size_t count,
                                          int32_t *restrict scores)
{
    const Search search = *shared;
    int32_t highest = 0; /* floats that are not negative compare as their bits do, which vectorizes */
    for (size_t b = 0; b < count; b++) {
        int32_t score = (int32_t)bits_of_float(rough_score(&search, lefts->g[b] + added.g, lefts->h[b] + added.h));
        scores[b] = GBM_MAX(scores[b], score);
        highest = GBM_MAX(highest, score);
    }
    return float_of_bits((uint32_t)highest);
}

static uint64_t size_bits(int64_t sum)
{
    return (uint64_t)sum + LARGEST_ROUGH_SUM / 8;
}

/* `lacking` is what the default bin's cell lacks, since it may not be stored. */
static void scan_bins(const Search *search, const Sums *cells, const Place *place, Sums lacking, Split *best)
{
    Sums left = sums_subtract(make_sums(0, 0), search->missing);
    for (uint32_t first = 0; first < place->bins; first += CHUNK_BINS) {
        const uint32_t count = GBM_MIN(place->bins - first, CHUNK_BINS), usual = place->default_bin - first;
        Lefts lefts;
        int32_t scores[CHUNK_BINS];
        uint64_t sizes = size_bits(search->total.g) | size_bits(search->total.h) | size_bits(search->missing.g);
        int64_t before = first ? left.h : -1;
        for (uint32_t b = 0, end = GBM_MIN(usual, count); b < count; end = count) {
            for (; b < end; b++) {
                left = sums_add(left, cells[first + b]);
                lefts.g[b] = left.g;
                lefts.h[b] = left.h;
                sizes |= size_bits(left.g);
            }
            left = end < count ? sums_add(left, lacking) : left;
        }
        memset(scores, 0xff, count * sizeof *scores);
        float highest = score_roughly(search, &lefts, make_sums(0, 0), count, scores);
        if (search->missing.h)
            highest = fmaxf(highest, score_roughly(search, &lefts, search->missing, count, scores));
        bool is_sure = sizes < LARGEST_ROUGH_SUM / 4;
        if (is_sure && rough_cutoff(search, (float)(best->gain + search->cost)) > highest)
            continue;
        int32_t cutoff = is_sure ? (int32_t)bits_of_float(rough_cutoff(search, highest)) : -1;
        for (uint32_t b = 0; b < count; b++)
            if (scores[b] >= cutoff && lefts.h[b] != (b ? lefts.h[b - 1] : before))
                consider_sides(search, SPLIT_THRESHOLD, first + b, make_sums(lefts.g[b], lefts.h[b]), best);
    }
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
    Sums buckets[CATEGORY_BUCKETS] = {}, left = {0, 0};
    uint32_t in_buckets[CATEGORY_BUCKETS] = {};
    for (uint32_t code = 1; code < bins; code++)
        if (cells[code].h) {
            uint32_t b = category_bucket(order, category_effect(cells[code], search.total, smoothing));
            buckets[b] = sums_add(buckets[b], cells[code]);
            in_buckets[b]++;
        }
    CategoryCounts counts = category_counts(grower, output, search.feature, in_buckets, present,
                                            present ? category_bucket(order, highest) : 0);
    for (uint32_t b = 0, on_left = 0; b < CATEGORY_BUCKETS; b++)
        if (b == 0 || in_buckets[b])
            consider_buckets(search, &counts, b, left = sums_add(left, buckets[b]), on_left += in_buckets[b], best);
    if (best->feature == search.feature)
        best->order = order;
}

GBM_VECTORIZED static void subtract_cells(Sums *restrict cells, const Sums *restrict sibling, uint32_t bins)
{
    for (uint32_t b = 0; b < bins; b++)
        cells[b] = sums_subtract(cells[b], sibling[b]);
}

static Sums lacking_sums(const Sums *cells, const Place *place, Sums total)
{
    for (uint32_t b = 0; b < place->bins; b++)
        total = sums_subtract(total, cells[b]);
    return total;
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
        if (sibling)
            subtract_cells(cells, sibling + place->first_cell, place->bins);
        if (!node_may_use(grower, output, searching->level.depth, grown, f))
            continue;
        Sums lacking = has_own_column(place) ? make_sums(0, 0) : lacking_sums(cells, place, grown->total);
        Search search =
            begin_search(grower, tree, grown, place->default_bin ? cells[0] : sums_add(cells[0], lacking), f);
        if (place->is_categorical)
            search_categories(grower, output, search, cells, place->bins, &best);
        else
            scan_bins(&search, cells, place, lacking, &best);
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
