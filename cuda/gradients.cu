/* blockIdx.y is the output. */
#include "common.cuh"

constexpr unsigned THREADS = MAGNITUDES, BLOCKS_PER_MULTIPROCESSOR = 8;

/* The commonest objectives get a kernel each, which needs far fewer registers than the one for all the others. */
template <Objective KNOWN>
static __global__ void RESIDENT(THREADS, KNOWN ? BLOCKS_PER_MULTIPROCESSOR : 1)
    take_gradients(Grower grower, Page page)
{
    await_previous_kernel();
    __shared__ Magnitudes counts;
    const uint32_t output = blockIdx.y, m = threadIdx.x,
                   objective = KNOWN ? (uint32_t)KNOWN : grower.loss.objective;
    counts.g[m] = counts.h[m] = 0;
    __syncthreads();
    for (uint32_t r = blockIdx.x * THREADS + threadIdx.x; r < page.rows; r += gridDim.x * THREADS) {
        if (objective != OBJECTIVE_SOFTMAX && grower.adds_leaves)
            add_leaf_value(&grower, &page, output, r);
        Gradient gradient =
            row_gradient(&grower, &page, objective, output, r, fitted_weight(&grower, &page, output, r));
        page.gradients[output * page.pitch + r] = gradient;
        atomicAdd(&counts.g[magnitude_of(gradient.g)], 1);
        atomicAdd(&counts.h[magnitude_of(gradient.h)], 1);
    }
    __syncthreads();
    if (counts.g[m])
        atomicAdd(&grower.magnitudes[output].g[m], counts.g[m]);
    if (counts.h[m])
        atomicAdd(&grower.magnitudes[output].h[m], counts.h[m]);
}

static __global__ void plant_trees(Grower grower)
{
    await_previous_kernel();
    __shared__ Magnitudes counts;
    __shared__ Scale scales[2];
    __shared__ uint32_t first, last;
    const uint32_t output = blockIdx.x, m = threadIdx.x;
    Magnitudes *all = &grower.magnitudes[output];
    counts.g[m] = all->g[m];
    counts.h[m] = all->h[m];
    if (!grower.keeps_magnitudes)
        all->g[m] = all->h[m] = 0;
    if (m == 0) {
        first = MAGNITUDES;
        last = 0;
    }
    __syncthreads();
    if (m > 0 && (counts.g[m] || counts.h[m])) {
        atomicMin(&first, m);
        atomicMax(&last, m);
    }
    __syncthreads();
    if (m < 2)
        scales[m] = tree_scale(&grower, &counts, (int)first, (int)last, m == 1);
    __syncthreads();
    if (m == 0)
        plant_tree(&grower, output, &counts, (int)first, (int)last, scales[0], scales[1]);
}

static __global__ void RESIDENT(THREADS, BLOCKS_PER_MULTIPROCESSOR) pack_gradients(Grower grower, Page page)
{
    await_previous_kernel();
    __shared__ Sums block_total;
    __shared__ int64_t block_squares;
    const uint32_t output = blockIdx.y;
    TreeState *tree = &grower.trees[output];
    const float g_scale = tree->g_scale.coarse, h_scale = tree->h_scale.coarse;
    if (threadIdx.x == 0) {
        block_total = make_sums(0, 0);
        block_squares = 0;
    }
    for (uint32_t node = blockIdx.x * THREADS + threadIdx.x; node < grower.max_nodes; node += gridDim.x * THREADS)
        page.listed_counts[node_index(&grower, output, node)] = 0;
    __syncthreads();
    Sums total = {0, 0};
    int64_t squares = 0;
    for (uint32_t r = blockIdx.x * THREADS + threadIdx.x; r < page.rows; r += gridDim.x * THREADS) {
        uint32_t packed = pack_gradient(tree_gradient(&grower, &page, output, r), g_scale, h_scale,
                                        rounding_noise(page.hashes[r], grower.sampling.tree_salt, output));
        page.packed[output * page.pitch + r] = packed;
        total = sums_add(total, root_sums(&grower, &page, output, r, packed));
        squares += (int64_t)packed_square(packed);
    }
    total = warp_sum(total);
    squares = warp_sum(squares);
    if (lane_id() == 0) {
        shared_add(&block_total, total);
        shared_add(&block_squares, squares);
    }
    __syncthreads();
    if (threadIdx.x == 0) {
        atomic_add(&tree_nodes(&grower, output)->total, block_total);
        atomic_add((int64_t *)&tree->squares, block_squares);
    }
}

static dim3 row_grid(const Grower *grower, const Page *page)
{
    return dim3(blocks_per_layer(divide_up(page->rows, THREADS), grower->outputs, BLOCKS_PER_MULTIPROCESSOR),
                grower->outputs);
}

void cuda_take_gradients(const Grower *grower, const Page *page)
{
    uint32_t objective = grower->loss.objective;
    auto kernel = objective == OBJECTIVE_SQUARED    ? take_gradients<OBJECTIVE_SQUARED>
                  : objective == OBJECTIVE_LOGISTIC ? take_gradients<OBJECTIVE_LOGISTIC>
                  : objective == OBJECTIVE_SOFTMAX  ? take_gradients<OBJECTIVE_SOFTMAX>
                                                    : take_gradients<OBJECTIVE_AUTOMATIC>;
    launch(kernel, row_grid(grower, page), THREADS, 0, *grower, *page);
}

void cuda_plant_trees(const Grower *grower)
{
    launch(plant_trees, grower->outputs, THREADS, 0, *grower);
}

void cuda_pack_gradients(const Grower *grower, const Page *page)
{
    launch(pack_gradients, row_grid(grower, page), THREADS, 0, *grower, *page);
}
