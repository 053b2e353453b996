/* A small file for each running job, since an extension that is not preloaded has no shared memory. */
#pragma once

#include "pg/module.h"

#include "boost/report.h"

/* Returns a descriptor for the engine to write to. The file goes with the current memory context. */
int progress_open(const char *model_name);
void progress_set_device(int file, const char *name);

/* For a job whose engines are elsewhere. */
void progress_set_phase(int file, Phase phase, uint64 rows);
