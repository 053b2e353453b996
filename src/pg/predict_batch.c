/* gbm_predict_batch. */
#include "pg/batch.h"

#include "funcapi.h"

enum { RESULT_KEY, RESULT_PREDICTION, RESULT_LABEL, RESULT_OUTPUTS, RESULT_COLUMNS };

typedef struct Emitter {
    FunctionCallInfo fcinfo;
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
    put_row(emitter->fcinfo, values, nulls);
}

PG_FUNCTION_INFO_V1(gbm_predict_batch);
Datum gbm_predict_batch(PG_FUNCTION_ARGS)
{
    InitMaterializedSRF(fcinfo, 0);
    if (PG_ARGISNULL(0))
        return (Datum)0;
    BatchRequest request = batch_request(fcinfo);
    Emitter emitter = {fcinfo, request.loaded, new_float8_array(request.loaded->model->output_count)};
    batch_take_key(&request, fcinfo);
    request.outputs = (double *)ARR_DATA_PTR(emitter.outputs);
    request.take_row = emit_row;
    request.argument = &emitter;
    batch_run(&request);
    return (Datum)0;
}
