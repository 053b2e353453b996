/* What the leader and the scanning processes of gbm_predict_batch tell each other. */
#pragma once

#include "pg/scoring/block_scoring.h"

/*
 * After it comes what append_model_plan writes; the scan's first column is the key. A message back is a uint32
 * count of rows, their values, and their keys from datumSerialize.
 */
typedef struct ScoringPlan {
    bool explains;
    ScoringJobs jobs;
    Oid key_type; /* what the key is returned as */
} ScoringPlan;
