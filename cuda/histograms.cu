/*
 * Sums the listed rows into histograms. blockIdx.y is the part of the columns, and blockIdx.z the output. The
 * blocks along x divide a level's rows evenly, whatever the sizes of its nodes.
 *
 * A block adds 32-bit cells in shared memory, laid out [bin][column] so that each column owns a bank. A thread
 * takes 16 columns of a row in one load and starts at another column than its neighbours, so no two lanes share a
 * bank.
 */
#include "common.cuh"

constexpr unsigned THREADS = 1024, WARPS = THREADS / WARP;
constexpr unsigned TABLE_BINS = 256, CELL_BYTES = 2 * sizeof(uint32_t);
static_assert(GROUP_WIDTH * TABLE_BINS * CELL_BYTES == LEAST_SHARED_BYTES, "a group's table must fit on any GPU");

/* Clearing and flushing the table costs about as much as so many rows. Below the second figure it is not used. */
constexpr unsigned NODE_COST = 1024, LEAST_TABLE_ROWS = 64;

struct Stretch {
    uint32_t output;
    const Listed *list; /* NULL at the root, which takes every row in order */
    const uint32_t *packed;
    Sums *histogram;
    Span positions;
    Level level;
    uint32_t shift; /* of hessians */

    __device__ Listed at(uint32_t position) const
    {
        return list ? list[position] : Listed{position, packed[position]};
    }

    __device__ Listed passed(Listed listed) const
    {
        return Listed{listed.row, pass_value(level, listed.packed)};
    }
};

/*
 * Calls work(stretch) for this block's share of each node. Nodes are laid end to end, each with a fixed cost before
 * its rows. Every warp works that out for itself, which needs no shared memory and no barrier.
 */
template <typename Work>
static __device__ __forceinline__ void for_each_stretch(const Grower &grower, const Page &page, Level level,
                                                        uint32_t node_cost, Work work)
{
    const uint32_t output = blockIdx.z, step = listed_step(level);
    const Span batch = level_nodes(&grower, output, level);
    auto span_of = [&](uint32_t node) {
        return node < batch.end ? list_span(&grower, &page, output, node, true) : Span{0, 0};
    };
    auto cost_of = [&](Span span) { return span.begin < span.end ? span.end - span.begin + node_cost : 0; };

    uint32_t total = 0;
#pragma unroll 4
    for (uint32_t node = batch.begin + lane_id() * step; node < batch.end; node += WARP * step)
        total += cost_of(span_of(node));
    const uint32_t share = GBM_MAX((uint32_t)divide_up(warp_sum(total), gridDim.x), 2 * node_cost);
    const uint32_t from = blockIdx.x * share, to = from + share;

    Stretch stretch = {output,
                       level.depth ? page.lists + output * page.pitch : NULL,
                       page.packed + output * page.pitch,
                       NULL,
                       {0, 0},
                       level,
                       hessian_shift(&grower, level)};
    for (uint32_t first = batch.begin, passed = 0; first < batch.end && passed < to; first += WARP * step) {
        Span span = span_of(first + lane_id() * step);
        uint32_t end = passed + warp_scan(cost_of(span)), begin = end - (span.end - span.begin);
        Span own = {span.begin + GBM_MAX(from, begin) - begin, span.begin + GBM_MIN(to, end) - begin};
        for (uint32_t lanes = __ballot_sync(WHOLE_WARP, GBM_MAX(from, begin) < GBM_MIN(to, end)); lanes;
             lanes &= lanes - 1) {
            int lane = __ffs((int)lanes) - 1;
            stretch.histogram = node_histogram(&grower, output, level, batch, first + lane * step);
            stretch.positions =
                Span{__shfl_sync(WHOLE_WARP, own.begin, lane), __shfl_sync(WHOLE_WARP, own.end, lane)};
            work(stretch);
        }
        passed = __shfl_sync(WHOLE_WARP, end, WARP - 1);
    }
}

static __device__ __forceinline__ void clear_table(uint32_t *table, unsigned cells)
{
    for (unsigned i = threadIdx.x; i < cells * CELL_BYTES / sizeof(uint4); i += THREADS)
        ((uint4 *)table)[i] = make_uint4(0, 0, 0, 0);
    __syncthreads();
}

/* A bin's gradients for all 32 columns come first, and then its hessians. */
static __device__ __forceinline__ uint32_t table_index(uint32_t cell, unsigned is_hessian)
{
    return (cell / GROUP_WIDTH * 2 + is_hessian) * GROUP_WIDTH + cell % GROUP_WIDTH;
}

