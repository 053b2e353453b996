#include "pg/registry/privileged.h"

#include <math.h>

#include "access/table.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "pg/registry/registry.h"

void set_for_now(const char *setting, const char *value)
{
    set_config_option(setting, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
}

static Impersonation become(Oid role, int restrictions)
{
    Impersonation before = {.settings = NewGUCNestLevel()};
    GetUserIdAndSecContext(&before.user, &before.security);
    SetUserIdAndSecContext(role, before.security | SECURITY_LOCAL_USERID_CHANGE | restrictions);
    set_for_now("search_path", "pg_catalog, pg_temp");
    return before;
}

Impersonation impersonate(Oid role)
{
    return become(role, SECURITY_RESTRICTED_OPERATION);
}

/* It also undoes whatever settings the role's own functions have changed. */
void impersonation_end(Impersonation before)
{
    AtEOXact_GUC(false, before.settings);
    SetUserIdAndSecContext(before.user, before.security);
}

Parameter float_parameter(double number)
{
    return (Parameter){FLOAT8OID, Float8GetDatum(number), isnan(number)};
}

NullableDatum *run_sql(const char *query, const Parameter *parameters, int count)
{
    Oid *types = GBM_NEW(Oid, count);
    Datum *values = GBM_NEW(Datum, count);
    char *nulls = GBM_NEW(char, count);
    for (int i = 0; i < count; i++) {
        types[i] = parameters[i].type;
        values[i] = parameters[i].value;
        nulls[i] = parameters[i].is_null ? 'n' : ' ';
    }
    MemoryContext caller = CurrentMemoryContext;
    SPI_connect();
    SPI_execute_with_args(query, count, types, values, nulls, false, 0);
    MemoryContextSwitchTo(caller);
    TupleDesc columns = SPI_tuptable && SPI_processed ? SPI_tuptable->tupdesc : NULL;
    NullableDatum *row = columns ? GBM_NEW(NullableDatum, columns->natts) : NULL;
    for (int i = 0; row && i < columns->natts; i++) {
        Form_pg_attribute column = TupleDescAttr(columns, i);
        Datum value = SPI_getbinval(SPI_tuptable->vals[0], columns, i + 1, &row[i].isnull);
        if (!row[i].isnull)
            row[i].value = column->attlen == -1 ? PointerGetDatum(PG_DETOAST_DATUM_COPY(value))
                                                : datumCopy(value, column->attbyval, column->attlen);
    }
    SPI_finish();
    return row;
}

Oid registry_owner(Oid function)
{
    Relation table = table_open(registry_table(function, "gbm_registry"), AccessShareLock);
    Oid owner = table->rd_rel->relowner;
    table_close(table, NoLock);
    return owner;
}

NullableDatum *run_registry_sql(Oid function, const char *query, const Parameter *parameters, int count)
{
    StringInfoData qualified;
    initStringInfo(&qualified);
    for (const char *at = query; *at; at++)
        if (*at == '@')
            appendStringInfoString(&qualified, quote_identifier(get_namespace_name(get_func_namespace(function))));
        else
            appendStringInfoChar(&qualified, *at);
    Impersonation before = become(registry_owner(function), 0); /* a restricted operation could defer no trigger */
    NullableDatum *row = run_sql(qualified.data, parameters, count);
    impersonation_end(before);
    return row;
}
