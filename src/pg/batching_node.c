/* The node that reads ahead of a scan and scores the rows in batches. */
#include "pg/batching.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "commands/explain.h"
#if PG_VERSION_NUM >= 180000
#include "commands/explain_format.h"
#include "commands/explain_state.h"
#endif
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "utils/datum.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "pg/block_scoring.h"
#include "pg/registry.h"
#include "pg/stream.h"

/* Batches start small, so that a LIMIT wastes little. */
#define FIRST_BATCH_ROWS 16
#define CPU_BATCH_ROWS 512
#define GPU_BATCH_ROWS 16384
#define MOST_BATCH_BYTES (4 * MIB)

typedef struct BatchedCall {
    const FuncExpr *call;
    Answer answer;
    ParamExecData *parameter;
    List *model_arguments; /* ExprStates: the model or its name, and perhaps a version */

    /* These last for one pass over the scan, in `context`. */
    MemoryContext context;
    Datum model;
    bool is_open, has_failed, has_chosen;
    uint64 serial; /* of the loaded model that the encoder points into */
    Encoder *encoder;
    int last_attribute;
    Stream stream;
    void *block;
    BlockWriter writer;

    Datum *answers; /* of the batch's first `answered` rows */
    uint32 answered;
} BatchedCall;

typedef struct BatchState {
    CustomScanState node;
    BatchedCall *calls;
    int call_count;
    MemoryContext batch_memory;
    HeapTuple *rows;
    uint32 count, next, batch_rows;
    bool is_exhausted, has_used_gpu;
    uint64 batches;
} BatchState;

static void begin_call(BatchState *self, BatchedCall *call, const FuncExpr *expression, List *details)
{
    EState *executor = self->node.ss.ps.state;
    Node *model = linitial(expression->args);
    *call = (BatchedCall){
        expression, list_nth_int(details, CALL_ANSWER),
        &executor->es_param_exec_vals[list_nth_int(details, CALL_PARAMETER)],
        ExecInitExprList(IsA(model, FuncExpr) ? ((FuncExpr *)model)->args : list_make1(model), &self->node.ss.ps),
        AllocSetContextCreate(executor->es_query_cxt, "pg_gbm batched call", ALLOCSET_DEFAULT_SIZES)};
}

static void begin_batching(CustomScanState *node, EState *executor, int flags)
{
    BatchState *self = (BatchState *)node;
    CustomScan *plan = (CustomScan *)node->ss.ps.plan;
    /* A custom scan starts with a virtual slot, which has no system columns and would need every column filled in.
     */
    ExecInitScanTupleSlot(executor, &node->ss, RelationGetDescr(node->ss.ss_currentRelation), &TTSOpsHeapTuple);
    ExecAssignScanProjectionInfo(&node->ss);
    node->ss.ps.qual = ExecInitQual(plan->scan.plan.qual, &node->ss.ps);
    node->custom_ps = list_make1(ExecInitNode(linitial(plan->custom_plans), executor, flags));

    self->call_count = list_length(plan->custom_exprs);
    self->calls = GBM_NEW(BatchedCall, self->call_count);
    for (int i = 0; i < self->call_count; i++)
        begin_call(self, &self->calls[i], list_nth(plan->custom_exprs, i), list_nth(plan->custom_private, i));
    self->batch_memory = AllocSetContextCreate(executor->es_query_cxt, "pg_gbm batch", ALLOCSET_DEFAULT_SIZES);
    self->batch_rows = FIRST_BATCH_ROWS;
}

/* pg_gbm raises these about a model or a value, with nothing held but memory, so they can be put off. */
static bool is_error_of_input(void)
{
    int category = ERRCODE_TO_CATEGORY(geterrcode());
    return category == ERRCODE_DATA_EXCEPTION || category == ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION ||
           category == ERRCODE_FEATURE_NOT_SUPPORTED || geterrcode() == ERRCODE_PROGRAM_LIMIT_EXCEEDED ||
           geterrcode() == ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE;
}

/* Returns false after such an error. The call itself raises it again, if it is ever made. */
static bool attempt(void (*work)(BatchState *, BatchedCall *, void *), BatchState *self, BatchedCall *call,
                    void *argument)
{
    MemoryContext caller = CurrentMemoryContext;
    volatile bool has_worked = true;
    PG_TRY();
    {
        work(self, call, argument);
    }
    PG_CATCH();
    {
        MemoryContextSwitchTo(caller);
        if (!is_error_of_input())
            PG_RE_THROW();
        FlushErrorState();
        has_worked = false;
    }
    PG_END_TRY();
    return has_worked;
}

