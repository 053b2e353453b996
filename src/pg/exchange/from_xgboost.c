/* XGBoost compares in float32: a value below the threshold goes left, and a category in the set goes right. */
#include "pg/exchange/foreign.h"

#include <math.h>

#include "miscadmin.h"
#include "utils/memutils.h"

#include "model/bounds.h"

static const struct {
    const char *name;
    Link link;
    bool is_ours; /* it needs no option or column that the file lacks */
} OBJECTIVES[] = {{"reg:squarederror", LINK_IDENTITY, true},
                  {"reg:squaredlogerror", LINK_IDENTITY, true},
                  {"reg:absoluteerror", LINK_IDENTITY, true},
                  {"reg:linear", LINK_IDENTITY},
                  {"reg:pseudohubererror", LINK_IDENTITY},
                  {"reg:quantileerror", LINK_IDENTITY},
                  {"binary:logitraw", LINK_IDENTITY},
                  {"rank:ndcg", LINK_IDENTITY},
                  {"rank:map", LINK_IDENTITY},
                  {"rank:pairwise", LINK_IDENTITY},
                  {"binary:logistic", LINK_SIGMOID, true},
                  {"reg:logistic", LINK_SIGMOID, true},
                  {"multi:softprob", LINK_SOFTMAX, true},
                  {"multi:softmax", LINK_SOFTMAX, true},
                  {"count:poisson", LINK_EXP, true},
                  {"reg:gamma", LINK_EXP, true},
                  {"reg:tweedie", LINK_EXP},
                  {"survival:cox", LINK_EXP},
                  {"survival:aft", LINK_EXP}};

static uint32 count_in(const Doc *object, const char *key, uint32 otherwise)
{
    const Doc *member = doc_find(object, key);
    return member ? (uint32)whole_number(doc_number(member), 0, PG_INT32_MAX, key) : otherwise;
}

static void read_task(Foreign *foreign, const Doc *learner, const double *version)
{
    const Doc *parameters = doc_get(learner, "learner_model_param");
    const char *name = doc_text(doc_get(doc_get(learner, "objective"), "name"));
    size_t i = 0;
    while (i < lengthof(OBJECTIVES) && strcmp(OBJECTIVES[i].name, name) != 0)
        i++;
    if (i == lengthof(OBJECTIVES))
        refuse_import(foreign, psprintf("the objective \"%s\"", name), NULL);
    Link link = OBJECTIVES[i].link;
    uint32 classes = count_in(parameters, "num_class", 0), targets = count_in(parameters, "num_target", 1),
           outputs = Max(classes, targets);
    /* From 3.4 on, quantiles come back in order. */
    if (strcmp(name, "reg:quantileerror") == 0 && version[0] * 100 + version[1] >= 304)
        link = LINK_SORTED;
    foreign_set_task(foreign, name,
                     link == LINK_SOFTMAX    ? "multi:softprob"
                     : OBJECTIVES[i].is_ours ? name
                                             : NULL,
                     link, outputs, strcmp(name, "binary:logistic") == 0);

    /* One number, or from 3.1 on a list of them, as text. It is on the prediction's scale. */
    const char *text = doc_text(doc_get(parameters, "base_score"));
    text += *text == '[';
    double score = 0;
    for (uint32 k = 0; k < outputs; k++) {
        score = k == 0 || *text == ',' ? (float)read_number(&text) : score;
        foreign->model.base[k] = link == LINK_SIGMOID ? log(score / (1 - score))
                                 : link == LINK_EXP   ? log(score)
                                                      : score;
    }
}

