/* The `options` argument, checked against the table of options. */
#pragma once

#include "pg/client/engine_client.h"

#include "nodes/pg_list.h"
#include "utils/array.h"
#include "utils/jsonb.h"

#include "model/model.h"

typedef struct Recipe {
    Options options;
    DeviceChoice device;
    const JsonbValue **given; /* by OPTION_SPECS; NULL where the default holds */
    const char **given_as;
    ByteBuffer class_weights;
    const Model *frozen;  /* the model that it made before, or NULL, */
    List *frozen_columns; /* and the names of the feature columns that were read for that */
} Recipe;

/* Takes each option by itself. `json` may be NULL. */
Recipe recipe_parse(Jsonb *json);

/* NULL if the option was not given. */
const JsonbValue *recipe_value(const Recipe *recipe, const char *option);

static inline bool recipe_has(const Recipe *recipe, const char *option)
{
    return recipe_value(recipe, option) != NULL;
}

/* Acts as if this text had been given. */
void recipe_give(Recipe *recipe, const char *option, const char *text);

/* The names that an option of columns holds. */
List *recipe_columns(const Recipe *recipe, const char *option);

/* The options that shape the model, as a JSON object in UTF-8. */
char *recipe_as_json(const Recipe *recipe);

/* Keeps a recipe to the features and the objective that it came to before. */
void recipe_freeze(Recipe *recipe, const Model *model, ArrayType *columns);

/* Fills in the defaults that depend on other options, and refuses those that conflict or would have no effect. */
void recipe_resolve(Recipe *recipe, const Model *initial);

/* A ColumnRule for each of the request's columns, or nothing. */
ByteBuffer recipe_column_rules(const Recipe *recipe, const Model *request);

/* The rest is shared by the files that read options. */
size_t find_option(const char *name);
char *main_name(const char *names);
int find_choice(const char *const *choices, const char *name); /* or -1 */
[[noreturn]] void fail_option(const char *option, const JsonbValue *value);
[[noreturn]] void fail_conflict(const char *message, const char *hint);
bool option_is_object(const JsonbValue *value);
char *option_string(const char *option, const JsonbValue *value);
double option_number(const JsonbValue *value); /* NaN if it is none */

/* An array's elements, an object's keys and values in turn, or else just the value. */
List *option_items(const JsonbValue *value);
