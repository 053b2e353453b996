#include "boost/dataset.h"

#define PITCH_MULTIPLE 128
#define MOST_PAGE_ROWS (1U << 30)
#define MOST_PAGE_ENTRIES (1U << 31)

typedef struct PageLayout {
    Page page;
    size_t changing_offset, size;
} PageLayout;

static void *carve(char *base, PageLayout *layout, size_t size)
{
    size_t offset = layout->size;
    layout->size += round_up(size, 256);
    return base && size ? base + offset : NULL;
}

/* With no base, only the sizes mean anything. */
static PageLayout lay_out_page(const Dataset *dataset, PageShape shape, char *base)
{
    const Grower *grower = dataset->grower;
    PageLayout layout = {.page = {.rows = shape.rows, .pitch = round_up(shape.rows, PITCH_MULTIPLE)}};
    Page *page = &layout.page;
    size_t pitch = page->pitch, cells = pitch * grower->outputs,
           nodes = (size_t)dataset->max_nodes * grower->outputs;
    page->groups = carve(base, &layout, pitch * GROUP_WIDTH * group_count(grower->storage.byte_columns));
    /* Rows in a leaf read column 0 and ignore it, so there is always one. */
    page->columns = carve(base, &layout, pitch * GBM_MAX(grower->storage.row_bytes, 1));
    page->row_entries = carve(base, &layout, shape.entries ? pitch * sizeof(Span) : 0);
    page->entries = carve(base, &layout, shape.entries * sizeof(uint32_t));
    page->entry_count = carve(base, &layout, sizeof(uint32_t));
    const PageNeeds *needs = &dataset->needs;
    uint32_t objective = grower->loss.objective;
    page->targets = carve(base, &layout, pitch * grower->loss.target_count * sizeof(double));
    page->hashes = carve(base, &layout, pitch * sizeof(uint32_t));
    page->parts = carve(base, &layout, pitch);
    page->sides = carve(base, &layout, pitch);
    page->weights = carve(base, &layout, needs->weights ? pitch * sizeof(float) : 0);
    page->starts = carve(base, &layout, needs->starts ? cells * sizeof(double) : 0);
    page->latest =
        carve(base, &layout, objective == OBJECTIVE_COX || objective == OBJECTIVE_AFT ? pitch * sizeof(double) : 0);
    page->full_hashes =
        carve(base, &layout, needs->copy_numbers || needs_lineup(objective) ? pitch * sizeof(Key) : 0);
    page->group_keys = carve(base, &layout, objective_ranks(objective) ? pitch * sizeof(Key) : 0);
    page->positions = carve(base, &layout, needs_lineup(objective) ? pitch * sizeof(uint32_t) : 0);
    layout.changing_offset = layout.size;
    page->log_totals = carve(base, &layout, objective == OBJECTIVE_SOFTMAX ? pitch * sizeof(double) : 0);
    page->margins = carve(base, &layout, cells * sizeof(double));
    page->gradients = carve(base, &layout, cells * sizeof(Gradient));
    page->packed = carve(base, &layout, cells * sizeof(uint32_t));
    page->nodes = carve(base, &layout, cells * sizeof(uint32_t));
    page->lists = carve(base, &layout, cells * sizeof(Listed));
    page->listed_counts = carve(base, &layout, nodes * sizeof(uint32_t));
    page->list_spans = carve(base, &layout, nodes / 2 * sizeof(Span));
    page->stint_room = dataset->store->device->is_host ? GBM_MIN(dataset->max_nodes / 2, STINT_ROWS) : 0;
    page->stints = carve(base, &layout,
                         divide_up(shape.rows, STINT_ROWS) * grower->outputs * page->stint_room * sizeof(Stint));
    return layout;
}

static size_t page_size(const Dataset *dataset, PageShape shape)
{
    return lay_out_page(dataset, shape, NULL).size;
}

/* Rows of one raw block that go into one page. */
typedef struct Piece {
    uint32_t run, page, page_row;
    size_t offset;
    Span rows;
} Piece;

