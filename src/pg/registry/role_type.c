/*
 * gbm_role: a role's OID that is dumped as its name. An unknown name restores as nobody, where regrole would fail.
 */
#include "pg/module.h"

#include "miscadmin.h"
#include "utils/acl.h"

PG_FUNCTION_INFO_V1(gbm_role_in);
Datum gbm_role_in(PG_FUNCTION_ARGS)
{
    PG_RETURN_OID(get_role_oid(PG_GETARG_CSTRING(0), true));
}

PG_FUNCTION_INFO_V1(gbm_role_out);
Datum gbm_role_out(PG_FUNCTION_ARGS)
{
    char *name = GetUserNameFromId(PG_GETARG_OID(0), true);
    PG_RETURN_CSTRING(name ? name : pstrdup(""));
}
