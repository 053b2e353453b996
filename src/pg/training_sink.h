/* What the leader and the scanning processes of a training job tell each other. */
#pragma once

#include "pg/stream.h"

/* The model with the columns to read follows it. */
typedef struct TrainingPlan {
    Ticket ticket;
    size_t dictionary_limit;
} TrainingPlan;

/* Each process's one message. */
typedef struct RowCounts {
    uint64 sent, without_target, without_weight;
} RowCounts;
