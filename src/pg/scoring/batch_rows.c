#include "pg/scoring/batch_rows.h"

#include "catalog/pg_type.h"
#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "pg/scoring/block_scoring.h"

enum { KEY, PREDICTION, LABEL, ARRAY, OUTPUT = PREDICTION, BASE = LABEL };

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

BatchRows *batch_rows_open(FunctionCallInfo fcinfo, Oid key_type, bool explains)
{
    BatchRows *rows = palloc0(sizeof *rows);
    BatchRequest *request = &rows->request;
    *request = batch_request(fcinfo);
    const Model *model = request->loaded->model;
    const char *name = required_text_argument(fcinfo, 2, "key_column");
    request->key = require_column(request->source.columns, name, "the key");
    request->key_type = key_type;
    request->explains = explains;
    check_key_type(name, TupleDescAttr(request->source.columns, request->key)->atttypid, key_type);

    rows->array = new_float8_array(explains ? contributions_per_output(model) : model->output_count);
    rows->values[ARRAY] = PointerGetDatum(rows->array);
    rows->nulls[PREDICTION] = !explains && model->output_count > 1;
    rows->nulls[LABEL] = !explains && model->class_count == 0;
    rows->output_names = GBM_NEW(Datum, model->output_count);
    for (uint32 k = 0; explains && k < model->output_count; k++)
        rows->output_names[k] = CStringGetTextDatum(from_utf8(model->outputs[k]));
    return rows;
}

bool batch_rows_next(BatchRows *rows)
{
    LoadedModel *loaded = rows->request.loaded;
    if (rows->next_output == 0 && !batch_cursor_next(&rows->cursor))
        return false;
    size_t bytes = ARR_DIMS(rows->array)[0] * sizeof(double);
    const double *numbers =
        memcpy(ARR_DATA_PTR(rows->array), rows->cursor.values + rows->next_output * bytes, bytes);
    rows->values[KEY] = rows->cursor.key.value;
    rows->nulls[KEY] = rows->cursor.key.isnull;
    if (rows->request.explains) {
        rows->values[OUTPUT] = rows->output_names[rows->next_output];
        rows->values[BASE] = Float8GetDatum(model_shap_bases(loaded)[rows->next_output]);
        rows->next_output = (rows->next_output + 1) % loaded->model->output_count;
    } else {
        rows->values[PREDICTION] = Float8GetDatum(numbers[0]);
        if (!rows->nulls[LABEL])
            rows->values[LABEL] =
                PointerGetDatum(class_label(loaded, model_likeliest_class(loaded->model, numbers)));
    }
    return true;
}

typedef struct Emitter {
    FunctionCallInfo fcinfo;
    BatchRows *rows;
} Emitter;

static void emit_rows(void *argument, const bytea *message)
{
    const Emitter *emitter = argument;
    batch_cursor_open(&emitter->rows->cursor, &emitter->rows->request, message);
    while (batch_rows_next(emitter->rows))
        put_row(emitter->fcinfo, emitter->rows->values, emitter->rows->nulls);
}

static Datum return_rows(FunctionCallInfo fcinfo, bool explains)
{
    InitMaterializedSRF(fcinfo, 0);
    if (!PG_ARGISNULL(0)) {
        Oid key_type = TupleDescAttr(((ReturnSetInfo *)fcinfo->resultinfo)->setDesc, KEY)->atttypid;
        Emitter emitter = {fcinfo, batch_rows_open(fcinfo, key_type, explains)};
        batch_run(&emitter.rows->request, emit_rows, &emitter);
    }
    return (Datum)0;
}

PG_FUNCTION_INFO_V1(gbm_predict_batch);
Datum gbm_predict_batch(PG_FUNCTION_ARGS)
{
    return return_rows(fcinfo, false);
}

PG_FUNCTION_INFO_V1(gbm_explain_batch);
Datum gbm_explain_batch(PG_FUNCTION_ARGS)
{
    return return_rows(fcinfo, true);
}
