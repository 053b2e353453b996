/* It goes straight to the tables, which is fast and works in parallel workers. */
#include "pg/registry/registry.h"

#include "access/detoast.h"
#include "access/genam.h"
#include "access/heapam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_collation.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/smgr.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

/* Attribute numbers in gbm_registry and gbm_versions, whose keys come first. */
enum {
    REGISTRY_NAME = 1,
    REGISTRY_OWNER,
    REGISTRY_LIVE_VERSION,
    REGISTRY_IS_PUBLIC,
    REGISTRY_USERS,
    VERSIONS_MODEL = 3
};

Oid registry_table(Oid function, const char *name)
{
    Oid table = get_relname_relid(name, get_func_namespace(function));
    if (!OidIsValid(table))
        elog(ERROR, "pg_gbm's table %s is missing", name);
    return table;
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
    Relation table = table_open(registry_table(function, table_name), AccessShareLock);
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

static bool is_granted(Row row)
{
    if (DatumGetBool(row_value(row, REGISTRY_IS_PUBLIC)))
        return true;
    ArrayType *users = DatumGetArrayTypeP(row_value(row, REGISTRY_USERS));
    for (int i = 0; i < ArrayGetNItems(ARR_NDIM(users), ARR_DIMS(users)); i++)
        if (has_privs_of_role(GetUserId(), ((const Oid *)ARR_DATA_PTR(users))[i]))
            return true;
    return false;
}

static Standing standing_of(Row row)
{
    if (!row.tuple)
        return (Standing){};
    Oid owner = DatumGetObjectId(row_value(row, REGISTRY_OWNER));
    bool is_owned = has_privs_of_role(GetUserId(), owner);
    return (Standing){true,
                      is_owned,
                      is_owned || is_granted(row),
                      owner,
                      {RelationGetRelid(row.table), row.tuple->t_self, HeapTupleHeaderGetRawXmin(row.tuple->t_data),
                       DatumGetInt32(row_value(row, REGISTRY_LIVE_VERSION))}};
}

Standing registry_standing(Oid function, const text *name)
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

void fail_no_model(const char *name)
{
    ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT), errmsg("model \"%s\" does not exist", name),
            errhint("The view gbm_models lists the models that you may use."));
}

void fail_no_version(const char *name, int32 version)
{
    ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT), errmsg("model \"%s\" has no version %d", name, version),
            errhint("The view gbm_models lists its versions."));
}

Datum registry_fetch(Oid function, const text *name, int64 version, RegistryMark *mark)
{
    Standing standing = registry_standing(function, name);
    if (!standing.is_usable)
        fail_no_model(text_to_cstring(name));
    if (version == LIVE_VERSION && standing.mark.live_version == 0)
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("model \"%s\" has no live version", text_to_cstring(name)),
                errhint("Call gbm_promote, or pass one of its versions as gbm_model(name, version)."));
    int32 number = version == LIVE_VERSION ? standing.mark.live_version : (int32)version;
    Datum model = read_model(function, name, number);
    if (!model)
        fail_no_version(text_to_cstring(name), number);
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
        holds = now.is_usable && now.mark.writer == mark->writer && now.mark.live_version == mark->live_version &&
                DatumGetBool(DirectFunctionCall2Coll(texteq, C_COLLATION_OID, row_value(row, REGISTRY_NAME),
                                                     PointerGetDatum(name)));
        ReleaseBuffer(buffer);
    }
    close_row(row);
    return holds;
}

size_t registry_model_size(Oid function, const text *name)
{
    Standing standing = registry_standing(function, name);
    Datum model = standing.is_usable ? read_model(function, name, standing.mark.live_version) : (Datum)0;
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
