/* Changes stored models. Each change first locks the model's row, so they take turns. */
#pragma once

#include "pg/registry/origin.h"
#include "pg/registry/registry.h"
#include "pg/training/training_job.h"

typedef struct Version {
    const char *name, *outcome; /* it goes live if that is "promoted" */
    const bytea *model;
    const Origin *origin; /* both NULL for a model that was saved rather than trained */
    const TrainingCall *training;
    double skill; /* if it was measured on other rows than the model's own curves were; else NaN */
} Version;

/* Fails unless the current user may store a model under this name. */
void check_name_is_free(Oid function, const char *name);

/* Fails unless the current user owns the model, and may write. */
Standing require_owner(Oid function, const char *name);

/* The same after taking the lock, for the row as it is by then. */
Standing lock_model(Oid function, const char *name);

/* Returns the new version's number. It makes the name the current user's if it is free. */
int32 store_version(Oid function, const Version *version);

/* A gbm_summary. Version 0 leaves all but the name and the outcome NULL. */
Datum version_summary(Oid function, const char *name, int32 version, const char *outcome);
