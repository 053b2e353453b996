#include "boost/features.h"

#include "boost/profile.h"

/* Text is nearly unique when it has this many values, and nine in ten rows have one of their own. */
#define NEARLY_UNIQUE_LEVELS 100

typedef struct FeatureList {
    ByteBuffer features, usage;
} FeatureList;

static Feature *add_feature(FeatureList *list, uint32_t column, double fill)
{
    *BUFFER_PUSH(&list->usage, FeatureUsage) = (FeatureUsage){.fill = fill};
    Feature *feature = BUFFER_PUSH(&list->features, Feature);
    *feature = (Feature){.column = column};
    return feature;
}

static bool is_nearly_unique(const Column *column, const ColumnLevels *levels)
{
    return column->is_categorical && levels->distinct >= NEARLY_UNIQUE_LEVELS &&
           levels->distinct * 10 > levels->rows * 9;
}

static void add_column(FeatureList *list, const Intake *intake, uint32_t c, const ColumnLevels *levels)
{
    const Column *column = &intake->model->columns[c];
    const NamedLevel *kept = BUFFER_ITEMS(&levels->kept, NamedLevel);
    uint32_t count = (uint32_t)BUFFER_COUNT(&levels->kept, NamedLevel);
    if (count < levels->distinct)
        job_report(SEVERITY_NOTICE, NULL,
                   "column \"%s\": %lu of its %lu %s are too rare to learn from and count as missing", column->name,
                   levels->distinct - count, levels->distinct, column->is_categorical ? "categories" : "features");

    if (column->is_categorical) {
        Feature *feature = add_feature(list, c, 1);
        feature->profile = profile_of_levels(levels, intake->rows);
        feature->key_count = count;
        feature->keys = GBM_NEW(Key, count);
        feature->levels = GBM_NEW(char *, count);
        for (uint32_t i = 0; i < count; i++) {
            feature->keys[i] = kept[i].key;
            feature->levels[i] = kept[i].name;
        }
    } else if (column_is_sparse(column)) {
        for (uint32_t i = 0; i < count; i++) {
            if (kept[i].key == KEY_MISSING)
                gbm_fail(SQLSTATE_PROTOCOL, NULL, "the engine received a sparse feature without an id");
            Feature *feature = add_feature(list, c, (double)kept[i].rows / (double)intake->rows);
            feature->sparse_id = kept[i].key;
            feature->sparse_name = kept[i].name;
        }
    } else {
        for (uint32_t element = 0; element < column->length; element++)
            add_feature(list, c, 1)->element = element;
    }
}

FeatureUsage *choose_features(Intake *intake, const ColumnLevels *levels, const Options *options)
{
    Model *model = intake->model;
    FeatureList list = {};
    for (uint32_t c = 0; c < model->column_count; c++) {
        Column *column = &model->columns[c];
        if (column->role == ROLE_CANDIDATE && is_nearly_unique(column, &levels[c])) {
            job_report(SEVERITY_NOTICE, "To use it anyway, name it in the option \"categorical\".",
                       "column \"%s\" is left out: it is nearly unique (%lu values in %lu rows)", column->name,
                       levels[c].distinct, levels[c].rows);
            column->role = ROLE_LEFT_OUT;
        } else if (column_is_feature(column) && column->shape == SHAPE_ARRAY && column->length == 0) {
            job_report(SEVERITY_NOTICE, NULL, "column \"%s\" is left out: it has no elements", column->name);
            column->role = ROLE_LEFT_OUT;
        } else if (column_is_feature(column)) {
            column->role = ROLE_FEATURE;
            add_column(&list, intake, c, &levels[c]);
        }
    }
    model->features = BUFFER_ITEMS(&list.features, Feature);
    model->feature_count = (uint32_t)BUFFER_COUNT(&list.features, Feature);
    FeatureUsage *usage = BUFFER_ITEMS(&list.usage, FeatureUsage);
    choose_cuts(intake, usage, options);
    return usage;
}
