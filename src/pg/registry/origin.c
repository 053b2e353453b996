#include "pg/registry/origin.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_class.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "parser/analyze.h"
#include "parser/parser.h"
#include "utils/acl.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"
#include "utils/syscache.h"

#include "pg/registry/privileged.h"
#include "pg/walkers.h"

typedef struct Named {
    ObjectAddress address;
    Oid owner;
} Named;

static void note_object(List **named, Oid catalog, Oid oid)
{
    int cache = get_object_catcache_oid(catalog);
    HeapTuple row = SearchSysCache1(cache, ObjectIdGetDatum(oid));
    if (!HeapTupleIsValid(row))
        elog(ERROR, "cache lookup failed for object %u", oid);
    bool is_null;
    Named *object = palloc(sizeof *object);
    *object = (Named){{catalog, oid},
                      DatumGetObjectId(SysCacheGetAttr(cache, row, get_object_attnum_owner(catalog), &is_null))};
    ReleaseSysCache(row);
    *named = lappend(*named, object);
}

static bool note_function(Oid function, void *named)
{
    note_object(named, ProcedureRelationId, function);
    return false;
}

static bool list_named(Node *node, List **named)
{
    if (!node)
        return false;
    if (IsA(node, RangeTblEntry)) {
        if (((RangeTblEntry *)node)->rtekind == RTE_RELATION)
            note_object(named, RelationRelationId, ((RangeTblEntry *)node)->relid);
        return false;
    }
    if (IsA(node, Query))
        return query_tree_walker((Query *)node, list_named, named, QTW_EXAMINE_RTES_BEFORE);
    if (IsA(node, CoerceToDomain))
        note_object(named, TypeRelationId, ((CoerceToDomain *)node)->resulttype);
    check_functions_in_node(node, note_function, named);
    return expression_tree_walker(node, list_named, named);
}

/* Without expanding views, which are their owners' affair. This runs no code of a user's. */
static Query *analyze(const Source *source)
{
    const char *text = psprintf("SELECT * FROM %s", source->from_item);
    return parse_analyze_fixedparams(linitial(raw_parser(text, RAW_PARSE_DEFAULT)), text, NULL, 0, NULL);
}

/* "$user" is spelt out, and temporary tables cannot get ahead of anything. */
static char *pinned_search_path(void)
{
    StringInfoData path;
    initStringInfo(&path);
    appendStringInfoString(&path, "search_path=pg_catalog");
    ListCell *cell;
    foreach (cell, fetch_search_path(false))
        if (!isAnyTempNamespace(lfirst_oid(cell)))
            appendStringInfo(&path, ", %s", quote_identifier(get_namespace_name(lfirst_oid(cell))));
    return psprintf("%s, pg_temp", path.data);
}

static char *qualified_text(Query *query)
{
    int settings = NewGUCNestLevel();
    set_for_now("search_path", "");
    set_for_now("DateStyle", "ISO");
    set_for_now("IntervalStyle", "postgres");
    set_for_now("extra_float_digits", "1");
    set_for_now("standard_conforming_strings", "on");
    char *text = pg_get_querydef(query, false);
    AtEOXact_GUC(true, settings);
    return text;
}

void origin_pin(Origin *origin, const Source *source)
{
    static const char *const KEPT[] = {"TimeZone", "DateStyle", "IntervalStyle"};
    Query *query = analyze(source);
    const RangeTblEntry *item = linitial(query->rtable);
    List *named = NIL, *owners = NIL;
    list_named((Node *)query, &named);
    origin->query = item->rtekind == RTE_SUBQUERY ? qualified_text(item->subquery) : source->from_item;

    ListCell *cell;
    foreach (cell, named)
        owners = list_append_unique_oid(owners, ((Named *)lfirst(cell))->owner);
    Datum *roles = GBM_NEW(Datum, list_length(owners));
    foreach (cell, owners)
        roles[foreach_current_index(cell)] = ObjectIdGetDatum(lfirst_oid(cell));
    origin->trusted = construct_array(roles, list_length(owners), OIDOID, sizeof(Oid), true, TYPALIGN_INT);

    List *settings = list_make3(pinned_search_path(), "standard_conforming_strings=on", "row_security=on");
    for (size_t i = 0; i < lengthof(KEPT); i++)
        settings = lappend(settings, psprintf("%s=%s", KEPT[i], GetConfigOption(KEPT[i], false, false)));
    origin->settings = strlist_to_textarray(settings);
}

static bool is_trusted(const Origin *origin, Oid owner)
{
    for (int i = 0; i < ArrayGetNItems(ARR_NDIM(origin->trusted), ARR_DIMS(origin->trusted)); i++)
        if (((const Oid *)ARR_DATA_PTR(origin->trusted))[i] == owner)
            return true;
    return has_privs_of_role(owner, GetUserId()); /* such a role has nothing to gain */
}

Source origin_enter(const Origin *origin)
{
    ProcessGUCArray(origin->settings, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE);
    Source source = source_describe(origin->query);
    List *named = NIL;
    list_named((Node *)analyze(&source), &named);
    ListCell *cell;
    foreach (cell, named) {
        const Named *object = lfirst(cell);
        if (!is_trusted(origin, object->owner))
            ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
                    errmsg("%s has another owner than when the model was trained",
                           getObjectDescription(&object->address, false)),
                    errhint("If you trust role \"%s\", call gbm_train again.",
                            GetUserNameFromId(object->owner, false)));
    }
    return source;
}