/* Text categories are stored as in Arrow. Releases before the key "utf8_bytes" cut those that are not ASCII. */
static const Doc *read_categories(const Foreign *foreign, const Doc *encoding, const char *feature)
{
    const Doc *offsets = doc_find(encoding, "offsets"), *whole = doc_find(encoding, "utf8_bytes");
    const Doc *values = whole ? whole : doc_get(encoding, "values");
    if (!offsets || offsets->count == 0)
        return values->count ? values : NULL;
    const double *starts = doc_numbers(offsets, 1), *bytes = doc_numbers(values, 0);
    Doc *list = GBM_NEW(Doc, offsets->count);
    *list = (Doc){DOC_ARRAY, offsets->count - 1};
    for (uint32 i = 1; i < offsets->count; i++) {
        CHECK_FOR_INTERRUPTS();
        int32 begin = whole_number(starts[i - 1], 0, values->count + 1LL, "a category's offset");
        int32 length = whole_number(starts[i], begin, values->count + 1LL, "a category's offset") - begin;
        char *name = GBM_NEW(char, length + 1);
        for (int32 at = 0; at < length; at++) {
            name[at] = (char)whole_number(bytes[begin + at], -128, 256, "a category's byte");
            if (IS_HIGHBIT_SET(name[at]) && !whole)
                refuse_import(
                    foreign,
                    psprintf("names of categories for \"%s\" that this release of XGBoost cut short", feature),
                    "Give them in the option \"categories\".");
        }
        list[i] = (Doc){DOC_TEXT, .text = from_utf8(name)};
        *(i == 1 ? &list->first : &list[i - 1].next) = &list[i];
    }
    return list;
}

static void read_features(Foreign *foreign, const Doc *learner, const Doc *trees)
{
    foreign_set_features(foreign, doc_number(doc_get(doc_get(learner, "learner_model_param"), "num_feature")));
    const Doc *lists[] = {doc_find(learner, "feature_names"), doc_find(learner, "feature_types"),
                          doc_find(doc_find(trees, "cats"), "enc")};
    const Doc *name = lists[0] ? doc_items(lists[0]) : NULL, *type = lists[1] ? doc_items(lists[1]) : NULL,
              *encoding = lists[2] ? doc_items(lists[2]) : NULL;
    ForeignFeature *end = foreign->features + foreign->model.feature_count;
    for (ForeignFeature *feature = foreign->features; feature < end && name; feature++, name = name->next)
        feature->name = doc_text(name);
    for (ForeignFeature *feature = foreign->features; feature < end && type; feature++, type = type->next)
        feature->is_categorical = strcmp(doc_text(type), "c") == 0;
    foreign_apply_options(foreign);
    for (ForeignFeature *feature = foreign->features; feature < end && encoding;
         feature++, encoding = encoding->next)
        if (feature->is_categorical && !feature->categories)
            feature->categories = read_categories(foreign, encoding, feature->name);
}

static void read_sets(const Doc *tree, ForeignNode *nodes, uint32 count)
{
    const Doc *owners = doc_find(tree, "categories_nodes");
    if (!owners || owners->count == 0)
        return;
    const Doc *all = doc_get(tree, "categories");
    const double *numbers = doc_numbers(owners, 0), *codes = doc_numbers(all, 0),
                 *starts = doc_numbers(doc_get(tree, "categories_segments"), owners->count),
                 *sizes = doc_numbers(doc_get(tree, "categories_sizes"), owners->count);
    for (uint32 i = 0, end = 0; i < owners->count; i++) {
        ForeignNode *node = &nodes[whole_number(numbers[i], 0, count, "a set's node")];
        uint32 start = whole_number(starts[i], (int32)end, all->count + 1LL, "a set's start");
        node->has_set = true;
        node->codes = codes + start;
        node->code_count = whole_number(sizes[i], 0, all->count - start + 1LL, "a set's size");
        end = start + node->code_count;
    }
}

