/* Derived features in training. All get their room before the rows are binned, and validation says which stay. */
#include "boost/booster.h"

#include <stdlib.h>

/* Splits on sets do well enough with fewer categories. */
#define MANY_CATEGORIES 32
#define MOST_SINGLES 16
#define MOST_PAIRS 4
#define MOST_PAIR_CELLS (1 << 17)
#define MOST_STATISTIC_CLASSES 8

/* With fewer rows, validation could not tell whether they help. */
#define LEAST_ROWS 300

static Feature *add_derived(ByteBuffer *list, const Model *model, Derivation derivation, uint32_t source,
                            uint32_t levels)
{
    Feature *feature = BUFFER_PUSH(list, Feature);
    *feature = (Feature){.column = model->features[source].column,
                         .key_count = levels - 1,
                         .keys = GBM_NEW(Key, levels),
                         .derivation = (uint8_t)derivation,
                         .sources = {source, source}};
    for (uint32_t i = 0; i < feature->key_count; i++)
        feature->keys[i] = i + 2;
    return feature;
}

static void add_calendar(ByteBuffer *list, const Model *model, uint32_t source)
{
    static const uint32_t LEVELS[] = {[DERIVED_WEEKDAY] = 7,
                                      [DERIVED_DAY_OF_MONTH] = 31,
                                      [DERIVED_MONTH] = 12,
                                      [DERIVED_WEEK_OF_YEAR] = 53,
                                      [DERIVED_TIME_OF_DAY] = 1440 / MINUTES_PER_SLOT};
    bool is_date = model->columns[model->features[source].column].domain == DOMAIN_DATE;
    for (Derivation part = DERIVED_WEEKDAY; part <= (is_date ? DERIVED_WEEK_OF_YEAR : DERIVED_TIME_OF_DAY); part++)
        add_derived(list, model, part, source, LEVELS[part]);
}

static void set_sources(const Model *model, Feature *feature, uint32_t first, uint32_t second)
{
    feature->column = model->features[first].column;
    feature->sources[0] = first;
    feature->sources[1] = second;
    feature->sizes[0] = model->features[first].key_count + 1;
    feature->sizes[1] = first == second ? 1 : model->features[second].key_count + 1;
}

/* How many statistics a category has: one for each class, or for a single number, or none. */
static uint32_t statistics_per_category(const Task *task, const Model *model)
{
    Family family = OBJECTIVE_SPECS[task->objective].family;
    if (family == FAMILY_MULTICLASS)
        return model->class_count <= MOST_STATISTIC_CLASSES ? model->class_count : 0;
    return task->target_count == 1 && family < FAMILY_COX;
}

void plan_derived_features(Model *model, const Task *task, const TrainingRequest *request, FeatureUsage **usage)
{
    if (!request->options.chooses_rounds || request->initial || model->rows < LEAST_ROWS)
        return;
    ByteBuffer list = {};
    buffer_append(&list, model->features, model->feature_count * sizeof(Feature));
    uint32_t per_category = statistics_per_category(task, model), categorical = 0, singles = 0, last = 0;
    for (uint32_t f = 0; f < model->feature_count; f++) {
        const Column *column = &model->columns[model->features[f].column];
        bool is_monotone = request->rules && request->rules[model->features[f].column].monotone;
        if (domain_has_calendar(column->domain) && !column->is_categorical && !is_monotone)
            add_calendar(&list, model, f);
        if (!column->is_categorical)
            continue;
        categorical++;
        last = f;
        for (uint32_t k = 0;
             model->features[f].key_count >= MANY_CATEGORIES && k < per_category && singles < MOST_SINGLES;
             k++, singles++) {
            Feature *single = add_derived(&list, model, DERIVED_STATISTIC, f, STATISTIC_LEVELS);
            set_sources(model, single, f, f);
            single->element = k;
        }
    }
    /* These have no table until a first model has shown which columns matter. */
    for (uint32_t i = 0; per_category == 1 && !request->options.limits_interactions && i < MOST_PAIRS &&
                         i < categorical * (categorical - 1) / 2;
         i++)
        add_derived(&list, model, DERIVED_STATISTIC, last, STATISTIC_LEVELS);

    model->features = BUFFER_ITEMS(&list, Feature);
    model->derived_count = (uint32_t)BUFFER_COUNT(&list, Feature) - model->feature_count;
    FeatureUsage *all = GBM_NEW(FeatureUsage, tree_feature_count(model));
    for (uint32_t f = 0; f < tree_feature_count(model); f++)
        all[f] = f < model->feature_count ? (*usage)[f] : (FeatureUsage){.fill = 1};
    *usage = all;
}

DerivedKind derived_kind(const Feature *feature)
{
    return feature->derivation != DERIVED_STATISTIC                              ? KIND_CALENDAR
           : feature->sources[0] == feature->sources[1] && feature->sizes[0] > 0 ? KIND_SINGLE
                                                                                 : KIND_PAIR;
}

typedef struct RankedPair {
    double worth;
    uint32_t first, second;
} RankedPair;

static int compare_pairs(const void *a, const void *b)
{
    const RankedPair *x = a, *y = b;
    if (x->worth != y->worth)
        return x->worth > y->worth ? -1 : 1;
    return x->first != y->first ? (x->first > y->first) - (x->first < y->first)
                                : (x->second > y->second) - (x->second < y->second);
}

/* Pairs come from the columns that gained most. A pair with few cells is left to the trees. */
void choose_pairs(Model *model, const double *gains)
{
    enum { LEADERS = 8 };
    RankedPair *ranked = GBM_NEW(RankedPair, model->feature_count), pairs[LEADERS * LEADERS];
    uint32_t count = 0, pair_count = 0, used = 0;
    for (uint32_t f = 0; f < model->feature_count; f++)
        if (feature_is_categorical(model, &model->features[f]))
            ranked[count++] = (RankedPair){gains[f], f, f};
    qsort(ranked, count, sizeof *ranked, compare_pairs);
    for (uint32_t i = 0; i < GBM_MIN(count, LEADERS); i++)
        for (uint32_t j = 0; j < i; j++) {
            uint64_t cells = (model->features[ranked[i].first].key_count + 1ULL) *
                             (model->features[ranked[j].first].key_count + 1);
            if (cells >= 2 * MANY_CATEGORIES && cells <= MOST_PAIR_CELLS)
                pairs[pair_count++] =
                    (RankedPair){ranked[i].worth * ranked[j].worth, ranked[j].first, ranked[i].first};
        }
    qsort(pairs, pair_count, sizeof *pairs, compare_pairs);
    for (uint32_t f = model->feature_count; f < tree_feature_count(model) && used < pair_count; f++)
        if (derived_kind(&model->features[f]) == KIND_PAIR) {
            set_sources(model, &model->features[f], pairs[used].first, pairs[used].second);
            used++;
        }
    gbm_free(ranked);
}
