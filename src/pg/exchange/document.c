#include "pg/exchange/document.h"

#include <math.h>

#include "common/jsonapi.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"

#define MOST_DEPTH 100

void fail_file(const char *format, ...)
{
    char problem[256];
    va_list values;
    va_start(values, format);
    vsnprintf(problem, sizeof problem, format, values);
    va_end(values);
    ereport(
        ERROR, errcode(ERRCODE_INVALID_BINARY_REPRESENTATION),
        errmsg("the model file cannot be read: %.*s", pg_mbcliplen(problem, (int)strlen(problem), 200), problem),
        errhint("Pass the whole contents of a file that XGBoost, LightGBM or CatBoost saved."));
}

void check_doc_depth(int depth)
{
    if (depth > MOST_DEPTH)
        fail_file("it is nested more than %d deep", MOST_DEPTH);
}

Doc *doc_new(DocKind kind)
{
    CHECK_FOR_INTERRUPTS();
    Doc *doc = GBM_NEW(Doc, 1);
    doc->kind = kind;
    return doc;
}

/*
 * strtod would take most of an import's time. Up to 19 digits and a power of ten are exact as long doubles, and one
 * operation on them rounds right to a double unless it ends at a midpoint. Returns false to leave it to strtod.
 */
static bool read_plain_number(const char **text, double *number)
{
    static const long double POWERS[] = {1e0L,  1e1L,  1e2L,  1e3L,  1e4L,  1e5L,  1e6L,  1e7L,  1e8L,  1e9L,
                                         1e10L, 1e11L, 1e12L, 1e13L, 1e14L, 1e15L, 1e16L, 1e17L, 1e18L, 1e19L,
                                         1e20L, 1e21L, 1e22L, 1e23L, 1e24L, 1e25L, 1e26L, 1e27L};
    const char *first = *text + (**text == '-'), *at = first, *point = NULL;
    uint64 whole = 0;
    for (; (*at >= '0' && *at <= '9' && whole < 1000000000000000000) || (*at == '.' && !point); at++)
        if (*at == '.')
            point = at;
        else
            whole = whole * 10 + (*at - '0');
    long exponent = point ? point + 1 - at : 0;
    bool has_digits = at - first > (point != NULL);
    if ((*at == 'e' || *at == 'E') && at[1] && at[2]) {
        long given = strtol(at + 1, (char **)&at, 10);
        exponent += GBM_CLAMP(given, -999, 999);
    }
    if (!has_digits || (*at > ' ' && *at != ',' && *at != ']') || exponent <= -(long)lengthof(POWERS) ||
        exponent >= (long)lengthof(POWERS))
        return false;
    long double wide = exponent < 0 ? whole / POWERS[-exponent] : whole * POWERS[exponent];
    double rounded = (double)wide;
    long double mirrored = wide + (wide - rounded);
    if (wide != rounded && mirrored == (double)mirrored)
        return false;
    *number = first > *text ? -rounded : rounded;
    *text = at;
    return true;
}

double read_number(const char **text)
{
    while (**text == ',' || **text == ' ' || **text == '\n' || **text == '\r' || **text == '\t')
        ++*text;
    const char *start = *text;
    double number;
    if (read_plain_number(text, &number))
        return number;
    number = strtod(start, (char **)text);
    if (*text == start)
        fail_file("a number is missing");
    return number;
}

/* PostgreSQL's lexer does the work. Its parser would copy every number, and refuses the NaN that XGBoost writes. */
typedef struct JsonReader {
    JsonLexContext *lexer;
    int depth;
} JsonReader;

static JsonTokenType advance(JsonReader *reader)
{
    JsonLexContext *lexer = reader->lexer;
    JsonParseErrorType error = json_lex(lexer);
    if (error == JSON_INVALID_TOKEN) {
        char *end;
        if (!isfinite(strtod(lexer->token_start, &end)) && end == lexer->token_terminator)
            return lexer->token_type = JSON_TOKEN_NUMBER;
    }
    if (error != JSON_SUCCESS)
        fail_file("its JSON is broken on line %d: %s", lexer->line_number, json_errdetail(error, lexer));
    return lexer->token_type;
}

static void expect(JsonReader *reader, JsonTokenType type)
{
    if (reader->lexer->token_type == JSON_TOKEN_END && type != JSON_TOKEN_END)
        fail_file("it ends too early");
    if (reader->lexer->token_type != type)
        fail_file("its JSON is broken on line %d", reader->lexer->line_number);
}

/* Returns whether another item follows, and then stands on its first token. */
static bool has_next(JsonReader *reader, const Doc *container)
{
    JsonTokenType end = container->kind == DOC_OBJECT ? JSON_TOKEN_OBJECT_END : JSON_TOKEN_ARRAY_END;
    if (advance(reader) == end)
        return false;
    if (container->count) {
        expect(reader, JSON_TOKEN_COMMA);
        advance(reader);
    }
    return true;
}

