#include "boost/storage.h"

/* Below this fill a column costs more than entries do, in bytes and in time. */
#define DENSE_FILL (1.0 / 16)

/* A feature tries so many of the latest bundles, which keeps bundling linear. */
#define BUNDLES_TRIED 64

#define NO_BUNDLE UINT32_MAX

typedef struct Bundle {
    uint64_t pattern[PATTERN_WORDS];
    uint32_t bins, members;
    double fill;
    uint32_t column;
} Bundle;

typedef struct Planner {
    const Model *model;
    const FeatureUsage *usage;
    Place *places;
    uint32_t *bundle_of;
    ByteBuffer bundles, columns;
    uint32_t row_bytes, most_bins;
    uint64_t cells;
} Planner;

static bool bundle_takes(const Bundle *bundle, const uint64_t *pattern, uint32_t bins)
{
    uint64_t overlap = 0;
    for (int w = 0; w < PATTERN_WORDS; w++)
        overlap |= bundle->pattern[w] & pattern[w];
    return !overlap && bundle->bins + bins <= 256;
}

static void join_bundle(Planner *planner, uint32_t f)
{
    const FeatureUsage *usage = &planner->usage[f];
    Place *place = &planner->places[f];
    size_t count = BUFFER_COUNT(&planner->bundles, Bundle), b = count - GBM_MIN(count, BUNDLES_TRIED);
    while (b < count && !bundle_takes(BUFFER_ITEMS(&planner->bundles, Bundle) + b, usage->pattern, place->bins))
        b++;
    if (b == count) /* stored value 0 means that no member is set */
        *BUFFER_PUSH(&planner->bundles, Bundle) = (Bundle){.bins = 1, .column = NO_COLUMN};
    Bundle *bundle = BUFFER_ITEMS(&planner->bundles, Bundle) + b;
    for (int w = 0; w < PATTERN_WORDS; w++)
        bundle->pattern[w] |= usage->pattern[w];
    planner->bundle_of[f] = (uint32_t)b;
    place->base = bundle->bins;
    bundle->bins += place->bins;
    bundle->members++;
    bundle->fill += usage->fill;
}

static Bundle *useful_bundle(const Planner *planner, uint32_t f)
{
    if (planner->bundle_of[f] == NO_BUNDLE)
        return NULL;
    Bundle *bundle = BUFFER_ITEMS(&planner->bundles, Bundle) + planner->bundle_of[f];
    return bundle->members > 1 && bundle->fill >= DENSE_FILL ? bundle : NULL;
}

static uint32_t take_cells(Planner *planner, uint32_t bins)
{
    planner->cells += bins;
    if (planner->cells > INT32_MAX)
        gbm_fail(SQLSTATE_PROGRAM_LIMIT, "Lower max_bin.", "the features have more than %d bins in all", INT32_MAX);
    return (uint32_t)planner->cells - bins;
}

static uint32_t add_column(Planner *planner, uint32_t bins, uint32_t width)
{
    *BUFFER_PUSH(&planner->columns, BinColumn) =
        (BinColumn){take_cells(planner, bins), bins, planner->row_bytes, width};
    planner->row_bytes += width;
    planner->most_bins = GBM_MAX(planner->most_bins, bins);
    return (uint32_t)BUFFER_COUNT(&planner->columns, BinColumn) - 1;
}

static void put_in_column(Planner *planner, Place *place, uint32_t number)
{
    const BinColumn *column = BUFFER_ITEMS(&planner->columns, BinColumn) + number;
    place->first_cell = column->first_cell + place->base;
    place->offset = column->offset;
    place->width = column->width;
}

