/*
 * The trees of one round as they grow on a device, one per output, and the steps that both devices share.
 *
 * Each row carries the number of its node. A level routes every row one step down and lists the rows of the lighter
 * child of each pair; only those are summed into histograms, and the sibling's is the parent's minus that. Children
 * are numbered in pairs, the lighter one even, and the root is node 0 of a pair of its own. Numbers may differ
 * between runs; the model is written in breadth-first order.
 */
#pragma once

#include "boost/loss.h"
#include "boost/page.h"
#include "boost/split.h"
#include "model/bounds.h"

typedef struct GrowNode {
    Sums total;   /* at the coarse scale */
    Sums precise; /* of a leaf */
    double gain;
    uint32_t parent, slot; /* slot: which histogram is its own */
    uint32_t feature, rule, first_child;
    uint8_t kind, right_is_first;
} GrowNode;

enum { ROUTE_MISSING_RIGHT = 1, ROUTE_RIGHT_FIRST = 2, ROUTE_SET = 4, ROUTE_BY_PLACE = 8 };

/* The part of a split that rows need, in one load. */
typedef struct __attribute__((aligned(16))) Route {
    uint32_t first_child; /* 0 for a leaf */
    uint32_t source;      /* a byte column, or with ROUTE_BY_PLACE a feature */
    uint32_t threshold, flags;
} Route;

typedef struct TreeState {
    Scale g_scale, h_scale;
    Penalties penalties; /* at the coarse scale */
    uint64_t squares;    /* of the packed gradients */
    uint32_t first_node[MAX_TREE_DEPTH + 2], pairs[MAX_TREE_DEPTH + 2];
} TreeState;

/* Pairs [first_pair, first_pair + pairs) of a level. Without a wait for the device, `pairs` is an upper bound. */
typedef struct Level {
    uint32_t depth, first_pair, pairs;
    bool subtracts; /* false once a level's histograms no longer fit: then both children are summed, in batches */
} Level;

typedef struct Grower {
    Storage storage;
    uint32_t objective, outputs, max_nodes, slots, set_words, round_salt;
    uint64_t rows;
    bool protect_median;
    Penalties penalties;
    double learning_rate, cat_smooth;
    double g_factor;       /* a Gradient's g is the real one times this, times the scaled weight */
    double g_unit, h_unit; /* what 1 in a Gradient really is */

    /* Per output. The first three are this round's part of an archive that the host collects now and then. */
    TreeState *trees;
    GrowNode *nodes; /* max_nodes each, as are routes and leaf_values */
    uint32_t *sets;  /* set_words for each pair of children: the codes that go right */
    Route *routes;
    double *leaf_values;
    Magnitudes *magnitudes;
    Sums *histograms;  /* `slots` each */
    Split *candidates; /* a split per feature for each of `slots` nodes */
} Grower;

GBM_INLINE GrowNode *tree_nodes(const Grower *grower, uint32_t output)
{
    return grower->nodes + (size_t)output * grower->max_nodes;
}

GBM_INLINE uint32_t *pair_set(const Grower *grower, uint32_t output, uint32_t first_child)
{
    return grower->sets + ((size_t)output * grower->max_nodes + first_child) / 2 * grower->set_words;
}

/* The nodes of a batch. */
GBM_INLINE Span level_nodes(const Grower *grower, uint32_t output, Level level)
{
    const TreeState *tree = &grower->trees[output];
    uint32_t first = tree->first_node[level.depth], pairs = tree->pairs[level.depth];
    Span span = {first + 2 * GBM_MIN(level.first_pair, pairs),
                 level.depth ? first + 2 * GBM_MIN(level.first_pair + level.pairs, pairs) : 1};
    return span;
}

/* The distance between the nodes whose rows are listed and summed. */
GBM_INLINE uint32_t listed_step(Level level)
{
    return level.subtracts ? 2 : 1;
}

GBM_INLINE Sums *node_histogram(const Grower *grower, uint32_t output, Level level, Span batch, uint32_t node)
{
    uint32_t slot = level.subtracts ? tree_nodes(grower, output)[node].slot : node - batch.begin;
    return grower->histograms + ((size_t)output * grower->slots + slot) * grower->storage.cells;
}

/* An odd node inherits its parent's histogram, and has yet to subtract this one. NULL for any other node. */
GBM_INLINE const Sums *node_subtrahend(const Grower *grower, uint32_t output, Level level, Span batch,
                                       uint32_t node)
{
    return level.subtracts && node & 1 ? node_histogram(grower, output, level, batch, node - 1) : NULL;
}

GBM_INLINE Split *node_candidates(const Grower *grower, uint32_t output, Span batch, uint32_t node)
{
    return grower->candidates +
           ((size_t)output * grower->slots + node - batch.begin) * grower->storage.feature_count;
}

