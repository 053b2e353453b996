/* Stored models. Users have no rights on the tables; these functions check ownership and then act for them. */
#pragma once

#include "pg/module.h"

#include "utils/jsonb.h"

/* The arguments that a version was trained with. */
typedef struct Origin {
    const char *source, *target;
    Jsonb *options;
} Origin;

typedef struct Timing {
    int gpu;
    double read_seconds, boost_seconds, seconds;
} Timing;

typedef struct Version {
    const char *name;
    bool is_promoted;
    bytea *model;
    const Origin *origin; /* both NULL for a model that was saved rather than trained */
    const Timing *timing;
} Version;

#define LIVE_VERSION PG_INT64_MIN

/* `fcinfo` is the calling function's, whose schema has the tables. */

/* Fails unless the current user may store a model under this name. */
void registry_check_name(FunctionCallInfo fcinfo, const char *name);

/* Returns the new version's gbm_summary. */
Datum registry_store(FunctionCallInfo fcinfo, const Version *version);

/* The model as the active snapshot sees it, still toasted. */
Datum registry_fetch(FunctionCallInfo fcinfo, const text *name, int64 version);
