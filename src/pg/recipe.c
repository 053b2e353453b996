#include "pg/recipe.h"

#include <math.h>

#include "common/shortest_dec.h"
#include "utils/builtins.h"
#include "utils/json.h"
#include "utils/varlena.h"

#include "pg/numerics.h"

static char *main_name(const char *names)
{
    return pnstrdup(names, main_name_length(names));
}

static bool has_name(const char *names, const char *name)
{
    return !strchr(name, ' ') && strstr(psprintf(" %s ", names), psprintf(" %s ", name));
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

static size_t find_option(const char *name)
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

static void __attribute__((noreturn)) fail_value(const char *name, const JsonbValue *value, const char *expected)
{
    Jsonb *json = JsonbValueToJsonb((JsonbValue *)value);
    ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
            errmsg("option \"%s\" cannot be %.200s", name, JsonbToCString(NULL, &json->root, 0)),
            errhint("It must be %s.", expected));
}

static char *string_of(const char *name, const JsonbValue *value, const char *expected)
{
    if (value->type != jbvString)
        fail_value(name, value, expected);
    return pnstrdup(value->val.string.val, value->val.string.len);
}

static double parse_number(const OptionSpec *spec, const char *name, const JsonbValue *value)
{
    double number = value->type == jbvNumeric ? numeric_to_double(NumericGetDatum(value->val.numeric)) : NAN;
    bool is_integer = spec->kind == OPTION_INTEGER;
    if (!(number >= spec->low && number <= spec->high) || (spec->excludes_low && number == spec->low) ||
        (is_integer && number != floor(number)))
        fail_value(name, value,
                   psprintf("%s %s %.10g %s %.10g", is_integer ? "a whole number" : "a number",
                            spec->excludes_low ? "above" : "from", spec->low,
                            spec->excludes_low ? "and at most" : "to", spec->high));
    return number + 0.0;
}

static int64 parse_choice(const OptionSpec *spec, const char *name, const JsonbValue *value)
{
    StringInfoData choices;
    initStringInfo(&choices);
    for (int64 i = 0; spec->choices[i]; i++) {
        if (value->type == jbvString && has_name(spec->choices[i], string_of(name, value, NULL)))
            return i;
        appendStringInfo(&choices, "%s\"%s\"", i ? ", " : "one of ", main_name(spec->choices[i]));
    }
    fail_value(name, value, choices.data);
}

static List *parse_columns(const OptionSpec *spec, const char *name, const JsonbValue *value)
{
    const char *expected = spec->kind == OPTION_COLUMN ? "a column's name" : "a list of column names";
    if (spec->kind == OPTION_COLUMN || value->type != jbvBinary || !JsonContainerIsArray(value->val.binary.data))
        return list_make1(string_of(name, value, expected));
    List *names = NIL;
    for (uint32 i = 0; i < JsonContainerSize(value->val.binary.data); i++)
        names = lappend(names, string_of(name, getIthJsonbValueFromContainer(value->val.binary.data, i), expected));
    return names;
}

static DeviceChoice parse_device(const JsonbValue *value)
{
    const char *expected = "\"auto\", \"cpu\", \"cuda\", or \"cuda:N\" for the GPU numbered N";
    const char *text = string_of("device", value, expected);
    if (strcmp(text, "auto") == 0 || strcmp(text, "cpu") == 0)
        return (DeviceChoice){text[0] == 'a' ? DEVICE_AUTO : DEVICE_CPU, 0};
    if (strcmp(text, "cuda") == 0 || strcmp(text, "gpu") == 0)
        return (DeviceChoice){DEVICE_CUDA, 0};
    size_t digits = strncmp(text, "cuda:", 5) == 0 ? strspn(text + 5, "0123456789") : 0;
    if (digits < 1 || digits > 3 || text[5 + digits])
        fail_value("device", value, expected);
    return (DeviceChoice){DEVICE_CUDA, pg_strtoint32(text + 5)};
}

