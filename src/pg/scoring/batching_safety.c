/* Where rows can be read ahead without changing what a query does. */
#include "pg/scoring/batching.h"

#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"

/* Reading ahead is not worth setting up for fewer rows. */
#define LEAST_BATCHED_ROWS 32

int conditions_below(const Plan *scan)
{
    int count = 0;
    while (count < list_length(scan->qual) && !has_batchable(list_nth(scan->qual, count), NULL))
        count++;
    return count;
}

bool is_table_scan(const Plan *plan)
{
    return IsA(plan, SeqScan) || IsA(plan, BitmapHeapScan) || IsA(plan, IndexScan);
}

bool is_join(const Plan *plan)
{
    return IsA(plan, NestLoop) || IsA(plan, HashJoin) || IsA(plan, MergeJoin);
}

static bool is_harmless(List *expressions)
{
    return !contain_leaked_vars((Node *)expressions) && !contain_volatile_functions((Node *)expressions) &&
           !contain_subplans((Node *)expressions);
}

static bool yields_harmlessly(const Plan *plan);

static bool joins_harmlessly(const Plan *plan)
{
    List *keys = IsA(plan, HashJoin)    ? ((const HashJoin *)plan)->hashclauses
                 : IsA(plan, MergeJoin) ? ((const MergeJoin *)plan)->mergeclauses
                                        : NIL;
    return is_harmless(list_make3(plan->qual, ((const Join *)plan)->joinqual, keys)) &&
           yields_harmlessly(plan->lefttree) && yields_harmlessly(plan->righttree);
}

/* Whether more rows can be asked of a join's input with no risk of an error or a side effect. */
static bool yields_harmlessly(const Plan *plan)
{
    if (IsA(plan, Hash) || IsA(plan, Sort)) /* they have read everything by their first row */
        return true;
    ListCell *cell;
    foreach (cell, plan->targetlist)
        if (!is_harmless(list_make1(lfirst_node(TargetEntry, cell)->expr)))
            return false;
    if (is_join(plan))
        return joins_harmlessly(plan);
    if (IsA(plan, Material) || IsA(plan, Memoize))
        return yields_harmlessly(plan->lefttree);
    List *keys = IsA(plan, IndexScan) ? ((const IndexScan *)plan)->indexqualorig : NIL;
    return (IsA(plan, SeqScan) || IsA(plan, IndexScan)) && is_harmless(list_make2(plan->qual, keys));
}

/* Conditions run early on the rows read ahead. Unless every row is read anyway, they must be unable to fail. */
bool may_read_ahead(const Plan *plan, bool is_read_whole)
{
    if (plan->plan_rows < LEAST_BATCHED_ROWS || !(is_table_scan(plan) || is_join(plan)) ||
        contain_subplans((Node *)plan->qual) || contain_subplans((Node *)plan->targetlist))
        return false;
    if (is_join(plan))
        return joins_harmlessly(plan);
    Node *early = (Node *)list_truncate(list_copy(plan->qual), conditions_below(plan));
    return !contain_volatile_functions(early) && (is_read_whole || !contain_leaked_vars(early));
}
