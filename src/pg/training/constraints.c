/* Turns the monotone and interaction constraints into a rule for each column. */
#include "pg/training/recipe.h"

static uint32 feature_column(const Model *request, const char *option, const JsonbValue *value)
{
    const char *name = option_string(option, value);
    for (uint32 c = 0; c < request->column_count; c++)
        if (column_is_feature(&request->columns[c]) && strcmp(request->columns[c].name, to_utf8(name)) == 0)
            return c;
    fail_conflict(psprintf("option \"%s\" names \"%s\", which is not a feature column", option, name),
                  "Names are exact and unquoted.");
}

static void read_monotony(const JsonbValue *value, const Model *request, ColumnRule *rules)
{
    const char *option = "monotone_constraints";
    List *items = option_items(value);
    int step = option_is_object(value) ? 2 : 1;
    if (step == 1 && list_length(items) != model_find_role(request, ROLE_TARGET))
        fail_option(option, value);
    for (int i = 0; i < list_length(items); i += step) {
        uint32 c = step == 2 ? feature_column(request, option, list_nth(items, i)) : (uint32)i;
        const Column *column = &request->columns[c];
        double direction = option_number(list_nth(items, i + step - 1));
        if (direction != 1 && direction != 0 && direction != -1)
            fail_option(option, value);
        if (direction != 0 && (column->is_categorical || column_is_sparse(column)))
            fail_conflict(psprintf("column \"%s\" has no order, so it cannot be monotone", from_utf8(column->name)),
                          "Cast it to a number.");
        rules[c].monotone = (int32)direction;
    }
}

static void read_interactions(const JsonbValue *value, const Model *request, ColumnRule *rules)
{
    const char *option = "interaction_constraints";
    List *lists = option_items(value);
    if (value->type != jbvBinary || option_is_object(value) || list_length(lists) > MAX_INTERACTION_LISTS)
        fail_option(option, value);
    ListCell *list, *name;
    foreach (list, lists) {
        if (((JsonbValue *)lfirst(list))->type != jbvBinary || option_is_object(lfirst(list)))
            fail_option(option, value);
        foreach (name, option_items(lfirst(list)))
            rules[feature_column(request, option, lfirst(name))].interactions |= 1ULL
                                                                                 << foreach_current_index(list);
    }
}

ByteBuffer recipe_column_rules(const Recipe *recipe, const Model *request)
{
    const JsonbValue *monotony = recipe_value(recipe, "monotone_constraints");
    const JsonbValue *interactions = recipe_value(recipe, "interaction_constraints");
    ColumnRule *rules = GBM_NEW(ColumnRule, request->column_count);
    if (monotony)
        read_monotony(monotony, request, rules);
    if (interactions)
        read_interactions(interactions, request, rules);
    return (ByteBuffer){.data = (char *)rules,
                        .size = monotony || interactions ? request->column_count * sizeof *rules : 0};
}
