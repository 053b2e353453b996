/* The functions that score one row. They run in the backend and never start the engine. */
#include "pg/scoring/predict.h"

#include "catalog/pg_type.h"
#include "common/shortest_dec.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/json.h"

#include "pg/scoring/input.h"

void check_answer(const Model *model, Answer answer)
{
    if (answer == ANSWER_CLASS || answer == ANSWER_PROBABILITIES)
        require_classes(model);
    if (answer == ANSWER_PREDICTION && model->output_count > 1)
        ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
                errmsg("the model has %u outputs, and gbm_predict returns one", model->output_count),
                errhint("Use gbm_classify, gbm_probabilities or gbm_outputs."));
}

static Datum probabilities_as_json(LoadedModel *loaded)
{
    const double *outputs = loaded->outputs;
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

Datum make_answer(LoadedModel *loaded, Answer answer, const int64 *sums, double offset)
{
    const Model *model = loaded->model;
    scorer_margins(model, &loaded->scorer, sums, offset, loaded->outputs);
    if (answer != ANSWER_MARGINS)
        model_apply_link(model, loaded->outputs);
    if (answer == ANSWER_PREDICTION)
        return Float8GetDatum(loaded->outputs[0]);
    if (answer == ANSWER_CLASS)
        return datumCopy(PointerGetDatum(class_label(loaded, model_likeliest_class(model, loaded->outputs))), false,
                         -1);
    if (answer == ANSWER_PROBABILITIES)
        return probabilities_as_json(loaded);
    ArrayType *array = new_float8_array(model->output_count);
    memcpy(ARR_DATA_PTR(array), loaded->outputs, model->output_count * sizeof(double));
    return PointerGetDatum(array);
}

static Datum score_input(FunctionCallInfo fcinfo, Answer answer)
{
    LoadedModel *loaded = cached_model_argument(fcinfo);
    check_answer(loaded->model, answer);
    const Encoder *encoder;
    RawRow row = encode_input(loaded, get_fn_expr_argtype(fcinfo->flinfo, 1), PG_GETARG_DATUM(1), &encoder);
    scorer_sum_row(&loaded->scorer, &row, loaded->codes, loaded->sums);
    return make_answer(loaded, answer, loaded->sums, encoder_margin_offset(encoder, &row));
}

PG_FUNCTION_INFO_V1(gbm_predict);
Datum gbm_predict(PG_FUNCTION_ARGS)
{
    return score_input(fcinfo, ANSWER_PREDICTION);
}

PG_FUNCTION_INFO_V1(gbm_classify);
Datum gbm_classify(PG_FUNCTION_ARGS)
{
    return score_input(fcinfo, ANSWER_CLASS);
}

PG_FUNCTION_INFO_V1(gbm_probabilities);
Datum gbm_probabilities(PG_FUNCTION_ARGS)
{
    return score_input(fcinfo, ANSWER_PROBABILITIES);
}

PG_FUNCTION_INFO_V1(gbm_outputs);
Datum gbm_outputs(PG_FUNCTION_ARGS)
{
    return score_input(fcinfo, PG_GETARG_BOOL(2) ? ANSWER_MARGINS : ANSWER_OUTPUTS);
}
