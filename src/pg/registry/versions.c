#include "pg/registry/versions.h"

#include <math.h>

#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"

#include "pg/model_bytes.h"
#include "pg/registry/privileged.h"
#include "pg/registry/schedule.h"

#define MAX_NAME_BYTES 255

[[noreturn]] static void fail_name_taken(const char *name)
{
    ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
            errmsg("the model name \"%s\" belongs to another role", name),
            errhint("Model names are unique in a database. Choose another."));
}

void check_name_is_free(Oid function, const char *name)
{
    PreventCommandIfReadOnly(psprintf("%s()", get_func_name(function)));
    if (name[0] == '\0' || strlen(name) > MAX_NAME_BYTES)
        ereport(ERROR, errcode(ERRCODE_INVALID_NAME),
                errmsg("a model's name must have 1 to %d bytes", MAX_NAME_BYTES));
    Standing standing = registry_standing(function, cstring_to_text(name));
    if (standing.exists && !standing.is_owned)
        fail_name_taken(name);
}

Standing require_owner(Oid function, const char *name)
{
    PreventCommandIfReadOnly(psprintf("%s()", get_func_name(function)));
    Standing standing = registry_standing(function, cstring_to_text(name));
    if (!standing.is_usable)
        fail_no_model(name);
    if (!standing.is_owned)
        ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE), errmsg("must be owner of model \"%s\"", name),
                errhint("A grant lets you use a model, but not change it."));
    return standing;
}

/* It locks no row of another role's. */
static Standing try_lock(Oid function, const char *name)
{
    NullableDatum *row = REGISTRY_SQL(function,
                                      "SELECT owner::oid, live_version FROM @.gbm_registry"
                                      " WHERE name = $1 AND pg_has_role($2, owner::oid, 'USAGE') FOR NO KEY UPDATE",
                                      text_parameter(name), OID_PARAMETER(GetUserId()));
    return row ? (Standing){true,
                            true,
                            true,
                            DatumGetObjectId(row[0].value),
                            {.live_version = DatumGetInt32(row[1].value)}}
               : (Standing){};
}

Standing lock_model(Oid function, const char *name)
{
    PreventCommandIfReadOnly(psprintf("%s()", get_func_name(function)));
    Standing standing = try_lock(function, name);
    if (!standing.is_owned) {
        require_owner(function, name);
        fail_no_model(name);
    }
    return standing;
}

/* Rejected versions are counted apart, so that a run of them cannot push out the good ones. */
static void prune_versions(Oid function, const char *name)
{
    REGISTRY_SQL(
        function,
        "DELETE FROM @.gbm_versions v USING @.gbm_registry r, ("
        "  SELECT version, row_number() OVER (PARTITION BY outcome = 'rejected' ORDER BY version DESC) AS age,"
        "    version = max(version) FILTER (WHERE query IS NOT NULL) OVER () AS has_last_recipe"
        "  FROM @.gbm_versions WHERE name = $1) ranked "
        "WHERE v.name = $1 AND r.name = $1 AND v.version = ranked.version AND age > r.kept_versions"
        "  AND v.version IS DISTINCT FROM r.live_version AND has_last_recipe IS NOT TRUE",
        text_parameter(name));
}

static void insert_version(Oid function, const Version *version, int32 number)
{
    const Model *model = model_open(version->model);
    const Curve *curve = model_score_curve(model);
    Origin origin = version->origin ? *version->origin : (Origin){};
    TrainingCall training = version->training ? *version->training : (TrainingCall){.timing = {NAN, NAN, NAN}};
    REGISTRY_SQL(
        function,
        "INSERT INTO @.gbm_versions (name, version, model, outcome, objective, rows, features, trees, metric,"
        "  score, device, read_seconds, boost_seconds, seconds, source, target, options, query, columns,"
        "  settings, trusted, fitted_rows, skill) "
        "VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19, $20,"
        "  $21::@.gbm_role[], $22, $23)",
        text_parameter(version->name), INT_PARAMETER(number), POINTER_PARAMETER(BYTEAOID, version->model),
        text_parameter(version->outcome), text_parameter(from_utf8(model->objective)),
        INT_PARAMETER((int64)model->rows), INT_PARAMETER(model->feature_count), INT_PARAMETER(model->tree_count),
        text_parameter(model->curve_count ? from_utf8(model->curves[model->curve_count - 1].metric) : NULL),
        float_parameter(curve ? curve->values[model->rounds - 1] : NAN), text_parameter(training.device),
        float_parameter(training.timing.read_seconds), float_parameter(training.timing.boost_seconds),
        float_parameter(training.timing.seconds), text_parameter(origin.source), text_parameter(origin.target),
        POINTER_PARAMETER(JSONBOID, origin.options), text_parameter(origin.query),
        POINTER_PARAMETER(TEXTARRAYOID, training.columns), POINTER_PARAMETER(TEXTARRAYOID, origin.settings),
        POINTER_PARAMETER(OIDARRAYOID, origin.trusted), POINTER_PARAMETER(BYTEAOID, training.fitted_rows),
        float_parameter(version->skill));
}

