/* What both devices do for one node: decide what it may split on, and give it children. */
#pragma once

#include "boost/grower.h"

GBM_INLINE double category_smoothing(const Grower *grower, uint32_t output)
{
    return grower->cat_smooth * (double)tree_nodes(grower, output)->total.h / (double)grower->rows;
}

GBM_INLINE CategoryCounts category_counts(const Grower *grower, uint32_t output, uint32_t feature,
                                          const uint32_t *in_buckets, uint32_t present, uint32_t last_bucket)
{
    double variance = (double)grower->trees[output].squares / (double)tree_nodes(grower, output)->total.h;
    CategoryCounts counts = {present,
                             in_buckets[1],
                             in_buckets[last_bucket],
                             grower->most_categories,
                             variance,
                             grower->storage.places[feature].bins <= grower->least_for_sets};
    return counts;
}

GBM_INLINE bool node_may_split(const TreeState *tree, const GrowNode *node)
{
    return node->total.h > 1 && (double)node->total.h >= 2 * tree->penalties.least_hessian;
}

/* If not, the feature's cells mean nothing anywhere in the tree. */
GBM_INLINE bool tree_may_use(const Grower *grower, uint32_t output, uint32_t feature)
{
    return !(grower->is_barred && grower->is_barred[feature]) &&
           tree_samples_feature(&grower->sampling, feature, grower->storage.feature_count, output);
}

GBM_INLINE bool node_may_use(const Grower *grower, uint32_t output, uint32_t depth, const GrowNode *node,
                             uint32_t feature)
{
    if (grower->is_barred && grower->is_barred[feature])
        return false;
    if (grower->limits_interactions && node->last_feature != NO_FEATURE && node->last_feature != feature &&
        !(node->interactions & grower->rules[feature].interactions))
        return false;
    return feature_is_sampled(&grower->sampling, feature, grower->storage.feature_count, output, depth, node->path);
}

GBM_INLINE Penalties node_penalties(const TreeState *tree, const GrowNode *node)
{
    Penalties penalties = tree->penalties;
    penalties.lowest = node->lowest * (tree->h_unit / tree->g_unit);
    penalties.highest = node->highest * (tree->h_unit / tree->g_unit);
    return penalties;
}

GBM_INLINE Search begin_search(const Grower *grower, const TreeState *tree, const GrowNode *node, Sums missing,
                               uint32_t feature)
{
    Penalties penalties = node_penalties(tree, node);
    int32_t monotone = grower->rules ? grower->rules[feature].monotone : 0;
    double score = step_score(&penalties, node->total, leaf_step(&penalties, node->total));
    /* The excess keeps rounding error from passing for a gain. */
    Search search = {penalties,
                     node->total,
                     missing,
                     score + fabs(score) * 0x1p-48,
                     (int64_t)ceil(GBM_CLAMP(penalties.least_hessian, 1, 0x1p62)),
                     feature,
                     monotone,
                     grower->least_rows,
                     (uint32_t)((1ULL << grower->count_bits) - 1),
                     monotone || penalties.l1 > 0 || node->lowest > -INFINITY || node->highest < INFINITY};
    return search;
}

GBM_INLINE bool split_is_worthwhile(const TreeState *tree, const Split *split)
{
    return split->kind != SPLIT_NONE && split->gain > tree->penalties.least_gain;
}

GBM_INLINE bool split_has_set(const Split *split)
{
    return split->kind >= SPLIT_ONE_CATEGORY;
}

/* Whether a split's set holds this code. The split is mirrored where needed so that missing values go left. */
GBM_INLINE bool set_takes_code(const Split *split, uint32_t code, Sums cell, Sums total, double smoothing)
{
    return category_goes_right(split, code, cell, total, smoothing) != (split->missing_goes_right != 0);
}

/* Under a monotone constraint, no leaf on one side may pass `middle`, and none on the other fall short of it. */
GBM_INLINE void bound_child(const GrowNode *parent, GrowNode *child, int32_t direction, double middle)
{
    child->lowest = direction > 0 ? middle : parent->lowest;
    child->highest = direction < 0 ? middle : parent->highest;
}