/* A tree whose leaves are vectors becomes one for each output. */
static void read_tree(Foreign *foreign, const Doc *tree, uint32 output, double weight)
{
    uint32 count = doc_get(tree, "left_children")->count,
           width = count_in(doc_get(tree, "tree_param"), "size_leaf_vector", 1);
    const double *lefts = doc_numbers(doc_get(tree, "left_children"), 1),
                 *rights = doc_numbers(doc_get(tree, "right_children"), count),
                 *features = doc_numbers(doc_get(tree, "split_indices"), count),
                 *conditions = doc_numbers(doc_get(tree, "split_conditions"), count),
                 *defaults = doc_numbers(doc_get(tree, "default_left"), count);
    const double *gains = doc_find(tree, "loss_changes") ? doc_numbers(doc_get(tree, "loss_changes"), count) : NULL,
                 *covers = doc_find(tree, "sum_hessian") ? doc_numbers(doc_get(tree, "sum_hessian"), count) : NULL;
    ForeignNode *nodes = GBM_NEW(ForeignNode, count);
    for (uint32 n = 0; n < count; n++)
        nodes[n] = (ForeignNode){.left = whole_number(lefts[n], -1, count, "a child"),
                                 .right = whole_number(rights[n], -1, count, "a child"),
                                 .feature = whole_number(features[n], -1, PG_INT32_MAX + 1LL, "a feature"),
                                 .missing_goes_right = defaults[n] == 0,
                                 .cut = key_of_float((float)conditions[n]),
                                 .value = (float)(lefts[n] < 0 ? conditions[n]
                                                  : gains      ? gains[n]
                                                               : 0),
                                 .cover = (float)(covers ? covers[n] : 0)};
    read_sets(tree, nodes, count);
    if (width <= 1) {
        foreign_add_tree(foreign, nodes, count, output, weight);
        return;
    }
    const Doc *by_leaf = doc_find(tree, "leaf_weights"),
              *vectors = by_leaf ? by_leaf : doc_get(tree, "base_weights");
    const double *values = doc_numbers(vectors, 0);
    for (uint32 k = 0; k < width; k++) {
        for (uint32 n = 0; n < count; n++)
            if (nodes[n].left < 0)
                nodes[n].value = (float)
                    values[(size_t)whole_number(by_leaf ? rights[n] : n, 0, vectors->count / width, "a leaf") *
                               width +
                           k];
        foreign_add_tree(foreign, nodes, count, k, weight);
    }
}

static uint32 trees_to_take(const Foreign *foreign, const Doc *learner, const Doc *forest, uint32 count)
{
    const Doc *bounds = doc_find(forest, "iteration_indptr");
    uint64 per_round = (uint64)Max(count_in(doc_get(forest, "gbtree_model_param"), "num_parallel_tree", 1), 1) *
                       foreign->model.output_count;
    uint32 best = count_in(doc_find(learner, "attributes"), "best_iteration", PG_UINT32_MAX) + 1;
    uint32 rounds =
        foreign_rounds(foreign, bounds && bounds->count ? bounds->count - 1 : (uint32)(count / per_round), best);
    return whole_number(bounds ? doc_numbers(bounds, rounds + 1)[rounds] : (double)(rounds * per_round), 0,
                        count + 1LL, "the number of trees");
}

void read_xgboost(Foreign *foreign, const Doc *root)
{
    foreign->library = "XGBoost";
    foreign->domain = DOMAIN_FLOAT32;
    const Doc *learner = doc_get(root, "learner"), *booster = doc_get(learner, "gradient_booster");
    if (strcmp(doc_text(doc_get(booster, "name")), "gblinear") == 0)
        refuse_import(foreign, "a linear booster", NULL);
    const Doc *forest = doc_get(doc_find(booster, "gbtree") ? doc_get(booster, "gbtree") : booster, "model");
    const Doc *trees = doc_get(forest, "trees"), *tree = doc_items(trees);
    const Doc *dropout =
        doc_find(forest, "weight_drop") ? doc_find(forest, "weight_drop") : doc_find(booster, "weight_drop");
    read_task(foreign, learner, doc_numbers(doc_get(root, "version"), 2));
    read_features(foreign, learner, forest);
    const double *outputs = doc_numbers(doc_get(forest, "tree_info"), trees->count),
                 *weights = dropout && dropout->count ? doc_numbers(dropout, trees->count) : NULL;
    uint32 count = trees_to_take(foreign, learner, forest, trees->count);
    MemoryContext caller = MemoryContextSwitchTo(foreign->tree_memory);
    for (uint32 t = 0; t < count; t++, tree = tree->next) {
        read_tree(foreign, tree, whole_number(outputs[t], 0, MAX_CLASSES, "a tree's output"),
                  weights ? (float)weights[t] : 1);
        MemoryContextReset(foreign->tree_memory);
    }
    MemoryContextSwitchTo(caller);
}
