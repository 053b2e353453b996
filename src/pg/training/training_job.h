/* Reads a source into the engine and waits for the result: a model, or for an evaluation just its metrics. */
#pragma once

#include "pg/rows/source.h"
#include "pg/training/recipe.h"
#include "pg/training/row_set.h"

#include "utils/array.h"
#include "utils/tuplestore.h"

typedef struct Timing {
    double read_seconds, boost_seconds, seconds;
} Timing;

typedef struct TrainingCall {
    const char *name; /* NULL unless the model is to be stored */
    Source source;
    const char *target;
    Recipe recipe;
    const bytea *initial; /* a model to continue or to evaluate, or NULL */
    bool may_be_empty;

    /* When retraining. */
    const FittedRows *known[2]; /* the live version's and a rejected one's; on the same rows, nothing is learned */
    Tuplestorestate *withheld;  /* takes some rows that are new to the first, each followed by its part */

    bytea *result; /* NULL if the rows were known, or there were none */
    Timing timing;
    char *device;
    ArrayType *columns; /* the names of those that were read as features */
    FittedRows *fitted_rows;
} TrainingCall;

/* Parses the options, and fetches any model that they continue. */
TrainingCall training_call(Oid function, const char *name, const char *target, Jsonb *options);
void run_training(TrainingCall *call);

static inline bool are_same_rows(const FittedRows *a, const FittedRows *b)
{
    return a && b && a->columns == b->columns && a->fingerprint == b->fingerprint;
}
