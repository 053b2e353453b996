/* Steps that measure the margins. Each series has two totals, whose ratio is its value. */
#pragma once

#include "boost/steps/work.h"

/* Running sums go by chunks, and by chunks of chunks, so their rounding depends only on the order of the terms. */
#define SUM_CHUNK 32

/* Room for the partial sums of every level. */
GBM_INLINE size_t partial_sum_count(size_t count)
{
    return count / (SUM_CHUNK - 1) + 16;
}

/* The index is a chunk of the `count` pairs. */
GBM_INLINE void step_sum_chunk(const Work *w, size_t i, uint32_t copy)
{
    Pair sum = {0, 0};
    for (size_t at = i * SUM_CHUNK; at < GBM_MIN((i + 1) * SUM_CHUNK, w->count); at++)
        w->pairs[at] = sum = make_pair(sum.first + w->pairs[at].first, sum.second + w->pairs[at].second);
    w->partial_sums[i] = sum;
}

/* The index is a pair. */
GBM_INLINE void step_add_earlier_chunks(const Work *w, size_t i, uint32_t copy)
{
    if (i >= SUM_CHUNK) {
        Pair earlier = w->partial_sums[i / SUM_CHUNK - 1];
        w->pairs[i] = make_pair(w->pairs[i].first + earlier.first, w->pairs[i].second + earlier.second);
    }
}

/* The index is a row of the page. */
GBM_INLINE void step_choose_sides(const Work *w, size_t row, uint32_t copy)
{
    uint32_t part = w->page.parts[row];
    w->page.sides[row] = part == w->held_part                                    ? SIDE_HELD_OUT
                         : part > w->held_part && w->looks_forward               ? SIDE_LATER
                         : hash_fraction(w->page.hashes[row]) < w->watched_share ? SIDE_WATCHED
                                                                                 : SIDE_FITTED;
    if (w->page.positions)
        w->lineup.members[w->page.positions[row]].side = w->page.sides[row];
}

/* Quantiles are reported in order, whichever tree each came from. */
GBM_INLINE double ordered_margin(const Work *w, size_t row, uint32_t output)
{
    const double *margins = w->page.margins + row;
    for (uint32_t k = 0; w->grower.loss.link == LINK_SORTED && k < w->grower.outputs; k++) {
        uint32_t rank = 0;
        for (uint32_t j = 0; j < w->grower.outputs; j++)
            rank += margins[j * w->page.pitch] < margins[k * w->page.pitch] ||
                    (margins[j * w->page.pitch] == margins[k * w->page.pitch] && j < k);
        if (rank == output)
            return margins[k * w->page.pitch];
    }
    return margins[output * w->page.pitch];
}

GBM_INLINE double metric_of_classes(const Work *w, uint32_t kind, size_t row)
{
    const double *margins = w->page.margins + row;
    const size_t pitch = w->page.pitch;
    uint32_t actual = (uint32_t)w->page.targets[row], likeliest = 0;
    if (kind != METRIC_MULTI_LOG_LOSS) {
        for (uint32_t k = 1; k < w->grower.outputs; k++)
            likeliest = margins[k * pitch] > margins[likeliest * pitch] ? k : likeliest;
        return (likeliest == actual) == (kind == METRIC_ACCURACY);
    }
    if (w->grower.loss.link == LINK_SOFTMAX)
        return w->page.log_totals[row] - margins[actual * pitch];
    double total = 0, complement;
    for (uint32_t k = 0; k < w->grower.outputs; k++)
        total += exact_sigmoid(margins[k * pitch], &complement);
    return exact_log(total) + soft_plus(-margins[actual * pitch]);
}

