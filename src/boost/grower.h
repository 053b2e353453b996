/*
 * The trees of one round as they grow on a device, one per output.
 *
 * Each row carries the number of its node. A level routes every row one step down and lists the rows of the lighter
 * child of each pair; only those are summed into histograms, and the sibling's is the parent's minus that. Children
 * are numbered in pairs, the lighter one even, and the root is node 0 of a pair of its own. Numbers may differ
 * between runs; the model is written in breadth-first order.
 */
#pragma once

#include "boost/loss.h"
#include "boost/page.h"
#include "boost/sampling.h"
#include "boost/split.h"
#include "model/bounds.h"

typedef struct GrowNode {
    Sums total;   /* at the coarse scale */
    Sums precise; /* of a leaf */
    double gain, value;
    double lowest, highest; /* the step that a leaf below may take */
    uint64_t interactions;  /* the lists that hold every feature on the way here */
    uint32_t last_feature, path;
    uint32_t parent, slot; /* slot: which histogram is its own */
    uint32_t feature, rule, first_child;
    uint8_t kind, right_is_first; /* a node with children but NODE_LEAF only passes its rows on */
} GrowNode;

enum { ROUTE_MISSING_RIGHT = 1, ROUTE_RIGHT_FIRST = 2, ROUTE_SET = 4, ROUTE_BY_PLACE = 8 };

/* The part of a split that rows need, in one load. */
typedef struct __attribute__((aligned(16))) Route {
    uint32_t first_child; /* 0 for a leaf */
    uint32_t source;      /* a byte column, or with ROUTE_BY_PLACE a feature */
    uint32_t threshold;   /* or with ROUTE_SET, the node whose set it is */
    uint32_t flags;
} Route;

typedef struct TreeState {
    Scale g_scale, h_scale;
    double g_unit, h_unit; /* what 1 in a histogram really is */
    Penalties penalties;   /* in those units */
    float sample_threshold;
    uint64_t squares; /* of the packed gradients */
    uint32_t first_node[MAX_TREE_DEPTH + 2], pairs[MAX_TREE_DEPTH + 2];
} TreeState;

/* Pairs [first_pair, first_pair + pairs) of a level. Without a wait for the device, `pairs` is an upper bound. */
typedef struct Level {
    uint32_t depth, first_pair, pairs;
    bool subtracts; /* false once a level's histograms no longer fit: then both children are summed, in batches */
    bool is_last;   /* so no child will need its histograms */
    bool counts;    /* this pass over the rows adds 1 for each, and nothing else */
} Level;

typedef struct Grower {
    Storage storage;
    const BinColumn *lanes; /* the byte columns that the pages' groups hold: all, or this round's sample */
    uint32_t lane_count;
    Loss loss;
    Sampling sampling;
    Penalties penalties;
    uint32_t outputs, max_nodes, slots, set_words, most_categories, least_for_sets;
    uint32_t least_rows, count_bits; /* to count rows, hessians are shifted left by count_bits */
    uint64_t rows;
    double learning_rate, cat_smooth;
    double g_factor;       /* a Gradient's g is the real one times this, times the scaled weight */
    double g_unit, h_unit; /* what 1 in a Gradient really is */
    bool protect_median, fits_all_rows;
    bool adds_leaves;      /* taking gradients first adds the last trees to the margins */
    bool keeps_magnitudes; /* another tree will be fitted to these gradients */
    bool limits_interactions;
    const uint8_t *is_barred;       /* per feature, or NULL */
    const ColumnRule *rules;        /* per feature, or NULL */
    const Derivatives *derivatives; /* by position in the lineup, for the objectives that have one */

    /* Per output. The first three are this round's part of an archive that the host collects now and then. */
    TreeState *trees;
    GrowNode *nodes; /* max_nodes each, as are the next five */
    uint32_t *sets;  /* of set_words: the codes that go right */
    Route *routes;
    double *leaf_values;
    Split *choices;   /* if set, a search leaves each node's best split here, for the host to take or leave */
    uint32_t *owners; /* if set, the leaf that each node's rows end in, once splits are pruned */
    Magnitudes *magnitudes;
    Sums *histograms;  /* `slots` each */
    Split *candidates; /* a split per feature for each of `slots` nodes */
} Grower;

GBM_INLINE size_t node_index(const Grower *grower, uint32_t output, uint32_t node)
{
    return (size_t)output * grower->max_nodes + node;
}

GBM_INLINE GrowNode *tree_nodes(const Grower *grower, uint32_t output)
{
    return grower->nodes + node_index(grower, output, 0);
}

GBM_INLINE uint32_t *node_set(const Grower *grower, uint32_t output, uint32_t node)
{
    return grower->sets + node_index(grower, output, node) * grower->set_words;
}

GBM_INLINE uint32_t tree_node_count(const TreeState *tree)
{
    uint32_t depth = 0;
    while (tree->pairs[depth + 1])
        depth++;
    return depth ? tree->first_node[depth] + 2 * tree->pairs[depth] : 1;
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
