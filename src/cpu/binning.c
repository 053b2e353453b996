#include "cpu/cpu.h"

/* A task takes a cache line of each column, so threads seldom write to the same one. */
#define TASK_ROWS 64

typedef struct Binning {
    const Binner *binner;
    const BlockHeader *block;
    Span rows;
    const Page *page;
    uint32_t page_row;
    uint32_t *total;
} Binning;

static Span task_rows(const Binning *binning, size_t task)
{
    uint32_t begin = binning->rows.begin + (uint32_t)task * TASK_ROWS;
    return (Span){begin, GBM_MIN(begin + TASK_ROWS, binning->rows.end)};
}

static void run_tasks(Binning *binning, ParallelTask *run)
{
    int threads = block_size(binning->block) > 128 * KIB ? current_job()->threads : 1;
    parallel_for(threads, divide_up(binning->rows.end - binning->rows.begin, TASK_ROWS), run, binning);
}

static void count_task(void *argument, size_t task, int thread)
{
    const Binning *binning = argument;
    uint32_t count = 0;
    for (Span rows = task_rows(binning, task); rows.begin < rows.end; rows.begin++) {
        RawRow raw = block_row(binning->block, rows.begin);
        count += row_entry_bound(binning->binner, &raw);
    }
    __atomic_fetch_add(binning->total, count, __ATOMIC_RELAXED);
}

void cpu_count_entries(const Binner *binner, const BlockHeader *block, uint32_t rows, uint32_t *total)
{
    Binning binning = {.binner = binner, .block = block, .rows = {0, rows}};
    binning.total = total;
    run_tasks(&binning, count_task);
}

static void bin_task(void *argument, size_t task, int thread)
{
    const Binning *binning = argument;
    const Binner *binner = binning->binner;
    const Page page = *binning->page;
    Span rows = task_rows(binning, task);
    uint32_t shift = binning->page_row - binning->rows.begin;
    for (uint32_t i = 0; i < binner->storage.direct_count; i++) {
        uint32_t f = binner->storage.direct[i], codes[CODER_BATCH];
        const Place place = binner->storage.places[f];
        for (uint32_t begin = rows.begin; begin < rows.end; begin += CODER_BATCH) {
            Span batch = {begin, GBM_MIN(begin + CODER_BATCH, rows.end)};
            coder_code_batch(&binner->coder, &binner->coder.features[f], binning->block, batch, codes);
            for (uint32_t r = batch.begin; r < batch.end; r++)
                page_store(&page, &place, r + shift, codes[r - begin]);
        }
    }
    for (uint32_t r = rows.begin; r < rows.end; r++) {
        RawRow raw = block_row(binning->block, r);
        bin_row_labels(binner, &raw, &page, r + shift);
        if (page.row_entries)
            bin_row_entries(binner, &raw, &page, r + shift,
                            __atomic_fetch_add(page.entry_count, row_entry_bound(binner, &raw), __ATOMIC_RELAXED));
    }
}

void cpu_bin_rows(const Binner *binner, const BlockHeader *block, Span rows, const Page *page, uint32_t page_row)
{
    Binning binning = {binner, block, rows, page, page_row, NULL};
    run_tasks(&binning, bin_task);
}
