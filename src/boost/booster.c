/* The rounds: gradients, trees, metrics, and when to stop. */
#include "boost/booster.h"

/* A refit has more rows, and gets so many more rounds if pg_gbm chose them. */
#define REFIT_ROUNDS 1.1

/* When pg_gbm decides when to stop, further rounds must add this share of what the earlier ones gained. */
#define LEAST_PROGRESS 1e-4

void reset_margins(Booster *booster, const double *base)
{
    const Grower *grower = &booster->work.grower;
    booster->device->upload(booster->base, base, grower->outputs * sizeof *base);
    booster->device->clear(grower->leaf_values, (size_t)grower->outputs * grower->max_nodes * sizeof(double));
    booster->device->clear(grower->magnitudes, grower->outputs * sizeof(Magnitudes));
    booster->work.base = booster->base;
    dataset_run_step(booster->dataset, STEP_reset_margins, &booster->work, PAGE_BOOSTED);
}

void take_gradients(Booster *booster)
{
    Work *work = &booster->work;
    if (needs_lineup(work->grower.loss.objective))
        lineup_derive(booster);
    for (uint32_t p = 0; p < booster->dataset->page_count; p++) {
        work->page = dataset_open(booster->dataset, p);
        if (work->grower.loss.objective == OBJECTIVE_SOFTMAX)
            run_step(booster, STEP_advance_softmax, work->page.rows);
        booster->device->take_gradients(&work->grower, &work->page);
        dataset_close(booster->dataset, p, PAGE_BOOSTED);
    }
    ranks_sum(work->grower.magnitudes, work->grower.outputs * sizeof(Magnitudes));
}

bool is_past(const Options *options, double end)
{
    return options->time_limit > 0 && !ranks_least(monotonic_seconds() <= end);
}

static uint32_t salt_of(const Options *options, uint64_t number, uint64_t purpose)
{
    return (uint32_t)hash_mix(hash_mix((uint64_t)options->random_state + purpose * HASH_STEP) + number);
}

static void boost_round(Booster *booster, uint32_t round)
{
    const Options *options = booster->options;
    Grower *grower = &booster->work.grower;
    bool is_dart = options->booster == BOOSTER_DART;
    if (is_dart && dart_drop(booster, round)) {
        booster->device->clear(grower->magnitudes, grower->outputs * sizeof(Magnitudes));
        take_gradients(booster);
    }
    uint64_t per_round = (uint64_t)options->num_parallel_tree;
    for (uint64_t i = 0; i < per_round; i++) {
        if (booster->archive.rounds == booster->archive.capacity)
            archive_collect(&booster->archive, grower);
        archive_next_round(&booster->archive, grower);
        grower->sampling.tree_salt = salt_of(options, round * per_round + i, 1);
        grower->sampling.row_salt = salt_of(options, round / (uint64_t)options->bagging_freq * per_round + i, 2);
        grower->keeps_magnitudes = i + 1 < per_round;
        grow_trees(booster);
        if (is_dart)
            dart_keep_tree(booster, (uint32_t)(round * per_round + i));
        else if (!grower->adds_leaves)
            dataset_run_step(booster->dataset, STEP_add_leaves, &booster->work, PAGE_BOOSTED);
        if (per_round > 1)
            job_check();
    }
    if (is_dart)
        dart_restore(booster, round);
}

static bool stops_early(const Booster *booster, const Pass *pass)
{
    return pass->phase == PHASE_BOOSTING && booster->options->early_stopping_rounds &&
           booster->history.side_rows[SIDE_HELD_OUT] > 0;
}

bool is_no_better(const Booster *booster, uint32_t round, uint32_t best)
{
    const History *history = &booster->history;
    double gained =
        is_chosen(booster->options, TUNABLE_PATIENCE) ? history_loss(history, 0) - history_loss(history, best) : 0;
    return history_loss(history, round) >= history_loss(history, best) - fabs(gained) * LEAST_PROGRESS;
}

/* Goes through the rounds in order, so that the decision does not depend on how many had been waiting. */
static void judge_rounds(Booster *booster, Pass *pass)
{
    const History *history = &booster->history;
    history_collect(booster);
    for (; pass->judged < history_rounds(history) && !pass->is_over; pass->judged++) {
        if (!stops_early(booster, pass) || !is_no_better(booster, pass->judged, pass->best))
            pass->best = pass->judged;
        pass->is_over = stops_early(booster, pass) && pass->judged >= pass->least_rounds &&
                        pass->judged - pass->best >= booster->options->early_stopping_rounds;
    }
}

