/*
 * postgres_fdw ships a whole row without its columns' names, and a partition's not at all. So where a server
 * lists pg_gbm among its extensions, the row becomes gbm_row(names, columns...).
 */
#include "pg/shards/pushdown.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_proc.h"
#include "funcapi.h"
#include "nodes/makefuncs.h"
#include "nodes/pathnodes.h"
#include "parser/parsetree.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"
#include "utils/varlena.h"

#include "pg/shards/layout.h"

static bool is_worth_shipping(const RangeTblEntry *entry)
{
    if (entry->rtekind != RTE_RELATION ||
        (entry->relkind != RELKIND_FOREIGN_TABLE && entry->relkind != RELKIND_PARTITIONED_TABLE))
        return false;
    ListCell *partition, *name;
    foreach (partition, foreign_partitions(entry->relid)) {
        List *names = NIL, *options = GetForeignServer(GetForeignTable(lfirst_oid(partition))->serverid)->options;
        SplitIdentifierString(pstrdup(option_or(options, "extensions", "")), ',', &names);
        foreach (name, names)
            if (strcmp(lfirst(name), "pg_gbm") == 0)
                return true;
    }
    return false;
}

static Expr *spell_out(const Var *row, Oid relation, Oid schema)
{
    List *names = NIL, *arguments = NIL;
    Relation table = table_open(relation, NoLock);
    for (int i = 0; i < table->rd_att->natts; i++) {
        Form_pg_attribute column = TupleDescAttr(table->rd_att, i);
        if (column->attisdropped)
            continue;
        names = lappend(names, pstrdup(NameStr(column->attname)));
        arguments = lappend(arguments, makeVar(row->varno, column->attnum, column->atttypid, column->atttypmod,
                                               column->attcollation, 0));
    }
    table_close(table, NoLock);
    if (names == NIL || list_length(names) >= FUNC_MAX_ARGS)
        return NULL;
    Oid function = GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum("gbm_row"),
                                   PointerGetDatum(buildoidvector((Oid[]){TEXTARRAYOID, ANYOID}, 2)),
                                   ObjectIdGetDatum(schema));
    Const *list = makeConst(TEXTARRAYOID, -1, DEFAULT_COLLATION_OID, -1,
                            PointerGetDatum(strlist_to_textarray(names)), false, false);
    return (Expr *)makeFuncExpr(function, RECORDOID, lcons(list, arguments), InvalidOid, InvalidOid,
                                COERCE_EXPLICIT_CALL);
}

Node *make_shippable(const SupportRequestSimplify *request)
{
    const FuncExpr *call = request->fcall;
    Var *row = list_length(call->args) > 1 ? lsecond(call->args) : NULL;
    if (!request->root || !request->root->parse || !row || !IsA(row, Var) || row->varattno != 0 ||
        row->varlevelsup > 0)
        return NULL;
    const Query *query = request->root->parse;
    const RangeTblEntry *entry =
        row->varno <= list_length(query->rtable) ? rt_fetch(row->varno, query->rtable) : NULL;
    if (!entry || func_volatile(call->funcid) != PROVOLATILE_IMMUTABLE || !is_worth_shipping(entry))
        return NULL;
    /* An outer join's absent row is NULL, not a row of NULLs. What cannot be spelt out must not be shipped. */
    Expr *input =
        request->root->hasJoinRTEs ? NULL : spell_out(row, entry->relid, get_func_namespace(call->funcid));
    if (!input) {
        CoalesceExpr *unshippable = makeNode(CoalesceExpr);
        *unshippable = (CoalesceExpr){unshippable->xpr, row->vartype, InvalidOid, list_make1(row), -1};
        input = (Expr *)unshippable;
    }
    FuncExpr *rewritten = (FuncExpr *)copyObjectImpl(call);
    lsecond(rewritten->args) = input;
    return (Node *)rewritten;
}

static TupleDesc describe_arguments(FunctionCallInfo fcinfo)
{
    Datum *names;
    int count;
    deconstruct_array(PG_GETARG_ARRAYTYPE_P(0), TEXTOID, -1, false, TYPALIGN_INT, &names, NULL, &count);
    if (count != PG_NARGS() - 1 || get_fn_expr_variadic(fcinfo->flinfo))
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("gbm_row has %d names for %d values", count, PG_NARGS() - 1),
                errhint("Pass each value as an argument of its own."));
    TupleDesc type = CreateTemplateTupleDesc(count);
    for (int i = 0; i < count; i++) {
        Oid given = get_fn_expr_argtype(fcinfo->flinfo, i + 1);
        if (get_typtype(given) == TYPTYPE_PSEUDO)
            ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
                    errmsg("value %d of gbm_row has type %s", i + 1, format_type_be(given)), errhint("Cast it."));
        TupleDescInitEntry(type, (AttrNumber)(i + 1), TextDatumGetCString(names[i]), given, -1, 0);
    }
    return BlessTupleDesc(type);
}

PG_FUNCTION_INFO_V1(gbm_row);
Datum gbm_row(PG_FUNCTION_ARGS)
{
    struct Cache {
        ArrayType *names;
        TupleDesc type;
    } *cache = fcinfo->flinfo->fn_extra;
    require_argument(fcinfo, 0, "names");
    const ArrayType *names = PG_GETARG_ARRAYTYPE_P(0);
    if (!cache || VARSIZE(cache->names) != VARSIZE(names) || memcmp(cache->names, names, VARSIZE(names)) != 0) {
        TupleDesc type = describe_arguments(fcinfo);
        MemoryContext caller = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);
        fcinfo->flinfo->fn_extra = cache = palloc(sizeof *cache);
        *cache = (struct Cache){PG_GETARG_ARRAYTYPE_P_COPY(0), CreateTupleDescCopy(type)};
        MemoryContextSwitchTo(caller);
    }
    Datum values[FUNC_MAX_ARGS];
    bool nulls[FUNC_MAX_ARGS];
    for (int i = 1; i < PG_NARGS(); i++) {
        values[i - 1] = PG_GETARG_DATUM(i);
        nulls[i - 1] = PG_ARGISNULL(i);
    }
    return HeapTupleGetDatum(heap_form_tuple(cache->type, values, nulls));
}
