/*
 * Steps that lay the nodes' sums side by side for the ranks to add up, and back. The index is output * node_bound
 * + node.
 */
#pragma once

#include "boost/steps/work.h"

GBM_INLINE GrowNode *node_at(const Work *w, size_t i)
{
    return &tree_nodes(&w->grower, (uint32_t)(i / w->node_bound))[i % w->node_bound];
}

/* The root's absent sibling carries the tree's squares. */
GBM_INLINE void step_collect_roots(const Work *w, size_t i, uint32_t copy)
{
    w->node_sums[i] = i % 2 ? make_sums((int64_t)w->grower.trees[i / 2].squares, 0) : node_at(w, i)->total;
}

GBM_INLINE void step_spread_roots(const Work *w, size_t i, uint32_t copy)
{
    if (i % 2)
        w->grower.trees[i / 2].squares = (uint64_t)w->node_sums[i].g;
    else
        node_at(w, i)->total = w->node_sums[i];
}

GBM_INLINE void step_collect_leaves(const Work *w, size_t i, uint32_t copy)
{
    w->node_sums[i] = node_at(w, i)->precise;
}

GBM_INLINE void step_spread_leaves(const Work *w, size_t i, uint32_t copy)
{
    node_at(w, i)->precise = w->node_sums[i];
}
