/*
 * gbm_drift: each scanning process counts rows into the bins of the model's profiles, and the leader adds them up.
 */
#include "pg/scoring/batch.h"

#include <math.h>

#include "funcapi.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"

#include "pg/client/engine_client.h"
#include "pg/model_bytes.h"
#include "pg/rows/scan.h"

/* An empty bin would make the index infinite. */
#define LEAST_SHARE 1e-4

typedef struct FeatureTally {
    uint64 bins[PROFILE_BINS], unseen; /* a sparse feature's missing values are not counted, but left over */
} FeatureTally;

typedef struct DriftSink {
    const Model *model;
    Encoder *encoder;
    Coder coder;
    uint64 rows;
    FeatureTally *tallies;
} DriftSink;

static void *begin(const ByteBuffer *plan, TupleDesc row_type, const int *positions)
{
    DriftSink *sink = palloc0(sizeof *sink);
    const Model *model = sink->model = model_open((const bytea *)plan->data);
    sink->encoder = planned_encoder((const bytea *)plan->data, model, row_type, positions);
    sink->coder = coder_build(model->columns, model->features, model->feature_count);
    sink->tallies = GBM_NEW(FeatureTally, model->feature_count);
    return sink;
}

static void count_key(DriftSink *sink, uint32 f, Key key)
{
    const FeatureCoder *coder = &sink->coder.features[f];
    const Profile *profile = &sink->model->features[f].profile;
    uint32 rank = keys_at_most(profile->keys, profile->key_count, key);
    if (coder->is_categorical)
        rank = rank && profile->keys[rank - 1] == key ? rank - 1 : profile->key_count;
    sink->tallies[f].bins[key == KEY_MISSING ? 0 : rank + 1]++;
    sink->tallies[f].unseen += coder->is_categorical && key != KEY_MISSING && !coder_code(&sink->coder, coder, key);
}

static bytea *add_row(void *state, const Datum *values, const bool *nulls)
{
    DriftSink *sink = state;
    RawRow row = encoder_encode(sink->encoder, values, nulls);
    sink->rows++;
    for (uint32 f = 0; f < sink->coder.feature_count; f++) {
        const FeatureCoder *coder = &sink->coder.features[f];
        if (!coder->is_sparse)
            count_key(sink, f, row_key(&row, coder->column, coder->element, coder->words));
    }
    for (const Entry *entry = row.entries; entry < row.entries + row.entry_count; entry++) {
        uint32 f = coder_sparse_feature(&sink->coder, entry->id);
        if (f != NO_FEATURE)
            count_key(sink, f, entry->key);
    }
    return NULL;
}

/* The message has the count of rows, and then the tallies. */
static bytea *drain(void *state)
{
    DriftSink *sink = state;
    if (sink->rows == 0)
        return NULL;
    bytea *message = join_message(&sink->rows, sizeof sink->rows, sink->tallies,
                                  sink->model->feature_count * sizeof(FeatureTally));
    sink->rows = 0;
    return message;
}

const Sink DRIFT_SINK = {begin, add_row, drain};

typedef struct Drift {
    BatchRequest request;
    int *selected;
    uint64 *totals; /* as in a message */
} Drift;

static ByteBuffer make_plan(void *argument, double estimated_rows)
{
    const Drift *drift = argument;
    ByteBuffer plan = {};
    append_model_plan(&plan, &drift->request, drift->selected);
    return plan;
}

static void add_tallies(void *argument, const bytea *message)
{
    for (size_t i = 0; i < VARSIZE_ANY_EXHDR(message) / sizeof(uint64); i++) {
        uint64 count;
        memcpy(&count, VARDATA_ANY(message) + i * sizeof count, sizeof count);
        ((Drift *)argument)->totals[i] += count;
    }
}

static void put_feature(FunctionCallInfo fcinfo, const Model *model, const Feature *feature, FeatureTally tally,
                        uint64 rows)
{
    const Profile *profile = &feature->profile;
    tally.bins[0] = rows;
    for (uint32 bin = 1; bin < PROFILE_BINS; bin++)
        tally.bins[0] -= tally.bins[bin];
    double index = 0, missing = (double)tally.bins[0] / (double)rows;
    for (uint32 bin = 0; bin < profile->key_count + 2; bin++) {
        double now = fmax((double)tally.bins[bin] / (double)rows, LEAST_SHARE),
               then = fmax(profile->shares[bin], LEAST_SHARE);
        index += (now - then) * log(now / then);
    }
    put_row(fcinfo,
            (Datum[]){CStringGetTextDatum(from_utf8(model_feature_name(model, feature))), Float8GetDatum(index),
                      Float8GetDatum(missing), Float8GetDatum(missing - profile->shares[0]),
                      Float8GetDatum((double)tally.unseen / (double)rows)},
            (bool[]){false, false, false, false, !model->columns[feature->column].is_categorical});
}

PG_FUNCTION_INFO_V1(gbm_drift);
Datum gbm_drift(PG_FUNCTION_ARGS)
{
    InitMaterializedSRF(fcinfo, 0);
    if (PG_ARGISNULL(0))
        return (Datum)0;
    Drift drift = {batch_request(fcinfo)};
    const Model *model = drift.request.loaded->model;
    if (model->rows == 0)
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("the model has no profile of its training rows"),
                errhint("Only a model that pg_gbm trained has one."));
    SourceScan scan = {.source = &drift.request.source,
                       .sink = SINK_DRIFT,
                       .most_processes = scan_process_limit(gbm_thread_limit()),
                       .row_cost = model->feature_count * cpu_operator_cost,
                       .make_plan = make_plan,
                       .receive = add_tallies,
                       .argument = &drift};
    drift.selected = select_model_columns(model, scan.source, &scan.columns);
    drift.totals = palloc0(sizeof(uint64) + model->feature_count * sizeof(FeatureTally));
    if (scan.columns)
        scan_run(&scan);
    for (uint32 f = 0; drift.totals[0] && f < model->feature_count; f++)
        put_feature(fcinfo, model, &model->features[f], ((FeatureTally *)(drift.totals + 1))[f], drift.totals[0]);
    return (Datum)0;
}
