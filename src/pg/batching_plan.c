/*
 * Finds the calls to batch, and rewrites a copy of the finished plan. By then every expression has its place, and a
 * session's first query is served as well as any other. Cached plans stay as they are.
 */
#include "pg/batching.h"

#include "access/transam.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "tcop/pquery.h"
#include "utils/lsyscache.h"

/* Reading ahead is not worth setting up for fewer rows. */
#define LEAST_BATCHED_ROWS 32

PGDLLEXPORT Datum gbm_model(PG_FUNCTION_ARGS), gbm_predict(PG_FUNCTION_ARGS), gbm_classify(PG_FUNCTION_ARGS),
    gbm_probabilities(PG_FUNCTION_ARGS), gbm_outputs(PG_FUNCTION_ARGS), gbm_explain(PG_FUNCTION_ARGS);

static const struct {
    const char *name;
    PGFunction function;
} FUNCTIONS[] = {[ANSWER_PREDICTION] = {"gbm_predict", gbm_predict},
                 [ANSWER_CLASS] = {"gbm_classify", gbm_classify},
                 [ANSWER_PROBABILITIES] = {"gbm_probabilities", gbm_probabilities},
                 [ANSWER_OUTPUTS] = {"gbm_outputs", gbm_outputs},
                 {"gbm_model", gbm_model},
                 {"gbm_explain", gbm_explain}};

static ExecutorStart_hook_type next_start_hook;

/* Its place in FUNCTIONS, or -1. */
static int function_of(const Node *node)
{
    Oid oid = node && IsA(node, FuncExpr) ? ((const FuncExpr *)node)->funcid : InvalidOid;
    const char *name = oid >= FirstNormalObjectId ? get_func_name(oid) : NULL;
    for (int i = 0; name && i < lengthof(FUNCTIONS); i++)
        if (strcmp(name, FUNCTIONS[i].name) == 0) {
            FmgrInfo function;
            fmgr_info(oid, &function);
            return function.fn_addr == FUNCTIONS[i].function ? i : -1;
        }
    return -1;
}

bool calls_function(const Node *node, const char *name)
{
    int function = function_of(node);
    return function >= 0 && strcmp(FUNCTIONS[function].name, name) == 0;
}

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
    List *lookup = calls_function(model, "gbm_model") ? ((const FuncExpr *)model)->args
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
        return ((const Var *)input)->varattno == 0 ? input : NULL;
    if (!IsA(input, RowExpr) || !((const RowExpr *)input)->colnames)
        return NULL;
    ListCell *cell;
    foreach (cell, ((const RowExpr *)input)->args)
        if (!IsA(lfirst(cell), Var) || lfirst_node(Var, cell)->varattno <= 0)
            return NULL;
    return input;
}

static bool is_batchable(const Node *node)
{
    return answer_of(node) >= 0 && scanned_input((const FuncExpr *)node);
}

static bool has_batchable(Node *node, void *unused)
{
    return node && (is_batchable(node) || expression_tree_walker(node, has_batchable, unused));
}