/* Where each of the model's columns is in the table. */
static int *table_positions(const Model *model, TupleDesc table, const Node *input)
{
    if (IsA(input, Var))
        return match_columns(model, table);
    const RowExpr *row = (const RowExpr *)input;
    TupleDesc fields = ExecTypeFromExprList(row->args);
    ExecTypeSetColNames(fields, row->colnames);
    int *positions = match_columns(model, fields);
    for (uint32 c = 0; c < model->column_count; c++)
        if (positions[c] != NOT_READ)
            positions[c] = list_nth_node(Var, row->args, positions[c])->varattno - 1;
    return positions;
}

static void bind_model(BatchState *self, BatchedCall *call, const LoadedModel *loaded)
{
    MemoryContext caller = MemoryContextSwitchTo(call->context);
    TupleDesc table = RelationGetDescr(self->node.ss.ss_currentRelation);
    const int *positions = table_positions(loaded->model, table, scanned_input(call->call));
    check_answer(loaded->model, call->answer);
    call->encoder = encoder_create(loaded->model, table, positions, NULL);
    call->serial = loaded->serial;
    for (uint32 c = 0; c < loaded->model->column_count; c++)
        call->last_attribute = Max(call->last_attribute, positions[c] + 1);
    MemoryContextSwitchTo(caller);
}

static void find_model(BatchState *self, BatchedCall *call, void *arguments)
{
    const NullableDatum *given = arguments;
    const Node *model = linitial(call->call->args);
    int64 version = given[1].isnull ? LIVE_VERSION : DatumGetInt32(given[1].value);
    call->model = IsA(model, FuncExpr) || exprType(model) != BYTEAOID
                      ? registry_fetch(call->call->funcid, DatumGetTextPP(given[0].value), version)
                      : given[0].value;
    bind_model(self, call, model_cache_find(call->model));
}

static void open_call(BatchState *self, BatchedCall *call)
{
    MemoryContext caller = MemoryContextSwitchTo(call->context);
    NullableDatum given[2] = {{0, true}, {0, true}};
    for (int i = 0; i < list_length(call->model_arguments); i++)
        given[i].value =
            ExecEvalExpr(list_nth(call->model_arguments, i), self->node.ss.ps.ps_ExprContext, &given[i].isnull);
    call->is_open = true;
    call->has_failed = given[0].isnull || !attempt(find_model, self, call, given);
    call->block = palloc(BLOCK_BYTES);
    MemoryContextSwitchTo(caller);
}

/* Once a first few batches have shown that no LIMIT ends the scan early, unless the GPU was asked for. */
static void choose_device(BatchState *self, BatchedCall *call, const LoadedModel *loaded)
{
    double work = self->node.ss.ps.plan->plan_rows * work_per_row(loaded, false);
    if (call->has_chosen || (gbm_device != DEVICE_CUDA && self->batch_rows < CPU_BATCH_ROWS) || !wants_gpu(work))
        return;
    MemoryContext caller = MemoryContextSwitchTo(call->context);
    EngineJob job;
    call->has_chosen = true;
    if (start_gpu_scoring(DatumGetByteaPP(call->model), false, work, &job)) {
        call->stream = stream_open(job.ticket);
        self->has_used_gpu = true;
    }
    MemoryContextSwitchTo(caller);
}

typedef struct Encoding {
    uint32 begin, most_rows;
    double *offsets;
} Encoding;

/* Fills the block with the rows from `begin` on. */
static void encode_rows(BatchState *self, BatchedCall *call, void *argument)
{
    const Encoding *encoding = argument;
    TupleTableSlot *slot = self->node.ss.ss_ScanTupleSlot;
    MemoryContext row_memory = self->node.ss.ps.ps_ExprContext->ecxt_per_tuple_memory,
                  caller = MemoryContextSwitchTo(row_memory);
    for (uint32 r = encoding->begin; r < Min(self->count, encoding->begin + encoding->most_rows); r++) {
        if (!row_memory->isReset)
            MemoryContextReset(row_memory);
        slot_getsomeattrs(ExecStoreHeapTuple(self->rows[r], slot, false), call->last_attribute);
        RawRow row = encoder_encode(call->encoder, slot->tts_values, slot->tts_isnull);
        encoding->offsets[r] = encoder_margin_offset(call->encoder, &row);
        if (!encoder_append(call->encoder, &call->writer, &row))
            break;
    }
    MemoryContextSwitchTo(caller);
}

static void answer_batch(BatchState *self, BatchedCall *call)
{
    LoadedModel *loaded = model_cache_find(call->model);
    if (loaded->serial != call->serial)
        bind_model(self, call, loaded);
    choose_device(self, call, loaded);
    Encoding encoding = {0, most_block_rows(loaded, false), palloc(self->count * sizeof(double))};
    call->answers = palloc(self->count * sizeof(Datum));
    for (bool goes_on = true; goes_on && call->answered < self->count;) {
        encoding.begin = call->answered;
        encoder_begin_block(call->encoder, &call->writer,
                            call->stream.link ? stream_block(&call->stream) : call->block);
        goes_on = attempt(encode_rows, self, call, &encoding);
        uint32 rows = call->writer.block->rows;
        size_t size = block_finish(&call->writer);
        if (call->stream.link && rows)
            stream_send_block(&call->stream, size);
        const int64 *sums = call->stream.link && rows ? stream_await_block(&call->stream)
                                                      : sum_block(loaded, call->writer.block, false);
        for (uint32 r = 0; r < rows; r++, call->answered++)
            call->answers[call->answered] =
                make_answer(loaded, call->answer, sums + (size_t)r * loaded->model->output_count,
                            encoding.offsets[call->answered]);
    }
}

