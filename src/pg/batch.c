#include "pg/batch.h"

#include "catalog/pg_type.h"
#include "nodes/execnodes.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"

#include "pg/block_scoring.h"
#include "pg/scan.h"
#include "pg/scoring_sink.h"

typedef struct BatchScoring {
    BatchRequest request;
    ScoringPlan plan;
    int *selected;
    int processes;
    bool is_key_by_value;
} BatchScoring;

static ByteBuffer start_job(void *argument, double estimated_rows)
{
    BatchScoring *scoring = argument;
    const BatchRequest *request = &scoring->request;
    EngineJob job;
    scoring->plan.uses_gpu = start_gpu_scoring(
        request->sealed, request->explains,
        estimated_rows * work_per_row(request->loaded, request->explains) / scoring->processes, &job);
    scoring->plan.ticket = job.ticket;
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
    size_t row_bytes = values_per_row(request->loaded->model, request->explains) * sizeof(double);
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

/* A key is passed on as it is, so its Datum must already be one of the type to return. */
static void check_key_type(const char *name, Oid column_type, Oid key_type)
{
    Oid base = getBaseType(column_type);
    bool is_widened =
        (base == INT2OID && key_type == INT4OID) || ((base == INT2OID || base == INT4OID) && key_type == INT8OID);
    if (!is_widened && column_type != key_type && base != key_type && !(base == VARCHAROID && key_type == TEXTOID))
        ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
                errmsg("key column \"%s\" has type %s, not %s", name, format_type_be(column_type),
                       format_type_be(key_type)),
                errhint("Pass NULL::%s as the fourth argument.", format_type_be(column_type)));
}

void batch_take_key(BatchRequest *request, FunctionCallInfo fcinfo)
{
    const char *name = required_text_argument(fcinfo, 2, "key_column");
    request->key = require_column(request->source.columns, name, "the key");
    request->key_type = TupleDescAttr(((ReturnSetInfo *)fcinfo->resultinfo)->setDesc, 0)->atttypid;
    check_key_type(name, TupleDescAttr(request->source.columns, request->key)->atttypid, request->key_type);
}

static void score_source(void *argument)
{
    const BatchRequest *request = argument;
    const Model *model = request->loaded->model;
    BatchScoring scoring = {
        *request,
        {.columns = (int)model->column_count, .key_type = request->key_type, .explains = request->explains},
        match_columns(model, request->source.columns)};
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
    scan.most_processes = scoring.processes = scan_process_limit(gbm_thread_limit());
    scan.row_cost = row_cost(request->loaded, request->explains);
    scan_run(&scan);
}

void batch_run(const BatchRequest *request)
{
    in_job_memory(score_source, (void *)request);
}