/* Places the features whose column would have this width. */
static void place_features(Planner *planner, uint32_t width, bool has_many_rare)
{
    for (uint32_t f = 0; f < tree_feature_count(planner->model); f++) {
        Place *place = &planner->places[f];
        if (width != (place->bins <= 256 ? 1 : place->bins <= 65536 ? 2 : 4))
            continue;
        Bundle *bundle = useful_bundle(planner, f);
        if (bundle) {
            if (bundle->column == NO_COLUMN)
                bundle->column = add_column(planner, bundle->bins, 1);
            put_in_column(planner, place, bundle->column);
            continue;
        }
        place->base = 0;
        if (has_many_rare && planner->usage[f].fill < DENSE_FILL)
            place->first_cell = take_cells(planner, place->bins);
        else
            put_in_column(planner, place, add_column(planner, place->bins, width));
    }
}

static void list_features(const Model *model, Storage *storage)
{
    uint32_t *categorical = GBM_NEW(uint32_t, tree_feature_count(model));
    uint32_t *direct = GBM_NEW(uint32_t, tree_feature_count(model)),
             *rare = GBM_NEW(uint32_t, tree_feature_count(model));
    for (uint32_t f = 0; f < tree_feature_count(model); f++) {
        const Place *place = &storage->places[f];
        if (place->is_categorical)
            categorical[storage->categorical_count++] = f;
        if (column_is_sparse(&model->columns[model->features[f].column]) ||
            model->features[f].derivation == DERIVED_STATISTIC)
            continue;
        if (has_own_column(place))
            direct[storage->direct_count++] = f;
        else
            rare[storage->rare_count++] = f;
    }
    storage->categorical = categorical;
    storage->direct = direct;
    storage->rare = rare;
}

Storage plan_storage(const Model *model, const FeatureUsage *usage)
{
    uint32_t count = tree_feature_count(model), rare_features = 0, categorical = 0;
    Planner planner = {
        .model = model, .usage = usage, .places = GBM_NEW(Place, count), .bundle_of = GBM_NEW(uint32_t, count)};
    for (uint32_t f = 0; f < count; f++)
        rare_features += usage[f].pattern || usage[f].fill < DENSE_FILL;
    /* A few rare features cost less as one more group of columns than as a second kind of storage. */
    bool has_many_rare = rare_features > GROUP_WIDTH;
    for (uint32_t f = 0; f < count; f++) {
        bool is_categorical = feature_is_categorical(model, &model->features[f]);
        planner.places[f] = (Place){.bins = model->features[f].key_count + (is_categorical ? 1 : 2),
                                    .default_bin = usage[f].default_bin,
                                    .offset = NO_COLUMN,
                                    .is_categorical = is_categorical ? ++categorical : 0};
        planner.bundle_of[f] = NO_BUNDLE;
        if (has_many_rare && usage[f].pattern)
            join_bundle(&planner, f);
    }

    place_features(&planner, 1, has_many_rare);
    Storage storage = {.feature_count = count, .byte_columns = planner.row_bytes, .places = planner.places};
    place_features(&planner, 2, has_many_rare);
    place_features(&planner, 4, has_many_rare);
    storage.columns = BUFFER_ITEMS(&planner.columns, BinColumn);
    storage.wide_columns = (uint32_t)BUFFER_COUNT(&planner.columns, BinColumn) - storage.byte_columns;
    storage.row_bytes = planner.row_bytes;
    storage.most_bins = planner.most_bins;
    storage.cells = (uint32_t)planner.cells;
    list_features(model, &storage);
    gbm_free(planner.bundle_of);
    buffer_release(&planner.bundles);
    return storage;
}

Storage store_share_storage(Store *store, const Storage *storage)
{
    Storage shared = *storage;
    size_t columns = (size_t)storage->byte_columns + storage->wide_columns;
    shared.places = store_share(store, storage->places, storage->feature_count * sizeof(Place));
    shared.columns = store_share(store, storage->columns, columns * sizeof(BinColumn));
    shared.categorical = store_share(store, storage->categorical, storage->categorical_count * sizeof(uint32_t));
    shared.direct = store_share(store, storage->direct, storage->direct_count * sizeof(uint32_t));
    shared.rare = store_share(store, storage->rare, storage->rare_count * sizeof(uint32_t));
    return shared;
}