GBM_INLINE void make_children(const Grower *grower, uint32_t output, uint32_t node, Sums left, Sums right)
{
    const TreeState *tree = &grower->trees[output];
    const GrowNode *parent = &tree_nodes(grower, output)[node];
    bool passes = parent->kind == NODE_LEAF;
    ColumnRule rule = {UINT64_MAX, 0};
    if (grower->rules && !passes)
        rule = grower->rules[parent->feature];
    /* Steps that renewal will replace say nothing about where the leaves will lie. */
    int32_t monotone = renews_leaves(grower->loss.objective) ? 0 : rule.monotone;
    Penalties penalties = node_penalties(tree, parent);
    double middle =
        monotone ? (leaf_step(&penalties, left) + leaf_step(&penalties, right)) / 2 * (tree->g_unit / tree->h_unit)
                 : 0;
    for (uint32_t odd = 0; odd < 2; odd++) {
        size_t at = node_index(grower, output, parent->first_child + odd);
        bool is_right = odd != parent->right_is_first;
        GrowNode child;
        memset(&child, 0, sizeof child);
        child.total = is_right ? right : left;
        bound_child(parent, &child, is_right ? monotone : -monotone, middle);
        child.interactions = parent->interactions & rule.interactions;
        child.last_feature = passes ? parent->last_feature : parent->feature;
        child.path = hash_mix32(parent->path + 1 + is_right);
        child.parent = node;
        child.slot = odd ? parent->slot : parent->first_child / 2;
        grower->nodes[at] = child;
        memset(&grower->routes[at], 0, sizeof(Route));
        if (grower->choices)
            grower->choices[at] = no_split();
    }
}

/* Gives a node of this depth the `pair`-th children of the next level. */
GBM_INLINE void commit_split(const Grower *grower, uint32_t output, uint32_t depth, uint32_t node,
                             const Split *split, uint32_t pair)
{
    TreeState *tree = &grower->trees[output];
    GrowNode *parent = &tree_nodes(grower, output)[node];
    const Place *place = &grower->storage.places[split->feature];
    uint32_t next_level = tree->first_node[depth] + 2 * tree->pairs[depth];
    if (pair == 0)
        tree->first_node[depth + 1] = next_level;

    bool by_set = split_has_set(split), missing_right = !by_set && split->missing_goes_right;
    Sums left = by_set && split->missing_goes_right ? sums_subtract(parent->total, split->left) : split->left;
    Sums right = sums_subtract(parent->total, left);
    parent->gain = split->gain;
    parent->feature = split->feature;
    parent->rule = split->rule;
    parent->first_child = next_level + 2 * pair;
    parent->kind = split->kind == SPLIT_PASS ? NODE_LEAF
                   : by_set                  ? NODE_BITSET
                   : missing_right           ? NODE_MISSING_RIGHT
                                             : NODE_MISSING_LEFT;
    parent->right_is_first = right.h < left.h;
    make_children(grower, output, node, left, right);

    bool by_place = place->offset == NO_COLUMN || place->width > 1 || place->base > 0;
    Route route = {parent->first_child, by_place ? split->feature : place->offset,
                   split->kind == SPLIT_PASS ? UINT32_MAX
                   : by_set                  ? node
                                             : split->rule,
                   (uint32_t)((missing_right ? ROUTE_MISSING_RIGHT : 0) | (by_set ? ROUTE_SET : 0) |
                              (parent->right_is_first ? ROUTE_RIGHT_FIRST : 0) | (by_place ? ROUTE_BY_PLACE : 0))};
    grower->routes[node_index(grower, output, node)] = route;
}

GBM_INLINE double leaf_value(const Grower *grower, const TreeState *tree, const GrowNode *leaf)
{
    double g_unit = grower->g_unit / tree->g_scale.precise, h_unit = grower->h_unit / tree->h_scale.precise;
    Penalties penalties = penalties_in_units(grower->penalties, g_unit, h_unit);
    double step = leaf_step(&penalties, leaf->precise) * (g_unit / h_unit);
    return GBM_CLAMP(step, leaf->lowest, leaf->highest) * grower->learning_rate;
}
