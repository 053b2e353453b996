/* The library's settings, and what every file of it includes first. */
#pragma once

#include "postgres.h"

#include "fmgr.h"
#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#endif

#include "model/host.h"

extern int gbm_memory_limit, gbm_gpu_memory_limit; /* kB */
extern int gbm_idle_timeout, gbm_rank_timeout;     /* seconds */
extern int gbm_max_jobs;
extern bool gbm_enable_batching;
extern char *gbm_gpu_role, *gbm_network_interface;

/* gbm.max_threads, or the CPUs that this process may use if those are fewer. */
int gbm_thread_limit(void);

/* For work on a model that can take a hundred times its bytes. Meanwhile gbm_alloc fails at gbm.memory_limit. */
Datum within_memory_limit(const char *name, bytea *(*function)(FunctionCallInfo), FunctionCallInfo fcinfo);

/* Models and the engine speak UTF-8, whatever the database's encoding. */
char *to_utf8(const char *text);
char *from_utf8(const char *text);

/* Adds a row to the result of a function that called InitMaterializedSRF. */
void put_row(FunctionCallInfo fcinfo, Datum *values, bool *nulls);

/* A NULL argument is an error that names it. */
void require_argument(FunctionCallInfo fcinfo, int number, const char *name);
char *required_text_argument(FunctionCallInfo fcinfo, int number, const char *name);
uint32 count_argument(FunctionCallInfo fcinfo, int number, const char *name, int least, int most);
