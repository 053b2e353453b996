/*
 * Finds each node's best split: a warp per ordered feature and a block per categorical one leave candidates, and a
 * block per node then chooses among them. blockIdx.y is the node, and blockIdx.z the output.
 */
#include "common.cuh"

constexpr unsigned THREADS = 256, WARPS = THREADS / WARP;

struct NodeView {
    uint32_t output, node;
    Span batch;
    const TreeState *tree;
    const GrowNode *grown;
    Sums *histogram;
    const Sums *sibling;
    Split *candidates;
};

/* Returns false if this block's node does not exist or is too light to split. */
static __device__ __forceinline__ bool view_node(const Grower &grower, Level level, NodeView &view)
{
    view.output = blockIdx.z;
    view.batch = level_nodes(&grower, view.output, level);
    view.node = view.batch.begin + blockIdx.y;
    if (view.node >= view.batch.end)
        return false;
    view.tree = &grower.trees[view.output];
    view.grown = &tree_nodes(&grower, view.output)[view.node];
    view.histogram = node_histogram(&grower, view.output, level, view.batch, view.node);
    view.sibling = node_subtrahend(&grower, view.output, level, view.batch, view.node);
    view.candidates = node_candidates(&grower, view.output, view.batch, view.node);
    return node_may_split(view.tree, view.grown);
}

static __device__ __forceinline__ Sums complete_cell(const NodeView &view, uint32_t cell)
{
    Sums sums = view.histogram[cell];
    if (view.sibling)
        view.histogram[cell] = sums = sums_subtract(sums, view.sibling[cell]);
    return sums;
}

/* Whether this lane's split is the warp's best. Exactly one lane gets true. */
static __device__ __forceinline__ bool wins_warp(const Split &split)
{
    uint32_t entrants = __ballot_sync(WHOLE_WARP, split.kind != SPLIT_NONE);
    if (!(entrants & (entrants - 1)))
        return 1U << lane_id() == GBM_MAX(entrants, 1);
    double gain = split.gain;
    uint64_t rank = split_rank(&split);
    for (unsigned distance = WARP / 2; distance; distance /= 2) {
        double other_gain = __shfl_xor_sync(WHOLE_WARP, gain, distance);
        uint64_t other_rank = __shfl_xor_sync(WHOLE_WARP, rank, distance);
        if (gain_is_better(other_gain, other_rank, gain, rank)) {
            gain = other_gain;
            rank = other_rank;
        }
    }
    return lane_id() + 1 ==
           (unsigned)__ffs((int)__ballot_sync(WHOLE_WARP, gain == split.gain && rank == split_rank(&split)));
}

/* The block's best split, for every thread. */
static __device__ __forceinline__ Split block_best(const Split &split)
{
    __shared__ Split finalists[WARPS];
    if (wins_warp(split))
        finalists[threadIdx.x / WARP] = split;
    __syncthreads();
    unsigned best = 0;
    for (unsigned w = 1; w < WARPS; w++)
        best = split_is_better(&finalists[w], &finalists[best]) ? w : best;
    return finalists[best];
}

/*
 * A warp reads a chunk of cells side by side, and each lane then takes a run of neighbours from shared memory, so
 * that one scan serves the whole chunk. The padding keeps the runs on different banks.
 */
constexpr unsigned LOADS_IN_FLIGHT = 4, LONGEST_RUN = 8, CHUNK_BINS = WARP * LONGEST_RUN;

struct Chunk {
    Sums padded[CHUNK_BINS + WARP];

    __device__ Sums &operator[](uint32_t b)
    {
        return padded[b + b / LONGEST_RUN];
    }
};

