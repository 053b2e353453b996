/*
 * Reads stored models. Users have no rights on the tables, so these functions check theirs on the model. `function`
 * is any of the extension's, whose schema has the tables.
 */
#pragma once

#include "pg/module.h"

#include "storage/itemptr.h"

#define LIVE_VERSION PG_INT64_MIN

/* The row of gbm_registry that named a live version. Every change to a model replaces that row. */
typedef struct RegistryMark {
    Oid table;
    ItemPointerData place;
    TransactionId writer;
    int32 live_version; /* or 0 */
} RegistryMark;

/* How the current user stands to a name, under the active snapshot. */
typedef struct Standing {
    bool exists, is_owned, is_usable;
    Oid owner;
    RegistryMark mark;
} Standing;

Oid registry_table(Oid function, const char *name);
Standing registry_standing(Oid function, const text *name);

/* Another role's model is reported like one that does not exist. */
[[noreturn]] void fail_no_model(const char *name);
[[noreturn]] void fail_no_version(const char *name, int32 version);

/* The model as the active snapshot sees it, still toasted. `mark` may be NULL. */
Datum registry_fetch(Oid function, const text *name, int64 version, RegistryMark *mark);

/* Whether that version is still the name's live one for this snapshot and user. It is far cheaper than a fetch. */
bool registry_mark_holds(const RegistryMark *mark, const text *name);

/* The live version's bytes, or 0 if the current user has none to use. */
size_t registry_model_size(Oid function, const text *name);
