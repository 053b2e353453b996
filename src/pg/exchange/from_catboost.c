/* CatBoost compares in float32: a value above the border goes right, and so does the one category of a split. */
#include "pg/exchange/foreign.h"

#include <math.h>

#include "miscadmin.h"
#include "utils/memutils.h"

#include "model/bounds.h"

#define DEEPEST_OBLIVIOUS 16

/* Any other loss predicts its raw score. */
static const struct {
    const char *name, *own;
    Link link;
} LOSSES[] = {{"RMSE", "reg:squarederror"},
              {"MultiRMSE", "reg:squarederror"},
              {"MAE", "reg:absoluteerror"},
              {"Poisson", "count:poisson", LINK_EXP},
              {"Tweedie", NULL, LINK_EXP},
              {"Logloss", "binary:logistic", LINK_SIGMOID},
              {"CrossEntropy", "binary:logistic", LINK_SIGMOID},
              {"Focal", NULL, LINK_SIGMOID},
              {"MultiLogloss", "binary:logistic", LINK_SIGMOID},
              {"MultiCrossEntropy", "binary:logistic", LINK_SIGMOID},
              {"MultiClassOneVsAll", NULL, LINK_SIGMOID},
              {"MultiClass", "multi:softprob", LINK_SOFTMAX}};

/* Splits number the numeric features and the categorical ones apart. */
typedef struct Input {
    uint32 feature;
    bool missing_goes_right;
    const double *hashes; /* of the categories that are split on, by code */
    uint32 hash_count;
} Input;

typedef struct Catboost {
    Foreign *foreign;
    Input *inputs[2];
    uint32 counts[2];
    double scale;
} Catboost;

static void read_task(Catboost *catboost, const Doc *root)
{
    Foreign *foreign = catboost->foreign;
    const Doc *information = doc_get(root, "model_info"), *scale = doc_items(doc_get(root, "scale_and_bias"));
    const char *name = doc_text(doc_get(doc_get(doc_get(information, "params"), "loss_function"), "type"));
    if (!scale || !scale->next)
        fail_file("\"scale_and_bias\" is too short");
    if (strcmp(name, "RMSEWithUncertainty") == 0)
        refuse_import(foreign, "the loss \"RMSEWithUncertainty\"", NULL);
    size_t i = 0;
    while (i < lengthof(LOSSES) && strcmp(LOSSES[i].name, name) != 0)
        i++;
    const double *biases = doc_numbers(scale->next, 1);
    bool is_listed = i < lengthof(LOSSES);
    foreign->classes = doc_find(doc_find(information, "class_params"), "class_names");
    foreign_set_task(foreign, name, is_listed ? LOSSES[i].own : NULL, is_listed ? LOSSES[i].link : LINK_IDENTITY,
                     scale->next->count, true);
    memcpy(foreign->model.base, biases, foreign->model.output_count * sizeof *biases);
    catboost->scale = doc_number(scale);
}

static bool is_plain_integer(const char *text)
{
    return strlen(text) < 16 && strcmp(psprintf("%lld", strtoll(text, NULL, 10)), text) == 0;
}

/* CatBoost makes text of integers. The user's own list says which they were; else they are if they all look so. */
static const Doc *name_hashes(const Foreign *foreign, const ForeignFeature *feature, const Input *input,
                              const Doc *known)
{
    Doc *list = GBM_NEW(Doc, input->hash_count + 1);
    const Doc *given = feature->categories ? doc_items(feature->categories) : NULL;
    bool are_integers = !given || given->kind == DOC_NUMBER;
    *list = (Doc){DOC_ARRAY, input->hash_count};
    for (uint32 i = 1; i <= input->hash_count; i++) {
        double hash = input->hashes[i - 1] + (input->hashes[i - 1] < 0 ? 0x1p32 : 0);
        const Doc *entry = known ? doc_items(known) : NULL;
        for (; entry && doc_number(doc_get(entry, "hash")) != hash; entry = entry->next)
            CHECK_FOR_INTERRUPTS();
        if (!entry)
            refuse_import(foreign, psprintf("only the hashes of the categories of \"%s\"", feature->name),
                          "Save it with save_model(path, format='json', pool=the training pool).");
        list[i] = (Doc){DOC_TEXT, .text = doc_text(doc_get(entry, "value"))};
        *(i == 1 ? &list->first : &list[i - 1].next) = &list[i];
        are_integers &= is_plain_integer(list[i].text);
    }
    for (Doc *item = list->first; item && are_integers; item = item->next)
        *item = (Doc){DOC_NUMBER, .number = doc_number(item), .next = item->next};
    return list;
}

