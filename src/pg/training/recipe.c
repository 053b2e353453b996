#include "pg/training/recipe.h"

#include <math.h>

#include "common/shortest_dec.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/varlena.h"

#include "pg/rows/numerics.h"

char *main_name(const char *names)
{
    return pnstrdup(names, main_name_length(names));
}

static bool has_name(const char *names, const char *name)
{
    for (size_t length; *names; names += length + (names[length] == ' '))
        if ((length = main_name_length(names)) == strlen(name) && memcmp(names, name, length) == 0)
            return true;
    return false;
}

int find_choice(const char *const *choices, const char *name)
{
    for (int i = 0; choices[i]; i++)
        if (has_name(choices[i], name))
            return i;
    return -1;
}

/* Keeps in *nearest whichever of the names is closer to `wanted` than any before. */
static void find_nearest(const char *names, const char *wanted, int *distance, char **nearest)
{
    for (int length; *names; names += length + (names[length] == ' ')) {
        length = main_name_length(names);
        int edits = varstr_levenshtein(wanted, (int)Min(strlen(wanted), NAMEDATALEN), names, length, 1, 1, 1, true);
        if (edits < *distance) {
            *distance = edits;
            *nearest = pnstrdup(names, length);
        }
    }
}

size_t find_option(const char *name)
{
    int distance = INT_MAX;
    char *nearest = NULL;
    for (size_t i = 0; i < OPTION_COUNT; i++)
        if (has_name(OPTION_SPECS[i].names, name))
            return i;
    for (size_t i = 0; i < OPTION_COUNT; i++)
        find_nearest(OPTION_SPECS[i].names, name, &distance, &nearest);
    ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("unknown option \"%s\"", name),
            errhint("Did you mean \"%s\"?", nearest));
}

static char *expectation(const OptionSpec *spec)
{
    StringInfoData text;
    initStringInfo(&text);
    if (spec->kind == OPTION_NUMBER || spec->kind == OPTION_INTEGER)
        appendStringInfo(&text, "%s %s %.10g %s %.10g",
                         spec->kind == OPTION_INTEGER ? "a whole number" : "a number",
                         spec->excludes_low ? "above" : "from", spec->low,
                         spec->excludes_high  ? "and below"
                         : spec->excludes_low ? "and at most"
                                              : "to",
                         spec->high);
    else if (spec->kind != OPTION_CHOICE)
        appendStringInfoString(&text, spec->kind == OPTION_BOOLEAN   ? "true or false"
                                      : spec->kind == OPTION_COLUMN  ? "a column's name"
                                      : spec->kind == OPTION_COLUMNS ? "a list of column names"
                                                                     : spec->form);
    for (int i = 0; spec->choices && spec->choices[i]; i++)
        appendStringInfo(&text, "%s\"%s\"", i ? ", " : spec->form ? ": " : "one of ", main_name(spec->choices[i]));
    return text.data;
}

static char *value_text(const JsonbValue *value)
{
    return JsonbToCString(NULL, &JsonbValueToJsonb((JsonbValue *)value)->root, 0);
}

void fail_option(const char *option, const JsonbValue *value)
{
    char *text = value_text(value);
    ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
            errmsg("option \"%s\" cannot be %.*s", option, pg_mbcliplen(text, (int)strlen(text), 200), text),
            errhint("It must be %s.", expectation(&OPTION_SPECS[find_option(option)])));
}

void fail_conflict(const char *message, const char *hint)
{
    ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg_internal("%s", message), errhint("%s", hint));
}

bool option_is_object(const JsonbValue *value)
{
    return value->type == jbvBinary && JsonContainerIsObject(value->val.binary.data);
}

char *option_string(const char *option, const JsonbValue *value)
{
    if (value->type != jbvString)
        fail_option(option, value);
    return pnstrdup(value->val.string.val, value->val.string.len);
}

double option_number(const JsonbValue *value)
{
    return value->type == jbvNumeric ? numeric_to_double(NumericGetDatum(value->val.numeric)) + 0.0 : NAN;
}

List *option_items(const JsonbValue *value)
{
    if (value->type != jbvBinary)
        return list_make1((void *)value);
    List *items = NIL;
    JsonbIterator *iterator = JsonbIteratorInit(value->val.binary.data);
    JsonbValue item;
    for (JsonbIteratorToken token; (token = JsonbIteratorNext(&iterator, &item, true)) != WJB_DONE;)
        if (token == WJB_KEY || token == WJB_VALUE || token == WJB_ELEM)
            items = lappend(items, memcpy(palloc(sizeof item), &item, sizeof item));
    return items;
}

static double parse_number(const OptionSpec *spec, const char *name, const JsonbValue *value)
{
    double number = option_number(value);
    if (!(number >= spec->low && number <= spec->high) || (spec->excludes_low && number == spec->low) ||
        (spec->excludes_high && number == spec->high) || (spec->kind == OPTION_INTEGER && number != floor(number)))
        fail_option(name, value);
    return number;
}

static List *parse_columns(const OptionSpec *spec, const char *name, const JsonbValue *value)
{
    if (option_is_object(value) || (value->type == jbvBinary && spec->kind == OPTION_COLUMN))
        fail_option(name, value);
    List *names = NIL;
    ListCell *cell;
    foreach (cell, option_items(value))
        names = lappend(names, option_string(name, lfirst(cell)));
    return names;
}

