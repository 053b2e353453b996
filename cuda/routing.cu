/*
 * Moves rows down the trees: into each level's lists, and at last into the leaves' sums. blockIdx.y is the output.
 */
#include "common.cuh"

/* A thread takes a run of neighbouring rows. Those that pad a page have no gradient, so they may come along. */
constexpr unsigned THREADS = 512, RUN = 4, TILE_ROWS = THREADS * RUN;

/* Up to so many nodes, a block totals its rows in shared memory. With more, few rows meet at the same node. */
constexpr unsigned LOCAL_NODES = 2048;

template <typename T> struct alignas(16) Run {
    T values[RUN];

    __device__ T &operator[](unsigned i)
    {
        return values[i];
    }
};

static __device__ __forceinline__ uint32_t first_row(uint32_t tile)
{
    return tile * TILE_ROWS + threadIdx.x * RUN;
}

/* Zeros beyond the page, or with no array. */
template <typename T>
static __device__ __forceinline__ Run<T> load_run(const Page &page, const T *all, uint32_t row)
{
    return all && row < page.pitch ? *(const Run<T> *)(all + blockIdx.y * page.pitch + row) : Run<T>{};
}

/*
 * Each stage is a loop of its own, so that a thread has all its loads of one kind in flight together. A branch gets
 * in the way of that, and none is needed if PLAIN: when every feature is ordered and has a byte column of its own.
 */
template <bool PLAIN>
static __device__ __forceinline__ void step_down(const Grower &grower, const Page &page, uint32_t depth,
                                                 uint32_t row, const uint32_t *owners, Run<uint32_t> &nodes)
{
    const uint32_t output = blockIdx.y, pitch = (uint32_t)page.pitch, inside = GBM_MIN(row, pitch - RUN);
    const Route *routes = grower.routes + (size_t)output * grower.max_nodes;
    uint32_t bins[RUN], children = 0;
#pragma unroll
    for (unsigned i = 0; i < RUN; i++)
        bins[i] = PLAIN ? (page.columns + inside)[(size_t)routes[nodes[i]].source * pitch + i]
                        : route_bin(&grower, &page, routes[nodes[i]], inside + i);
    asm volatile("" ::: "memory"); /* loading the routes again is cheaper than the registers to keep them */
#pragma unroll
    for (unsigned i = 0; i < RUN; i++) {
        const Route route = routes[nodes[i]];
        const uint32_t child =
            PLAIN ? threshold_child(route, bins[i]) : route_child(&grower, output, route, bins[i]);
        nodes[i] = GBM_MAX(nodes[i], child & -(uint32_t)(route.first_child != 0));
        children |= route.first_child;
    }
#pragma unroll
    for (unsigned i = 0; owners && i < RUN; i++)
        nodes[i] = owners[node_index(&grower, output, nodes[i])];
    if ((children || owners || depth <= 1) && row < pitch)
        *(Run<uint32_t> *)(page.nodes + output * page.pitch + row) = nodes;
}

static __device__ uint32_t reserve_list(const Grower &grower, const Page &page, Span shared, uint32_t node,
                                        uint32_t count)
{
    return list_position(shared, node, atomicAdd(&page.listed_counts[node_index(&grower, blockIdx.y, node)], count),
                         count);
}

