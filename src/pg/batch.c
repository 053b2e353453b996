#include "pg/batch.h"

#include "optimizer/optimizer.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"

#include "pg/scan.h"
#include "pg/scoring_sink.h"

/* With so many steps down trees for each process, the GPU is faster even if its context has to start first. */
#define GPU_STEPS_PER_PROCESS 2e8

/* A step down a tree on the CPU, in units of cpu_operator_cost. */
#define STEP_COST 0.3

typedef struct BatchScoring {
    BatchRequest request;
    ScoringPlan plan;
    int *selected;
    JobSettings settings;
    int processes;
    bool is_key_by_value;
} BatchScoring;

static double steps_per_row(const Scorer *scorer)
{
    double steps = 0;
    for (uint32 t = 0; t < scorer->tree_count; t++)
        steps += scorer->trees[t].depth;
    return steps;
}

static ByteBuffer start_job(void *argument, double estimated_rows)
{
    BatchScoring *scoring = argument;
    double steps = estimated_rows * steps_per_row(&scoring->request.loaded->scorer) / scoring->processes;
    if (gbm_device == DEVICE_CUDA || (gbm_device == DEVICE_AUTO && steps > GPU_STEPS_PER_PROCESS)) {
        ByteBuffer model = {.data = VARDATA(scoring->request.sealed),
                            .size = VARSIZE(scoring->request.sealed) - VARHDRSZ};
        EngineJob job = {.progress_file = -1};
        scoring->plan.uses_gpu =
            engine_start_on_gpu(REQUEST_SCORE, (DeviceChoice){gbm_device, 0}, &scoring->settings, &model, &job);
        scoring->plan.ticket = job.ticket;
    }
    ByteBuffer plan = {0};
    buffer_append(&plan, &scoring->plan, sizeof scoring->plan);
    buffer_append(&plan, scoring->selected, scoring->plan.columns * sizeof(int));
    buffer_append(&plan, scoring->request.sealed, VARSIZE(scoring->request.sealed));
    return plan;
}

static void take_message(void *argument, const char *message)
{
    const BatchScoring *scoring = argument;
    const BatchRequest *request = &scoring->request;
    uint32 rows;
    memcpy(&rows, message, sizeof rows);
    size_t row_bytes = request->loaded->model->output_count * sizeof(double);
    const char *next = message + sizeof rows;
    char *keys = (char *)next + rows * row_bytes;
    for (uint32 r = 0; r < rows; r++, next += row_bytes) {
        bool is_null;
        Datum key = datumRestore(&keys, &is_null);
        memcpy(request->outputs, next, row_bytes);
        request->take_row(request->argument, key, is_null);
        if (!scoring->is_key_by_value && !is_null)
            pfree(DatumGetPointer(key));
    }
}

BatchRequest batch_request(FunctionCallInfo fcinfo)
{
    BatchRequest request = {.sealed = pg_detoast_datum(model_argument(fcinfo))};
    request.loaded = model_load(request.sealed);
    request.outputs = request.loaded->outputs;
    request.source = source_describe(required_text_argument(fcinfo, 1, "source"));
    return request;
}

static void score_source(void *argument)
{
    const BatchRequest *request = argument;
    const Model *model = request->loaded->model;
    BatchScoring scoring = {*request,
                            {.columns = (int)model->column_count, .key_type = request->key_type},
                            match_columns(model, request->source.columns),
                            job_settings(0)};
    scoring.is_key_by_value = get_typbyval(request->key_type);
    SourceScan scan = {.source = &request->source,
                       .columns = list_make1_int(request->key),
                       .sink = SINK_SCORING,
                       .make_plan = start_job,
                       .receive = take_message,
                       .argument = &scoring};
    encoder_create(model, request->source.columns, scoring.selected,
                   NULL); /* checks the types before any work starts */
    for (uint32 c = 0; c < model->column_count; c++)
        if (scoring.selected[c] != NOT_READ) {
            scan.columns = lappend_int(scan.columns, scoring.selected[c]);
            scoring.selected[c] = list_length(scan.columns) - 1;
        }
    scan.most_processes = scoring.processes = scan_process_limit(scoring.settings.threads);
    scan.row_cost =
        (model->feature_count + steps_per_row(&request->loaded->scorer) * STEP_COST) * cpu_operator_cost;
    scan_run(&scan);
}

void batch_run(const BatchRequest *request)
{
    in_job_memory(score_source, (void *)request);
}
