/*
 * In each scanning process: gathers rows into blocks, and scores them itself or on the GPU while the scan goes on.
 */
#include "pg/scoring/scoring_sink.h"

#include "utils/datum.h"
#include "utils/lsyscache.h"

#include "pg/rows/scan.h"
#include "pg/scoring/batch.h"

/* Small enough that a message fits the queue to the leader, which may be busy with a block of its own. */
#define CPU_BLOCK_ROWS 1024
#define CPU_EXPLAINED_ROWS 64
#define MOST_KEY_BYTES MIB

typedef struct Batch {
    uint32 rows;
    ByteBuffer keys, offsets;
} Batch;

typedef struct ScoringSink {
    ScoringPlan plan;
    LoadedModel *loaded;
    Encoder *encoder;
    int key_position;
    int16 key_length;
    bool is_key_by_value;
    uint32 most_rows;
    BlockWriter writer;
    void *cpu_block;
    Stream stream;
    Batch batches[RING_BLOCKS]; /* on the GPU's way, in ring order */
} ScoringSink;

static Batch *current_batch(ScoringSink *sink)
{
    return &sink->batches[sink->stream.sent % RING_BLOCKS];
}

static void begin_block(ScoringSink *sink)
{
    current_batch(sink)->keys.size = current_batch(sink)->offsets.size = 0;
    encoder_begin_block(sink->encoder, &sink->writer,
                        sink->plan.jobs.count ? stream_block(&sink->stream) : sink->cpu_block);
}

static void *begin(const ByteBuffer *plan, TupleDesc row_type, const int *positions)
{
    ScoringSink *sink = palloc0(sizeof *sink);
    sink->plan = *BUFFER_ITEMS(plan, ScoringPlan);
    const bytea *model_plan = (const bytea *)(plan->data + sizeof sink->plan);
    sink->loaded = model_load(model_plan);
    sink->encoder = planned_encoder(model_plan, sink->loaded->model, row_type, positions);
    sink->key_position = positions[0];
    get_typlenbyval(sink->plan.key_type, &sink->key_length, &sink->is_key_by_value);

    sink->most_rows = most_block_rows(sink->loaded, sink->plan.explains);
    if (sink->plan.jobs.count) {
        sink->stream = open_scoring_stream(&sink->plan.jobs);
    } else {
        sink->cpu_block = palloc(BLOCK_BYTES);
        sink->most_rows = Min(sink->most_rows, sink->plan.explains ? CPU_EXPLAINED_ROWS : CPU_BLOCK_ROWS);
    }
    begin_block(sink);
    return sink;
}

static bytea *make_message(const ScoringSink *sink, const Batch *batch, const int64 *sums)
{
    const LoadedModel *loaded = sink->loaded;
    size_t count = values_per_row(loaded->model, sink->plan.explains),
           output_bytes = batch->rows * count * sizeof(double);
    size_t size = VARHDRSZ + sizeof batch->rows + output_bytes + batch->keys.size;
    bytea *message = palloc(size);
    SET_VARSIZE(message, size);
    memcpy(VARDATA(message), &batch->rows, sizeof batch->rows);
    double *outputs = (double *)(VARDATA(message) + sizeof batch->rows);
    for (size_t r = 0; r < batch->rows; r++) {
        const MarginOffsets *offsets = BUFFER_ITEMS(&batch->offsets, MarginOffsets) + r;
        if (sink->plan.explains) {
            spread_contributions(loaded, sums + r, batch->rows, *offsets, outputs + r * count);
        } else {
            scorer_margins(loaded->model, &loaded->scorer, sums + r * count,
                           margin_offset(offsets->offset, offsets->exposure), outputs + r * count);
            model_apply_link(loaded->model, outputs + r * count);
        }
    }
    memcpy((char *)outputs + output_bytes, batch->keys.data, batch->keys.size);
    return message;
}

static bytea *await_message(ScoringSink *sink)
{
    const Batch *batch = &sink->batches[sink->stream.answered % RING_BLOCKS];
    return make_message(sink, batch, stream_await_block(&sink->stream));
}

/* Returns the message of this block, of an earlier one, or NULL. */
static bytea *submit_block(ScoringSink *sink)
{
    Batch *batch = current_batch(sink);
    size_t size = block_finish(&sink->writer);
    bytea *message;
    batch->rows = sink->writer.block->rows;
    if (sink->plan.jobs.count) {
        stream_send_block(&sink->stream, size);
        message = stream_is_full(&sink->stream) ? await_message(sink) : NULL;
    } else {
        message = make_message(sink, batch, sum_block(sink->loaded, sink->writer.block, sink->plan.explains));
    }
    begin_block(sink);
    return message;
}

static void keep_row(ScoringSink *sink, Datum key, bool is_null, MarginOffsets offsets)
{
    if (!is_null && sink->key_length == -1)
        key = PointerGetDatum(PG_DETOAST_DATUM_PACKED(key));
    MemoryContext caller = MemoryContextSwitchTo(sink->encoder->context);
    *BUFFER_PUSH(&current_batch(sink)->offsets, MarginOffsets) = offsets;
    char *at = buffer_extend(&current_batch(sink)->keys,
                             datumEstimateSpace(key, is_null, sink->is_key_by_value, sink->key_length));
    MemoryContextSwitchTo(caller);
    datumSerialize(key, is_null, sink->is_key_by_value, sink->key_length, &at);
}

static bytea *add_row(void *state, const Datum *values, const bool *nulls)
{
    ScoringSink *sink = state;
    RawRow row = encoder_encode(sink->encoder, values, nulls);
    bytea *message = NULL;
    if (sink->writer.block->rows == sink->most_rows || current_batch(sink)->keys.size > MOST_KEY_BYTES ||
        !encoder_append(sink->encoder, &sink->writer, &row)) {
        message = submit_block(sink);
        encoder_append(sink->encoder, &sink->writer, &row);
    }
    keep_row(sink, values[sink->key_position], nulls[sink->key_position], encoder_offsets(sink->encoder, &row));
    return message;
}

static bytea *drain(void *state)
{
    ScoringSink *sink = state;
    bytea *message = sink->writer.block->rows ? submit_block(sink) : NULL;
    if (!message && sink->stream.answered < sink->stream.sent)
        message = await_message(sink);
    return message;
}

const Sink SCORING_SINK = {begin, add_row, drain};
