/* Decides whether a retrained model may replace the live one. */
#pragma once

#include "pg/training/training_job.h"

typedef struct Verdict {
    const char *objection; /* NULL if it may */
    int64 rows;
    double score, live_score, skill; /* on the withheld rows, or NaN */
} Verdict;

/* `live` may be NULL. `live_skill` is the one that the registry holds for it, or NaN. */
Verdict judge_candidate(const TrainingCall *candidate, const bytea *live, double live_skill);
