/* In each scanning process: checks a row's target and weight, encodes it, and streams it to the engine. */
#include "pg/training_sink.h"

#include "utils/datum.h"

#include "model/bounds.h"
#include "pg/scan.h"

typedef struct TrainingSink {
    TrainingPlan plan;
    Encoder *encoder;
    Labels labels;
    ColumnReader *target;
    Stream stream;
    BlockWriter writer;
    TupleDesc row_type;
    TrainingNews news;
    RowSet seen, fitted; /* by this job, and by the version that it may replace */
    uint64 fitted_bound;
    bool is_drained;
} TrainingSink;

static void *begin(const ByteBuffer *plan, TupleDesc row_type, const int *positions)
{
    TrainingSink *sink = palloc0(sizeof *sink);
    sink->plan = *BUFFER_ITEMS(plan, TrainingPlan);
    size_t skipped = sizeof sink->plan + sink->plan.fitted_bytes;
    const Model *model = model_decode(plan->data + skipped, plan->size - skipped);
    sink->row_type = row_type;
    sink->news.part = -1;
    if (sink->plan.records_rows)
        sink->seen = row_set_create();
    if (sink->plan.fitted_bytes) {
        const FittedRows *fitted = (const FittedRows *)(plan->data + sizeof sink->plan);
        sink->fitted = row_set_unpack(fitted);
        sink->fitted_bound = fitted->bound;
    }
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

static bytea *withhold(const TrainingSink *sink, int part, const Datum *values, const bool *nulls)
{
    ByteBuffer row = {0};
    for (uint32 c = 0; c < sink->encoder->model->column_count; c++) {
        int at = sink->encoder->readers[c].position;
        Form_pg_attribute column = TupleDescAttr(sink->row_type, at);
        Datum value =
            column->attlen == -1 && !nulls[at] ? PointerGetDatum(PG_DETOAST_DATUM_PACKED(values[at])) : values[at];
        char *end = buffer_extend(&row, datumEstimateSpace(value, nulls[at], column->attbyval, column->attlen));
        datumSerialize(value, nulls[at], column->attbyval, column->attlen, &end);
    }
    return join_message(&(TrainingNews){part}, sizeof(TrainingNews), row.data, row.size);
}

/* Returns its part if it is to be withheld, else -1. A ranking group counts as one row. */
static int record_row(TrainingSink *sink, const RawRow *row)
{
    const ColumnReader *group = sink->labels.readers[ROLE_GROUP];
    uint64 identity = group ? hash_mix(row_key(row, group->number, 0, group->words) + HASH_STEP) : row_hash(row);
    sink->news.fingerprint += row_hash(row);
    row_set_add(&sink->seen, identity);
    return sink->plan.fitted_bytes ? withheld_part(&sink->fitted, sink->fitted_bound, identity) : -1;
}

static bytea *add_row(void *state, const Datum *values, const bool *nulls)
{
    TrainingSink *sink = state;
    Encoder *encoder = sink->encoder;
    if (!row_is_used(&sink->labels, values, nulls, &sink->news.counts))
        return NULL;
    if (encoder->unknown_lengths && encoder_learn_lengths(encoder, values, nulls))
        send_block(sink);
    RawRow row = encoder_encode(encoder, values, nulls);
    check_labels(&sink->labels, &row, nulls);
    int part = sink->plan.records_rows ? record_row(sink, &row) : -1;
    if (part >= 0)
        return withhold(sink, part, values, nulls);
    while (!encoder_append(encoder, &sink->writer, &row))
        send_block(sink);
    sink->news.counts.sent++;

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
    sink->news.bound = sink->seen.bound;
    sink->news.member_count = sink->seen.count;
    return join_message(&sink->news, sizeof sink->news, row_set_members(&sink->seen),
                        sink->seen.count * sizeof(uint64));
}

const Sink TRAINING_SINK = {begin, add_row, drain};
