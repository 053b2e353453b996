/* The `source` argument: a relation or one read-only query, checked and described but not yet run. */
#pragma once

#include "pg/module.h"

#include "access/tupdesc.h"
#include "nodes/parsenodes.h"
#include "utils/queryenvironment.h"

typedef struct Source {
    char *from_item; /* SQL that can follow FROM */
    TupleDesc columns;
    Query *query;                /* SELECT * from it, with views expanded */
    EphemeralNamedRelation rows; /* that from_item reads from memory, or NULL */
} Source;

Source source_describe(const char *text);

/* The position of the column with exactly this name, or -1. Two such columns are an error. */
int find_column(TupleDesc columns, const char *name);

/* The same, but absence is an error too. `purpose` says who wants the column, as in "the target". */
int require_column(TupleDesc columns, const char *name, const char *purpose);
[[noreturn]] void fail_absent_column(const char *name, const char *purpose, const char *similar);
bool differ_only_in_case(const char *a, const char *b);

static inline const char *column_name(TupleDesc columns, int position)
{
    return NameStr(TupleDescAttr(columns, position)->attname);
}
