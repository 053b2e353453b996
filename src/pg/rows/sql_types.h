/* Which SQL types pg_gbm reads, and what a column of each becomes in a model. */
#pragma once

#include "pg/module.h"

#include "model/model.h"

typedef enum TypeKind {
    TYPE_UNSUPPORTED,
    TYPE_FLOAT4,
    TYPE_FLOAT8,
    TYPE_INT2,
    TYPE_INT4,
    TYPE_INT8,
    TYPE_NUMERIC,
    TYPE_BOOL,
    TYPE_DATE,
    TYPE_TIME,
    TYPE_TIMETZ,
    TYPE_TIMESTAMP,
    TYPE_TIMESTAMPTZ,
    TYPE_INTERVAL,
    TYPE_MONEY,
    TYPE_TEXT,
    TYPE_BPCHAR,
    TYPE_NAME,
    TYPE_CHAR,
    TYPE_CITEXT,
    TYPE_ENUM,
    TYPE_UUID,
    TYPE_JSON,
    TYPE_JSONB,
    TYPE_VECTOR,
    TYPE_HALFVEC,
    TYPE_SPARSEVEC,
    TYPE_KIND_COUNT
} TypeKind;

/* A type with its domains peeled off. For an array, all but `oid` describe the element. */
typedef struct SqlType {
    Oid oid, element;
    TypeKind kind;
    bool is_array;
    int16 length;
    bool is_by_value;
    char alignment;
} SqlType;

SqlType sql_type(Oid oid);

/* Sets a column's type name, shape, domain and length. Returns false for a type that cannot be a feature. */
bool describe_column(const SqlType *type, Column *column);

/* Whether a value of this type means the same as those that the column was trained on. */
bool type_suits_column(const SqlType *type, const Column *column);

static inline bool type_is_vector(const SqlType *type)
{
    return !type->is_array && (type->kind == TYPE_VECTOR || type->kind == TYPE_HALFVEC);
}
