/* What both devices do for one row: take its gradient, pack it, and route it. */
#pragma once

#include "boost/grower.h"

GBM_INLINE void add_leaf_value(const Grower *grower, const Page *page, uint32_t output, uint32_t row)
{
    size_t at = output * page->pitch + row;
    page->margins[at] += grower->leaf_values[node_index(grower, output, page->nodes[at])];
}

GBM_INLINE double row_target(const Grower *grower, const Page *page, uint32_t output, size_t row)
{
    return page->targets[(grower->loss.target_count > 1 ? output : 0) * page->pitch + row];
}

GBM_INLINE bool weights_differ(const Grower *grower, const Page *page)
{
    return page->weights || grower->loss.class_weights || !grower->fits_all_rows;
}

/* In the loss. A row that is held out has none. */
GBM_INLINE double fitted_weight(const Grower *grower, const Page *page, uint32_t output, size_t row)
{
    double weight = page->weights ? page->weights[row] : 1;
    if (grower->loss.class_weights)
        weight *= grower->loss.class_weights[(uint32_t)row_target(grower, page, output, row)];
    return grower->fits_all_rows || page->sides[row] < SIDE_HELD_OUT ? weight : 0;
}

GBM_INLINE Gradient row_gradient(const Grower *grower, const Page *page, uint32_t objective, uint32_t output,
                                 size_t row, double weight)
{
    double other = objective == OBJECTIVE_SOFTMAX ? page->log_totals[row]
                   : objective == OBJECTIVE_AFT   ? page->latest[row]
                                                  : 0;
    Derivatives d = needs_lineup(objective) ? grower->derivatives[page->positions[row]]
                                            : loss_derivatives(&grower->loss, objective, output,
                                                               page->margins[output * page->pitch + row],
                                                               row_target(grower, page, output, row), other);
    double g = GBM_CLAMP(d.gradient * grower->g_factor, -0x1p88, 0x1p88);
    Gradient gradient = {(float)(g * weight), (float)(GBM_MIN(d.hessian, 0x1p88) * weight)};
    return gradient;
}

/* The gradient as this tree sees it. A hessian of 0 means that the row is absent. */
GBM_INLINE Gradient sampled_gradient(const Grower *grower, const Page *page, uint32_t output, size_t row,
                                     Gradient gradient)
{
    if (grower->sampling.rows >= 1)
        return gradient;
    float factor =
        sample_factor(&grower->sampling, gradient.g, page->hashes[row], grower->trees[output].sample_threshold);
    Gradient sampled = {gradient.g * factor, gradient.h * factor};
    return sampled;
}

GBM_INLINE Gradient tree_gradient(const Grower *grower, const Page *page, uint32_t output, size_t row)
{
    return sampled_gradient(grower, page, output, row, page->gradients[output * page->pitch + row]);
}

/* Scales for one kind of gradient, from its magnitudes. */
GBM_INLINE Scale tree_scale(const Grower *grower, const Magnitudes *magnitudes, int first, int last,
                            bool for_hessians)
{
    bool amplifies = grower->sampling.by_gradient && grower->sampling.rows < 1;
    return choose_scale(for_hessians ? magnitudes->h : magnitudes->g, first, last,
                        for_hessians ? HESSIAN_BITS : GRADIENT_BITS,
                        amplifies ? exponent_of(MOST_AMPLIFICATION) : 0, for_hessians ? (int)grower->count_bits : 0,
                        grower->protect_median);
}

/* Starts a tree as a lone root. */
GBM_INLINE void plant_tree(const Grower *grower, uint32_t output, const Magnitudes *magnitudes, int first, int last,
                           Scale g_scale, Scale h_scale)
{
    TreeState *tree = &grower->trees[output];
    memset(tree, 0, sizeof *tree);
    tree->g_scale = g_scale;
    tree->h_scale = h_scale;
    tree->g_unit = grower->g_unit / g_scale.coarse;
    tree->h_unit = grower->h_unit / h_scale.coarse / power_of_two((int)grower->count_bits);
    tree->penalties = penalties_in_units(grower->penalties, tree->g_unit, tree->h_unit);
    if (grower->sampling.by_gradient)
        tree->sample_threshold = gradient_threshold(magnitudes->g, first, last, grower->sampling.rows);
    tree->pairs[0] = 1;
    GrowNode *root = tree_nodes(grower, output);
    memset(root, 0, sizeof *root);
    root->lowest = grower->penalties.lowest;
    root->highest = grower->penalties.highest;
    root->last_feature = NO_FEATURE;
    root->interactions = UINT64_MAX;
    memset(grower->routes + node_index(grower, output, 0), 0, sizeof(Route));
    if (grower->choices)
        grower->choices[node_index(grower, output, 0)] = no_split();
}

