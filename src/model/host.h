/*
 * What shared code needs from the program it is linked into. The extension answers with palloc and ereport, the
 * engine with a job's memory and failure. Both release everything after a failure, so callers need no clean-up.
 */
#pragma once

#include "model/portable.h"

#define SQLSTATE_UNSUPPORTED "0A000"
#define SQLSTATE_BAD_DATA "22000"
#define SQLSTATE_BAD_PARAMETER "22023"
#define SQLSTATE_BAD_MODEL "22P03"
#define SQLSTATE_ARRAY_LENGTH "2202E"
#define SQLSTATE_NO_DEVICE "55000"
#define SQLSTATE_DISK_FULL "53100"
#define SQLSTATE_OUT_OF_MEMORY "53200"
#define SQLSTATE_CONFIGURED_LIMIT "53400"
#define SQLSTATE_PROGRAM_LIMIT "54000"
#define SQLSTATE_CANCELED "57014"
#define SQLSTATE_SYSTEM "58000"
#define SQLSTATE_PROTOCOL "08P01"

#ifdef __cplusplus
extern "C" {
#endif

/* Returns zeroed memory, never NULL. */
void *gbm_alloc(size_t size);
void gbm_free(void *memory);

/* The message is UTF-8. The hint may be NULL. */
[[noreturn]] void gbm_fail(const char *sqlstate, const char *hint, const char *format, ...)
    __attribute__((format(__printf__, 3, 4)));

#ifdef __cplusplus
}
#endif

#define GBM_NEW(type, count) ((type *)gbm_alloc(sizeof(type) * (size_t)(count)))
