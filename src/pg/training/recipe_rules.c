/* How options bear on one another, and those whose values are more than one number or name. */
#include "pg/training/columns.h"

#include <math.h>

#include "utils/builtins.h"

#include "model/bounds.h"

/* Without n_estimators. */
#define CHOSEN_MOST_ROUNDS 5000
#define CHOSEN_MOST_DART_ROUNDS 1000
#define USUAL_VALIDATION_FRACTION 0.15

#define POISSON_MAX_DELTA_STEP 0.7

static void require_for(const Recipe *recipe, const char *option, bool holds, const char *need)
{
    if (!holds && recipe_has(recipe, option))
        fail_conflict(psprintf("option \"%s\" has no effect here", recipe->given_as[find_option(option)]),
                      psprintf("It needs %s.", need));
}

static void read_device(Recipe *recipe, const JsonbValue *value)
{
    if (!parse_devices(option_string("device", value), &recipe->device))
        fail_option("device", value);
}

static void read_metrics(Recipe *recipe, const JsonbValue *value)
{
    List *items = option_items(value);
    if (option_is_object(value) || list_length(items) > MAX_METRICS)
        fail_option("eval_metric", value);
    ListCell *cell;
    foreach (cell, items) {
        char *name = option_string("eval_metric", lfirst(cell)), *at = strchr(name, '@');
        size_t digits = at ? strspn(at + 1, "0123456789") : 0;
        if (at)
            *at++ = '\0';
        int kind = find_choice(METRIC_NAMES, name);
        if (kind < 0 ||
            (at && (digits < 1 || digits > 9 || at[digits] || METRIC_SPECS[kind].families != FAMILY_RANKING)))
            fail_option("eval_metric", lfirst(cell));
        recipe->options.metrics[recipe->options.metric_count++] = (Metric){kind, at ? pg_strtoint32(at) : 0};
    }
}

static void read_quantiles(Recipe *recipe, const JsonbValue *value)
{
    Options *options = &recipe->options;
    List *items = option_items(value);
    if (option_is_object(value) || items == NIL || list_length(items) > MAX_QUANTILES)
        fail_option("quantile_alpha", value);
    ListCell *cell;
    foreach (cell, items) {
        double quantile = option_number(lfirst(cell));
        uint32 at = options->quantile_count++;
        for (; at && options->quantiles[at - 1] > quantile; at--)
            options->quantiles[at] = options->quantiles[at - 1];
        options->quantiles[at] = quantile;
        if (!(quantile > 0 && quantile < 1) || (at && options->quantiles[at - 1] == quantile))
            fail_option("quantile_alpha", value);
    }
}

static void read_class_weights(Recipe *recipe, const JsonbValue *value)
{
    recipe->options.balances_classes =
        value->type == jbvString && strcmp(option_string(NULL, value), "balanced") == 0;
    if (!recipe->options.balances_classes && !option_is_object(value))
        fail_option("class_weight", value);
    List *items = option_is_object(value) ? option_items(value) : NIL;
    for (int i = 0; i < list_length(items); i += 2) {
        const char *name = to_utf8(option_string(NULL, list_nth(items, i)));
        ClassWeight given = {option_number(list_nth(items, i + 1)), sizeof given + round_up(strlen(name) + 1, 8)};
        if (!is_class_weight(given.weight))
            fail_option("class_weight", value);
        ClassWeight *stored = memset(buffer_extend(&recipe->class_weights, given.size), 0, given.size);
        *stored = given;
        strlcpy((char *)(stored + 1), name, given.size - sizeof given);
    }
}

void recipe_give(Recipe *recipe, const char *option, const char *text)
{
    JsonbValue *value = palloc(sizeof *value);
    *value = (JsonbValue){.type = jbvString, .val.string = {(int)strlen(text), (char *)text}};
    recipe->given[find_option(option)] = value;
    recipe->given_as[find_option(option)] = option;
}

