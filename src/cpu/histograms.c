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
#define PREFETCH_ROWS 48
#define DELIVERED_ROWS 256
#define LOCK_STRIPES 256
#define PATIENT_PASSES 64 /* after these, it sleeps until a column is free */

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

static struct __attribute__((aligned(64))) {
    pthread_mutex_t mutex;
} stripes[LOCK_STRIPES];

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

GBM_VECTORIZED static void add_table(Sums *restrict cells, const int64_t *table, uint32_t bins, uint32_t shift)
{
    for (uint32_t b = 0; b < bins; b++)
        cells[b] = sums_add(cells[b], make_sums(table[b] >> 32, (int64_t)(uint32_t)table[b] << shift));
}

/* A group of byte columns, or one wide column. */
typedef struct Part {
    const BinColumn *columns;
    uint32_t count;
    const uint8_t *group; /* or NULL */
} Part;

static Part find_part(const Summing *summing, uint32_t number)
{
    const Grower *grower = summing->grower;
    uint32_t groups = group_count(grower->lane_count);
    if (number >= groups)
        return (Part){grower->storage.columns + grower->storage.byte_columns + number - groups, 1, NULL};
    Span lanes = group_lanes(grower->lane_count, number);
    return (Part){grower->lanes + lanes.begin, lanes.end - lanes.begin, group_row(summing->page, number, 0)};
}

/* What a task adds to its histogram in one go: its table, if it has one, and rows that take the slow path. */
typedef struct Delivery {
    const int64_t *table;
    uint32_t count, rows[DELIVERED_ROWS];
    Sums sums[DELIVERED_ROWS];
} Delivery;

static void deliver_column(const Summing *summing, const Stretch *stretch, Part part, uint32_t c,
                           const Delivery *delivery)
{
    const BinColumn column = part.columns[c];
    Sums *cells = stretch->histogram + column.first_cell;
    if (delivery->table)
        add_table(cells, delivery->table + (size_t)c * LANE_CELLS, column.bins,
                  hessian_shift(summing->grower, summing->level));
    for (uint32_t i = 0; i < delivery->count; i++) {
        uint32_t row = delivery->rows[i];
        Sums *cell = &cells[part.group ? part.group[(size_t)row * GROUP_WIDTH + c]
                                       : page_load(summing->page, column.offset, column.width, row)];
        *cell = sums_add(*cell, delivery->sums[i]);
    }
}

/*
 * A node's tasks end at about the same time, so each locks a column at a time, and passes over those that are
 * busy.
 */
static void deliver(const Summing *summing, const Stretch *stretch, Part part, Delivery *delivery)
{
    uint32_t pending = (uint32_t)((1ULL << part.count) - 1);
    for (uint32_t pass = 0; pending; pass++)
        for (uint32_t i = 0; i < part.count; i++) {
            uint32_t c = (i + stretch->number * 5) % part.count;
            pthread_mutex_t *lock =
                &stripes[hash_mix((uintptr_t)(stretch->histogram + part.columns[c].first_cell)) % LOCK_STRIPES]
                     .mutex;
            if (!(pending >> c & 1) ||
                (stretch->count > 1 &&
                 (pass < PATIENT_PASSES ? pthread_mutex_trylock(lock) : pthread_mutex_lock(lock)) != 0))
                continue;
            deliver_column(summing, stretch, part, c, delivery);
            pending &= ~(1U << c);
            if (stretch->count > 1)
                pthread_mutex_unlock(lock);
        }
    delivery->table = NULL;
    delivery->count = 0;
}

static void add_slow_row(const Summing *summing, const Stretch *stretch, Part part, Listed listed,
                         Delivery *delivery)
{
    if (delivery->count == DELIVERED_ROWS)
        deliver(summing, stretch, part, delivery);
    delivery->rows[delivery->count] = listed.row;
    delivery->sums[delivery->count++] = row_sums(summing->grower, summing->page, stretch->output, listed.row,
                                                 listed.packed, hessian_shift(summing->grower, summing->level));
}

/*
 * These put the outliers' rows aside, and return the end of them. `lanes` is a constant, so that its loop unrolls.
 */
