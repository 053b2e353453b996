/* gbm_predict_batch, in the leader: starts the scan and turns its messages into rows. */
#include "pg/scoring_sink.h"

#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"

#include "pg/model_cache.h"
#include "pg/scan.h"

/* With so many steps down trees for each process, the GPU is faster even if its context has to start first. */
#define GPU_STEPS_PER_PROCESS 2e8

/* A step down a tree on the CPU, in units of cpu_operator_cost. */
#define STEP_COST 0.3

enum { RESULT_KEY, RESULT_PREDICTION, RESULT_LABEL, RESULT_OUTPUTS, RESULT_COLUMNS };

typedef struct BatchScoring {
    const bytea *sealed;
    LoadedModel *loaded;
    ScoringPlan plan;
    int *selected;
    JobSettings settings;
    int processes;
    ReturnSetInfo *result;
    bool is_key_by_value;
    ArrayType *outputs;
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
    double steps = estimated_rows * steps_per_row(&scoring->loaded->scorer) / scoring->processes;
    if (gbm_device == DEVICE_CUDA || (gbm_device == DEVICE_AUTO && steps > GPU_STEPS_PER_PROCESS)) {
        ByteBuffer model = {.data = VARDATA(scoring->sealed), .size = VARSIZE(scoring->sealed) - VARHDRSZ};
        EngineJob job = {0};
        scoring->plan.uses_gpu =
            engine_start_on_gpu(REQUEST_SCORE, (DeviceChoice){gbm_device, 0}, &scoring->settings, &model, &job);
        scoring->plan.ticket = job.ticket;
    }
    ByteBuffer plan = {0};
    buffer_append(&plan, &scoring->plan, sizeof scoring->plan);
    buffer_append(&plan, scoring->selected, scoring->plan.columns * sizeof(int));
    buffer_append(&plan, scoring->sealed, VARSIZE(scoring->sealed));
    return plan;
}

static void emit_rows(void *argument, const char *message)
{
    const BatchScoring *scoring = argument;
    const Model *model = scoring->loaded->model;
    uint32 rows;
    memcpy(&rows, message, sizeof rows);
    size_t row_bytes = model->output_count * sizeof(double);
    const char *next = message + sizeof rows;
    char *keys = (char *)next + rows * row_bytes;
    double *outputs = (double *)ARR_DATA_PTR(scoring->outputs);
    Datum values[RESULT_COLUMNS] = {[RESULT_OUTPUTS] = PointerGetDatum(scoring->outputs)};
    bool nulls[RESULT_COLUMNS] = {
        [RESULT_PREDICTION] = model->output_count > 1, [RESULT_LABEL] = model->class_count == 0};
    for (uint32 r = 0; r < rows; r++, next += row_bytes) {
        memcpy(outputs, next, row_bytes);
        values[RESULT_KEY] = datumRestore(&keys, &nulls[RESULT_KEY]);
        values[RESULT_PREDICTION] = Float8GetDatum(outputs[0]);
        if (model->class_count)
            values[RESULT_LABEL] =
                PointerGetDatum(class_label(scoring->loaded, model_likeliest_class(model, outputs)));
        tuplestore_putvalues(scoring->result->setResult, scoring->result->setDesc, values, nulls);
        if (!scoring->is_key_by_value && !nulls[RESULT_KEY])
            pfree(DatumGetPointer(values[RESULT_KEY]));
    }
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

static void score_source(FunctionCallInfo fcinfo)
{
    BatchScoring scoring = {.sealed = pg_detoast_datum(model_argument(fcinfo)),
                            .result = (ReturnSetInfo *)fcinfo->resultinfo};
    scoring.loaded = model_load(scoring.sealed);
    const Model *model = scoring.loaded->model;
    Source source = source_describe(required_text_argument(fcinfo, 1, "source"));
    const char *key_name = required_text_argument(fcinfo, 2, "key_column");
    int key = require_column(source.columns, key_name, "the key");
    scoring.plan.key_type = TupleDescAttr(scoring.result->setDesc, RESULT_KEY)->atttypid;
    check_key_type(key_name, TupleDescAttr(source.columns, key)->atttypid, scoring.plan.key_type);
    scoring.is_key_by_value = get_typbyval(scoring.plan.key_type);
    scoring.outputs = new_output_array(model);

    SourceScan scan = {.source = &source,
                       .columns = list_make1_int(key),
                       .sink = SINK_SCORING,
                       .make_plan = start_job,
                       .receive = emit_rows,
                       .argument = &scoring};
    scoring.plan.columns = (int)model->column_count;
    scoring.selected = match_columns(model, source.columns);
    encoder_create(model, source.columns, scoring.selected, NULL); /* checks the types before any work starts */
    for (uint32 c = 0; c < model->column_count; c++)
        if (scoring.selected[c] != NOT_READ) {
            scan.columns = lappend_int(scan.columns, scoring.selected[c]);
            scoring.selected[c] = list_length(scan.columns) - 1;
        }
    scoring.settings = job_settings(0);
    scan.most_processes = scoring.processes = scan_process_limit(scoring.settings.threads);
    scan.row_cost = (model->feature_count + steps_per_row(&scoring.loaded->scorer) * STEP_COST) * cpu_operator_cost;
    scan_run(&scan);
}

PG_FUNCTION_INFO_V1(gbm_predict_batch);
Datum gbm_predict_batch(PG_FUNCTION_ARGS)
{
    InitMaterializedSRF(fcinfo, 0);
    if (PG_ARGISNULL(0))
        return (Datum)0;
    JobMemory memory = job_memory_begin();
    PG_TRY();
    {
        score_source(fcinfo);
    }
    PG_FINALLY();
    {
        job_memory_end(memory);
    }
    PG_END_TRY();
    return (Datum)0;
}
