/*
 * A step is a function of one index, written once and run for every index by either device, in any order. All that
 * is not on the hot path of every tree is made of steps. `copy` spreads atomic additions over copies of a total.
 */
#pragma once

#include "boost/node_logic.h"
#include "boost/row_logic.h"

#define STEP_COPIES 16

/* A sum of doubles that no order can change: each term, rounded to 24 bits, is added to the bin of its exponent. */
#define TOTAL_BINS 128
typedef struct Total {
    int64_t bins[STEP_COPIES][TOTAL_BINS];
} Total;

typedef struct Pair {
    double first, second;
} Pair;

/* A row in the lineup: all rows in one fixed order, by ranking group or by falling time, and then by hash. */
typedef struct Member {
    double margin, target;
    float weight;
    uint32_t block; /* its group, or its run of equal times */
    uint8_t side, is_event;
} Member;

typedef struct Lineup {
    uint32_t count, block_count;
    Member *members;
    const Span *blocks;
    const double *ideal;     /* each group's targets, falling */
    const double *discounts; /* by rank */
    Derivatives *derivatives;
} Lineup;

/* Keys with a value each, and room to sort them. */
typedef struct Sorting {
    Key *keys, *spare_keys;
    uint32_t *values, *spare_values;
    void *scratch;
    size_t scratch_size;
} Sorting;

/* Finds a quantile of each leaf's residuals, a digit of its key at a time. */
typedef struct Selection {
    uint32_t prefix;
    int64_t remaining;
} Selection;

typedef struct Renewal {
    uint32_t digit_bits, copies, known_bits;
    double factor;    /* keeps residuals inside a float's range */
    int64_t *weights; /* per copy, output, node and digit */
    Selection *selections;
} Renewal;

/* A level of a symmetric tree. Its candidates are each feature's cells, and each categorical one's buckets. */
typedef struct Symmetry {
    uint32_t candidates;
    const uint32_t *features; /* per candidate; NO_FEATURE for a cell that is none */
    Sums *lefts;              /* per output, node and candidate; a feature's first holds its missing rows */
    Pair *gains;              /* per output and candidate: with missing rows left, and right */
    uint8_t *buckets;         /* per output and cell */
    double *charges;          /* per output and candidate */
    Split *best;              /* per output and feature; the first ends as the level's */
} Symmetry;

/* One target statistic, while it is being taken. */
typedef struct Statistic {
    uint32_t feature, sources[2], sizes[2];
    int32_t of_class; /* or -1 for a number, which lies from `low` to `range` above it */
    double low, range, mean, prior_weight, scale;
    Sums *totals; /* per copy: the weighted targets, and the weights */
    Sums *sums;   /* per cell and fold */
    uint8_t *table;
} Statistic;

/* An earlier tree that DART adds to the margins, so many times. */
typedef struct Replay {
    uint32_t tree;
    double factor;
} Replay;

typedef struct Series {
    Metric metric;
    uint32_t side;
} Series;

/* Each step reads the few fields that it names. */
typedef struct Work {
    Grower grower;
    Page page;
    Level level;
    uint32_t node_bound, count, run_rows;
    const uint32_t *numbers;
    Sums *node_sums;

    Lineup lineup;
    Sorting sorting;
    Pair *pairs, *partial_sums;
    Renewal renewal;
    Symmetry symmetry;
    const Replay *replays;
    Statistic statistic;

    uint32_t held_part;
    bool looks_forward;
    float watched_share;

    const Series *series;
    Series one_series;
    Total *totals;
    uint32_t *cursor;
    double centre; /* some value near the targets */

    const int64_t *leaf_sums; /* of the model being continued, for rows from first_row on */
    const double *base;
    double leaf_unit;
    uint32_t first_row;
} Work;

GBM_INLINE void step_add(int64_t *total, int64_t value)
{
#ifdef __CUDA_ARCH__
    atomicAdd((unsigned long long *)total, (unsigned long long)value);
#else
    __atomic_fetch_add(total, value, __ATOMIC_RELAXED);
#endif
}

GBM_INLINE uint32_t step_claim(uint32_t *counter)
{
#ifdef __CUDA_ARCH__
    return atomicAdd(counter, 1);
#else
    return __atomic_fetch_add(counter, 1, __ATOMIC_RELAXED);
#endif
}

/* Terms saturate at 2^500, and vanish below 2^-500. */
GBM_INLINE void total_add(Total *total, uint32_t copy, double term)
{
    term = term == term ? GBM_CLAMP(term, -0x1p500, 0x1p500) : 0x1p500;
    if (fabs(term) < 0x1p-500)
        return;
    int bin = (exponent_of(term) + 512) / 8;
    int64_t whole = (int64_t)(term * power_of_two(512 + 23 - 8 * bin) + (term < 0 ? -0.5 : 0.5));
#ifdef __CUDA_ARCH__
    step_add(&total->bins[copy][bin], whole);
#else
    total->bins[copy][bin] += whole; /* see FIRST_TOTALLING_STEP */
#endif
}

GBM_INLINE double total_value(const Total *total)
{
    double value = 0;
    for (int bin = 0; bin < TOTAL_BINS; bin++) {
        int64_t sum = 0;
        for (int copy = 0; copy < STEP_COPIES; copy++)
            sum += total->bins[copy][bin];
        value += (double)sum * power_of_two(8 * bin - 512 - 23);
    }
    return value;
}

GBM_INLINE Pair make_pair(double first, double second)
{
    Pair pair = {first, second};
    return pair;
}
