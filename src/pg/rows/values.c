#include "pg/rows/values.h"

#include <math.h>

#include "access/htup_details.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_enum.h"
#include "catalog/pg_type.h"
#include "common/int.h"
#include "common/shortest_dec.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/cash.h"
#include "utils/date.h"
#include "utils/datetime.h"
#include "utils/formatting.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"
#include "utils/uuid.h"

#include "model/hash.h"
#include "pg/rows/plain_settings.h"

#define ENUM_SHORTCUTS 64

typedef struct EnumLabel {
    Oid oid;
    Key key;
    float order;
    char name[NAMEDATALEN];
} EnumLabel;

void reader_init(ValueReader *reader, const SqlType *type, const Column *column, double missing)
{
    *reader = (ValueReader){
        .type = *type, .domain = column->domain, .context = CurrentMemoryContext, .is_categorical = true};
    if (column_is_feature(column) && domain_is_number(column->domain))
        reader->missing = key_of_number(reader, missing); /* as a category, so that only that very number matches */
    reader->is_categorical = column->is_categorical;
}

/* Numbers */

static Key key_of_integer(const ValueReader *reader, int64 integer)
{
    switch (reader->domain) {
    case DOMAIN_INT64:
        return key_of_int64(integer);
    case DOMAIN_FLOAT32:
        return key_of_float((float)integer);
    case DOMAIN_FLOAT64:
        return key_of_double((double)integer);
    default:
        if (reader->is_categorical && integer != (int32)integer)
            return KEY_MISSING;
        return key_of_int32((int32)Max(Min(integer, PG_INT32_MAX), PG_INT32_MIN));
    }
}

/* Cuts of an integer column are integers, and rounding down keeps a number on its side of each. */
Key key_of_number(const ValueReader *reader, double number)
{
    if (reader->domain <= DOMAIN_FLOAT64)
        return key_of_fraction(reader->domain, number);
    double whole = floor(number);
    if (isnan(number) || (reader->is_categorical && (whole != number || !FLOAT8_FITS_IN_INT64(whole))))
        return KEY_MISSING;
    return key_of_integer(reader, FLOAT8_FITS_IN_INT64(whole) ? (int64)whole
                                  : whole < 0                 ? PG_INT64_MIN
                                                              : PG_INT64_MAX);
}

static bool numeric_is_between(Datum value, int64 low, int64 high)
{
    return DatumGetBool(
               DirectFunctionCall2(numeric_ge, value, DirectFunctionCall1(int8_numeric, Int64GetDatum(low)))) &&
           DatumGetBool(
               DirectFunctionCall2(numeric_le, value, DirectFunctionCall1(int8_numeric, Int64GetDatum(high))));
}

static Key key_of_numeric(const ValueReader *reader, Datum value)
{
    double number = numeric_to_double(value);
    /* A double is too coarse for the largest integers. */
    if (reader->domain == DOMAIN_INT64 && fabs(number) >= 0x1p53 &&
        numeric_is_between(value, PG_INT64_MIN, PG_INT64_MAX))
        return key_of_int64(
            DatumGetInt64(DirectFunctionCall1(numeric_int8, DirectFunctionCall1(numeric_floor, value))));
    return key_of_number(reader, number);
}

/* Times. Infinite ones are the ends of their integer's range already. */

static int64 saturating_sum(int64 count, int64 unit, int64 rest)
{
    __int128 sum = (__int128)count * unit + rest;
    return (int64)Max(Min(sum, PG_INT64_MAX), PG_INT64_MIN);
}

static Key key_of_date(const ValueReader *reader, DateADT date)
{
    return reader->domain == DOMAIN_DATE ? key_of_int32(date)
                                         : key_of_int64(saturating_sum(date, USECS_PER_DAY, 0));
}

static Key key_of_timestamp(const ValueReader *reader, Timestamp time)
{
    if (reader->domain != DOMAIN_DATE)
        return key_of_int64(time);
    return key_of_int32(DatumGetDateADT(DirectFunctionCall1(timestamp_date, TimestampGetDatum(time))));
}

/* Text */

Text text_as_utf8(Text text)
{
    if (GetDatabaseEncoding() == PG_UTF8)
        return text;
    const char *converted = pg_server_to_any(text.bytes, (int)text.length, PG_UTF8);
    return converted == text.bytes ? text : (Text){converted, strlen(converted)};
}