static __device__ __forceinline__ void add_to_table(uint32_t *gradient, uint32_t packed)
{
    atomicAdd(gradient, (uint32_t)((int32_t)packed >> 16));
    atomicAdd(gradient + GROUP_WIDTH, packed & 0xffff);
}

/* Even threads carry a cell's gradient and odd ones its hessian, as they lie in the histogram. */
static __device__ __forceinline__ void flush_cell(uint32_t value, Sums *sums, uint32_t shift)
{
    const unsigned is_hessian = threadIdx.x & 1;
    if (value)
        atomic_add(&sums->g + is_hessian, is_hessian ? (int64_t)value << shift : (int64_t)(int32_t)value);
}

/* A bin takes 256 bytes, so one permutation of bytes joins it with its column's offset into an address. */
static __device__ __forceinline__ void add_half_row(uint32_t *table, uint4 bins, uint32_t packed)
{
    const unsigned half = threadIdx.x & 1, turn = threadIdx.x >> 1 & 15;
    if (turn & 4)
        bins = make_uint4(bins.y, bins.x, bins.w, bins.z);
    if (turn & 8)
        bins = make_uint4(bins.z, bins.w, bins.x, bins.y);
    const uint32_t words[4] = {bins.x, bins.y, bins.z, bins.w};
#pragma unroll
    for (unsigned k = 0; k < 16; k++) {
        uint32_t offsets = (half * 16 + turn) * 0x04040404 ^ (0x0c080400 + k / 4 * 0x10101010), address;
        asm("prmt.b32 %0, %1, %2, %3;"
            : "=r"(address)
            : "r"(words[k / 4]), "r"(offsets), "r"(0xcc04 + k % 4 + ((k ^ turn) & 3) * 16));
        add_to_table((uint32_t *)((char *)table + address), packed);
    }
}

/* The slow path, for outliers and tiny nodes: a warp adds one row straight to the histogram. */
static __device__ __forceinline__ void add_row_directly(const Grower &grower, const Page &page, Sums *histogram,
                                                        uint32_t shift, Listed listed)
{
    const uint32_t lane = blockIdx.y * GROUP_WIDTH + lane_id();
    if (lane < grower.lane_count)
        atomic_add(histogram + grower.lanes[lane].first_cell + group_row(&page, blockIdx.y, listed.row)[lane_id()],
                   row_sums(&grower, &page, blockIdx.z, listed.row, listed.packed, shift));
}

/* Two threads share a row. While some rows are added, the next ones' bins load, and the entries after those. */
static __device__ __forceinline__ void fill_group_table(const Grower &grower, const Page &page,
                                                        const Stretch &stretch, Span positions, uint32_t *table)
{
    constexpr unsigned STEP = THREADS / 2;
    const uint4 *halves = (const uint4 *)group_row(&page, blockIdx.y, 0) + (threadIdx.x & 1);
    uint32_t base = positions.begin + threadIdx.x / WARP * (WARP / 2);
    auto entry = [&](unsigned steps) {
        uint32_t position = base + steps * STEP + lane_id() / 2;
        return position < positions.end ? stretch.at(position) : Listed{0, 0};
    };
    Listed next = entry(0), later = entry(1);
    uint4 next_bins = __ldg(halves + (size_t)next.row * 2);
    for (; base < positions.end; base += STEP) {
        const Listed listed = stretch.passed(next);
        const uint4 bins = next_bins;
        next = later;
        next_bins = __ldg(halves + (size_t)next.row * 2);
        later = entry(2);
        if (listed.packed & 0xffff)
            add_half_row(table, bins, listed.packed);
        for (uint32_t lanes = __ballot_sync(WHOLE_WARP, listed.packed == PACKED_OUTLIER) & 0x55555555; lanes;
             lanes &= lanes - 1)
            add_row_directly(grower, page, stretch.histogram, stretch.shift,
                             Listed{__shfl_sync(WHOLE_WARP, listed.row, __ffs((int)lanes) - 1), PACKED_OUTLIER});
    }
}

/*
 * The table is first turned in place, so that a warp adds to neighbouring cells of the histogram. Each column is
 * rotated to a bank of its own.
 */
