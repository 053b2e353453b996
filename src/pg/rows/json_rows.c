/* A JSON object or array as a row to score. It reads whatever to_jsonb makes of the row that it stands for. */
#include "pg/rows/encoder.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/float.h"

#include "pg/rows/numerics.h"
#include "pg/rows/plain_settings.h"
#include "pg/rows/source.h"

/* The types that parse a JSON string for each ordered domain. */
static const Oid STRING_TYPES[DOMAIN_TEXT] = {
    [DOMAIN_FLOAT32] = NUMERICOID,   [DOMAIN_FLOAT64] = NUMERICOID,     [DOMAIN_INT32] = NUMERICOID,
    [DOMAIN_INT64] = NUMERICOID,     [DOMAIN_BOOLEAN] = BOOLOID,        [DOMAIN_DATE] = DATEOID,
    [DOMAIN_TIME] = TIMETZOID,       [DOMAIN_TIMESTAMP] = TIMESTAMPOID, [DOMAIN_TIMESTAMPTZ] = TIMESTAMPTZOID,
    [DOMAIN_INTERVAL] = INTERVALOID, [DOMAIN_MONEY] = MONEYOID,
};

[[noreturn]] static void fail_mismatch(const ColumnReader *reader, const JsonbValue *value)
{
    ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
            errmsg("key \"%s\" holds a JSON %s, and the model was trained on %s", reader->name,
                   JsonbTypeName((JsonbValue *)value), from_utf8(reader->column->type_name)),
            errhint("Write the value as to_jsonb would, or as null if it is missing."));
}

static void name_key_in_context(void *reader)
{
    errcontext("key \"%s\" of the input", ((const ColumnReader *)reader)->name);
}

static char *string_of(const JsonbValue *value)
{
    return pnstrdup(value->val.string.val, value->val.string.len);
}

static Datum parse_string(const ColumnReader *reader, Oid type, const char *text)
{
    ErrorContextCallback callback = {error_context_stack, name_key_in_context, (void *)reader};
    error_context_stack = &callback;
    Datum value = plain_input(type, text);
    error_context_stack = callback.previous;
    return value;
}

/* JSON has no numbers for these, so to_jsonb writes them as strings. */
static bool is_special_number(const char *text)
{
    return strcmp(text, "NaN") == 0 || strcmp(text + (text[0] == '-'), "Infinity") == 0;
}

static Key key_of_json(const ColumnReader *reader, const JsonbValue *value)
{
    ValueReader typed = reader->value;
    Domain domain = typed.domain;
    if (value->type == jbvNull)
        return KEY_MISSING;
    if (value->type == jbvNumeric && domain <= DOMAIN_BOOLEAN)
        return read_key(&typed, NumericGetDatum(value->val.numeric));
    if (value->type == jbvNumeric && domain == DOMAIN_MONEY)
        return key_of_int64(DatumGetInt64(DirectFunctionCall1(numeric_cash, NumericGetDatum(value->val.numeric))));
    if (value->type == jbvBool &&
        (domain == DOMAIN_BOOLEAN || (reader->column->is_imported && domain_is_number(domain))))
        return key_of_number(&reader->value, value->val.boolean);
    if (value->type != jbvString || domain == DOMAIN_BOOLEAN ||
        (domain_is_number(domain) && !is_special_number(string_of(value))))
        fail_mismatch(reader, value);

    if (domain_is_ordered(domain)) {
        typed.type = sql_type(STRING_TYPES[domain]);
        return read_key(&typed, parse_string(reader, STRING_TYPES[domain], string_of(value)));
    }
    Text text = {value->val.string.val, value->val.string.len};
    /* to_jsonb keeps the padding of char(n), which does not count. */
    bool is_padded = strcmp(reader->column->type_name, "character") == 0 ||
                     strcmp(reader->column->type_name, "character[]") == 0;
    while (is_padded && text.length && text.bytes[text.length - 1] == ' ')
        text.length--;
    return key_of_text(&typed, text);
}

/* The scalars of an array, nested ones included, in order. */
static void list_scalars(JsonbContainer *array, ByteBuffer *scalars)
{
    check_stack_depth();
    JsonbIterator *iterator = JsonbIteratorInit(array);
    JsonbValue item;
    for (JsonbIteratorToken token; (token = JsonbIteratorNext(&iterator, &item, true)) != WJB_DONE;)
        if (token == WJB_ELEM && item.type == jbvBinary && JsonContainerIsArray(item.val.binary.data))
            list_scalars(item.val.binary.data, scalars);
        else if (token == WJB_ELEM)
            *BUFFER_PUSH(scalars, JsonbValue) = item;
}

static ByteBuffer elements_of(const ColumnReader *reader, const JsonbValue *value)
{
    JsonbContainer *array = value->type == jbvBinary ? value->val.binary.data : NULL;
    /* to_jsonb writes a pgvector value as a string, which for a dense one holds a JSON array. */
    if (value->type == jbvString && value->val.string.len && value->val.string.val[0] == '[')
        array = &DatumGetJsonbP(parse_string(reader, JSONBOID, string_of(value)))->root;
    if (!array || !JsonContainerIsArray(array))
        fail_mismatch(reader, value);
    ByteBuffer scalars = {};
    list_scalars(array, &scalars);
    return scalars;
}

