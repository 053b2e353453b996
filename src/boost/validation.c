/* Runs a pass for each fold, and averages their curves. A plain holdout is a single fold. */
#include "boost/booster.h"

/* With no rows to tell when to stop, a job that chose its own rounds takes so many. */
#define UNVALIDATED_ROUNDS 200

void enter_fold(Booster *booster, uint32_t fold)
{
    const Holdout *holdout = &booster->holdout;
    booster->work.held_part = holdout->parts - 1 - fold;
    booster->work.looks_forward = !holdout->is_hashed;
    booster->work.watched_share = holdout->watched_share;
    dataset_run_step(booster->dataset, STEP_choose_sides, &booster->work, PAGE_REWRITTEN);
    count_sides(booster);
}

/* A curve that has ended keeps its last value. */
static void add_curves(ByteBuffer *sums, ByteBuffer *values, size_t round_bytes)
{
    size_t size = GBM_MAX(sums->size, values->size);
    for (ByteBuffer *buffer = sums; buffer; buffer = buffer == sums ? values : NULL)
        while (buffer->size < size) {
            char *next = buffer_extend(buffer, round_bytes);
            memcpy(next, next - round_bytes, round_bytes);
        }
    for (size_t i = 0; i < size / sizeof(double); i++)
        BUFFER_ITEMS(sums, double)[i] += BUFFER_ITEMS(values, double)[i];
    buffer_release(values);
}

static void divide(ByteBuffer *values, uint32_t divisor)
{
    for (size_t i = 0; i < BUFFER_COUNT(values, double); i++)
        BUFFER_ITEMS(values, double)[i] /= divisor;
}

Validation run_folds(Booster *booster)
{
    const Options *options = booster->options;
    History *history = &booster->history;
    uint32_t folds = booster->holdout.folds, rounds = (uint32_t)options->n_estimators, best = 0;
    bool stops = history->side_rows[SIDE_HELD_OUT] > 0 && options->early_stopping_rounds;
    ByteBuffer values = {}, constants = {};
    for (uint32_t fold = 0; fold == 0 || fold < folds; fold++) {
        if (folds > 1)
            enter_fold(booster, fold);
        Pass pass = {.phase = PHASE_BOOSTING,
                     .rounds = options->chooses_rounds && !stops ? UNVALIDATED_ROUNDS : rounds,
                     .least_rounds = best};
        uint32_t kept = run_pass(booster, &pass);
        best = GBM_MAX(best, kept);
        size_t round_bytes = history->series_count * sizeof(double);
        history->values.size = pass.judged * round_bytes;
        if (fold == 0) {
            values = history->values;
            constants = history->constants;
            history->values = history->constants = (ByteBuffer){};
        } else {
            add_curves(&values, &history->values, round_bytes);
            add_curves(&constants, &history->constants, round_bytes);
        }
    }
    divide(&values, folds);
    divide(&constants, folds);
    history->values = values;
    history->constants = constants;
    for (uint32_t round = 0; folds > 1 && stops && round < history_rounds(history); round++)
        if (round == 0 || !is_no_better(booster, round, best - 1))
            best = round + 1;
    return (Validation){best, history_loss(history, best - 1)};
}

/* Each fold is fitted once more, and then measured by every usual metric. A curve gets a value for each fold. */
void cross_validate(Booster *booster, uint32_t rounds)
{
    Options usual = *booster->options;
    list_usual_metrics(&usual, booster->task->objective, booster->model->output_count);
    History measuring = history_create(booster, usual.metrics, usual.metric_count, false);
    for (uint32_t fold = 0; fold < booster->holdout.folds; fold++) {
        enter_fold(booster, fold);
        run_pass(booster, &(Pass){.phase = PHASE_BOOSTING, .rounds = rounds, .least_rounds = rounds});
        History fitting = booster->history;
        memcpy(measuring.side_rows, fitting.side_rows, sizeof fitting.side_rows);
        memcpy(measuring.side_weights, fitting.side_weights, sizeof fitting.side_weights);
        booster->history = measuring;
        booster->work.centre = booster->model->base[0];
        history_measure(booster);
        history_collect(booster);
        measuring = booster->history;
        booster->history = fitting;
    }
    booster->history = measuring;
    history_store(booster, booster->holdout.folds);
}
