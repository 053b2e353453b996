/* Turns one SQL value into a key of a column's domain. Training and every scoring path come through here. */
#pragma once

#include "pg/rows/sql_types.h"

#include "utils/hsearch.h"

#include "pg/rows/numerics.h"

typedef struct Text {
    const char *bytes;
    size_t length;
} Text;

typedef struct ValueReader {
    SqlType type;
    Domain domain;
    bool is_categorical;
    Key missing; /* the key of the `missing` option's number */
    MemoryContext context;
    HTAB *enum_labels;
    const struct EnumLabel **enum_shortcuts; /* recent ones, by the low bits of their OID */
} ValueReader;

void reader_init(ValueReader *reader, const SqlType *type, const Column *column, double missing);

Key read_other_key(ValueReader *reader, Datum value);

static inline Key key_of_fraction(Domain domain, double number)
{
    return domain == DOMAIN_FLOAT32 ? key_of_float((float)number) : key_of_double(number);
}

/* The commonest types are inline, because this runs for every element of an array. */
static inline Key read_key(ValueReader *reader, Datum value)
{
    Key key;
    if (reader->type.kind == TYPE_FLOAT4 && reader->domain == DOMAIN_FLOAT32)
        key = key_of_float(DatumGetFloat4(value));
    else if (reader->type.kind == TYPE_FLOAT8 && reader->domain == DOMAIN_FLOAT64)
        key = key_of_double(DatumGetFloat8(value));
    else if (reader->type.kind == TYPE_INT4 && reader->domain == DOMAIN_INT32)
        key = key_of_int32(DatumGetInt32(value));
    else
        key = read_other_key(reader, value);
    return key == reader->missing ? KEY_MISSING : key;
}

/* For values that come from JSON. Text is in the database's encoding. */
Key key_of_number(const ValueReader *reader, double number);
Key key_of_text(const ValueReader *reader, Text text);

/* A value as it casts to text, in UTF-8. */
Text value_spelling(ValueReader *reader, Datum value);

/* The same, but in lower case where case is ignored. */
Text tag_spelling(ValueReader *reader, Datum value);

/* Whether equal values can be spelt differently, as 1.5 and 1.50 are. spelling_variant then tells them apart. */
static inline bool has_spelling_variants(const ValueReader *reader)
{
    TypeKind kind = reader->type.kind;
    return kind == TYPE_NUMERIC || kind == TYPE_CITEXT || kind == TYPE_INTERVAL || kind == TYPE_TIMETZ;
}

uint64 spelling_variant(const ValueReader *reader, Datum value);

/* Where a value sorts among its column's, for those that have an order; else 0. */
double value_order(ValueReader *reader, Datum value, Key key);

/* The value behind a key of an ordered domain, in the database's encoding. */
char *key_spelling(Domain domain, Key key);

Text text_as_utf8(Text text);