static void read_ahead(BatchState *self)
{
    ScanState *scan = linitial(self->node.custom_ps);
    MemoryContext caller = CurrentMemoryContext;
    ExecClearTuple(self->node.ss.ss_ScanTupleSlot);
    MemoryContextReset(self->batch_memory);
    self->rows = MemoryContextAlloc(self->batch_memory, self->batch_rows * sizeof(HeapTuple));
    self->count = self->next = 0;
    for (size_t bytes = 0; self->count < self->batch_rows && bytes < MOST_BATCH_BYTES;) {
        TupleTableSlot *found = ExecProcNode(&scan->ps);
        if ((self->is_exhausted = TupIsNull(found)))
            break;
        MemoryContextSwitchTo(self->batch_memory);
        HeapTuple row = self->rows[self->count++] = ExecCopySlotHeapTuple(scan->ss_ScanTupleSlot);
        MemoryContextSwitchTo(caller);
        row->t_self = scan->ss_ScanTupleSlot->tts_tid;
        row->t_tableOid = scan->ss_ScanTupleSlot->tts_tableOid;
        bytes += row->t_len;
    }

    bool uses_gpu = false;
    MemoryContextSwitchTo(self->batch_memory);
    for (BatchedCall *call = self->calls; self->count && call < self->calls + self->call_count; call++) {
        if (!call->is_open)
            open_call(self, call);
        call->answered = 0;
        if (!call->has_failed)
            answer_batch(self, call);
        uses_gpu |= call->stream.link != NULL;
    }
    MemoryContextSwitchTo(caller);
    self->batches += self->count > 0;
    self->batch_rows = Min(self->batch_rows * 2, uses_gpu ? GPU_BATCH_ROWS : CPU_BATCH_ROWS);
}

static TupleTableSlot *next_row(ScanState *node)
{
    BatchState *self = (BatchState *)node;
    if (self->next == self->count && !self->is_exhausted)
        read_ahead(self);
    if (self->next == self->count)
        return ExecClearTuple(node->ss_ScanTupleSlot);
    for (const BatchedCall *call = self->calls; call < self->calls + self->call_count; call++) {
        call->parameter->isnull = self->next >= call->answered;
        call->parameter->value = call->parameter->isnull ? (Datum)0 : call->answers[self->next];
    }
    HeapTuple row = self->rows[self->next++];
    node->ss_ScanTupleSlot->tts_tableOid = row->t_tableOid;
    return ExecStoreHeapTuple(row, node->ss_ScanTupleSlot, false);
}

static bool recheck_row(ScanState *node, TupleTableSlot *slot)
{
    return true;
}

static TupleTableSlot *execute_batching(CustomScanState *node)
{
    return ExecScan(&node->ss, next_row, recheck_row);
}

/* The model is found anew: chgParam does not cover the parameters of a call that came down from an aggregate. */
static void rescan_batching(CustomScanState *node)
{
    BatchState *self = (BatchState *)node;
    PlanState *scan = linitial(node->custom_ps);
    for (BatchedCall *call = self->calls; call < self->calls + self->call_count; call++) {
        MemoryContextReset(call->context);
        *call = (BatchedCall){call->call, call->answer, call->parameter, call->model_arguments, call->context};
    }
    self->count = self->next = 0;
    self->is_exhausted = false;
    self->batch_rows = FIRST_BATCH_ROWS;
    if (node->ss.ps.chgParam)
        UpdateChangedParamSet(scan, node->ss.ps.chgParam);
    if (!scan->chgParam)
        ExecReScan(scan);
    ExecScanReScan(&node->ss);
}

static void end_batching(CustomScanState *node)
{
    ExecEndNode(linitial(node->custom_ps));
}

static void explain_batching(CustomScanState *node, List *ancestors, ExplainState *explain)
{
    const BatchState *self = (BatchState *)node;
    ExplainPropertyInteger("Batched Calls", NULL, self->call_count, explain);
    if (explain->analyze && self->batches)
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
    BatchState *self = (BatchState *)newNode(sizeof(BatchState), T_CustomScanState);
    self->node.methods = &EXEC_METHODS;
    return (Node *)self;
}

const CustomScanMethods BATCH_METHODS = {"GbmBatch", create_state};
