/* The rows of gbm_predict_batch and gbm_explain_batch, made one at a time from the scan's messages. */
#pragma once

#include "pg/scoring/batch.h"

#define BATCH_COLUMNS 4

typedef struct BatchRows {
    BatchRequest request;
    BatchCursor cursor;
    Datum values[BATCH_COLUMNS];
    bool nulls[BATCH_COLUMNS];
    ArrayType *array;
    Datum *output_names; /* when explaining, which gives a row for each output */
    uint32 next_output;
} BatchRows;

/* From the arguments of a call whose model is not NULL. */
BatchRows *batch_rows_open(FunctionCallInfo fcinfo, Oid key_type, bool explains);

/* Returns false at the end of the cursor's message. */
bool batch_rows_next(BatchRows *rows);

/* Plans calls in FROM as a node that keeps the messages, which are several times smaller than the rows. */
void batch_rows_install(void);
