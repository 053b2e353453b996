/*
 * An ONNX graph: TreeEnsembleRegressor of ai.onnx.ml 3, which compares in float64, and then the link. A set becomes
 * a chain of tests for equality. The numbers below are those of the fields in onnx.proto.
 */
#include "pg/exchange/exported.h"

#include <math.h>

#include "miscadmin.h"
#include "utils/memutils.h"

enum { MODEL_IR_VERSION = 1, MODEL_PRODUCER = 2, MODEL_GRAPH = 7, MODEL_OPSET = 8, MODEL_METADATA = 14 };
enum { GRAPH_NODE = 1, GRAPH_NAME = 2, GRAPH_INPUT = 11, GRAPH_OUTPUT = 12 };
enum { OPERATOR_INPUT = 1, OPERATOR_OUTPUT = 2, OPERATOR_TYPE = 4, OPERATOR_ATTRIBUTE = 5, OPERATOR_DOMAIN = 7 };
enum {
    ATTRIBUTE_NAME = 1,
    ATTRIBUTE_INT = 3,
    ATTRIBUTE_TENSOR = 5,
    ATTRIBUTE_INTS = 8,
    ATTRIBUTE_STRINGS = 9,
    ATTRIBUTE_TYPE = 20
};
enum { TENSOR_DIMENSIONS = 1, TENSOR_TYPE = 2, TENSOR_BYTES = 9 };
enum { KIND_INT = 2, KIND_TENSOR = 4, KIND_INTS = 7, KIND_STRINGS = 8 };
enum { ELEMENT_FLOAT = 1, ELEMENT_DOUBLE = 11 };

static void put_varint(ByteBuffer *message, uint64 number)
{
    for (; number >= 0x80; number >>= 7)
        *BUFFER_PUSH(message, uint8) = (uint8)(number | 0x80);
    *BUFFER_PUSH(message, uint8) = (uint8)number;
}

static void put_integer(ByteBuffer *message, int field, uint64 number)
{
    put_varint(message, (uint64)field << 3);
    put_varint(message, number);
}

static void put_bytes(ByteBuffer *message, int field, const void *bytes, size_t size)
{
    put_varint(message, (uint64)field << 3 | 2);
    put_varint(message, size);
    buffer_append(message, bytes, size);
}

static void put_text(ByteBuffer *message, int field, const char *text)
{
    put_bytes(message, field, text, strlen(text));
}

/* It uses the part up. */
static void put_part(ByteBuffer *message, int field, ByteBuffer *part)
{
    put_bytes(message, field, part->data, part->size);
    buffer_release(part);
}

static void put_attribute(ByteBuffer *step, const char *name, int kind, ByteBuffer *values)
{
    put_text(values, ATTRIBUTE_NAME, name);
    put_integer(values, ATTRIBUTE_TYPE, kind);
    put_part(step, OPERATOR_ATTRIBUTE, values);
}

static void put_integer_attribute(ByteBuffer *step, const char *name, uint64 number)
{
    ByteBuffer attribute = {};
    put_integer(&attribute, ATTRIBUTE_INT, number);
    put_attribute(step, name, KIND_INT, &attribute);
}

static void put_doubles(ByteBuffer *step, const char *name, ByteBuffer *numbers)
{
    ByteBuffer tensor = {}, attribute = {};
    put_integer(&tensor, TENSOR_DIMENSIONS, BUFFER_COUNT(numbers, double));
    put_integer(&tensor, TENSOR_TYPE, ELEMENT_DOUBLE);
    put_part(&tensor, TENSOR_BYTES, numbers);
    put_part(&attribute, ATTRIBUTE_TENSOR, &tensor);
    put_attribute(step, name, KIND_TENSOR, &attribute);
}

enum { TREES, NODES, FEATURES, IF_TRUE, IF_FALSE, MISSING_IS_TRUE, LEAF_TREES, LEAF_NODES, LEAF_OUTPUTS, LISTS };

typedef struct Ensemble {
    ByteBuffer lists[LISTS], modes, thresholds, leaves;
} Ensemble;

static void add_node(Ensemble *ensemble, const uint64 values[LEAF_TREES], const char *mode, double threshold)
{
    for (int list = 0; list < LEAF_TREES; list++)
        put_integer(&ensemble->lists[list], ATTRIBUTE_INTS, values[list]);
    put_text(&ensemble->modes, ATTRIBUTE_STRINGS, mode);
    *BUFFER_PUSH(&ensemble->thresholds, double) = threshold;
}

/*
 * ONNX Runtime joins consecutive tests for equality that lead to equal subtrees, and then credits the leaves that
 * it has dropped to the first tree. A test that never holds keeps two such chains apart.
 */
static bool needs_spacer(const PlainTree *tree, const PlainNode *node)
{
    return node->has_set && tree->nodes[node->left].has_set && tree->nodes[node->left].feature == node->feature;
}

