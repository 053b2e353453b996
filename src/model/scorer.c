/* Scoring on the CPU. One walk waits on a load at every step, so several run in step: rows, or a row's trees. */
#include "model/scorer.h"

#include <stdlib.h>

#define TREES_IN_STEP 8

uint32_t *scorer_new_codes(const Scorer *scorer)
{
    return GBM_NEW(uint32_t, (scorer->coder.feature_count + 1) * (size_t)CODER_BATCH);
}

void scorer_sum_row(const Scorer *scorer, const RawRow *row, uint32_t *codes, int64_t *sums)
{
    scorer_code_row(&scorer->coder, row, codes, 1);
    memset(sums, 0, scorer->output_count * sizeof *sums);
    for (uint32_t first = 0; first < scorer->tree_count; first += TREES_IN_STEP) {
        const ScoreTree *trees = scorer->trees + first;
        uint32_t count = GBM_MIN(TREES_IN_STEP, scorer->tree_count - first), at[TREES_IN_STEP], depth = 0,
                 has_sets = 0;
        for (uint32_t i = 0; i < TREES_IN_STEP; i++) {
            const ScoreTree *tree = &trees[i < count ? i : 0];
            at[i] = tree->root;
            depth = GBM_MAX(depth, tree->depth);
            has_sets |= tree->has_sets;
        }
        for (; depth > 0; depth--)
#pragma GCC unroll 8
            for (uint32_t i = 0; i < TREES_IN_STEP; i++)
                at[i] = has_sets ? scorer_step(scorer, at[i], codes, 1)
                                 : scorer_ordered_step(&scorer->nodes[at[i]], codes, 1);
        for (uint32_t i = 0; i < count; i++)
            sums[trees[i].output] += scorer->leaves[at[i]];
    }
}

void scorer_code_rows(const Coder *coder, const BlockHeader *block, Span rows, uint32_t *codes)
{
    for (size_t f = 0; f < coder->feature_count; f++)
        if (coder->features[f].is_sparse)
            memset(codes + f * CODER_BATCH, 0, CODER_BATCH * sizeof *codes);
        else
            coder_code_batch(coder, &coder->features[f], block, rows, codes + f * CODER_BATCH);
    for (uint32_t r = rows.begin; r < rows.end; r++) {
        RawRow row = block_row(block, r);
        scorer_code_entries(coder, &row, codes + (r - rows.begin), CODER_BATCH);
    }
}

GBM_INLINE void walk_rows(const Scorer scorer, const ScoreTree *tree, const uint32_t *codes, int64_t *sums,
                          bool has_sets)
{
    uint32_t at[CODER_BATCH];
    for (uint32_t i = 0; i < CODER_BATCH; i++)
        at[i] = tree->root;
    for (uint32_t depth = tree->depth; depth > 0; depth--)
#pragma GCC unroll 16
        for (uint32_t i = 0; i < CODER_BATCH; i++)
            at[i] = has_sets ? scorer_step(&scorer, at[i], codes + i, CODER_BATCH)
                             : scorer_ordered_step(&scorer.nodes[at[i]], codes + i, CODER_BATCH);
    for (uint32_t i = 0; i < CODER_BATCH; i++)
        sums[i] += scorer.leaves[at[i]];
}

void scorer_walk_rows(const Scorer *scorer, const ScoreTree *tree, const uint32_t *codes, int64_t *sums)
{
    if (tree->has_sets)
        walk_rows(*scorer, tree, codes, sums, true);
    else
        walk_rows(*scorer, tree, codes, sums, false);
}

void scorer_sum_rows(const Scorer *scorer, const BlockHeader *block, Span rows, uint32_t *codes, int64_t *sums)
{
    size_t count = rows.end - rows.begin;
    scorer_code_rows(&scorer->coder, block, rows, codes);
    memset(sums, 0, count * scorer->output_count * sizeof *sums);
    for (const ScoreTree *tree = scorer->trees; tree < scorer->trees + scorer->tree_count; tree++) {
        int64_t leaves[CODER_BATCH] = {};
        scorer_walk_rows(scorer, tree, codes, leaves);
        for (size_t i = 0; i < count; i++)
            sums[i * scorer->output_count + tree->output] += leaves[i];
    }
}

double scorer_steps(const Scorer *scorer)
{
    double steps = 0;
    for (uint32_t t = 0; t < scorer->tree_count; t++)
        steps += scorer->trees[t].depth;
    return steps;
}

void scorer_margins(const Model *model, const Scorer *scorer, const int64_t *sums, double offset, double *margins)
{
    for (uint32_t k = 0; k < model->output_count; k++)
        margins[k] = model->base[k] + (double)sums[k] * scorer->leaf_unit + offset;
}

static uint32_t position_of_largest(const double *values, uint32_t count)
{
    uint32_t best = 0;
    for (uint32_t k = 1; k < count; k++)
        if (values[k] > values[best])
            best = k;
    return best;
}

static int compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

void model_apply_link(const Model *model, double *outputs)
{
    if (model->link == LINK_SORTED && model->output_count > 1)
        qsort(outputs, model->output_count, sizeof *outputs, compare_doubles);
    if (model->link == LINK_IDENTITY || model->link == LINK_SORTED)
        return;
    bool is_exponential = model->link == LINK_SOFTMAX || model->link == LINK_EXP;
    double largest = model->link == LINK_SOFTMAX ? outputs[position_of_largest(outputs, model->output_count)] : 0;
    double total = 0, complement;
    for (uint32_t k = 0; k < model->output_count; k++) {
        outputs[k] = is_exponential ? exact_exp(outputs[k] - largest) : exact_sigmoid(outputs[k], &complement);
        total += outputs[k];
    }
    for (uint32_t k = 0; model->class_count && model->link != LINK_SIGMOID && k < model->output_count; k++)
        outputs[k] /= total;
}

uint32_t model_likeliest_class(const Model *model, const double *probabilities)
{
    return model->link == LINK_SIGMOID ? probabilities[0] > 0.5
                                       : position_of_largest(probabilities, model->output_count);
}
