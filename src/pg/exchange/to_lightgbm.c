/* LightGBM's text format. It numbers splits and leaves apart, and a set names the categories that go left. */
#include "pg/exchange/exported.h"

#include <math.h>

#include "miscadmin.h"

enum { IS_CATEGORICAL = 1, DEFAULT_IS_LEFT = 2, NAN_IS_MISSING = 8 };

/* Its explanations go by whole counts of rows, which stand in for the covers. */
#define ROOT_COUNT 1e9

typedef enum Field {
    FEATURES,
    GAINS,
    THRESHOLDS,
    TYPES,
    LEFTS,
    RIGHTS,
    SPLIT_COUNTS,
    SPLIT_WEIGHTS,
    SPLIT_VALUES,
    LEAF_VALUES,
    LEAF_WEIGHTS,
    LEAF_COUNTS,
    SET_BOUNDS,
    SET_WORDS,
    FIELDS
} Field;

typedef struct TreeText {
    StringInfoData lines[FIELDS];
    uint32 sets, words;
} TreeText;

static void put(TreeText *text, Field field, double value)
{
    StringInfo line = &text->lines[field];
    if (line->len)
        appendStringInfoChar(line, ' ');
    if (value == floor(value) && fabs(value) < 1e15)
        appendStringInfo(line, "%.0f", value);
    else
        append_number(line, value);
}

/* Missing values go to its right, so the set is of the categories that do not go with them. */
static void put_set(TreeText *text, const PlainNode *node, uint32 categories)
{
    uint32 count = categories / 32 + 1, *words = GBM_NEW(uint32, count);
    for (uint32 i = 0; i < node->category_count; i++)
        words[node->categories[i] / 32] |= 1U << node->categories[i] % 32;
    for (uint32 w = 0; w < count; w++)
        put(text, SET_WORDS, node->missing_goes_right ? ~words[w] : words[w]);
    put(text, THRESHOLDS, text->sets++);
    put(text, SET_BOUNDS, text->words += count);
    pfree(words);
}

static void put_split(TreeText *text, const Model *model, const PlainNode *node, const int32 *numbers)
{
    bool changes_sides = node->has_set && !node->missing_goes_right;
    put(text, FEATURES, node->feature);
    put(text, GAINS, node->value);
    if (node->has_set)
        put_set(text, node, model->features[node->feature].key_count);
    else
        put(text, THRESHOLDS, node->threshold == 0 ? -ZERO_BAND : nextafter(node->threshold, -INFINITY));
    put(text, TYPES,
        NAN_IS_MISSING | (node->has_set              ? IS_CATEGORICAL
                          : node->missing_goes_right ? 0
                                                     : DEFAULT_IS_LEFT));
    put(text, LEFTS, numbers[node->left + changes_sides]);
    put(text, RIGHTS, numbers[node->left + !changes_sides]);
    put(text, SPLIT_VALUES, 0);
}

static void write_tree(Exported *exported, uint32 number, TreeText *text)
{
    static const char *const KEYS[FIELDS] = {"split_feature",  "split_gain",   "threshold",      "decision_type",
                                             "left_child",     "right_child",  "internal_count", "internal_weight",
                                             "internal_value", "leaf_value",   "leaf_weight",    "leaf_count",
                                             "cat_boundaries", "cat_threshold"};
    const PlainTree *tree = &exported->trees[number];
    int32 *numbers = GBM_NEW(int32, tree->node_count), splits = 0, leaves = 0;
    for (uint32 n = 0; n < tree->node_count; n++)
        numbers[n] = tree->nodes[n].left ? splits++ : ~leaves++;
    for (Field field = 0; field < FIELDS; field++)
        resetStringInfo(&text->lines[field]);
    text->sets = text->words = 0;
    put(text, SET_BOUNDS, 0);
    for (const PlainNode *node = tree->nodes; node < tree->nodes + tree->node_count; node++) {
        if (node->left)
            put_split(text, exported->model, node, numbers);
        else
            put(text, LEAF_VALUES, node->value);
        put(text, node->left ? SPLIT_WEIGHTS : LEAF_WEIGHTS, node->cover);
        put(text, node->left ? SPLIT_COUNTS : LEAF_COUNTS,
            fmin(fmax(round(ROOT_COUNT * node->cover / tree->nodes->cover), 1), ROOT_COUNT));
    }
    appendStringInfo(&exported->file, "Tree=%u\nnum_leaves=%d\nnum_cat=%u\n", number, leaves, text->sets);
    for (Field field = 0; field < (text->sets ? FIELDS : SET_BOUNDS); field++)
        appendStringInfo(&exported->file, "%s=%s\n", KEYS[field], text->lines[field].data);
    appendStringInfoString(&exported->file, "is_linear=0\nshrinkage=1\n\n\n");
    pfree(numbers);
}

static const char *objective_line(const Exported *exported)
{
    const Model *model = exported->model;
    uint32 outputs = model->output_count;
    if (model->link == LINK_SHARED_SIGMOID || (model->link == LINK_EXP && outputs > 1))
        refuse_export(exported, "it has no objective that gives these outputs", "Export to onnx.");
    if (model->link == LINK_SOFTMAX)
        return psprintf("objective=multiclass num_class:%u\n", outputs);
    if (model->link == LINK_SIGMOID)
        return outputs > 1 ? psprintf("objective=multiclassova num_class:%u sigmoid:1\n", outputs)
                           : "objective=binary sigmoid:1\n";
    return model->link == LINK_EXP ? "objective=poisson\n" : outputs == 1 ? "objective=regression\n" : "";
}

void write_lightgbm(Exported *exported)
{
    const Model *model = exported->model;
    StringInfo file = &exported->file;
    appendStringInfo(file,
                     "tree\nversion=v4\nnum_class=%u\nnum_tree_per_iteration=%u\nlabel_index=0\nmax_feature_idx=%"
                     "u\n%sfeature_names=",
                     model->output_count, model->output_count, exported->feature_count - 1,
                     objective_line(exported));
    for (uint32 f = 0; f < exported->feature_count; f++) {
        for (char *at = exported->names[f]; *at; at++)
            *at = (char)((uint8)*at <= ' ' || strchr("\",:[]{}=", *at) ? '_' : *at);
        appendStringInfo(file, f ? " %s" : "%s", exported->names[f]);
    }
    for (uint32 f = 0; f < exported->feature_count; f++)
        appendStringInfo(file, f ? " %s" : "\nfeature_infos=%s",
                         feature_is_categorical(model, &model->features[f]) ? "-1:0" : "[-inf:inf]");
    appendStringInfoString(file, "\n\n");
    TreeText text;
    for (Field field = 0; field < FIELDS; field++)
        initStringInfo(&text.lines[field]);
    for (uint32 t = 0; t < exported->tree_count; t++) {
        CHECK_FOR_INTERRUPTS();
        write_tree(exported, t, &text);
    }
    appendStringInfoString(file, "end of trees\n\npandas_categorical:[");
    for (uint32 f = 0, count = 0; f < model->feature_count; f++)
        if (feature_is_categorical(model, &model->features[f])) {
            appendStringInfoString(file, count++ ? "," : "");
            append_categories(file, model, &model->features[f]);
        }
    appendStringInfoString(file, "]\n");
}
