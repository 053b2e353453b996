/* Models ready to score, kept between calls so that a row costs no decoding. */
#pragma once

#include "pg/encoder.h"

#include "lib/ilist.h"
#include "utils/array.h"

#include "model/scorer.h"

typedef struct LoadedModel {
    Model *model;
    Scorer scorer;
    uint32 *codes;
    int64 *sums;
    double *outputs;
    text **labels; /* the classes, in the database's encoding; filled as they are needed */
    List *bindings;

    MemoryContext context;
    dlist_node recency;
    struct varlena *identity; /* the datum that it came from, which is small if that was a TOAST pointer */
} LoadedModel;

/* In the current memory context, and not cached. */
LoadedModel *model_load(const bytea *sealed);

/* The bytes of a call's first argument, which is a name or a model. */
bytea *model_argument(FunctionCallInfo fcinfo);

/* The same argument, loaded. It stays valid until the next call of this function. It uses fn_extra. */
LoadedModel *cached_model_argument(FunctionCallInfo fcinfo);

void require_classes(const Model *model);
const text *class_label(LoadedModel *loaded, uint32 number);

/* A float8[] of zeros, one for each output. */
ArrayType *new_output_array(const Model *model);
