/* Reads go straight to the tables, which is fast and works in parallel workers. Writes go through SPI. */
#include "pg/registry.h"

#include <math.h>

#include "access/detoast.h"
#include "access/genam.h"
#include "access/heapam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/smgr.h"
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
enum { REGISTRY_NAME = 1, REGISTRY_OWNER = 2, REGISTRY_LIVE_VERSION = 3, VERSIONS_MODEL = 3 };

static Relation open_table(Oid function, const char *name)
{
    Oid table = get_relname_relid(name, get_func_namespace(function));
    if (!OidIsValid(table))
        elog(ERROR, "pg_gbm's table %s is missing", name);
    return table_open(table, AccessShareLock);
}

typedef struct Row {
    HeapTuple tuple; /* NULL if there is none */
    Relation table;  /* open until close_row */
} Row;

static Row open_row(Oid function, const char *table_name, const text *name, const int32 *version)
{
    ScanKeyData keys[2];
    ScanKeyInit(&keys[0], 1, BTEqualStrategyNumber, F_TEXTEQ, PointerGetDatum(name));
    ScanKeyInit(&keys[1], 2, BTEqualStrategyNumber, F_INT4EQ, Int32GetDatum(version ? *version : 0));
    Relation table = open_table(function, table_name);
    Oid index = get_relname_relid(psprintf("%s_pkey", table_name), RelationGetNamespace(table));
    SysScanDesc scan =
        systable_beginscan(table, index, OidIsValid(index), GetActiveSnapshot(), version ? 2 : 1, keys);
    Row row = {heap_copytuple(systable_getnext(scan)), table};
    systable_endscan(scan);
    return row;
}

static void close_row(Row row)
{
    table_close(row.table, NoLock);
}

/* A NULL comes back as 0. */
static Datum row_value(Row row, AttrNumber attribute)
{
    bool is_null;
    Datum value = heap_getattr(row.tuple, attribute, RelationGetDescr(row.table), &is_null);
    return is_null ? (Datum)0 : value;
}

typedef struct Standing {
    bool exists, is_owned;
    RegistryMark mark;
} Standing;

static Standing standing_of(Row row)
{
    if (!row.tuple)
        return (Standing){0};
    return (Standing){true,
                      has_privs_of_role(GetUserId(), DatumGetObjectId(row_value(row, REGISTRY_OWNER))),
                      {RelationGetRelid(row.table), row.tuple->t_self, HeapTupleHeaderGetRawXmin(row.tuple->t_data),
                       DatumGetInt32(row_value(row, REGISTRY_LIVE_VERSION))}};
}

static Standing read_standing(Oid function, const text *name)
{
    Row row = open_row(function, "gbm_registry", name, NULL);
    Standing standing = standing_of(row);
    close_row(row);
    return standing;
}

/* 0 if there is no such version. */
static Datum read_model(Oid function, const text *name, int32 version)
{
    Row row = open_row(function, "gbm_versions", name, &version);
    Datum model = row.tuple ? row_value(row, VERSIONS_MODEL) : (Datum)0;
    close_row(row);
    return model;
}

Datum registry_fetch(Oid function, const text *name, int64 version, RegistryMark *mark)
{
    Standing standing = read_standing(function, name);
    /* Another role's model is reported like one that does not exist. */
    if (!standing.is_owned)
        ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
                errmsg("model \"%s\" does not exist", text_to_cstring(name)),
                errhint("The view gbm_models lists the models that you may use."));
    if (version == LIVE_VERSION && standing.mark.live_version == 0)
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("model \"%s\" has no live version", text_to_cstring(name)),
                errhint("Pass one of its versions as gbm_model(name, version)."));
    int32 number = version == LIVE_VERSION ? standing.mark.live_version : (int32)version;
    Datum model = read_model(function, name, number);
    if (!model)
        ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
                errmsg("model \"%s\" has no version %d", text_to_cstring(name), number),
                errhint("The view gbm_models lists its versions."));
    if (mark)
        *mark = standing.mark;
    return model;
}

/* The remembered size spares a system call. It can be too small but not too large, since truncation clears it. */
static bool has_block(Relation table, BlockNumber block)
{
    BlockNumber remembered = RelationGetSmgr(table)->smgr_cached_nblocks[MAIN_FORKNUM];
    return (remembered != InvalidBlockNumber && block < remembered) || block < RelationGetNumberOfBlocks(table);
}

bool registry_mark_holds(const RegistryMark *mark, const text *name)
{
    HeapTupleData tuple = {.t_self = mark->place};
    Row row = {&tuple, try_table_open(mark->table, AccessShareLock)};
    if (!row.table)
        return false;
    Buffer buffer;
    /* VACUUM may have shortened the table, or moved another row to that place. */
    bool holds = row.table->rd_tableam == GetHeapamTableAmRoutine() &&
                 has_block(row.table, ItemPointerGetBlockNumber(&tuple.t_self)) &&
                 heap_fetch(row.table, GetActiveSnapshot(), &tuple, &buffer, false);
    if (holds) {
        Standing now = standing_of(row);
        holds = now.is_owned && now.mark.writer == mark->writer && now.mark.live_version == mark->live_version &&
                DatumGetBool(DirectFunctionCall2Coll(texteq, C_COLLATION_OID, row_value(row, REGISTRY_NAME),
                                                     PointerGetDatum(name)));
        ReleaseBuffer(buffer);
    }
    close_row(row);
    return holds;
}

size_t registry_model_size(Oid function, const text *name)
{
    Standing standing = read_standing(function, name);
    Datum model = standing.is_owned ? read_model(function, name, standing.mark.live_version) : (Datum)0;
    return model ? toast_raw_datum_size(model) : 0;
}

PG_FUNCTION_INFO_V1(gbm_model);
Datum gbm_model(PG_FUNCTION_ARGS)
{
    if (PG_ARGISNULL(0))
        PG_RETURN_NULL();
    return registry_fetch(fcinfo->flinfo->fn_oid, PG_GETARG_TEXT_PP(0),
                          PG_ARGISNULL(1) ? LIVE_VERSION : PG_GETARG_INT32(1), NULL);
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
    Standing standing = read_standing(function, cstring_to_text(name));
    if (standing.exists && !standing.is_owned)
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