/* What the earlier model was trained with holds unless it is given anew. Only its weights can be done without. */
static void inherit(Recipe *recipe, const Model *initial)
{
    static const char *const KEPT[] = {"missing",     "quantile_alpha",        "tweedie_variance_power",
                                       "huber_slope", "aft_loss_distribution", "aft_loss_distribution_scale"};
    Options *options = &recipe->options;
    Recipe earlier =
        recipe_parse(DatumGetJsonbP(DirectFunctionCall1(jsonb_in, CStringGetDatum(from_utf8(initial->options)))));
    int objective = find_choice(OBJECTIVE_NAMES, initial->objective);
    if (objective <= OBJECTIVE_AUTOMATIC || (options->objective && options->objective != objective))
        fail_conflict(psprintf("the model's objective is \"%s\"", from_utf8(initial->objective)),
                      "Leave the option \"objective\" out.");
    options->objective = objective;
    for (size_t k = 0; k < lengthof(KEPT); k++) {
        size_t i = find_option(KEPT[k]), offset = OPTION_SPECS[i].offset;
        if (recipe->given[i] || !earlier.given[i])
            continue;
        recipe->given[i] = earlier.given[i];
        recipe->given_as[i] = KEPT[k];
        if (OPTION_SPECS[i].kind != OPTION_OTHER)
            memcpy((char *)options + offset, (char *)&earlier.options + offset, sizeof(double));
    }
    if (bits_of_double(options->missing) != bits_of_double(initial->missing))
        fail_conflict("option \"missing\" differs from the model's", "Leave it out.");
    for (const LabelSpec *label = LABELS; label < LABELS + LABEL_COUNT; label++) {
        int column = model_find_role(initial, label->role);
        if (column >= 0 && label->role != ROLE_WEIGHT && !recipe_has(recipe, label->option))
            recipe_give(recipe, label->option, from_utf8(initial->columns[column].name));
        if (column < 0 && (label->role == ROLE_OFFSET || label->role == ROLE_EXPOSURE))
            require_for(recipe, label->option, false, "a model that was trained with one");
    }
}

void recipe_freeze(Recipe *recipe, const Model *model, ArrayType *columns)
{
    Datum name;
    bool is_null;
    for (ArrayIterator names = array_create_iterator(columns, 0, NULL); array_iterate(names, &name, &is_null);)
        recipe->frozen_columns = lappend(recipe->frozen_columns, TextDatumGetCString(name));
    recipe->frozen = model;
    recipe->options.objective = find_choice(OBJECTIVE_NAMES, model->objective);
    recipe->given[find_option("features")] = recipe->given[find_option("exclude")] = NULL;
}

static void resolve_objective(Recipe *recipe)
{
    Options *options = &recipe->options;
    if (options->objective == OBJECTIVE_AUTOMATIC)
        options->objective = recipe_has(recipe, "group")            ? OBJECTIVE_RANK_NDCG
                             : recipe_has(recipe, "quantile_alpha") ? OBJECTIVE_QUANTILE
                             : recipe_has(recipe, "exposure")       ? OBJECTIVE_POISSON
                             : recipe_has(recipe, "target_upper")   ? OBJECTIVE_AFT
                             : recipe_has(recipe, "event")          ? OBJECTIVE_COX
                                                                    : OBJECTIVE_AUTOMATIC;
    const char *name = main_name(OBJECTIVE_NAMES[options->objective]);
    for (size_t i = 0; i < OPTION_COUNT; i++) {
        uint32 objectives = OPTION_SPECS[i].objectives;
        if (recipe->given[i] && objectives && !(objectives >> options->objective & 1))
            fail_conflict(
                psprintf("option \"%s\" does not go with the objective \"%s\"", recipe->given_as[i], name),
                psprintf("Leave it out, or use an objective such as \"%s\".",
                         main_name(OBJECTIVE_NAMES[__builtin_ctz(objectives & ~1U)])));
    }
    Family family = OBJECTIVE_SPECS[options->objective].family;
    if (family == FAMILY_RANKING && !recipe_has(recipe, "group"))
        fail_conflict(psprintf("the objective \"%s\" needs the option \"group\"", name),
                      "Name the column that says which rows are ranked together.");
    if (family >= FAMILY_COX && recipe_has(recipe, "event") == recipe_has(recipe, "target_upper"))
        fail_conflict(psprintf("the objective \"%s\" needs one column that tells censored rows apart", name),
                      "Give the option \"event\", or for AFT \"target_upper\" instead.");
    require_for(recipe, "offset", family != FAMILY_MULTICLASS,
                "another objective: added to every class, it cancels out");
    if (options->objective == OBJECTIVE_QUANTILE && options->quantile_count == 0)
        options->quantiles[options->quantile_count++] = 0.5;
    if (options->objective == OBJECTIVE_POISSON && !recipe_has(recipe, "max_delta_step"))
        options->max_delta_step = POISSON_MAX_DELTA_STEP;
}

