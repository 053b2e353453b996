/* Reads go straight to the tables, which is fast and works in parallel workers. Writes go through SPI. */
#include "pg/registry.h"

#include <math.h>

#include "access/detoast.h"
#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "pg/engine_client.h"
#include "pg/model_bytes.h"

#define MAX_NAME_BYTES 255

/* Attribute numbers in gbm_registry and gbm_versions, whose keys come first. */
enum { REGISTRY_OWNER = 2, REGISTRY_LIVE_VERSION = 3, VERSIONS_MODEL = 3 };

static Relation open_table(Oid function, const char *name)
{
    Oid table = get_relname_relid(name, get_func_namespace(function));
    if (!OidIsValid(table))
        elog(ERROR, "pg_gbm's table %s is missing", name);
    return table_open(table, AccessShareLock);
}

/* Copies two attributes of the row with this key. A NULL comes back as 0. Returns false if there is no such row. */
static bool read_row(Oid function, const char *table_name, const text *name, const int32 *version,
                     const AttrNumber attributes[2], Datum values[2])
{
    ScanKeyData keys[2];
    ScanKeyInit(&keys[0], 1, BTEqualStrategyNumber, F_TEXTEQ, PointerGetDatum(name));
    ScanKeyInit(&keys[1], 2, BTEqualStrategyNumber, F_INT4EQ, Int32GetDatum(version ? *version : 0));
    Relation table = open_table(function, table_name);
    Oid index = get_relname_relid(psprintf("%s_pkey", table_name), RelationGetNamespace(table));
    SysScanDesc scan =
        systable_beginscan(table, index, OidIsValid(index), GetActiveSnapshot(), version ? 2 : 1, keys);
    HeapTuple row = systable_getnext(scan);
    bool exists = HeapTupleIsValid(row);
    for (int i = 0; exists && i < 2 && attributes[i]; i++) {
        Form_pg_attribute column = TupleDescAttr(RelationGetDescr(table), attributes[i] - 1);
        bool is_null;
        Datum value = heap_getattr(row, attributes[i], RelationGetDescr(table), &is_null);
        values[i] = is_null ? (Datum)0 : datumCopy(value, column->attbyval, column->attlen);
    }
    systable_endscan(scan);
    table_close(table, NoLock);
    return exists;
}

/* Returns false if the name is free. */
static bool read_registry(Oid function, const text *name, bool *is_owned, int32 *live_version)
{
    Datum values[2];
    if (!read_row(function, "gbm_registry", name, NULL, (AttrNumber[]){REGISTRY_OWNER, REGISTRY_LIVE_VERSION},
                  values))
        return false;
    *is_owned = has_privs_of_role(GetUserId(), DatumGetObjectId(values[0]));
    *live_version = DatumGetInt32(values[1]);
    return true;
}

Datum registry_fetch(Oid function, const text *name, int64 version)
{
    bool is_owned = false;
    int32 number;
    /* Another role's model is reported like one that does not exist. */
    if (!read_registry(function, name, &is_owned, &number) || !is_owned)
        ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
                errmsg("model \"%s\" does not exist", text_to_cstring(name)),
                errhint("The view gbm_models lists the models that you may use."));
    if (version == LIVE_VERSION && number == 0)
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("model \"%s\" has no live version", text_to_cstring(name)),
                errhint("Pass one of its versions as gbm_model(name, version)."));
    number = version == LIVE_VERSION ? number : (int32)version;
    Datum values[2];
    if (!read_row(function, "gbm_versions", name, &number, (AttrNumber[]){VERSIONS_MODEL, 0}, values))
        ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
                errmsg("model \"%s\" has no version %d", text_to_cstring(name), number),
                errhint("The view gbm_models lists its versions."));
    return values[0];
}

size_t registry_model_size(Oid function, const text *name)
{
    bool is_owned = false;
    int32 number;
    Datum values[2];
    bool exists = read_registry(function, name, &is_owned, &number) && is_owned &&
                  read_row(function, "gbm_versions", name, &number, (AttrNumber[]){VERSIONS_MODEL, 0}, values);
    return exists ? toast_raw_datum_size(values[0]) : 0;
}

PG_FUNCTION_INFO_V1(gbm_model);
Datum gbm_model(PG_FUNCTION_ARGS)
{
    if (PG_ARGISNULL(0))
        PG_RETURN_NULL();
    return registry_fetch(fcinfo->flinfo->fn_oid, PG_GETARG_TEXT_PP(0),
                          PG_ARGISNULL(1) ? LIVE_VERSION : PG_GETARG_INT32(1));
}

static void __attribute__((noreturn)) fail_name_taken(const char *name)
{
    ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
            errmsg("the model name \"%s\" belongs to another role", name),
            errhint("Model names are unique in a database. Choose another."));
}

void registry_check_name(Oid function, const char *name)
{
    if (name[0] == '\0' || strlen(name) > MAX_NAME_BYTES)
        ereport(ERROR, errcode(ERRCODE_INVALID_NAME),
                errmsg("a model's name must have 1 to %d bytes", MAX_NAME_BYTES));
    bool is_owned;
    int32 live_version;
    if (read_registry(function, cstring_to_text(name), &is_owned, &live_version) && !is_owned)
        fail_name_taken(name);
}

typedef struct Parameters {
    int count;
    Oid types[20];
    Datum values[20];
    char nulls[20];
} Parameters;

