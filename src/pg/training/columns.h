/* Chooses the source's columns to train on. */
#pragma once

#include "pg/rows/source.h"
#include "pg/training/recipe.h"

#include "model/model.h"

/* A column that is neither a feature nor the target, and the option that names it. */
typedef struct LabelSpec {
    Role role;
    const char *option;
    Domain first_domain, last_domain;
    const char *needs;
} LabelSpec;

#define LABEL_COUNT 9
extern const LabelSpec LABELS[LABEL_COUNT];

/*
 * Returns a model that has only its columns and options, and sets each column's position in the source. With an
 * initial model, the features are that one's.
 */
Model *choose_columns(const Source *source, const char *target, Recipe *recipe, const Model *initial,
                      List **positions);
