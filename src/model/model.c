#include "model/model.h"

#include <stdio.h>

#include "model/scorer.h"

int model_find_role(const Model *model, Role role)
{
    for (uint32_t c = 0; c < model->column_count; c++)
        if (model->columns[c].role == role)
            return (int)c;
    return -1;
}

const Column *model_target(const Model *model)
{
    int target = model_find_role(model, ROLE_TARGET);
    if (target < 0)
        model_damaged("it has no target");
    return &model->columns[target];
}

const char *const DERIVATION_NAMES[] = {
    "", "weekday", "day_of_month", "month", "week_of_year", "time_of_day", "target_level", "nonzero"};

static char *derived_name(const Model *model, const Feature *feature)
{
    const char *first = model->columns[feature->column].name, *second = "", *of_class = "";
    if (feature->sources[1] != feature->sources[0])
        second = model->columns[model->features[feature->sources[1]].column].name;
    if (feature->derivation == DERIVED_STATISTIC && model->class_count > 2)
        of_class = model->classes[feature->element];
    size_t size = strlen(first) + strlen(second) + strlen(of_class) + 32;
    char *name = gbm_alloc(size);
    snprintf(name, size, "%s(%s%s%s%s%s)", DERIVATION_NAMES[feature->derivation], first, *second ? " & " : "",
             second, *of_class ? " for " : "", of_class);
    return name;
}

char *model_feature_name(const Model *model, const Feature *feature)
{
    if (feature->derivation)
        return derived_name(model, feature);
    const Column *column = &model->columns[feature->column];
    char subscript[16] = "";
    if (column->shape == SHAPE_ARRAY)
        snprintf(subscript, sizeof subscript, "[%u]", feature->element + 1);
    const char *suffix = column_is_sparse(column) ? feature->sparse_name : subscript;
    size_t size = strlen(column->name) + strlen(suffix) + 1;
    char *name = gbm_alloc(size);
    snprintf(name, size, "%s%s", column->name, suffix);
    return name;
}

bool node_sends_right(const TreeNode *node, uint32_t code)
{
    return node->kind == NODE_LIST     ? list_has(node->set, node->rule, code)
           : node->kind == NODE_BITSET ? bitset_has(node->set, code)
                                       : code_is_above(code, node->rule, node->kind == NODE_MISSING_RIGHT);
}

ByteBuffer node_categories(const TreeNode *node, uint32_t categories)
{
    ByteBuffer positions = {};
    for (uint32_t i = 0; i < (node->kind == NODE_LIST ? node->rule : categories); i++) {
        uint32_t code = node->kind == NODE_LIST ? node->set[i] : i + 1;
        if (code && (node->kind == NODE_LIST || bitset_has(node->set, code)))
            *BUFFER_PUSH(&positions, uint32_t) = code - 1;
    }
    return positions;
}

void node_take_set(TreeNode *node, const uint32_t *bits, uint32_t categories)
{
    uint32_t words = categories / 32 + 1, members = 0;
    for (uint32_t w = 0; w < words; w++)
        members += (uint32_t)__builtin_popcount(bits[w]);
    node->kind = members < words ? NODE_LIST : NODE_BITSET;
    node->rule = GBM_MIN(members, words);
    node->set = GBM_NEW(uint32_t, node->rule);
    if (node->kind == NODE_BITSET) {
        memcpy(node->set, bits, words * sizeof *bits);
        return;
    }
    for (uint32_t w = 0, count = 0; w < words; w++)
        for (uint32_t left = bits[w]; left; left &= left - 1)
            node->set[count++] = w * 32 + (uint32_t)__builtin_ctz(left);
}

const Curve *model_score_curve(const Model *model)
{
    const Curve *last = model->curve_count ? &model->curves[model->curve_count - 1] : NULL;
    return last && last->is_held_out && model->rounds >= 1 && model->rounds <= last->rounds ? last : NULL;
}
