/* In each scanning process: checks a row's target and weight, encodes it, and streams it to the engine. */
#include "pg/training/training_sink.h"

#include "utils/datum.h"

#include "model/bounds.h"
#include "pg/rows/scan.h"

typedef struct Outlet {
    Stream stream;
    BlockWriter writer;
} Outlet;

typedef struct TrainingSink {
    TrainingPlan plan;
    Encoder *encoder;
    Labels labels;
    ColumnReader *target;
    Outlet outlets[MAX_LOCAL_RANKS];
    TupleDesc row_type;
    RowTally tally;
    RowSet fitted; /* by the version that this job may replace */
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
    if (sink->plan.records_rows)
        sink->tally.seen = row_set_create();
    if (sink->plan.fitted_bytes) {
        const FittedRows *fitted = (const FittedRows *)(plan->data + sizeof sink->plan);
        sink->fitted = row_set_unpack(fitted);
        sink->fitted_bound = fitted->bound;
    }
    sink->encoder = encoder_create(model, row_type, positions, dictionary_create());
    sink->labels = labels_open(sink->encoder, sink->plan.objective);
    sink->target = sink->labels.readers[ROLE_TARGET];
    for (int i = 0; i < sink->plan.ranks; i++) {
        Outlet *outlet = &sink->outlets[i];
        outlet->stream = stream_open(sink->plan.tickets[i], sink->plan.patience);
        encoder_begin_block(sink->encoder, &outlet->writer, stream_block(&outlet->stream));
    }
    return sink;
}

static void send_block(const TrainingSink *sink, Outlet *outlet)
{
    if (outlet->writer.block->rows)
        stream_send_block(&outlet->stream, block_finish(&outlet->writer));
    if (stream_is_full(&outlet->stream))
        stream_await_block(&outlet->stream);
    encoder_begin_block(sink->encoder, &outlet->writer, stream_block(&outlet->stream));
}

static void send_all_blocks(TrainingSink *sink)
{
    for (int i = 0; i < sink->plan.ranks; i++)
        send_block(sink, &sink->outlets[i]);
}

static void send_levels(TrainingSink *sink)
{
    Text records = dictionary_take(sink->encoder->dictionary);
    if (records.length)
        engine_send(sink->outlets->stream.link, MESSAGE_LEVELS, records.bytes, records.length, -1);
    sink->target->levels = 0;
}

static bytea *withhold(const TrainingSink *sink, int part, const Datum *values, const bool *nulls)
{
    ByteBuffer row = {};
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

/* A ranking group counts as one row: it goes to one rank, and is withheld whole. */
static uint64 row_identity(const TrainingSink *sink, const RawRow *row)
{
    const ColumnReader *group = sink->labels.readers[ROLE_GROUP];
    return group ? hash_mix(row_key(row, group->number, 0, group->words) + HASH_STEP) : row_hash(row);
}

/* Returns its part if it is to be withheld, else -1. */
static int record_row(TrainingSink *sink, const RawRow *row, uint64 identity)
{
    sink->tally.fingerprint += row_hash(row);
    row_set_add(&sink->tally.seen, identity);
    return sink->plan.fitted_bytes ? withheld_part(&sink->fitted, sink->fitted_bound, identity) : -1;
}

static bytea *add_row(void *state, const Datum *values, const bool *nulls)
{
    TrainingSink *sink = state;
    Encoder *encoder = sink->encoder;
    if (!row_is_used(&sink->labels, values, nulls, &sink->tally.counts))
        return NULL;
    if (encoder->unknown_lengths && encoder_learn_lengths(encoder, values, nulls))
        send_all_blocks(sink);
    RawRow row = encoder_encode(encoder, values, nulls);
    check_labels(&sink->labels, &row, nulls);
    uint64 identity = row_identity(sink, &row);
    int part = sink->plan.records_rows ? record_row(sink, &row, identity) : -1;
    if (part >= 0)
        return withhold(sink, part, values, nulls);
    Outlet *outlet = &sink->outlets[(identity & UINT32_MAX) * sink->plan.ranks >> 32];
    while (!encoder_append(encoder, &outlet->writer, &row))
        send_block(sink, outlet);
    sink->tally.counts.sent++;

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
    send_all_blocks(sink);
    send_levels(sink);
    for (int i = 0; i < sink->plan.ranks; i++)
        stream_end(&sink->outlets[i].stream);
    return tally_pack(&sink->tally);
}

const Sink TRAINING_SINK = {begin, add_row, drain};

bytea *tally_pack(RowTally *tally)
{
    TrainingNews news = {-1, tally->seen.count, tally->counts, tally->seen.bound, tally->fingerprint};
    return join_message(&news, sizeof news, row_set_members(&tally->seen), tally->seen.count * sizeof(uint64));
}

void tally_add(RowTally *tally, const char *message, size_t size)
{
    TrainingNews news = {};
    memcpy(&news, message, Min(size, sizeof news));
    if (size != sizeof news + news.member_count * sizeof(uint64))
        ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION), errmsg("a count of rows is malformed"));
    tally->counts.sent += news.counts.sent;
    tally->counts.without_target += news.counts.without_target;
    tally->counts.without_weight += news.counts.without_weight;
    tally->fingerprint += news.fingerprint;
    row_set_lower_bound(&tally->seen, news.bound);
    for (uint64 i = 0, member; tally->seen.slots && i < news.member_count; i++) {
        memcpy(&member, message + sizeof news + i * sizeof member, sizeof member);
        row_set_add(&tally->seen, member);
    }
}