static __device__ __forceinline__ void flush_group(const Grower &grower, const Stretch &stretch, Span lanes,
                                                   uint32_t *table)
{
    constexpr unsigned COUNT = 2 * TABLE_BINS / WARPS, STRIDE = 2 * TABLE_BINS;
    auto turned = [&](unsigned column, unsigned i) { return table + column * STRIDE + (i + column) % STRIDE; };
    uint32_t values[COUNT];
#pragma unroll
    for (unsigned i = 0; i < COUNT; i++)
        values[i] = table[i * THREADS + threadIdx.x];
    __syncthreads();
#pragma unroll
    for (unsigned i = 0; i < COUNT; i++)
        *turned(lane_id(), i * WARPS + threadIdx.x / WARP) = values[i];
    __syncthreads();
    for (unsigned column = threadIdx.x / WARP; lanes.begin + column < lanes.end; column += WARPS) {
        const BinColumn stored = grower.lanes[lanes.begin + column];
#pragma unroll 4
        for (unsigned i = lane_id(); i < 2 * stored.bins; i += WARP)
            flush_cell(*turned(column, i), stretch.histogram + stored.first_cell + i / 2, stretch.shift);
    }
}

static __global__ void __launch_bounds__(THREADS) sum_groups(Grower grower, Page page, Level level)
{
    await_previous_kernel();
    extern __shared__ uint4 shared[];
    uint32_t *table = (uint32_t *)shared;
    const Span lanes = group_lanes(grower.lane_count, blockIdx.y);
    for_each_stretch(grower, page, level, NODE_COST, [&](const Stretch &stretch) {
        if (stretch.positions.end - stretch.positions.begin < LEAST_TABLE_ROWS) {
            for (uint32_t at = stretch.positions.begin + threadIdx.x / WARP; at < stretch.positions.end;
                 at += WARPS)
                add_row_directly(grower, page, stretch.histogram, stretch.shift, stretch.passed(stretch.at(at)));
            return;
        }
        for (uint32_t begin = stretch.positions.begin; begin < stretch.positions.end;
             begin += PACKED_ROWS_PER_SUM) {
            clear_table(table, GROUP_WIDTH * TABLE_BINS);
            fill_group_table(grower, page, stretch,
                             Span{begin, GBM_MIN(begin + PACKED_ROWS_PER_SUM, stretch.positions.end)}, table);
            __syncthreads();
            flush_group(grower, stretch, lanes, table);
            __syncthreads();
        }
    });
}

/* A column with more bins than the table has cells goes straight to the histogram, where its rows seldom meet. */
static __global__ void __launch_bounds__(THREADS)
    sum_wide_columns(Grower grower, Page page, Level level, uint32_t first_column, uint32_t table_cells)
{
    await_previous_kernel();
    extern __shared__ uint4 shared[];
    uint32_t *table = (uint32_t *)shared;
    const BinColumn column = grower.storage.columns[first_column + blockIdx.y];
    for_each_stretch(grower, page, level, NODE_COST, [&](const Stretch &stretch) {
        Sums *cells = stretch.histogram + column.first_cell;
        for (uint32_t begin = stretch.positions.begin; begin < stretch.positions.end;
             begin += PACKED_ROWS_PER_SUM) {
            const uint32_t end = GBM_MIN(begin + PACKED_ROWS_PER_SUM, stretch.positions.end);
            const bool uses_table = column.bins <= table_cells && end - begin >= column.bins;
            if (uses_table)
                clear_table(table, round_up(column.bins, GROUP_WIDTH));
            for (uint32_t at = begin + threadIdx.x; at < end; at += THREADS) {
                Listed listed = stretch.passed(stretch.at(at));
                uint32_t bin = page_load(&page, column.offset, column.width, listed.row);
                if (uses_table && listed.packed != PACKED_OUTLIER)
                    add_to_table(table + table_index(bin, 0), listed.packed);
                else
                    atomic_add(cells + bin,
                               row_sums(&grower, &page, stretch.output, listed.row, listed.packed, stretch.shift));
            }
            __syncthreads();
            for (uint32_t bin = threadIdx.x / 2; uses_table && bin < column.bins; bin += THREADS / 2)
                flush_cell(table[table_index(bin, threadIdx.x & 1)], cells + bin, stretch.shift);
            __syncthreads();
        }
    });
}

