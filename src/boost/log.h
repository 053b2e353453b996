/* Chunks that are written once and read back in any order, on the host. */
#pragma once

#include "boost/store.h"

typedef struct Log {
    pthread_mutex_t lock;
    ByteBuffer blobs;
    size_t size;
} Log;

void log_append(Store *store, Log *log, const void *data, size_t size);
size_t log_chunk_count(const Log *log);
const char *log_read(Store *store, const Log *log, size_t chunk, ByteBuffer *scratch, size_t *size);
void log_release(Store *store, Log *log);
