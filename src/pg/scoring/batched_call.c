#include "pg/scoring/batched_call.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "utils/memutils.h"

#include "pg/registry/registry.h"
#include "pg/scoring/batching.h"
#include "pg/scoring/block_scoring.h"
#include "pg/scoring/input.h"

BatchedCall batched_call(ScanState *node, const FuncExpr *call, List *details)
{
    EState *executor = node->ps.state;
    Node *model = linitial(call->args);
    return (BatchedCall){
        call,
        list_nth_int(details, CALL_ANSWER),
        &executor->es_param_exec_vals[list_nth_int(details, CALL_PARAMETER)],
        node,
        ExecInitExprList(IsA(model, FuncExpr) ? ((FuncExpr *)model)->args : list_make1(model), &node->ps),
        AllocSetContextCreate(executor->es_query_cxt, "pg_gbm batched call", ALLOCSET_DEFAULT_SIZES)};
}

void batched_call_reset(BatchedCall *call)
{
    MemoryContextReset(call->context);
    *call =
        (BatchedCall){call->call, call->answer, call->parameter, call->node, call->model_arguments, call->context};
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
static bool attempt(void (*work)(BatchedCall *, void *), BatchedCall *call, void *argument)
{
    MemoryContext caller = CurrentMemoryContext;
    volatile bool has_worked = true;
    PG_TRY();
    {
        work(call, argument);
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

/* Where each of the model's columns is in the rows that the node reads. */
static int *scanned_positions(const Model *model, TupleDesc scanned, const Node *input)
{
    if (IsA(input, Var))
        return match_columns(model, scanned);
    const RowExpr *row = (const RowExpr *)input;
    TupleDesc fields = ExecTypeFromExprList(row->args);
    ExecTypeSetColNames(fields, row->colnames);
    int *positions = match_columns(model, fields);
    for (uint32 c = 0; c < model->column_count; c++)
        if (positions[c] != NOT_READ)
            positions[c] = list_nth_node(Var, row->args, positions[c])->varattno - 1;
    return positions;
}

static void bind_model(BatchedCall *call, void *arguments)
{
    const NullableDatum *given = arguments;
    const Node *argument = linitial(call->call->args), *input = scanned_input(call->call);
    int64 version = given[1].isnull ? LIVE_VERSION : DatumGetInt32(given[1].value);
    call->model = IsA(argument, FuncExpr) || exprType(argument) != BYTEAOID
                      ? registry_fetch(call->call->funcid, DatumGetTextPP(given[0].value), version, NULL)
                      : given[0].value;
    LoadedModel *loaded = model_cache_find(call->model);
    check_answer(loaded->model, call->answer);
    model_cache_pin(loaded);
    if (IsA(input, Var) && ((const Var *)input)->varattno > 0) {
        call->last_attribute = ((const Var *)input)->varattno;
    } else {
        TupleDesc scanned = call->node->ss_ScanTupleSlot->tts_tupleDescriptor;
        const int *positions = scanned_positions(loaded->model, scanned, input);
        call->encoder = encoder_create(loaded->model, scanned, positions, NULL);
        for (uint32 c = 0; c < loaded->model->column_count; c++)
            call->last_attribute = Max(call->last_attribute, positions[c] + 1);
    }
    call->cpu_block = palloc(BLOCK_BYTES);
    call->loaded = loaded;
}

static void open_call(BatchedCall *call)
{
    NullableDatum given[2] = {{0, true}, {0, true}};
    for (int i = 0; i < list_length(call->model_arguments); i++)
        given[i].value =
            ExecEvalExpr(list_nth(call->model_arguments, i), call->node->ps.ps_ExprContext, &given[i].isnull);
    call->is_open = true;
    if (!given[0].isnull)
        attempt(bind_model, call, given);
}

static void choose_device(BatchedCall *call)
{
    double work = call->node->ps.plan->plan_rows * work_per_row(call->loaded, false);
    call->has_chosen = true;
    if (!wants_gpu(work))
        return;
    ScoringJobs jobs = start_gpu_scoring(DatumGetByteaPP(call->model), false, work, false);
    if (jobs.count)
        call->stream = open_scoring_stream(&jobs);
}

uint32 batched_call_begin(BatchedCall *call, CallBlock *block, uint32 rows, bool is_long)
{
    MemoryContext caller = MemoryContextSwitchTo(call->context);
    if (!call->is_open)
        open_call(call);
    if (call->loaded && !call->has_chosen && (is_long || gbm_device.kind == DEVICE_CUDA))
        choose_device(call);
    MemoryContextSwitchTo(caller);
    call->is_encoding = call->loaded != NULL;
    *block = (CallBlock){.rows = palloc(rows * sizeof(EncodedRow))};
    return call->loaded ? Min(rows, most_block_rows(call->loaded, false)) : rows;
}

typedef struct Addition {
    CallBlock *block;
    const TupleTableSlot *slot;
    bool fits;
} Addition;

static void encode_row(BatchedCall *call, void *argument)
{
    Addition *addition = argument;
    const TupleTableSlot *slot = addition->slot;
    const Encoder *encoder = call->encoder;
    int last = call->last_attribute - 1;
    RawRow row = encoder ? encoder_encode(call->encoder, slot->tts_values, slot->tts_isnull)
                         : encode_input(call->loaded, TupleDescAttr(slot->tts_tupleDescriptor, last)->atttypid,
                                        slot->tts_values[last], &encoder);
    CallBlock *block = addition->block;
    block->rows[block->count].offset = encoder_margin_offset(encoder, &row);
    if (block->count == 0)
        encoder_begin_block(encoder, &call->writer,
                            call->stream.link ? stream_block(&call->stream) : call->cpu_block);
    MemoryContextSwitchTo(call->context);
    addition->fits = block_append(&call->writer, &row);
}

Encoding batched_call_add(BatchedCall *call, CallBlock *block, TupleTableSlot *slot, uint32 row)
{
    if (!call->is_encoding)
        return ROW_LEFT_OUT;
    slot_getsomeattrs(slot, call->last_attribute);
    if (!call->encoder && slot->tts_isnull[call->last_attribute - 1])
        return ROW_LEFT_OUT;
    MemoryContext caller = CurrentMemoryContext;
    Addition addition = {block, slot};
    call->is_encoding = attempt(encode_row, call, &addition);
    MemoryContextSwitchTo(caller);
    if (!addition.fits)
        return call->is_encoding ? BLOCK_FULL : ROW_LEFT_OUT;
    block->rows[block->count++].row = row;
    return ROW_ENCODED;
}

void batched_call_submit(BatchedCall *call, CallBlock *block)
{
    if (block->count == 0)
        return;
    size_t size = block_finish(&call->writer);
    if (call->stream.link)
        stream_send_block(&call->stream, size);
    else
        block->sums = sum_block(call->loaded, call->writer.block, false);
}

void batched_call_answer(BatchedCall *call, CallBlock *block, uint32 rows)
{
    const int64 *sums = block->sums || block->count == 0 ? block->sums : stream_await_block(&call->stream);
    block->answers = palloc(rows * sizeof *block->answers);
    for (uint32 r = 0; r < rows; r++)
        block->answers[r] = (NullableDatum){0, true};
    for (const EncodedRow *row = block->rows; row < block->rows + block->count; row++) {
        block->answers[row->row] =
            (NullableDatum){make_answer(call->loaded, call->answer, sums, row->offset), false};
        sums += call->loaded->model->output_count;
    }
}
