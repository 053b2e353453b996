#include "pg/rows/sql_types.h"

#include "access/htup_details.h"
#include "catalog/dependency.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_type.h"
#include "commands/extension.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

/* Types of extensions have no fixed OID, and go by their extension's name and their own. */
static const struct {
    Oid oid;
    Domain domain;
    Shape shape;
    const char *extension, *name;
} KINDS[TYPE_KIND_COUNT] = {
    [TYPE_FLOAT4] = {FLOAT4OID, DOMAIN_FLOAT32},
    [TYPE_FLOAT8] = {FLOAT8OID, DOMAIN_FLOAT64},
    [TYPE_INT2] = {INT2OID, DOMAIN_INT32},
    [TYPE_INT4] = {INT4OID, DOMAIN_INT32},
    [TYPE_INT8] = {INT8OID, DOMAIN_INT64},
    [TYPE_NUMERIC] = {NUMERICOID, DOMAIN_FLOAT64},
    [TYPE_BOOL] = {BOOLOID, DOMAIN_BOOLEAN},
    [TYPE_DATE] = {DATEOID, DOMAIN_DATE},
    [TYPE_TIME] = {TIMEOID, DOMAIN_TIME},
    [TYPE_TIMETZ] = {TIMETZOID, DOMAIN_TIME},
    [TYPE_TIMESTAMP] = {TIMESTAMPOID, DOMAIN_TIMESTAMP},
    [TYPE_TIMESTAMPTZ] = {TIMESTAMPTZOID, DOMAIN_TIMESTAMPTZ},
    [TYPE_INTERVAL] = {INTERVALOID, DOMAIN_INTERVAL},
    [TYPE_MONEY] = {MONEYOID, DOMAIN_MONEY},
    [TYPE_TEXT] = {TEXTOID, DOMAIN_TEXT},
    [TYPE_BPCHAR] = {BPCHAROID, DOMAIN_TEXT},
    [TYPE_NAME] = {NAMEOID, DOMAIN_TEXT},
    [TYPE_CHAR] = {CHAROID, DOMAIN_TEXT},
    [TYPE_CITEXT] = {InvalidOid, DOMAIN_CASELESS_TEXT, SHAPE_SCALAR, "citext", "citext"},
    [TYPE_ENUM] = {InvalidOid, DOMAIN_TEXT},
    [TYPE_UUID] = {UUIDOID, DOMAIN_UUID},
    [TYPE_JSON] = {JSONOID, DOMAIN_FLOAT64, SHAPE_JSON},
    [TYPE_JSONB] = {JSONBOID, DOMAIN_FLOAT64, SHAPE_JSON},
    [TYPE_VECTOR] = {InvalidOid, DOMAIN_FLOAT32, SHAPE_ARRAY, "vector", "vector"},
    [TYPE_HALFVEC] = {InvalidOid, DOMAIN_FLOAT32, SHAPE_ARRAY, "vector", "halfvec"},
    [TYPE_SPARSEVEC] = {InvalidOid, DOMAIN_FLOAT64, SHAPE_SPARSE_VECTOR, "vector", "sparsevec"},
};

static FormData_pg_type type_row(Oid oid)
{
    HeapTuple tuple = SearchSysCache1(TYPEOID, ObjectIdGetDatum(oid));
    if (!HeapTupleIsValid(tuple))
        elog(ERROR, "cache lookup failed for type %u", oid);
    FormData_pg_type row = *(Form_pg_type)GETSTRUCT(tuple);
    ReleaseSysCache(tuple);
    return row;
}

static TypeKind kind_of(const FormData_pg_type *row)
{
    if (row->typtype == TYPTYPE_ENUM)
        return TYPE_ENUM;
    for (TypeKind kind = TYPE_FLOAT4; kind < TYPE_KIND_COUNT; kind++) {
        if (KINDS[kind].oid == (row->oid == VARCHAROID ? TEXTOID : row->oid))
            return kind;
        if (KINDS[kind].name && row->typtype == TYPTYPE_BASE &&
            strcmp(NameStr(row->typname), KINDS[kind].name) == 0) {
            const char *extension = get_extension_name(getExtensionOfObject(TypeRelationId, row->oid));
            return extension && strcmp(extension, KINDS[kind].extension) == 0 ? kind : TYPE_UNSUPPORTED;
        }
    }
    return TYPE_UNSUPPORTED;
}

SqlType sql_type(Oid oid)
{
    Oid base = getBaseType(oid), element = get_element_type(base);
    FormData_pg_type row = type_row(OidIsValid(element) ? getBaseType(element) : base);
    return (SqlType){base, row.oid, kind_of(&row), OidIsValid(element), row.typlen, row.typbyval, row.typalign};
}

/* Without a schema, which would depend on the search path. */
static char *type_name(const SqlType *type)
{
    FormData_pg_type row = type_row(type->element);
    const char *name = row.typnamespace == PG_CATALOG_NAMESPACE ? format_type_be(row.oid) : NameStr(row.typname);
    return to_utf8(psprintf("%s%s", name, type->is_array ? "[]" : ""));
}

bool describe_column(const SqlType *type, Column *column)
{
    column->type_name = type_name(type);
    column->domain = KINDS[type->kind].domain;
    column->shape = KINDS[type->kind].shape;
    if (type->kind == TYPE_UNSUPPORTED || (type->is_array && column->shape != SHAPE_SCALAR))
        return false;
    if (type->is_array && column->domain <= DOMAIN_BOOLEAN)
        column->shape = SHAPE_ARRAY;
    else if (type->is_array && !domain_is_ordered(column->domain))
        column->shape = SHAPE_TAGS;
    else if (type->is_array)
        return false;
    column->length = column->shape == SHAPE_SCALAR;
    column->is_categorical = column->shape == SHAPE_SCALAR && !domain_is_ordered(column->domain);
    return true;
}

bool type_suits_column(const SqlType *type, const Column *column)
{
    Column given = {};
    if (!describe_column(type, &given))
        return false;
    if (column->shape == SHAPE_SPARSE_VECTOR && given.shape == SHAPE_ARRAY)
        return domain_is_number(given.domain);
    if (given.shape != column->shape)
        return false;
    if (domain_is_number(given.domain) ||
        (column->is_imported && given.domain == DOMAIN_BOOLEAN && column->domain != DOMAIN_BOOLEAN))
        return domain_is_number(column->domain);
    if (!domain_is_ordered(given.domain))
        return !domain_is_ordered(column->domain);
    /* Neither of these two has a time zone, so the session's plays no part. */
    if (given.domain == DOMAIN_DATE || given.domain == DOMAIN_TIMESTAMP)
        return column->domain == DOMAIN_DATE || column->domain == DOMAIN_TIMESTAMP;
    return given.domain == column->domain;
}
