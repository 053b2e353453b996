#include "pg/training/columns.h"

#include "utils/builtins.h"
#include "utils/json.h"

#include "pg/rows/sql_types.h"
#include "pg/training/lineage.h"

typedef struct Chooser {
    const Source *source;
    Recipe *recipe;
    const char **claims; /* per source column: what names it, if that keeps it from being a feature */
    Bitmapset *categorical;
    Model *model;
    List *positions;
    const Model *initial;
} Chooser;

const LabelSpec LABELS[LABEL_COUNT] = {
    {ROLE_WEIGHT, "weight", DOMAIN_FLOAT32, DOMAIN_INT64, "a number"},
    {ROLE_OFFSET, "offset", DOMAIN_FLOAT32, DOMAIN_INT64, "a number"},
    {ROLE_EXPOSURE, "exposure", DOMAIN_FLOAT32, DOMAIN_INT64, "a number"},
    {ROLE_GROUP, "group", DOMAIN_FLOAT32, DOMAIN_UUID, "single values"},
    {ROLE_EVENT, "event", DOMAIN_INT32, DOMAIN_BOOLEAN, "a boolean or an integer"},
    {ROLE_TARGET_UPPER, "target_upper", DOMAIN_FLOAT32, DOMAIN_INT64, "a number"},
    {ROLE_HOLDOUT_FLAG, "validation_column", DOMAIN_BOOLEAN, DOMAIN_BOOLEAN, "a boolean"},
    {ROLE_HOLDOUT_ORDER, "validation_order", DOMAIN_FLOAT32, DOMAIN_MONEY, "a number or a time"},
    {ROLE_HOLDOUT_GROUP, "validation_group", DOMAIN_FLOAT32, DOMAIN_UUID, "single values"},
};

static Oid type_at(const Chooser *chooser, int position)
{
    return TupleDescAttr(chooser->source->columns, position)->atttypid;
}

static int claim(Chooser *chooser, const char *name, const char *claimant)
{
    int position = require_column(chooser->source->columns, name, claimant);
    if (chooser->claims[position])
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("column \"%s\" is named by both %s and %s", name, chooser->claims[position], claimant),
                errhint("A column can play only one part."));
    chooser->claims[position] = claimant;
    return position;
}

/* Returns NULL if its type is not supported. */
static Column *add_column(Chooser *chooser, int position, Role role)
{
    Column *column = &chooser->model->columns[chooser->model->column_count++];
    SqlType type = sql_type(type_at(chooser, position));
    const char *name = column_name(chooser->source->columns, position);
    find_column(chooser->source->columns, name); /* refuses a second column of that name */
    *column = (Column){.name = to_utf8(name), .role = role};
    chooser->positions = lappend_int(chooser->positions, position);
    return describe_column(&type, column) ? column : NULL;
}

static void add_feature(Chooser *chooser, int position, bool is_named)
{
    const char *name = column_name(chooser->source->columns, position);
    bool is_categorical = bms_is_member(position, chooser->categorical);
    Column *column = add_column(chooser, position, is_named || is_categorical ? ROLE_FEATURE : ROLE_CANDIDATE);
    if (!column) {
        StringInfoData quoted;
        initStringInfo(&quoted);
        escape_json(&quoted, name);
        ereport(
            ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
            errmsg("column \"%s\" has type %s, which cannot be a feature", name,
                   format_type_be(type_at(chooser, position))),
            errhint(
                "Leave it out with the option {\"exclude\": [%s]}, or cast it in a query, as in SELECT %s::text.",
                quoted.data, quote_identifier(name)));
    }
    if (is_categorical && column->shape != SHAPE_SCALAR)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("option \"categorical\" names column \"%s\", which holds many values", name),
                errhint("Cast an array to text[] to use its elements as tags."));
    column->is_categorical |= is_categorical;
    chooser->categorical = bms_del_member(chooser->categorical, position);
    if (column_lineage(chooser->source, position) == LINEAGE_GENERATED)
        ereport(WARNING, errmsg("feature \"%s\" is a generated column", name),
                errdetail("It is NULL in BEFORE triggers, so a score computed there will differ."),
                errhint("Score in an AFTER trigger, or exclude the column."));
}

