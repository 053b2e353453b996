/* Joins a continued model and its new rounds, whose cuts and categories differ. */
#include "boost/initial.h"

#include <stdlib.h>

/* A feature of either model, and where to note its number in the merged one. */
typedef struct Origin {
    const Feature *feature;
    uint32_t *number;
    bool is_later;
} Origin;

static int compare_features(const Feature *x, const Feature *y)
{
    uint64_t a = (uint64_t)x->column << 32 | x->element, b = (uint64_t)y->column << 32 | y->element;
    return a != b ? (a > b) - (a < b) : (x->sparse_id > y->sparse_id) - (x->sparse_id < y->sparse_id);
}

static int compare_origins(const void *a, const void *b)
{
    const Origin *x = a, *y = b;
    int order = compare_features(x->feature, y->feature);
    return order ? order : x->is_later - y->is_later;
}

static int compare_keys(const void *a, const void *b)
{
    return (*(const Key *)a > *(const Key *)b) - (*(const Key *)a < *(const Key *)b);
}

/* Adds the keys that `merged` lacks. New categories go last, so the earlier ones keep their codes. */
static void merge_keys(const Column *columns, Feature *merged, const Feature *later)
{
    const Feature earlier = *merged;
    merged->profile = later->profile;
    Coder known = coder_build(columns, &earlier, 1);
    merged->keys = GBM_NEW(Key, earlier.key_count + later->key_count);
    memcpy(merged->keys, earlier.keys, earlier.key_count * sizeof(Key));
    if (earlier.levels)
        merged->levels = memcpy(GBM_NEW(char *, earlier.key_count + later->key_count), earlier.levels,
                                earlier.key_count * sizeof(char *));
    for (uint32_t i = 0; i < later->key_count; i++) {
        uint32_t rank = keys_at_most(known.keys, earlier.key_count, later->keys[i]);
        if (rank && known.keys[rank - 1] == later->keys[i])
            continue;
        if (earlier.levels)
            merged->levels[merged->key_count] = later->levels[i];
        merged->keys[merged->key_count++] = later->keys[i];
    }
    if (!earlier.levels)
        qsort(merged->keys, merged->key_count, sizeof(Key), compare_keys);
}

static void move_split(TreeNode *node, const Feature *from, const Coder *coder, uint32_t number, bool is_earlier)
{
    const FeatureCoder *to = &coder->features[number];
    node->feature = number;
    if (!node_has_set(node)) {
        node->rule = node->rule ? coder_code(coder, to, from->keys[node->rule - 1]) - 1 : 0;
        return;
    }
    uint32_t *bits = GBM_NEW(uint32_t, to->key_count / 32 + 1), *old = node->set;
    ByteBuffer positions = node_categories(node, from->key_count);
    /* A category that a tree has not seen goes on going with the missing values, or with all other codes. */
    bool takes_unseen = is_earlier && node_sends_right(node, to->unseen_code);
    for (uint32_t code = 0; takes_unseen && code <= to->key_count; code++)
        bits[code / 32] |= (uint32_t)(code > from->key_count) << code % 32;
    bits[0] |= node_sends_right(node, 0);
    for (size_t i = 0; i < BUFFER_COUNT(&positions, uint32_t); i++) {
        uint32_t code = coder_code(coder, to, from->keys[BUFFER_ITEMS(&positions, uint32_t)[i]]);
        bits[code / 32] |= 1U << code % 32;
    }
    buffer_release(&positions);
    node_take_set(node, bits, to->key_count);
    gbm_free(bits);
    gbm_free(old);
}

void model_prepend(Model *model, Model *earlier)
{
    Model *both[2] = {earlier, model};
    uint32_t *numbers[2], count = 0, merged_count = 0;
    Origin *origins = GBM_NEW(Origin, earlier->feature_count + model->feature_count);
    for (int m = 0; m < 2; m++) {
        numbers[m] = GBM_NEW(uint32_t, tree_feature_count(both[m]));
        for (uint32_t f = 0; f < both[m]->feature_count; f++)
            origins[count++] = (Origin){&both[m]->features[f], &numbers[m][f], m};
    }
    qsort(origins, count, sizeof *origins, compare_origins);
    Feature *merged = GBM_NEW(Feature, count + earlier->derived_count);
    for (const Origin *origin = origins; origin < origins + count; origin++) {
        if (merged_count && compare_features(&merged[merged_count - 1], origin->feature) == 0)
            merge_keys(model->columns, &merged[merged_count - 1], origin->feature);
        else
            merged[merged_count++] = *origin->feature;
        *origin->number = merged_count - 1;
    }

    for (uint32_t d = 0; d < earlier->derived_count; d++) {
        Feature *feature = &merged[numbers[0][earlier->feature_count + d] = merged_count + d];
        *feature = earlier->features[earlier->feature_count + d];
        for (int i = 0; i < 2; i++)
            feature->sources[i] = numbers[0][feature->sources[i]];
    }

    Coder coder = coder_build(model->columns, merged, merged_count + earlier->derived_count);
    ByteBuffer trees = {};
    for (int m = 0; m < 2; m++) {
        for (const Tree *tree = both[m]->trees; tree < both[m]->trees + both[m]->tree_count; tree++)
            for (TreeNode *node = tree->nodes; node < tree->nodes + tree->node_count; node++)
                if (node->kind != NODE_LEAF)
                    move_split(node, &both[m]->features[node->feature], &coder, numbers[m][node->feature], m == 0);
        buffer_append(&trees, both[m]->trees, both[m]->tree_count * sizeof(Tree));
    }
    model->features = merged;
    model->feature_count = merged_count;
    model->derived_count = earlier->derived_count;
    model->trees = BUFFER_ITEMS(&trees, Tree);
    model->tree_count += earlier->tree_count;
    model->base = earlier->base;
}
