/* Reads a source into the engine and waits for the result: a model, or for gbm_evaluate just its metrics. */
#pragma once

#include "pg/recipe.h"
#include "pg/registry.h"

typedef struct TrainingCall {
    const char *name; /* or NULL */
    const char *source, *target;
    Recipe recipe;
    const bytea *initial; /* a model to continue or to evaluate, or NULL */

    bytea *result;
    Timing timing;
} TrainingCall;

void run_training(TrainingCall *call);
