/*
 * A shard must read just what postgres_fdw would have fetched for this role. Wherever that is in doubt, rows are
 * pulled.
 */
#include "pg/shards/layout.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "parser/parsetree.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/partcache.h"
#include "utils/rel.h"
#include "utils/rls.h"

#include "pg/walkers.h"

List *foreign_partitions(Oid relation)
{
    List *found = NIL;
    ListCell *cell;
    foreach (cell, find_all_inheritors(relation, NoLock, NULL))
        if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_FOREIGN_TABLE)
            found = lappend_oid(found, lfirst_oid(cell));
    return found;
}

static bool reads_shards(Node *node, void *unused)
{
    const RangeTblEntry *entry = node && IsA(node, RangeTblEntry) ? (RangeTblEntry *)node : NULL;
    if (node && IsA(node, Query))
        return query_tree_walker((Query *)node, reads_shards, NULL, QTW_EXAMINE_RTES_BEFORE);
    if (!entry)
        return expression_tree_walker(node, reads_shards, NULL);
    return entry->rtekind == RTE_RELATION && entry->relkind == RELKIND_PARTITIONED_TABLE &&
           foreign_partitions(entry->relid);
}

/*
 * The table whose columns a query merely picks, with `columns` turned into its attribute numbers. Views do not
 * count.
 */
static Oid picked_table(const Query *query, List *columns)
{
    if (list_length(query->rtable) != 1 || query->jointree->quals || query->hasAggs || query->hasTargetSRFs ||
        query->groupClause || query->groupingSets || query->havingQual || query->distinctClause ||
        query->limitCount || query->limitOffset)
        return InvalidOid;
    ListCell *cell;
    foreach (cell, columns) {
        const Var *var = (Var *)get_tle_by_resno(query->targetList, (AttrNumber)lfirst_int(cell))->expr;
        if (!IsA(var, Var) || var->varattno < 1)
            return InvalidOid;
        lfirst_int(cell) = var->varattno;
    }
    const RangeTblEntry *entry = linitial(query->rtable);
    if (entry->rtekind == RTE_SUBQUERY && !OidIsValid(entry->relid))
        return picked_table(entry->subquery, columns);
    return entry->rtekind == RTE_RELATION && entry->inh && !entry->tablesample ? entry->relid : InvalidOid;
}

const char *option_or(List *options, const char *name, const char *otherwise)
{
    ListCell *cell;
    foreach (cell, options)
        if (strcmp(lfirst_node(DefElem, cell)->defname, name) == 0)
            return defGetString(lfirst(cell));
    return otherwise;
}

static Shard *shard_of(List **shards, Oid server)
{
    ListCell *cell;
    foreach (cell, *shards)
        if (((Shard *)lfirst(cell))->server->serverid == server)
            return lfirst(cell);
    Shard *shard = palloc(sizeof *shard);
    *shard = (Shard){GetForeignServer(server), GetUserMapping(GetUserId(), server)};
    initStringInfo(&shard->query);
    *shards = lappend(*shards, shard);
    return shard;
}

static void add_partition(Shard *shard, const ForeignTable *partition, List *names)
{
    Oid relation = partition->relid;
    appendStringInfoString(&shard->query, shard->query.len ? " UNION ALL SELECT" : "SELECT");
    ListCell *cell;
    foreach (cell, names) {
        List *options = GetForeignColumnOptions(relation, get_attnum(relation, lfirst(cell)));
        appendStringInfo(&shard->query, "%s %s AS c%d", foreach_current_index(cell) ? "," : "",
                         quote_identifier(option_or(options, "column_name", lfirst(cell))),
                         foreach_current_index(cell));
    }
    appendStringInfo(
        &shard->query, " FROM %s",
        quote_qualified_identifier(
            option_or(partition->options, "schema_name", get_namespace_name(get_rel_namespace(relation))),
            option_or(partition->options, "table_name", get_rel_name(relation))));
}

static const char *judge_partition(Oid relation, List *names, List **shards)
{
    const ForeignTable *partition = GetForeignTable(relation);
    const ForeignServer *server = GetForeignServer(partition->serverid);
    const char *handler = get_func_name(GetForeignDataWrapper(server->fdwid)->fdwhandler);
    if (!handler || strcmp(handler, "postgres_fdw_handler") != 0)
        return psprintf("Server \"%s\" does not use postgres_fdw.", server->servername);
    add_partition(shard_of(shards, partition->serverid), partition, names);
    return NULL;
}

