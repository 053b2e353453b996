/* The node that reads ahead of a scan or a join, so that its calls can score the rows in batches. */
#include "pg/scoring/batching.h"

#include "access/htup_details.h"
#include "commands/explain.h"
#if PG_VERSION_NUM >= 180000
#include "commands/explain_format.h"
#include "commands/explain_state.h"
#endif
#include "executor/executor.h"
#include "utils/memutils.h"

#include "pg/custom_scan.h"
#include "pg/scoring/batched_call.h"
#include "pg/walkers.h"

/* Batches start small, so that a LIMIT wastes little. */
#define FIRST_BATCH_ROWS 16
#define CPU_BATCH_ROWS 512
#define GPU_BATCH_ROWS 16384
#define MOST_BATCH_BYTES (4 * MIB)

typedef struct Batch {
    MemoryContext memory;
    HeapTuple *rows;
    uint32 count;
    CallBlock *blocks; /* by call */
} Batch;

typedef struct BatchState {
    CustomScanState node;
    BatchedCall *calls;
    int call_count;
    HeapTuple blank;      /* stands for a row that has all its answers, unless the query reads its columns too */
    Batch current, ahead; /* the GPU scores the second while the first is returned */
    uint32 next, batch_rows;
    bool is_exhausted, has_run, has_used_gpu;
} BatchState;

static bool reads_columns(Node *node, List *calls)
{
    return node && !list_member(calls, node) &&
           (IsA(node, Var) || expression_tree_walker(node, reads_columns, calls));
}

static HeapTuple row_of_nulls(TupleDesc type)
{
    return heap_form_tuple(type, GBM_NEW(Datum, type->natts),
                           memset(GBM_NEW(bool, type->natts), true, type->natts));
}

static void begin_batching(CustomScanState *node, EState *executor, int flags)
{
    BatchState *self = (BatchState *)node;
    CustomScan *plan = (CustomScan *)node->ss.ps.plan;
    TupleDesc type = node->ss.ss_ScanTupleSlot->tts_tupleDescriptor;
    /* A custom scan starts with a virtual slot, which has no system columns and needs every column filled in. */
    ExecInitScanTupleSlot(executor, &node->ss, type, &TTSOpsHeapTuple);
    ExecAssignScanProjectionInfoWithVarno(&node->ss, plan->scan.scanrelid ? (int)plan->scan.scanrelid : INDEX_VAR);
    node->ss.ps.qual = ExecInitQual(plan->scan.plan.qual, &node->ss.ps);
    outerPlanState(node) = ExecInitNode(outerPlan(plan), executor, flags);

    self->call_count = list_length(plan->custom_exprs);
    self->calls = GBM_NEW(BatchedCall, self->call_count);
    for (int i = 0; i < self->call_count; i++)
        self->calls[i] =
            batched_call(&node->ss, list_nth(plan->custom_exprs, i), list_nth(plan->custom_private, i));
    if (!reads_columns((Node *)list_make2(plan->scan.plan.targetlist, plan->scan.plan.qual), plan->custom_exprs))
        self->blank = row_of_nulls(type);
    self->current.memory = AllocSetContextCreate(executor->es_query_cxt, "pg_gbm batch", ALLOCSET_DEFAULT_SIZES);
    self->ahead.memory = AllocSetContextCreate(executor->es_query_cxt, "pg_gbm batch", ALLOCSET_DEFAULT_SIZES);
    self->batch_rows = FIRST_BATCH_ROWS;
}

/* A table's rows are taken from its scan's own slot, which has the system columns. */
static TupleTableSlot *read_row(BatchState *self)
{
    PlanState *child = outerPlanState(self);
    TupleTableSlot *found = ExecProcNode(child);
    self->is_exhausted = TupIsNull(found);
    return self->is_exhausted                 ? NULL
           : self->node.ss.ss_currentRelation ? ((ScanState *)child)->ss_ScanTupleSlot
                                              : found;
}

/* Returns false once the batch is full. */
static bool add_row(BatchState *self, Batch *batch, TupleTableSlot *slot, size_t *bytes)
{
    MemoryContext row_memory = self->node.ss.ps.ps_ExprContext->ecxt_per_tuple_memory,
                  caller = MemoryContextSwitchTo(row_memory);
    if (!row_memory->isReset)
        MemoryContextReset(row_memory);
    Encoding worst = ROW_ENCODED;
    for (int i = 0; i < self->call_count; i++) {
        Encoding encoding = batched_call_add(&self->calls[i], &batch->blocks[i], slot, batch->count);
        worst = Max(worst, encoding);
    }
    HeapTuple row = self->blank;
    if (!row || worst != ROW_ENCODED) {
        MemoryContextSwitchTo(batch->memory);
        row = ExecCopySlotHeapTuple(slot);
        row->t_self = slot->tts_tid;
        row->t_tableOid = slot->tts_tableOid;
        *bytes += row->t_len;
    }
    MemoryContextSwitchTo(caller);
    batch->rows[batch->count++] = row;
    return worst != BLOCK_FULL && *bytes < MOST_BATCH_BYTES;
}

