/*
 * Stands in for the function scan of gbm_predict_batch or gbm_explain_batch. That scan would form, store and reread
 * every row in one process, which takes several times as long as scoring it.
 */
#include "pg/scoring/batch_rows.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/paths.h"
#include "optimizer/restrictinfo.h"
#include "parser/parsetree.h"
#include "utils/memutils.h"

#include "pg/custom_scan.h"
#include "pg/scoring/calls.h"

#define NODE_NAME "GbmBatchRows"

typedef struct RowsState {
    CustomScanState node;
    SetExprState *call;
    TupleTableSlot *message;
    MemoryContext context; /* of the next two */
    Tuplestorestate *messages;
    BatchRows *rows;
} RowsState;

static set_rel_pathlist_hook_type next_pathlist_hook;

static void begin_rows(CustomScanState *node, EState *executor, int flags)
{
    RowsState *self = (RowsState *)node;
    TupleDesc type = ExecTypeFromExprList(list_make1(makeNullConst(BYTEAOID, -1, InvalidOid)));
    /* This checks the right to execute the function, as its own scan would. */
    self->call = ExecInitTableFunctionResult(linitial(((CustomScan *)node->ss.ps.plan)->custom_exprs),
                                             node->ss.ps.ps_ExprContext, &node->ss.ps);
    self->message = ExecInitExtraTupleSlot(executor, type, &TTSOpsMinimalTuple);
    self->context = AllocSetContextCreate(executor->es_query_cxt, "pg_gbm batch rows", ALLOCSET_DEFAULT_SIZES);
}

static void keep_message(void *argument, const bytea *message)
{
    const RowsState *self = argument;
    tuplestore_putvalues(self->messages, self->message->tts_tupleDescriptor, (Datum[]){PointerGetDatum(message)},
                         (bool[]){false});
}

static void run_call(RowsState *self)
{
    MemoryContext caller = MemoryContextSwitchTo(self->context);
    FunctionCallInfo fcinfo = self->call->fcinfo;
    for (int i = 0; i < list_length(self->call->args); i++)
        fcinfo->args[i].value =
            ExecEvalExpr(list_nth(self->call->args, i), self->node.ss.ps.ps_ExprContext, &fcinfo->args[i].isnull);
    self->messages = tuplestore_begin_heap(false, false, work_mem);
    if (!PG_ARGISNULL(0)) {
        self->rows =
            batch_rows_open(fcinfo, TupleDescAttr(self->node.ss.ss_ScanTupleSlot->tts_tupleDescriptor, 0)->atttypid,
                            function_of((Node *)self->call->expr) == CALLS_EXPLAIN_BATCH);
        batch_run(&self->rows->request, keep_message, self);
    }
    MemoryContextSwitchTo(caller);
}

static TupleTableSlot *next_row(ScanState *node)
{
    RowsState *self = (RowsState *)node;
    TupleTableSlot *slot = ExecClearTuple(node->ss_ScanTupleSlot);
    if (!self->messages)
        run_call(self);
    while (!self->rows || !batch_rows_next(self->rows)) {
        bool is_null;
        if (!self->rows || !tuplestore_gettupleslot(self->messages, true, false, self->message))
            return slot;
        batch_cursor_open(&self->rows->cursor, &self->rows->request,
                          (bytea *)DatumGetPointer(slot_getattr(self->message, 1, &is_null)));
    }
    memcpy(slot->tts_values, self->rows->values, sizeof self->rows->values);
    memcpy(slot->tts_isnull, self->rows->nulls, sizeof self->rows->nulls);
    return ExecStoreVirtualTuple(slot);
}

static TupleTableSlot *execute_rows(CustomScanState *node)
{
    return ExecScan(&node->ss, next_row, recheck_nothing);
}

static void end_rows(CustomScanState *node)
{
    RowsState *self = (RowsState *)node;
    ExecClearTuple(self->message);
    if (self->messages)
        tuplestore_end(self->messages);
    MemoryContextReset(self->context);
    self->messages = NULL;
    self->rows = NULL;
}

