/* gbm_predict_batch. */
#include "pg/batch.h"

#include "catalog/pg_type.h"
#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

enum { RESULT_KEY, RESULT_PREDICTION, RESULT_LABEL, RESULT_OUTPUTS, RESULT_COLUMNS };

typedef struct Emitter {
    const ReturnSetInfo *result;
    LoadedModel *loaded;
    ArrayType *outputs;
} Emitter;

static void emit_row(void *argument, Datum key, bool is_null)
{
    const Emitter *emitter = argument;
    const Model *model = emitter->loaded->model;
    const double *outputs = (double *)ARR_DATA_PTR(emitter->outputs);
    Datum values[RESULT_COLUMNS] = {key, Float8GetDatum(outputs[0]), 0, PointerGetDatum(emitter->outputs)};
    bool nulls[RESULT_COLUMNS] = {is_null, model->output_count > 1, model->class_count == 0, false};
    if (model->class_count)
        values[RESULT_LABEL] = PointerGetDatum(class_label(emitter->loaded, model_likeliest_class(model, outputs)));
    tuplestore_putvalues(emitter->result->setResult, emitter->result->setDesc, values, nulls);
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

PG_FUNCTION_INFO_V1(gbm_predict_batch);
Datum gbm_predict_batch(PG_FUNCTION_ARGS)
{
    InitMaterializedSRF(fcinfo, 0);
    if (PG_ARGISNULL(0))
        return (Datum)0;
    BatchRequest request = batch_request(fcinfo);
    Emitter emitter = {(ReturnSetInfo *)fcinfo->resultinfo, request.loaded,
                       new_output_array(request.loaded->model)};
    const char *key_name = required_text_argument(fcinfo, 2, "key_column");
    request.key = require_column(request.source.columns, key_name, "the key");
    request.key_type = TupleDescAttr(emitter.result->setDesc, RESULT_KEY)->atttypid;
    check_key_type(key_name, TupleDescAttr(request.source.columns, request.key)->atttypid, request.key_type);
    request.outputs = (double *)ARR_DATA_PTR(emitter.outputs);
    request.take_row = emit_row;
    request.argument = &emitter;
    batch_run(&request);
    return (Datum)0;
}
