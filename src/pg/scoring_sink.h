/* What the leader and the scanning processes of gbm_predict_batch tell each other. */
#pragma once

#include "pg/block_scoring.h"

/*
 * After it come each model column's place among the scan's columns, the first of which is the key, and then the
 * model as a bytea. A message back is a uint32 count of rows, their values, and their keys from datumSerialize.
 */
typedef struct ScoringPlan {
    bool explains;
    ScoringJobs jobs;
    int columns;
    Oid key_type; /* what the key is returned as */
} ScoringPlan;
