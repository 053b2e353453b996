/*
 * Chooses the settings that were not given. Probes at a high learning rate are cheap, and rank settings much as a
 * slow fit would: they find the depth and the derived features that help, and the rate that follows from the rounds
 * that they needed. Tuning then tries random settings near the best so far.
 */
#include "boost/booster.h"

#include <stdio.h>

/* A change must lower the loss by this share, since a smaller gain is as likely to be luck. */
#define LEAST_GAIN 0.0005

/* One column is suspect if it alone removes this share of a constant model's loss. */
#define SUSPECT_SKILL 0.95

#define ROWS_FOR_DEEPER_TREES 100000

typedef struct Trial {
    double settings[TUNABLE_COUNT];
    uint32_t kinds; /* a bit for each DerivedKind in use */
    Validation result;
} Trial;

static void bar_features(Booster *booster)
{
    booster->device->upload((void *)booster->work.grower.is_barred, booster->is_barred,
                            tree_feature_count(booster->model));
}

static void apply(Booster *booster, const Trial *trial)
{
    const Model *model = booster->model;
    for (Tunable t = 0; t < TUNABLE_COUNT; t++)
        if (is_chosen(booster->options, t))
            tunable_set(booster->options, t, trial->settings[t]);
    for (uint32_t f = 0; f < tree_feature_count(model); f++) {
        const Feature *feature = &model->features[f];
        bool is_unused_pair = feature->derivation == DERIVED_STATISTIC && feature->sizes[0] == 0;
        booster->is_barred[f] =
            feature->derivation && (is_unused_pair || !(trial->kinds >> derived_kind(feature) & 1));
    }
    bar_features(booster);
    booster_configure(booster);
}

/* Three digits, so that the model's options show what was used. */
static double rounded(double value)
{
    double unit = 1;
    while (value * unit < 100 && unit < 1e30)
        unit *= 10;
    return floor(value * unit + 0.5) / unit;
}

static void set_rate(Trial *trial, double rate)
{
    trial->settings[TUNABLE_RATE] = rounded(rate);
    trial->settings[TUNABLE_PATIENCE] = floor(GBM_CLAMP(2.5 / rate, 10, 100));
}

static char *chosen_as_json(const Options *options)
{
    ByteBuffer json = {};
    for (Tunable t = 0; t < TUNABLE_COUNT; t++)
        if (is_chosen(options, t)) {
            char member[64];
            int length = snprintf(member, sizeof member, ",\"%s\":%.6g", TUNABLES[t].name, tunable_get(options, t));
            buffer_append(&json, member, (size_t)length);
        }
    buffer_append(&json, "", 1);
    return json.data;
}

static void run_trial(Booster *booster, Trial *trial)
{
    uint32_t before = booster->rounds_run;
    apply(booster, trial);
    trial->result = run_folds(booster);
    if (booster->options->verbosity < 2)
        return;
    char *settings = chosen_as_json(booster->options);
    job_report(SEVERITY_NOTICE, NULL,
               "tried {\"loss\":%g,\"best_round\":%u,\"folds\":%u,\"rounds_run\":%u,\"derived\":%u%s}",
               trial->result.loss, trial->result.rounds, booster->holdout.folds, booster->rounds_run - before,
               trial->kinds, settings);
    gbm_free(settings);
}

/* Returns whether the trial has become the best. Searching gets a third of any time limit. */
static bool improves(Booster *booster, Trial *best, Trial trial)
{
    if (is_past(booster->options, current_job()->started + booster->options->time_limit / 3))
        return false;
    run_trial(booster, &trial);
    if (!(trial.result.loss < best->result.loss - LEAST_GAIN * fabs(best->result.loss)))
        return false;
    *best = trial;
    return true;
}

static Trial with_setting(Trial trial, Tunable setting, double value)
{
    trial.settings[setting] = value;
    return trial;
}

/* Of the last pass's trees, by the user's features. */
static double *sum_gains(const Booster *booster)
{
    const Model *model = booster->model;
    const ByteBuffer *trees = &booster->archive.trees;
    double *gains = GBM_NEW(double, model->feature_count + 1);
    for (const Tree *tree = BUFFER_ITEMS(trees, Tree); tree < BUFFER_ITEMS(trees, Tree) + BUFFER_COUNT(trees, Tree);
         tree++)
        for (const TreeNode *node = tree->nodes; node < tree->nodes + tree->node_count; node++)
            if (node->kind != NODE_LEAF)
                gains[node->feature] += node->value;
    return gains;
}

static double skill(const History *history, Validation result)
{
    if (!history->constants.size)
        return 0;
    double constant = BUFFER_ITEMS(&history->constants, double)[history->series_count - 1];
    return skill_of(history_value(history, result.rounds - 1), constant, history_prefers_high(history));
}

/* Fits the feature that gained most on its own. */
static void warn_of_leak(Booster *booster, const Trial *first, const double *gains)
{
    const Model *model = booster->model;
    uint32_t leader = 0;
    for (uint32_t f = 0; f < model->feature_count; f++)
        leader = gains[f] > gains[leader] ? f : leader;
    if (model->feature_count < 2 || !(skill(&booster->history, first->result) > SUSPECT_SKILL - 0.05))
        return;
    Trial alone = with_setting(*first, TUNABLE_COLUMNS, 1);
    apply(booster, &alone);
    memset(booster->is_barred, true, tree_feature_count(model));
    booster->is_barred[leader] = false;
    bar_features(booster);
    if (skill(&booster->history, run_folds(booster)) > SUSPECT_SKILL)
        job_report(SEVERITY_WARNING,
                   "If it is not known until the target is, leave it out with the option \"exclude\".",
                   "\"%s\" alone gives the target away", model_feature_name(model, &model->features[leader]));
}