/* With no value, sets the default. */
static void set_option(Recipe *recipe, const OptionSpec *spec, const char *name, const JsonbValue *value)
{
    void *field = (char *)&recipe->options + spec->offset;
    if (spec->kind == OPTION_NUMBER)
        *(double *)field = value ? parse_number(spec, name, value) : spec->initial;
    else if (spec->kind == OPTION_INTEGER)
        *(int64 *)field = (int64)(value ? parse_number(spec, name, value) : spec->initial);
    else if (spec->kind == OPTION_CHOICE)
        *(int64 *)field = value ? parse_choice(spec, name, value) : 0;
    else if (value && spec->kind != OPTION_TEXT)
        parse_columns(spec, name, value);
}

static void take_options(Recipe *recipe, Jsonb *json)
{
    if (!JB_ROOT_IS_OBJECT(json))
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("the options are not a JSON object"),
                errhint("Write them as '{\"n_estimators\": 100}'."));
    const char **given_as = palloc0(OPTION_COUNT * sizeof *given_as);
    JsonbIterator *iterator = JsonbIteratorInit(&json->root);
    JsonbValue key;
    for (JsonbIteratorToken token; (token = JsonbIteratorNext(&iterator, &key, true)) != WJB_DONE;) {
        if (token != WJB_KEY)
            continue;
        const char *name = pnstrdup(key.val.string.val, key.val.string.len);
        size_t i = find_option(name);
        JsonbValue *value = palloc(sizeof *value);
        JsonbIteratorNext(&iterator, value, true);
        if (value->type == jbvNull) /* Python's None: the default */
            continue;
        if (given_as[i])
            ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                    errmsg("\"%s\" and \"%s\" are the same option", given_as[i], name),
                    errhint("Give only one of them."));
        given_as[i] = name;
        recipe->given[i] = value;
        set_option(recipe, &OPTION_SPECS[i], name, value);
    }
}

Recipe recipe_parse(Jsonb *json)
{
    Recipe recipe = {.device = {gbm_device, 0}, .given = palloc0(OPTION_COUNT * sizeof(JsonbValue *))};
    for (size_t i = 0; i < OPTION_COUNT; i++)
        set_option(&recipe, &OPTION_SPECS[i], NULL, NULL);
    if (json)
        take_options(&recipe, json);
    if (recipe_has(&recipe, "device"))
        recipe.device = parse_device(recipe.given[find_option("device")]);
    if (!recipe_has(&recipe, "n_estimators") && !recipe_has(&recipe, "learning_rate"))
        recipe.options.learning_rate = UNTUNED_LEARNING_RATE;
    return recipe;
}

bool recipe_has(const Recipe *recipe, const char *option)
{
    return recipe->given[find_option(option)] != NULL;
}

List *recipe_columns(const Recipe *recipe, const char *option)
{
    size_t i = find_option(option);
    return recipe->given[i] ? parse_columns(&OPTION_SPECS[i], option, recipe->given[i]) : NIL;
}

/* NULL for an option that has no place in a model. Lists of columns show in the model's own columns. */
static char *value_as_json(const Recipe *recipe, const OptionSpec *spec)
{
    const void *field = (const char *)&recipe->options + spec->offset;
    StringInfoData json;
    initStringInfo(&json);
    if (spec->is_transient || (spec->kind == OPTION_CHOICE && field == &recipe->options.objective))
        return NULL;
    if (spec->kind == OPTION_NUMBER && !isnan(*(const double *)field))
        return double_to_shortest_decimal(*(const double *)field);
    if (spec->kind == OPTION_INTEGER)
        return psprintf(INT64_FORMAT, *(const int64 *)field);
    if (spec->kind == OPTION_CHOICE)
        escape_json(&json, main_name(spec->choices[*(const int64 *)field]));
    if (spec->kind == OPTION_COLUMN && recipe->given[spec - OPTION_SPECS])
        escape_json(&json, string_of(NULL, recipe->given[spec - OPTION_SPECS], NULL));
    return json.len ? json.data : NULL;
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
