#include "model/shap.h"

#include <math.h>

#define MOST_POINTS (MAX_TREE_DEPTH / 2)

/* Gauss-Legendre points and weights on [0, 1]. */
typedef struct Rule {
    double points[MOST_POINTS], weights[MOST_POINTS];
} Rule;

/* The Legendre polynomial of this degree at x, and its slope. */
static double legendre(int degree, double x, double *slope)
{
    double value = 1, before = 0;
    for (int n = 1; n <= degree; n++) {
        double next = ((2 * n - 1) * x * value - (n - 1) * before) / n;
        before = value;
        value = next;
    }
    *slope = degree * (x * value - before) / (x * x - 1);
    return value;
}

/* The guess is a cosine by its series, since the C library's may differ between machines. */
static Rule gauss_rule(int count)
{
    Rule rule = {};
    for (int i = 0; i < count; i++) {
        double angle = M_PI * (i + 0.75) / (count + 0.5), x = 0, slope = 1;
        for (int n = 24; n > 0; n -= 2)
            x = -(1 + x) * angle * angle / (n * (n - 1));
        x += 1;
        for (int step = 0; step < 8; step++) {
            double value = legendre(count, x, &slope);
            x -= value / slope;
        }
        rule.points[i] = (1 - x) / 2;
        rule.weights[i] = 1 / ((1 - x * x) * slope * slope);
    }
    return rule;
}

typedef struct Lister {
    const Scorer *scorer;
    const Tree *tree;
    uint32_t root;
    const double *points, *weights; /* NULL while only counting */
    uint32_t features[MAX_TREE_DEPTH + 1];
    double shares[MAX_TREE_DEPTH + 1]; /* of the rows that follow every split so far on that depth's feature */
    uint32_t most_features;
    ShapEdge *next;
} Lister;

static void fill_edge(ShapEdge *edge, const Lister *lister, double share)
{
    double before = lister->shares[edge->earlier], after = before * share;
    for (int p = 0; p < SHAP_POINTS; p++) {
        double t = lister->points[p], factor_before = before * (1 - t) + t, factor = after * (1 - t) + t;
        double credited = (1 - before) / factor_before;
        edge->ratios[EDGE_STRAYED][p] = share;
        edge->ratios[EDGE_STRAYS][p] = after * (1 - t) / factor_before;
        edge->ratios[EDGE_FOLLOWED][p] = factor / factor_before;
        edge->weights[EDGE_STRAYED][p] = 0;
        edge->weights[EDGE_STRAYS][p] = lister->weights[p] * (-1 / (1 - t) - credited);
        edge->weights[EDGE_FOLLOWED][p] = lister->weights[p] * ((1 - after) / factor - credited);
    }
}

static void list_edges(Lister *lister, uint32_t at, uint8_t depth, uint32_t distinct)
{
    const ScoreNode *node = &lister->scorer->nodes[at];
    if (score_node_is_leaf(lister->scorer, at))
        return;
    /* What is derived from one column is that column's doing. A pair stands for itself. */
    const FeatureCoder *coder = &lister->scorer->coder.features[node->feature];
    uint32_t feature =
        coder->derivation && coder->sources[0] == coder->sources[1] ? coder->sources[0] : node->feature;
    uint8_t earlier = depth - 1;
    while (earlier && lister->features[earlier] != feature)
        earlier--;
    distinct += !earlier;
    lister->most_features = GBM_MAX(lister->most_features, distinct);
    lister->features[depth] = feature;
    for (uint8_t side = 0; side < 2; side++) {
        double share = child_share(lister->tree->nodes + (node->left - lister->root), side);
        if (lister->points) {
            *lister->next = (ShapEdge){at,
                                       node->left + side,
                                       feature,
                                       depth,
                                       earlier,
                                       side,
                                       score_node_is_leaf(lister->scorer, node->left + side)};
            fill_edge(lister->next++, lister, share);
        }
        lister->shares[depth] = lister->shares[earlier] * share;
        list_edges(lister, node->left + side, depth + 1, distinct);
    }
}

