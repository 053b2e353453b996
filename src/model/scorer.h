/*
 * A model laid out for scoring. Leaves are integers at one scale, so their sum is the same in any order, and every
 * path on either device gives the same margin.
 */
#pragma once

#include "model/coder.h"

/* The first two are also whether missing values go right. */
enum { TEST_MISSING_LEFT, TEST_MISSING_RIGHT, TEST_BITSET, TEST_LIST };

/* A leaf leads to itself, so a walk can take its tree's depth in steps without looking for the end. */
typedef struct GPU_ALIGNED(16) ScoreNode {
    uint32_t feature;
    uint32_t rule; /* a threshold, or where the node's set lies in Scorer.sets, after its length */
    uint32_t left; /* the right child follows it */
    uint32_t test;
} ScoreNode;

typedef struct ScoreTree {
    uint32_t root, depth, output, has_sets;
} ScoreTree;

typedef struct Scorer {
    Coder coder; /* of the features that some tree uses */
    uint32_t output_count, tree_count, node_count, set_words;
    const ScoreTree *trees;
    const ScoreNode *nodes;
    const int64_t *leaves; /* by node */
    const uint32_t *sets;
    const uint32_t *model_features; /* each feature's number in the model; only on the host */
    double leaf_unit;
} Scorer;

GBM_INLINE bool list_has(const uint32_t *list, uint32_t count, uint32_t code)
{
    uint32_t low = 0;
    for (; count > 1; count -= count / 2)
        low += list[low + count / 2] <= code ? count / 2 : 0;
    return count && list[low] == code;
}

GBM_INLINE bool score_node_is_leaf(const Scorer *scorer, uint32_t at)
{
    return scorer->nodes[at].left == at;
}

/* One step down a tree that has no sets. Feature f's code is codes[f * stride]. */
GBM_INLINE uint32_t scorer_ordered_step(const ScoreNode *node, const uint32_t *codes, size_t stride)
{
    return node->left + code_is_above(codes[node->feature * stride], node->rule, node->test);
}

GBM_INLINE uint32_t scorer_step(const Scorer *scorer, uint32_t at, const uint32_t *codes, size_t stride)
{
    const ScoreNode node = scorer->nodes[at];
    uint32_t code = codes[node.feature * stride];
    if (node.test == TEST_LIST)
        return node.left + list_has(scorer->sets + node.rule, scorer->sets[node.rule - 1], code);
    /*
     * Both tests are made, since which one applies cannot be predicted. The sets begin with a word to read in
     * vain.
     */
    uint32_t is_set = 0 - (node.test >> 1), word = scorer->sets[(node.rule + code / 32) & is_set];
    return node.left + (((word >> code % 32 & is_set) | (code_is_above(code, node.rule, node.test) & ~is_set)) & 1);
}

/* Writes the codes of a row's sparse features over the zeros that stand for their absence. */
GBM_INLINE void scorer_code_entries(const Coder *coder, const RawRow *row, uint32_t *codes, size_t stride)
{
    for (uint32_t e = 0; e < row->entry_count; e++) {
        uint32_t f = coder_sparse_feature(coder, row->entries[e].id);
        if (f != NO_FEATURE)
            codes[f * stride] = coder_code(coder, &coder->features[f], row->entries[e].key);
    }
}

GBM_INLINE void scorer_code_row(const Coder *coder, const RawRow *row, uint32_t *codes, size_t stride)
{
    for (uint32_t f = 0; f < coder->feature_count; f++)
        codes[f * stride] = coder->features[f].is_sparse ? 0 : coder_dense_code(coder, &coder->features[f], row);
    scorer_code_entries(coder, row, codes, stride);
}

Scorer scorer_build(const Model *model);

/* Working memory for the two functions below. */
uint32_t *scorer_new_codes(const Scorer *scorer);

/* Each gives output_count sums of leaves per row. scorer_sum_rows takes up to CODER_BATCH rows. */
void scorer_sum_row(const Scorer *scorer, const RawRow *row, uint32_t *codes, int64_t *sums);
void scorer_sum_rows(const Scorer *scorer, const BlockHeader *block, Span rows, uint32_t *codes, int64_t *sums);

/* The parts of scorer_sum_rows, with codes [feature][CODER_BATCH]. The walk adds to all CODER_BATCH sums. */
void scorer_code_rows(const Coder *coder, const BlockHeader *block, Span rows, uint32_t *codes);
void scorer_walk_rows(const Scorer *scorer, const ScoreTree *tree, const uint32_t *codes, int64_t *sums);

/* What a row costs, for the planner and for the choice of device. */
double scorer_steps(const Scorer *scorer);

void scorer_margins(const Model *model, const Scorer *scorer, const int64_t *sums, double offset, double *margins);

/* Turns margins into values or probabilities, in place. */
void model_apply_link(const Model *model, double *outputs);
uint32_t model_likeliest_class(const Model *model, const double *probabilities);
