/* What the functions that score one row return. */
#pragma once

#include "pg/scoring/model_cache.h"

typedef enum Answer {
    ANSWER_PREDICTION,
    ANSWER_CLASS,
    ANSWER_PROBABILITIES,
    ANSWER_OUTPUTS,
    ANSWER_MARGINS
} Answer;

/* Fails if the model has no such answer. */
void check_answer(const Model *model, Answer answer);
Datum make_answer(LoadedModel *loaded, Answer answer, const int64 *sums, double offset);
