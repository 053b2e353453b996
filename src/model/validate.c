/* Any role can pass any bytes with a right checksum. Whatever passes here is safe to score on either device. */
#include <math.h>

#include "model/bounds.h"
#include "model/model.h"

static void require(bool holds, const char *otherwise)
{
    if (!holds)
        model_damaged(otherwise);
}

static void validate_task(const Model *model)
{
    require(model->link < LINK_COUNT, "its link function is unknown");
    require(model->output_count >= 1 && model->output_count <= MAX_CLASSES, "its output count is out of range");
    if (model->link == LINK_SOFTMAX || model->link == LINK_SHARED_SIGMOID)
        require(model->class_count == model->output_count && model->class_count >= 2,
                "its classes do not match its outputs");
    else
        require(model->class_count == 0 ||
                    (model->link == LINK_SIGMOID && model->class_count == 2 && model->output_count == 1),
                "its classes do not match its outputs");
    for (uint32_t k = 0; k < model->output_count; k++)
        require(isfinite(model->base[k]), "a base score is not finite");
}

static void validate_column(const Column *column)
{
    require(column->role < ROLE_COUNT && column->shape < SHAPE_COUNT && column->domain < DOMAIN_COUNT,
            "a column is of an unknown kind");
    if (column->role == ROLE_OFFSET || column->role == ROLE_EXPOSURE)
        require(column->shape == SHAPE_SCALAR && column->domain == DOMAIN_FLOAT64 && !column->is_categorical,
                "an offset is not a number");
    if (column->shape == SHAPE_SCALAR) {
        require(column->length == 1, "a column has a wrong length");
        require(column->is_categorical || domain_is_ordered(column->domain) || !column_is_feature(column),
                "a text column has no categories");
        return;
    }
    require(!column->is_categorical, "an array has categories");
    if (column->shape == SHAPE_ARRAY)
        require(column->length <= MAX_ARRAY_LENGTH && column->domain <= DOMAIN_BOOLEAN, "an array is out of range");
    else if (column->shape == SHAPE_TAGS)
        require(!domain_is_ordered(column->domain), "a column's tags are not text");
    else
        require(column->domain == DOMAIN_FLOAT64, "a sparse column is not numeric");
}

static void validate_features(const Model *model)
{
    uint64_t unclaimed = 0;
    for (uint32_t c = 0; c < model->column_count; c++) {
        const Column *column = &model->columns[c];
        validate_column(column);
        require(column->role < ROLE_CANDIDATE, "a column is of an unknown kind");
        if (column_is_feature(column) && !column_is_sparse(column))
            unclaimed += column->length;
    }
    for (uint32_t f = 0; f < model->feature_count; f++) {
        const Feature *feature = &model->features[f];
        const Column *column = &model->columns[feature->column];
        require(column_is_feature(column), "a feature reads the target");
        require(column_is_sparse(column) || feature->element < column->length, "a feature lies outside its column");
        unclaimed -= !column_is_sparse(column);
    }
    require(unclaimed == 0, "its features do not match its columns");
}

static void validate_derived(const Model *model, const Feature *feature)
{
    const Column *first = &model->columns[feature->column],
                 *second = &model->columns[model->features[feature->sources[1]].column];
    bool is_single = feature->sources[0] == feature->sources[1];
    if (feature->derivation == DERIVED_STATISTIC)
        require(first->is_categorical && second->is_categorical && statistic_cells(feature) > 0 &&
                    (!is_single || feature->sizes[1] == 1) && feature->element < GBM_MAX(model->class_count, 1),
                "a statistic is not of categories");
    else if (feature->derivation == DERIVED_NONZERO)
        require(is_single && first->shape == SHAPE_SCALAR && first->domain == DOMAIN_FLOAT64 &&
                    !first->is_categorical && feature->element == 0,
                "a feature without zeros is not of a number");
    else
        require(feature->derivation > NOT_DERIVED && feature->derivation < DERIVED_STATISTIC && is_single &&
                    domain_has_calendar(first->domain) && feature->element == 0,
                "a part of the calendar is not of a date");
}

static void validate_keys(const Model *model, const Feature *feature)
{
    bool is_categorical = feature_is_categorical(model, feature);
    for (uint32_t i = 0; i < feature->key_count; i++)
        require(feature->keys[i] > (i == 0 || is_categorical ? KEY_MISSING : feature->keys[i - 1]),
                "a feature's cuts are out of order");
}

static void validate_split(const Model *model, const TreeNode *node)
{
    require(node->kind < NODE_KIND_COUNT && node->feature < tree_feature_count(model), "a split has no feature");
    const Feature *feature = &model->features[node->feature];
    require(node_has_set(node) == feature_is_categorical(model, feature), "a split does not suit its feature");
    if (node->kind == NODE_BITSET)
        require(node->rule == feature->key_count / 32 + 1, "a category set has a wrong size");
    else if (node->kind == NODE_LIST)
        for (uint32_t i = 0; i < node->rule; i++)
            require((i == 0 || node->set[i] > node->set[i - 1]) && node->set[i] <= feature->key_count,
                    "a category list is out of order");
    else
        require(node->rule <= feature->key_count && (node->rule > 0 || node->kind == NODE_MISSING_LEFT),
                "a split has no cut");
}

static void validate_tree(const Model *model, const Tree *tree)
{
    require(tree->output < model->output_count, "a tree has no output");
    uint64_t reached = 1, level_end = 1;
    uint32_t depth = 0;
    for (uint32_t n = 0; n < tree->node_count; n++) {
        const TreeNode *node = &tree->nodes[n];
        require(n < reached, "a node has no parent");
        if (n == level_end) {
            level_end = reached;
            require(++depth <= MAX_TREE_DEPTH, "a tree is too deep");
        }
        if (node->kind == NODE_LEAF) {
            require(fabs(node->value * tree->weight) < 1e290,
                    "a leaf is not finite"); /* nor is any sum of leaves */
        } else {
            validate_split(model, node);
            reached += 2;
        }
    }
    require(reached == tree->node_count, "a split has no children");
}

void model_validate(const Model *model)
{
    validate_task(model);
    validate_features(model);
    for (uint32_t f = 0; f < tree_feature_count(model); f++) {
        if (f >= model->feature_count)
            validate_derived(model, &model->features[f]);
        validate_keys(model, &model->features[f]);
    }
    for (uint32_t t = 0; t < model->tree_count; t++)
        validate_tree(model, &model->trees[t]);
}

void request_validate(const Model *request)
{
    require(model_find_role(request, ROLE_TARGET) >= 0 && !request->feature_count && !request->derived_count &&
                !request->tree_count && !request->curve_count && strlen(request->options) >= 2,
            "it is no request");
    for (const Column *column = request->columns; column < request->columns + request->column_count; column++) {
        validate_column(column);
        require(column->shape == SHAPE_SCALAR || column_is_feature(column) || column->role == ROLE_LEFT_OUT ||
                    (column->role == ROLE_TARGET && column->shape == SHAPE_ARRAY),
                "a label holds many values");
    }
}
