#include "pg/rows/plain_settings.h"

#include "miscadmin.h"
#include "pgtime.h"
#include "utils/lsyscache.h"

/* The variables are set directly: a setting changed through GUC costs microseconds, and this can run per row. */
static Datum call_plainly(Oid function, Datum argument, Oid type_parameter)
{
    static pg_tz *utc;
    if (!utc)
        utc = pg_tzset("GMT");
    pg_tz *zone = session_timezone;
    int date_style = DateStyle, date_order = DateOrder, interval_style = IntervalStyle;
    volatile Datum result;
    PG_TRY();
    {
        session_timezone = utc;
        DateStyle = USE_ISO_DATES;
        DateOrder = DATEORDER_YMD;
        IntervalStyle = INTSTYLE_POSTGRES;
        result = OidFunctionCall3(function, argument, ObjectIdGetDatum(type_parameter), Int32GetDatum(-1));
    }
    PG_FINALLY();
    {
        session_timezone = zone;
        DateStyle = date_style;
        DateOrder = date_order;
        IntervalStyle = interval_style;
    }
    PG_END_TRY();
    return result;
}

char *plain_output(Oid type, Datum value)
{
    Oid function;
    bool is_varlena;
    getTypeOutputInfo(type, &function, &is_varlena);
    return DatumGetCString(call_plainly(function, value, InvalidOid));
}

Datum plain_input(Oid type, const char *text)
{
    Oid function, parameter;
    getTypeInputInfo(type, &function, &parameter);
    return call_plainly(function, CStringGetDatum(text), parameter);
}