/* Half a warp takes a row, and two threads an entry, so that a cell's two additions share a sector. */
static __global__ void __launch_bounds__(THREADS) sum_entries(Grower grower, Page page, Level level)
{
    await_previous_kernel();
    constexpr unsigned TEAM = WARP / 2;
    for_each_stretch(grower, page, level, THREADS / TEAM, [&](const Stretch &stretch) {
        for (uint32_t at = stretch.positions.begin + threadIdx.x / TEAM; at < stretch.positions.end;
             at += THREADS / TEAM) {
            Listed listed = stretch.passed(stretch.at(at));
            Span entries = page.row_entries[listed.row];
            Sums sums = row_sums(&grower, &page, stretch.output, listed.row, listed.packed, stretch.shift);
            for (uint32_t e = entries.begin + threadIdx.x % TEAM / 2; e < entries.end; e += TEAM / 2)
                atomic_add(&stretch.histogram[page.entries[e]].g + (threadIdx.x & 1),
                           threadIdx.x & 1 ? sums.h : sums.g);
        }
    });
}

static __global__ void clear_histograms(Grower grower, Level level)
{
    await_previous_kernel();
    const Span batch = level_nodes(&grower, blockIdx.z, level);
    const uint32_t node = batch.begin + blockIdx.y * listed_step(level);
    if (node >= batch.end)
        return;
    Sums *histogram = node_histogram(&grower, blockIdx.z, level, batch, node);
    for (uint32_t cell = blockIdx.x * THREADS + threadIdx.x; cell < grower.storage.cells;
         cell += gridDim.x * THREADS)
        histogram[cell] = make_sums(0, 0);
}

void cuda_prepare_kernels()
{
    check_cuda(cudaFuncSetAttribute(sum_groups, cudaFuncAttributeMaxDynamicSharedMemorySize, LEAST_SHARED_BYTES),
               "load its kernels");
    check_cuda(
        cudaFuncSetAttribute(sum_wide_columns, cudaFuncAttributeMaxDynamicSharedMemorySize, (int)most_shared_bytes),
        "load its kernels");
    /* It is the code that must be new enough: a newer GPU can run kernels that were built to wait for nothing. */
    cudaFuncAttributes built;
    check_cuda(cudaFuncGetAttributes(&built, sum_groups), "load its kernels");
    launches_early = built.ptxVersion >= 90;
}

void cuda_clear_histograms(const Grower *grower, Level level)
{
    unsigned nodes = 2 * level.pairs / listed_step(level);
    unsigned blocks =
        blocks_per_layer(divide_up(grower->storage.cells, THREADS), (size_t)nodes * grower->outputs, 4);
    launch(clear_histograms, dim3(blocks, nodes, grower->outputs), THREADS, 0, *grower, level);
}

static dim3 level_grid(const Grower *grower, const Page *page, Level level, unsigned parts, unsigned waves)
{
    size_t tiles = page->rows / (2 * NODE_COST) + 2 * level.pairs;
    return dim3(blocks_per_layer(tiles, GBM_MAX(parts, 1) * (size_t)grower->outputs, waves), parts,
                grower->outputs);
}

/* Their table takes what the widest needs, up to all the shared memory that this GPU gives a block. */
static void add_wide_columns(const Grower *grower, const Page *page, Level level, unsigned waves)
{
    const Storage *storage = &grower->storage;
    const uint32_t fitting = most_shared_bytes / CELL_BYTES / GROUP_WIDTH * GROUP_WIDTH,
                   cells = GBM_MIN((uint32_t)round_up(storage->most_bins, GROUP_WIDTH), fitting);
    for (uint32_t first = 0; first < storage->wide_columns; first += MOST_GRID_LAYERS)
        launch(sum_wide_columns,
               level_grid(grower, page, level, GBM_MIN(storage->wide_columns - first, MOST_GRID_LAYERS), waves),
               THREADS, cells * CELL_BYTES, *grower, *page, level, storage->byte_columns + first, cells);
}

void cuda_add_histograms(const Grower *grower, const Page *page, Level level)
{
    unsigned groups = group_count(grower->lane_count);
    /* Several outputs differ in their work, and smaller blocks even that out. */
    unsigned waves = grower->outputs > 1 && level.depth > 0 ? 2 : 1;
    launch(sum_groups, level_grid(grower, page, level, groups, waves), THREADS, LEAST_SHARED_BYTES, *grower, *page,
           level);
    add_wide_columns(grower, page, level, waves);
    if (page->row_entries)
        launch(sum_entries, level_grid(grower, page, level, 1, 2), THREADS, 0, *grower, *page, level);
}
