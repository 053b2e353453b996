/* Steps that move the margins. The index is a row of the page. */
#pragma once

#include "boost/steps/work.h"

/* The index is a row of leaf_sums. */
GBM_INLINE void step_add_initial_model(const Work *w, size_t i, uint32_t copy)
{
    for (uint32_t k = 0; k < w->grower.outputs; k++)
        w->page.starts[k * w->page.pitch + w->first_row + i] +=
            w->base[k] + (double)w->leaf_sums[i * w->grower.outputs + k] * w->leaf_unit;
}

/* Sets each margin to where it starts, plus `base`, and puts every row in the root. */
GBM_INLINE void step_reset_margins(const Work *w, size_t row, uint32_t copy)
{
    for (uint32_t k = 0; k < w->grower.outputs; k++) {
        size_t at = k * w->page.pitch + row;
        w->page.margins[at] = (w->page.starts ? w->page.starts[at] : 0) + w->base[k];
        w->page.nodes[at] = 0;
    }
}

GBM_INLINE void step_add_leaves(const Work *w, size_t row, uint32_t copy)
{
    for (uint32_t k = 0; k < w->grower.outputs; k++)
        add_leaf_value(&w->grower, &w->page, k, (uint32_t)row);
}

/* Softmax ties a row's outputs together, so all its margins move before any gradient is taken. */
GBM_INLINE void step_advance_softmax(const Work *w, size_t row, uint32_t copy)
{
    if (w->grower.adds_leaves)
        step_add_leaves(w, row, copy);
    w->page.log_totals[row] = softmax_log_total(w->page.margins + row, w->grower.outputs, w->page.pitch);
}

/* Here the grower's routes, sets and leaf values are those of all trees so far, as if each were one more output. */
GBM_INLINE void step_replay_trees(const Work *w, size_t row, uint32_t copy)
{
    const Grower *grower = &w->grower;
    for (uint32_t k = 0; k < grower->outputs; k++) {
        double sum = 0;
        for (uint32_t r = 0; r < w->count; r++) {
            uint32_t tree = w->replays[r].tree * grower->outputs + k, node = 0;
            for (Route route; (route = grower->routes[node_index(grower, tree, node)]).first_child;)
                node = route_child(grower, tree, route, route_bin(grower, &w->page, route, (uint32_t)row));
            sum += w->replays[r].factor * grower->leaf_values[node_index(grower, tree, node)];
        }
        w->page.margins[k * w->page.pitch + row] += sum;
    }
}

GBM_INLINE void step_line_up_margins(const Work *w, size_t row, uint32_t copy)
{
    w->lineup.members[w->page.positions[row]].margin = w->page.margins[row];
}
