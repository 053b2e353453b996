/*
 * Target statistics: a category's or a pair's mean target, shrunk toward the overall one. A fitted row gets the
 * mean of the other folds, so that its own target cannot leak into it. Any other row gets the mean of all fitted
 * rows, as it will when it is scored.
 */
#pragma once

#include "boost/steps/work.h"

#define STATISTIC_FOLDS 5
#define STATISTIC_UNIT 0x1p28

/* How many average rows the overall mean counts for. */
#define STATISTIC_PRIOR_ROWS 10

GBM_INLINE size_t statistic_cell(const Work *w, size_t row)
{
    const Statistic *statistic = &w->statistic;
    size_t cell = 0;
    for (int i = 0; i < 2; i++)
        if (statistic->sizes[i] > 1)
            cell = cell * statistic->sizes[i] +
                   page_bin(&w->page, &w->grower.storage.places[statistic->sources[i]], (uint32_t)row);
    return cell;
}

GBM_INLINE uint32_t statistic_fold(const Work *w, size_t row)
{
    bool is_fitted = w->grower.fits_all_rows || w->page.sides[row] < SIDE_HELD_OUT;
    return is_fitted ? hash_mix32(w->page.hashes[row] + 1) % STATISTIC_FOLDS : STATISTIC_FOLDS;
}

/* The index is a row. */
GBM_INLINE void step_sum_targets(const Work *w, size_t row, uint32_t copy)
{
    const Statistic *statistic = &w->statistic;
    uint32_t fold = statistic_fold(w, row);
    if (fold == STATISTIC_FOLDS)
        return;
    double target = w->page.targets[row], weight = (w->page.weights ? w->page.weights[row] : 1) * STATISTIC_UNIT;
    double share = statistic->of_class >= 0 ? target == statistic->of_class
                                            : GBM_CLAMP((target - statistic->low) / statistic->range, 0.0, 1.0);
    Sums *both[2] = {&statistic->sums[statistic_cell(w, row) * STATISTIC_FOLDS + fold], &statistic->totals[copy]};
    for (int i = 0; i < 2; i++) {
        step_add(&both[i]->g, (int64_t)(share * weight));
        step_add(&both[i]->h, (int64_t)weight);
    }
}

/* Levels are finest near the overall mean, where most categories lie. */
GBM_INLINE uint8_t statistic_level(const Statistic *statistic, size_t cell, uint32_t left_out)
{
    Sums sums = {0, 0};
    for (uint32_t fold = 0; fold < STATISTIC_FOLDS; fold++)
        if (fold != left_out)
            sums = sums_add(sums, statistic->sums[cell * STATISTIC_FOLDS + fold]);
    double excess =
        ((double)sums.g - statistic->mean * (double)sums.h) / ((double)sums.h + statistic->prior_weight);
    double squashed = excess / (fabs(excess) + statistic->scale);
    return (uint8_t)GBM_CLAMP((STATISTIC_LEVELS + 2 + STATISTIC_LEVELS * squashed) / 2, 1.0,
                              (double)STATISTIC_LEVELS);
}

GBM_INLINE void step_store_statistic(const Work *w, size_t row, uint32_t copy)
{
    page_store(&w->page, &w->grower.storage.places[w->statistic.feature], (uint32_t)row,
               statistic_level(&w->statistic, statistic_cell(w, row), statistic_fold(w, row)));
}

/* The index is a cell. */
GBM_INLINE void step_tabulate_statistic(const Work *w, size_t cell, uint32_t copy)
{
    w->statistic.table[cell] = statistic_level(&w->statistic, cell, STATISTIC_FOLDS);
}
