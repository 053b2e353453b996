/* Scores a source in batches, and hands the leader messages with the rows' keys and outputs. */
#pragma once

#include "pg/rows/source.h"
#include "pg/scoring/model_cache.h"

typedef struct BatchRequest {
    const bytea *sealed;
    LoadedModel *loaded;
    Source source;
    bool explains; /* gives contributions instead of outputs */
    int key;       /* its position in the source */
    Oid key_type;  /* of which the key's Datum is one already */
} BatchRequest;

/* From a call's first two arguments. */
BatchRequest batch_request(FunctionCallInfo fcinfo);

/* Checks their types, adds them to a scan's columns, and returns each one's place there or NOT_READ. */
int *select_model_columns(const Model *model, const Source *source, List **columns);

/* Tells each scanning process the model, as a bytea, and those places. planned_encoder reads them there. */
void append_model_plan(ByteBuffer *plan, const BatchRequest *request, const int *selected);
Encoder *planned_encoder(const bytea *plan, const Model *model, TupleDesc row_type, const int *positions);

void batch_run(const BatchRequest *request, void (*take_message)(void *argument, const bytea *message),
               void *argument);

/* Steps through one message's rows. */
typedef struct BatchCursor {
    uint32 rows_left;
    const char *values; /* the row's doubles, which may be unaligned */
    NullableDatum key;

    size_t row_bytes;
    const char *next_values;
    char *next_key;
    MemoryContext context;
    bool is_key_by_value;
} BatchCursor;

/* The cursor starts out zeroed. */
void batch_cursor_open(BatchCursor *cursor, const BatchRequest *request, const bytea *message);
bool batch_cursor_next(BatchCursor *cursor);