static void report_progress(Booster *booster, const Pass *pass, uint32_t round)
{
    const History *history = &booster->history;
    Progress progress = {pass->phase,
                         round,
                         pass->rounds,
                         booster->model->rows,
                         history_value(history, history_rounds(history) - 1),
                         0,
                         (monotonic_seconds() - pass->started) / round * (pass->rounds - round),
                         ""};
    char *metric = metric_name(history->series[history->series_count - 1].metric);
    snprintf(progress.metric, sizeof progress.metric, "%s", metric);
    gbm_free(metric);
    Report notice;
    if (job_note_progress(progress, &notice))
        current_job()->report(current_job(), &notice);
}

/* A refit takes about as long again, so the first pass gets half the time. */
static bool is_out_of_time(const Booster *booster, const Pass *pass)
{
    const Options *options = booster->options;
    bool refits = options->refit && booster->history.side_rows[SIDE_HELD_OUT] > 0 && pass->phase == PHASE_BOOSTING;
    double end = current_job()->started + options->time_limit;
    return is_past(options, refits ? (pass->started + end) / 2 : end);
}

static void discard_trees(ByteBuffer *trees)
{
    for (const Tree *tree = BUFFER_ITEMS(trees, Tree); tree < BUFFER_ITEMS(trees, Tree) + BUFFER_COUNT(trees, Tree);
         tree++) {
        for (const TreeNode *node = tree->nodes; node < tree->nodes + tree->node_count; node++)
            if (node->set)
                gbm_free(node->set);
        gbm_free(tree->nodes);
    }
    trees->size = 0;
}

uint32_t run_pass(Booster *booster, Pass *pass)
{
    Grower *grower = &booster->work.grower;
    History *history = &booster->history;
    pass->started = monotonic_seconds();
    grower->fits_all_rows = pass->phase == PHASE_REFITTING || history->side_rows[SIDE_HELD_OUT] == 0;
    discard_trees(&booster->archive.trees);
    if (pass->phase == PHASE_BOOSTING)
        history->values.size = 0;
    take_statistics(booster);
    fit_base(booster);
    reset_margins(booster, booster->model->base);
    take_gradients(booster);
    if (pass->phase == PHASE_BOOSTING && !booster->initial)
        history_measure_constant(booster);
    uint32_t round = 0;
    while (round < pass->rounds && !pass->is_over) {
        boost_round(booster, round++);
        take_gradients(booster);
        if (pass->phase == PHASE_BOOSTING)
            history_measure(booster);
        if (round % history->capacity && round < pass->rounds)
            continue;
        archive_collect(&booster->archive, grower);
        judge_rounds(booster, pass);
        job_check();
        report_progress(booster, pass, round);
        pass->is_over |= is_out_of_time(booster, pass);
    }
    archive_finish(&booster->archive, grower);
    booster->rounds_run += round;
    return pass->phase == PHASE_BOOSTING ? pass->best + 1 : round;
}

static void evaluate(Booster *booster)
{
    fit_base(booster);
    reset_margins(booster, booster->model->base);
    take_gradients(booster);
    history_measure(booster);
    history_collect(booster);
    history_store(booster, 1);
}

void booster_run(Booster *booster)
{
    const Options *options = booster->options;
    Grower *grower = &booster->work.grower;
    Model *model = booster->model;
    if (options->only_evaluates) {
        evaluate(booster);
        return;
    }
    grower->adds_leaves = options->booster == BOOSTER_TREES && options->num_parallel_tree == 1 &&
                          !needs_lineup(grower->loss.objective);
    if (options->chosen || options->chooses_rounds)
        choose_settings(booster);
    if (options->folds) {
        cross_validate(booster, options->early_stopping_rounds ? run_folds(booster).rounds
                                                               : (uint32_t)options->n_estimators);
        return;
    }
    uint32_t rounds = model->rounds = run_folds(booster).rounds;
    history_store(booster, history_rounds(&booster->history));
    if (options->refit && booster->history.side_rows[SIDE_HELD_OUT] > 0) {
        if (options->chooses_rounds)
            rounds = (uint32_t)GBM_MIN(rounds * REFIT_ROUNDS, (double)options->n_estimators);
        rounds = run_pass(booster, &(Pass){.phase = PHASE_REFITTING, .rounds = rounds, .judged = UINT32_MAX});
    }
    model->trees = BUFFER_ITEMS(&booster->archive.trees, Tree);
    model->tree_count = rounds * (uint32_t)options->num_parallel_tree * model->output_count;
    if (options->booster == BOOSTER_DART)
        dart_weigh_trees(booster, rounds);
}