GBM_INLINE double metric_of_row(const Work *w, Metric metric, size_t row)
{
    const Grower *grower = &w->grower;
    if (grower->loss.link == LINK_SOFTMAX || grower->loss.link == LINK_SHARED_SIGMOID)
        return metric_of_classes(w, metric.kind, row);
    double deviation = w->page.targets[row] - w->centre;
    if (metric.kind == METRIC_DEVIATION || metric.kind == METRIC_SQUARED_DEVIATION)
        return metric.kind == METRIC_DEVIATION ? deviation : deviation * deviation;
    if (metric.kind == METRIC_COVERAGE)
        return w->page.targets[row] <= ordered_margin(w, row, metric.at);
    double sum = 0;
    for (uint32_t k = 0; k < grower->outputs; k++)
        sum += metric_of_output(&grower->loss, metric.kind, k, ordered_margin(w, row, k),
                                row_target(grower, &w->page, k, row), w->page.latest ? w->page.latest[row] : 0);
    return sum / grower->outputs;
}

GBM_INLINE double row_weight(const Work *w, size_t row)
{
    return w->page.weights ? w->page.weights[row] : 1;
}

/*
 * The index is a run of run_rows rows, long enough to hold about one that is measured. Takes all `count` series
 * that are pointwise; their second totals never change, and stay 0.
 */
GBM_INLINE void step_measure_rows(const Work *w, size_t i, uint32_t copy)
{
    for (size_t row = i * w->run_rows, end = GBM_MIN(row + w->run_rows, w->page.rows);; row++) {
        while (row < end && w->page.sides[row] == SIDE_FITTED)
            row++;
        if (row >= end)
            return;
        for (uint32_t s = 0; s < w->count; s++)
            if (w->series[s].side == w->page.sides[row] && metric_is_pointwise(w->series[s].metric.kind))
                total_add(&w->totals[2 * s], copy, metric_of_row(w, w->series[s].metric, row) * row_weight(w, row));
    }
}

/* The index is a row. Each side's totals are its rows and its weight. */
GBM_INLINE void step_count_sides(const Work *w, size_t row, uint32_t copy)
{
    uint32_t side = w->page.sides[row];
    if (side == SIDE_FITTED)
        return;
    total_add(&w->totals[2 * side], copy, 1);
    total_add(&w->totals[2 * side + 1], copy, row_weight(w, row));
}

/* The index is a row. Weights become whole numbers, whose running sums are exact in any order of ties. */
GBM_INLINE void step_key_by_margin(const Work *w, size_t row, uint32_t copy)
{
    if (w->page.sides[row] != w->one_series.side)
        return;
    uint32_t at = step_claim(w->cursor), weight = (uint32_t)(row_weight(w, row) * 0x1p20 + 0.5);
    w->sorting.keys[at] = ~key_of_double(w->page.margins[row]);
    w->sorting.values[at] = GBM_MAX(weight, 1) << 1 | (w->page.targets[row] > 0.5);
}

/* The index is a place in the sorted rows, as it is below. */
GBM_INLINE void step_weigh_classes(const Work *w, size_t i, uint32_t copy)
{
    double weight = w->sorting.values[i] >> 1;
    w->pairs[i] = w->sorting.values[i] & 1 ? make_pair(weight, 0) : make_pair(0, weight);
}

/* The last of each run of equal margins adds the whole run. */
GBM_INLINE void step_measure_curve(const Work *w, size_t i, uint32_t copy)
{
    const Key *keys = w->sorting.keys;
    if (i + 1 < w->count && keys[i + 1] == keys[i])
        return;
    uint32_t first = i && keys[i - 1] == keys[i] ? keys_at_most(keys, (uint32_t)i, keys[i] - 1) : (uint32_t)i;
    Pair before = first ? w->pairs[first - 1] : make_pair(0, 0), after = w->pairs[i];
    bool is_roc = w->one_series.metric.kind == METRIC_AUC;
    total_add(&w->totals[0], copy,
              is_roc ? (after.second - before.second) * (before.first + after.first) / 2
                     : (after.first - before.first) * after.first / (after.first + after.second));
    if (i + 1 == w->count && after.second > 0)
        total_add(&w->totals[1], copy, is_roc ? after.first * after.second : after.first);
}
