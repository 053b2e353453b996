/* Recognises calls of pg_gbm's own functions in a plan, in whatever schema the extension lives. */
#pragma once

#include "pg/scoring/predict.h"

/* The first are numbered like their Answer. */
typedef enum OwnFunction {
    NOT_OWN = -1,
    CALLS_MODEL = ANSWER_OUTPUTS + 1,
    CALLS_EXPLAIN,
    CALLS_PREDICT_BATCH,
    CALLS_EXPLAIN_BATCH
} OwnFunction;

OwnFunction function_of(const Node *node);
