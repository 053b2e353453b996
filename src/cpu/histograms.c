/*
 * A task sums a stretch of one node's rows for one group of byte columns, or for one wide column. It adds gradient
 * and hessian as a single 64-bit integer into a table that stays in cache, and widens the table when it is done.
 */
#include "cpu/cpu.h"
#include "model/buffer.h"

#define LANE_CELLS 264 /* not a power of two, or every column's common bin would share a cache set */
#define TABLE_CELLS (GROUP_WIDTH * LANE_CELLS)
#define LEAST_STRETCH_ROWS 4096
#define LEAST_TABLE_ROWS 96 /* below this, clearing and widening the table costs more than it saves */
#define PREFETCH_ROWS 16
#define LOCK_STRIPES 64

typedef struct Stretch {
    uint32_t output;
    Sums *histogram;
    Span rows, node_rows;   /* positions in the list */
    uint32_t number, count; /* among the node's stretches */
} Stretch;

typedef struct Summing {
    const Grower *grower;
    const Page *page;
    Level level;
    ByteBuffer stretches;
} Summing;

/* A stretch's rows. The root has no list: it takes every row in order. */
typedef struct Rows {
    const Listed *list;
    const uint32_t *packed;
    Level level;
} Rows;

static pthread_mutex_t stripes[LOCK_STRIPES];

static Rows rows_of(const Summing *summing, const Stretch *stretch)
{
    size_t offset = stretch->output * summing->page->pitch;
    return (Rows){summing->level.depth ? summing->page->lists + offset : NULL, summing->page->packed + offset,
                  summing->level};
}

GBM_INLINE Listed row_at(Rows rows, uint32_t position)
{
    Listed listed = rows.list ? rows.list[position] : (Listed){position, rows.packed[position]};
    return (Listed){listed.row, pass_value(rows.level, listed.packed)};
}

GBM_INLINE int64_t fuse(uint32_t packed)
{
    return (int64_t)((uint64_t)((int32_t)packed >> 16) << 32) + (packed & 0xffff);
}

static void add_table(Sums *cells, const int64_t *table, uint32_t bins, uint32_t shift)
{
    for (uint32_t b = 0; b < bins; b++)
        cells[b] = sums_add(cells[b], make_sums(table[b] >> 32, (int64_t)(uint32_t)table[b] << shift));
}

static pthread_mutex_t *lock_cells(const Stretch *stretch, const BinColumn *column)
{
    pthread_mutex_t *lock = &stripes[hash_mix((uintptr_t)(stretch->histogram + column->first_cell)) % LOCK_STRIPES];
    if (stretch->count > 1)
        pthread_mutex_lock(lock);
    return stretch->count > 1 ? lock : NULL;
}

static void unlock_cells(pthread_mutex_t *lock)
{
    if (lock)
        pthread_mutex_unlock(lock);
}

/* Adds rows straight to the histogram: all of them, or only the outliers. */
static void add_unfused(const Summing *summing, const Stretch *stretch, Span positions, uint32_t group,
                        const BinColumn *columns, uint32_t count, bool only_outliers)
{
    const Page *page = summing->page;
    Rows rows = rows_of(summing, stretch);
    for (uint32_t position = positions.begin; position < positions.end; position++) {
        Listed listed = row_at(rows, position);
        if (only_outliers && listed.packed != PACKED_OUTLIER)
            continue;
        Sums sums = row_sums(summing->grower, page, stretch->output, listed.row, listed.packed,
                             hessian_shift(summing->grower, summing->level));
        const uint8_t *bins = columns->width == 1 ? group_row(page, group, listed.row) : NULL;
        for (uint32_t c = 0; c < count; c++) {
            uint32_t bin = bins ? bins[c] : page_load(page, columns->offset, columns->width, listed.row);
            Sums *cell = &stretch->histogram[columns[c].first_cell + bin];
            *cell = sums_add(*cell, sums);
        }
    }
}