/* Returns the link for a further item. */
static Doc **spell_out(Doc *numbers)
{
    Doc **link = &numbers->first;
    const double *values = doc_numbers(numbers, 0);
    for (uint32 i = 0; i < numbers->count; i++, link = &(*link)->next)
        (*link = doc_new(DOC_NUMBER))->number = values[i];
    numbers->kind = DOC_ARRAY;
    return link;
}

static Doc *read_value(JsonReader *reader);

static void read_items(JsonReader *reader, Doc *container)
{
    JsonLexContext *lexer = reader->lexer;
    container->text = lexer->token_terminator;
    check_doc_depth(++reader->depth);
    for (Doc **link = &container->first; has_next(reader, container); container->count++) {
        CHECK_FOR_INTERRUPTS();
        if (container->kind == DOC_NUMBERS && lexer->token_type == JSON_TOKEN_NUMBER)
            continue;
        if (container->kind == DOC_NUMBERS)
            link = spell_out(container);
        const char *key = NULL;
        if (container->kind == DOC_OBJECT) {
            expect(reader, JSON_TOKEN_STRING);
            key = pstrdup(lexer->strval->data);
            advance(reader);
            expect(reader, JSON_TOKEN_COLON);
            advance(reader);
        }
        (*link = read_value(reader))->key = key;
        link = &(*link)->next;
    }
    reader->depth--;
}

static Doc *read_value(JsonReader *reader)
{
    const JsonLexContext *lexer = reader->lexer;
    JsonTokenType type = lexer->token_type;
    Doc *doc = doc_new(DOC_NULL);
    if (type == JSON_TOKEN_OBJECT_START || type == JSON_TOKEN_ARRAY_START) {
        doc->kind = type == JSON_TOKEN_OBJECT_START ? DOC_OBJECT : DOC_NUMBERS;
        read_items(reader, doc);
    } else if (type == JSON_TOKEN_STRING) {
        *doc = (Doc){DOC_TEXT, .text = pstrdup(lexer->strval->data)};
    } else if (type == JSON_TOKEN_NUMBER) {
        *doc = (Doc){DOC_NUMBER, .number = strtod(lexer->token_start, NULL)};
    } else if (type == JSON_TOKEN_TRUE || type == JSON_TOKEN_FALSE) {
        *doc = (Doc){DOC_BOOLEAN, .number = type == JSON_TOKEN_TRUE};
    } else {
        expect(reader, JSON_TOKEN_NULL);
    }
    return doc;
}

Doc *doc_from_json(const char *json, size_t size)
{
    JsonReader reader = {makeJsonLexContextCstringLen(
#if PG_VERSION_NUM >= 170000
        NULL,
#endif
        (char *)json, (int)size, GetDatabaseEncoding(), true)};
    advance(&reader);
    Doc *root = read_value(&reader);
    advance(&reader);
    expect(&reader, JSON_TOKEN_END);
    return root;
}

const Doc *doc_find(const Doc *object, const char *key)
{
    const Doc *member = object && object->kind == DOC_OBJECT ? object->first : NULL;
    while (member && strcmp(member->key, key) != 0)
        member = member->next;
    return member;
}

const Doc *doc_get(const Doc *object, const char *key)
{
    const Doc *member = doc_find(object, key);
    if (!member)
        fail_file("\"%s\" is absent", key);
    return member;
}

[[noreturn]] static void fail_kind(const Doc *doc, const char *wanted)
{
    fail_file("\"%s\" is not %s", doc->key ? doc->key : "an item", wanted);
}

const char *doc_text(const Doc *doc)
{
    if (doc->kind != DOC_TEXT)
        fail_kind(doc, "text");
    return doc->text;
}

double doc_number(const Doc *doc)
{
    const char *text = doc->text;
    if (doc->kind != DOC_NUMBER && doc->kind != DOC_BOOLEAN && doc->kind != DOC_TEXT)
        fail_kind(doc, "a number");
    return doc->kind == DOC_TEXT ? read_number(&text) : doc->number;
}

double *doc_numbers(const Doc *array, uint32 least_count)
{
    if ((array->kind != DOC_NUMBERS && array->kind != DOC_ARRAY) || array->count < least_count)
        fail_kind(array, psprintf("a list of %u numbers", least_count));
    double *numbers = GBM_NEW(double, array->count);
    const Doc *item = array->first;
    const char *at = array->text;
    size_t size = ubjson_size(array->marker);
    for (uint32 i = 0; i < array->count; i++, at += size, item = item ? item->next : NULL)
        numbers[i] = item ? doc_number(item) : size ? ubjson_number(array->marker, at) : read_number(&at);
    return numbers;
}

const Doc *doc_items(const Doc *array)
{
    if (array->kind == DOC_NUMBERS)
        spell_out((Doc *)array);
    if (array->kind != DOC_ARRAY)
        fail_kind(array, "a list");
    return array->first;
}

int32 whole_number(double number, int32 low, int64 limit, const char *what)
{
    if (!(number >= low && number < (double)limit) || number != (int32)number)
        fail_file("%s is out of range: %g", what, number);
    return (int32)number;
}