Explainer explainer_build(const Model *model, const Scorer *scorer)
{
    uint32_t *pass_counts = GBM_NEW(uint32_t, model->tree_count);
    size_t pass_count = 0, edge_count = 0;
    for (uint32_t t = 0; t < model->tree_count; t++) {
        Lister lister = {scorer, &model->trees[t], scorer->trees[t].root, .shares = {1}};
        list_edges(&lister, lister.root, 1, 0);
        pass_counts[t] = (uint32_t)divide_up(lister.most_features, (size_t)2 * SHAP_POINTS);
        pass_count += pass_counts[t];
        edge_count += (size_t)pass_counts[t] * (model->trees[t].node_count - 1);
    }
    if (edge_count > MAX_EXPLAINED_EDGES)
        gbm_fail(SQLSTATE_PROGRAM_LIMIT, "Train with fewer or shallower trees.",
                 "the model is too large to explain: that takes %zu steps a row, and the limit is %d", edge_count,
                 MAX_EXPLAINED_EDGES);

    Rule rules[MOST_POINTS / SHAP_POINTS];
    for (int passes = 1; passes <= MOST_POINTS / SHAP_POINTS; passes++)
        rules[passes - 1] = gauss_rule(passes * SHAP_POINTS);
    ShapEdge *edges = GBM_NEW(ShapEdge, edge_count), *next = edges;
    ShapPass *passes = GBM_NEW(ShapPass, pass_count), *pass = passes;
    for (uint32_t t = 0; t < model->tree_count; t++)
        for (size_t first = 0; first < (size_t)pass_counts[t] * SHAP_POINTS; first += SHAP_POINTS) {
            const Rule *rule = &rules[pass_counts[t] - 1];
            Lister lister = {
                scorer,        &model->trees[t], scorer->trees[t].root, rule->points + first, rule->weights + first,
                .shares = {1}, .next = next};
            list_edges(&lister, lister.root, 1, 0);
            *pass++ =
                (ShapPass){{(uint32_t)(next - edges), (uint32_t)(lister.next - edges)}, model->trees[t].output};
            next = lister.next;
        }
    gbm_free(pass_counts);
    return (Explainer){(uint32_t)pass_count, (uint32_t)edge_count, passes, edges};
}

static double mean_below(const Scorer *scorer, const Tree *tree, uint32_t root, uint32_t at)
{
    if (score_node_is_leaf(scorer, at))
        return (double)scorer->leaves[at] * scorer->leaf_unit;
    uint32_t left = scorer->nodes[at].left;
    return child_share(tree->nodes + (left - root), 0) * mean_below(scorer, tree, root, left) +
           child_share(tree->nodes + (left - root), 1) * mean_below(scorer, tree, root, left + 1);
}

double *shap_bases(const Model *model, const Scorer *scorer)
{
    double *bases = memcpy(GBM_NEW(double, model->output_count), model->base, model->output_count * sizeof(double));
    for (uint32_t t = 0; t < model->tree_count; t++)
        bases[model->trees[t].output] +=
            mean_below(scorer, &model->trees[t], scorer->trees[t].root, scorer->trees[t].root);
    return bases;
}

GBM_VECTORIZED void shap_rows(const Scorer *scorer, const Explainer *explainer, const uint32_t *codes,
                              size_t stride, size_t rows, int64_t *contributions, size_t spacing)
{
    const Scorer own_scorer = *scorer;
    const Explainer own_explainer = *explainer;
    for (uint32_t p = 0; p < explainer->pass_count; p++)
        if (rows == SHAP_ROWS) /* with a constant, the loops unroll */
            shap_pass(&own_scorer, &own_explainer, explainer->passes[p], codes, stride, SHAP_ROWS, contributions,
                      spacing);
        else
            shap_pass(&own_scorer, &own_explainer, explainer->passes[p], codes, stride, rows, contributions,
                      spacing);
}