/* Returns whether it met an outlier. `lanes` is a constant, so that the inner loop unrolls. */
GBM_INLINE bool fill_table(int64_t *table, const uint8_t *group, Rows rows, Span positions, uint32_t lanes)
{
    bool has_outliers = false;
    for (uint32_t position = positions.begin; position < positions.end; position++) {
        if (rows.list)
            __builtin_prefetch(group + (size_t)rows.list[GBM_MIN(position + PREFETCH_ROWS, positions.end - 1)].row *
                                           GROUP_WIDTH);
        Listed listed = row_at(rows, position);
        if (listed.packed == PACKED_OUTLIER) {
            has_outliers = true;
            continue;
        }
        const uint8_t *bins = group + (size_t)listed.row * GROUP_WIDTH;
        int64_t fused = fuse(listed.packed);
#pragma GCC unroll 32
        for (uint32_t lane = 0; lane < lanes; lane++)
            table[lane * LANE_CELLS + bins[lane]] += fused;
    }
    return has_outliers;
}

static bool fill_group_table(int64_t *table, const uint8_t *group, Rows rows, Span positions, uint32_t lanes)
{
    switch (divide_up(lanes, 4)) {
    case 1:
        return fill_table(table, group, rows, positions, 4);
    case 2:
        return fill_table(table, group, rows, positions, 8);
    case 3:
        return fill_table(table, group, rows, positions, 12);
    case 4:
        return fill_table(table, group, rows, positions, 16);
    case 5:
        return fill_table(table, group, rows, positions, 20);
    case 6:
        return fill_table(table, group, rows, positions, 24);
    case 7:
        return fill_table(table, group, rows, positions, 28);
    default:
        return fill_table(table, group, rows, positions, 32);
    }
}

static bool fill_wide_table(int64_t *table, const Page *page, const BinColumn *column, Rows rows, Span positions)
{
    bool has_outliers = false;
    for (uint32_t position = positions.begin; position < positions.end; position++) {
        Listed listed = row_at(rows, position);
        if (listed.packed == PACKED_OUTLIER)
            has_outliers = true;
        else
            table[page_load(page, column->offset, column->width, listed.row)] += fuse(listed.packed);
    }
    return has_outliers;
}

static void sum_columns(void *argument, size_t task, int thread)
{
    const Summing *summing = argument;
    const Storage *storage = &summing->grower->storage;
    size_t stretch_count = BUFFER_COUNT(&summing->stretches, Stretch);
    const Stretch *stretch = BUFFER_ITEMS(&summing->stretches, Stretch) + task % stretch_count;
    uint32_t part = (uint32_t)(task / stretch_count);
    uint32_t lanes = summing->grower->lane_count, groups = group_count(lanes);
    Span span = part < groups ? group_lanes(lanes, part) : (Span){0, 1};
    const BinColumn *columns = part < groups ? summing->grower->lanes + span.begin
                                             : storage->columns + storage->byte_columns + part - groups;
    uint32_t count = span.end - span.begin;
    if (columns->bins > TABLE_CELLS || stretch->node_rows.end - stretch->node_rows.begin < LEAST_TABLE_ROWS) {
        if (stretch->number == 0)
            add_unfused(summing, stretch, stretch->node_rows, part, columns, count, false);
        return;
    }

    int64_t table[TABLE_CELLS];
    for (uint32_t c = 0; c < count; c++)
        memset(table + (size_t)c * LANE_CELLS, 0, columns[c].bins * sizeof *table);
    for (size_t padding = count; padding % 4 && columns->width == 1; padding++)
        table[padding * LANE_CELLS] = 0;
    Rows rows = rows_of(summing, stretch);
    bool has_outliers = columns->width == 1
                            ? fill_group_table(table, group_row(summing->page, part, 0), rows, stretch->rows, count)
                            : fill_wide_table(table, summing->page, columns, rows, stretch->rows);
    pthread_mutex_t *lock = lock_cells(stretch, columns);
    for (uint32_t c = 0; c < count; c++)
        add_table(stretch->histogram + columns[c].first_cell, table + (size_t)c * LANE_CELLS, columns[c].bins,
                  hessian_shift(summing->grower, summing->level));
    if (has_outliers)
        add_unfused(summing, stretch, stretch->rows, part, columns, count, true);
    unlock_cells(lock);
}