/* Subtracts the sibling's cells if there are any, and if asked stores the result. */
static __device__ __forceinline__ void load_chunk(Chunk &chunk, Sums *cells, const Sums *sibling, uint32_t bins,
                                                  bool stores)
{
    __syncwarp();
    for (uint32_t first = lane_id(); first < bins; first += WARP * LOADS_IN_FLIGHT) {
        Sums own[LOADS_IN_FLIGHT], other[LOADS_IN_FLIGHT];
#pragma unroll
        for (unsigned i = 0; i < LOADS_IN_FLIGHT; i++) {
            uint32_t b = first + i * WARP;
            own[i] = b < bins ? cells[b] : make_sums(0, 0);
            other[i] = b < bins && sibling ? sibling[b] : make_sums(0, 0);
        }
#pragma unroll
        for (unsigned i = 0; i < LOADS_IN_FLIGHT; i++) {
            uint32_t b = first + i * WARP;
            chunk[b] = own[i] = sums_subtract(own[i], other[i]);
            if (stores && other[i].g | other[i].h)
                cells[b] = own[i];
        }
    }
    __syncwarp();
}

/* `finalists` has a bit for each bin from `begin` on. */
static __device__ __forceinline__ void judge_finalists(const Grower &grower, const TreeState *tree,
                                                       const GrowNode *node, uint32_t f, Sums missing, Chunk &chunk,
                                                       uint32_t first, uint32_t begin, uint32_t finalists,
                                                       Sums left, Split *candidate)
{
    const Search search = begin_search(&grower, tree, node, missing, f);
    Split best = no_split();
    for (uint32_t b = begin; finalists; b++, finalists >>= 1) {
        left = sums_add(left, chunk[b]);
        if (finalists & 1)
            consider_sides(&search, SPLIT_THRESHOLD, first + b, left, &best);
    }
    if (wins_warp(best) && (first == 0 || split_is_better(&best, candidate)))
        *candidate = best;
}

/* `passed` is the sum of the bins before `first`, and gains those of this chunk. */
static __device__ __forceinline__ void scan_chunk(const Grower &grower, const NodeView &view, uint32_t f,
                                                  Sums missing, Chunk &chunk, uint32_t first, uint32_t bins,
                                                  Sums &passed)
{
    const Search search = begin_search(&grower, view.tree, view.grown, missing, f);
    const uint32_t run = (uint32_t)divide_up(bins, WARP), begin = lane_id() * run, end = GBM_MIN(begin + run, bins);
    Sums own = {0, 0};
#pragma unroll
    for (unsigned i = 0; i < LONGEST_RUN; i++)
        if (begin + i < end)
            own = sums_add(own, chunk[begin + i]);
    const Sums through = sums_add(passed, make_sums(warp_scan(own.g), warp_scan(own.h)));
    passed = make_sums(__shfl_sync(WHOLE_WARP, through.g, WARP - 1), __shfl_sync(WHOLE_WARP, through.h, WARP - 1));

    float scores[LONGEST_RUN], highest = -1;
    Sums left = sums_subtract(through, own);
#pragma unroll
    for (unsigned i = 0; i < LONGEST_RUN; i++) {
        scores[i] = -1;
        if (i >= run)
            continue;
        Sums cell = begin + i < end ? chunk[begin + i] : make_sums(0, 0);
        left = sums_add(left, cell);
        float score = rough_score(&search, left.g, left.h);
        if (search.missing.h)
            score = fmaxf(score, rough_score(&search, left.g + missing.g, left.h + missing.h));
        scores[i] = cell.h || first + begin + i == 0 ? score : -1;
        highest = fmaxf(highest, scores[i]);
    }
    for (unsigned distance = WARP / 2; distance; distance /= 2)
        highest = fmaxf(highest, __shfl_xor_sync(WHOLE_WARP, highest, distance));
    const float cutoff = rough_cutoff(&search, highest);
    uint32_t finalists = 0;
#pragma unroll
    for (unsigned i = 0; i < LONGEST_RUN; i++)
        finalists |= (scores[i] >= cutoff) << i;
    judge_finalists(grower, view.tree, view.grown, f, missing, chunk, first, begin, finalists,
                    sums_subtract(through, own), &view.candidates[f]);
}

