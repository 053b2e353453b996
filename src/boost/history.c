/* Measures the margins after each round, on the device, and keeps the values. */
#include "boost/booster.h"

#define LONGEST_MEASURED_RUN 32

char *metric_name(Metric metric)
{
    char name[32];
    const char *names = metric.kind < METRIC_NAMED_COUNT ? METRIC_NAMES[metric.kind] : "";
    int length =
        snprintf(name, sizeof name, metric.at ? "%.*s@%u" : "%.*s", main_name_length(names), names, metric.at);
    return copy_text(name, (size_t)length);
}

void count_sides(Booster *booster)
{
    History *history = &booster->history;
    size_t size = 2 * SIDE_COUNT * sizeof(Total);
    Blob *totals = store_require(booster->store, size);
    Total *copy = gbm_alloc(size);
    booster->device->clear(totals->memory, size);
    booster->work.totals = (Total *)totals->memory;
    dataset_run_step(booster->dataset, STEP_count_sides, &booster->work, PAGE_UNCHANGED);
    booster->device->download(copy, totals->memory, size);
    for (size_t side = 0; side < SIDE_COUNT; side++)
        booster->side_starts[side] = (uint32_t)ranks_before((uint64_t)total_value(&copy[2 * side]));
    ranks_sum(totals->memory, size);
    booster->device->download(copy, totals->memory, size);
    for (size_t side = 0; side < SIDE_COUNT; side++) {
        history->side_rows[side] = total_value(&copy[2 * side]);
        history->side_weights[side] = total_value(&copy[2 * side + 1]);
    }
    gbm_free(copy);
    store_drop(booster->store, totals);
}

static void check_sides(const Booster *booster)
{
    const Options *options = booster->options;
    double held_out = booster->history.side_rows[SIDE_HELD_OUT];
    bool was_asked = options->validation_fraction > 0 || model_find_role(booster->model, ROLE_HOLDOUT_FLAG) >= 0;
    if (held_out == 0 && was_asked && !options->is_holdout_optional)
        gbm_fail(SQLSTATE_BAD_DATA, "Validation needs rows of at least two groups, times or values of its flag.",
                 "no row is held out for validation");
    if (held_out == (double)booster->model->rows && !options->only_evaluates)
        gbm_fail(SQLSTATE_BAD_DATA, "Rows where validation_column is true are not trained on.",
                 "every row is held out for validation");
}

static void list_series(const Booster *booster, History *history, const Metric *metrics, uint32_t count,
                        bool watches_fitted)
{
    history->series = GBM_NEW(Series, 2 * count);
    for (const Metric *metric = metrics; metric < metrics + count; metric++) {
        bool is_curve = metric->kind == METRIC_AUC || metric->kind == METRIC_PR_AUC;
        if (!(METRIC_SPECS[metric->kind].families & OBJECTIVE_SPECS[booster->task->objective].family) ||
            (is_curve && booster->model->output_count > 1))
            gbm_fail(SQLSTATE_BAD_PARAMETER, "Leave the option \"eval_metric\" out to get the objective's own.",
                     "metric \"%s\" does not suit this model, whose objective is \"%s\"", metric_name(*metric),
                     booster->model->objective);
        if (watches_fitted)
            history->series[history->series_count++] = (Series){*metric, SIDE_WATCHED};
        if (history->side_rows[SIDE_HELD_OUT] > 0)
            history->series[history->series_count++] = (Series){*metric, SIDE_HELD_OUT};
    }
}

History history_create(Booster *booster, const Metric *metrics, uint32_t count, bool watches_fitted)
{
    Store *store = booster->store;
    Work *work = &booster->work;
    History history = {};
    memcpy(history.side_rows, booster->history.side_rows, sizeof history.side_rows);
    memcpy(history.side_weights, booster->history.side_weights, sizeof history.side_weights);
    list_series(booster, &history, metrics, count, watches_fitted);
    size_t round_bytes = 2 * (size_t)history.series_count * sizeof(Total);
    history.capacity = (uint32_t)GBM_CLAMP(MIB / (round_bytes + 1), 1, booster->archive.capacity);
    history.totals = store_zeros(store, history.capacity * round_bytes);
    history.host_totals = gbm_alloc(history.capacity * round_bytes);
    history.shared_series = store_share(store, history.series, history.series_count * sizeof(Series));

    size_t rows = booster->holdout.folds > 1
                      ? booster->model->rows
                      : (size_t)GBM_MAX(history.side_rows[SIDE_WATCHED], history.side_rows[SIDE_HELD_OUT]);
    for (const Series *series = history.series; series < history.series + history.series_count && !work->cursor;
         series++)
        if (series->metric.kind == METRIC_AUC || series->metric.kind == METRIC_PR_AUC) {
            work->cursor = store_zeros(store, sizeof(uint32_t));
            work->sorting = store_sorting(store, round_up(rows, 2));
            work->pairs = store_zeros(store, rows * sizeof(Pair));
            work->partial_sums = store_zeros(store, partial_sum_count(rows) * sizeof(Pair));
        }
    return history;
}

/* Folds that nobody asked for give way to a single one if some are empty. */
static void check_folds(Booster *booster)
{
    for (uint32_t fold = 1; fold < booster->holdout.folds; fold++) {
        enter_fold(booster, fold);
        double held_out = booster->history.side_rows[SIDE_HELD_OUT];
        if (held_out > 0 && held_out < (double)booster->model->rows)
            continue;
        if (booster->options->folds)
            gbm_fail(SQLSTATE_BAD_DATA, "Use fewer folds.",
                     "there are too few distinct rows, groups or times for %u folds", booster->options->folds);
        booster->holdout.folds = 1;
    }
}