typedef struct Builder {
    Intake *intake;
    const Binner *binner;
    Dataset *dataset;
    ByteBuffer pieces, pages;
    Blob *run_window;
    InitialModel *initial;
} Builder;

static const char *load_run(Builder *builder, const Run *run)
{
    Store *store = builder->intake->store;
    if (blob_is_resident(store, run->blob))
        return run->blob->memory;
    if (builder->run_window && builder->run_window->size < run->used) {
        store_drop(store, builder->run_window);
        builder->run_window = NULL;
    }
    if (!builder->run_window)
        builder->run_window = store_require(store, run->blob->size);
    blob_load(store, run->blob, builder->run_window->memory, 0, run->used);
    return builder->run_window->memory;
}

/* Rare dense features add entries that the blocks' own counts do not show. */
static void count_entries(Builder *builder, Run *run)
{
    Store *store = builder->intake->store;
    RunBlock *blocks = BUFFER_ITEMS(&run->blocks, RunBlock);
    size_t count = BUFFER_COUNT(&run->blocks, RunBlock), size = count * sizeof(uint32_t);
    Blob *totals = store_require(store, size);
    store->device->clear(totals->memory, size);
    const char *data = load_run(builder, run);
    for (size_t b = 0; b < count; b++)
        store->device->count_entries(builder->binner, (const BlockHeader *)(data + blocks[b].offset),
                                     blocks[b].rows, (uint32_t *)totals->memory + b);
    uint32_t *entries = gbm_alloc(size);
    store->device->download(entries, totals->memory, size);
    for (size_t b = 0; b < count; b++)
        blocks[b].entries = entries[b];
    gbm_free(entries);
    store_drop(store, totals);
}

/* A page holds an eighth of the device's memory at most, so that a window for one always fits. */
static void assign_block(Builder *builder, uint32_t run, const RunBlock *block)
{
    size_t largest = store_device_limit(builder->intake->store) / 8;
    for (uint32_t begin = 0; begin < block->rows;) {
        uint32_t number = (uint32_t)BUFFER_COUNT(&builder->pages, StoredPage) - 1;
        PageShape *shape = &BUFFER_ITEMS(&builder->pages, StoredPage)[number].shape;
        PageShape grown = {shape->rows + block->rows - begin, shape->entries + block->entries};
        bool fits = grown.rows <= MOST_PAGE_ROWS && grown.entries <= MOST_PAGE_ENTRIES &&
                    page_size(builder->dataset, grown) <= largest;
        if (!fits && shape->rows) {
            *BUFFER_PUSH(&builder->pages, StoredPage) = (StoredPage){};
            continue;
        }
        while (!fits && grown.rows > PITCH_MULTIPLE) {
            grown.rows /= 2;
            fits = page_size(builder->dataset, grown) <= largest;
        }
        Span rows = {begin, begin + grown.rows - shape->rows};
        *BUFFER_PUSH(&builder->pieces, Piece) = (Piece){run, number, shape->rows, block->offset, rows};
        *shape = grown;
        begin = rows.end;
    }
}

static Page start_page(Dataset *dataset, StoredPage *stored)
{
    Store *store = dataset->store;
    stored->blob = store_add(store, page_size(dataset, stored->shape), BLOB_PAGE);
    bool is_resident = blob_is_resident(store, stored->blob);
    if (!is_resident && !dataset->window) {
        size_t largest = 0;
        for (uint32_t p = 0; p < dataset->page_count; p++)
            largest = GBM_MAX(largest, page_size(dataset, dataset->pages[p].shape));
        dataset->window = store_require(store, largest)->memory;
    }
    char *memory = is_resident ? stored->blob->memory : dataset->window;
    if (!is_resident || !store->device->is_host)
        store->device->clear(memory, stored->blob->size);
    return lay_out_page(dataset, stored->shape, memory).page;
}

