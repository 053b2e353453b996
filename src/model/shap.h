/*
 * Exact TreeSHAP by quadrature. Let each feature be present with chance t. A leaf is then reached with a chance
 * that is a product of one factor per feature on its path, and a feature's Shapley value is the integral over t of
 * what its presence adds. That is a polynomial, so Gauss's rule with half as many points as a path has features is
 * exact. One pass over a tree carries the products down and the leaves' sums back up, for SHAP_POINTS points at
 * once.
 */
#pragma once

#include "model/bounds.h"
#include "model/scorer.h"

#define SHAP_POINTS 4

/* Whether the row agrees with every split on this edge's feature: not before it, up to it, or through it. */
enum { EDGE_STRAYED, EDGE_STRAYS, EDGE_FOLLOWED, EDGE_STATES };

/* The way from a split to one child. A pass lists a tree's edges depth first, left before right. */
typedef struct ShapEdge {
    uint32_t parent, child; /* in the scorer */
    uint32_t feature;
    uint8_t depth, earlier; /* the depth of the last edge above it on the same feature, or 0 */
    uint8_t is_right, is_leaf;
    double ratios[EDGE_STATES][SHAP_POINTS];  /* what it does to the product */
    double weights[EDGE_STATES][SHAP_POINTS]; /* how much of the sum below it is its feature's */
} ShapEdge;

typedef struct ShapPass {
    Span edges;
    uint32_t output;
} ShapPass;

typedef struct Explainer {
    uint32_t pass_count, edge_count;
    const ShapPass *passes;
    const ShapEdge *edges;
} Explainer;

/* Contributions are integers too, in so many of the leaves' units, since a part may exceed the whole. */
#define SHAP_UNITS 16

/* On the CPU, rows go through a tree together, so that they share its unpredictable branches. */
#ifdef __CUDA_ARCH__
#define SHAP_ROWS 1
#else
#define SHAP_ROWS CODER_BATCH
#endif

/* What the way from the root has left at one depth. */
typedef struct ShapLevel {
    double products[SHAP_ROWS][SHAP_POINTS], left_sums[SHAP_ROWS][SHAP_POINTS];
    uint32_t edge;
    uint8_t states[SHAP_ROWS];
} ShapLevel;

GBM_INLINE void shap_descend(const Scorer *scorer, const ShapEdge *__restrict__ edge, const uint32_t *codes,
                             size_t stride, size_t rows, ShapLevel *levels)
{
    const ScoreNode split = scorer->nodes[edge->parent];
    const uint8_t *earlier = levels[edge->earlier].states;
    ShapLevel *__restrict__ level = &levels[edge->depth];
    const ShapLevel *above = &levels[edge->depth - 1];
    for (size_t r = 0; r < rows; r++) {
        uint32_t taken = split.test < TEST_BITSET ? scorer_ordered_step(&split, codes + r, stride)
                                                  : scorer_step(scorer, edge->parent, codes + r, stride);
        uint32_t followed = earlier[r] == EDGE_FOLLOWED, state = followed + (followed & (taken == edge->child));
        double products[SHAP_POINTS];
        for (int p = 0; p < SHAP_POINTS; p++)
            products[p] = above->products[r][p] * edge->ratios[state][p];
        for (int p = 0; p < SHAP_POINTS; p++)
            level->products[r][p] = products[p];
        level->states[r] = (uint8_t)state;
    }
}

GBM_INLINE void shap_credit(const ShapEdge *edge, uint32_t state, const double *sums, int64_t *contribution)
{
    double parts[SHAP_POINTS];
    for (int p = 0; p < SHAP_POINTS; p++)
        parts[p] = sums[p] * edge->weights[state][p];
    int64_t share = (int64_t)((parts[0] + parts[2]) + (parts[1] + parts[3]));
#ifdef __CUDA_ARCH__
    if (share)
        atomicAdd((unsigned long long *)contribution, (unsigned long long)share);
#else
    *contribution += share;
#endif
}

/*
 * Adds one pass to the contributions of up to SHAP_ROWS rows. A row's go by output and then by the scorer's
 * feature, `spacing` apart, so that neighbouring rows add to neighbouring words.
 */
GBM_INLINE void shap_pass(const Scorer *scorer, const Explainer *explainer, ShapPass pass, const uint32_t *codes,
                          size_t stride, size_t rows, int64_t *contributions, size_t spacing)
{
    ShapLevel levels[MAX_TREE_DEPTH + 1];
    for (size_t r = 0; r < rows; r++) {
        levels[0].states[r] = EDGE_FOLLOWED;
        for (int p = 0; p < SHAP_POINTS; p++)
            levels[0].products[r][p] = 1.0 / SHAP_UNITS;
    }
    contributions += (size_t)pass.output * scorer->coder.feature_count * spacing;

    for (uint32_t e = pass.edges.begin; e < pass.edges.end; e++) {
        const ShapEdge *edge = &explainer->edges[e];
        uint32_t depth = edge->depth;
        levels[depth].edge = e;
        shap_descend(scorer, edge, codes, stride, rows, levels);
        if (!edge->is_leaf)
            continue;

        double sums[SHAP_ROWS][SHAP_POINTS], leaf = (double)scorer->leaves[edge->child];
        for (size_t r = 0; r < rows; r++)
            for (int p = 0; p < SHAP_POINTS; p++)
                sums[r][p] = levels[depth].products[r][p] * leaf;
        for (; depth > 0; depth--) {
            edge = &explainer->edges[levels[depth].edge];
            int64_t *own = contributions + edge->feature * spacing;
            for (size_t r = 0; r < rows; r++)
                shap_credit(edge, levels[depth].states[r], sums[r], own + r);
            if (!edge->is_right)
                break;
            for (size_t r = 0; r < rows; r++)
                for (int p = 0; p < SHAP_POINTS; p++)
                    sums[r][p] += levels[depth].left_sums[r][p];
        }
        for (size_t r = 0; r < rows; r++)
            for (int p = 0; p < SHAP_POINTS; p++)
                levels[depth].left_sums[r][p] = sums[r][p];
    }
}

Explainer explainer_build(const Model *model, const Scorer *scorer);

/* Each output's margin when no feature is known. */
double *shap_bases(const Model *model, const Scorer *scorer);

/*
 * On the CPU, for up to SHAP_ROWS rows whose codes lie [feature][row] with this stride. It adds to the
 * contributions.
 */
void shap_rows(const Scorer *scorer, const Explainer *explainer, const uint32_t *codes, size_t stride, size_t rows,
               int64_t *contributions, size_t spacing);
