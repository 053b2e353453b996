/* Walks the elements of a SQL array or a pgvector value, and has the layouts of pgvector's types. */
#pragma once

#include "pg/rows/sql_types.h"

#include "utils/array.h"
#include "utils/arrayaccess.h"

/* These are pgvector's disk formats, so pg_gbm reads them without its headers. */
typedef struct DenseVector {
    int32 header;
    int16 dimensions, unused;
    char elements[FLEXIBLE_ARRAY_MEMBER]; /* floats, or halves */
} DenseVector;

typedef struct SparseVector {
    int32 header, dimensions, count, unused;
    int32 indices[FLEXIBLE_ARRAY_MEMBER]; /* from 0; as many floats follow */
} SparseVector;

typedef struct Elements {
    SqlType type; /* of one element */
    uint32 count, next;
    const float *floats; /* set when they are plain floats with no NULL */
    array_iter iterator;
} Elements;

Elements elements_open(const SqlType *type, Datum value);

static inline Datum elements_next(Elements *elements, bool *is_null)
{
    *is_null = false;
    if (elements->floats)
        return Float4GetDatum(elements->floats[elements->next++]);
    return array_iter_next(&elements->iterator, is_null, (int)elements->next++, elements->type.length,
                           elements->type.is_by_value, elements->type.alignment);
}
