#include "boost/log.h"

typedef struct LogAddition {
    Log *log;
    Blob *blob;
} LogAddition;

static void add_to_log(void *argument)
{
    LogAddition *addition = argument;
    *BUFFER_PUSH(&addition->log->blobs, Blob *) = addition->blob;
    addition->log->size += addition->blob->size;
}

void log_append(Store *store, Log *log, const void *data, size_t size)
{
    LogAddition addition = {log, store_add(store, size, BLOB_LOG)};
    blob_write(store, addition.blob, 0, data, size);
    job_locked(&log->lock, add_to_log, &addition);
}

size_t log_chunk_count(const Log *log)
{
    return BUFFER_COUNT(&log->blobs, Blob *);
}

const char *log_read(Store *store, const Log *log, size_t chunk, ByteBuffer *scratch, size_t *size)
{
    const Blob *blob = BUFFER_ITEMS(&log->blobs, Blob *)[chunk];
    *size = blob->size;
    if (blob->tier == TIER_HOST)
        return blob->memory;
    buffer_reserve(scratch, blob->size);
    blob_read_file(store, blob, scratch->data);
    return scratch->data;
}

void log_release(Store *store, Log *log)
{
    for (size_t chunk = 0; chunk < log_chunk_count(log); chunk++)
        store_drop(store, BUFFER_ITEMS(&log->blobs, Blob *)[chunk]);
    buffer_release(&log->blobs);
}
