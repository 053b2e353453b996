#include "model/dependence.h"

static double share_going_right(const Model *model, const TreeNode *node, const TreeNode *children,
                                uint32_t feature, uint32_t code)
{
    const Feature *split = &model->features[node->feature];
    if (node->feature == feature)
        return node_sends_right(node, code);
    if (split->derivation == DERIVED_STATISTIC && split->sources[0] == feature && split->sources[1] == feature)
        return node_sends_right(
            node, 1 + keys_at_most(split->keys, split->key_count, split->table[code < split->sizes[0] ? code : 0]));
    return child_share(children, 1);
}

void mean_margins(const Model *model, uint32_t feature, uint32_t code, double *margins)
{
    memcpy(margins, model->base, model->output_count * sizeof *margins);
    for (const Tree *tree = model->trees; tree < model->trees + model->tree_count; tree++) {
        double *shares = GBM_NEW(double, tree->node_count);
        shares[0] = tree->weight;
        for (uint32_t n = 0, left = 1; n < tree->node_count; n++)
            if (tree->nodes[n].kind == NODE_LEAF) {
                margins[tree->output] += shares[n] * tree->nodes[n].value;
            } else {
                shares[left + 1] =
                    shares[n] * share_going_right(model, &tree->nodes[n], tree->nodes + left, feature, code);
                shares[left] = shares[n] - shares[left + 1];
                left += 2;
            }
        gbm_free(shares);
    }
}