/* pgvector's text form: {index:value,...}/dimensions, counting from 1. */
static void encode_sparse_vector_text(Encoder *encoder, ColumnReader *reader, const JsonbValue *value)
{
    char *at = string_of(value) + 1;
    while (*at != '}') {
        unsigned long index = strtoul(at, &at, 10);
        if (*at != ':' || index < 1 || index > reader->column->length)
            fail_mismatch(reader, value);
        add_vector_element(encoder, reader, (uint32)index - 1, strtof(at + 1, &at));
        at += *at == ',';
    }
    if (at[1] != '/')
        fail_mismatch(reader, value);
    check_length(encoder, reader, (uint32)strtoul(at + 2, NULL, 10));
}

static void encode_elements(Encoder *encoder, ColumnReader *reader, const JsonbValue *value)
{
    ByteBuffer scalars = elements_of(reader, value);
    uint32 count = (uint32)BUFFER_COUNT(&scalars, JsonbValue);
    Shape shape = reader->column->shape;
    if (shape != SHAPE_TAGS)
        check_length(encoder, reader, count);
    for (uint32 i = 0; i < count; i++) {
        Key key = key_of_json(reader, BUFFER_ITEMS(&scalars, JsonbValue) + i);
        if (shape == SHAPE_ARRAY)
            put_key(encoder, reader, i, key);
        else if (key != KEY_MISSING && shape == SHAPE_TAGS)
            add_tag(encoder, reader, key);
        else if (key != KEY_MISSING)
            add_vector_element(encoder, reader, i, (float)number_of_key(DOMAIN_FLOAT64, key));
    }
}

static void encode_json_column(Encoder *encoder, ColumnReader *reader, const JsonbValue *value)
{
    Shape shape = reader->column->shape;
    if (shape == SHAPE_JSON) {
        encode_json_features(encoder, reader, value);
    } else if (value->type == jbvNull && column_is_sparse(reader->column)) {
        encode_sparse(encoder, reader, (Datum)0, true);
    } else if (shape == SHAPE_SCALAR || value->type == jbvNull) {
        for (uint32 i = 0; i < reader->column->length; i++)
            put_key(encoder, reader, i, key_of_json(reader, value));
    } else if (shape == SHAPE_SPARSE_VECTOR && value->type == jbvString && string_of(value)[0] == '{') {
        encode_sparse_vector_text(encoder, reader, value);
    } else {
        encode_elements(encoder, reader, value);
    }
}

[[noreturn]] static void fail_absent_key(const ColumnReader *reader, JsonbContainer *object)
{
    JsonbIterator *iterator = JsonbIteratorInit(object);
    JsonbValue item;
    for (JsonbIteratorToken token; (token = JsonbIteratorNext(&iterator, &item, true)) != WJB_DONE;)
        if (token == WJB_KEY && differ_only_in_case(string_of(&item), reader->name))
            fail_absent_column(reader->name, "the model", string_of(&item));
    fail_absent_column(reader->name, "the model", NULL);
}

/* A sparse column may be absent, unless the object has keys and none is a column: then it is the wrong object. */
static void encode_object(Encoder *encoder, JsonbContainer *object)
{
    const ColumnReader *absent = NULL;
    bool has_any = JsonContainerSize(object) == 0;
    for (ColumnReader *reader = encoder->readers; reader < encoder->readers + encoder->model->column_count;
         reader++) {
        JsonbValue value;
        if (!column_is_scored(reader->column))
            continue;
        if (getKeyJsonValueFromContainer(object, reader->name, (int)strlen(reader->name), &value)) {
            encode_json_column(encoder, reader, &value);
            has_any = true;
        } else if (column_is_sparse(reader->column)) {
            absent = reader;
        } else {
            fail_absent_key(reader, object);
        }
    }
    if (absent && !has_any)
        fail_absent_key(absent, object);
}

static void encode_by_position(Encoder *encoder, JsonbContainer *array)
{
    ByteBuffer scalars = {};
    list_scalars(array, &scalars);
    check_positional_length(encoder, (uint32)BUFFER_COUNT(&scalars, JsonbValue));
    const JsonbValue *next = BUFFER_ITEMS(&scalars, JsonbValue);
    if (!next)
        return;
    for (const ColumnReader *reader = encoder->readers; reader < encoder->readers + encoder->model->column_count;
         reader++)
        for (uint32 i = 0; column_is_scored(reader->column) && i < reader->column->length; i++)
            put_key(encoder, reader, i, key_of_json(reader, next++));
}

RawRow encoder_encode_json(Encoder *encoder, Jsonb *json)
{
    if (JB_ROOT_IS_SCALAR(json))
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("the input is a JSON scalar"),
                errhint("Pass a row, a JSON object with a key per column, or an array of numbers."));
    encoder_begin_row(encoder);
    if (JB_ROOT_IS_OBJECT(json))
        encode_object(encoder, &json->root);
    else
        encode_by_position(encoder, &json->root);
    return encoder_end_row(encoder);
}