static Text text_in_lower_case(Text text)
{
    bool is_ascii = true, has_capitals = false;
    for (size_t i = 0; i < text.length; i++) {
        is_ascii &= !IS_HIGHBIT_SET(text.bytes[i]);
        has_capitals |= text.bytes[i] >= 'A' && text.bytes[i] <= 'Z';
    }
    if (is_ascii)
        return has_capitals ? (Text){asc_tolower(text.bytes, text.length), text.length} : text;
    const char *lower = str_tolower(text.bytes, text.length, DEFAULT_COLLATION_OID);
    return (Text){lower, strlen(lower)};
}

static Key key_of_uuid(const pg_uuid_t *uuid)
{
    return hash_text(0, (const char *)uuid->data, UUID_LEN);
}

Key key_of_text(const ValueReader *reader, Text text)
{
    if (reader->domain == DOMAIN_UUID)
        return key_of_uuid(
            DatumGetUUIDP(DirectFunctionCall1(uuid_in, CStringGetDatum(pnstrdup(text.bytes, text.length)))));
    text = text_as_utf8(reader->domain == DOMAIN_CASELESS_TEXT ? text_in_lower_case(text) : text);
    return hash_text(0, text.bytes, text.length);
}

static Text text_of_cstring(const char *text)
{
    return (Text){text, strlen(text)};
}

