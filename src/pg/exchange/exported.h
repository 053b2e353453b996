/*
 * A model as other libraries can take it: one vector of numbers in, with NaN for missing. Every feature that trees
 * can split on is in it, derived ones too. A category is its position in its list.
 */
#pragma once

#include "pg/module.h"

#include "lib/stringinfo.h"

#include "model/model.h"

/* A value below the threshold goes left, and a category in the list right. Leaves have no children. */
typedef struct PlainNode {
    uint32 feature, left; /* the right child follows the left one */
    bool has_set, missing_goes_right;
    double threshold, value, cover;
    uint32 *categories, category_count;
} PlainNode;

typedef struct PlainTree {
    uint32 output, node_count;
    PlainNode *nodes;
} PlainTree;

/* Its trees go round by round, with one for each output. The first round holds the base. */
typedef struct Exported {
    const Model *model;
    const char *library;
    uint32 feature_count, tree_count;
    char **names; /* in UTF-8, as the file is */
    PlainTree *trees;
    StringInfoData file;
} Exported;

/* Dates count days, and times seconds, from 1970. */
double exported_number(const Model *model, const Feature *feature, Key key);

[[noreturn]] void refuse_export(const Exported *exported, const char *what, const char *hint);
void append_number(StringInfo file, double number);
void append_categories(StringInfo file, const Model *model, const Feature *feature);

void write_inputs(Exported *exported);
void write_xgboost(Exported *exported);
void write_lightgbm(Exported *exported);
void write_onnx(Exported *exported);
