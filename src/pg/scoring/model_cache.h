/* Models ready to score, kept between calls so that a row costs no decoding. */
#pragma once

#include "pg/rows/encoder.h"

#include "lib/ilist.h"
#include "utils/array.h"

#include "model/batch_scorer.h"
#include "model/shap.h"
#include "pg/registry/registry.h"

typedef struct LoadedModel {
    Model *model;
    Scorer scorer;
    uint32 *codes;
    int64 *sums;
    double *outputs;
    List *bindings;

    /* These are made when they are first needed. */
    text **labels; /* the classes, in the database's encoding */
    BatchScorer *batch_scorer;
    Explainer explainer;
    Coder whole_coder; /* of all the features, used or not */
    double *shap_bases;

    MemoryContext context;
    dlist_node recency;
    int pins;
    text *name; /* under which it was last found live, and where the registry said so */
    RegistryMark mark;
    struct varlena *identity; /* the datum that it came from, which is small if that was a TOAST pointer */
} LoadedModel;

/* In the current memory context, and not cached. */
LoadedModel *model_load(const bytea *sealed);

/* The cached model of a bytea. Like the next, it stays valid until another model is looked up. */
LoadedModel *model_cache_find(Datum value);

/* Keeps it for as long as the current memory context lasts. */
void model_cache_pin(LoadedModel *loaded);

/* The cached model of a call's first argument, which is a name or a model. It uses fn_extra. */
LoadedModel *cached_model_argument(FunctionCallInfo fcinfo);

/* That argument's bytes. */
bytea *model_argument(FunctionCallInfo fcinfo);

void require_classes(const Model *model);
const text *class_label(LoadedModel *loaded, uint32 number);

/* A float8[] of zeros. */
ArrayType *new_float8_array(size_t count);
