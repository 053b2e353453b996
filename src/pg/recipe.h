/* The `options` argument, checked against the table of options. */
#pragma once

#include "pg/engine_client.h"

#include "nodes/pg_list.h"
#include "utils/jsonb.h"

typedef struct Recipe {
    Options options;
    DeviceChoice device;
    JsonbValue **given; /* by OPTION_SPECS; NULL where the default holds */
} Recipe;

/* `json` may be NULL. */
Recipe recipe_parse(Jsonb *json);

bool recipe_has(const Recipe *recipe, const char *option);

/* The names that an option of columns holds. */
List *recipe_columns(const Recipe *recipe, const char *option);

/* The options that shape the model, as a JSON object in UTF-8. */
char *recipe_as_json(const Recipe *recipe);