/* Returns false if the node may not use the feature. */
static __device__ __forceinline__ bool search_bins(const Grower &grower, const NodeView &view, Level level,
                                                   uint32_t f, const Place &place, Chunk &chunk)
{
    const bool is_whole = has_own_column(&place), is_long = place.bins > CHUNK_BINS;
    Sums *cells = view.histogram + place.first_cell, stored = {0, 0}, missing = {0, 0}, passed = {0, 0};
    for (uint32_t first = 0; first < place.bins; first += CHUNK_BINS) {
        const uint32_t bins = GBM_MIN(place.bins - first, CHUNK_BINS);
        load_chunk(chunk, cells + first, view.sibling ? view.sibling + place.first_cell + first : NULL, bins,
                   is_long || !level.is_last);
        missing = first ? missing : chunk[0];
        for (uint32_t b = lane_id(); !is_whole && b < bins; b += WARP)
            stored = sums_add(stored, chunk[b]);
    }
    if (!node_may_use(&grower, view.output, level.depth, view.grown, f))
        return false;
    const Sums lacking = is_whole ? stored : sums_subtract(view.grown->total, warp_sum(stored));
    missing = place.default_bin ? missing : sums_add(missing, lacking);
    for (uint32_t first = 0; first < place.bins; first += CHUNK_BINS) {
        const uint32_t bins = GBM_MIN(place.bins - first, CHUNK_BINS), usual = place.default_bin - first;
        if (is_long)
            load_chunk(chunk, cells + first, NULL, bins, false);
        __syncwarp();
        if (lane_id() == 0 && usual < bins)
            chunk[usual] = sums_add(chunk[usual], lacking);
        if (lane_id() == 0 && first == 0)
            chunk[0] = make_sums(0, 0);
        __syncwarp();
        scan_chunk(grower, view, f, missing, chunk, first, bins, passed);
    }
    return true;
}

static __global__ void RESIDENT(THREADS, 3) search_thresholds(Grower grower, Level level)
{
    await_previous_kernel();
    __shared__ Chunk chunks[WARPS];
    const uint32_t f = blockIdx.x * WARPS + threadIdx.x / WARP;
    NodeView view;
    if (f >= grower.storage.feature_count)
        return;
    const Place place = grower.storage.places[f];
    if (!view_node(grower, level, view) || place.is_categorical)
        return;
    if (!(tree_may_use(&grower, view.output, f) &&
          search_bins(grower, view, level, f, place, chunks[threadIdx.x / WARP])) &&
        lane_id() == 0)
        view.candidates[f] = no_split();
}

