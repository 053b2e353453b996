/* The functions that score one row. They run in the backend and never start the engine. */
#include "pg/input.h"

#include "catalog/pg_type.h"
#include "common/shortest_dec.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/json.h"

static const double *score_input(FunctionCallInfo fcinfo, LoadedModel *loaded, bool wants_margins)
{
    double offset;
    RawRow row = encode_input_argument(fcinfo, loaded, &offset);
    scorer_sum_row(&loaded->scorer, &row, loaded->codes, loaded->sums);
    scorer_margins(loaded->model, &loaded->scorer, loaded->sums, offset, loaded->outputs);
    if (!wants_margins)
        model_apply_link(loaded->model, loaded->outputs);
    return loaded->outputs;
}

static LoadedModel *classifier_argument(FunctionCallInfo fcinfo)
{
    LoadedModel *loaded = cached_model_argument(fcinfo);
    require_classes(loaded->model);
    return loaded;
}

PG_FUNCTION_INFO_V1(gbm_predict);
Datum gbm_predict(PG_FUNCTION_ARGS)
{
    LoadedModel *loaded = cached_model_argument(fcinfo);
    if (loaded->model->output_count > 1)
        ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
                errmsg("the model has %u outputs, and gbm_predict returns one", loaded->model->output_count),
                errhint("Use gbm_classify, gbm_probabilities or gbm_outputs."));
    PG_RETURN_FLOAT8(score_input(fcinfo, loaded, false)[0]);
}

PG_FUNCTION_INFO_V1(gbm_classify);
Datum gbm_classify(PG_FUNCTION_ARGS)
{
    LoadedModel *loaded = classifier_argument(fcinfo);
    uint32 likeliest = model_likeliest_class(loaded->model, score_input(fcinfo, loaded, false));
    return datumCopy(PointerGetDatum(class_label(loaded, likeliest)), false, -1);
}

PG_FUNCTION_INFO_V1(gbm_probabilities);
Datum gbm_probabilities(PG_FUNCTION_ARGS)
{
    LoadedModel *loaded = classifier_argument(fcinfo);
    const double *outputs = score_input(fcinfo, loaded, false);
    StringInfoData json;
    initStringInfo(&json);
    for (uint32 k = 0; k < loaded->model->class_count; k++) {
        double probability = loaded->model->link != LINK_SIGMOID ? outputs[k] : k ? outputs[0] : 1 - outputs[0];
        appendStringInfoChar(&json, k ? ',' : '{');
        escape_json(&json, text_to_cstring(class_label(loaded, k)));
        /* A cast to numeric would keep only 15 digits. */
        appendStringInfo(&json, ":%s", double_to_shortest_decimal(probability));
    }
    appendStringInfoChar(&json, '}');
    return DirectFunctionCall1(jsonb_in, CStringGetDatum(json.data));
}

PG_FUNCTION_INFO_V1(gbm_outputs);
Datum gbm_outputs(PG_FUNCTION_ARGS)
{
    LoadedModel *loaded = cached_model_argument(fcinfo);
    const double *outputs = score_input(fcinfo, loaded, PG_GETARG_BOOL(2));
    ArrayType *array = new_output_array(loaded->model);
    memcpy(ARR_DATA_PTR(array), outputs, loaded->model->output_count * sizeof *outputs);
    PG_RETURN_ARRAYTYPE_P(array);
}
