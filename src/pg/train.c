/* gbm_fit, gbm_train and gbm_save. */
#include "pg/training_job.h"

#include "miscadmin.h"
#include "utils/builtins.h"

static TrainingCall train(FunctionCallInfo fcinfo, const char *name, const Origin *origin)
{
    TrainingCall call = {name, origin->source, origin->target, recipe_parse(origin->options)};
    const JsonbValue *initial = recipe_value(&call.recipe, "init_model");
    if (initial)
        call.initial = DatumGetByteaP(registry_fetch(
            fcinfo->flinfo->fn_oid, cstring_to_text(option_string("init_model", initial)), LIVE_VERSION, NULL));
    run_training(&call);
    return call;
}

static Origin origin_from(FunctionCallInfo fcinfo, int first)
{
    return (Origin){required_text_argument(fcinfo, first, "source"),
                    required_text_argument(fcinfo, first + 1, "target"),
                    PG_ARGISNULL(first + 2) ? NULL : PG_GETARG_JSONB_P(first + 2)};
}

/* Checks all that could keep a model from being stored, before any time goes into it. */
static Version new_version(FunctionCallInfo fcinfo, const char *function, int promote_argument)
{
    Version version = {.name = required_text_argument(fcinfo, 0, "name")};
    require_argument(fcinfo, promote_argument, "promote");
    version.is_promoted = PG_GETARG_BOOL(promote_argument);
    PreventCommandIfReadOnly(function);
    registry_check_name(fcinfo->flinfo->fn_oid, version.name);
    return version;
}

PG_FUNCTION_INFO_V1(gbm_fit);
Datum gbm_fit(PG_FUNCTION_ARGS)
{
    Origin origin = origin_from(fcinfo, 0);
    PG_RETURN_BYTEA_P(train(fcinfo, NULL, &origin).result);
}

PG_FUNCTION_INFO_V1(gbm_train);
Datum gbm_train(PG_FUNCTION_ARGS)
{
    Version version = new_version(fcinfo, "gbm_train()", 4);
    Origin origin = origin_from(fcinfo, 1);
    TrainingCall call = train(fcinfo, version.name, &origin);
    version.model = call.result;
    version.origin = &origin;
    version.timing = &call.timing;
    return registry_store(fcinfo->flinfo->fn_oid, &version);
}

PG_FUNCTION_INFO_V1(gbm_save);
Datum gbm_save(PG_FUNCTION_ARGS)
{
    Version version = new_version(fcinfo, "gbm_save()", 2);
    require_argument(fcinfo, 1, "model");
    version.model = PG_GETARG_BYTEA_P(1);
    return registry_store(fcinfo->flinfo->fn_oid, &version);
}
