/* Turns the options into a Grower, and takes the device memory that its trees and steps need. */
#include "boost/booster.h"

/* Renewal takes 8 bits of a residual at a time while its counters are this small, and else 4. */
#define RENEWAL_BYTES (8 * MIB)

static uint32_t share_of(uint32_t count, double share)
{
    return (uint32_t)GBM_MAX(count * share, 1);
}

static Loss make_loss(Store *store, const Task *task, const Model *model, const Options *options)
{
    double *quantiles = GBM_NEW(double, model->output_count);
    for (uint32_t k = 0; k < model->output_count; k++)
        quantiles[k] = task->objective == OBJECTIVE_QUANTILE ? options->quantiles[k] : 0.5;
    size_t class_bytes = GBM_MAX(model->class_count, 2) * sizeof(double);
    return (Loss){
        .objective = task->objective,
        .link = model->link,
        .distribution = (uint32_t)options->aft_loss_distribution,
        .target_count = task->target_count,
        .slope = options->huber_slope,
        .power = options->tweedie_variance_power,
        .scale = options->aft_loss_distribution_scale,
        .hessian_boost = exact_exp(GBM_MIN(options->max_delta_step, 10)),
        .quantiles = store_share(store, quantiles, model->output_count * sizeof(double)),
        .class_weights = task->class_weights ? store_share(store, task->class_weights, class_bytes) : NULL,
    };
}

static Grower make_grower(const Booster *booster, const Storage *storage)
{
    const Options *options = booster->options;
    const Task *task = booster->task;
    const Model *model = booster->model;
    Grower grower = {
        .storage = *storage,
        .loss = make_loss(booster->store, task, model, options),
        .outputs = model->output_count,
        .most_categories = (uint32_t)options->max_cat_threshold,
        .least_for_sets = (uint32_t)options->max_cat_to_onehot,
        .least_rows = options->min_child_samples > 1 ? (uint32_t)options->min_child_samples : 0,
        .count_bits = options->min_child_samples > 1 ? 64 - (uint32_t)__builtin_clzll(model->rows) : 0,
        .rows = model->rows,
        .cat_smooth = options->cat_smooth,
        .g_factor = 1,
        .h_unit = 1 / weight_scale(task),
        /* Unweighted, the other gradients are bounded, and their tiny ones hardly matter. */
        .protect_median =
            (OBJECTIVE_SPECS[task->objective].family == FAMILY_REGRESSION && !renews_leaves(task->objective)) ||
            model_find_role(model, ROLE_WEIGHT) >= 0 || task->class_weights,
    };
    if (task->objective == OBJECTIVE_SQUARED)
        grower.g_factor = residual_scale(task);
    grower.g_unit = grower.h_unit / grower.g_factor;
    return grower;
}

static void share_rules(Booster *booster, const ColumnRule *by_column)
{
    const Model *model = booster->model;
    ColumnRule *rules = GBM_NEW(ColumnRule, tree_feature_count(model));
    for (uint32_t f = 0; f < tree_feature_count(model); f++)
        rules[f] = by_column[model->features[f].column];
    booster->work.grower.rules = store_share(booster->store, rules, tree_feature_count(model) * sizeof *rules);
    booster->work.grower.limits_interactions = booster->options->limits_interactions;
}

/* The most leaves that a tree can have while it grows. Splits that are pruned later count too. */
static uint64_t leaf_bound(const Options *options, uint64_t rows)
{
    uint64_t full = 1ULL << GBM_MIN(options->max_depth, 30);
    if (options->grow_policy == GROW_SYMMETRIC)
        return full;
    uint64_t tried = options->max_leaves ? (uint64_t)(options->max_leaves * options->max_depth) : full;
    return GBM_MAX(GBM_MIN(GBM_MIN(full, tried), rows), 2);
}

void booster_configure(Booster *booster)
{
    const Options *options = booster->options;
    Grower *grower = &booster->work.grower;
    Sampling *sampling = &grower->sampling;
    double step = options->max_delta_step > 0 ? options->max_delta_step : INFINITY;
    *sampling = (Sampling){.by_gradient = options->sampling_method == SAMPLE_BY_GRADIENT,
                           .rows = (float)options->subsample,
                           .per_tree = share_of(grower->storage.feature_count, options->colsample_bytree)};
    sampling->per_level = share_of(sampling->per_tree, options->colsample_bylevel);
    sampling->per_node = share_of(sampling->per_level, options->colsample_bynode);
    grower->penalties = (Penalties){
        options->reg_lambda, options->reg_alpha, options->min_child_weight, options->gamma, -step, step};
    grower->learning_rate = options->learning_rate / (double)options->num_parallel_tree;
    grower->max_nodes = (uint32_t)(2 * leaf_bound(options, booster->model->rows));
}

static void reserve_renewal(Booster *booster)
{
    const Grower *grower = &booster->work.grower;
    size_t nodes = (size_t)grower->outputs * (renews_leaves(grower->loss.objective) ? grower->max_nodes : 2);
    uint32_t bits = nodes * 256 * sizeof(int64_t) <= RENEWAL_BYTES ? 8 : 4;
    size_t copy_bytes = (GBM_MAX(nodes, 1) << bits) * sizeof(int64_t);
    size_t copies =
        GBM_CLAMP(GBM_MIN(RENEWAL_BYTES, store_device_limit(booster->store) / 16) / copy_bytes, 1, STEP_COPIES);
    booster->work.renewal = (Renewal){.digit_bits = bits,
                                      .copies = (uint32_t)copies,
                                      .factor = residual_scale(booster->task),
                                      .weights = store_zeros(booster->store, copies * copy_bytes),
                                      .selections = store_zeros(booster->store, nodes * sizeof(Selection))};
}

