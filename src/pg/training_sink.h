/* What the leader and the scanning processes of a training job tell each other. */
#pragma once

#include "pg/labels.h"
#include "pg/row_set.h"
#include "pg/stream.h"

/* After it come the FittedRows to withhold new rows from, if any, and the model with the columns to read. */
typedef struct TrainingPlan {
    Ticket ticket;
    size_t dictionary_limit, fitted_bytes;
    Objective objective;
    bool records_rows;
} TrainingPlan;

/*
 * Each message starts with this. A withheld row's columns follow, from datumSerialize. A process's last message has
 * no part; its counts are followed by the members of its RowSet.
 */
typedef struct TrainingNews {
    int part;
    uint32 member_count;
    RowCounts counts;
    uint64 bound, fingerprint;
} TrainingNews;