typedef struct Rewriter {
    PlannedStmt *statement;
    int last_node_id;
    CustomScan *batch;
    Plan *below;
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

/* How many of a scan's conditions stay with it, being ahead of the first that scores. */
static int conditions_below(const Plan *scan)
{
    int count = 0;
    while (count < list_length(scan->qual) && !has_batchable(list_nth(scan->qual, count), NULL))
        count++;
    return count;
}

/* Conditions run early on the rows read ahead. Unless every row is read anyway, they must be unable to fail. */
static bool may_read_ahead(const Plan *plan, bool is_read_whole)
{
    if (!IsA(plan, SeqScan) && !IsA(plan, BitmapHeapScan))
        return false;
    Node *early = (Node *)list_truncate(list_copy(plan->qual), conditions_below(plan));
    return plan->plan_rows >= LEAST_BATCHED_ROWS && !contain_subplans((Node *)plan->qual) &&
           !contain_subplans((Node *)plan->targetlist) && !contain_volatile_functions(early) &&
           (is_read_whole || !contain_leaked_vars(early));
}

static Plan *wrap_scan(Plan *plan, Rewriter *rewriter)
{
    int early = conditions_below(plan);
    CustomScan *batch = rewriter->batch = makeNode(CustomScan);
    Plan *own = &batch->scan.plan;
    *own = *plan;
    own->type = T_CustomScan;
    own->plan_node_id = ++rewriter->last_node_id;
    own->parallel_aware = false;
    own->lefttree = NULL;
    own->targetlist = (List *)replace_calls((Node *)plan->targetlist, rewriter);
    own->qual = (List *)replace_calls((Node *)list_copy_tail(plan->qual, early), rewriter);
    batch->scan.scanrelid = ((Scan *)plan)->scanrelid;
    batch->custom_relids = bms_make_singleton((int)batch->scan.scanrelid);
    batch->custom_plans = list_make1(plan);
    batch->methods = &BATCH_METHODS;
    /* The node takes the rows from the scan's own slot, so the scan has nothing to project. */
    plan->targetlist = NIL;
    plan->qual = list_truncate(plan->qual, early);
    plan->initPlan = NIL;
    return own;
}

/* The call as this node would make it of its own output column, or NULL. With `adds`, it becomes a further column.
 */
static Node *hand_down(Plan *plan, const FuncExpr *call, bool adds)
{
    const Var *input = lsecond(call->args);
    FuncExpr *own = (FuncExpr *)copyObjectImpl(call);
    lsecond(own->args) = list_nth_node(TargetEntry, plan->targetlist, input->varattno - 1)->expr;
    Node *column = (Node *)own;
    if (IsA(plan, Append)) {
        ListCell *cell;
        foreach (cell, ((Append *)plan)->appendplans)
            if (!hand_down(lfirst(cell), call, adds))
                return NULL;
        column = (Node *)makeVar(OUTER_VAR, (AttrNumber)(list_length(plan->targetlist) + 1), call->funcresulttype,
                                 -1, call->funccollid, 0);
    } else if ((!IsA(plan, SeqScan) && !IsA(plan, BitmapHeapScan)) || !scanned_input(own)) {
        return NULL;
    }
    if (adds)
        plan->targetlist =
            lappend(plan->targetlist,
                    makeTargetEntry((Expr *)column, (AttrNumber)(list_length(plan->targetlist) + 1), NULL, false));
    return column;
}

/* Moves the calls that an aggregate makes for every row into the scan below. One under CASE or FILTER stays. */
static Node *hand_down_calls(Node *node, Rewriter *rewriter)
{
    if (answer_of(node) >= 0 && IsA(lsecond(((FuncExpr *)node)->args), Var) &&
        hand_down(rewriter->below, (FuncExpr *)node, false)) {
        hand_down(rewriter->below, (FuncExpr *)node, true);
        return (Node *)makeVar(OUTER_VAR, (AttrNumber)list_length(rewriter->below->targetlist), exprType(node), -1,
                               exprCollation(node), 0);
    }
    bool evaluates_all =
        node && (IsA(node, List) || IsA(node, TargetEntry) || IsA(node, FuncExpr) || IsA(node, OpExpr) ||
                 IsA(node, RelabelType) || IsA(node, CoerceViaIO) || IsA(node, MinMaxExpr));
    return evaluates_all ? expression_tree_mutator(node, hand_down_calls, rewriter) : node;
}

static bool serve_aggregates(Node *node, Rewriter *rewriter)
{
    if (!node || !IsA(node, Aggref))
        return expression_tree_walker(node, serve_aggregates, rewriter);
    if (!((Aggref *)node)->aggfilter)
        ((Aggref *)node)->args = (List *)hand_down_calls((Node *)((Aggref *)node)->args, rewriter);
    return false;
}

static bool note_column(Node *node, Bitmapset **used)
{
    if (node && IsA(node, Var))
        *used = bms_add_member(*used, ((Var *)node)->varattno);
    return expression_tree_walker(node, note_column, used);
}

/* Forming a whole row costs as much as scoring it, so one that the aggregate no longer reads becomes NULL. */
static void drop_unused_rows(Plan *plan, const Bitmapset *used)
{
    ListCell *cell;
    foreach (cell, IsA(plan, Append) ? ((Append *)plan)->appendplans : NIL)
        drop_unused_rows(lfirst(cell), used);
    foreach (cell, IsA(plan, Append) ? NIL : plan->targetlist) {
        TargetEntry *entry = lfirst(cell);
        if (!bms_is_member(entry->resno, used) && type_is_rowtype(exprType((Node *)entry->expr)))
            entry->expr =
                (Expr *)makeNullConst(exprType((Node *)entry->expr), exprTypmod((Node *)entry->expr), InvalidOid);
    }
}

static void rewrite_aggregate(Agg *aggregate, Rewriter *rewriter)
{
    Node *expressions = (Node *)list_make2(aggregate->plan.targetlist, aggregate->plan.qual);
    int columns = list_length(aggregate->plan.lefttree->targetlist);
    rewriter->below = aggregate->plan.lefttree;
    serve_aggregates(expressions, rewriter);
    if (columns == list_length(rewriter->below->targetlist))
        return;
    Bitmapset *used = NULL;
    note_column(expressions, &used);
    for (int i = 0; i < aggregate->numCols; i++)
        used = bms_add_member(used, aggregate->grpColIdx[i]);
    drop_unused_rows(rewriter->below, used);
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
    if (may_read_ahead(plan, is_read_whole) &&
        (has_batchable((Node *)plan->targetlist, NULL) || has_batchable((Node *)plan->qual, NULL)))
        return wrap_scan(plan, rewriter);
    bool gathers_all = IsA(plan, Agg) && ((Agg *)plan)->aggstrategy != AGG_SORTED && !((Agg *)plan)->groupingSets;
    if (gathers_all)
        rewrite_aggregate((Agg *)plan, rewriter);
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
