/*
 * One scoring call under automatic batching. It encodes rows as they are read, and answers them a block at a time.
 */
#pragma once

#include "pg/client/stream.h"
#include "pg/scoring/predict.h"

#include "nodes/execnodes.h"

typedef struct EncodedRow {
    uint32 row; /* in its batch */
    double offset;
} EncodedRow;

typedef struct CallBlock {
    EncodedRow *rows;
    uint32 count;
    const int64 *sums;
    NullableDatum *answers; /* by row of the batch; NULL where the call has to be made after all */
} CallBlock;

typedef struct BatchedCall {
    const FuncExpr *call;
    Answer answer;
    ParamExecData *parameter;
    ScanState *node;
    List *model_arguments; /* ExprStates: the model or its name, and perhaps a version */
    MemoryContext context; /* of the rest, which lasts for one pass over the rows */

    bool is_open, has_chosen;
    Datum model;
    LoadedModel *loaded; /* NULL if it could not be had */
    Encoder *encoder;    /* unless the input is one value */
    int last_attribute;
    Stream stream;
    void *cpu_block;
    BlockWriter writer;
    bool is_encoding; /* until an error or a full block */
} BatchedCall;

BatchedCall batched_call(ScanState *node, const FuncExpr *call, List *details);
void batched_call_reset(BatchedCall *call);

/* Returns how many of `rows` a block takes. `is_long` says that no LIMIT has ended the scan early. */
uint32 batched_call_begin(BatchedCall *call, CallBlock *block, uint32 rows, bool is_long);

typedef enum Encoding { ROW_ENCODED, ROW_LEFT_OUT, BLOCK_FULL } Encoding;
Encoding batched_call_add(BatchedCall *call, CallBlock *block, TupleTableSlot *slot, uint32 row);

/* On the GPU, the next block can be filled between these two. */
void batched_call_submit(BatchedCall *call, CallBlock *block);
void batched_call_answer(BatchedCall *call, CallBlock *block, uint32 rows);
