/* Checks a training row's target, weight and other columns that are no features. */
#pragma once

#include "pg/rows/encoder.h"

#include "boost/objectives.h"

typedef struct RowCounts {
    uint64 sent, without_target, without_weight;
} RowCounts;

typedef struct Labels {
    ColumnReader *readers[ROLE_COUNT]; /* NULL where there is none */
    Objective objective;
    bool has_others; /* than the target and the weight */
} Labels;

Labels labels_open(Encoder *encoder, Objective objective);

/* Counts a row with no target or a weight of 0, and returns false for it. */
bool row_is_used(const Labels *labels, const Datum *values, const bool *nulls, RowCounts *counts);
void check_labels(const Labels *labels, const RawRow *row, const bool *nulls);
