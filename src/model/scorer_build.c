/* Lays a valid model out as a Scorer. */
#include <math.h>

#include "model/elementary.h"
#include "model/scorer.h"

#define MOST_SPELT_WORDS 256
#define MOST_SPELT_BYTES (16 * MIB)

/* Builds the coder of the features in use, and returns each feature's number in it. */
static uint32_t *code_used_features(const Model *model, Scorer *scorer)
{
    uint32_t all = tree_feature_count(model), *numbers = GBM_NEW(uint32_t, all);
    for (uint32_t t = 0; t < model->tree_count; t++)
        for (uint32_t n = 0; n < model->trees[t].node_count; n++)
            if (model->trees[t].nodes[n].kind != NODE_LEAF)
                numbers[model->trees[t].nodes[n].feature] = 1;
    for (uint32_t f = model->feature_count; f < all; f++)
        if (numbers[f])
            numbers[model->features[f].sources[0]] = numbers[model->features[f].sources[1]] = 1;

    Feature *used = GBM_NEW(Feature, all);
    uint32_t count = 0, *model_features = GBM_NEW(uint32_t, all);
    scorer->model_features = model_features;
    for (uint32_t f = 0; f < all; f++)
        if (numbers[f]) {
            used[count] = model->features[f];
            for (int i = 0; i < 2 && f >= model->feature_count; i++)
                used[count].sources[i] = numbers[used[count].sources[i]];
            model_features[count] = f;
            numbers[f] = count++;
        }
    scorer->coder = coder_build(model->columns, used, count);
    gbm_free(used);
    return numbers;
}

/* The finest power of two at which the largest possible sum of leaves fits in 62 bits. */
static double choose_leaf_unit(const Model *model)
{
    double reach = 0;
    for (uint32_t t = 0; t < model->tree_count; t++) {
        const Tree *tree = &model->trees[t];
        double largest = 0;
        for (uint32_t n = 0; n < tree->node_count; n++)
            if (tree->nodes[n].kind == NODE_LEAF)
                largest = fmax(largest, fabs(tree->nodes[n].value * tree->weight));
        reach += largest;
    }
    return power_of_two(GBM_MAX(exponent_of(reach) - 61, -1022));
}

/* A bit is much faster to test than a list is to search, so lists are spelt out while the sets are small. */
static void add_set(ByteBuffer *sets, const TreeNode *node, uint32_t categories, ScoreNode *scored)
{
    size_t words = categories / 32 + 1;
    *BUFFER_PUSH(sets, uint32_t) = node->rule;
    scored->rule = (uint32_t)BUFFER_COUNT(sets, uint32_t);
    if (node->kind == NODE_BITSET || words > MOST_SPELT_WORDS || sets->size > MOST_SPELT_BYTES) {
        buffer_append(sets, node->set, node->rule * sizeof(uint32_t));
        return;
    }
    uint32_t *bits = memset(buffer_extend(sets, words * sizeof *bits), 0, words * sizeof *bits);
    for (uint32_t i = 0; i < node->rule; i++)
        bits[node->set[i] / 32] |= 1U << node->set[i] % 32;
    scored->test = TEST_BITSET;
}

Scorer scorer_build(const Model *model)
{
    Scorer scorer = {
        .output_count = model->output_count, .tree_count = model->tree_count, .leaf_unit = choose_leaf_unit(model)};
    uint32_t *feature_numbers = code_used_features(model, &scorer);
    for (uint32_t t = 0; t < model->tree_count; t++)
        scorer.node_count += model->trees[t].node_count;

    ScoreTree *trees = GBM_NEW(ScoreTree, model->tree_count);
    ScoreNode *nodes = GBM_NEW(ScoreNode, scorer.node_count);
    int64_t *leaves = GBM_NEW(int64_t, scorer.node_count);
    ByteBuffer sets = {};
    *BUFFER_PUSH(&sets, uint32_t) = 0;
    uint32_t at = 0;
    for (uint32_t t = 0; t < model->tree_count; t++) {
        const Tree *tree = &model->trees[t];
        uint32_t next_child = at + 1, level_end = at + 1;
        trees[t] = (ScoreTree){.root = at, .output = tree->output};
        for (const TreeNode *node = tree->nodes; node < tree->nodes + tree->node_count; node++, at++) {
            if (at == level_end) {
                level_end = next_child;
                trees[t].depth++;
            }
            if (node->kind == NODE_LEAF) {
                nodes[at] = (ScoreNode){.rule = UINT32_MAX, .left = at};
                leaves[at] = llround(node->value * tree->weight / scorer.leaf_unit);
                continue;
            }
            nodes[at] =
                (ScoreNode){feature_numbers[node->feature], node->rule, next_child, node->kind - NODE_MISSING_LEFT};
            next_child += 2;
            if (node_has_set(node)) {
                add_set(&sets, node, model->features[node->feature].key_count, &nodes[at]);
                trees[t].has_sets = true;
            }
        }
    }
    gbm_free(feature_numbers);
    scorer.trees = trees;
    scorer.nodes = nodes;
    scorer.leaves = leaves;
    scorer.sets = BUFFER_ITEMS(&sets, uint32_t);
    scorer.set_words = (uint32_t)BUFFER_COUNT(&sets, uint32_t);
    return scorer;
}
