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

/*
 * Adds one pass to a row's contributions. They go by output and then by the scorer's feature, `spacing` apart, so
 * that the rows of a warp add to neighbouring words.
 */
GBM_INLINE void shap_pass(const Scorer *scorer, const Explainer *explainer, ShapPass pass, const uint32_t *codes,
                          size_t stride, int64_t *contributions, size_t spacing)
{
    double products[MAX_TREE_DEPTH + 1][SHAP_POINTS], left_sums[MAX_TREE_DEPTH + 1][SHAP_POINTS];
    uint32_t path[MAX_TREE_DEPTH + 1];
    uint8_t states[MAX_TREE_DEPTH + 1];
    states[0] = EDGE_FOLLOWED;
    for (int p = 0; p < SHAP_POINTS; p++)
        products[0][p] = 1.0 / SHAP_UNITS;
    contributions += (size_t)pass.output * scorer->coder.feature_count * spacing;

    for (uint32_t e = pass.edges.begin; e < pass.edges.end; e++) {
        const ShapEdge *edge = &explainer->edges[e];
        uint32_t depth = edge->depth, followed = states[edge->earlier] == EDGE_FOLLOWED;
        uint32_t state = followed + (followed & (scorer_step(scorer, edge->parent, codes, stride) == edge->child));
        states[depth] = (uint8_t)state;
        path[depth] = e;
        for (int p = 0; p < SHAP_POINTS; p++)
            products[depth][p] = products[depth - 1][p] * edge->ratios[state][p];
        if (!edge->is_leaf)
            continue;

        double sums[SHAP_POINTS], leaf = (double)scorer->leaves[edge->child];
        for (int p = 0; p < SHAP_POINTS; p++)
            sums[p] = products[depth][p] * leaf;
        for (; depth > 0; depth--) {
            edge = &explainer->edges[path[depth]];
            const double *weights = edge->weights[states[depth]];
            int64_t share = (int64_t)((sums[0] * weights[0] + sums[2] * weights[2]) +
                                      (sums[1] * weights[1] + sums[3] * weights[3]));
#ifdef __CUDA_ARCH__
            if (share)
                atomicAdd((unsigned long long *)contributions + edge->feature * spacing, (unsigned long long)share);
#else
            contributions[edge->feature * spacing] += share;
#endif
            if (!edge->is_right)
                break;
            for (int p = 0; p < SHAP_POINTS; p++)
                sums[p] += left_sums[depth][p];
        }
        for (int p = 0; p < SHAP_POINTS; p++)
            left_sums[depth][p] = sums[p];
    }
}

Explainer explainer_build(const Model *model, const Scorer *scorer);

/* Each output's margin when no feature is known. */
double *shap_bases(const Model *model, const Scorer *scorer);

/* On the CPU, for rows whose codes lie [feature][row] with this stride. It adds to the contributions. */
void shap_rows(const Scorer *scorer, const Explainer *explainer, const uint32_t *codes, size_t stride, size_t rows,
               int64_t *contributions, size_t spacing);