/* Entries can land in any cell, so a node's tasks divide the cells among them, and each reads all its rows. */
static void sum_entries(void *argument, size_t task, int thread)
{
    const Summing *summing = argument;
    const Page *page = summing->page;
    const Stretch *stretch = BUFFER_ITEMS(&summing->stretches, Stretch) + task;
    uint32_t shares = GBM_MIN(stretch->count, (uint32_t)current_job()->threads);
    if (stretch->number >= shares)
        return;
    uint32_t width = (uint32_t)divide_up(summing->grower->storage.cells, shares), first = stretch->number * width;
    Rows rows = rows_of(summing, stretch);
    Sums others = {0, 0};
    for (uint32_t position = stretch->node_rows.begin; position < stretch->node_rows.end; position++) {
        Listed listed = row_at(rows, position);
        Sums sums = row_sums(summing->grower, page, stretch->output, listed.row, listed.packed,
                             hessian_shift(summing->grower, summing->level));
        for (Span entries = page->row_entries[listed.row]; entries.begin < entries.end; entries.begin++) {
            uint32_t number = page->entries[entries.begin];
            Sums *cell = number - first < width ? &stretch->histogram[number] : &others;
            *cell = sums_add(*cell, sums);
        }
    }
}

/* With no page, lists each histogram once. Returns the rows listed. */
static size_t list_stretches(Summing *summing, uint32_t most_rows)
{
    const Grower *grower = summing->grower;
    size_t total = 0;
    summing->stretches.size = 0;
    for (uint32_t k = 0; k < grower->outputs; k++) {
        Span nodes = level_nodes(grower, k, summing->level);
        for (uint32_t node = nodes.begin; node < nodes.end; node += listed_step(summing->level)) {
            Span all = summing->page ? list_span(grower, summing->page, k, node, true) : (Span){0, 1};
            uint32_t rows = all.end - all.begin, count = (uint32_t)divide_up(rows, most_rows);
            for (uint64_t i = 0; i < count; i++) {
                Span own = {all.begin + (uint32_t)(rows * i / count),
                            all.begin + (uint32_t)(rows * (i + 1) / count)};
                *BUFFER_PUSH(&summing->stretches, Stretch) = (Stretch){
                    k, node_histogram(grower, k, summing->level, nodes, node), own, all, (uint32_t)i, count};
            }
            total += rows;
        }
    }
    return total;
}

void cpu_add_histograms(const Grower *grower, const Page *page, Level level)
{
    Summing summing = {grower, page, level, {0}};
    size_t parts = group_count(grower->lane_count) + grower->storage.wide_columns,
           rows = list_stretches(&summing, UINT32_MAX);
    int threads = rows * (parts + 1) > LEAST_STRETCH_ROWS || page->row_entries ? current_job()->threads : 1;
    size_t share = threads > 1 ? divide_up(rows * GBM_MAX(parts, 1), (size_t)threads * 2) : rows;
    list_stretches(&summing, (uint32_t)GBM_CLAMP(share, LEAST_STRETCH_ROWS, PACKED_ROWS_PER_SUM));
    size_t stretches = BUFFER_COUNT(&summing.stretches, Stretch);
    parallel_for(threads, stretches * parts, sum_columns, &summing);
    if (page->row_entries)
        parallel_for(threads, stretches, sum_entries, &summing);
    buffer_release(&summing.stretches);
}

static void clear_histogram(void *argument, size_t task, int thread)
{
    const Summing *summing = argument;
    memset(BUFFER_ITEMS(&summing->stretches, Stretch)[task].histogram, 0,
           summing->grower->storage.cells * sizeof(Sums));
}

void cpu_clear_histograms(const Grower *grower, Level level)
{
    Summing summing = {grower, NULL, level, {0}};
    size_t count = list_stretches(&summing, 1);
    parallel_for(count * grower->storage.cells > 32768 ? current_job()->threads : 1, count, clear_histogram,
                 &summing);
    buffer_release(&summing.stretches);
}
