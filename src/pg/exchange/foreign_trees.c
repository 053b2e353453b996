/*
 * The trees and features of an imported model. A split first holds the number under which its cut or its category
 * was filed. Once all are known and sorted, it gets their codes.
 */
#include "pg/exchange/foreign.h"

#include <math.h>

#include "miscadmin.h"

#include "model/bounds.h"
#include "model/hash.h"

typedef struct FiledKey {
    Key key;
    uint32 feature, number;
} FiledKey;

static uint32 *find_slot(const Foreign *foreign, uint32 feature, Key key)
{
    const FiledKey *filed = BUFFER_ITEMS(&foreign->keys, FiledKey);
    for (size_t at = hash_mix(key + feature * HASH_STEP);; at++) {
        uint32 *slot = &foreign->key_slots[at & (foreign->key_capacity - 1)];
        if (!*slot || (filed[*slot - 1].key == key && filed[*slot - 1].feature == feature))
            return slot;
    }
}

static uint32 file_key(Foreign *foreign, uint32 feature, Key key)
{
    uint32 count = (uint32)BUFFER_COUNT(&foreign->keys, FiledKey);
    if (count >= foreign->key_capacity / 2) {
        foreign->key_capacity = Max(foreign->key_capacity * 4, 4096);
        foreign->key_slots = GBM_NEW(uint32, foreign->key_capacity);
        for (const FiledKey *filed = BUFFER_ITEMS(&foreign->keys, FiledKey);
             filed < BUFFER_ITEMS(&foreign->keys, FiledKey) + count; filed++)
            *find_slot(foreign, filed->feature, filed->key) = filed->number + 1;
    }
    uint32 *slot = find_slot(foreign, feature, key);
    if (!*slot) {
        *BUFFER_PUSH(&foreign->keys, FiledKey) = (FiledKey){key, feature, count};
        *slot = count + 1;
    }
    return *slot - 1;
}

/* Until foreign_finish, a set starts with whether missing values go right. */
static void take_set(Foreign *foreign, const ForeignNode *from, TreeNode *node)
{
    const ForeignFeature *feature = &foreign->features[from->feature];
    node->kind = NODE_LIST;
    node->rule = from->code_count + 1;
    node->set = GBM_NEW(uint32, node->rule);
    node->set[0] = from->missing_goes_right;
    for (uint32 i = 0; i < from->code_count; i++) {
        uint32 code = whole_number(from->codes[i], 0, PG_INT32_MAX, "a category");
        if (feature->categories && code >= feature->categories->count)
            ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                    errmsg("feature \"%s\" has %u categories, and a split is on the one with code %u",
                           feature->name, feature->categories->count, code),
                    errhint("List them all in the option \"categories\", in the order of their codes."));
        node->set[i + 1] = feature->categories ? code : file_key(foreign, from->feature, key_of_int64(code));
    }
}

static TreeNode take_split(Foreign *foreign, const ForeignNode *from)
{
    if (from->feature >= foreign->model.feature_count ||
        from->has_set != foreign->features[from->feature].is_categorical)
        fail_file("a split does not suit its feature");
    TreeNode node = {.feature = from->feature, .value = from->value, .cover = from->cover};
    if (from->has_set) {
        take_set(foreign, from, &node);
        return node;
    }
    if (from->cut == KEY_MISSING)
        fail_file("a split's threshold is not a number");
    foreign->features[from->feature].has_zero_missing |= from->is_zero_missing;
    node.feature += from->is_zero_missing ? foreign->model.feature_count : 0;
    node.kind = from->missing_goes_right ? NODE_MISSING_RIGHT : NODE_MISSING_LEFT;
    node.rule = file_key(foreign, node.feature, from->cut);
    return node;
}

void foreign_add_tree(Foreign *foreign, const ForeignNode *nodes, uint32 count, uint32 output, double weight)
{
    CHECK_FOR_INTERRUPTS();
    if (count == 0 || output >= foreign->model.output_count)
        fail_file("a tree has no nodes, or no output");
    uint32 *order = GBM_NEW(uint32, count);
    bool *is_reached = GBM_NEW(bool, count);
    MemoryContext caller = MemoryContextSwitchTo(foreign->context);
    Tree tree = {output, 1, weight, GBM_NEW(TreeNode, count)};
    is_reached[0] = true;
    for (uint32 n = 0, depth = 0, level_end = 1; n < tree.node_count; n++) {
        const ForeignNode *from = &nodes[order[n]];
        if (n == level_end && ++depth > MAX_TREE_DEPTH)
            refuse_import(foreign, "a tree that is deeper than " CppAsString2(MAX_TREE_DEPTH),
                          "Train it with max_depth set.");
        level_end = n == level_end ? tree.node_count : level_end;
        tree.nodes[n] =
            from->left < 0 ? (TreeNode){.value = from->value, .cover = from->cover} : take_split(foreign, from);
        for (int side = 0; side < 2 && from->left >= 0; side++) {
            uint32 child = (uint32)(side ? from->right : from->left);
            if (child >= count || is_reached[child])
                fail_file("a tree has a cycle, or a child that does not exist");
            is_reached[order[tree.node_count++] = child] = true;
        }
    }
    for (uint32 n = tree.node_count, children = n; n-- > 0;)
        if (tree.nodes[n].kind != NODE_LEAF && (children -= 2, isnan(tree.nodes[n].cover)))
            tree.nodes[n].cover = tree.nodes[children].cover + tree.nodes[children + 1].cover;
    *BUFFER_PUSH(&foreign->trees, Tree) = tree;
    MemoryContextSwitchTo(caller);
}

