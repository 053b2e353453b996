/* In each scanning process: checks a row's target and weight, encodes it, and streams it to the engine. */
#include "pg/training_sink.h"

#include <math.h>

#include "model/bounds.h"
#include "pg/encoder.h"
#include "pg/scan.h"

typedef struct TrainingSink {
    TrainingPlan plan;
    Encoder *encoder;
    ColumnReader *target, *weight;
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
    int weight = model_find_role(model, ROLE_WEIGHT);
    sink->target = &sink->encoder->readers[model_find_role(model, ROLE_TARGET)];
    sink->weight = weight < 0 ? NULL : &sink->encoder->readers[weight];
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

static void __attribute__((noreturn))
fail_value(ColumnReader *reader, const char *part, Datum value, bool is_null, const char *expected)
{
    Text spelling = is_null ? (Text){"NULL", 4} : value_spelling(&reader->value, value);
    ereport(
        ERROR, errcode(is_null ? ERRCODE_NULL_VALUE_NOT_ALLOWED : ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
        errmsg("%s column \"%s\" holds %.*s", part, reader->name, (int)Min(spelling.length, 100), spelling.bytes),
        errdetail("A %s must be %s.", part, expected),
        errhint("Mend such rows, or leave them out with a WHERE clause."));
}

/* NaN for a value that is missing. */
static double number_in(ColumnReader *reader, const Datum *values, const bool *nulls)
{
    Key key = nulls[reader->position] ? KEY_MISSING : read_key(&reader->value, values[reader->position]);
    return key == KEY_MISSING ? NAN : number_of_key(reader->value.domain, key);
}

static bool is_row_used(TrainingSink *sink, const Datum *values, const bool *nulls)
{
    ColumnReader *target = sink->target, *weight = sink->weight;
    if (nulls[target->position]) {
        sink->counts.without_target++;
        return false;
    }
    double amount = weight ? number_in(weight, values, nulls) : 1;
    if (!(amount >= 0 && amount <= MAX_MAGNITUDE))
        fail_value(weight, "weight", values[weight->position], nulls[weight->position],
                   "a number from 0 to " CppAsString2(MAX_MAGNITUDE));
    if (amount == 0) {
        sink->counts.without_weight++;
        return false;
    }
    if (target->value.domain <= DOMAIN_FLOAT64 && !(fabs(number_in(target, values, nulls)) <= MAX_MAGNITUDE))
        fail_value(target, "target", values[target->position], false,
                   "finite, and within " CppAsString2(MAX_MAGNITUDE) " of zero");
    return true;
}

static bytea *add_row(void *state, const Datum *values, const bool *nulls)
{
    TrainingSink *sink = state;
    Encoder *encoder = sink->encoder;
    if (!is_row_used(sink, values, nulls))
        return NULL;
    if (encoder->unknown_lengths && encoder_learn_lengths(encoder, values, nulls))
        send_block(sink);
    RawRow row = encoder_encode(encoder, values, nulls);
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
