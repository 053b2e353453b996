/* gbm_fit, gbm_train and gbm_save. */
#include "pg/module.h"

#include <math.h>

#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "portability/instr_time.h"

#include "utils/builtins.h"
#include "utils/memutils.h"

#include "pg/columns.h"
#include "pg/model_bytes.h"
#include "pg/registry.h"
#include "pg/scan.h"
#include "pg/training_sink.h"

/* With so many cells times rounds, the GPU is faster even if its context has to start first. */
#define GPU_WORK_PER_THREAD 2e8

/* The number of features in an array or a sparse column is unknown before the scan. */
#define ASSUMED_ELEMENTS 100

typedef struct Training {
    Recipe recipe;
    Model *request;
    JobSettings settings;
    int processes;
    EngineJob job;
    RowCounts counts;
} Training;

static double seconds_since(instr_time start)
{
    instr_time now;
    INSTR_TIME_SET_CURRENT(now);
    INSTR_TIME_SUBTRACT(now, start);
    return INSTR_TIME_GET_DOUBLE(now);
}

static double assumed_features(const Model *request)
{
    double count = 0;
    for (uint32 c = 0; c < request->column_count; c++)
        count += request->columns[c].shape == SHAPE_SCALAR ? 1 : ASSUMED_ELEMENTS;
    return count;
}

static ByteBuffer start_job(void *argument, double estimated_rows)
{
    Training *training = argument;
    DeviceChoice device = training->recipe.device;
    double work =
        estimated_rows * assumed_features(training->request) * (double)training->recipe.options.n_estimators;
    bool wants_gpu = device.kind == DEVICE_CUDA ||
                     (device.kind == DEVICE_AUTO && work > GPU_WORK_PER_THREAD * sqrt(training->settings.threads));
    ByteBuffer request = model_encode(training->request), plan = {0};
    if (!wants_gpu || !engine_start_on_gpu(REQUEST_TRAIN, device, &training->settings, &request, &training->job))
        training->job = engine_start_on_cpu(REQUEST_TRAIN, &training->settings, &request);

    size_t share = gbm_memory_limit * KIB / 16 / training->processes;
    *BUFFER_PUSH(&plan, TrainingPlan) = (TrainingPlan){training->job.ticket, Min(share, 64 * MIB)};
    buffer_append(&plan, request.data, request.size);
    return plan;
}

static void add_counts(void *argument, const char *message)
{
    RowCounts *total = &((Training *)argument)->counts, counts;
    memcpy(&counts, message, sizeof counts);
    total->sent += counts.sent;
    total->without_target += counts.without_target;
    total->without_weight += counts.without_weight;
}

static void report_counts(const Training *training, const char *target)
{
    const RowCounts *counts = &training->counts;
    if (counts->sent == 0 && counts->without_weight)
        ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
                errmsg("weight column \"%s\" is 0 in every row",
                       (char *)linitial(recipe_columns(&training->recipe, "weight"))),
                errhint("Rows of weight 0 count as absent, so nothing is left to train on."));
    if (counts->sent == 0)
        ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
                counts->without_target ? errmsg("target column \"%s\" is NULL in every row", target)
                                       : errmsg("the source has no rows"),
                errhint("Training needs at least one row with a target."));
    if (counts->without_target && training->recipe.options.verbosity > 0)
        ereport(NOTICE, errmsg_plural("skipped " UINT64_FORMAT " row in which target column \"%s\" is NULL",
                                      "skipped " UINT64_FORMAT " rows in which target column \"%s\" is NULL",
                                      counts->without_target, counts->without_target, target));
}

static ByteBuffer run_training(const Origin *origin, Timing *timing)
{
    instr_time start;
    INSTR_TIME_SET_CURRENT(start);
    Training training = {.recipe = recipe_parse(origin->options)};
    Source source = source_describe(origin->source);
    SourceScan scan = {.source = &source,
                       .sink = SINK_TRAINING,
                       .make_plan = start_job,
                       .receive = add_counts,
                       .argument = &training};
    training.request = choose_columns(&source, origin->target, &training.recipe, &scan.columns);
    training.settings = job_settings(training.recipe.options.n_jobs);
    training.settings.options = training.recipe.options;
    scan.most_processes = training.processes = scan_process_limit(training.settings.threads);
    scan.row_cost = assumed_features(training.request) * cpu_operator_cost;
    scan_run(&scan);
    report_counts(&training, origin->target);

    engine_send(training.job.link, MESSAGE_FINISH, &training.counts.sent, sizeof training.counts.sent, -1);
    engine_receive(training.job.link, MESSAGE_BINNED);
    timing->gpu = training.job.gpu;
    timing->read_seconds = seconds_since(start);
    ByteBuffer model = engine_receive(training.job.link, MESSAGE_MODEL);
    timing->seconds = seconds_since(start);
    timing->boost_seconds = timing->seconds - timing->read_seconds;
    return model;
}

static bytea *train(const Origin *origin, Timing *timing)
{
    JobMemory memory = job_memory_begin();
    bytea *volatile model = NULL;
    PG_TRY();
    {
        ByteBuffer bytes = run_training(origin, timing);
        MemoryContextSwitchTo(memory.caller);
        model = model_seal(&bytes);
    }
    PG_FINALLY();
    {
        job_memory_end(memory);
    }
    PG_END_TRY();
    return model;
}

static Origin origin_from(FunctionCallInfo fcinfo, int first)
{
    return (Origin){required_text_argument(fcinfo, first, "source"),
                    required_text_argument(fcinfo, first + 1, "target"),
                    PG_ARGISNULL(first + 2) ? NULL : PG_GETARG_JSONB_P(first + 2)};
}

/* Checks all that could keep a model from being stored, before any time goes into it. */
static Version new_version(FunctionCallInfo fcinfo, const char *function, int promote_argument)
{
    Version version = {.name = required_text_argument(fcinfo, 0, "name")};
    require_argument(fcinfo, promote_argument, "promote");
    version.is_promoted = PG_GETARG_BOOL(promote_argument);
    PreventCommandIfReadOnly(function);
    registry_check_name(fcinfo, version.name);
    return version;
}

PG_FUNCTION_INFO_V1(gbm_fit);
Datum gbm_fit(PG_FUNCTION_ARGS)
{
    Origin origin = origin_from(fcinfo, 0);
    Timing timing;
    PG_RETURN_BYTEA_P(train(&origin, &timing));
}

PG_FUNCTION_INFO_V1(gbm_train);
Datum gbm_train(PG_FUNCTION_ARGS)
{
    Version version = new_version(fcinfo, "gbm_train()", 4);
    Origin origin = origin_from(fcinfo, 1);
    Timing timing;
    version.model = train(&origin, &timing);
    version.origin = &origin;
    version.timing = &timing;
    return registry_store(fcinfo, &version);
}

PG_FUNCTION_INFO_V1(gbm_save);
Datum gbm_save(PG_FUNCTION_ARGS)
{
    Version version = new_version(fcinfo, "gbm_save()", 2);
    require_argument(fcinfo, 1, "model");
    version.model = PG_GETARG_BYTEA_P(1);
    return registry_store(fcinfo, &version);
}