static Input read_input(Foreign *foreign, const Doc *description, bool is_categorical)
{
    const Doc *name = doc_find(description, "feature_id"), *nans = doc_find(description, "nan_value_treatment"),
              *hashes = doc_find(description, "values");
    Input input = {whole_number(doc_number(doc_get(description, "flat_feature_index")), 0,
                                foreign->model.feature_count, "a feature"),
                   nans && strcmp(doc_text(nans), "AsTrue") == 0, hashes ? doc_numbers(hashes, 0) : NULL,
                   hashes ? whole_number(hashes->count, 0, 65536, "the number of one-hot categories") : 0};
    foreign->features[input.feature] = (ForeignFeature){name ? doc_text(name) : NULL, is_categorical};
    return input;
}

static void read_features(Catboost *catboost, const Doc *features)
{
    static const char *const REFUSED[][2] = {{"ctrs", "target statistics of categories"},
                                             {"text_features", "text features"},
                                             {"embedding_features", "embedding features"}};
    Foreign *foreign = catboost->foreign;
    for (size_t i = 0; i < lengthof(REFUSED); i++)
        if (doc_find(features, REFUSED[i][0]) && doc_get(features, REFUSED[i][0])->count)
            refuse_import(foreign, REFUSED[i][1],
                          i ? NULL
                            : "Train it with one_hot_max_size at least as large as any feature's categories.");
    const Doc *lists[2] = {doc_find(features, "float_features"), doc_find(features, "categorical_features")};
    foreign_set_features(foreign, (double)(lists[0] ? lists[0]->count : 0) + (lists[1] ? lists[1]->count : 0));
    for (int kind = 0; kind < 2; kind++) {
        catboost->inputs[kind] = GBM_NEW(Input, foreign->model.feature_count);
        for (const Doc *item = lists[kind] ? doc_items(lists[kind]) : NULL; item; item = item->next)
            catboost->inputs[kind][catboost->counts[kind]++] = read_input(foreign, item, kind);
    }
    foreign_apply_options(foreign);
    for (const Input *input = catboost->inputs[1]; input < catboost->inputs[1] + catboost->counts[1]; input++) {
        ForeignFeature *feature = &foreign->features[input->feature];
        if (input->hash_count || !feature->categories)
            feature->categories = name_hashes(foreign, feature, input, doc_find(features, "cat_features_hash"));
    }
}

static ForeignNode read_split(const Catboost *catboost, const Doc *split)
{
    const char *type = doc_text(doc_get(split, "split_type"));
    bool has_set = strcmp(type, "OneHotFeature") == 0;
    if (!has_set && strcmp(type, "FloatFeature") != 0)
        refuse_import(catboost->foreign, psprintf("a split of the type \"%s\"", type), NULL);
    double number = doc_number(doc_get(split, has_set ? "cat_feature_index" : "float_feature_index"));
    const Input *input =
        &catboost->inputs[has_set][whole_number(number, 0, catboost->counts[has_set], "a feature")];
    ForeignNode node = {.feature = input->feature,
                        .has_set = has_set,
                        .missing_goes_right = input->missing_goes_right,
                        .cover = NAN};
    if (!has_set) {
        Key border = key_of_float((float)doc_number(doc_get(split, "border")));
        node.cut = border + (border != KEY_MISSING);
        return node;
    }
    double *code = GBM_NEW(double, 1), hash = doc_number(doc_get(split, "value"));
    while (*code < input->hash_count && input->hashes[(size_t)*code] != hash)
        ++*code;
    node.codes = code;
    node.code_count = 1;
    return node;
}

/* `values` has those of the first leaf among the nodes, then those of the second, and so on. */
static void add_tree_for_each_output(const Catboost *catboost, ForeignNode *nodes, uint32 count,
                                     const double *values)
{
    size_t outputs = catboost->foreign->model.output_count;
    for (uint32 k = 0; k < outputs; k++) {
        for (uint32 n = 0, leaf = 0; n < count; n++)
            if (nodes[n].left < 0)
                nodes[n].value = values[leaf++ * outputs + k];
        foreign_add_tree(catboost->foreign, nodes, count, k, catboost->scale);
    }
}

