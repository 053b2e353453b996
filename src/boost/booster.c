#include "boost/booster.h"

/* Up to so many pairs, launching work for nodes that may not exist is cheaper than waiting to learn their number.
 */
#define MOST_ASSUMED_PAIRS 256

#define BASE_STEPS 3

double weight_scale(const Task *task)
{
    return power_of_two(-GBM_MAX(exponent_of(task->largest_weight), -1000));
}

static void set_units(Grower *grower, const Task *task)
{
    double spread = task->objective == OBJECTIVE_SQUARED ? task->highest - task->lowest : 1;
    grower->g_factor = power_of_two(spread > 0 ? -GBM_MAX(exponent_of(spread), -500) : 0);
    grower->h_unit = 1 / weight_scale(task);
    grower->g_unit = grower->h_unit / grower->g_factor;
}

void booster_reserve(Booster *booster, const Storage *storage, const Storage *shared_storage)
{
    Store *store = booster->store;
    const Options *options = booster->options;
    const Model *model = booster->model;
    Grower *grower = &booster->grower;
    uint64_t leaves = GBM_MIN(1ULL << GBM_MIN(options->max_depth, 30), GBM_MAX(model->rows, 2));
    *grower = (Grower){
        .storage = *shared_storage,
        .objective = booster->task->objective,
        .outputs = model->output_count,
        .max_nodes = (uint32_t)(2 * leaves),
        .rows = model->rows,
        /* Without weights a classifier's gradients are bounded, and its tiny ones hardly matter. */
        .protect_median = model->link == LINK_IDENTITY || model_find_role(model, ROLE_WEIGHT) >= 0,
        .penalties = {options->reg_lambda, options->reg_alpha, options->min_child_weight, options->gamma,
                      options->max_delta_step},
        .learning_rate = options->learning_rate,
        .cat_smooth = options->cat_smooth,
    };
    set_units(grower, booster->task);
    for (uint32_t i = 0; i < storage->categorical_count; i++)
        grower->set_words =
            GBM_MAX(grower->set_words, divide_up(storage->places[storage->categorical[i]].bins, 32));

    size_t outputs = grower->outputs, nodes = outputs * grower->max_nodes;
    booster->archive = archive_create(store, model, grower, (uint32_t)options->n_estimators);
    booster->states = GBM_NEW(TreeState, outputs);
    grower->routes = store_zeros(store, nodes * sizeof(Route));
    grower->leaf_values = store_zeros(store, nodes * sizeof(double));
    grower->magnitudes = store_zeros(store, outputs * sizeof(Magnitudes));

    size_t histogram_bytes = outputs * storage->cells * sizeof(Sums);
    size_t candidate_bytes = outputs * storage->feature_count * sizeof(Split);
    size_t budget = GBM_MIN(store_device_limit(store) / 4, store_device_left(store) / 2);
    size_t wanted = GBM_MIN(1ULL << GBM_MIN(options->max_depth - 1, 14), leaves + 1);
    grower->slots = (uint32_t)GBM_MAX(GBM_MIN(budget / (histogram_bytes + candidate_bytes + 1), wanted), 2);
    grower->histograms = (Sums *)store_require(store, grower->slots * histogram_bytes)->memory;
    grower->candidates = (Split *)store_require(store, grower->slots * candidate_bytes)->memory;
}

/* Adds the last trees to the margins, and plants the next ones. */
static void begin_round(Booster *booster)
{
    const Device *device = booster->store->device;
    for (uint32_t p = 0; p < booster->dataset->page_count; p++) {
        Page page = dataset_open(booster->dataset, p);
        device->take_gradients(&booster->grower, &page);
        dataset_close(booster->dataset, p, true);
    }
    archive_next_round(&booster->archive, &booster->grower);
    device->plant_trees(&booster->grower);
}

static void sum_leaves(Booster *booster, uint32_t depth, uint32_t node_bound)
{
    for (uint32_t p = 0; p < booster->dataset->page_count; p++) {
        Page page = dataset_open(booster->dataset, p);
        booster->store->device->sum_leaves(&booster->grower, &page, depth, node_bound);
        dataset_close(booster->dataset, p, true);
    }
}