/* What keeps one member of the partition tree from training in place, or NULL. */
static const char *judge_member(Oid oid, const char *group, List *names, List **shards)
{
    const char *obstacle = NULL;
    Relation member = table_open(oid, NoLock);
    if (member->rd_rel->relkind == RELKIND_PARTITIONED_TABLE) {
        PartitionKey key = RelationGetPartitionKey(member);
        if (group && (key->partnatts != 1 || key->partattrs[0] != get_attnum(oid, group)))
            obstacle = "The table is not partitioned by the group column alone, so a group may span shards.";
    } else if (member->rd_rel->relkind != RELKIND_FOREIGN_TABLE) {
        obstacle = psprintf("Partition \"%s\" is local.", RelationGetRelationName(member));
    } else if (CheckRelationLockedByMe(member, RowExclusiveLock, true)) {
        obstacle = "This transaction may have changed rows, which only its own connections can see.";
    } else {
        obstacle = judge_partition(oid, names, shards);
    }
    table_close(member, NoLock);
    return obstacle;
}

static bool may_be_binary(const Model *request, Objective objective)
{
    const Column *target = model_target(request);
    if (objective == OBJECTIVE_AUTOMATIC)
        return target->is_categorical || target->domain > DOMAIN_FLOAT64;
    return OBJECTIVE_SPECS[objective].family == FAMILY_BINARY;
}

static const char *judge_job(const TrainingScan *scan)
{
    const Options *options = &scan->team->assignment->options;
    if (!gbm_network_interface[0])
        return "The setting gbm.network_interface is empty.";
    if (scan->team->devices.count != 1)
        return "The job names several devices, and those are this server's.";
    if (scan->fitted)
        return "Retraining compares the versions on rows that it withholds here.";
    if (options->objective == OBJECTIVE_COX)
        return "The Cox objective needs all rows in one place.";
    for (uint32 m = 0; m < options->metric_count; m++)
        if (options->metrics[m].kind == METRIC_AUC || options->metrics[m].kind == METRIC_PR_AUC)
            return "AUC needs all rows in one place.";
    if (options->folds && may_be_binary(scan->request, options->objective))
        return "gbm_cv measures AUC, which needs all rows in one place.";
    if (IsolationUsesXactSnapshot())
        return "This transaction keeps one snapshot, which only its own connections have.";
    return NULL;
}

static const char *judge_table(const TrainingScan *scan, List **shards)
{
    List *numbers = NIL, *names = NIL;
    ListCell *cell;
    foreach (cell, scan->positions)
        numbers = lappend_int(numbers, lfirst_int(cell) + 1);
    Oid table = picked_table(scan->source->query, numbers);
    if (!OidIsValid(table))
        return "The source is more than a table's columns.";
    if (check_enable_rls(table, InvalidOid, true) == RLS_ENABLED)
        return "Row security applies to the table.";
    if (pg_class_aclcheck(table, GetUserId(), ACL_SELECT) != ACLCHECK_OK)
        return "This role has no SELECT privilege on the whole table.";
    foreach (cell, numbers)
        names = lappend(names, get_attname(table, (AttrNumber)lfirst_int(cell), false));

    int group = names ? model_find_role(scan->request, ROLE_GROUP) : -1;
    foreach (cell, find_all_inheritors(table, AccessShareLock, NULL)) {
        const char *obstacle =
            judge_member(lfirst_oid(cell), group < 0 ? NULL : list_nth(names, group), names, shards);
        if (obstacle)
            return obstacle;
    }
    return list_length(*shards) > MAX_RANKS ? "There are more than " CppAsString2(MAX_RANKS) " shards." : NULL;
}

List *find_shards(const TrainingScan *scan, const char **obstacle)
{
    List *shards = NIL;
    if (scan->team->assignment->options.only_evaluates || !reads_shards((Node *)scan->source->query, NULL))
        return NIL;
    *obstacle = judge_job(scan);
    if (!*obstacle)
        *obstacle = judge_table(scan, &shards);
    return *obstacle ? NIL : shards;
}

char *type_signature(const Source *source, List *positions)
{
    StringInfoData signature;
    initStringInfo(&signature);
    ListCell *cell;
    foreach (cell, positions) {
        Form_pg_attribute column = TupleDescAttr(source->columns, lfirst_int(cell));
        appendStringInfo(&signature, "%s%s", signature.len ? ", " : "",
                         format_type_extended(column->atttypid, column->atttypmod,
                                              FORMAT_TYPE_TYPEMOD_GIVEN | FORMAT_TYPE_FORCE_QUALIFY));
    }
    return to_utf8(signature.data);
}
