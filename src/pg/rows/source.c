#include "pg/rows/source.h"

#include "catalog/namespace.h"
#include "catalog/pg_collation.h"
#include "executor/spi.h"
#include "parser/parser.h"
#include "utils/builtins.h"
#include "utils/formatting.h"
#include "utils/lsyscache.h"
#include "utils/plancache.h"
#include "utils/varlena.h"

#define SOURCE_HINT "A source is the name of a table or view, or one SELECT."

/* Makes a syntax error point into the source, rather than into the statement that passed it. */
static void point_into_source(void *text)
{
    int position = geterrposition();
    if (position > 0) {
        errposition(0);
        internalerrposition(position);
        internalerrquery(text);
        errhint(SOURCE_HINT " A name that is not plain needs double quotes.");
    }
}

static char *query_as_from_item(const char *text)
{
    ErrorContextCallback callback = {error_context_stack, point_into_source, (void *)text};
    error_context_stack = &callback;
    List *statements = raw_parser(text, RAW_PARSE_DEFAULT);
    error_context_stack = callback.previous;
    if (list_length(statements) != 1)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("the source holds %d statements", list_length(statements)), errhint(SOURCE_HINT));

    const RawStmt *raw = linitial(statements);
    const SelectStmt *select = IsA(raw->stmt, SelectStmt) ? (SelectStmt *)raw->stmt : NULL;
    bool writes = !select || select->intoClause || select->lockingClause;
    ListCell *cell;
    foreach (cell, !writes && select->withClause ? select->withClause->ctes : NIL)
        writes |= !IsA(lfirst_node(CommonTableExpr, cell)->ctequery, SelectStmt);
    if (writes)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("the source is not a read-only query"),
                errhint(SOURCE_HINT));
    /* The text is one whole statement, so it cannot reach past its parentheses. It may end in a comment. */
    const char *start = text + raw->stmt_location;
    return psprintf("(%.*s\n) AS source", raw->stmt_len ? raw->stmt_len : (int)strlen(start), start);
}

/* NULL if the text is not a name. */
static char *relation_as_from_item(const char *text)
{
    List *parts;
    if (!SplitIdentifierString(pstrdup(text), '.', &parts) || parts == NIL ||
        (strpbrk(text, "(;*") && !strchr(text, '"')))
        return NULL;
    RangeVar *name = makeRangeVarFromNameList(textToQualifiedNameList(cstring_to_text(text)));
    Oid relation = RangeVarGetRelid(name, AccessShareLock, false);
    return quote_qualified_identifier(get_namespace_name(get_rel_namespace(relation)), get_rel_name(relation));
}

Source source_describe(const char *text)
{
    Source source = {.from_item = relation_as_from_item(text)};
    if (!source.from_item)
        source.from_item = query_as_from_item(text);

    MemoryContext caller = CurrentMemoryContext;
    SPI_connect();
    SPIPlanPtr plan = SPI_prepare(psprintf("SELECT * FROM %s", source.from_item), 0, NULL);
    const CachedPlanSource *statement = linitial(SPI_plan_get_plan_sources(plan));
    MemoryContext spi = MemoryContextSwitchTo(caller);
    source.columns = CreateTupleDescCopy(statement->resultDesc);
    source.query = (Query *)copyObjectImpl(linitial(statement->query_list));
    MemoryContextSwitchTo(spi);
    SPI_finish();
    return source;
}

int find_column(TupleDesc columns, const char *name)
{
    int found = -1;
    for (int i = 0; i < columns->natts; i++) {
        if (strcmp(column_name(columns, i), name) != 0 || TupleDescAttr(columns, i)->attisdropped)
            continue;
        if (found >= 0)
            ereport(ERROR, errcode(ERRCODE_AMBIGUOUS_COLUMN), errmsg("two columns are named \"%s\"", name),
                    errhint("Select only one of them, or rename one with AS."));
        found = i;
    }
    return found;
}

bool differ_only_in_case(const char *a, const char *b)
{
    return strcmp(str_tolower(a, strlen(a), DEFAULT_COLLATION_OID),
                  str_tolower(b, strlen(b), DEFAULT_COLLATION_OID)) == 0;
}

void fail_absent_column(const char *name, const char *purpose, const char *similar)
{
    ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
            errmsg("column \"%s\" is absent, and %s needs it", name, purpose),
            similar ? errhint("Names are exact. Did you mean \"%s\"?", similar)
                    : errhint("Names are exact and unquoted. A value that is missing is written as NULL."));
}

int require_column(TupleDesc columns, const char *name, const char *purpose)
{
    int found = find_column(columns, name);
    if (found >= 0)
        return found;
    for (int i = 0; i < columns->natts; i++)
        if (differ_only_in_case(column_name(columns, i), name))
            fail_absent_column(name, purpose, column_name(columns, i));
    fail_absent_column(name, purpose, NULL);
}
