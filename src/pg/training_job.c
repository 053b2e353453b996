#include "pg/training_job.h"

#include <math.h>

#include "optimizer/optimizer.h"
#include "portability/instr_time.h"

#include "pg/columns.h"
#include "pg/labels.h"
#include "pg/model_bytes.h"
#include "pg/progress.h"
#include "pg/scan.h"
#include "pg/training_sink.h"

/* With so many cells times rounds, the GPU is faster even if its context has to start first. */
#define GPU_WORK_PER_THREAD 2e8

/* The number of features in an array or a sparse column is unknown before the scan. */
#define ASSUMED_ELEMENTS 100
#define ASSUMED_ROUNDS 300

typedef struct Training {
    TrainingCall *call;
    MemoryContext caller;
    Model *request;
    ByteBuffer rules;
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

static void send_attachments(const Training *training)
{
    const TrainingCall *call = training->call;
    EngineLink *link = training->job.link;
    if (training->rules.size)
        engine_send(link, MESSAGE_COLUMN_RULES, training->rules.data, training->rules.size, -1);
    if (call->recipe.class_weights.size)
        engine_send(link, MESSAGE_CLASS_WEIGHTS, call->recipe.class_weights.data, call->recipe.class_weights.size,
                    -1);
    if (call->initial)
        engine_send(link, MESSAGE_INITIAL_MODEL, VARDATA_ANY(call->initial), VARSIZE_ANY_EXHDR(call->initial), -1);
}

static ByteBuffer start_job(void *argument, double estimated_rows)
{
    Training *training = argument;
    DeviceChoice device = training->call->recipe.device;
    double work = estimated_rows * assumed_features(training->request) *
                  (training->settings.options.chooses_rounds ? ASSUMED_ROUNDS
                                                             : (double)training->settings.options.n_estimators);
    bool wants_gpu = device.kind == DEVICE_CUDA ||
                     (device.kind == DEVICE_AUTO && work > GPU_WORK_PER_THREAD * sqrt(training->settings.threads));
    ByteBuffer request = model_encode(training->request), plan = {0};
    training->job.progress_file = progress_open(training->call->name);
    if (!wants_gpu || !engine_start_on_gpu(REQUEST_TRAIN, device, &training->settings, &request, &training->job))
        engine_start_on_cpu(REQUEST_TRAIN, &training->settings, &request, &training->job);
    progress_set_device(training->job.progress_file, training->job.gpu);
    send_attachments(training);

    size_t share = gbm_memory_limit * KIB / 16 / training->processes;
    *BUFFER_PUSH(&plan, TrainingPlan) =
        (TrainingPlan){training->job.ticket, Min(share, 64 * MIB), training->settings.options.objective};
    buffer_append(&plan, request.data, request.size);
    return plan;
}

static void add_counts(void *argument, const bytea *message)
{
    RowCounts *total = &((Training *)argument)->counts, counts;
    memcpy(&counts, VARDATA_ANY(message), sizeof counts);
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
                       (char *)linitial(recipe_columns(&training->call->recipe, "weight"))),
                errhint("Rows of weight 0 count as absent, so nothing is left to train on."));
    if (counts->sent == 0)
        ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
                counts->without_target ? errmsg("target column \"%s\" is NULL in every row", target)
                                       : errmsg("the source has no rows"),
                errhint("Training needs at least one row with a target."));
    if (counts->without_target && training->call->recipe.options.verbosity > 0)
        ereport(NOTICE, errmsg_plural("skipped " UINT64_FORMAT " row in which target column \"%s\" is NULL",
                                      "skipped " UINT64_FORMAT " rows in which target column \"%s\" is NULL",
                                      counts->without_target, counts->without_target, target));
}

static void train(void *argument)
{
    instr_time start;
    INSTR_TIME_SET_CURRENT(start);
    Training *training = argument;
    TrainingCall *call = training->call;
    const Model *initial = call->initial ? model_open(call->initial) : NULL;
    recipe_resolve(&call->recipe, initial);
    Source source = source_describe(call->source);
    SourceScan scan = {.source = &source,
                       .sink = SINK_TRAINING,
                       .make_plan = start_job,
                       .receive = add_counts,
                       .argument = training};
    training->request = choose_columns(&source, call->target, &call->recipe, initial, &scan.columns);
    training->rules = recipe_column_rules(&call->recipe, training->request);
    training->settings = job_settings(call->recipe.options.n_jobs);
    training->settings.options = call->recipe.options;
    scan.most_processes = training->processes = scan_process_limit(training->settings.threads);
    scan.row_cost = assumed_features(training->request) * cpu_operator_cost;
    scan_run(&scan);
    report_counts(training, call->target);

    engine_send(training->job.link, MESSAGE_FINISH, &training->counts.sent, sizeof training->counts.sent, -1);
    engine_receive(training->job.link, MESSAGE_BINNED);
    double read_seconds = seconds_since(start);
    ByteBuffer model = engine_receive(training->job.link, MESSAGE_MODEL);
    double seconds = seconds_since(start);
    call->timing = (Timing){training->job.gpu, read_seconds, seconds - read_seconds, seconds};
    MemoryContextSwitchTo(training->caller);
    call->result = model_seal(&model);
}

void run_training(TrainingCall *call)
{
    in_job_memory(train, &(Training){.call = call, .caller = CurrentMemoryContext});
}
