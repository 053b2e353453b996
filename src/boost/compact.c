#include "boost/compact.h"

typedef struct Renumbering {
    uint32_t number; /* first whether the feature is used, then its new number */
    uint32_t *rules; /* likewise for each threshold */
} Renumbering;

static void visit_splits(Model *model, Renumbering *features,
                         void (*visit)(const Model *, TreeNode *, Renumbering *))
{
    for (const Tree *tree = model->trees; tree < model->trees + model->tree_count; tree++)
        for (TreeNode *node = tree->nodes; node < tree->nodes + tree->node_count; node++)
            if (node->kind != NODE_LEAF)
                visit(model, node, &features[node->feature]);
}

static void mark_split(const Model *model, TreeNode *node, Renumbering *feature)
{
    feature->number = 1;
    if (node_has_set(node) || node->rule == 0)
        return;
    if (!feature->rules)
        feature->rules = GBM_NEW(uint32_t, model->features[node->feature].key_count + 1);
    feature->rules[node->rule] = 1;
}

static void renumber_split(const Model *model, TreeNode *node, Renumbering *feature)
{
    node->feature = feature->number;
    if (!node_has_set(node) && node->rule > 0)
        node->rule = feature->rules[node->rule];
}

/* Threshold t parts the codes at keys[t - 1]. */
static void keep_used_cuts(Feature *feature, uint32_t *rules)
{
    uint32_t kept = 0;
    for (uint32_t t = 1; rules && t <= feature->key_count; t++)
        if (rules[t]) {
            feature->keys[kept++] = feature->keys[t - 1];
            rules[t] = kept;
        }
    feature->key_count = kept;
}

void model_compact(Model *model)
{
    uint32_t *column_numbers = GBM_NEW(uint32_t, model->column_count), column_count = 0, feature_count = 0;
    Column *columns = GBM_NEW(Column, model->column_count);
    for (uint32_t c = 0; c < model->column_count; c++)
        if (model->columns[c].role < ROLE_CANDIDATE) {
            columns[column_count] = model->columns[c];
            column_numbers[c] = column_count++;
        }
    model->columns = columns;
    model->column_count = column_count;

    Renumbering *features = GBM_NEW(Renumbering, tree_feature_count(model));
    uint32_t derived_count = 0;
    visit_splits(model, features, mark_split);
    for (uint32_t f = 0; f < tree_feature_count(model); f++) {
        Feature feature = model->features[f];
        feature.column = column_numbers[feature.column];
        if ((column_is_sparse(&columns[feature.column]) || feature.derivation) && !features[f].number)
            continue;
        if (!feature_is_categorical(model, &feature))
            keep_used_cuts(&feature, features[f].rules);
        for (int i = 0; i < 2 && feature.derivation; i++)
            feature.sources[i] = features[feature.sources[i]].number;
        derived_count += feature.derivation != NOT_DERIVED;
        model->features[feature_count] = feature;
        features[f].number = feature_count++;
    }
    model->feature_count = feature_count - derived_count;
    model->derived_count = derived_count;
    visit_splits(model, features, renumber_split);
}
