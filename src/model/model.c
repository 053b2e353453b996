#include "model/model.h"

#include <stdio.h>

int model_find_role(const Model *model, Role role)
{
    for (uint32_t c = 0; c < model->column_count; c++)
        if (model->columns[c].role == role)
            return (int)c;
    return -1;
}

char *model_feature_name(const Model *model, const Feature *feature)
{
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