static void resolve_trees(Recipe *recipe)
{
    Options *options = &recipe->options;
    const char *leaves_as = recipe->given_as[find_option("max_leaves")];
    if (leaves_as && strcmp(leaves_as, "max_leaves") != 0) {
        options->grow_policy = recipe_has(recipe, "grow_policy") ? options->grow_policy : GROW_BY_GAIN;
        options->max_depth = recipe_has(recipe, "max_depth") ? options->max_depth : 0;
    }
    if (options->max_leaves == 1)
        fail_conflict("option \"max_leaves\" cannot be 1", "A tree needs two leaves. 0 means no limit.");
    if (options->max_depth <= 0)
        options->max_depth = MAX_TREE_DEPTH;
    if (options->grow_policy == GROW_SYMMETRIC && (options->max_leaves || options->max_depth > MAX_SYMMETRIC_DEPTH))
        fail_conflict(
            "a symmetric tree takes a max_depth from 1 to " CppAsString2(MAX_SYMMETRIC_DEPTH) ", and no max_leaves",
            "Each level doubles its leaves.");
    if (options->sampling_method == SAMPLE_BY_GRADIENT &&
        (options->subsample == 1 || options->subsample < 0.05 || objective_ranks(options->objective)))
        fail_conflict(
            "gradient-based sampling needs a subsample from 0.05 to below 1, and an objective that does not rank",
            "Set the option \"subsample\", or use the sampling_method \"uniform\".");
    require_for(recipe, "rate_drop", options->booster == BOOSTER_DART, "the booster \"dart\"");
    require_for(recipe, "skip_drop", options->booster == BOOSTER_DART, "the booster \"dart\"");
    options->limits_interactions = recipe_has(recipe, "interaction_constraints");
}

static void leave_to_engine(Recipe *recipe)
{
    Options *options = &recipe->options;
    bool is_settled[TUNABLE_COUNT] = {[TUNABLE_PATIENCE] = !options->chooses_rounds,
                                      [TUNABLE_DEPTH] = options->max_leaves > 0,
                                      [TUNABLE_COLUMNS] = recipe_has(recipe, "colsample_bytree") ||
                                                          recipe_has(recipe, "colsample_bylevel")};
    for (Tunable t = 0; t < TUNABLE_COUNT; t++)
        options->chosen |= (uint32)(!is_settled[t] && !recipe_has(recipe, TUNABLES[t].name)) << t;
    if (is_chosen(options, TUNABLE_DEPTH))
        options->max_depth = DEEPEST_CHOSEN;
    if (is_chosen(options, TUNABLE_ROWS))
        options->subsample = CHOSEN_SUBSAMPLE;
}

static void resolve_stopping(Recipe *recipe)
{
    Options *options = &recipe->options;
    bool by_flag = recipe_has(recipe, "validation_column");
    int ways = by_flag + recipe_has(recipe, "validation_order") + recipe_has(recipe, "validation_group");
    if (ways > 1 || (by_flag && recipe_has(recipe, "validation_fraction")))
        fail_conflict("the options hold rows out in two ways",
                      "Give one of validation_column, validation_order and validation_group. Only the last two "
                      "take a fraction.");
    options->chooses_rounds = !recipe_has(recipe, "n_estimators");
    bool is_asked = ways || options->trials || options->folds || options->early_stopping_rounds || options->refit;
    if (!by_flag && !recipe_has(recipe, "validation_fraction") && (is_asked || options->chooses_rounds)) {
        options->validation_fraction = USUAL_VALIDATION_FRACTION;
        options->is_holdout_optional = !is_asked;
    }
    if (is_asked && !by_flag && options->validation_fraction == 0)
        fail_conflict("option \"validation_fraction\" is 0, and other options need rows to be held out",
                      "Leave it out.");
    if (options->folds && (by_flag || recipe_has(recipe, "validation_fraction") || recipe_has(recipe, "refit")))
        fail_conflict("gbm_cv holds out its own folds",
                      "Leave out validation_column, validation_fraction and refit.");
    if (!options->chooses_rounds && !options->trials)
        return;
    if (options->chooses_rounds)
        options->n_estimators = options->booster == BOOSTER_DART ? CHOSEN_MOST_DART_ROUNDS : CHOSEN_MOST_ROUNDS;
    /* Rows that the user marked are a test set, and stay unfitted. */
    options->refit = recipe_has(recipe, "refit") ? options->refit : !by_flag;
    options->may_fold = options->refit && !options->folds && !recipe_has(recipe, "validation_fraction");
    leave_to_engine(recipe);
}

void recipe_resolve(Recipe *recipe, const Model *initial)
{
    static const struct {
        const char *option;
        void (*read)(Recipe *, const JsonbValue *);
    } READERS[] = {{"device", read_device},
                   {"eval_metric", read_metrics},
                   {"quantile_alpha", read_quantiles},
                   {"class_weight", read_class_weights}};
    if (initial)
        inherit(recipe, initial);
    for (size_t i = 0; i < lengthof(READERS); i++)
        if (recipe_has(recipe, READERS[i].option))
            READERS[i].read(recipe, recipe_value(recipe, READERS[i].option));
    resolve_objective(recipe);
    resolve_trees(recipe);
    if (!recipe->options.only_evaluates)
        resolve_stopping(recipe);
}
