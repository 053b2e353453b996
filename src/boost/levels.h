/* Exact counts of each column's categories, classes or sparse features, in bounded memory. */
#pragma once

#include "boost/log.h"

/* A column with up to so many levels keeps them all. A larger one keeps those seen twice, up to MAX_LEVELS. */
#define ALWAYS_KEPT_LEVELS 1024

typedef struct NamedLevel {
    Key key;
    uint64_t rows;
    double order;
    char *name;
} NamedLevel;

typedef struct ColumnLevels {
    uint64_t distinct, rows; /* before any level was left out */
    ByteBuffer kept;         /* NamedLevels, by order and then by name */
} ColumnLevels;

/* Merges a log of LevelRecords. Returns a ColumnLevels per column. */
ColumnLevels *count_levels(Store *store, const Log *records, uint32_t column_count);
