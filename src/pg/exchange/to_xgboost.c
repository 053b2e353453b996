/* XGBoost's JSON, as release 2.1 writes it. */
#include "pg/exchange/exported.h"

#include <float.h>
#include <math.h>

#include "miscadmin.h"
#include "utils/json.h"

typedef enum NodeField {
    LEFTS,
    RIGHTS,
    PARENTS,
    FEATURES,
    DEFAULTS,
    TYPES,
    CONDITIONS,
    WEIGHTS,
    GAINS,
    COVERS,
    NODE_FIELDS
} NodeField;

static void write_nodes(StringInfo file, const PlainTree *tree)
{
    static const char *const KEYS[NODE_FIELDS] = {
        "left_children", "right_children",   "parents",      "split_indices", "default_left",
        "split_type",    "split_conditions", "base_weights", "loss_changes",  "sum_hessian"};
    uint32 *parents = GBM_NEW(uint32, tree->node_count);
    parents[0] = PG_INT32_MAX;
    for (uint32 n = 0; n < tree->node_count; n++)
        if (tree->nodes[n].left)
            parents[tree->nodes[n].left] = parents[tree->nodes[n].left + 1] = n;
    for (NodeField field = 0; field < NODE_FIELDS; field++) {
        appendStringInfo(file, "\"%s\":[", KEYS[field]);
        for (uint32 n = 0; n < tree->node_count; n++) {
            const PlainNode *node = &tree->nodes[n];
            bool is_leaf = !node->left;
            const double values[NODE_FIELDS] = {is_leaf ? -1.0 : node->left,
                                                is_leaf ? -1.0 : node->left + 1,
                                                parents[n],
                                                node->feature,
                                                !node->missing_goes_right,
                                                node->has_set,
                                                is_leaf ? node->value : node->threshold,
                                                is_leaf ? node->value : 0,
                                                is_leaf ? 0 : node->value,
                                                node->cover};
            /* Its reader tells floats from integers by their spelling. */
            appendStringInfo(
                file, field < CONDITIONS ? "%s%.0f" : "%s%.8E", n ? "," : "",
                (double)(field < CONDITIONS ? values[field] : (float)fmin(fmax(values[field], -FLT_MAX), FLT_MAX)));
        }
        appendStringInfoString(file, "],");
    }
    pfree(parents);
}

/* It takes no empty set, so that one gets a code that no category has. */
static void write_sets(StringInfo file, const Exported *exported, const PlainTree *tree)
{
    static const char *const KEYS[] = {"categories_nodes", "categories_segments", "categories_sizes", "categories"};
    for (size_t field = 0; field < lengthof(KEYS); field++) {
        appendStringInfo(file, "\"%s\":[", KEYS[field]);
        for (uint32 n = 0, start = 0; n < tree->node_count; n++) {
            const PlainNode *node = &tree->nodes[n];
            uint32 size = node->has_set ? Max(node->category_count, 1) : 0;
            for (uint32 i = 0; i < (field == 3 ? size : node->has_set); i++) {
                const uint32 values[] = {n, start, size,
                                         node->category_count ? node->categories[i]
                                                              : exported->model->features[node->feature].key_count};
                appendStringInfo(file, start || i ? ",%u" : "%u", values[field]);
            }
            start += size;
        }
        appendStringInfoString(file, "],");
    }
}

static void write_forest(Exported *exported)
{
    StringInfo file = &exported->file;
    appendStringInfo(
        file, "{\"gbtree_model_param\":{\"num_parallel_tree\":\"1\",\"num_trees\":\"%u\"},\"iteration_indptr\":[0",
        exported->tree_count);
    for (uint32 t = 0; t < exported->tree_count;)
        appendStringInfo(file, ",%u", t += exported->model->output_count);
    for (uint32 t = 0; t < exported->tree_count; t++)
        appendStringInfo(file, t ? ",%u" : "],\"tree_info\":[%u", exported->trees[t].output);
    for (uint32 t = 0; t < exported->tree_count; t++) {
        CHECK_FOR_INTERRUPTS();
        appendStringInfo(file, t ? ",{\"id\":%u," : "],\"trees\":[{\"id\":%u,", t);
        write_nodes(file, &exported->trees[t]);
        write_sets(file, exported, &exported->trees[t]);
        appendStringInfo(file,
                         "\"tree_param\":{\"num_deleted\":\"0\",\"num_feature\":\"%u\",\"num_nodes\":\"%u\",\"size_"
                         "leaf_vector\":\"1\"}}",
                         exported->feature_count, exported->trees[t].node_count);
    }
    appendStringInfoString(file, "]}");
}

/* XGBoost takes no names with these characters in them, and reads no \u escapes. */
static char *allowed_name(char *name)
{
    for (char *at = name; *at; at++)
        *at = (char)(*at == '[' || *at == '<' ? '(' : *at == ']' ? ')' : (uint8)*at < ' ' ? '_' : *at);
    return name;
}

void write_xgboost(Exported *exported)
{
    const Model *model = exported->model;
    StringInfo file = &exported->file;
    if (model->link == LINK_SHARED_SIGMOID)
        refuse_export(exported, "it has no one-against-all objective", "Export to onnx.");
    appendStringInfoString(file, "{\"version\":[2,1,0],\"learner\":{\"attributes\":{},\"feature_names\":[");
    for (uint32 f = 0; f < exported->feature_count; f++) {
        appendStringInfoString(file, f ? "," : "");
        escape_json(file, allowed_name(exported->names[f]));
    }
    for (uint32 f = 0; f < exported->feature_count; f++)
        appendStringInfo(file, f ? ",\"%s\"" : "],\"feature_types\":[\"%s\"",
                         feature_is_categorical(model, &model->features[f]) ? "c" : "float");
    appendStringInfoString(file, "],\"gradient_booster\":{\"name\":\"gbtree\",\"model\":");
    write_forest(exported);

    /* The base score is the one that adds nothing to the margin. */
    bool is_softmax = model->link == LINK_SOFTMAX;
    appendStringInfo(
        file,
        "},\"learner_model_param\":{\"base_score\":\"%s\",\"boost_from_average\":\"0\",\"num_class\":\"%u\","
        "\"num_feature\":\"%u\",\"num_target\":\"%u\"},\"objective\":",
        model->link == LINK_SIGMOID ? "5E-1"
        : model->link == LINK_EXP   ? "1E0"
                                    : "0E0",
        is_softmax ? model->output_count : 0, exported->feature_count, is_softmax ? 1 : model->output_count);
    if (is_softmax)
        appendStringInfo(file,
                         "{\"name\":\"multi:softprob\",\"softmax_multiclass_param\":{\"num_class\":\"%u\"}}}}",
                         model->output_count);
    else if (model->link == LINK_EXP)
        appendStringInfoString(
            file, "{\"name\":\"count:poisson\",\"poisson_regression_param\":{\"max_delta_step\":\"0.7\"}}}}");
    else
        appendStringInfo(file, "{\"name\":\"%s\",\"reg_loss_param\":{\"scale_pos_weight\":\"1\"}}}}",
                         model->link != LINK_SIGMOID ? "reg:squarederror"
                         : model->class_count        ? "binary:logistic"
                                                     : "reg:logistic");
}