/* What a pass adds for a row: its packed gradient, or 1 when the pass counts. */
GBM_INLINE uint32_t pass_value(Level level, uint32_t packed)
{
    return level.counts ? packed != 0 : packed;
}

GBM_INLINE uint32_t hessian_shift(const Grower *grower, Level level)
{
    return level.counts ? 0 : grower->count_bits;
}

GBM_INLINE Sums row_sums(const Grower *grower, const Page *page, uint32_t output, uint32_t row, uint32_t packed,
                         uint32_t shift)
{
    const TreeState *tree = &grower->trees[output];
    Sums sums = packed != PACKED_OUTLIER ? unpack_gradient(packed)
                                         : widen_gradient(tree_gradient(grower, page, output, row),
                                                          tree->g_scale.coarse, tree->h_scale.coarse);
    return make_sums(sums.g, sums.h << shift);
}

/* What a row adds to its root: what both kinds of pass add to a histogram. */
GBM_INLINE Sums root_sums(const Grower *grower, const Page *page, uint32_t output, uint32_t row, uint32_t packed)
{
    return sums_add(row_sums(grower, page, output, row, packed, grower->count_bits),
                    make_sums(0, grower->count_bits && packed));
}

GBM_INLINE uint64_t packed_square(uint32_t packed)
{
    int32_t g = packed == PACKED_OUTLIER ? 0 : (int32_t)packed >> 16;
    return (uint32_t)(g * g);
}

GBM_INLINE uint32_t route_bin(const Grower *grower, const Page *page, Route route, uint32_t row)
{
    return route.flags & ROUTE_BY_PLACE ? page_bin(page, &grower->storage.places[route.source], row)
                                        : page->columns[route.source * page->pitch + row];
}

GBM_INLINE uint32_t child_on_side(Route route, bool right)
{
    return route.first_child + (right ^ ((route.flags & ROUTE_RIGHT_FIRST) != 0));
}

GBM_INLINE uint32_t threshold_child(Route route, uint32_t bin)
{
    return child_on_side(route, code_is_above(bin, route.threshold, route.flags & ROUTE_MISSING_RIGHT));
}

GBM_INLINE uint32_t route_child(const Grower *grower, uint32_t output, Route route, uint32_t bin)
{
    return route.flags & ROUTE_SET
               ? child_on_side(route, bitset_has(node_set(grower, output, route.threshold), bin))
               : threshold_child(route, bin);
}

/*
 * The part of the page's list that a node's rows take, once its level is routed. The even child fills its parent's
 * span from the front and the odd one from the back, so no count is needed beforehand. An odd child that is not
 * listed has all the rest.
 */
GBM_INLINE Span list_span(const Grower *grower, const Page *page, uint32_t output, uint32_t node, bool is_listed)
{
    Span span = {0, page->rows};
    if (node == 0)
        return span;
    size_t at = node_index(grower, output, node);
    span = page->list_spans[at / 2];
    if (!(node & 1))
        span.end = span.begin + page->listed_counts[at];
    else
        span.begin = is_listed ? span.end - page->listed_counts[at] : span.begin + page->listed_counts[at - 1];
    return span;
}

/* The span that a node shares with its sibling. It is to be kept in list_spans once their level is routed. */
GBM_INLINE Span parent_span(const Grower *grower, const Page *page, uint32_t output, uint32_t node)
{
    return list_span(grower, page, output, tree_nodes(grower, output)[node].parent, false);
}

/* Where the `count` rows go that found `before` rows of `node` listed already. */
GBM_INLINE uint32_t list_position(Span shared, uint32_t node, uint32_t before, uint32_t count)
{
    return node & 1 ? shared.end - before - count : shared.begin + before;
}
