/*
 * Finds the calls to batch, and rewrites a copy of the finished plan. By then every expression has its place, and a
 * session's first query is served as well as any other. Cached plans stay as they are.
 */
#include "pg/scoring/batching.h"

#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "optimizer/tlist.h"
#include "tcop/pquery.h"

#include "pg/scoring/calls.h"
#include "pg/walkers.h"

static ExecutorStart_hook_type next_start_hook;

static bool is_fixed(const Node *node)
{
    return IsA(node, Const) || IsA(node, Param) ||
           (IsA(node, RelabelType) && is_fixed((Node *)((const RelabelType *)node)->arg));
}

/* What a call returns, or -1 unless it scores with one model for the whole scan. */
static int answer_of(const Node *node)
{
    int function = function_of(node);
    if (function < 0 || function > ANSWER_OUTPUTS)
        return -1;
    List *arguments = ((const FuncExpr *)node)->args;
    const Node *model = linitial(arguments), *raw = llast(arguments);
    List *lookup = function_of(model) == CALLS_MODEL ? ((const FuncExpr *)model)->args
                                                     : list_make2((void *)model, (void *)model);
    if (!is_fixed(linitial(lookup)) || !is_fixed(lsecond(lookup)) ||
        (function == ANSWER_OUTPUTS && !IsA(raw, Const)))
        return -1;
    return function == ANSWER_OUTPUTS && DatumGetBool(((const Const *)raw)->constvalue) ? ANSWER_MARGINS : function;
}

const Node *scanned_input(const FuncExpr *call)
{
    const Node *input = lsecond(call->args);
    while (IsA(input, ConvertRowtypeExpr)) /* a partition's columns have its parent's names */
        input = (Node *)((const ConvertRowtypeExpr *)input)->arg;
    if (IsA(input, Var))
        return ((const Var *)input)->varattno >= 0 ? input : NULL;
    if (!IsA(input, RowExpr) || !((const RowExpr *)input)->colnames)
        return NULL;
    ListCell *cell;
    foreach (cell, ((const RowExpr *)input)->args)
        if (!IsA(lfirst(cell), Var) || lfirst_node(Var, cell)->varattno <= 0)
            return NULL;
    return input;
}

bool is_batchable(const Node *node)
{
    return answer_of(node) >= 0 && scanned_input((const FuncExpr *)node);
}

bool has_batchable(Node *node, void *unused)
{
    return node && (is_batchable(node) || expression_tree_walker(node, has_batchable, unused));
}

typedef struct Rewriter {
    PlannedStmt *statement;
    int last_node_id;
    CustomScan *batch;
    Plan *below;
    List *marked;
} Rewriter;

static Node *replace_calls(Node *node, Rewriter *rewriter)
{
    if (!node || !is_batchable(node))
        return expression_tree_mutator(node, replace_calls, rewriter);
    CustomScan *batch = rewriter->batch;
    int number = 0;
    while (number < list_length(batch->custom_exprs) && !equal(list_nth(batch->custom_exprs, number), node))
        number++;
    if (number == list_length(batch->custom_exprs)) {
        List **types = &rewriter->statement->paramExecTypes;
        batch->custom_exprs = lappend(batch->custom_exprs, node);
        batch->custom_private =
            lappend(batch->custom_private, list_make2_int(answer_of(node), list_length(*types)));
        *types = lappend_oid(*types, exprType(node));
    }
    Param *answer = makeNode(Param);
    answer->paramkind = PARAM_EXEC;
    answer->paramid = list_nth_int(list_nth(batch->custom_private, number), CALL_PARAMETER);
    answer->paramtype = exprType(node);
    answer->paramtypmod = answer->location = -1;
    CoalesceExpr *either = makeNode(CoalesceExpr);
    either->coalescetype = answer->paramtype;
    either->coalescecollid = answer->paramcollid = exprCollation(node);
    either->args = list_make2(answer, node);
    either->location = -1;
    return (Node *)either;
}

/* Makes a join return each column that its target list reads, and has the list read them from there. */
static Node *pass_columns(Node *node, Rewriter *rewriter)
{
    if (!node || !IsA(node, Var))
        return expression_tree_mutator(node, pass_columns, rewriter);
    List **columns = &rewriter->below->targetlist;
    TargetEntry *column = tlist_member((Expr *)node, *columns);
    if (!column) {
        column = makeTargetEntry((Expr *)node, (AttrNumber)(list_length(*columns) + 1), NULL, false);
        *columns = lappend(*columns, column);
        rewriter->batch->custom_scan_tlist =
            lappend(rewriter->batch->custom_scan_tlist,
                    makeTargetEntry((Expr *)makeVarFromTargetEntry(OUTER_VAR, column), column->resno, NULL, false));
    }
    return (Node *)makeVarFromTargetEntry(INDEX_VAR, column);
}

static Plan *wrap(Plan *plan, Rewriter *rewriter)
{
    CustomScan *batch = rewriter->batch = makeNode(CustomScan);
    Plan *own = &batch->scan.plan;
    *own = *plan;
    own->type = T_CustomScan;
    own->plan_node_id = ++rewriter->last_node_id;
    own->parallel_aware = false;
    own->lefttree = rewriter->below = plan;
    own->righttree = NULL;
    batch->methods = &BATCH_METHODS;
    plan->targetlist = plan->initPlan = NIL;
    if (is_join(plan)) {
        own->targetlist = (List *)pass_columns((Node *)own->targetlist, rewriter);
        own->qual = NIL;
    } else {
        int early = conditions_below(plan);
        own->qual = (List *)replace_calls((Node *)list_copy_tail(plan->qual, early), rewriter);
        plan->qual = list_truncate(plan->qual, early);
        batch->scan.scanrelid = ((Scan *)plan)->scanrelid;
        batch->custom_relids = bms_make_singleton((int)batch->scan.scanrelid);
    }
    own->targetlist = (List *)replace_calls((Node *)own->targetlist, rewriter);
    return own;
}

