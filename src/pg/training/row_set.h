/*
 * A bounded record of which rows a version was trained on: all their hashes up to a bound. The bound halves
 * whenever too many pass it, so it ends the same in whatever order and processes they came.
 */
#pragma once

#include "pg/module.h"

typedef struct RowSet {
    uint64 bound, *slots, *spare;
    uint32 count;
} RowSet;

RowSet row_set_create(void);
void row_set_insert(RowSet *set, uint64 hash);
void row_set_lower_bound(RowSet *set, uint64 bound);

static inline void row_set_add(RowSet *set, uint64 hash)
{
    if (hash <= set->bound)
        row_set_insert(set, hash);
}

/* Returns set->count hashes. They last until the set changes. */
const uint64 *row_set_members(RowSet *set);

/* As gbm_versions stores it, in a bytea. */
typedef struct FittedRows {
    int32 varlena_header;
    uint32 count;
    uint64 columns;     /* a hash of what the rows' hashes were made from */
    uint64 fingerprint; /* the sum of all those hashes */
    uint64 bound;
    uint32 members[FLEXIBLE_ARRAY_MEMBER]; /* their low halves */
} FittedRows;

FittedRows *row_set_pack(RowSet *set, uint64 columns, uint64 fingerprint);

/* Which part of a comparison a row belongs to, or -1 if the version may have seen it or it is not needed. */
#define COMPARED_PARTS 8
RowSet row_set_unpack(const FittedRows *fitted);
int withheld_part(const RowSet *unpacked, uint64 bound, uint64 hash);
