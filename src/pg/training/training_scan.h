/* The leader's side of reading a source into a team. */
#pragma once

#include "pg/rows/source.h"
#include "pg/training/team.h"
#include "pg/training/training_sink.h"

#include "utils/tuplestore.h"

typedef struct TrainingScan {
    const Source *source;
    List *positions; /* of the request's columns, in the source */
    const Model *request;
    Team *team; /* which starts once the planner has guessed the rows */
    RowTally *tally;

    /* When retraining: takes some rows that are new to `fitted`, each followed by its part. */
    Tuplestorestate *withheld;
    const FittedRows *fitted;
} TrainingScan;

void training_scan_run(const TrainingScan *scan);

/* The source's columns, and the part. */
#define PART_COLUMN "pg_gbm part"
TupleDesc withheld_row_type(const Source *source);
