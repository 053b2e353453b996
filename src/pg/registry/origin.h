/* The arguments that a version was trained with, pinned down so that they mean the same in a year. */
#pragma once

#include "pg/rows/source.h"

#include "utils/array.h"
#include "utils/jsonb.h"

typedef struct Origin {
    const char *source, *target;
    Jsonb *options;

    const char *query;   /* the source with every name qualified */
    ArrayType *settings; /* name=value, as in pg_proc.proconfig */
    ArrayType *trusted;  /* the owners of what the source names */
} Origin;

/* Fills in the second part from the first, as this session reads it. */
void origin_pin(Origin *origin, const Source *source);

/*
 * Takes on its settings, and describes its source. Whoever owns a view or a function runs code with the reader's
 * rights, so this fails if a name has passed to a new owner.
 */
Source origin_enter(const Origin *origin);
