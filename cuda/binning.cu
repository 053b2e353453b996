#include "common.cuh"

constexpr unsigned THREADS = 256;

/* A warp takes one feature of 32 rows: its searches share cuts, and its column's bytes are one sector. */
static __global__ void bin_direct(Binner binner, const BlockHeader *block, Span rows, Page page, uint32_t page_row)
{
    await_previous_kernel();
    uint32_t r = blockIdx.x * WARP + lane_id();
    if (r >= rows.end - rows.begin)
        return;
    RawRow raw = block_row(block, rows.begin + r);
    for (uint32_t i = (blockIdx.y * THREADS + threadIdx.x) / WARP; i < binner.storage.direct_count;
         i += gridDim.y * THREADS / WARP) {
        uint32_t f = binner.storage.direct[i];
        page_store(&page, &binner.storage.places[f], page_row + r,
                   coder_dense_code(&binner.coder, &binner.coder.features[f], &raw));
    }
    if (blockIdx.y == 0 && threadIdx.x < WARP)
        bin_row_labels(&binner, &raw, &page, page_row + r);
}

static __global__ void bin_entries(Binner binner, const BlockHeader *block, Span rows, Page page, uint32_t page_row)
{
    await_previous_kernel();
    uint32_t r = blockIdx.x * WARP + threadIdx.x;
    if (r >= rows.end - rows.begin)
        return;
    RawRow raw = block_row(block, rows.begin + r);
    bin_row_entries(&binner, &raw, &page, page_row + r,
                    atomicAdd(page.entry_count, row_entry_bound(&binner, &raw)));
}

static __global__ void count_entries(Binner binner, const BlockHeader *block, uint32_t rows, uint32_t *total)
{
    await_previous_kernel();
    uint32_t r = blockIdx.x * WARP + threadIdx.x;
    if (r >= rows)
        return;
    RawRow raw = block_row(block, r);
    atomicAdd(total, row_entry_bound(&binner, &raw));
}

void cuda_count_entries(const Binner *binner, const BlockHeader *block, uint32_t rows, uint32_t *total)
{
    launch(count_entries, (unsigned)divide_up(rows, WARP), WARP, 0, *binner, block, rows, total);
}

void cuda_bin_rows(const Binner *binner, const BlockHeader *block, Span rows, const Page *page, uint32_t page_row)
{
    unsigned tiles = (unsigned)divide_up(rows.end - rows.begin, WARP);
    unsigned layers = blocks_per_layer(binner->storage.direct_count / (THREADS / WARP) + 1, tiles, 8);
    launch(bin_direct, dim3(tiles, layers), THREADS, 0, *binner, block, rows, *page, page_row);
    if (page->row_entries)
        launch(bin_entries, tiles, WARP, 0, *binner, block, rows, *page, page_row);
}
