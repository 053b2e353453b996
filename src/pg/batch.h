/* Scores a source in batches, and hands each row's key and outputs to the leader. */
#pragma once

#include "pg/model_cache.h"
#include "pg/source.h"

typedef struct BatchRequest {
    const bytea *sealed;
    LoadedModel *loaded;
    Source source;
    bool explains;   /* gives contributions instead of outputs */
    int key;         /* its position in the source */
    Oid key_type;    /* of which the key's Datum is one already */
    double *outputs; /* each row's are put here before `take_row` is called */
    void (*take_row)(void *argument, Datum key, bool is_null);
    void *argument;
} BatchRequest;

/* From a call's first two arguments. */
BatchRequest batch_request(FunctionCallInfo fcinfo);

/* Takes the key from the third argument, and its type from the first column of the result. */
void batch_take_key(BatchRequest *request, FunctionCallInfo fcinfo);
void batch_run(const BatchRequest *request);