static void reserve_symmetry(Booster *booster, const Storage *storage)
{
    Store *store = booster->store;
    const Grower *grower = &booster->work.grower;
    size_t count = storage->cells + (size_t)storage->categorical_count * CATEGORY_BUCKETS,
           outputs = grower->outputs;
    uint32_t *features = memset(GBM_NEW(uint32_t, count), 0xff, count * sizeof(uint32_t));
    for (uint32_t f = 0; f < storage->feature_count; f++)
        for (Span span = feature_candidates(storage, f); span.begin < span.end; span.begin++)
            features[span.begin] = f;
    booster->work.symmetry = (Symmetry){(uint32_t)count,
                                        store_share(store, features, count * sizeof *features),
                                        store_zeros(store, outputs * grower->slots * count * sizeof(Sums)),
                                        store_zeros(store, outputs * count * sizeof(Pair)),
                                        store_zeros(store, outputs * storage->cells),
                                        store_zeros(store, outputs * count * sizeof(double)),
                                        store_zeros(store, outputs * (storage->feature_count + 1) * sizeof(Split))};
}

/* A symmetric tree needs its whole level at once. Any other makes do with the histograms that fit. */
static void reserve_histograms(Booster *booster, const Storage *storage, uint64_t leaves)
{
    Store *store = booster->store;
    const Options *options = booster->options;
    Grower *grower = &booster->work.grower;
    bool is_symmetric = options->grow_policy == GROW_SYMMETRIC;
    size_t histogram_bytes = (size_t)grower->outputs * storage->cells * sizeof(Sums);
    size_t candidate_bytes = is_symmetric ? 0 : (size_t)grower->outputs * storage->feature_count * sizeof(Split);
    size_t budget = GBM_MIN(store_device_limit(store) / 4, store_device_left(store) / 2);
    size_t wanted = GBM_MIN(1ULL << GBM_MIN(options->max_depth - 1, 15), leaves + 1);
    if (options->max_leaves)
        wanted = GBM_MIN(wanted, 8 * (size_t)options->max_leaves);
    if (!is_symmetric)
        wanted = GBM_MIN(wanted, budget / (histogram_bytes + candidate_bytes + 1));
    grower->slots = (uint32_t)GBM_MAX(ranks_least(wanted), 2);
    grower->histograms = (Sums *)store_require(store, grower->slots * histogram_bytes)->memory;
    grower->candidates = (Split *)store_require(store, grower->slots * candidate_bytes)->memory;
    if (is_symmetric)
        reserve_symmetry(booster, storage);
}

void booster_reserve(Booster *booster, const Storage *storage, const Storage *shared_storage,
                     const ColumnRule *rules)
{
    Store *store = booster->store;
    const Options *options = booster->options;
    Grower *grower = &booster->work.grower;
    uint64_t leaves = leaf_bound(options, booster->model->rows);
    *grower = make_grower(booster, shared_storage);
    booster_configure(booster);
    booster->deepest = (uint32_t)options->max_depth;
    booster->is_barred = GBM_NEW(uint8_t, storage->feature_count + 1);
    if (options->chosen || options->chooses_rounds)
        grower->is_barred = store_zeros(store, storage->feature_count + 1);
    for (uint32_t i = 0; i < storage->categorical_count; i++)
        grower->set_words =
            GBM_MAX(grower->set_words, divide_up(storage->places[storage->categorical[i]].bins, 32));
    if (rules)
        share_rules(booster, rules);

    size_t outputs = grower->outputs, nodes = outputs * grower->max_nodes;
    booster->archive = archive_create(store, booster->model, grower,
                                      options->time_limit > 0 ? 1 : (uint32_t)options->n_estimators);
    booster->states = GBM_NEW(TreeState, outputs);
    booster->base = store_zeros(store, outputs * sizeof(double));
    grower->routes = store_zeros(store, nodes * sizeof(Route));
    grower->leaf_values = store_zeros(store, nodes * sizeof(double));
    grower->magnitudes = store_zeros(store, outputs * sizeof(Magnitudes));
    if (options->max_leaves || options->grow_policy == GROW_SYMMETRIC || rank_count() > 1) {
        booster->chosen = GBM_NEW(ChosenTree, outputs);
        booster->numbers = store_zeros(store, nodes * sizeof(uint32_t));
        grower->choices = store_zeros(store, nodes * sizeof(Split));
    }
    if (rank_count() > 1)
        booster->work.node_sums = store_zeros(store, nodes * sizeof(Sums));
    if (options->max_leaves)
        grower->owners = store_zeros(store, nodes * sizeof(uint32_t));
    if (base_is_quantile(grower->loss.objective))
        reserve_renewal(booster);
    if (options->booster == BOOSTER_DART)
        dart_reserve(booster);
    lanes_reserve(booster, storage);
    reserve_histograms(booster, storage, leaves);
}