void history_open(Booster *booster)
{
    const Options *options = booster->options;
    check_folds(booster);
    enter_fold(booster, 0);
    check_sides(booster);
    Metric usual = usual_metric(booster->task->objective);
    booster->history = history_create(booster, options->metric_count ? options->metrics : &usual,
                                      GBM_MAX(options->metric_count, 1), !options->only_evaluates);
    booster->work.centre = booster->initial ? booster->initial->base[0] : 0;
}

/* A curve needs all its rows in order, so the first rank measures it alone. */
static void measure_curve(Booster *booster)
{
    Work *work = &booster->work;
    size_t rows = (size_t)booster->history.side_rows[work->one_series.side];
    if (rank_count() > 1) {
        booster->device->clear(work->sorting.keys, rows * sizeof(Key));
        booster->device->clear(work->sorting.values, round_up(rows, 2) * sizeof(uint32_t));
    }
    booster->device->post(work->cursor, &booster->side_starts[work->one_series.side], sizeof *work->cursor);
    dataset_run_step(booster->dataset, STEP_key_by_margin, work, PAGE_UNCHANGED);
    ranks_sum(work->sorting.keys, rows * sizeof(Key));
    ranks_sum(work->sorting.values, rows * sizeof(uint32_t));
    if (own_rank() > 0)
        return;
    booster->device->sort(&work->sorting, rows);
    run_step(booster, STEP_weigh_classes, rows);
    running_sums(booster, work->pairs, rows);
    work->count = (uint32_t)rows;
    run_step(booster, STEP_measure_curve, rows);
}

void history_measure(Booster *booster)
{
    History *history = &booster->history;
    Work *work = &booster->work;
    Total *totals = history->totals + 2 * (size_t)history->series_count * history->waiting++;
    bool has_pointwise = false;
    work->series = history->shared_series;
    for (uint32_t s = 0; s < history->series_count; s++) {
        uint32_t kind = history->series[s].metric.kind;
        work->one_series = history->series[s];
        work->totals = totals + 2 * (size_t)s;
        if (metric_is_pointwise(kind))
            has_pointwise = true;
        else if (kind == METRIC_COX)
            run_step(booster, STEP_measure_cox, work->lineup.count);
        else if (kind == METRIC_NDCG || kind == METRIC_MAP)
            run_step(booster, STEP_measure_group, work->lineup.block_count);
        else
            measure_curve(booster);
    }
    work->totals = totals;
    work->count = history->series_count;
    double measured = history->side_rows[SIDE_WATCHED] + history->side_rows[SIDE_HELD_OUT];
    work->run_rows = (uint32_t)GBM_CLAMP((double)booster->model->rows / (measured + 1), 1, LONGEST_MEASURED_RUN);
    for (uint32_t p = 0; has_pointwise && p < booster->dataset->page_count; p++) {
        work->page = dataset_open(booster->dataset, p);
        run_step(booster, STEP_measure_rows, divide_up(work->page.rows, work->run_rows));
    }
}

void history_collect(Booster *booster)
{
    History *history = &booster->history;
    size_t count = (size_t)history->series_count * history->waiting;
    ranks_sum(history->totals, 2 * count * sizeof(Total));
    booster->device->download(history->host_totals, history->totals, 2 * count * sizeof(Total));
    booster->device->clear(history->totals, 2 * count * sizeof(Total));
    history->waiting = 0;
    for (size_t i = 0; i < count; i++) {
        const Series *series = &history->series[i % history->series_count];
        uint32_t kind = series->metric.kind;
        double weight = metric_is_pointwise(kind) ? history->side_weights[series->side]
                                                  : total_value(&history->host_totals[2 * i + 1]);
        double value = weight > 0 ? total_value(&history->host_totals[2 * i]) / weight : NAN;
        *BUFFER_PUSH(&history->values, double) = kind == METRIC_RMSE || kind == METRIC_RMSLE ? sqrt(value) : value;
    }
}

void history_measure_constant(Booster *booster)
{
    History *history = &booster->history;
    history_measure(booster);
    history_collect(booster);
    buffer_release(&history->constants);
    history->constants = history->values;
    history->values = (ByteBuffer){};
}

void history_store(Booster *booster, uint32_t rounds)
{
    const History *history = &booster->history;
    Model *model = booster->model;
    model->curve_count = history->series_count;
    model->curves = GBM_NEW(Curve, history->series_count);
    for (uint32_t s = 0; s < history->series_count; s++) {
        Curve *curve = &model->curves[s];
        *curve = (Curve){metric_name(history->series[s].metric), history->series[s].side == SIDE_HELD_OUT, rounds,
                         GBM_NEW(double, rounds),
                         history->constants.size ? BUFFER_ITEMS(&history->constants, double)[s] : NAN};
        for (size_t round = 0; round < rounds; round++)
            curve->values[round] = BUFFER_ITEMS(&history->values, double)[round * history->series_count + s];
        if (curve->is_held_out && isnan(curve->values[rounds - 1]))
            job_report(SEVERITY_WARNING, "It needs rows of both classes, or at least one event.",
                       "metric \"%s\" is undefined on the %s rows, so it is NULL", curve->metric,
                       booster->options->only_evaluates ? "source's" : "validation");
    }
}
