/* Chooses the source's columns to train on. */
#pragma once

#include "pg/recipe.h"
#include "pg/source.h"

#include "model/model.h"

/* Returns a model that has only its columns and options, and sets each column's position in the source. */
Model *choose_columns(const Source *source, const char *target, const Recipe *recipe, List **positions);