static __global__ void __launch_bounds__(THREADS) search_categories(Grower grower, Level level)
{
    await_previous_kernel();
    static_assert(THREADS == CATEGORY_BUCKETS, "each thread clears one bucket");
    __shared__ Sums buckets[CATEGORY_BUCKETS], missing;
    __shared__ unsigned long long lowest_key, highest_key;
    __shared__ uint32_t in_buckets[CATEGORY_BUCKETS], present;
    NodeView view;
    if (!view_node(grower, level, view))
        return;
    const uint32_t f = grower.storage.categorical[blockIdx.x];
    const Place place = grower.storage.places[f];
    buckets[threadIdx.x] = make_sums(0, 0);
    in_buckets[threadIdx.x] = 0;
    if (threadIdx.x == 0) {
        missing = complete_cell(view, place.first_cell);
        lowest_key = key_of_double(1e300);
        highest_key = key_of_double(-1e300);
        present = 0;
    }
    __syncthreads();

    Search search = begin_search(&grower, view.tree, view.grown, missing, f);
    Split best = no_split();
    double smoothing = category_smoothing(&grower, view.output), lowest = 1e300, highest = -1e300;
    uint32_t count = 0;
    for (uint32_t code = 1 + threadIdx.x; code < place.bins; code += THREADS) {
        Sums cell = complete_cell(view, place.first_cell + code);
        if (!cell.h)
            continue;
        double effect = category_effect(cell, search.total, smoothing);
        lowest = GBM_MIN(lowest, effect);
        highest = GBM_MAX(highest, effect);
        count++;
        consider_one_category(&search, code, cell, &best);
    }
    for (unsigned distance = WARP / 2; distance; distance /= 2) {
        lowest = fmin(lowest, __shfl_xor_sync(WHOLE_WARP, lowest, distance));
        highest = fmax(highest, __shfl_xor_sync(WHOLE_WARP, highest, distance));
    }
    count = warp_sum(count);
    if (lane_id() == 0 && count) {
        atomicMin(&lowest_key, key_of_double(lowest));
        atomicMax(&highest_key, key_of_double(highest));
        atomicAdd(&present, count);
    }
    __syncthreads();

    highest = number_of_key(DOMAIN_FLOAT64, highest_key);
    const CategoryOrder order = category_order(number_of_key(DOMAIN_FLOAT64, lowest_key), highest);
    for (uint32_t code = 1 + threadIdx.x; code < place.bins; code += THREADS) {
        Sums cell = view.histogram[place.first_cell + code];
        if (!cell.h)
            continue;
        uint32_t b = category_bucket(order, category_effect(cell, search.total, smoothing));
        shared_add(&buckets[b], cell);
        atomicAdd(&in_buckets[b], 1);
    }
    __syncthreads();
    if (threadIdx.x == 0 || in_buckets[threadIdx.x]) {
        Sums left = {0, 0};
        uint32_t on_left = 0;
        for (unsigned b = 1; b <= threadIdx.x; b++) {
            left = sums_add(left, buckets[b]);
            on_left += in_buckets[b];
        }
        CategoryCounts counts = category_counts(&grower, view.output, f, in_buckets, present,
                                                present ? category_bucket(order, highest) : 0);
        consider_buckets(search, &counts, threadIdx.x, left, on_left, &best);
    }
    best = block_best(node_may_use(&grower, view.output, level.depth, view.grown, f) ? best : no_split());
    best.order = order;
    if (threadIdx.x == 0)
        view.candidates[f] = best;
}

static __global__ void __launch_bounds__(THREADS) choose_splits(Grower grower, Level level)
{
    await_previous_kernel();
    NodeView view;
    if (!view_node(grower, level, view))
        return;
    Split best = no_split();
    for (uint32_t f = threadIdx.x; f < grower.storage.feature_count; f += THREADS)
        if (split_is_better(&view.candidates[f], &best))
            best = view.candidates[f];
    best = block_best(best);
    if (!split_is_worthwhile(view.tree, &best))
        return;
    if (threadIdx.x == 0 && grower.choices)
        grower.choices[node_index(&grower, view.output, view.node)] = best;
    else if (threadIdx.x == 0)
        commit_split(&grower, view.output, level.depth, view.node, &best,
                     atomicAdd(&grower.trees[view.output].pairs[level.depth + 1], 1));
    if (!split_has_set(&best))
        return;

    const Place place = grower.storage.places[best.feature];
    const double smoothing = category_smoothing(&grower, view.output);
    for (uint32_t code = threadIdx.x; code < round_up(place.bins, WARP); code += THREADS) {
        bool is_member = code < place.bins && set_takes_code(&best, code, view.histogram[place.first_cell + code],
                                                             view.grown->total, smoothing);
        uint32_t word = __ballot_sync(WHOLE_WARP, is_member);
        if (lane_id() == 0)
            node_set(&grower, view.output, view.node)[code / WARP] = word;
    }
}

void cuda_split_nodes(const Grower *grower, Level level)
{
    const Storage *storage = &grower->storage;
    unsigned nodes = level.depth ? 2 * level.pairs : 1;
    launch(search_thresholds, dim3((unsigned)divide_up(storage->feature_count, WARPS), nodes, grower->outputs),
           THREADS, 0, *grower, level);
    launch(search_categories, dim3(storage->categorical_count, nodes, grower->outputs), THREADS, 0, *grower, level);
    launch(choose_splits, dim3(1, nodes, grower->outputs), THREADS, 0, *grower, level);
}
