/* gbm_fit, gbm_train, gbm_tune and gbm_save. */
#include "pg/registry/versions.h"

#include <math.h>

#include "utils/builtins.h"

#include "pg/model_bytes.h"

static Origin origin_from(FunctionCallInfo fcinfo, int first)
{
    return (Origin){required_text_argument(fcinfo, first, "source"),
                    required_text_argument(fcinfo, first + 1, "target"),
                    PG_ARGISNULL(first + 2) ? NULL : PG_GETARG_JSONB_P(first + 2)};
}

static TrainingCall call_from(FunctionCallInfo fcinfo, const char *name, const Origin *origin)
{
    TrainingCall call = training_call(fcinfo->flinfo->fn_oid, name, origin->target, origin->options);
    call.source = source_describe(origin->source);
    return call;
}

/* Checks all that could keep a model from being stored, before any time goes into it. */
static Version new_version(FunctionCallInfo fcinfo, int promote_argument)
{
    Version version = {.name = required_text_argument(fcinfo, 0, "name"), .skill = NAN};
    require_argument(fcinfo, promote_argument, "promote");
    version.outcome = PG_GETARG_BOOL(promote_argument) ? "promoted" : "stored";
    check_name_is_free(fcinfo->flinfo->fn_oid, version.name);
    return version;
}

static Datum store(FunctionCallInfo fcinfo, const Version *version)
{
    Oid function = fcinfo->flinfo->fn_oid;
    return version_summary(function, version->name, store_version(function, version), version->outcome);
}

PG_FUNCTION_INFO_V1(gbm_fit);
Datum gbm_fit(PG_FUNCTION_ARGS)
{
    Origin origin = origin_from(fcinfo, 0);
    TrainingCall call = call_from(fcinfo, NULL, &origin);
    run_training(&call);
    PG_RETURN_BYTEA_P(call.result);
}

/* Retraining keeps what tuning found, instead of tuning again. */
static Jsonb *with_tuned_settings(Jsonb *given, const TrainingCall *call)
{
    Datum used = DirectFunctionCall1(jsonb_in, CStringGetDatum(from_utf8(model_open(call->result)->options)));
    StringInfoData json;
    initStringInfo(&json);
    appendStringInfoChar(&json, '{');
    for (Tunable t = 0; t < TUNABLE_COUNT; t++)
        if (is_chosen(&call->recipe.options, t))
            appendStringInfo(&json, "%s\"%s\":%s", json.len > 1 ? "," : "", TUNABLES[t].name,
                             TextDatumGetCString(DirectFunctionCall2(jsonb_object_field_text, used,
                                                                     CStringGetTextDatum(TUNABLES[t].name))));
    appendStringInfoChar(&json, '}');
    Datum tuned = DirectFunctionCall1(jsonb_in, CStringGetDatum(json.data));
    return DatumGetJsonbP(given ? DirectFunctionCall2(jsonb_concat, JsonbPGetDatum(given), tuned) : tuned);
}

static Datum train_and_store(FunctionCallInfo fcinfo, uint32 trials, int promote_argument)
{
    Version version = new_version(fcinfo, promote_argument);
    Origin origin = origin_from(fcinfo, 1);
    TrainingCall call = call_from(fcinfo, version.name, &origin);
    call.recipe.options.trials = trials;
    origin_pin(&origin, &call.source);
    run_training(&call);
    if (trials)
        origin.options = with_tuned_settings(origin.options, &call);
    version.model = call.result;
    version.origin = &origin;
    version.training = &call;
    return store(fcinfo, &version);
}

PG_FUNCTION_INFO_V1(gbm_train);
Datum gbm_train(PG_FUNCTION_ARGS)
{
    return train_and_store(fcinfo, 0, 4);
}

PG_FUNCTION_INFO_V1(gbm_tune);
Datum gbm_tune(PG_FUNCTION_ARGS)
{
    return train_and_store(fcinfo, count_argument(fcinfo, 4, "trials", 1, MAX_TRIALS), 5);
}

PG_FUNCTION_INFO_V1(gbm_save);
Datum gbm_save(PG_FUNCTION_ARGS)
{
    Version version = new_version(fcinfo, 2);
    require_argument(fcinfo, 1, "model");
    version.model = PG_GETARG_BYTEA_P(1);
    return store(fcinfo, &version);
}
