/* Steps that finish a tree. Unless one says otherwise, the index is output * node_bound + node. */
#pragma once

#include "boost/steps/work.h"

#define NO_PAIR UINT32_MAX
#define NO_OWNER UINT32_MAX

/* Takes the choices to which the host gave a pair in `numbers`. Here node_bound counts the level's nodes. */
GBM_INLINE void step_commit_choices(const Work *w, size_t i, uint32_t copy)
{
    const Grower *grower = &w->grower;
    uint32_t output = (uint32_t)(i / w->node_bound), depth = w->level.depth;
    uint32_t node = grower->trees[output].first_node[depth] + (uint32_t)(i % w->node_bound);
    if (w->numbers[i] == NO_PAIR)
        return;
    commit_split(grower, output, depth, node, &grower->choices[node_index(grower, output, node)], w->numbers[i]);
    step_claim(&grower->trees[output].pairs[depth + 1]);
}

/* `numbers` holds the owners. */
GBM_INLINE void step_prune(const Work *w, size_t i, uint32_t copy)
{
    uint32_t node = (uint32_t)(i % w->node_bound);
    size_t at = node_index(&w->grower, (uint32_t)(i / w->node_bound), node);
    w->grower.owners[at] = w->numbers[i];
    if (w->numbers[i] == node)
        w->grower.nodes[at].first_child = w->grower.routes[at].first_child = 0;
}

/* NULL unless the index is that of a leaf. */
GBM_INLINE GrowNode *leaf_at(const Work *w, size_t i)
{
    uint32_t output = (uint32_t)(i / w->node_bound), node = (uint32_t)(i % w->node_bound);
    if (node == 1 || node >= tree_node_count(&w->grower.trees[output]))
        return NULL;
    GrowNode *leaf = &tree_nodes(&w->grower, output)[node];
    return leaf->first_child ? NULL : leaf;
}

GBM_INLINE void set_leaf(const Grower *grower, GrowNode *leaf, double value)
{
    grower->leaf_values[leaf - grower->nodes] = leaf->value = value;
}

GBM_INLINE void step_set_leaf_values(const Work *w, size_t i, uint32_t copy)
{
    GrowNode *leaf = leaf_at(w, i);
    if (leaf)
        set_leaf(&w->grower, leaf, leaf_value(&w->grower, &w->grower.trees[i / w->node_bound], leaf));
}

GBM_INLINE int64_t *digit_weights(const Work *w, uint32_t copy, size_t leaf)
{
    return w->renewal.weights +
           (((size_t)copy * w->grower.outputs * w->node_bound + leaf) << w->renewal.digit_bits);
}

/* The index is a row. Counts the next digit of each residual that agrees with its leaf's digits so far. */
GBM_INLINE void step_count_residuals(const Work *w, size_t row, uint32_t copy)
{
    const Grower *grower = &w->grower;
    const Renewal *renewal = &w->renewal;
    for (uint32_t k = 0; k < grower->outputs; k++) {
        size_t at = k * w->page.pitch + row, leaf = (size_t)k * w->node_bound + w->page.nodes[at];
        double target = row_target(grower, &w->page, k, row);
        uint64_t key = key_of_float((float)((target - w->page.margins[at]) * renewal->factor));
        if (renewal->known_bits && key >> (32 - renewal->known_bits) != renewal->selections[leaf].prefix)
            continue;
        double weight = tree_gradient(grower, &w->page, k, row).h * grower->trees[k].h_scale.precise;
        if (weight == 0)
            continue;
        weight *= grower->loss.objective == OBJECTIVE_MAPE ? percentage_weight(target) : 1;
        uint32_t digit =
            (uint32_t)(key >> (32 - renewal->known_bits - renewal->digit_bits)) & ((1U << renewal->digit_bits) - 1);
        step_add(digit_weights(w, copy % renewal->copies, leaf) + digit, GBM_MAX((int64_t)weight, 1));
    }
}

/* The index is a digit of the first copy. */
GBM_INLINE void step_merge_digits(const Work *w, size_t i, uint32_t copy)
{
    int64_t sum = 0;
    for (uint32_t c = 0; c < w->renewal.copies; c++)
        sum += digit_weights(w, c, 0)[i];
    w->renewal.weights[i] = sum;
}

GBM_INLINE void step_select_digit(const Work *w, size_t i, uint32_t copy)
{
    const Grower *grower = &w->grower;
    const Renewal *renewal = &w->renewal;
    GrowNode *leaf = leaf_at(w, i);
    if (!leaf)
        return;
    const int64_t *weights = digit_weights(w, 0, i);
    uint32_t digits = 1U << renewal->digit_bits, digit = 0;
    Selection selection = renewal->selections[i];
    if (renewal->known_bits == 0) {
        int64_t total = 0;
        for (uint32_t d = 0; d < digits; d++)
            total += weights[d];
        /* A little less, so that 0.1 of ten equal weights is the first of them however the product rounds. */
        int64_t wanted = (int64_t)((double)total * grower->loss.quantiles[i / w->node_bound] * (1 - 0x1p-40));
        selection.prefix = 0;
        selection.remaining = total ? GBM_MAX(wanted, 1) : 0;
    }
    while (digit + 1 < digits && weights[digit] < selection.remaining)
        selection.remaining -= weights[digit++];
    selection.prefix = selection.prefix << renewal->digit_bits | digit;
    renewal->selections[i] = selection;
    if (renewal->known_bits + renewal->digit_bits < 32)
        return;
    double step = selection.remaining ? number_of_key(DOMAIN_FLOAT32, selection.prefix) / renewal->factor : 0;
    set_leaf(grower, leaf, GBM_CLAMP(step, leaf->lowest, leaf->highest) * grower->learning_rate);
}

/*
 * The index is an output. Renewed leaves know nothing of monotone constraints, so each constrained split is given
 * the point between its sides' mean values, and the leaves are held to their side of it.
 */
GBM_INLINE void step_restore_monotony(const Work *w, size_t output, uint32_t copy)
{
    const Grower *grower = &w->grower;
    GrowNode *nodes = tree_nodes(grower, (uint32_t)output);
    uint32_t count = tree_node_count(&grower->trees[output]);
    for (uint32_t n = count; n-- > 0;) {
        if (n == 1 || !nodes[n].first_child)
            continue;
        const GrowNode *a = &nodes[nodes[n].first_child], *b = a + 1;
        nodes[n].precise.h = a->precise.h + b->precise.h;
        nodes[n].value = (a->value * (double)a->precise.h + b->value * (double)b->precise.h) /
                         (double)GBM_MAX(nodes[n].precise.h, 1);
    }
    nodes[0].lowest = -INFINITY;
    nodes[0].highest = INFINITY;
    for (uint32_t n = 0; n < count; n += n ? 1 : 2) {
        GrowNode *node = &nodes[n], *children = &nodes[node->first_child];
        if (!node->first_child) {
            set_leaf(grower, node, GBM_CLAMP(node->value, node->lowest, node->highest));
            continue;
        }
        int32_t monotone = node->kind == NODE_LEAF ? 0 : grower->rules[node->feature].monotone;
        double middle = GBM_CLAMP((children[0].value + children[1].value) / 2, node->lowest, node->highest);
        for (uint32_t odd = 0; odd < 2; odd++)
            bound_child(node, &children[odd], odd != node->right_is_first ? monotone : -monotone, middle);
    }
}
