/* gbm_evaluate, gbm_cv, gbm_confusion and gbm_history. */
#include "pg/evaluate.h"

#include <math.h>

#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "model/bounds.h"
#include "pg/batch.h"
#include "pg/model_bytes.h"
#include "pg/training_job.h"

static const Column *target_of(const Model *model)
{
    int target = model_find_role(model, ROLE_TARGET);
    if (target < 0)
        model_damaged("it has no target");
    return &model->columns[target];
}

/* An evaluation is a training job that starts from the model, holds every row out and learns nothing. */
static TrainingCall evaluation(const bytea *sealed, const Model *model, const Source *source)
{
    TrainingCall call = {.source = *source,
                         .target = from_utf8(target_of(model)->name),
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

typedef struct Confusion {
    const BatchRequest *request;
    BatchCursor cursor;
    ValueReader reader;
    HTAB *actuals;
    List *in_order;
    MemoryContext context, row_memory;
} Confusion;

typedef struct Actual {
    Key key;
    text *name;
    int64 *rows; /* by predicted class */
} Actual;

static void count_row(Confusion *confusion, Datum value)
{
    const Model *model = confusion->request->loaded->model;
    const double *outputs =
        memcpy(confusion->request->loaded->outputs, confusion->cursor.values, confusion->cursor.row_bytes);
    MemoryContextReset(confusion->row_memory);
    MemoryContext caller = MemoryContextSwitchTo(confusion->row_memory);
    Key key = read_key(&confusion->reader, value);
    bool is_known;
    Actual *actual = hash_search(confusion->actuals, &key, HASH_ENTER, &is_known);
    if (!is_known) {
        if (list_length(confusion->in_order) >= 2 * MAX_CLASSES)
            gbm_fail(SQLSTATE_PROGRAM_LIMIT, NULL, TOO_MANY_CLASSES_MESSAGE, target_of(model)->name, MAX_CLASSES);
        Text spelling = value_spelling(&confusion->reader, value);
        MemoryContextSwitchTo(confusion->context);
        actual->name = cstring_to_text(from_utf8(pnstrdup(spelling.bytes, spelling.length)));
        actual->rows = GBM_NEW(int64, model->class_count);
        confusion->in_order = lappend(confusion->in_order, actual);
    }
    actual->rows[model_likeliest_class(model, outputs)]++;
    MemoryContextSwitchTo(caller);
}

static void count_rows(void *argument, const bytea *message)
{
    Confusion *confusion = argument;
    batch_cursor_open(&confusion->cursor, confusion->request, message);
    while (batch_cursor_next(&confusion->cursor))
        if (!confusion->cursor.key.isnull)
            count_row(confusion, confusion->cursor.key.value);
}

static int compare_actuals(const ListCell *a, const ListCell *b)
{
    return strcmp(text_to_cstring(((Actual *)lfirst(a))->name), text_to_cstring(((Actual *)lfirst(b))->name));
}

PG_FUNCTION_INFO_V1(gbm_confusion);
Datum gbm_confusion(PG_FUNCTION_ARGS)
{
    InitMaterializedSRF(fcinfo, 0);
    if (PG_ARGISNULL(0))
        return (Datum)0;
    BatchRequest request = batch_request(fcinfo);
    const Model *model = request.loaded->model;
    require_classes(model);
    HASHCTL layout = {.keysize = sizeof(Key), .entrysize = sizeof(Actual), .hcxt = CurrentMemoryContext};
    Confusion confusion = {
        .request = &request,
        .actuals = hash_create("pg_gbm confusion", 16, &layout, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT),
        .context = CurrentMemoryContext,
        .row_memory = AllocSetContextCreate(CurrentMemoryContext, "pg_gbm row", ALLOCSET_SMALL_SIZES)};
    const char *target = from_utf8(target_of(model)->name);
    request.key = require_column(request.source.columns, target, "the model");
    request.key_type = TupleDescAttr(request.source.columns, request.key)->atttypid;
    SqlType type = sql_type(request.key_type);
    Column column = {.role = ROLE_TARGET};
    if (!describe_column(&type, &column) || column.shape != SHAPE_SCALAR)
        ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
                errmsg("target column \"%s\" has type %s, which cannot hold classes", target,
                       format_type_be(request.key_type)));
    reader_init(&confusion.reader, &type, &column, NAN);
    batch_run(&request, count_rows, &confusion);

    list_sort(confusion.in_order, compare_actuals);
    ListCell *cell;
    foreach (cell, confusion.in_order) {
        const Actual *actual = lfirst(cell);
        for (uint32 k = 0; k < model->class_count; k++)
            if (actual->rows[k])
                put_row(fcinfo,
                        (Datum[]){PointerGetDatum(actual->name), PointerGetDatum(class_label(request.loaded, k)),
                                  Int64GetDatum(actual->rows[k])},
                        (bool[]){false, false, false});
    }
    return (Datum)0;
}

PG_FUNCTION_INFO_V1(gbm_history);
Datum gbm_history(PG_FUNCTION_ARGS)
{
    InitMaterializedSRF(fcinfo, 0);
    const Model *model = model_open(model_argument(fcinfo));
    const Curve *end = model->curves + model->curve_count;
    for (uint32 round = 0; model->curve_count && round < model->curves->rounds; round++)
        for (const Curve *curve = model->curves; curve < end; curve++) {
            if (curve->is_held_out || round >= curve->rounds)
                continue;
            bool is_validated = curve + 1 < end && curve[1].is_held_out && round < curve[1].rounds;
            double training = curve->values[round], validation = is_validated ? curve[1].values[round] : NAN;
            put_row(fcinfo,
                    (Datum[]){Int32GetDatum((int32)round + 1), CStringGetTextDatum(from_utf8(curve->metric)),
                              Float8GetDatum(training), Float8GetDatum(validation),
                              BoolGetDatum(round < model->rounds)},
                    (bool[]){false, false, isnan(training), isnan(validation), false});
        }
    return (Datum)0;
}