/*
 * A leaf's number has a bit for each split, the last one highest. That one becomes the root, as in its
 * explanations.
 */
static void read_oblivious_tree(const Catboost *catboost, const Doc *tree)
{
    const Doc *splits = doc_get(tree, "splits");
    uint32 depth =
        splits->kind == DOC_NULL ? 0 : whole_number(splits->count, 0, DEEPEST_OBLIVIOUS + 1, "a tree's depth");
    uint32 leaves = 1U << depth, outputs = catboost->foreign->model.output_count, width = leaves;
    const double *values = doc_numbers(doc_get(tree, "leaf_values"), leaves * outputs),
                 *covers = doc_numbers(doc_get(tree, "leaf_weights"), leaves);
    ForeignNode *nodes = GBM_NEW(ForeignNode, 2 * (size_t)leaves - 1);
    for (const Doc *split = depth ? doc_items(splits) : NULL; split; split = split->next) {
        ForeignNode node = read_split(catboost, split);
        width /= 2;
        for (int32 n = (int32)width - 1; n < 2 * (int32)width - 1; n++) {
            nodes[n] = node;
            nodes[n].left = 2 * n + 1;
            nodes[n].right = 2 * n + 2;
        }
    }
    for (size_t leaf = 0; leaf < leaves; leaf++)
        nodes[leaves - 1 + leaf] = (ForeignNode){-1, -1, .cover = covers[leaf]};
    add_tree_for_each_output(catboost, nodes, 2 * leaves - 1, values);
}

/* Returns the node's number. Each leaf adds a value for each output to `values`. */
static int32 read_nested_node(const Catboost *catboost, const Doc *from, ByteBuffer *nodes, ByteBuffer *values)
{
    int32 number = (int32)BUFFER_COUNT(nodes, ForeignNode);
    ForeignNode node = {-1, -1};
    BUFFER_PUSH(nodes, ForeignNode);
    if (doc_find(from, "split")) {
        node = read_split(catboost, doc_get(from, "split"));
        node.left = read_nested_node(catboost, doc_get(from, "left"), nodes, values);
        node.right = read_nested_node(catboost, doc_get(from, "right"), nodes, values);
    } else {
        uint32 outputs = catboost->foreign->model.output_count;
        const Doc *value = doc_get(from, "value");
        const double *numbers = outputs > 1 ? doc_numbers(value, outputs) : &(double){doc_number(value)};
        memcpy(buffer_extend(values, outputs * sizeof *numbers), numbers, outputs * sizeof *numbers);
        node.cover = doc_number(doc_get(from, "weight"));
    }
    BUFFER_ITEMS(nodes, ForeignNode)[number] = node;
    return number;
}

static void read_nested_tree(const Catboost *catboost, const Doc *tree)
{
    ByteBuffer nodes = {}, values = {};
    read_nested_node(catboost, tree, &nodes, &values);
    add_tree_for_each_output(catboost, BUFFER_ITEMS(&nodes, ForeignNode), (uint32)BUFFER_COUNT(&nodes, ForeignNode),
                             BUFFER_ITEMS(&values, double));
}

void read_catboost(Foreign *foreign, const Doc *root)
{
    foreign->library = "CatBoost";
    foreign->domain = DOMAIN_FLOAT32;
    Catboost catboost = {foreign};
    read_task(&catboost, root);
    read_features(&catboost, doc_get(root, "features_info"));
    const Doc *oblivious = doc_find(root, "oblivious_trees"),
              *trees = oblivious ? oblivious : doc_get(root, "trees"), *tree = doc_items(trees);
    uint32 rounds = foreign_rounds(foreign, trees->count, 0);
    MemoryContext caller = MemoryContextSwitchTo(foreign->tree_memory);
    for (; rounds > 0; rounds--, tree = tree->next) {
        if (oblivious)
            read_oblivious_tree(&catboost, tree);
        else
            read_nested_tree(&catboost, tree);
        MemoryContextReset(foreign->tree_memory);
    }
    MemoryContextSwitchTo(caller);
}
