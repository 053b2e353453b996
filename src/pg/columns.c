#include "pg/columns.h"

#include "utils/builtins.h"
#include "utils/json.h"

#include "pg/lineage.h"
#include "pg/sql_types.h"

typedef struct Chooser {
    const Source *source;
    const Recipe *recipe;
    const char **claims; /* per source column: what names it, if that keeps it from being a feature */
    Bitmapset *categorical;
    Model *model;
    List *positions;
} Chooser;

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

static void add_target(Chooser *chooser, int position)
{
    Objective objective = chooser->recipe->options.objective;
    Column *column = add_column(chooser, position, ROLE_TARGET);
    bool is_scalar = column && column->shape == SHAPE_SCALAR;
    if (is_scalar)
        column->is_categorical = objective == OBJECTIVE_AUTOMATIC
                                     ? column->is_categorical || column->domain == DOMAIN_BOOLEAN
                                     : objective != OBJECTIVE_SQUARED;
    if (!is_scalar || (!column->is_categorical && column->domain > DOMAIN_BOOLEAN))
        ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
                errmsg("target column \"%s\" has type %s, which %s",
                       column_name(chooser->source->columns, position), format_type_be(type_at(chooser, position)),
                       is_scalar ? "is not a number" : "cannot be a target"),
                errhint("Cast it to a number, or to text for classes."));
}

static void add_number(Chooser *chooser, int position, Role role)
{
    const Column *column = add_column(chooser, position, role);
    if (!column || column->shape != SHAPE_SCALAR || !domain_is_number(column->domain))
        ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
                errmsg("column \"%s\" has type %s, and %s needs a number",
                       column_name(chooser->source->columns, position), format_type_be(type_at(chooser, position)),
                       chooser->claims[position]),
                errhint("Cast it in a query."));
}

static void add_features(Chooser *chooser)
{
    TupleDesc columns = chooser->source->columns;
    ListCell *cell;
    foreach (cell, recipe_columns(chooser->recipe, "categorical"))
        chooser->categorical =
            bms_add_member(chooser->categorical, require_column(columns, lfirst(cell), "option \"categorical\""));
    foreach (cell, recipe_columns(chooser->recipe, "features"))
        add_feature(chooser, claim(chooser, lfirst(cell), "option \"features\""), true);
    if (!recipe_has(chooser->recipe, "features"))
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

Model *choose_columns(const Source *source, const char *target, const Recipe *recipe, List **positions)
{
    int count = source->columns->natts;
    Chooser chooser = {source, recipe, palloc0((count + 1) * sizeof(char *)), NULL, palloc(sizeof(Model)), NIL};
    *chooser.model = (Model){
        .options = recipe_as_json(recipe), .missing = recipe->options.missing, .columns = GBM_NEW(Column, count)};
    int target_position = claim(&chooser, target, "the target");
    List *weight = recipe_columns(recipe, "weight");
    int weight_position = weight ? claim(&chooser, linitial(weight), "option \"weight\"") : -1;
    ListCell *cell;
    foreach (cell, recipe_columns(recipe, "exclude")) {
        /* Excluding what is no feature anyway changes nothing, and contradicts nothing. */
        int position = require_column(source->columns, lfirst(cell), "option \"exclude\"");
        if (!chooser.claims[position])
            chooser.claims[position] = "option \"exclude\"";
    }

    add_features(&chooser);
    add_target(&chooser, target_position);
    if (weight)
        add_number(&chooser, weight_position, ROLE_WEIGHT);
    *positions = chooser.positions;
    return chooser.model;
}