static void add_default_features(Chooser *chooser)
{
    static const char *const KEYS[] = {[LINEAGE_IDENTITY] = "an identity column",
                                       [LINEAGE_SERIAL] = "a serial column",
                                       [LINEAGE_PRIMARY_KEY] = "a primary key",
                                       [LINEAGE_GENERATED] = NULL};
    for (int position = 0; position < chooser->source->columns->natts; position++) {
        if (chooser->claims[position])
            continue;
        const char *key =
            bms_is_member(position, chooser->categorical) ? NULL : KEYS[column_lineage(chooser->source, position)];
        if (!key)
            add_feature(chooser, position, false);
        else if (chooser->recipe->options.verbosity > 0)
            ereport(
                NOTICE,
                errmsg("column \"%s\" is left out: it is %s", column_name(chooser->source->columns, position), key),
                errhint("To use it anyway, name it in the option \"features\"."));
    }
}

static bool takes_classes(const Chooser *chooser, const Column *target)
{
    Objective objective = chooser->recipe->options.objective;
    if (objective == OBJECTIVE_AUTOMATIC)
        return target->is_categorical || target->domain == DOMAIN_BOOLEAN ||
               recipe_has(chooser->recipe, "class_weight");
    return objective == OBJECTIVE_LOGISTIC || OBJECTIVE_SPECS[objective].family == FAMILY_MULTICLASS;
}

static bool takes_array(Objective objective)
{
    return objective != OBJECTIVE_QUANTILE && OBJECTIVE_SPECS[objective].family <= FAMILY_BINARY;
}

static void add_target(Chooser *chooser, int position)
{
    Options *options = &chooser->recipe->options;
    Column *column = add_column(chooser, position, ROLE_TARGET);
    bool is_array = column && column->shape == SHAPE_ARRAY && takes_array(options->objective) &&
                    !recipe_has(chooser->recipe, "class_weight");
    bool is_scalar = column && column->shape == SHAPE_SCALAR;
    if (is_scalar)
        column->is_categorical = takes_classes(chooser, column);
    if (is_array && column->domain == DOMAIN_BOOLEAN && options->objective == OBJECTIVE_AUTOMATIC)
        options->objective = OBJECTIVE_LOGISTIC;
    if (!is_array && (!is_scalar || (!column->is_categorical && column->domain > DOMAIN_BOOLEAN)))
        ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
                errmsg("target column \"%s\" has type %s, which %s",
                       column_name(chooser->source->columns, position), format_type_be(type_at(chooser, position)),
                       is_scalar ? "is not a number" : "cannot be this objective's target"),
                errhint("Cast it to a number, or to text for classes."));
}

static void add_label(Chooser *chooser, int position, const LabelSpec *label)
{
    Column *column = add_column(chooser, position, label->role);
    if (!column || column->shape != SHAPE_SCALAR || column->domain < label->first_domain ||
        column->domain > label->last_domain)
        ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
                errmsg("column \"%s\" has type %s, and option \"%s\" needs %s",
                       column_name(chooser->source->columns, position), format_type_be(type_at(chooser, position)),
                       label->option, label->needs),
                errhint("Cast it in a query."));
    column->is_categorical = false;
    if (column_is_scored(column))
        column->domain = DOMAIN_FLOAT64;
}

/* A model's columns are read as they were when it was trained, so that its cuts and categories still apply. */
static void add_known_features(Chooser *chooser)
{
    const Model *initial = chooser->initial;
    for (const Column *column = initial->columns; column < initial->columns + initial->column_count; column++) {
        if (!column_is_feature(column))
            continue;
        int position = require_column(chooser->source->columns, from_utf8(column->name), "the model");
        chooser->model->columns[chooser->model->column_count++] = *column;
        chooser->positions = lappend_int(chooser->positions, position);
    }
}

/* A column that the engine left out is still read, so that the rows' hashes stay what they were. */
static void add_frozen_features(Chooser *chooser)
{
    const Model *frozen = chooser->recipe->frozen;
    const Column *next = frozen->columns;
    ListCell *cell;
    foreach (cell, chooser->recipe->frozen_columns) {
        int position = find_column(chooser->source->columns, lfirst(cell));
        if (column_is_feature(next) && strcmp(from_utf8(next->name), lfirst(cell)) == 0) {
            add_feature(chooser, require_column(chooser->source->columns, lfirst(cell), "the recipe"), true);
            next++;
        } else if (position >= 0 && !add_column(chooser, position, ROLE_LEFT_OUT)) {
            chooser->model->column_count--;
            chooser->positions = list_delete_last(chooser->positions);
        }
    }
}

