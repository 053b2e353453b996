/* What a split gains, which of two splits is better, and what a leaf is worth. */
#pragma once

#include <math.h>

#include "boost/gradient.h"

/* The options that shape a tree, in the units of some Sums. */
typedef struct Penalties {
    double l2, l1, least_hessian, least_gain;
    double lowest, highest; /* a leaf's step */
} Penalties;

/* SPLIT_PASS sends every row left: a node sits out one level of a symmetric tree. */
typedef enum SplitKind {
    SPLIT_NONE,
    SPLIT_THRESHOLD,
    SPLIT_PASS,
    SPLIT_ONE_CATEGORY,
    SPLIT_ORDERED_CATEGORIES
} SplitKind;

/*
 * Categories are ordered by their smoothed mean gradient without a sort: they fall into buckets of equal width,
 * which are then scanned like the bins of a number.
 */
#define CATEGORY_BUCKETS 256
typedef struct CategoryOrder {
    double lowest, buckets_per_unit;
} CategoryOrder;

typedef struct Split {
    Sums left;
    double gain;
    uint32_t feature;
    uint32_t rule; /* the last bin or bucket on the left, or the one category on the right */
    uint8_t kind, missing_goes_right;
    CategoryOrder order;
} Split;

/* What the candidates of one node and feature have in common. */
typedef struct Search {
    Penalties penalties;
    Sums total, missing;
    double cost; /* the node's own score, and any charge for the split's freedom */
    int64_t least_h;
    uint32_t feature;
    int32_t monotone;
    uint32_t least_rows, row_mask; /* where rows are counted, the count is in the low bits of h */
    bool is_limited;
} Search;

GBM_INLINE Penalties penalties_in_units(Penalties real, double g_unit, double h_unit)
{
    Penalties scaled = {real.l2 / h_unit,
                        real.l1 / g_unit,
                        real.least_hessian / h_unit,
                        real.least_gain / g_unit * h_unit / g_unit,
                        real.lowest * (h_unit / g_unit),
                        real.highest * (h_unit / g_unit)};
    return scaled;
}

GBM_INLINE double leaf_step(const Penalties *penalties, Sums sums)
{
    double g = (double)sums.g, h = (double)sums.h + penalties->l2;
    double shrunk = g > penalties->l1 ? g - penalties->l1 : g < -penalties->l1 ? g + penalties->l1 : 0;
    double step = h > 0 ? -shrunk / h : 0;
    return GBM_CLAMP(step, penalties->lowest, penalties->highest);
}

/* Twice the loss that this step removes from rows with these sums. */
GBM_INLINE double step_score(const Penalties *penalties, Sums sums, double step)
{
    return -(2 * ((double)sums.g * step + penalties->l1 * fabs(step)) +
             ((double)sums.h + penalties->l2) * step * step);
}

GBM_INLINE Split no_split(void)
{
    Split split = {{0, 0}, 0, 0, 0, SPLIT_NONE, 0, {0, 0}};
    return split;
}

/* Orders splits of equal gain; the lower wins. */
GBM_INLINE uint64_t split_rank(const Split *split)
{
    return (uint64_t)split->feature << 32 | (uint32_t)split->kind << 28 | split->rule << 1 |
           split->missing_goes_right;
}

GBM_INLINE bool gain_is_better(double gain, uint64_t rank, double other_gain, uint64_t other_rank)
{
    return gain > other_gain || (gain == other_gain && rank < other_rank);
}

GBM_INLINE bool split_is_better(const Split *a, const Split *b)
{
    return gain_is_better(a->gain, split_rank(a), b->gain, split_rank(b));
}

#define NO_GAIN (-INFINITY)

GBM_INLINE bool sides_are_heavy_enough(const Search *search, int64_t left_h)
{
    int64_t right_h = search->total.h - left_h;
    return (GBM_MIN(left_h, right_h) >= search->least_h) &
           (GBM_MIN((uint32_t)left_h & search->row_mask, (uint32_t)right_h & search->row_mask) >=
            search->least_rows);
}

/* Before AVX-512 no vector instruction converts 64 bits, so the host borrows a double's. That holds below this. */
#define LARGEST_ROUGH_SUM (1LL << 51)
GBM_INLINE float rough_sum(int64_t sum)
{
#ifdef __CUDA_ARCH__
    return (float)sum;
#else
    return (float)(double_of_bits((uint64_t)sum + bits_of_double(0x1.8p52)) - 0x1.8p52);
#endif
}

/*
 * A split's score to within a few roundings of a float, or -1 if a side is too light. It is cheap, and only the
 * splits that reach rough_cutoff of the best are then worth split_gain. The devices may round it differently.
 */
GBM_INLINE float rough_score(const Search *search, int64_t left_g, int64_t left_h)
{
    float l2 = (float)search->penalties.l2, gl = rough_sum(left_g), gr = rough_sum(search->total.g - left_g);
    float hl = rough_sum(left_h) + l2, hr = rough_sum(search->total.h - left_h) + l2;
#ifdef __CUDA_ARCH__
    float score = __fdividef(gl, hl) * gl + __fdividef(gr, hr) * gr;
#else
    float score = gl / hl * gl + gr / hr * gr;
#endif
    return sides_are_heavy_enough(search, left_h) ? score : -1;
}

#define ROUGH_MARGIN 0x1p-18F

