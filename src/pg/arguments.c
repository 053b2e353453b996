/* What SQL functions do with their arguments and their results. */
#include "pg/module.h"

#include "miscadmin.h"
#include "nodes/execnodes.h"
#include "utils/builtins.h"

void put_row(FunctionCallInfo fcinfo, Datum *values, bool *nulls)
{
    const ReturnSetInfo *result = (ReturnSetInfo *)fcinfo->resultinfo;
    CHECK_FOR_INTERRUPTS();
    tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

void require_argument(FunctionCallInfo fcinfo, int number, const char *name)
{
    if (PG_ARGISNULL(number))
        ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("argument \"%s\" must not be NULL", name));
}

char *required_text_argument(FunctionCallInfo fcinfo, int number, const char *name)
{
    require_argument(fcinfo, number, name);
    return text_to_cstring(PG_GETARG_TEXT_PP(number));
}

uint32 count_argument(FunctionCallInfo fcinfo, int number, const char *name, int least, int most)
{
    require_argument(fcinfo, number, name);
    if (PG_GETARG_INT32(number) < least || PG_GETARG_INT32(number) > most)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("argument \"%s\" cannot be %d", name, PG_GETARG_INT32(number)),
                errhint("It must be from %d to %d.", least, most));
    return (uint32)PG_GETARG_INT32(number);
}
