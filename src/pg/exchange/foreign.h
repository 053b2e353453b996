/*
 * Another library's model, on its way to being one of pg_gbm's. A reader describes the task, the features and then
 * the trees.
 */
#pragma once

#include "pg/exchange/document.h"

#include "model/model.h"

typedef struct ForeignFeature {
    const char *name;
    bool is_categorical;
    const Doc *categories; /* their names or numbers, by code; NULL if the column holds the codes themselves */
    bool has_zero_missing; /* some split takes zeros for missing */
} ForeignFeature;

typedef struct ForeignNode {
    int32 left, right; /* -1 for a leaf */
    uint32 feature;
    bool has_set, missing_goes_right, is_zero_missing;
    Key cut;             /* the first key that goes right */
    const double *codes; /* or the categories that do */
    uint32 code_count;
    double value, cover; /* a split's value is its gain */
} ForeignNode;

typedef struct Foreign {
    const Doc *options;
    const char *library;
    Domain domain; /* of its numbers */
    Model model;
    const Doc *classes; /* if the file names them */
    ForeignFeature *features;
    MemoryContext context, tree_memory; /* the second is reset after each tree */

    ByteBuffer trees, keys;
    uint32 *key_slots, key_capacity;
} Foreign;

/* `objective` is the library's name for it, and `own` pg_gbm's if they are quite the same, else NULL. */
void foreign_set_task(Foreign *foreign, const char *objective, const char *own, Link link, uint32 outputs,
                      bool has_classes);

/* The reader fills in what the file says of them. foreign_apply_options then adds what the user says. */
void foreign_set_features(Foreign *foreign, double count);
void foreign_apply_options(Foreign *foreign);

/* How many of the file's rounds to take. `best` is 0 if it names none. */
uint32 foreign_rounds(const Foreign *foreign, uint32 all, uint32 best);

/* Node 0 is the root. The nodes need not outlast the call. */
void foreign_add_tree(Foreign *foreign, const ForeignNode *nodes, uint32 count, uint32 output, double weight);
void foreign_finish(Foreign *foreign);

[[noreturn]] void refuse_import(const Foreign *foreign, const char *what, const char *hint);
char *category_text(const Doc *category);

void read_xgboost(Foreign *foreign, const Doc *root);
void read_lightgbm(Foreign *foreign, char *text);
void read_catboost(Foreign *foreign, const Doc *root);
