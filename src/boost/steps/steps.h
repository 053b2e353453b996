/*
 * Every step, with about how many nanoseconds of a CPU one index takes. Each device builds its loops from this
 * list.
 */
#pragma once

#include "boost/steps/combine.h"
#include "boost/steps/cox.h"
#include "boost/steps/lanes.h"
#include "boost/steps/leaves.h"
#include "boost/steps/margins.h"
#include "boost/steps/metrics.h"
#include "boost/steps/ranking.h"
#include "boost/steps/statistics.h"
#include "boost/steps/symmetric.h"

// clang-format off
#define FOR_EACH_STEP(X) \
    X(add_initial_model, 2) \
    X(reset_margins, 2) \
    X(add_leaves, 2) \
    X(advance_softmax, 50) \
    X(replay_trees, 100) \
    X(line_up_margins, 5) \
    X(regroup, 50) \
    X(commit_choices, 20) \
    X(collect_roots, 2) \
    X(spread_roots, 2) \
    X(collect_leaves, 2) \
    X(spread_leaves, 2) \
    X(prune, 2) \
    X(set_leaf_values, 10) \
    X(count_residuals, 5) \
    X(merge_digits, 10) \
    X(select_digit, 100) \
    X(restore_monotony, 2000) \
    X(sum_lefts, 1000) \
    X(sum_gains, 300) \
    X(best_of_feature, 300) \
    X(best_of_level, 100) \
    X(choose_alike, 50) \
    X(key_by_score, 3) \
    X(survey_group, 200) \
    X(sum_lambdas, 500) \
    X(damp_group, 200) \
    X(weigh_risks, 10) \
    X(weigh_events, 5) \
    X(cox_derivatives, 10) \
    X(sum_chunk, 50) \
    X(add_earlier_chunks, 1) \
    X(sum_targets, 20) \
    X(store_statistic, 20) \
    X(tabulate_statistic, 20) \
    X(choose_sides, 2) \
    X(key_by_margin, 3) \
    X(weigh_classes, 2) \
    X(count_sides, 3) \
    X(measure_rows, 40) \
    X(measure_group, 200) \
    X(measure_cox, 20) \
    X(measure_curve, 10)
// clang-format on

#define NAME_STEP(name, cost) STEP_##name,
typedef enum Step { FOR_EACH_STEP(NAME_STEP) STEP_COUNT } Step;

/* It and those after it call total_add, so on the CPU each thread needs a copy to itself. */
#define FIRST_TOTALLING_STEP STEP_count_sides
