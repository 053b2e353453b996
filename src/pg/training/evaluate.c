/* gbm_evaluate and gbm_cv. */
#include "pg/training/evaluate.h"

#include <math.h>

#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "pg/model_bytes.h"
#include "pg/scoring/model_cache.h"
#include "pg/training/training_job.h"

/* An evaluation is a training job that starts from the model, holds every row out and learns nothing. */
static TrainingCall evaluation(const bytea *sealed, const Model *model, const Source *source)
{
    TrainingCall call = {.source = *source,
                         .target = from_utf8(model_target(model)->name),
                         .recipe = recipe_parse(NULL),
                         .initial = sealed};
    call.recipe.options.only_evaluates = true;
    call.recipe.options.n_estimators = Max(model->tree_count, 1); /* for the choice of device */
    call.recipe.options.max_depth = 1;
    int weight = model_find_role(model, ROLE_WEIGHT);
    if (weight >= 0 && find_column(source->columns, from_utf8(model->columns[weight].name)) >= 0)
        recipe_give(&call.recipe, "weight", from_utf8(model->columns[weight].name));
    return call;
}

/* NULL if there were no rows. */
static const Model *run_evaluation(TrainingCall *call)
{
    run_training(call);
    return call->result ? model_decode(VARDATA(call->result), VARSIZE(call->result) - VARHDRSZ) : NULL;
}

double evaluate_metric(const bytea *model, const Source *source, Metric metric)
{
    MemoryContext own = AllocSetContextCreate(CurrentMemoryContext, "pg_gbm evaluation", ALLOCSET_DEFAULT_SIZES);
    MemoryContext caller = MemoryContextSwitchTo(own);
    TrainingCall call = evaluation(model, model_open(model), source);
    call.may_be_empty = true;
    call.recipe.options.metrics[call.recipe.options.metric_count++] = metric;
    const Model *result = run_evaluation(&call);
    double value = result ? result->curves->values[0] : NAN;
    MemoryContextSwitchTo(caller);
    MemoryContextDelete(own);
    return value;
}

bool metric_prefers_high(const char *name)
{
    int kind = find_choice(METRIC_NAMES, pnstrdup(name, strcspn(name, "@")));
    return kind >= 0 && METRIC_SPECS[kind].prefers_high;
}

/* Returns NULL for a curve that only serves another. Each curve has a value for each fold. */
static const char *usual_value(const Model *result, const Metric *metrics, uint32 m, uint32 fold, double *value)
{
    const Curve *curves = result->curves;
    *value = curves[m].values[fold];
    if (metrics[m].kind == METRIC_COVERAGE)
        return psprintf("coverage@%s", from_utf8(result->outputs[metrics[m].at]));
    if (metrics[m].kind != METRIC_SQUARED_DEVIATION)
        return metrics[m].kind == METRIC_DEVIATION ? NULL : curves[m].metric;
    uint32 rmse = 0;
    while (metrics[rmse].kind != METRIC_RMSE)
        rmse++;
    double variance = *value - curves[m - 1].values[fold] * curves[m - 1].values[fold],
           error = curves[rmse].values[fold];
    *value = variance > *value * 1e-6 ? 1 - error * error / variance : NAN;
    return "r2";
}

/* Each metric's mean and standard deviation, over the folds where it is defined. */
static void put_usual_metrics(FunctionCallInfo fcinfo, const Model *result)
{
    Options usual;
    list_usual_metrics(&usual, find_choice(OBJECTIVE_NAMES, result->objective), result->output_count);
    for (uint32 m = 0; m < usual.metric_count; m++) {
        double count = 0, mean = 0, squares = 0, value;
        const char *name = NULL;
        for (uint32 fold = 0; fold < result->curves[m].rounds; fold++) {
            name = usual_value(result, usual.metrics, m, fold, &value);
            if (!isnan(value)) {
                squares += (value - mean) * (value - mean) * count / (count + 1);
                mean += (value - mean) / ++count;
            }
        }
        if (name)
            put_row(fcinfo,
                    (Datum[]){CStringGetTextDatum(name), Float8GetDatum(mean),
                              Float8GetDatum(sqrt(squares / Max(count - 1, 1)))},
                    (bool[]){false, count < 1, count < 2});
    }
}

PG_FUNCTION_INFO_V1(gbm_evaluate);
Datum gbm_evaluate(PG_FUNCTION_ARGS)
{
    InitMaterializedSRF(fcinfo, 0);
    if (PG_ARGISNULL(0))
        return (Datum)0;
    const bytea *sealed = model_argument(fcinfo);
    const Model *model = model_open(sealed);
    Source source = source_describe(required_text_argument(fcinfo, 1, "source"));
    TrainingCall call = evaluation(sealed, model, &source);
    list_usual_metrics(&call.recipe.options, Max(find_choice(OBJECTIVE_NAMES, model->objective), 0),
                       model->output_count);
    put_usual_metrics(fcinfo, run_evaluation(&call));
    return (Datum)0;
}

PG_FUNCTION_INFO_V1(gbm_cv);
Datum gbm_cv(PG_FUNCTION_ARGS)
{
    InitMaterializedSRF(fcinfo, 0);
    TrainingCall call = training_call(fcinfo->flinfo->fn_oid, NULL, required_text_argument(fcinfo, 1, "target"),
                                      PG_ARGISNULL(2) ? NULL : PG_GETARG_JSONB_P(2));
    call.recipe.options.folds = count_argument(fcinfo, 3, "folds", 2, MAX_FOLDS);
    call.source = source_describe(required_text_argument(fcinfo, 0, "source"));
    put_usual_metrics(fcinfo, run_evaluation(&call));
    return (Datum)0;
}
