/*
 * DART fits each round without some earlier ones. With k dropped and learning rate r, the new round weighs
 * 1 / (k + r) and the dropped ones shrink by k / (k + r), as in XGBoost.
 */
#include "boost/booster.h"

void dart_reserve(Booster *booster)
{
    const Grower *grower = &booster->work.grower;
    size_t trees = (size_t)(booster->options->n_estimators * booster->options->num_parallel_tree);
    size_t nodes = trees * grower->outputs * grower->max_nodes;
    booster->forest = (Forest){.routes = store_zeros(booster->store, nodes * sizeof(Route)),
                               .leaf_values = store_zeros(booster->store, nodes * sizeof(double)),
                               .sets = store_zeros(booster->store, nodes * grower->set_words * sizeof(uint32_t)),
                               .replays = store_zeros(booster->store, trees * sizeof(Replay)),
                               .weights = GBM_NEW(double, booster->options->n_estimators)};
}

static void choose_dropped(Forest *forest, const Options *options, uint32_t round)
{
    uint64_t salt = hash_mix(~(uint64_t)options->random_state << 32 | round);
    forest->dropped.size = 0;
    for (uint32_t earlier = 0; earlier < round && hash_fraction((uint32_t)salt) >= options->skip_drop; earlier++)
        if (hash_fraction((uint32_t)hash_mix(salt + earlier + 1)) < options->rate_drop)
            *BUFFER_PUSH(&forest->dropped, uint32_t) = earlier;
}

/* Reweighs the dropped rounds, and adds the new one to their list. */
static void reweigh(Forest *forest, const Options *options, uint32_t round)
{
    size_t count = BUFFER_COUNT(&forest->dropped, uint32_t);
    double dropped = (double)count;
    for (size_t i = 0; i < count; i++)
        forest->weights[BUFFER_ITEMS(&forest->dropped, uint32_t)[i]] *=
            dropped / (dropped + options->learning_rate);
    forest->weights[round] = dropped > 0 ? 1 / (dropped + options->learning_rate) : 1;
    *BUFFER_PUSH(&forest->dropped, uint32_t) = round;
}

static void replay_dropped(Booster *booster, double sign)
{
    const Forest *forest = &booster->forest;
    uint32_t per_round = (uint32_t)booster->options->num_parallel_tree;
    Work work = booster->work;
    work.count = (uint32_t)BUFFER_COUNT(&forest->dropped, uint32_t) * per_round;
    Replay *replays = GBM_NEW(Replay, work.count);
    for (uint32_t i = 0; i < work.count; i++) {
        uint32_t round = BUFFER_ITEMS(&forest->dropped, uint32_t)[i / per_round];
        replays[i] = (Replay){round * per_round + i % per_round, sign * forest->weights[round]};
    }
    booster->device->upload(forest->replays, replays, work.count * sizeof *replays);
    gbm_free(replays);
    work.replays = forest->replays;
    work.grower.routes = forest->routes;
    work.grower.leaf_values = forest->leaf_values;
    work.grower.sets = forest->sets;
    dataset_run_step(booster->dataset, STEP_replay_trees, &work, PAGE_BOOSTED);
}

bool dart_drop(Booster *booster, uint32_t round)
{
    choose_dropped(&booster->forest, booster->options, round);
    if (booster->forest.dropped.size)
        replay_dropped(booster, -1);
    return booster->forest.dropped.size;
}

void dart_keep_tree(Booster *booster, uint32_t tree)
{
    const Grower *grower = &booster->work.grower;
    const Forest *forest = &booster->forest;
    size_t nodes = (size_t)grower->outputs * grower->max_nodes, words = nodes * grower->set_words;
    booster->device->copy(forest->routes + tree * nodes, grower->routes, nodes * sizeof(Route));
    booster->device->copy(forest->leaf_values + tree * nodes, grower->leaf_values, nodes * sizeof(double));
    booster->device->copy(forest->sets + tree * words, grower->sets, words * sizeof(uint32_t));
}

void dart_restore(Booster *booster, uint32_t round)
{
    reweigh(&booster->forest, booster->options, round);
    replay_dropped(booster, 1);
}

/* Rounds past the kept ones have changed the weights, so they are worked out again. */
void dart_weigh_trees(Booster *booster, uint32_t rounds)
{
    Model *model = booster->model;
    for (uint32_t round = 0; round < rounds; round++) {
        choose_dropped(&booster->forest, booster->options, round);
        reweigh(&booster->forest, booster->options, round);
    }
    for (uint32_t t = 0; t < model->tree_count; t++)
        model->trees[t].weight = booster->forest.weights[(uint64_t)t * rounds / model->tree_count];
}
