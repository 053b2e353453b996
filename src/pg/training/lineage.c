#include "pg/training/lineage.h"

#include "access/relation.h"
#include "access/sysattr.h"
#include "catalog/dependency.h"
#include "miscadmin.h"
#include "parser/parsetree.h"
#include "rewrite/prs2lock.h"
#include "utils/rel.h"

/* `queries` holds the query that an expression is in, and then those around it. */
static Lineage trace_output(List *queries, AttrNumber output);

static bool owns_sequence(Relation relation, AttrNumber attribute)
{
    ListCell *cell;
    foreach (cell, getOwnedSequences(RelationGetRelid(relation))) {
        Oid table;
        int32 column;
        if (sequenceIsOwned(lfirst_oid(cell), DEPENDENCY_AUTO, &table, &column) && column == attribute)
            return true;
    }
    return false;
}

static Lineage table_lineage(Relation relation, AttrNumber attribute)
{
    Form_pg_attribute column = TupleDescAttr(RelationGetDescr(relation), attribute - 1);
    if (column->attidentity)
        return LINEAGE_IDENTITY;
    if (column->atthasdef && owns_sequence(relation, attribute))
        return LINEAGE_SERIAL;
    Bitmapset *key = RelationGetIndexAttrBitmap(relation, INDEX_ATTR_BITMAP_PRIMARY_KEY);
    if (bms_equal(key, bms_make_singleton(attribute - FirstLowInvalidHeapAttributeNumber)))
        return LINEAGE_PRIMARY_KEY;
    return column->attgenerated ? LINEAGE_GENERATED : LINEAGE_PLAIN;
}

static Lineage trace_relation(Oid oid, AttrNumber attribute)
{
    Relation relation = relation_open(oid, AccessShareLock);
    char kind = relation->rd_rel->relkind;
    Lineage lineage = LINEAGE_PLAIN;
    if (kind != RELKIND_VIEW && kind != RELKIND_MATVIEW)
        lineage = table_lineage(relation, attribute);
    for (int i = 0; (kind == RELKIND_VIEW || kind == RELKIND_MATVIEW) && i < relation->rd_rules->numLocks; i++)
        if (relation->rd_rules->rules[i]->event == CMD_SELECT)
            lineage = trace_output(list_make1(linitial(relation->rd_rules->rules[i]->actions)), attribute);
    relation_close(relation, NoLock);
    return lineage;
}

static Lineage trace_with_query(List *queries, const RangeTblEntry *entry, AttrNumber attribute)
{
    queries = list_copy_tail(queries, (int)entry->ctelevelsup);
    ListCell *cell;
    foreach (cell, entry->self_reference ? NIL : linitial_node(Query, queries)->cteList) {
        CommonTableExpr *with = lfirst(cell);
        if (strcmp(with->ctename, entry->ctename) == 0)
            return trace_output(lcons(with->ctequery, queries), attribute);
    }
    return LINEAGE_PLAIN;
}

static Lineage trace_expression(List *queries, const Node *expression)
{
    check_stack_depth();
    const Var *var = expression && IsA(expression, Var) ? (const Var *)expression : NULL;
    if (!var || var->varattno <= 0)
        return LINEAGE_PLAIN;
    queries = list_copy_tail(queries, (int)var->varlevelsup);
    const RangeTblEntry *entry = rt_fetch(var->varno, linitial_node(Query, queries)->rtable);
    switch (entry->rtekind) {
    case RTE_RELATION:
        return trace_relation(entry->relid, var->varattno);
    case RTE_SUBQUERY:
        return trace_output(lcons(entry->subquery, queries), var->varattno);
    case RTE_JOIN:
        return trace_expression(queries, list_nth(entry->joinaliasvars, var->varattno - 1));
    case RTE_CTE:
        return trace_with_query(queries, entry, var->varattno);
#if PG_VERSION_NUM >= 180000
    case RTE_GROUP:
        return trace_expression(queries, list_nth(entry->groupexprs, var->varattno - 1));
#endif
    default:
        return LINEAGE_PLAIN;
    }
}

static Lineage trace_output(List *queries, AttrNumber output)
{
    const TargetEntry *entry = get_tle_by_resno(linitial_node(Query, queries)->targetList, output);
    return entry ? trace_expression(queries, (const Node *)entry->expr) : LINEAGE_PLAIN;
}

Lineage column_lineage(const Source *source, int position)
{
    return trace_output(list_make1(source->query), (AttrNumber)(position + 1));
}
