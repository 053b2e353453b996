#include "boost/intake.h"

#include "boost/ranks.h"

#define LARGEST_RUN (32 * MIB)

Intake *intake_create(Store *store, Model *model)
{
    Intake *intake = GBM_NEW(Intake, 1);
    intake->store = store;
    intake->model = model;
    intake->sample = sample_create(store);
    intake->has_length = GBM_NEW(bool, model->column_count);
    intake->ranges = GBM_NEW(KeyRange, model->column_count);
    for (uint32_t c = 0; c < model->column_count; c++) {
        intake->ranges[c].low = UINT64_MAX;
        intake->has_length[c] = model->columns[c].length > 0;
    }
    return intake;
}

static bool block_is_sound(const Model *model, const BlockHeader *block, size_t size)
{
    if (size < sizeof *block || size > BLOCK_BYTES || block->columns != model->column_count ||
        block->stride < ROW_SPAN_WORD + (block->entries ? 2 : 0) || block->stride > BLOCK_BYTES ||
        block_size(block) != size)
        return false;
    for (uint32_t c = 0; c < block->columns; c++) {
        Slot slot = block_slots(block)[c];
        if (!column_is_sparse(&model->columns[c]) &&
            slot.word + (uint64_t)slot.length * domain_words(model->columns[c].domain) > block->stride)
            return false;
    }
    for (uint32_t r = 0; block->entries && r < block->rows; r++) {
        const uint32_t *span = block_row(block, r).words + ROW_SPAN_WORD;
        if (span[0] > span[1] || span[1] > block->entries)
            return false;
    }
    return true;
}

void check_block(const Model *model, const BlockHeader *block, size_t size)
{
    if (!block_is_sound(model, block, size))
        gbm_fail(SQLSTATE_PROTOCOL, NULL, "the engine received a malformed block of rows");
}

typedef struct Arrival {
    Intake *intake;
    const BlockHeader *block;
    uint32_t column;
    KeyRange range;
} Arrival;

static void add_rows(Intake *intake, uint64_t rows)
{
    intake->rows += rows;
    if (intake->rows > MAX_ROWS)
        gbm_fail(SQLSTATE_PROGRAM_LIMIT, "Train on a sample of the source.", "the source has more than %llu rows",
                 MAX_ROWS);
}

static void note_length(Intake *intake, uint32_t c, uint32_t length)
{
    Column *column = &intake->model->columns[c];
    if (intake->has_length[c] && length != column->length)
        gbm_fail(SQLSTATE_ARRAY_LENGTH, UNEQUAL_LENGTHS_HINT, UNEQUAL_LENGTHS_MESSAGE, column->name,
                 GBM_MIN(column->length, length), GBM_MAX(column->length, length));
    intake->has_length[c] = true;
    column->length = length;
}

static void note_layout(void *argument)
{
    const Arrival *arrival = argument;
    const Slot *slots = block_slots(arrival->block);
    add_rows(arrival->intake, arrival->block->rows);
    for (uint32_t c = 0; c < arrival->block->columns; c++)
        if (slots[c].word)
            note_length(arrival->intake, c, slots[c].length);
}

static void widen_range(void *argument)
{
    const Arrival *arrival = argument;
    KeyRange *range = &arrival->intake->ranges[arrival->column];
    range->low = GBM_MIN(range->low, arrival->range.low);
    range->high = GBM_MAX(range->high, arrival->range.high);
}

static KeyRange column_range(const BlockHeader *block, uint32_t column, uint32_t words)
{
    KeyRange range = {UINT64_MAX, 0};
    RawRow row = block_row(block, 0);
    for (uint32_t r = 0; r < block->rows; r++, row.words += block->stride)
        for (uint32_t element = 0; element < row.slots[column].length; element++) {
            Key key = row_key(&row, column, element, words);
            range.low = GBM_MIN(range.low, key);
            range.high = GBM_MAX(range.high, key);
        }
    return range;
}

static void file_run(void *argument)
{
    Inlet *inlet = argument;
    if (inlet->run.blob)
        *BUFFER_PUSH(&inlet->intake->runs, Run) = inlet->run;
}

/* Runs double in size: small sources stay small, and large ones need few allocations. */
static void start_run(Inlet *inlet, size_t least)
{
    Store *store = inlet->intake->store;
    size_t largest = GBM_MIN(LARGEST_RUN, GBM_MIN(store_device_limit(store), current_job()->memory_limit) / 128);
    size_t doubled = inlet->run.blob ? GBM_MIN(inlet->run.blob->size * 2, largest) / BLOCK_BYTES * BLOCK_BYTES : 0;
    job_locked(&inlet->intake->lock, file_run, inlet);
    inlet->run = (Run){.blob = store_add(store, GBM_MAX(least, doubled), BLOB_RAW_ROWS)};
}

void inlet_add_block(Inlet *inlet, const BlockHeader *block)
{
    Intake *intake = inlet->intake;
    Arrival arrival = {.intake = intake, .block = block};
    job_locked(&intake->lock, note_layout, &arrival);

    size_t size = block_size(block);
    if (!inlet->run.blob || inlet->run.used + size > inlet->run.blob->size)
        start_run(inlet, size > BLOCK_BYTES / 2 ? BLOCK_BYTES : size);
    blob_write(intake->store, inlet->run.blob, inlet->run.used, block, size);
    *BUFFER_PUSH(&inlet->run.blocks, RunBlock) = (RunBlock){inlet->run.used, block->rows, block->entries};
    inlet->run.used += size;

    for (; arrival.column < block->columns; arrival.column++) {
        const Column *column = &intake->model->columns[arrival.column];
        if (column_is_feature(column))
            continue;
        arrival.range = column_range(block, arrival.column, domain_words(column->domain));
        job_locked(&intake->lock, widen_range, &arrival);
    }
    sample_add_block(intake->sample, &inlet->feed, block);
}

void inlet_close(Inlet *inlet)
{
    job_locked(&inlet->intake->lock, file_run, inlet);
    sample_feed_release(&inlet->feed);
}

static void share_columns(Intake *intake)
{
    struct {
        KeyRange range;
        uint32_t length, has_length;
    } *facts = gbm_alloc(intake->model->column_count * sizeof *facts);
    for (uint64_t sender = 0, own_rows = intake->rows; sender < rank_count(); sender++) {
        uint64_t rows = own_rows;
        for (uint32_t c = 0; c < intake->model->column_count; c++)
            facts[c] = (typeof(*facts)){intake->ranges[c], intake->model->columns[c].length, intake->has_length[c]};
        ranks_broadcast((uint32_t)sender, &rows, sizeof rows);
        ranks_broadcast((uint32_t)sender, facts, intake->model->column_count * sizeof *facts);
        add_rows(intake, sender == own_rank() ? 0 : rows);
        for (uint32_t c = 0; c < intake->model->column_count; c++) {
            widen_range(&(Arrival){intake, NULL, c, facts[c].range});
            if (facts[c].has_length)
                note_length(intake, c, facts[c].length);
        }
    }
    gbm_free(facts);
}

static void take_shared_levels(void *argument, ByteBuffer *chunk)
{
    Intake *intake = argument;
    log_append(intake->store, &intake->levels, chunk->data, chunk->size);
}

void intake_share(Intake *intake)
{
    share_columns(intake);
    intake->sample = sample_share(intake->sample);
    Log own = intake->levels;
    intake->levels = (Log){};
    ranks_share_log(intake->store, &own, take_shared_levels, intake);
    log_release(intake->store, &own);
}