static void add_features(Chooser *chooser)
{
    TupleDesc columns = chooser->source->columns;
    ListCell *cell;
    foreach (cell, recipe_columns(chooser->recipe, "categorical"))
        chooser->categorical =
            bms_add_member(chooser->categorical, require_column(columns, lfirst(cell), "option \"categorical\""));
    foreach (cell, recipe_columns(chooser->recipe, "features")) {
        /* The column that orders or groups the rows may well be a feature too. */
        int position = require_column(columns, lfirst(cell), "option \"features\"");
        if (chooser->claims[position] && strstr(chooser->claims[position], "validation_"))
            chooser->claims[position] = NULL;
        add_feature(chooser, claim(chooser, lfirst(cell), "option \"features\""), true);
    }
    if (chooser->recipe->frozen)
        add_frozen_features(chooser);
    else if (!recipe_has(chooser->recipe, "features"))
        add_default_features(chooser);

    if (!bms_is_empty(chooser->categorical))
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("option \"categorical\" names column \"%s\", which is not a feature",
                       column_name(columns, bms_next_member(chooser->categorical, -1))),
                errhint("To make the target's values classes, set the option \"objective\"."));
    if (chooser->model->column_count == 0)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("the source has no feature columns"),
                errhint("Select at least one column besides the target, or name one in the option \"features\"."));
}

/* The recipe that made a model can be run again to continue it, but it cannot change the model's columns. */
static void check_against_initial(const Chooser *chooser)
{
    TupleDesc columns = chooser->source->columns;
    const char *conflict = NULL;
    ListCell *cell;
    foreach (cell, chooser->positions)
        if (chooser->claims[lfirst_int(cell)] && !strstr(chooser->claims[lfirst_int(cell)], "validation_"))
            conflict = column_name(columns, lfirst_int(cell));
    List *categorical = recipe_columns(chooser->recipe, "categorical");
    foreach (cell, list_concat_copy(categorical, recipe_columns(chooser->recipe, "features"))) {
        bool agrees = false;
        for (uint32 c = 0; c < chooser->model->column_count; c++)
            agrees |= strcmp(chooser->model->columns[c].name, to_utf8(lfirst(cell))) == 0 &&
                      (chooser->model->columns[c].is_categorical ||
                       foreach_current_index(cell) >= list_length(categorical));
        conflict = agrees ? conflict : lfirst(cell);
    }
    if (conflict)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("the options give column \"%s\" another part than it has in the model", conflict),
                errhint("With init_model, the features are that model's."));
}

/* Returns its position, or -1. Validation may go by a column that has another part too. */
static int claim_label(Chooser *chooser, const LabelSpec *label)
{
    List *names = recipe_columns(chooser->recipe, label->option);
    char *claimant = psprintf("option \"%s\"", label->option);
    if (names == NIL)
        return -1;
    int position = require_column(chooser->source->columns, linitial(names), claimant);
    return label->role > ROLE_HOLDOUT_FLAG && chooser->claims[position] ? position
                                                                        : claim(chooser, linitial(names), claimant);
}

Model *choose_columns(const Source *source, const char *target, Recipe *recipe, const Model *initial,
                      List **positions)
{
    int count = source->columns->natts, label_positions[LABEL_COUNT];
    Chooser chooser = {source, recipe, palloc0((count + 1) * sizeof(char *)), NULL, palloc(sizeof(Model)),
                       NIL,    initial};
    *chooser.model =
        (Model){.options = recipe_as_json(recipe),
                .missing = recipe->options.missing,
                .columns = GBM_NEW(Column, (initial ? (int)initial->column_count : count) + 1 + LABEL_COUNT)};
    int target_position = claim(&chooser, target, "the target");
    for (int i = 0; i < LABEL_COUNT; i++)
        label_positions[i] = claim_label(&chooser, &LABELS[i]);
    ListCell *cell;
    foreach (cell, recipe_columns(recipe, "exclude")) {
        /* Excluding what is no feature anyway changes nothing, and contradicts nothing. */
        int position = require_column(source->columns, lfirst(cell), "option \"exclude\"");
        if (!chooser.claims[position])
            chooser.claims[position] = "option \"exclude\"";
    }

    if (initial) {
        add_known_features(&chooser);
        check_against_initial(&chooser);
    } else {
        add_features(&chooser);
    }
    add_target(&chooser, target_position);
    for (int i = 0; i < LABEL_COUNT; i++)
        if (label_positions[i] >= 0)
            add_label(&chooser, label_positions[i], &LABELS[i]);
    *positions = chooser.positions;
    return chooser.model;
}