static void read_ahead(BatchState *self)
{
    Batch *batch = &self->ahead;
    TupleTableSlot *slot = self->is_exhausted ? NULL : read_row(self);
    if (!slot)
        return;
    MemoryContextReset(batch->memory);
    MemoryContext caller = MemoryContextSwitchTo(batch->memory);
    uint32 most_rows = self->batch_rows;
    batch->rows = palloc(most_rows * sizeof(HeapTuple));
    batch->blocks = GBM_NEW(CallBlock, self->call_count);
    for (int i = 0; i < self->call_count; i++) {
        most_rows =
            batched_call_begin(&self->calls[i], &batch->blocks[i], most_rows, self->batch_rows >= CPU_BATCH_ROWS);
        self->has_used_gpu |= self->calls[i].stream.link != NULL;
    }
    MemoryContextSwitchTo(caller);
    for (size_t bytes = 0; slot && add_row(self, batch, slot, &bytes) && batch->count < most_rows;)
        slot = read_row(self);

    MemoryContextSwitchTo(batch->memory);
    for (int i = 0; i < self->call_count; i++)
        batched_call_submit(&self->calls[i], &batch->blocks[i]);
    MemoryContextSwitchTo(caller);
    self->has_run = true;
    self->batch_rows = Min(self->batch_rows * 2, self->has_used_gpu ? GPU_BATCH_ROWS : CPU_BATCH_ROWS);
}

static void take_next_batch(BatchState *self)
{
    ExecClearTuple(self->node.ss.ss_ScanTupleSlot);
    if (self->ahead.count == 0)
        read_ahead(self);
    Batch spent = {self->current.memory};
    self->current = self->ahead;
    self->ahead = spent;
    self->next = 0;
    if (self->batch_rows > CPU_BATCH_ROWS)
        read_ahead(self);
    MemoryContext caller = MemoryContextSwitchTo(self->current.memory);
    for (int i = 0; self->current.count && i < self->call_count; i++)
        batched_call_answer(&self->calls[i], &self->current.blocks[i], self->current.count);
    MemoryContextSwitchTo(caller);
}

/* A query may have a node for each of thousands of partitions, so one that is done keeps no memory and no job. */
static void release_batches(BatchState *self)
{
    ExecClearTuple(self->node.ss.ss_ScanTupleSlot);
    for (int i = 0; i < self->call_count; i++)
        batched_call_reset(&self->calls[i]);
    MemoryContextReset(self->current.memory);
    MemoryContextReset(self->ahead.memory);
    self->current.count = self->ahead.count = self->next = 0;
}

static TupleTableSlot *next_row(ScanState *node)
{
    BatchState *self = (BatchState *)node;
    if (self->next == self->current.count)
        take_next_batch(self);
    if (self->current.count == 0) {
        release_batches(self);
        return node->ss_ScanTupleSlot;
    }
    for (int i = 0; i < self->call_count; i++) {
        NullableDatum answer = self->current.blocks[i].answers[self->next];
        self->calls[i].parameter->isnull = answer.isnull;
        self->calls[i].parameter->value = answer.value;
    }
    HeapTuple row = self->current.rows[self->next++];
    node->ss_ScanTupleSlot->tts_tableOid = row->t_tableOid;
    return ExecStoreHeapTuple(row, node->ss_ScanTupleSlot, false);
}

static TupleTableSlot *execute_batching(CustomScanState *node)
{
    return ExecScan(&node->ss, next_row, recheck_nothing);
}

/* The model is found anew: chgParam does not cover the parameters of a call that came down from an aggregate. */
static void rescan_batching(CustomScanState *node)
{
    BatchState *self = (BatchState *)node;
    release_batches(self);
    self->is_exhausted = false;
    self->batch_rows = FIRST_BATCH_ROWS;
    if (!outerPlanState(node)->chgParam)
        ExecReScan(outerPlanState(node));
    ExecScanReScan(&node->ss);
}

static void end_batching(CustomScanState *node)
{
    ExecEndNode(outerPlanState(node));
}

static void explain_batching(CustomScanState *node, List *ancestors, ExplainState *explain)
{
    const BatchState *self = (BatchState *)node;
    ExplainPropertyInteger("Batched Calls", NULL, self->call_count, explain);
    if (explain->analyze && self->has_run)
        ExplainPropertyText("Device", self->has_used_gpu ? "cuda" : "cpu", explain);
}

static const CustomExecMethods EXEC_METHODS = {
    .CustomName = "GbmBatch",
    .BeginCustomScan = begin_batching,
    .ExecCustomScan = execute_batching,
    .EndCustomScan = end_batching,
    .ReScanCustomScan = rescan_batching,
    .ExplainCustomScan = explain_batching,
};

static Node *create_state(CustomScan *plan)
{
    return new_scan_state(sizeof(BatchState), &EXEC_METHODS);
}

const CustomScanMethods BATCH_METHODS = {"GbmBatch", create_state};