/* The gradients */

GBM_INLINE void add_leaf_value(const Grower *grower, const Page *page, uint32_t output, uint32_t row)
{
    size_t at = output * page->pitch + row;
    page->margins[at] += grower->leaf_values[(size_t)output * grower->max_nodes + page->nodes[at]];
}

/* Softmax ties a row's outputs together, so all its margins move before any gradient is taken. */
GBM_INLINE void advance_softmax_row(const Grower *grower, const Page *page, uint32_t row)
{
    for (uint32_t k = 0; k < grower->outputs; k++)
        add_leaf_value(grower, page, k, row);
    page->log_totals[row] = softmax_log_total(page->margins + row, grower->outputs, page->pitch);
}

GBM_INLINE Gradient row_gradient(const Grower *grower, const Page *page, uint32_t objective, uint32_t output,
                                 size_t row, double weight)
{
    double margin = page->margins[output * page->pitch + row], target = page->targets[row];
    Derivatives d = objective == OBJECTIVE_SQUARED ? squared_derivatives(margin, target)
                    : objective == OBJECTIVE_LOGISTIC
                        ? logistic_derivatives(margin, target)
                        : softmax_derivatives(margin, page->log_totals[row], target == output);
    double g = d.gradient * grower->g_factor * weight;
    Gradient gradient = {(float)GBM_CLAMP(g, -0x1p100, 0x1p100), (float)(d.hessian * weight)};
    return gradient;
}

/* Starts a tree as a lone root. The caller then zeroes the magnitudes. */
GBM_INLINE void plant_tree(const Grower *grower, uint32_t output, Scale g_scale, Scale h_scale)
{
    TreeState *tree = &grower->trees[output];
    memset(tree, 0, sizeof *tree);
    tree->g_scale = g_scale;
    tree->h_scale = h_scale;
    tree->penalties =
        penalties_in_units(grower->penalties, grower->g_unit / g_scale.coarse, grower->h_unit / h_scale.coarse);
    tree->pairs[0] = 1;
    memset(tree_nodes(grower, output), 0, sizeof(GrowNode));
    memset(grower->routes + (size_t)output * grower->max_nodes, 0, sizeof(Route));
}

GBM_INLINE Sums row_sums(const Grower *grower, const Page *page, uint32_t output, uint32_t row, uint32_t packed)
{
    if (packed != PACKED_OUTLIER)
        return unpack_gradient(packed);
    const TreeState *tree = &grower->trees[output];
    return widen_gradient(page->gradients[output * page->pitch + row], tree->g_scale.coarse, tree->h_scale.coarse);
}

GBM_INLINE uint64_t packed_square(uint32_t packed)
{
    int32_t g = packed == PACKED_OUTLIER ? 0 : (int32_t)packed >> 16;
    return (uint32_t)(g * g);
}

/* Routing */

GBM_INLINE uint32_t route_bin(const Grower *grower, const Page *page, Route route, uint32_t row)
{
    return route.flags & ROUTE_BY_PLACE ? page_bin(page, &grower->storage.places[route.source], row)
                                        : page->columns[route.source * page->pitch + row];
}

GBM_INLINE uint32_t route_child(const Grower *grower, uint32_t output, Route route, uint32_t bin)
{
    bool right = route.flags & ROUTE_SET ? bitset_has(pair_set(grower, output, route.first_child), bin)
                                         : code_is_above(bin, route.threshold, route.flags & ROUTE_MISSING_RIGHT);
    return route.first_child + (right ^ ((route.flags & ROUTE_RIGHT_FIRST) != 0));
}

/*
 * The part of the page's list that a node's rows may take, once its level is routed. The even child fills its
 * parent's span from the front and the odd one from the back, so no count is needed beforehand.
 */
GBM_INLINE Span list_span(const Grower *grower, const Page *page, uint32_t output, uint32_t node)
{
    Span span = {0, page->rows};
    if (node == 0)
        return span;
    size_t tree = (size_t)output * grower->max_nodes;
    span = page->list_spans[tree + grower->nodes[tree + node].parent];
    uint32_t middle = span.begin + page->listed_counts[tree + (node & ~1U)];
    if (node & 1)
        span.begin = middle;
    else
        span.end = middle;
    return span;
}

/* Readies the page for routing rows into the pair that starts at `node`. */
GBM_INLINE void prepare_lists(const Grower *grower, const Page *page, uint32_t output, uint32_t node)
{
    size_t tree = (size_t)output * grower->max_nodes;
    uint32_t parent = grower->nodes[tree + node].parent;
    page->list_spans[tree + parent] = list_span(grower, page, output, parent);
    page->listed_counts[tree + node] = page->listed_counts[tree + node + 1] = 0;
}

