/* Stored models. Users have no rights on the tables; these functions check ownership and then act for them. */
#pragma once

#include "pg/module.h"

#include "storage/itemptr.h"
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

/* `function` is one of the extension's, whose schema has the tables. */

/* Fails unless the current user may store a model under this name. */
void registry_check_name(Oid function, const char *name);

/* Returns the new version's gbm_summary. */
Datum registry_store(Oid function, const Version *version);

/* The live version's bytes, or 0 if the current user has none to use. */
size_t registry_model_size(Oid function, const text *name);

/* The row of gbm_registry that named a live version. Every change to a model replaces that row. */
typedef struct RegistryMark {
    Oid table;
    ItemPointerData place;
    TransactionId writer;
    int32 live_version;
} RegistryMark;

/* The model as the active snapshot sees it, still toasted. `mark` may be NULL. */
Datum registry_fetch(Oid function, const text *name, int64 version, RegistryMark *mark);

/* Whether that version is still the name's live one for this snapshot and user. It costs a tenth of a fetch. */
bool registry_mark_holds(const RegistryMark *mark, const text *name);
