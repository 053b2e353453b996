/* In each scanning process: checks a row's target and weight, encodes it, and streams it to the engine. */
#include "pg/training_sink.h"

#include "model/bounds.h"
#include "pg/labels.h"
#include "pg/scan.h"

typedef struct TrainingSink {
    TrainingPlan plan;
    Encoder *encoder;
    Labels labels;
    ColumnReader *target;
    Stream stream;
    BlockWriter writer;
    RowCounts counts;
    bool is_drained;
} TrainingSink;

static void *begin(const ByteBuffer *plan, TupleDesc row_type, const int *positions)
{
    TrainingSink *sink = palloc0(sizeof *sink);
    sink->plan = *BUFFER_ITEMS(plan, TrainingPlan);
    const Model *model = model_decode(plan->data + sizeof sink->plan, plan->size - sizeof sink->plan);
    sink->encoder = encoder_create(model, row_type, positions, dictionary_create());
    sink->labels = labels_open(sink->encoder, sink->plan.objective);
    sink->target = sink->labels.readers[ROLE_TARGET];
    sink->stream = stream_open(sink->plan.ticket);
    encoder_begin_block(sink->encoder, &sink->writer, stream_block(&sink->stream));
    return sink;
}

static void send_block(TrainingSink *sink)
{
    if (sink->writer.block->rows)
        stream_send_block(&sink->stream, block_finish(&sink->writer));
    if (stream_is_full(&sink->stream))
        stream_await_block(&sink->stream);
    encoder_begin_block(sink->encoder, &sink->writer, stream_block(&sink->stream));
}

static void send_levels(TrainingSink *sink)
{
    Text records = dictionary_take(sink->encoder->dictionary);
    if (records.length)
        engine_send(sink->stream.link, MESSAGE_LEVELS, records.bytes, records.length, -1);
    sink->target->levels = 0;
}

static bytea *add_row(void *state, const Datum *values, const bool *nulls)
{
    TrainingSink *sink = state;
    Encoder *encoder = sink->encoder;
    if (!row_is_used(&sink->labels, values, nulls, &sink->counts))
        return NULL;
    if (encoder->unknown_lengths && encoder_learn_lengths(encoder, values, nulls))
        send_block(sink);
    RawRow row = encoder_encode(encoder, values, nulls);
    check_labels(&sink->labels, &row, nulls);
    while (!encoder_append(encoder, &sink->writer, &row))
        send_block(sink);
    sink->counts.sent++;

    if (sink->target->levels > MAX_CLASSES && !has_spelling_variants(&sink->target->value))
        gbm_fail(SQLSTATE_PROGRAM_LIMIT, TOO_MANY_CLASSES_HINT, TOO_MANY_CLASSES_MESSAGE,
                 sink->target->column->name, MAX_CLASSES);
    if (dictionary_size(encoder->dictionary) > sink->plan.dictionary_limit)
        send_levels(sink);
    return NULL;
}

static bytea *drain(void *state)
{
    TrainingSink *sink = state;
    if (sink->is_drained)
        return NULL;
    sink->is_drained = true;
    send_block(sink);
    send_levels(sink);
    stream_end(&sink->stream);
    bytea *message = palloc(VARHDRSZ + sizeof sink->counts);
    SET_VARSIZE(message, VARHDRSZ + sizeof sink->counts);
    memcpy(VARDATA(message), &sink->counts, sizeof sink->counts);
    return message;
}

const Sink TRAINING_SINK = {begin, add_row, drain};