static const EnumLabel *enum_label(ValueReader *reader, Oid oid)
{
    const EnumLabel **shortcut = reader->enum_shortcuts ? &reader->enum_shortcuts[oid / 2 % ENUM_SHORTCUTS] : NULL;
    if (shortcut && *shortcut && (*shortcut)->oid == oid)
        return *shortcut;
    if (!shortcut) {
        HASHCTL layout = {.keysize = sizeof(Oid), .entrysize = sizeof(EnumLabel), .hcxt = reader->context};
        reader->enum_shortcuts = MemoryContextAllocZero(reader->context, ENUM_SHORTCUTS * sizeof(EnumLabel *));
        reader->enum_labels = hash_create("pg_gbm enum labels", 16, &layout, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
    }
    EnumLabel *label = hash_search(reader->enum_labels, &oid, HASH_FIND, NULL);
    if (!label) {
        HeapTuple tuple = SearchSysCache1(ENUMOID, ObjectIdGetDatum(oid));
        if (!HeapTupleIsValid(tuple))
            elog(ERROR, "cache lookup failed for enum value %u", oid);
        FormData_pg_enum row = *(Form_pg_enum)GETSTRUCT(tuple);
        ReleaseSysCache(tuple);
        EnumLabel found = {oid, key_of_text(reader, text_of_cstring(NameStr(row.enumlabel))), row.enumsortorder,
                           ""};
        strlcpy(found.name, NameStr(row.enumlabel), sizeof found.name);
        label = hash_search(reader->enum_labels, &oid, HASH_ENTER, NULL);
        *label = found;
    }
    return reader->enum_shortcuts[oid / 2 % ENUM_SHORTCUTS] = label;
}

static inline Text stored_text(Datum value, bool is_padded)
{
    const struct varlena *stored = (struct varlena *)DatumGetPointer(value);
    if (VARATT_IS_COMPRESSED(stored) || VARATT_IS_EXTERNAL(stored))
        stored = PG_DETOAST_DATUM_PACKED(value);
    Text text = {VARDATA_ANY(stored), VARSIZE_ANY_EXHDR(stored)};
    while (is_padded && text.length && text.bytes[text.length - 1] == ' ')
        text.length--;
    return text;
}

static Text cast_to_text(ValueReader *reader, Datum value)
{
    switch (reader->type.kind) {
    case TYPE_TEXT:
    case TYPE_CITEXT:
    case TYPE_BPCHAR:
        return stored_text(value, reader->type.kind == TYPE_BPCHAR);
    case TYPE_ENUM:
        return text_of_cstring(enum_label(reader, DatumGetObjectId(value))->name);
    case TYPE_BOOL:
        return text_of_cstring(DatumGetBool(value) ? "true" : "false");
    case TYPE_FLOAT4: /* the sums turn -0 into 0, whose key it has */
        return text_of_cstring(float_to_shortest_decimal(DatumGetFloat4(value) + 0.0F));
    case TYPE_FLOAT8:
        return text_of_cstring(double_to_shortest_decimal(DatumGetFloat8(value) + 0.0));
    default:
        return text_of_cstring(plain_output(reader->type.element, value));
    }
}

Key read_other_key(ValueReader *reader, Datum value)
{
    switch (reader->type.kind) {
    case TYPE_FLOAT4:
        return key_of_number(reader, DatumGetFloat4(value));
    case TYPE_FLOAT8:
        return key_of_number(reader, DatumGetFloat8(value));
    case TYPE_INT2:
        return key_of_integer(reader, DatumGetInt16(value));
    case TYPE_INT4:
        return key_of_integer(reader, DatumGetInt32(value));
    case TYPE_INT8:
        return key_of_integer(reader, DatumGetInt64(value));
    case TYPE_BOOL:
        return key_of_integer(reader, DatumGetBool(value));
    case TYPE_NUMERIC:
        return key_of_numeric(reader, value);
    case TYPE_DATE:
        return key_of_date(reader, DatumGetDateADT(value));
    case TYPE_TIMESTAMP:
        return key_of_timestamp(reader, DatumGetTimestamp(value));
    case TYPE_TIME:
    case TYPE_TIMESTAMPTZ:
    case TYPE_MONEY:
        return key_of_int64(DatumGetInt64(value));
    case TYPE_TIMETZ:
        return key_of_int64(DatumGetTimeTzADTP(value)->time + DatumGetTimeTzADTP(value)->zone * USECS_PER_SEC);
    case TYPE_INTERVAL: { /* a month counts as 30 days, as it does when intervals are compared */
        const Interval *span = DatumGetIntervalP(value);
        return key_of_int64(
            saturating_sum((int64)span->month * DAYS_PER_MONTH + span->day, USECS_PER_DAY, span->time));
    }
    case TYPE_TEXT:
    case TYPE_CITEXT:
    case TYPE_BPCHAR:
        return key_of_text(reader, stored_text(value, reader->type.kind == TYPE_BPCHAR));
    case TYPE_ENUM:
        return enum_label(reader, DatumGetObjectId(value))->key;
    case TYPE_UUID:
        return reader->domain == DOMAIN_UUID ? key_of_uuid(DatumGetUUIDP(value))
                                             : key_of_text(reader, cast_to_text(reader, value));
    default:
        return key_of_text(reader, cast_to_text(reader, value));
    }
}

Text value_spelling(ValueReader *reader, Datum value)
{
    return text_as_utf8(cast_to_text(reader, value));
}

Text tag_spelling(ValueReader *reader, Datum value)
{
    Text text = cast_to_text(reader, value);
    return text_as_utf8(reader->domain == DOMAIN_CASELESS_TEXT ? text_in_lower_case(text) : text);
}

uint64 spelling_variant(const ValueReader *reader, Datum value)
{
    Text stored =
        reader->type.length < 0 ? stored_text(value, false) : (Text){DatumGetPointer(value), reader->type.length};
    return hash_text(0, stored.bytes, reader->type.kind == TYPE_TIMETZ ? sizeof(TimeADT) : stored.length);
}

double value_order(ValueReader *reader, Datum value, Key key)
{
    if (reader->type.kind == TYPE_ENUM)
        return enum_label(reader, DatumGetObjectId(value))->order;
    return domain_is_ordered(reader->domain) ? number_of_key(reader->domain, key) : 0;
}

char *key_spelling(Domain domain, Key key)
{
    static const Oid TYPES[DOMAIN_TEXT] = {[DOMAIN_INT32] = INT4OID,          [DOMAIN_INT64] = INT8OID,
                                           [DOMAIN_DATE] = DATEOID,           [DOMAIN_TIME] = TIMEOID,
                                           [DOMAIN_TIMESTAMP] = TIMESTAMPOID, [DOMAIN_TIMESTAMPTZ] = TIMESTAMPTZOID,
                                           [DOMAIN_MONEY] = MONEYOID};
    double number = number_of_key(domain, key);
    if (domain <= DOMAIN_FLOAT64)
        return domain == DOMAIN_FLOAT32 ? float_to_shortest_decimal((float)number)
                                        : double_to_shortest_decimal(number);
    int64 integer = domain_words(domain) == 1 ? (int64)number : int64_of_key(key);
    if (domain == DOMAIN_BOOLEAN)
        return pstrdup(integer > 0 ? "true" : "false");
    if (domain == DOMAIN_INTERVAL)
        return plain_output(INTERVALOID, IntervalPGetDatum(&((Interval){integer % USECS_PER_DAY,
                                                                        (int32)(integer / USECS_PER_DAY), 0})));
    /* A cut halfway to an infinite time lies outside the calendar. */
    if (domain == DOMAIN_DATE && !IS_VALID_DATE(integer))
        integer = integer < 0 ? DATEVAL_NOBEGIN : DATEVAL_NOEND;
    if ((domain == DOMAIN_TIMESTAMP || domain == DOMAIN_TIMESTAMPTZ) && !IS_VALID_TIMESTAMP(integer))
        integer = integer < 0 ? DT_NOBEGIN : DT_NOEND;
    return plain_output(
        TYPES[domain],
        Int64GetDatum(domain == DOMAIN_TIME ? (integer % USECS_PER_DAY + USECS_PER_DAY) % USECS_PER_DAY : integer));
}