static void bin_pieces(Builder *builder)
{
    Dataset *dataset = builder->dataset;
    Store *store = dataset->store;
    Run *runs = BUFFER_ITEMS(&builder->intake->runs, Run);
    const Piece *first = BUFFER_ITEMS(&builder->pieces, Piece),
                *last = first + BUFFER_COUNT(&builder->pieces, Piece) - 1;
    const char *data = NULL;
    Page page = {};
    for (const Piece *piece = first; piece <= last; piece++) {
        StoredPage *stored = &dataset->pages[piece->page];
        if (piece->page_row == 0)
            page = start_page(dataset, stored);
        if (piece == first || piece[-1].run != piece->run) {
            job_check();
            data = load_run(builder, &runs[piece->run]);
        }
        store->device->bin_rows(builder->binner, (const BlockHeader *)(data + piece->offset), piece->rows, &page,
                                piece->page_row);
        if (builder->initial)
            add_initial_margins(builder->initial, dataset->grower, (const BlockHeader *)(data + piece->offset),
                                piece->rows, &page, piece->page_row);
        if (piece == last || piece[1].run != piece->run) {
            store_drop(store, runs[piece->run].blob);
            buffer_release(&runs[piece->run].blocks);
        }
        if ((piece == last || piece[1].page != piece->page) && !blob_is_resident(store, stored->blob))
            blob_save(store, stored->blob, dataset->window, 0, stored->blob->size);
    }
}

Dataset *dataset_build(Intake *intake, const Binner *binner, const Grower *grower, PageNeeds needs,
                       InitialModel *initial)
{
    Dataset *dataset = GBM_NEW(Dataset, 1);
    *dataset = (Dataset){.store = intake->store, .grower = grower, .max_nodes = grower->max_nodes, .needs = needs};
    Builder builder = {.intake = intake, .binner = binner, .dataset = dataset, .initial = initial};
    *BUFFER_PUSH(&builder.pages, StoredPage) = (StoredPage){};
    for (uint32_t r = 0; r < BUFFER_COUNT(&intake->runs, Run); r++) {
        Run *run = BUFFER_ITEMS(&intake->runs, Run) + r;
        if (binner->storage.rare_count) {
            job_check();
            count_entries(&builder, run);
        }
        for (size_t b = 0; b < BUFFER_COUNT(&run->blocks, RunBlock); b++)
            assign_block(&builder, r, BUFFER_ITEMS(&run->blocks, RunBlock) + b);
    }
    dataset->pages = BUFFER_ITEMS(&builder.pages, StoredPage);
    if (!builder.pieces.size) /* a rank may have no rows */
        return dataset;
    dataset->page_count = (uint32_t)BUFFER_COUNT(&builder.pages, StoredPage);
    for (uint32_t p = 0; p < dataset->page_count; p++)
        dataset->rows += dataset->pages[p].shape.rows;
    bin_pieces(&builder);
    if (builder.run_window)
        store_drop(intake->store, builder.run_window);
    buffer_release(&builder.pieces);
    return dataset;
}

Page dataset_open(Dataset *dataset, uint32_t number)
{
    const StoredPage *stored = &dataset->pages[number];
    if (blob_is_resident(dataset->store, stored->blob))
        return lay_out_page(dataset, stored->shape, stored->blob->memory).page;
    job_check();
    blob_load(dataset->store, stored->blob, dataset->window, 0, stored->blob->size);
    return lay_out_page(dataset, stored->shape, dataset->window).page;
}

void dataset_close(Dataset *dataset, uint32_t number, PageChange change)
{
    const StoredPage *stored = &dataset->pages[number];
    if (change == PAGE_UNCHANGED || blob_is_resident(dataset->store, stored->blob))
        return;
    size_t offset = change == PAGE_BOOSTED ? lay_out_page(dataset, stored->shape, NULL).changing_offset : 0;
    blob_save(dataset->store, stored->blob, dataset->window, offset, stored->blob->size - offset);
}

void dataset_run_step(Dataset *dataset, Step step, Work *work, PageChange change)
{
    for (uint32_t p = 0; p < dataset->page_count; p++) {
        work->page = dataset_open(dataset, p);
        dataset->store->device->run_step(step, work, work->page.rows);
        dataset_close(dataset, p, change);
    }
}