static void grow_batch(Booster *booster, Level level, Level batch)
{
    const Device *device = booster->store->device;
    const Grower *grower = &booster->grower;
    device->clear_histograms(grower, batch);
    for (uint32_t p = 0; p < booster->dataset->page_count; p++) {
        Page page = dataset_open(booster->dataset, p);
        if (level.depth == 0)
            device->pack_gradients(grower, &page);
        else if (batch.first_pair == 0)
            device->route_rows(grower, &page, level);
        device->add_histograms(grower, &page, batch);
        dataset_close(booster->dataset, p, batch.first_pair == 0);
    }
    device->split_nodes(grower, batch);
}

/* Waits for the device, and returns the most pairs that any tree has at this depth. */
static uint32_t count_pairs(Booster *booster, uint32_t depth)
{
    job_check();
    booster->store->device->download(booster->states, booster->grower.trees,
                                     booster->grower.outputs * sizeof(TreeState));
    uint32_t most = 0;
    for (uint32_t k = 0; k < booster->grower.outputs; k++)
        most = GBM_MAX(most, booster->states[k].pairs[depth]);
    return most;
}

static void grow_trees(Booster *booster)
{
    const Grower *grower = &booster->grower;
    Level level = {.pairs = 1, .subtracts = true};
    uint32_t all_pairs = 1;
    while (level.pairs && level.depth < booster->options->max_depth) {
        Level batch = level;
        for (; batch.first_pair < level.pairs; batch.first_pair += batch.pairs) {
            batch.pairs =
                GBM_MIN(level.pairs - batch.first_pair, level.subtracts ? level.pairs : grower->slots / 2);
            grow_batch(booster, level, batch);
        }
        level.pairs = level.depth++ ? 2 * level.pairs : 1;
        bool is_last = level.depth == booster->options->max_depth;
        if (booster->store->device->is_host ||
            (!is_last && (level.pairs > MOST_ASSUMED_PAIRS || all_pairs + level.pairs > grower->slots)))
            level.pairs = count_pairs(booster, level.depth);
        all_pairs += level.pairs;
        level.subtracts = level.subtracts && all_pairs <= grower->slots;
    }
    uint32_t node_bound = (uint32_t)GBM_MIN(2ULL * all_pairs, grower->max_nodes);
    sum_leaves(booster, level.depth, node_bound);
    booster->store->device->set_leaf_values(grower, node_bound);
}

/* Between trees every row is in node 0, so its leaf value moves all the margins. */
static void shift_margins(Booster *booster, uint32_t output, double shift)
{
    double *leaf = booster->grower.leaf_values + (size_t)output * booster->grower.max_nodes;
    booster->store->device->upload(leaf, &shift, sizeof shift);
    booster->model->base[output] += shift;
}

/* The best constant, from the sums of trees that never split. Later steps mend the first one's rounding. */
static void fit_base(Booster *booster)
{
    const Grower *grower = &booster->grower;
    Model *model = booster->model;
    Archive *archive = &booster->archive;
    model->base = GBM_NEW(double, grower->outputs);
    for (uint32_t k = 0; k < grower->outputs; k++)
        shift_margins(booster, k,
                      model->link == LINK_SOFTMAX    ? -exact_log(grower->outputs)
                      : model->link == LINK_IDENTITY ? booster->task->lowest
                                                     : 0);
    for (int step = 0; step < BASE_STEPS; step++) {
        begin_round(booster);
        sum_leaves(booster, 1, 2);
        archive_download(archive, grower);
        archive->rounds = 0;
        for (uint32_t k = 0; k < grower->outputs; k++) {
            const TreeState *tree = &archive->host_states[k];
            Sums sums = archive->host_nodes[(size_t)k * grower->max_nodes].precise;
            double base = improve_base(booster->task, model->base[k],
                                       (double)sums.g / tree->g_scale.precise / grower->g_factor,
                                       (double)sums.h / tree->h_scale.precise);
            shift_margins(booster, k, base - model->base[k]);
        }
    }
}

void booster_run(Booster *booster)
{
    Archive *archive = &booster->archive;
    fit_base(booster);
    for (int64_t round = 0; round < booster->options->n_estimators; round++) {
        booster->grower.round_salt =
            (uint32_t)hash_mix((uint64_t)booster->options->random_state << 32 | (uint64_t)round);
        begin_round(booster);
        grow_trees(booster);
        if (archive->rounds == archive->capacity || round + 1 == booster->options->n_estimators) {
            archive_collect(archive, &booster->grower);
            job_check();
        }
    }
    booster->model->trees = BUFFER_ITEMS(&archive->trees, Tree);
    booster->model->tree_count = (uint32_t)BUFFER_COUNT(&archive->trees, Tree);
}
