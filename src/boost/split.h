/* What a split gains, which of two splits is better, and what a leaf is worth. */
#pragma once

#include "boost/gradient.h"

/* The options that shape a tree, in the units of some Sums. */
typedef struct Penalties {
    double l2, l1, least_hessian, least_gain;
    double largest_step; /* 0 is no limit */
} Penalties;

typedef enum SplitKind { SPLIT_NONE, SPLIT_THRESHOLD, SPLIT_ONE_CATEGORY, SPLIT_ORDERED_CATEGORIES } SplitKind;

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
    uint32_t feature;
} Search;

GBM_INLINE Penalties penalties_in_units(Penalties real, double g_unit, double h_unit)
{
    Penalties scaled = {real.l2 / h_unit, real.l1 / g_unit, real.least_hessian / h_unit,
                        real.least_gain / g_unit * h_unit / g_unit, real.largest_step * h_unit / g_unit};
    return scaled;
}

GBM_INLINE double leaf_step(const Penalties *penalties, Sums sums)
{
    double g = (double)sums.g, h = (double)sums.h + penalties->l2;
    double shrunk = g > penalties->l1 ? g - penalties->l1 : g < -penalties->l1 ? g + penalties->l1 : 0;
    double step = h > 0 ? -shrunk / h : 0;
    return penalties->largest_step > 0 ? GBM_CLAMP(step, -penalties->largest_step, penalties->largest_step) : step;
}

/* Twice the loss that a leaf with these sums removes. */
GBM_INLINE double leaf_score(const Penalties *penalties, Sums sums)
{
    double step = leaf_step(penalties, sums), size = step < 0 ? -step : step;
    return -(2 * ((double)sums.g * step + penalties->l1 * size) + ((double)sums.h + penalties->l2) * step * step);
}

GBM_INLINE Search begin_search(const Penalties *penalties, Sums total, Sums missing, uint32_t feature)
{
    /* The excess keeps rounding error from passing for a gain. */
    Search search = {*penalties, total, missing, leaf_score(penalties, total) * (1 + 0x1p-48), feature};
    return search;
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

GBM_INLINE void consider_split(const Search *search, SplitKind kind, uint32_t rule, Sums left,
                               bool missing_goes_right, Split *best)
{
    Sums right = sums_subtract(search->total, left);
    int64_t lighter = GBM_MIN(left.h, right.h);
    if (lighter <= 0 || (double)lighter < search->penalties.least_hessian)
        return;
    const Penalties *penalties = &search->penalties;
    double gl = (double)left.g, hl = (double)left.h + penalties->l2;
    double gr = (double)right.g, hr = (double)right.h + penalties->l2;
    double numerator = gl * gl * hr + gr * gr * hl, denominator = hl * hr;
    /* Limits on the leaves can only lower this score, so most candidates end here, before any division. */
    if (numerator * (1 + 0x1p-40) < (best->gain + search->cost) * denominator)
        return;
    bool is_limited = penalties->l1 > 0 || penalties->largest_step > 0;
    double gain =
        (is_limited ? leaf_score(penalties, left) + leaf_score(penalties, right) : numerator / denominator) -
        search->cost;
    /* With no missing rows to learn from, missing values follow the heavier child. */
    Split split = {left,  gain,          search->feature,
                   rule,  (uint8_t)kind, (uint8_t)(search->missing.h ? missing_goes_right : right.h > left.h),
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

/*
 * The best split of n categories gains about 2n / pi times the variance of a gradient from noise alone, and would
 * crowd out every real split. Beyond a few categories, that gain is charged back.
 */
#define FREE_CATEGORIES 16
GBM_INLINE double category_charge(uint32_t categories, double variance)
{
    return categories > FREE_CATEGORIES ? (categories - FREE_CATEGORIES) * 0.64 * variance : 0;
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