/* Where the `count` rows go that found `before` rows of `node` listed already. */
GBM_INLINE uint32_t list_position(Span parent_span, uint32_t node, uint32_t before, uint32_t count)
{
    return node & 1 ? parent_span.end - before - count : parent_span.begin + before;
}

/* Splitting */

GBM_INLINE double category_smoothing(const Grower *grower, uint32_t output)
{
    return grower->cat_smooth * (double)tree_nodes(grower, output)->total.h / (double)grower->rows;
}

/* The variance of a row's gradient, per unit of hessian. */
GBM_INLINE double gradient_variance(const Grower *grower, uint32_t output)
{
    return (double)grower->trees[output].squares / (double)tree_nodes(grower, output)->total.h;
}

GBM_INLINE bool node_may_split(const TreeState *tree, const GrowNode *node)
{
    return node->total.h > 1 && (double)node->total.h >= 2 * tree->penalties.least_hessian;
}

GBM_INLINE bool split_is_worthwhile(const TreeState *tree, const Split *split)
{
    return split->kind != SPLIT_NONE && split->gain > tree->penalties.least_gain;
}

/*
 * Gives a node of this depth the `pair`-th children of the next level, and returns the first. A split by category
 * is mirrored where needed so that missing values go left.
 */
GBM_INLINE uint32_t commit_split(const Grower *grower, uint32_t output, uint32_t depth, uint32_t node,
                                 const Split *split, uint32_t pair)
{
    TreeState *tree = &grower->trees[output];
    GrowNode *nodes = tree_nodes(grower, output), *parent = &nodes[node];
    Route *routes = grower->routes + (size_t)output * grower->max_nodes;
    const Place *place = &grower->storage.places[split->feature];
    uint32_t next_level = tree->first_node[depth] + 2 * tree->pairs[depth], first = next_level + 2 * pair;
    if (pair == 0)
        tree->first_node[depth + 1] = next_level;

    bool by_set = split->kind != SPLIT_THRESHOLD, missing_right = !by_set && split->missing_goes_right;
    Sums left = by_set && split->missing_goes_right ? sums_subtract(parent->total, split->left) : split->left;
    Sums right = sums_subtract(parent->total, left);
    parent->gain = split->gain;
    parent->feature = split->feature;
    parent->rule = split->rule;
    parent->first_child = first;
    parent->kind = by_set ? NODE_BITSET : missing_right ? NODE_MISSING_RIGHT : NODE_MISSING_LEFT;
    parent->right_is_first = right.h < left.h;
    for (uint32_t odd = 0; odd < 2; odd++) {
        memset(&nodes[first + odd], 0, sizeof(GrowNode));
        memset(&routes[first + odd], 0, sizeof(Route));
        nodes[first + odd].total = odd == parent->right_is_first ? left : right;
        nodes[first + odd].parent = node;
        nodes[first + odd].slot = odd ? parent->slot : first / 2;
    }

    bool by_place = place->offset == NO_COLUMN || place->width > 1 || place->base > 0;
    Route route = {first, by_place ? split->feature : place->offset, split->rule,
                   (uint32_t)((missing_right ? ROUTE_MISSING_RIGHT : 0) | (by_set ? ROUTE_SET : 0) |
                              (parent->right_is_first ? ROUTE_RIGHT_FIRST : 0) | (by_place ? ROUTE_BY_PLACE : 0))};
    routes[node] = route;
    return first;
}

/* Whether a committed split's set holds this code. */
GBM_INLINE bool set_takes_code(const Split *split, uint32_t code, Sums cell, Sums total, double smoothing)
{
    return category_goes_right(split, code, cell, total, smoothing) != (split->missing_goes_right != 0);
}

/* Leaves */

GBM_INLINE uint32_t tree_node_count(const TreeState *tree)
{
    uint32_t depth = 0;
    while (tree->pairs[depth + 1])
        depth++;
    return depth ? tree->first_node[depth] + 2 * tree->pairs[depth] : 1;
}

GBM_INLINE double leaf_value(const Grower *grower, const TreeState *tree, const GrowNode *leaf)
{
    double g_unit = grower->g_unit / tree->g_scale.precise, h_unit = grower->h_unit / tree->h_scale.precise;
    Penalties penalties = penalties_in_units(grower->penalties, g_unit, h_unit);
    return leaf_step(&penalties, leaf->precise) * (g_unit / h_unit) * grower->learning_rate;
}

GBM_INLINE void set_leaf_value(const Grower *grower, uint32_t output, uint32_t node)
{
    size_t at = (size_t)output * grower->max_nodes + node;
    if (node != 1 && !grower->nodes[at].first_child)
        grower->leaf_values[at] = leaf_value(grower, &grower->trees[output], &grower->nodes[at]);
}