/* The addresses of a node's children, as far as batching goes down. */
static List *children_of(Plan *plan)
{
    List *addresses = list_make2(&plan->lefttree, &plan->righttree);
    ListCell *cell;
    foreach (cell, IsA(plan, Append)        ? ((Append *)plan)->appendplans
                   : IsA(plan, MergeAppend) ? ((MergeAppend *)plan)->mergeplans
                   : IsA(plan, CustomScan)  ? ((CustomScan *)plan)->custom_plans
                                            : NIL)
        addresses = lappend(addresses, &lfirst(cell));
    return IsA(plan, SubqueryScan) ? lappend(addresses, &((SubqueryScan *)plan)->subplan) : addresses;
}

static Plan *rewrite(Plan *plan, Rewriter *rewriter, bool is_read_whole)
{
    if (!plan || IsA(plan, CustomScan))
        return plan;
    /* A merge join marks its place in its inner input, which the node cannot do. */
    if (IsA(plan, MergeJoin) && IsA(plan->righttree, IndexScan))
        rewriter->marked = lappend(rewriter->marked, plan->righttree);
    if (!list_member_ptr(rewriter->marked, plan) && may_read_ahead(plan, is_read_whole) &&
        has_batchable((Node *)list_make2(plan->targetlist, is_join(plan) ? NIL : plan->qual), NULL)) {
        plan->lefttree = rewrite(plan->lefttree, rewriter, false);
        plan->righttree = rewrite(plan->righttree, rewriter, false);
        return wrap(plan, rewriter);
    }
    bool gathers_all = IsA(plan, Agg) && ((Agg *)plan)->aggstrategy != AGG_SORTED && !((Agg *)plan)->groupingSets;
    if (gathers_all)
        rewrite_aggregate((Agg *)plan);
    bool passes_on = IsA(plan, Append) || IsA(plan, Gather) || IsA(plan, Result) || IsA(plan, SubqueryScan);
    ListCell *cell;
    foreach (cell, children_of(plan))
        *(Plan **)lfirst(cell) = rewrite(*(Plan **)lfirst(cell), rewriter,
                                         gathers_all || IsA(plan, Sort) || IsA(plan, Hash) ||
                                             IsA(plan, ModifyTable) || (passes_on && is_read_whole));
    return plan;
}

static bool has_scoring_call(Node *node, void *unused)
{
    return node && (answer_of(node) >= 0 || expression_tree_walker(node, has_scoring_call, unused));
}

/* Notes the highest node id, and returns whether there may be anything to batch. */
static bool survey(Plan *plan, Rewriter *rewriter)
{
    if (!plan)
        return false;
    bool may_batch = (IsA(plan, Agg) || may_read_ahead(plan, true)) &&
                     has_scoring_call((Node *)list_make2(plan->targetlist, plan->qual), NULL);
    rewriter->last_node_id = Max(rewriter->last_node_id, plan->plan_node_id);
    ListCell *cell;
    foreach (cell, children_of(plan))
        may_batch |= survey(*(Plan **)lfirst(cell), rewriter);
    foreach (cell, IsA(plan, BitmapAnd)  ? ((BitmapAnd *)plan)->bitmapplans
                   : IsA(plan, BitmapOr) ? ((BitmapOr *)plan)->bitmapplans
                                         : NIL)
        survey(lfirst(cell), rewriter);
    return may_batch;
}

/* Locking rows, moving backwards and WHERE CURRENT OF all need the scan to stand on the row being returned. */
static bool allows_batching(const QueryDesc *query, int flags)
{
    const PlannedStmt *statement = query->plannedstmt;
    bool opens_cursor = ActivePortal && ActivePortal->name[0] && ActivePortal->status == PORTAL_DEFINED;
    return gbm_enable_batching && statement->invalItems && !statement->rowMarks && !statement->hasModifyingCTE &&
           (statement->commandType == CMD_SELECT || statement->commandType == CMD_INSERT) &&
           !(flags & (EXEC_FLAG_BACKWARD | EXEC_FLAG_MARK)) && !opens_cursor;
}

static void start_executor(QueryDesc *query, int flags)
{
    Rewriter rewriter = {query->plannedstmt};
    bool may_batch = allows_batching(query, flags) && survey(query->plannedstmt->planTree, &rewriter);
    ListCell *cell;
    foreach (cell, allows_batching(query, flags) ? query->plannedstmt->subplans : NIL)
        may_batch |= survey(lfirst(cell), &rewriter);
    if (may_batch) {
        MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(query));
        PlannedStmt *statement = rewriter.statement = query->plannedstmt =
            (PlannedStmt *)copyObjectImpl(query->plannedstmt);
        statement->planTree = rewrite(statement->planTree, &rewriter, false);
        foreach (cell, statement->subplans)
            lfirst(cell) = rewrite(lfirst(cell), &rewriter, false);
        MemoryContextSwitchTo(caller);
    }
    (next_start_hook ? next_start_hook : standard_ExecutorStart)(query, flags);
}

void batching_install(void)
{
    RegisterCustomScanMethods(&BATCH_METHODS);
    next_start_hook = ExecutorStart_hook;
    ExecutorStart_hook = start_executor;
}
