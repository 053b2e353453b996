/* Moves rows down the trees: into each level's lists, and at last into the leaves' sums. blockIdx.y is the output.
 */
#include "common.cuh"

constexpr unsigned THREADS = 512, ROWS_PER_THREAD = 8, TILE_ROWS = THREADS * ROWS_PER_THREAD;

/* Up to so many nodes, a block totals its rows in shared memory. With more, few rows meet at the same node. */
constexpr unsigned LOCAL_NODES = 2048;

static __device__ __forceinline__ uint32_t tile_row(uint32_t tile, unsigned i)
{
    return tile * TILE_ROWS + i * THREADS + threadIdx.x;
}

/* Each stage is a loop of its own, so that a thread has all its loads of one kind in flight together. */
static __device__ __forceinline__ void step_down(const Grower &grower, const Page &page, uint32_t depth,
                                                 uint32_t tile, const uint32_t *owners,
                                                 uint32_t (&nodes)[ROWS_PER_THREAD])
{
    const uint32_t output = blockIdx.y;
    const Route *routes = grower.routes + (size_t)output * grower.max_nodes;
    uint32_t *row_nodes = page.nodes + output * page.pitch, bins[ROWS_PER_THREAD];
#pragma unroll
    for (unsigned i = 0; i < ROWS_PER_THREAD; i++)
        nodes[i] = depth > 1 && tile_row(tile, i) < page.rows ? row_nodes[tile_row(tile, i)] : 0;
#pragma unroll
    for (unsigned i = 0; i < ROWS_PER_THREAD; i++) {
        Route route = routes[nodes[i]];
        bins[i] = route.first_child && tile_row(tile, i) < page.rows
                      ? route_bin(&grower, &page, route, tile_row(tile, i))
                      : 0;
    }
#pragma unroll
    for (unsigned i = 0; i < ROWS_PER_THREAD; i++) {
        Route route = routes[nodes[i]];
        if (route.first_child)
            nodes[i] = route_child(&grower, output, route, bins[i]);
        if (owners)
            nodes[i] = owners[node_index(&grower, output, nodes[i])];
        if (__any_sync(WHOLE_WARP, route.first_child || owners || depth <= 1) && tile_row(tile, i) < page.rows)
            row_nodes[tile_row(tile, i)] = nodes[i];
    }
}

static __device__ uint32_t reserve_list(const Grower &grower, const Page &page, uint32_t node, uint32_t count)
{
    size_t at = node_index(&grower, blockIdx.y, node);
    Span parent_span = list_span(&grower, &page, blockIdx.y, grower.nodes[at].parent, false);
    return list_position(parent_span, node, atomicAdd(&page.listed_counts[at], count), count);
}

/* A block ranks its rows within each node, then takes room for all of them with one atomic addition per node. The
 * last block has no rows, and notes the parents' spans for the kernels to come. */
static __global__ void RESIDENT(THREADS, 3) route_rows(Grower grower, Page page, Level level)
{
    await_previous_kernel();
    __shared__ uint32_t starts[LOCAL_NODES];
    const uint32_t output = blockIdx.y, unlisted = listed_step(level) - 1;
    const Span span = level_nodes(&grower, output, level);
    const uint32_t width = span.end - span.begin;
    const bool is_local = width <= LOCAL_NODES;
    if (width == 0 && level.depth > 1)
        return;
    for (uint32_t n = threadIdx.x; is_local && n < width; n += THREADS)
        starts[n] = 0;
    if (blockIdx.x == gridDim.x - 1) {
        for (uint32_t node = span.begin + 2 * threadIdx.x; node < span.end; node += 2 * THREADS)
            note_parent_span(&grower, &page, output, node);
        return;
    }
    uint32_t nodes[ROWS_PER_THREAD], ranks[ROWS_PER_THREAD], packed[ROWS_PER_THREAD];
    step_down(grower, page, level.depth, blockIdx.x, NULL, nodes);
    __syncthreads();
#pragma unroll
    for (unsigned i = 0; i < ROWS_PER_THREAD; i++) {
        uint32_t row = tile_row(blockIdx.x, i);
        bool is_listed = row < page.rows && nodes[i] - span.begin < width && !(nodes[i] & unlisted);
        packed[i] = is_listed ? page.packed[output * page.pitch + row] : 0;
    }
#pragma unroll
    for (unsigned i = 0; i < ROWS_PER_THREAD; i++)
        if (packed[i])
            ranks[i] =
                is_local ? atomicAdd(&starts[nodes[i] - span.begin], 1) : reserve_list(grower, page, nodes[i], 1);
    __syncthreads();
    for (uint32_t n = threadIdx.x; is_local && n < width; n += THREADS)
        if (starts[n])
            starts[n] = reserve_list(grower, page, span.begin + n, starts[n]);
    __syncthreads();
#pragma unroll
    for (unsigned i = 0; i < ROWS_PER_THREAD; i++)
        if (packed[i])
            page.lists[output * page.pitch + ranks[i] + (is_local ? starts[nodes[i] - span.begin] : 0)] =
                Listed{tile_row(blockIdx.x, i), packed[i]};
}

/* The halves of the sums lie in planes of their own, which spreads the leaves over all the banks. */
static __global__ void RESIDENT(THREADS, 3)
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
        uint32_t nodes[ROWS_PER_THREAD];
        Gradient gradients[ROWS_PER_THREAD];
        step_down(grower, page, depth, tile, grower.owners, nodes);
#pragma unroll
        for (unsigned i = 0; i < ROWS_PER_THREAD; i++)
            gradients[i] = tree_gradient(&grower, &page, output, GBM_MIN(tile_row(tile, i), page.rows - 1));
#pragma unroll
        for (unsigned i = 0; i < ROWS_PER_THREAD; i++) {
            if (tile_row(tile, i) >= page.rows)
                continue;
            Sums sums = widen_gradient(gradients[i], g_scale, h_scale);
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

void cuda_route_rows(const Grower *grower, const Page *page, Level level)
{
    launch(route_rows, dim3((unsigned)divide_up(page->rows, TILE_ROWS) + 1, grower->outputs), THREADS, 0, *grower,
           *page, level);
}

void cuda_sum_leaves(const Grower *grower, const Page *page, uint32_t depth, uint32_t node_bound)
{
    dim3 grid(blocks_per_layer(divide_up(page->rows, TILE_ROWS), grower->outputs, 3), grower->outputs);
    launch(sum_leaves, grid, THREADS, 0, *grower, *page, depth, node_bound);
}