/* Limits on the leaves can lower any score by any amount, and a vast penalty leaves floats no precision. */
GBM_INLINE float rough_cutoff(const Search *search, float best)
{
    return search->is_limited || search->penalties.l2 > 0x1p100 ? 0 : GBM_MAX(best, 0) * (1 - ROUGH_MARGIN);
}

/* NO_GAIN if the split is not allowed, or surely gains less than `rival`. */
GBM_INLINE double split_gain(const Search *search, Sums left, double rival)
{
    const Penalties *penalties = &search->penalties;
    Sums right = sums_subtract(search->total, left);
    double gl = (double)left.g, hl = (double)left.h + penalties->l2;
    double gr = (double)right.g, hr = (double)right.h + penalties->l2;
    double numerator = gl * gl * hr + gr * gr * hl, denominator = hl * hr;
    /* Limits on the leaves can only lower this score, so most candidates end here, before any division. */
    if (numerator * (1 + 0x1p-40) < (rival + search->cost) * denominator)
        return NO_GAIN;
    if (!sides_are_heavy_enough(search, left.h))
        return NO_GAIN;
    if (!search->is_limited)
        return numerator / denominator - search->cost;
    double left_step = leaf_step(penalties, left), right_step = leaf_step(penalties, right);
    if ((right_step - left_step) * search->monotone < 0)
        return NO_GAIN;
    return step_score(penalties, left, left_step) + step_score(penalties, right, right_step) - search->cost;
}

GBM_INLINE void consider_split(const Search *search, SplitKind kind, uint32_t rule, Sums left,
                               bool missing_goes_right, Split *best)
{
    double gain = split_gain(search, left, best->gain);
    if (gain < best->gain)
        return;
    /* With no missing rows to learn from, missing values follow the heavier child. */
    Split split = {
        left,  gain,          search->feature,
        rule,  (uint8_t)kind, (uint8_t)(search->missing.h ? missing_goes_right : search->total.h - left.h > left.h),
        {0, 0}};
    if (split_is_better(&split, best))
        *best = split;
}

/* Tries missing rows on both sides. `left` holds the other rows that go left. */
GBM_INLINE void consider_sides(const Search *search, SplitKind kind, uint32_t rule, Sums left, Split *best)
{
    consider_split(search, kind, rule, left, true, best);
    if (search->missing.h)
        consider_split(search, kind, rule, sums_add(left, search->missing), false, best);
}

GBM_INLINE void consider_one_category(const Search *search, uint32_t code, Sums cell, Split *best)
{
    Sums others = sums_subtract(sums_subtract(search->total, search->missing), cell);
    consider_sides(search, SPLIT_ONE_CATEGORY, code, others, best);
}

/* How far a category's mean gradient lies from its node's, shrunk by `smoothing` units of hessian. */
GBM_INLINE double category_effect(Sums cell, Sums total, double smoothing)
{
    return ((double)cell.g - (double)cell.h * ((double)total.g / (double)total.h)) / ((double)cell.h + smoothing);
}

GBM_INLINE CategoryOrder category_order(double lowest, double highest)
{
    CategoryOrder order = {lowest, highest > lowest ? (CATEGORY_BUCKETS - 2) / (highest - lowest) : 0};
    return order;
}

/* Bucket 0 is for missing rows. */
GBM_INLINE uint32_t category_bucket(CategoryOrder order, double effect)
{
    return 1 + (uint32_t)((effect - order.lowest) * order.buckets_per_unit);
}

/* One node's categories, in buckets. */
typedef struct CategoryCounts {
    uint32_t present, in_first, in_last; /* categories */
    uint32_t most_on_a_side;
    double variance; /* of a gradient */
    bool goes_singly;
} CategoryCounts;

/*
 * From noise alone, the best way to part n categories in half gains about 2n / pi times the variance, and a more
 * lopsided one less. That would crowd out every real split, so beyond a few categories it is charged back.
 * Categories that share the first or last bucket cannot be told apart, and may go together however many they are.
 */
#define FREE_CATEGORIES 16
GBM_INLINE double category_charge(const CategoryCounts *counts, uint32_t on_left)
{
    uint32_t on_right = counts->present - on_left;
    if (counts->goes_singly)
        return GBM_MIN(on_left, on_right) > 1 ? INFINITY : 0;
    if (on_left > GBM_MAX(counts->most_on_a_side, counts->in_first) &&
        on_right > GBM_MAX(counts->most_on_a_side, counts->in_last))
        return INFINITY;
    if (counts->present <= FREE_CATEGORIES)
        return 0;
    double balance = 4.0 * on_left * on_right / ((double)counts->present * counts->present);
    return (counts->present - FREE_CATEGORIES) * 0.64 * sqrt(balance * sqrt(balance)) * counts->variance;
}

GBM_INLINE void consider_buckets(Search search, const CategoryCounts *counts, uint32_t bucket, Sums left,
                                 uint32_t on_left, Split *best)
{
    search.cost += category_charge(counts, on_left);
    if (search.cost < INFINITY)
        consider_sides(&search, SPLIT_ORDERED_CATEGORIES, bucket, left, best);
}

/* Categories with no row in the node go where missing values go. */
GBM_INLINE bool category_goes_right(const Split *split, uint32_t code, Sums cell, Sums total, double smoothing)
{
    if (code == 0 || cell.h == 0)
        return split->missing_goes_right;
    if (split->kind == SPLIT_ONE_CATEGORY)
        return code == split->rule;
    return category_bucket(split->order, category_effect(cell, total, smoothing)) > split->rule;
}
