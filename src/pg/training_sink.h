/* What the leader and the scanning processes of a training job tell each other. */
#pragma once

#include "pg/stream.h"

/* The model with the columns to read follows it. Each process answers with its RowCounts. */
typedef struct TrainingPlan {
    Ticket ticket;
    size_t dictionary_limit;
    Objective objective;
} TrainingPlan;