static Domain domain_of_categories(const Doc *categories)
{
    const Doc *first = doc_items(categories);
    Domain domain = first && first->kind == DOC_BOOLEAN  ? DOMAIN_BOOLEAN
                    : first && first->kind == DOC_NUMBER ? DOMAIN_INT64
                                                         : DOMAIN_TEXT;
    for (const Doc *item = first; item; item = item->next) {
        if (item->kind != first->kind)
            return DOMAIN_TEXT;
        if (domain == DOMAIN_INT64 && !(item->number == floor(item->number) && fabs(item->number) < 0x1p53))
            domain = DOMAIN_FLOAT64;
    }
    return domain;
}

static void name_categories(Feature *feature, Domain domain, const Doc *categories)
{
    feature->keys = GBM_NEW(Key, categories->count);
    feature->levels = GBM_NEW(char *, categories->count);
    for (const Doc *item = doc_items(categories); item; item = item->next) {
        char *name = feature->levels[feature->key_count] = to_utf8(category_text(item));
        feature->keys[feature->key_count++] = domain == DOMAIN_TEXT      ? hash_text(0, name, strlen(name))
                                              : domain == DOMAIN_INT64   ? key_of_int64((int64)item->number)
                                              : domain == DOMAIN_BOOLEAN ? key_of_int32(item->number != 0)
                                                                         : key_of_double(item->number);
    }
}

static void describe_feature(Foreign *foreign, uint32 f)
{
    static char *const TYPE_NAMES[DOMAIN_COUNT] = {[DOMAIN_FLOAT32] = "real",
                                                   [DOMAIN_FLOAT64] = "double precision",
                                                   [DOMAIN_INT64] = "bigint",
                                                   [DOMAIN_BOOLEAN] = "boolean",
                                                   [DOMAIN_TEXT] = "text"};
    const ForeignFeature *from = &foreign->features[f];
    Column *column = &foreign->model.columns[f];
    Domain domain = !from->is_categorical ? foreign->domain
                    : from->categories    ? domain_of_categories(from->categories)
                                          : DOMAIN_INT64;
    *column = (Column){column->name, TYPE_NAMES[domain],   ROLE_FEATURE, SHAPE_SCALAR,
                       domain,       from->is_categorical, true,         1};
    foreign->model.features[f].column = f;
    if (from->is_categorical && from->categories)
        name_categories(&foreign->model.features[f], domain, from->categories);
    else if (from->is_categorical)
        file_key(foreign, f, OTHER_CODES_KEY);
}

static int compare_filed(const void *a, const void *b)
{
    const FiledKey *x = a, *y = b;
    return x->feature != y->feature ? (x->feature > y->feature) - (x->feature < y->feature)
                                    : (x->key > y->key) - (x->key < y->key);
}

/* Gives each feature its keys, and returns each filed key's place among them, from 1. */
static uint32 *hand_out_keys(Foreign *foreign, const uint32 *numbers)
{
    FiledKey *filed = BUFFER_ITEMS(&foreign->keys, FiledKey);
    size_t count = BUFFER_COUNT(&foreign->keys, FiledKey);
    uint32 *places = GBM_NEW(uint32, count);
    Key *keys = GBM_NEW(Key, count);
    char **levels = GBM_NEW(char *, count);
    if (count)
        qsort(filed, count, sizeof *filed, compare_filed);
    for (size_t i = 0; i < count; i++) {
        Feature *feature = &foreign->model.features[numbers[filed[i].feature]];
        if (feature->key_count == 0) {
            feature->keys = keys + i;
            feature->levels = levels + i;
        }
        keys[i] = filed[i].key;
        if (feature_is_categorical(&foreign->model, feature))
            levels[i] = keys[i] == OTHER_CODES_KEY ? "(any other)" : psprintf(INT64_FORMAT, int64_of_key(keys[i]));
        places[filed[i].number] = ++feature->key_count;
    }
    return places;
}

static int compare_codes(const void *a, const void *b)
{
    return (*(const uint32 *)a > *(const uint32 *)b) - (*(const uint32 *)a < *(const uint32 *)b);
}

static void code_set(TreeNode *node, const uint32 *places, bool is_named)
{
    uint32 *set = node->set, count = node->rule, first = !set[0];
    set[0] = 0;
    for (uint32 i = 1; i < count; i++)
        set[i] = is_named ? set[i] + 1 : places[set[i]];
    qsort(set, count, sizeof *set, compare_codes);
    node->rule = 0;
    for (uint32 i = first; i < count; i++)
        if (node->rule == 0 || set[node->rule - 1] != set[i])
            set[node->rule++] = set[i];
}

void foreign_finish(Foreign *foreign)
{
    Model *model = &foreign->model;
    uint32 count = model->feature_count, *numbers = GBM_NEW(uint32, 2 * (size_t)count);
    model->features = GBM_NEW(Feature, 2 * (size_t)count);
    for (uint32 f = 0; f < count; f++) {
        describe_feature(foreign, numbers[f] = f);
        if (foreign->features[f].has_zero_missing)
            model->features[numbers[count + f] = count + model->derived_count++] =
                (Feature){.column = f, .derivation = DERIVED_NONZERO, .sources = {f, f}};
    }
    const uint32 *places = hand_out_keys(foreign, numbers);
    model->trees = BUFFER_ITEMS(&foreign->trees, Tree);
    model->tree_count = (uint32)BUFFER_COUNT(&foreign->trees, Tree);
    for (const Tree *tree = model->trees; tree < model->trees + model->tree_count; tree++)
        for (TreeNode *node = tree->nodes; node < tree->nodes + tree->node_count; node++) {
            if (node->kind == NODE_LIST)
                code_set(node, places, foreign->features[node->feature].categories != NULL);
            else if (node->kind != NODE_LEAF)
                node->rule = places[node->rule];
            node->feature = numbers[node->feature];
        }
}