int32 store_version(Oid function, const Version *version)
{
    Parameter name = text_parameter(version->name);
    REGISTRY_SQL(function,
                 "INSERT INTO @.gbm_registry (name, owner) VALUES ($1, $2::@.gbm_role) ON CONFLICT DO NOTHING",
                 name, OID_PARAMETER(GetUserId()));
    if (!try_lock(function, version->name).is_owned)
        fail_name_taken(version->name);
    NullableDatum *row =
        REGISTRY_SQL(function,
                     "UPDATE @.gbm_registry SET last_version = last_version + 1,"
                     "  live_version = CASE $2 WHEN 'promoted' THEN last_version + 1 ELSE live_version END "
                     "WHERE name = $1 RETURNING last_version",
                     name, text_parameter(version->outcome));
    insert_version(function, version, DatumGetInt32(row->value));
    prune_versions(function, version->name);
    return DatumGetInt32(row->value);
}

Datum version_summary(Oid function, const char *name, int32 version, const char *outcome)
{
    return REGISTRY_SQL(
               function,
               "SELECT ROW($1, version, $3, objective, rows, features, trees, metric, score, device, read_seconds,"
               "  boost_seconds, seconds)::@.gbm_summary "
               "FROM (SELECT) one LEFT JOIN @.gbm_versions ON name = $1 AND version = $2",
               text_parameter(name), INT_PARAMETER(version), text_parameter(outcome))
        ->value;
}

PG_FUNCTION_INFO_V1(gbm_promote);
Datum gbm_promote(PG_FUNCTION_ARGS)
{
    const char *name = required_text_argument(fcinfo, 0, "name");
    require_argument(fcinfo, 1, "version");
    lock_model(fcinfo->flinfo->fn_oid, name);
    if (!REGISTRY_SQL(fcinfo->flinfo->fn_oid,
                      "UPDATE @.gbm_registry r SET live_version = v.version FROM @.gbm_versions v "
                      "WHERE r.name = $1 AND v.name = $1 AND v.version = $2 RETURNING 1",
                      text_parameter(name), INT_PARAMETER(PG_GETARG_INT32(1))))
        fail_no_version(name, PG_GETARG_INT32(1));
    PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(gbm_drop);
Datum gbm_drop(PG_FUNCTION_ARGS)
{
    Oid function = fcinfo->flinfo->fn_oid;
    const char *name = required_text_argument(fcinfo, 0, "name");
    Standing standing = lock_model(function, name);
    if (PG_NARGS() == 1) {
        set_schedule(function, name, NULL, InvalidOid);
        REGISTRY_SQL(function, "DELETE FROM @.gbm_registry WHERE name = $1", text_parameter(name));
        PG_RETURN_VOID();
    }
    require_argument(fcinfo, 1, "version");
    int32 version = PG_GETARG_INT32(1);
    if (version > 0 && version == standing.mark.live_version)
        ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE), errmsg("version %d of model \"%s\" is live", version, name),
                errhint("Promote another version first, or drop the whole model with gbm_drop(name)."));
    if (!REGISTRY_SQL(function, "DELETE FROM @.gbm_versions WHERE name = $1 AND version = $2 RETURNING 1",
                      text_parameter(name), INT_PARAMETER(version)))
        fail_no_version(name, version);
    PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(gbm_keep);
Datum gbm_keep(PG_FUNCTION_ARGS)
{
    const char *name = required_text_argument(fcinfo, 0, "name");
    if (!PG_ARGISNULL(1) && PG_GETARG_INT32(1) < 1)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("argument \"versions\" must be at least 1"),
                errhint("NULL keeps them all."));
    lock_model(fcinfo->flinfo->fn_oid, name);
    REGISTRY_SQL(fcinfo->flinfo->fn_oid, "UPDATE @.gbm_registry SET kept_versions = $2 WHERE name = $1",
                 text_parameter(name), ((Parameter){INT4OID, PG_GETARG_DATUM(1), PG_ARGISNULL(1)}));
    prune_versions(fcinfo->flinfo->fn_oid, name);
    PG_RETURN_VOID();
}

/* Roles that no longer exist leave the list at the same time. */
static Datum set_grant(FunctionCallInfo fcinfo, bool is_granted)
{
    const char *name = required_text_argument(fcinfo, 0, "name");
    require_argument(fcinfo, 1, "role");
    Oid role = get_role_oid_or_public(NameStr(*PG_GETARG_NAME(1)));
    lock_model(fcinfo->flinfo->fn_oid, name);
    REGISTRY_SQL(
        fcinfo->flinfo->fn_oid,
        "UPDATE @.gbm_registry SET is_public = CASE $2 WHEN 0 THEN $3 ELSE is_public END,"
        "  users = ARRAY(SELECT oid FROM pg_roles WHERE CASE oid WHEN $2 THEN $3 ELSE oid = ANY (users::oid[]) END"
        "                ORDER BY oid)::@.gbm_role[] WHERE name = $1",
        text_parameter(name), OID_PARAMETER(role), BOOL_PARAMETER(is_granted));
    PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(gbm_grant);
Datum gbm_grant(PG_FUNCTION_ARGS)
{
    return set_grant(fcinfo, true);
}

PG_FUNCTION_INFO_V1(gbm_revoke);
Datum gbm_revoke(PG_FUNCTION_ARGS)
{
    return set_grant(fcinfo, false);
}