static void add_tree(Ensemble *ensemble, const PlainTree *tree, uint64 number)
{
    uint64 *firsts = GBM_NEW(uint64, tree->node_count + 1);
    for (uint32 n = 0; n < tree->node_count; n++)
        firsts[n + 1] = firsts[n] + Max(tree->nodes[n].category_count, 1) + needs_spacer(tree, &tree->nodes[n]);
    for (uint32 n = 0; n < tree->node_count; n++) {
        const PlainNode *node = &tree->nodes[n];
        if (!node->left) {
            add_node(ensemble, (uint64[LEAF_TREES]){number, firsts[n]}, "LEAF", 0);
            put_integer(&ensemble->lists[LEAF_TREES], ATTRIBUTE_INTS, number);
            put_integer(&ensemble->lists[LEAF_NODES], ATTRIBUTE_INTS, firsts[n]);
            put_integer(&ensemble->lists[LEAF_OUTPUTS], ATTRIBUTE_INTS, tree->output);
            *BUFFER_PUSH(&ensemble->leaves, double) = node->value;
            continue;
        }
        for (uint64 at = firsts[n], i = 0; at < firsts[n + 1]; at++, i++) {
            bool is_member = i < node->category_count;
            add_node(ensemble,
                     (uint64[]){number, at, node->feature, firsts[node->left + 1],
                                at + 1 < firsts[n + 1] ? at + 1 : firsts[node->left], node->missing_goes_right},
                     !node->has_set ? "BRANCH_GTE"
                     : is_member    ? "BRANCH_EQ"
                                    : "BRANCH_LT",
                     !node->has_set ? node->threshold
                     : is_member    ? (double)node->categories[i]
                                    : -INFINITY);
        }
    }
    pfree(firsts);
}

static ByteBuffer new_operator(const char *type, const char *input, const char *output)
{
    ByteBuffer step = {};
    put_text(&step, OPERATOR_INPUT, input);
    put_text(&step, OPERATOR_OUTPUT, output);
    put_text(&step, OPERATOR_TYPE, type);
    return step;
}

static void put_trees(ByteBuffer *graph, const Exported *exported)
{
    static const char *const NAMES[LISTS] = {
        "nodes_treeids",     "nodes_nodeids",      "nodes_featureids",
        "nodes_truenodeids", "nodes_falsenodeids", "nodes_missing_value_tracks_true",
        "target_treeids",    "target_nodeids",     "target_ids"};
    Ensemble ensemble = {};
    for (uint32 t = 0; t < exported->tree_count; t++) {
        CHECK_FOR_INTERRUPTS();
        add_tree(&ensemble, &exported->trees[t], t);
        if (ensemble.modes.size > MaxAllocSize / 4)
            refuse_export(exported, "the file would be larger than 1 GB",
                          "Export to lightgbm, which stores sets of categories as bits.");
    }
    ByteBuffer trees = new_operator("TreeEnsembleRegressor", "inputs", "margins");
    put_text(&trees, OPERATOR_DOMAIN, "ai.onnx.ml");
    put_integer_attribute(&trees, "n_targets", exported->model->output_count);
    for (int list = 0; list < LISTS; list++)
        put_attribute(&trees, NAMES[list], KIND_INTS, &ensemble.lists[list]);
    put_attribute(&trees, "nodes_modes", KIND_STRINGS, &ensemble.modes);
    put_doubles(&trees, "nodes_values_as_tensor", &ensemble.thresholds);
    put_doubles(&trees, "target_weights_as_tensor", &ensemble.leaves);
    put_part(graph, GRAPH_NODE, &trees);
}

static void put_link(ByteBuffer *graph, Link link)
{
    static const char *const TYPES[LINK_COUNT] = {[LINK_IDENTITY] = "Identity", [LINK_SIGMOID] = "Sigmoid",
                                                  [LINK_SOFTMAX] = "Softmax",   [LINK_SHARED_SIGMOID] = "Sigmoid",
                                                  [LINK_EXP] = "Exp",           [LINK_SORTED] = "Identity"};
    ByteBuffer step = new_operator(TYPES[link], "margins", link == LINK_SHARED_SIGMOID ? "sigmoids" : "outputs");
    put_part(graph, GRAPH_NODE, &step);
    if (link == LINK_SHARED_SIGMOID) {
        step = new_operator("LpNormalization", "sigmoids", "outputs");
        put_integer_attribute(&step, "p", 1);
        put_part(graph, GRAPH_NODE, &step);
    }
}

/* A ValueInfoProto, its TypeProto, that one's Tensor, and a shape of any number of rows. */
static void put_matrix(ByteBuffer *graph, int field, const char *name, int element, uint64 width)
{
    ByteBuffer value = {}, type = {}, tensor = {}, shape = {}, dimension = {};
    put_text(&dimension, 2, "rows");
    put_part(&shape, 1, &dimension);
    put_integer(&dimension, 1, width);
    put_part(&shape, 1, &dimension);
    put_integer(&tensor, 1, element);
    put_part(&tensor, 2, &shape);
    put_part(&type, 1, &tensor);
    put_text(&value, 1, name);
    put_part(&value, 2, &type);
    put_part(graph, field, &value);
}

static void put_operator_set(ByteBuffer *model, const char *domain, uint64 version)
{
    ByteBuffer set = {};
    put_text(&set, 1, domain);
    put_integer(&set, 2, version);
    put_part(model, MODEL_OPSET, &set);
}

void write_onnx(Exported *exported)
{
    ByteBuffer model = {}, graph = {}, entry = {};
    put_trees(&graph, exported);
    put_link(&graph, exported->model->link);
    put_text(&graph, GRAPH_NAME, "pg_gbm");
    put_matrix(&graph, GRAPH_INPUT, "inputs", ELEMENT_DOUBLE, exported->feature_count);
    put_matrix(&graph, GRAPH_OUTPUT, "outputs", ELEMENT_FLOAT, exported->model->output_count);
    put_integer(&model, MODEL_IR_VERSION, 8);
    put_text(&model, MODEL_PRODUCER, "pg_gbm");
    put_part(&model, MODEL_GRAPH, &graph);
    put_operator_set(&model, "", 16);
    put_operator_set(&model, "ai.onnx.ml", 3);

    write_inputs(exported);
    put_text(&entry, 1, "inputs");
    put_text(&entry, 2, exported->file.data);
    put_part(&model, MODEL_METADATA, &entry);
    resetStringInfo(&exported->file);
    appendBinaryStringInfo(&exported->file, model.data, (int)Min(model.size, MaxAllocSize));
}