static void rescan_rows(CustomScanState *node)
{
    RowsState *self = (RowsState *)node;
    if (node->ss.ps.chgParam) {
        end_rows(node);
    } else if (self->rows) {
        tuplestore_rescan(self->messages);
        self->rows->cursor.rows_left = self->rows->next_output = 0;
    }
    ExecScanReScan(&node->ss);
}

static const CustomExecMethods EXEC_METHODS = {
    .CustomName = NODE_NAME,
    .BeginCustomScan = begin_rows,
    .ExecCustomScan = execute_rows,
    .EndCustomScan = end_rows,
    .ReScanCustomScan = rescan_rows,
};

static Node *create_state(CustomScan *plan)
{
    return new_scan_state(sizeof(RowsState), &EXEC_METHODS);
}

static const CustomScanMethods SCAN_METHODS = {NODE_NAME, create_state};

static Node *call_of(const RangeTblEntry *entry)
{
    return linitial_node(RangeTblFunction, entry->functions)->funcexpr;
}

static Plan *plan_rows(PlannerInfo *root, RelOptInfo *relation, CustomPath *path, List *targets, List *clauses,
                       List *children)
{
    CustomScan *plan = makeNode(CustomScan);
    Node *call = call_of(planner_rt_fetch(relation->relid, root));
    TupleDesc type = get_expr_result_tupdesc(call, false);
    for (AttrNumber number = 1; number <= BATCH_COLUMNS; number++) {
        Form_pg_attribute column = TupleDescAttr(type, number - 1);
        Var *var =
            makeVar((int)relation->relid, number, column->atttypid, column->atttypmod, column->attcollation, 0);
        plan->custom_scan_tlist =
            lappend(plan->custom_scan_tlist, makeTargetEntry((Expr *)var, number, NULL, false));
    }
    plan->scan.plan.targetlist = targets;
    plan->scan.plan.qual = extract_actual_clauses(clauses, false);
    plan->custom_exprs = list_make1(call);
    plan->methods = &SCAN_METHODS;
    return (Plan *)plan;
}

static const CustomPathMethods PATH_METHODS = {.CustomName = NODE_NAME, .PlanCustomPath = plan_rows};

static bool reads_whole_row(const RelOptInfo *relation)
{
    Bitmapset *columns = NULL;
    pull_varattnos(
        (Node *)list_make2(relation->reltarget->exprs, extract_actual_clauses(relation->baserestrictinfo, false)),
        relation->relid, &columns);
    return bms_is_member(-FirstLowInvalidHeapAttributeNumber, columns);
}

/* Locking rows, as UPDATE does, needs the whole row too. */
static void replace_function_scan(PlannerInfo *root, RelOptInfo *relation, Index number, RangeTblEntry *entry)
{
    if (next_pathlist_hook)
        next_pathlist_hook(root, relation, number, entry);
    if (!gbm_enable_batching || entry->rtekind != RTE_FUNCTION || list_length(entry->functions) != 1 ||
        entry->funcordinality || !bms_is_empty(relation->lateral_relids) ||
        function_of(call_of(entry)) < CALLS_PREDICT_BATCH || reads_whole_row(relation))
        return;
    const Path *scan = linitial(relation->pathlist);
    if (scan->pathtype != T_FunctionScan)
        return;
    CustomPath *path = makeNode(CustomPath);
    path->path = *scan;
    path->path.type = T_CustomPath;
    path->path.pathtype = T_CustomScan;
    path->flags = CUSTOMPATH_SUPPORT_PROJECTION;
    path->methods = &PATH_METHODS;
    relation->pathlist = list_make1(path);
}

void batch_rows_install(void)
{
    RegisterCustomScanMethods(&SCAN_METHODS);
    next_pathlist_hook = set_rel_pathlist_hook;
    set_rel_pathlist_hook = replace_function_scan;
}