GBM_INLINE uint32_t *fill_table(int64_t *table, const uint8_t *group, Rows rows, Span positions, uint32_t lanes,
                                uint32_t *outliers)
{
    const uint32_t last = positions.end - 1;
    Listed next = row_at(rows, positions.begin);
    for (uint32_t position = positions.begin; position <= last; position++) {
        const Listed listed = next;
        uint64_t words[GROUP_WIDTH / 8];
        for (size_t w = 0; w < divide_up(lanes, 8); w++)
            memcpy(&words[w], group + (size_t)listed.row * GROUP_WIDTH + 8 * w, 8);
        next = row_at(rows, GBM_MIN(position + 1, last));
        if (rows.list)
            __builtin_prefetch(group +
                               (size_t)rows.list[GBM_MIN(position + PREFETCH_ROWS, last)].row * GROUP_WIDTH);
        if (listed.packed == PACKED_OUTLIER) {
            *outliers++ = listed.row;
            continue;
        }
        int64_t fused = fuse(listed.packed);
        GBM_UNROLL
        for (size_t lane = 0; lane < lanes; lane++)
            table[lane * LANE_CELLS + (words[lane / 8] >> lane % 8 * 8 & 0xff)] += fused;
    }
    return outliers;
}

static uint32_t *fill_group_table(int64_t *table, const uint8_t *group, uint32_t count, Rows rows, Span positions,
                                  uint32_t *outliers)
{
#define FILL_CASE(fours) \
    case fours:          \
        return fill_table(table, group, rows, positions, 4 * (fours), outliers)
    switch (divide_up(count, 4)) {
        FILL_CASE(1);
        FILL_CASE(2);
        FILL_CASE(3);
        FILL_CASE(4);
        FILL_CASE(5);
        FILL_CASE(6);
        FILL_CASE(7);
    default:
        return fill_table(table, group, rows, positions, GROUP_WIDTH, outliers);
    }
}

static uint32_t *fill_wide_table(int64_t *table, const Page *page, const BinColumn *column, Rows rows,
                                 Span positions, uint32_t *outliers)
{
    for (uint32_t position = positions.begin; position < positions.end; position++) {
        Listed listed = row_at(rows, position);
        if (listed.packed == PACKED_OUTLIER)
            *outliers++ = listed.row;
        else
            table[page_load(page, column->offset, column->width, listed.row)] += fuse(listed.packed);
    }
    return outliers;
}

static void sum_columns(void *argument, size_t task, int thread)
{
    const Summing *summing = argument;
    size_t stretch_count = BUFFER_COUNT(&summing->stretches, Stretch);
    const Stretch *stretch = BUFFER_ITEMS(&summing->stretches, Stretch) + task % stretch_count;
    const Part part = find_part(summing, (uint32_t)(task / stretch_count));
    const Rows rows = rows_of(summing, stretch);
    Delivery delivery;
    delivery.table = NULL;
    delivery.count = 0;
    if (part.columns->bins > TABLE_CELLS || stretch->node_rows.end - stretch->node_rows.begin < LEAST_TABLE_ROWS) {
        for (uint32_t position = stretch->node_rows.begin;
             stretch->number == 0 && position < stretch->node_rows.end; position++)
            add_slow_row(summing, stretch, part, row_at(rows, position), &delivery);
        if (delivery.count)
            deliver(summing, stretch, part, &delivery);
        return;
    }

    int64_t table[TABLE_CELLS];
    uint32_t outliers[PACKED_ROWS_PER_SUM];
    for (uint32_t c = 0; c < part.count; c++)
        memset(table + (size_t)c * LANE_CELLS, 0, part.columns[c].bins * sizeof *table);
    for (size_t padding = part.count; padding % 4 && part.group; padding++)
        table[padding * LANE_CELLS] = 0;
    const uint32_t *end = part.group
                              ? fill_group_table(table, part.group, part.count, rows, stretch->rows, outliers)
                              : fill_wide_table(table, summing->page, part.columns, rows, stretch->rows, outliers);
    delivery.table = table;
    for (const uint32_t *row = outliers; row < end; row++)
        add_slow_row(summing, stretch, part, (Listed){*row, PACKED_OUTLIER}, &delivery);
    deliver(summing, stretch, part, &delivery);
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
    Summing summing = {grower, page, level, {}};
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
    Summing summing = {grower, NULL, level, {}};
    size_t count = list_stretches(&summing, 1);
    parallel_for(count * grower->storage.cells > 32768 ? current_job()->threads : 1, count, clear_histogram,
                 &summing);
    buffer_release(&summing.stretches);
}