/* With no value, sets the default. */
static void set_option(Recipe *recipe, const OptionSpec *spec, const char *name, const JsonbValue *value)
{
    void *field = (char *)&recipe->options + spec->offset;
    if (spec->kind == OPTION_NUMBER) {
        *(double *)field = value ? parse_number(spec, name, value) : spec->initial;
    } else if (spec->kind == OPTION_INTEGER) {
        *(int64 *)field = (int64)(value ? parse_number(spec, name, value) : spec->initial);
    } else if (value && spec->kind == OPTION_BOOLEAN) {
        if (value->type != jbvBool)
            fail_option(name, value);
        *(int64 *)field = value->val.boolean;
    } else if (value && spec->kind == OPTION_CHOICE) {
        *(int64 *)field = find_choice(spec->choices, option_string(name, value));
        if (*(int64 *)field < 0)
            fail_option(name, value);
    } else if (value && spec->kind != OPTION_OTHER) {
        parse_columns(spec, name, value);
    }
}

/* LightGBM's `alpha` belongs to two of its objectives, and XGBoost's is the L1 penalty. */
static const char *meaning_of_alpha(List *items)
{
    for (int i = 0; i < list_length(items); i += 2) {
        const JsonbValue *value = list_nth(items, i + 1);
        if (find_option(option_string(NULL, list_nth(items, i))) != find_option("objective") ||
            value->type != jbvString)
            continue;
        if (strcmp(option_string(NULL, value), "quantile") == 0)
            return "quantile_alpha";
        if (strcmp(option_string(NULL, value), "huber") == 0)
            return "huber_slope";
    }
    return "reg_alpha";
}

static void take_options(Recipe *recipe, Jsonb *json)
{
    if (!JB_ROOT_IS_OBJECT(json))
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("the options are not a JSON object"),
                errhint("Write them as '{\"n_estimators\": 100}'."));
    JsonbValue object;
    JsonbToJsonbValue(json, &object);
    List *items = option_items(&object);
    for (int at = 0; at < list_length(items); at += 2) {
        const char *name = option_string(NULL, list_nth(items, at));
        const char *meaning = strcmp(name, "alpha") == 0 ? meaning_of_alpha(items) : name;
        const JsonbValue *value = list_nth(items, at + 1);
        size_t i = find_option(meaning);
        if (value->type == jbvNull) /* Python's None: the default */
            continue;
        if (recipe->given[i])
            ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                    errmsg("\"%s\" and \"%s\" are the same option", recipe->given_as[i], name),
                    errhint("Give only one of them."));
        recipe->given_as[i] = name;
        recipe->given[i] = value;
        set_option(recipe, &OPTION_SPECS[i], meaning, value);
    }
}

Recipe recipe_parse(Jsonb *json)
{
    Recipe recipe = {.device = gbm_device,
                     .given = GBM_NEW(const JsonbValue *, OPTION_COUNT),
                     .given_as = GBM_NEW(const char *, OPTION_COUNT)};
    for (size_t i = 0; i < OPTION_COUNT; i++)
        set_option(&recipe, &OPTION_SPECS[i], NULL, NULL);
    if (json)
        take_options(&recipe, json);
    return recipe;
}

const JsonbValue *recipe_value(const Recipe *recipe, const char *option)
{
    return recipe->given[find_option(option)];
}

List *recipe_columns(const Recipe *recipe, const char *option)
{
    size_t i = find_option(option);
    return recipe->given[i] ? parse_columns(&OPTION_SPECS[i], option, recipe->given[i]) : NIL;
}

/* NULL for an option that has no place in this model. Lists of columns show in the model's own columns. */
static char *value_as_json(const Recipe *recipe, const OptionSpec *spec)
{
    const void *field = (const char *)&recipe->options + spec->offset;
    const JsonbValue *given = recipe->given[spec - OPTION_SPECS];
    if (spec->is_transient || spec->kind == OPTION_COLUMNS ||
        (spec->kind == OPTION_CHOICE && field == &recipe->options.objective) || (spec->objectives && !given))
        return NULL;
    for (Tunable t = 0; t < TUNABLE_COUNT; t++)
        if (is_chosen(&recipe->options, t) && has_name(spec->names, TUNABLES[t].name))
            return NULL; /* the engine adds it */
    switch (spec->kind) {
    case OPTION_NUMBER:
        return isnan(*(const double *)field) ? NULL : double_to_shortest_decimal(*(const double *)field);
    case OPTION_INTEGER:
        return psprintf(INT64_FORMAT, *(const int64 *)field);
    case OPTION_BOOLEAN:
        return *(const int64 *)field ? "true" : "false";
    case OPTION_CHOICE:
        return psprintf("\"%s\"", main_name(spec->choices[*(const int64 *)field]));
    default:
        return given ? value_text(given) : NULL;
    }
}

char *recipe_as_json(const Recipe *recipe)
{
    StringInfoData json;
    initStringInfo(&json);
    for (const OptionSpec *spec = OPTION_SPECS; spec < OPTION_SPECS + OPTION_COUNT; spec++) {
        const char *value = value_as_json(recipe, spec);
        if (value)
            appendStringInfo(&json, "%c\"%s\":%s", json.len ? ',' : '{', main_name(spec->names), value);
    }
    appendStringInfoChar(&json, '}');
    return to_utf8(json.data);
}
