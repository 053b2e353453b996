/* Moves an aggregate's scoring calls down into the scan, where they can be batched. */
#include "pg/scoring/batching.h"

#include "nodes/makefuncs.h"

#include "pg/walkers.h"

static Node *spell_out_columns(Node *node, Plan *plan)
{
    if (node && IsA(node, Var))
        return (Node *)list_nth_node(TargetEntry, plan->targetlist, ((Var *)node)->varattno - 1)->expr;
    return expression_tree_mutator(node, spell_out_columns, plan);
}

/*
 * The call as this node would make it of its own output column, or NULL. With `adds`, it becomes a further column.
 */
static Node *hand_down(Plan *plan, const FuncExpr *call, bool adds)
{
    FuncExpr *own = (FuncExpr *)copyObjectImpl(call);
    lsecond(own->args) = spell_out_columns(lsecond(call->args), plan);
    Node *column = (Node *)own;
    if (IsA(plan, Append)) {
        ListCell *cell;
        foreach (cell, ((Append *)plan)->appendplans)
            if (!hand_down(lfirst(cell), call, adds))
                return NULL;
        column = (Node *)makeVar(OUTER_VAR, (AttrNumber)(list_length(plan->targetlist) + 1), call->funcresulttype,
                                 -1, call->funccollid, 0);
    } else if (!(is_table_scan(plan) || is_join(plan)) || !scanned_input(own)) {
        return NULL;
    }
    if (adds)
        plan->targetlist =
            lappend(plan->targetlist,
                    makeTargetEntry((Expr *)column, (AttrNumber)(list_length(plan->targetlist) + 1), NULL, false));
    return column;
}

/* Moves the calls that an aggregate makes for every row into the scan below. One under CASE or FILTER stays. */
static Node *hand_down_calls(Node *node, Plan *below)
{
    if (is_batchable(node) && hand_down(below, (FuncExpr *)node, false)) {
        hand_down(below, (FuncExpr *)node, true);
        return (Node *)makeVar(OUTER_VAR, (AttrNumber)list_length(below->targetlist), exprType(node), -1,
                               exprCollation(node), 0);
    }
    bool evaluates_all =
        node && (IsA(node, List) || IsA(node, TargetEntry) || IsA(node, FuncExpr) || IsA(node, OpExpr) ||
                 IsA(node, RelabelType) || IsA(node, CoerceViaIO) || IsA(node, MinMaxExpr));
    return evaluates_all ? expression_tree_mutator(node, hand_down_calls, below) : node;
}

static bool serve_aggregates(Node *node, Plan *below)
{
    if (!node || !IsA(node, Aggref))
        return expression_tree_walker(node, serve_aggregates, below);
    if (!((Aggref *)node)->aggfilter)
        ((Aggref *)node)->args = (List *)hand_down_calls((Node *)((Aggref *)node)->args, below);
    return false;
}

static bool note_column(Node *node, Bitmapset **used)
{
    if (node && IsA(node, Var))
        *used = bms_add_member(*used, ((Var *)node)->varattno);
    return expression_tree_walker(node, note_column, used);
}

/* Keeping a row costs as much as scoring it, so the columns that the aggregate no longer reads become NULL. */
static void drop_unused_columns(Plan *plan, const Bitmapset *used)
{
    ListCell *cell;
    foreach (cell, IsA(plan, Append) ? ((Append *)plan)->appendplans : NIL)
        drop_unused_columns(lfirst(cell), used);
    foreach (cell, IsA(plan, Append) ? NIL : plan->targetlist) {
        TargetEntry *entry = lfirst(cell);
        if (!bms_is_member(entry->resno, used) && (IsA(entry->expr, Var) || IsA(entry->expr, ConvertRowtypeExpr)))
            entry->expr =
                (Expr *)makeNullConst(exprType((Node *)entry->expr), exprTypmod((Node *)entry->expr), InvalidOid);
    }
}

void rewrite_aggregate(Agg *aggregate)
{
    Node *expressions = (Node *)list_make2(aggregate->plan.targetlist, aggregate->plan.qual);
    Plan *below = aggregate->plan.lefttree;
    int columns = list_length(below->targetlist);
    serve_aggregates(expressions, below);
    if (columns == list_length(below->targetlist))
        return;
    Bitmapset *used = NULL;
    note_column(expressions, &used);
    for (int i = 0; i < aggregate->numCols; i++)
        used = bms_add_member(used, aggregate->grpColIdx[i]);
    drop_unused_columns(below, used);
}
