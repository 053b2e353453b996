/* What the leader and the scanning processes of a training job tell each other. */
#pragma once

#include "pg/client/stream.h"
#include "pg/training/labels.h"
#include "pg/training/row_set.h"

/* After it come the FittedRows to withhold new rows from, if any, and the model with the columns to read. */
typedef struct TrainingPlan {
    int ranks, patience;
    Ticket tickets[MAX_LOCAL_RANKS];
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

/* What is known of the rows that were read. */
typedef struct RowTally {
    RowCounts counts;
    uint64 fingerprint;
    RowSet seen; /* zeros unless the rows are recorded */
} RowTally;

/* To a last message and from one, which may have come from a shard. */
bytea *tally_pack(RowTally *tally);
void tally_add(RowTally *tally, const char *message, size_t size);