static Trial first_trial(const Booster *booster)
{
    const History *history = &booster->history;
    double rows = (double)booster->model->rows, weight = 0;
    for (Side side = 0; side < SIDE_COUNT; side++)
        weight += history->side_weights[side] / weight_scale(booster->task) / rows;
    Trial trial = {{[TUNABLE_DEPTH] = rows < ROWS_FOR_DEEPER_TREES ? 6 : 8,
                    [TUNABLE_CHILD_WEIGHT] = rounded(weight * (booster->model->class_count ? 0.1 : 1)),
                    [TUNABLE_L2] = rounded(weight),
                    [TUNABLE_ROWS] = CHOSEN_SUBSAMPLE,
                    [TUNABLE_COLUMNS] = 0.5}};
    set_rate(&trial, rows < ROWS_FOR_DEEPER_TREES && booster->model->output_count == 1 ? 0.15 : 0.25);
    return trial;
}

static void choose_depth(Booster *booster, Trial *best)
{
    if (!is_chosen(booster->options, TUNABLE_DEPTH))
        return;
    /* A fit that stops early is short of data, and one that goes on and on is short of depth. */
    double start = best->settings[TUNABLE_DEPTH];
    int step = best->result.rounds * best->settings[TUNABLE_RATE] > 25 ? 2 : -2;
    for (int tries = 0; tries < 2 && best->settings[TUNABLE_DEPTH] == start; tries++, step = -step)
        for (double depth; (depth = best->settings[TUNABLE_DEPTH] + step) >= 2 && depth <= booster->deepest;)
            if (!improves(booster, best, with_setting(*best, TUNABLE_DEPTH, depth)))
                break;
}

static void choose_derived(Booster *booster, Trial *best)
{
    const Model *model = booster->model;
    for (DerivedKind kind = 0; kind < KIND_COUNT; kind++) {
        bool exists = false;
        for (const Feature *feature = model->features + model->feature_count;
             feature < model->features + tree_feature_count(model); feature++)
            exists |= derived_kind(feature) == kind && (kind != KIND_PAIR || feature->sizes[0]);
        Trial trial = *best;
        trial.kinds |= 1U << kind;
        if (exists)
            improves(booster, best, trial);
    }
}

/* Slower is more accurate, up to the rounds that are worth their time. */
static void choose_rate(const Booster *booster, Trial *best)
{
    double probed = best->settings[TUNABLE_RATE], rounds = 800 / sqrt(booster->model->output_count);
    set_rate(best, GBM_CLAMP(probed * best->result.rounds / rounds, 0.02, probed));
}

/* From -1 to 1. */
static double draw(uint64_t *state)
{
    return 2 * (double)hash_fraction((uint32_t)hash_mix(*state += HASH_STEP)) - 1;
}

/* The steps shrink as the trials run out. */
static void tune(Booster *booster, Trial *best)
{
    const Options *options = booster->options;
    uint64_t state = (uint64_t)options->random_state;
    run_trial(booster, best);
    for (uint32_t number = 1; number < options->trials; number++) {
        double reach = 1 - 0.7 * number / options->trials;
        Trial trial = *best;
        double *s = trial.settings;
        set_rate(&trial, GBM_CLAMP(s[TUNABLE_RATE] * exact_exp(0.5 * reach * draw(&state)), 0.01, 0.5));
        s[TUNABLE_DEPTH] = floor(s[TUNABLE_DEPTH] + 2.5 * reach * draw(&state) + 0.5);
        s[TUNABLE_DEPTH] = GBM_CLAMP(s[TUNABLE_DEPTH], 1, booster->deepest);
        s[TUNABLE_CHILD_WEIGHT] = rounded(s[TUNABLE_CHILD_WEIGHT] * exact_exp(3 * reach * draw(&state)));
        s[TUNABLE_L2] = rounded(s[TUNABLE_L2] * exact_exp(3 * reach * draw(&state)));
        for (Tunable share = TUNABLE_ROWS; share <= TUNABLE_COLUMNS; share++) {
            s[share] += 0.3 * reach * draw(&state);
            s[share] = rounded(GBM_CLAMP(s[share], 0.1, 1));
        }
        improves(booster, best, trial);
    }
}

void choose_settings(Booster *booster)
{
    Options *options = booster->options;
    Trial best = first_trial(booster);
    bool can_judge = booster->history.side_rows[SIDE_HELD_OUT] > 0;
    float watched_share = booster->holdout.watched_share;
    booster->holdout.watched_share = 0; /* trials need no training curve */
    enter_fold(booster, 0);
    if (can_judge && options->booster == BOOSTER_TREES) {
        run_trial(booster, &best);
        double *gains = sum_gains(booster);
        warn_of_leak(booster, &best, gains);
        choose_pairs(booster->model, gains);
        choose_depth(booster, &best);
        choose_derived(booster, &best);
        if (options->chooses_rounds)
            choose_rate(booster, &best);
    } else {
        set_rate(&best, 0.05);
        best.settings[TUNABLE_COLUMNS] = best.settings[TUNABLE_ROWS] = 1;
    }
    if (can_judge && options->trials)
        tune(booster, &best);
    apply(booster, &best);
    booster->holdout.watched_share = watched_share;
    enter_fold(booster, 0);

    char *chosen = chosen_as_json(options);
    ByteBuffer json = {};
    buffer_append(&json, booster->model->options, strlen(booster->model->options) - 1);
    buffer_append(&json, chosen, strlen(chosen));
    buffer_append(&json, "}", 2);
    booster->model->options = json.data;
}