/* A block ranks its rows within each node, then takes room for all of them with one atomic addition per node. */
template <bool PLAIN>
static __global__ void RESIDENT(THREADS, PLAIN ? 4 : 3) route_rows(Grower grower, Page page, Level level)
{
    await_previous_kernel();
    __shared__ uint32_t starts[LOCAL_NODES];
    __shared__ Span shared_spans[LOCAL_NODES / 2];
    const uint32_t output = blockIdx.y, unlisted = listed_step(level) - 1;
    const uint32_t row = first_row(blockIdx.x);
    Run<uint32_t> nodes = load_run(page, level.depth > 1 ? page.nodes : NULL, row),
                  packed = load_run(page, page.packed, row), ranks;
    const Span span = level_nodes(&grower, output, level);
    const uint32_t width = span.end - span.begin;
    const bool is_local = width <= LOCAL_NODES;
    if (width == 0 && level.depth > 1)
        return;
    for (uint32_t n = 2 * threadIdx.x; (is_local || blockIdx.x == 0) && n < width; n += 2 * THREADS) {
        Span shared = parent_span(&grower, &page, output, span.begin + n);
        if (blockIdx.x == 0)
            page.list_spans[node_index(&grower, output, span.begin + n) / 2] = shared;
        if (is_local) {
            shared_spans[n / 2] = shared;
            starts[n] = starts[n + 1] = 0;
        }
    }
    step_down<PLAIN>(grower, page, level.depth, row, NULL, nodes);
    Listed *list = page.lists + output * page.pitch;
#pragma unroll
    for (unsigned i = 0; i < RUN; i++) {
        nodes[i] -= span.begin;
        packed[i] = (nodes[i] < width) & !(nodes[i] & unlisted) ? packed[i] : 0;
    }
    if (!is_local) {
#pragma unroll
        for (unsigned i = 0; i < RUN; i++)
            if (packed[i])
                list[reserve_list(grower, page, parent_span(&grower, &page, output, span.begin + nodes[i]),
                                  span.begin + nodes[i], 1)] = Listed{row + i, packed[i]};
        return;
    }
    __syncthreads();
#pragma unroll
    for (unsigned i = 0; i < RUN; i++)
        if (packed[i])
            ranks[i] = atomicAdd(&starts[nodes[i]], 1);
    __syncthreads();
    for (uint32_t n = threadIdx.x; n < width; n += THREADS)
        if (starts[n])
            starts[n] = reserve_list(grower, page, shared_spans[n / 2], span.begin + n, starts[n]);
    __syncthreads();
#pragma unroll
    for (unsigned i = 0; i < RUN; i++)
        if (packed[i])
            list[ranks[i] + starts[nodes[i]]] = Listed{row + i, packed[i]};
}

/* The halves of the sums lie in planes of their own, which spreads the leaves over all the banks. */
template <bool PLAIN>
static __global__ void RESIDENT(THREADS, 4)
    sum_leaves(Grower grower, Page page, uint32_t depth, uint32_t node_bound)
{
    await_previous_kernel();
    __shared__ uint32_t planes[4][LOCAL_NODES];
    const uint32_t output = blockIdx.y;
    const bool is_local = node_bound <= LOCAL_NODES;
    const TreeState *tree = &grower.trees[output];
    const double g_scale = tree->g_scale.precise, h_scale = tree->h_scale.precise;
    GrowNode *leaves = tree_nodes(&grower, output);
    for (uint32_t n = threadIdx.x; is_local && n < node_bound; n += THREADS)
        planes[0][n] = planes[1][n] = planes[2][n] = planes[3][n] = 0;
    __syncthreads();
    for (uint32_t tile = blockIdx.x; tile * TILE_ROWS < page.rows; tile += gridDim.x) {
        const uint32_t row = first_row(tile);
        Run<uint32_t> nodes = load_run(page, depth > 1 ? page.nodes : NULL, row);
        step_down<PLAIN>(grower, page, depth, row, grower.owners, nodes);
        Run<Gradient> gradients = load_run(page, page.gradients, row);
#pragma unroll
        for (unsigned i = 0; i < RUN; i++) {
            if (row + i >= page.rows)
                continue;
            Sums sums =
                widen_gradient(sampled_gradient(&grower, &page, output, row + i, gradients[i]), g_scale, h_scale);
            if (is_local) {
                shared_add(&planes[0][nodes[i]], &planes[1][nodes[i]], sums.g);
                shared_add(&planes[2][nodes[i]], &planes[3][nodes[i]], sums.h);
            } else {
                atomic_add(&leaves[nodes[i]].precise, sums);
            }
        }
    }
    __syncthreads();
    for (uint32_t n = threadIdx.x; is_local && n < node_bound; n += THREADS)
        if (planes[2][n] | planes[3][n])
            atomic_add(&leaves[n].precise, make_sums((int64_t)((uint64_t)planes[1][n] << 32 | planes[0][n]),
                                                     (int64_t)((uint64_t)planes[3][n] << 32 | planes[2][n])));
}

static bool is_plain(const Grower *grower)
{
    return !grower->storage.categorical_count && grower->storage.byte_columns == grower->storage.feature_count;
}

void cuda_route_rows(const Grower *grower, const Page *page, Level level)
{
    launch(is_plain(grower) ? route_rows<true> : route_rows<false>,
           dim3((unsigned)divide_up(page->rows, TILE_ROWS), grower->outputs), THREADS, 0, *grower, *page, level);
}

void cuda_sum_leaves(const Grower *grower, const Page *page, uint32_t depth, uint32_t node_bound)
{
    dim3 grid(blocks_per_layer(divide_up(page->rows, TILE_ROWS), grower->outputs, 4), grower->outputs);
    launch(is_plain(grower) ? sum_leaves<true> : sum_leaves<false>, grid, THREADS, 0, *grower, *page, depth,
           node_bound);
}