static void add_parameter(Parameters *parameters, Oid type, Datum value, bool is_null)
{
    parameters->types[parameters->count] = type;
    parameters->values[parameters->count] = value;
    parameters->nulls[parameters->count++] = is_null ? 'n' : ' ';
}

static void add_text(Parameters *parameters, const char *text)
{
    add_parameter(parameters, TEXTOID, text ? CStringGetTextDatum(text) : (Datum)0, !text);
}

static Parameters version_parameters(const Version *version)
{
    const Model *model = model_open(version->model);
    Origin origin = version->origin ? *version->origin : (Origin){0};
    Timing timing = version->timing ? *version->timing : (Timing){0};
    Parameters parameters = {0};
    add_text(&parameters, version->name);
    add_parameter(&parameters, OIDOID, ObjectIdGetDatum(GetUserId()), false);
    add_parameter(&parameters, BOOLOID, BoolGetDatum(version->is_promoted), false);
    add_parameter(&parameters, BYTEAOID, PointerGetDatum(version->model), false);
    add_text(&parameters, from_utf8(model->objective));
    add_parameter(&parameters, INT8OID, Int64GetDatum((int64)model->rows), false);
    add_parameter(&parameters, INT4OID, Int32GetDatum((int32)model->feature_count), false);
    add_parameter(&parameters, INT4OID, Int32GetDatum((int32)model->tree_count), false);
    add_text(&parameters, version->timing ? device_name(timing.gpu) : NULL);
    add_parameter(&parameters, FLOAT8OID, Float8GetDatum(timing.read_seconds), !version->timing);
    add_parameter(&parameters, FLOAT8OID, Float8GetDatum(timing.boost_seconds), !version->timing);
    add_parameter(&parameters, FLOAT8OID, Float8GetDatum(timing.seconds), !version->timing);
    add_text(&parameters, origin.source);
    add_text(&parameters, origin.target);
    add_parameter(&parameters, JSONBOID, PointerGetDatum(origin.options), !origin.options);
    const Curve *curve = model_score_curve(model);
    double score = curve ? curve->values[model->rounds - 1] : NAN;
    add_text(&parameters, model->curve_count ? from_utf8(model->curves[model->curve_count - 1].metric) : NULL);
    add_parameter(&parameters, FLOAT8OID, Float8GetDatum(score), isnan(score));
    return parameters;
}

/* The update locks the name's row, so two trainings under one name get two versions. */
static const char STORE_SQL[] =
    "WITH entry AS ("
    "  INSERT INTO %1$s.gbm_registry AS r (name, owner, live_version, last_version)"
    "  VALUES ($1, $2::%1$s.gbm_role, CASE WHEN $3 THEN 1 END, 1)"
    "  ON CONFLICT (name) DO UPDATE SET last_version = r.last_version + 1,"
    "    live_version = CASE WHEN $3 THEN r.last_version + 1 ELSE r.live_version END"
    "  WHERE pg_has_role($2, r.owner::oid, 'USAGE')"
    "  RETURNING last_version)"
    "INSERT INTO %1$s.gbm_versions (name, version, model, outcome, objective, rows, features, trees, device,"
    "  read_seconds, boost_seconds, seconds, source, target, options, metric, score)"
    "SELECT $1, last_version, $4, CASE WHEN $3 THEN 'promoted' ELSE 'stored' END, $5, $6, $7, $8, $9, $10, $11, "
    "$12,"
    "  $13, $14, $15, $16, $17 FROM entry "
    "RETURNING ROW(name, version, outcome, objective, rows, features, trees, metric, score, device, read_seconds,"
    "  boost_seconds, seconds)::%1$s.gbm_summary";

Datum registry_store(Oid function, const Version *version)
{
    Parameters parameters = version_parameters(version);
    Relation table = open_table(function, "gbm_registry");
    Oid table_owner = table->rd_rel->relowner, user;
    char *query = psprintf(STORE_SQL, quote_identifier(get_namespace_name(RelationGetNamespace(table))));
    table_close(table, NoLock);

    /* An error restores the user and the path by itself. */
    int security, settings = NewGUCNestLevel();
    GetUserIdAndSecContext(&user, &security);
    SetUserIdAndSecContext(table_owner, security | SECURITY_LOCAL_USERID_CHANGE | SECURITY_RESTRICTED_OPERATION);
    set_config_option("search_path", "pg_catalog, pg_temp", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0,
                      false);
    SPI_connect();
    SPI_execute_with_args(query, parameters.count, parameters.types, parameters.values, parameters.nulls, false, 0);
    if (SPI_processed != 1)
        fail_name_taken(version->name);
    bool is_null;
    Datum summary =
        SPI_datumTransfer(SPI_getbinval(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1, &is_null), false, -1);
    SPI_finish();
    AtEOXact_GUC(true, settings);
    SetUserIdAndSecContext(user, security);
    return summary;
}

/* gbm_role: a role's OID that is dumped as its name. An unknown name restores as nobody, where regrole would fail.
 */

PG_FUNCTION_INFO_V1(gbm_role_in);
Datum gbm_role_in(PG_FUNCTION_ARGS)
{
    PG_RETURN_OID(get_role_oid(PG_GETARG_CSTRING(0), true));
}

PG_FUNCTION_INFO_V1(gbm_role_out);
Datum gbm_role_out(PG_FUNCTION_ARGS)
{
    char *name = GetUserNameFromId(PG_GETARG_OID(0), true);
    PG_RETURN_CSTRING(name ? name : pstrdup(""));
}
