/*
 * Where a job's bulk data lives. A blob goes to the fastest tier that has room: the device, host memory, or one
 * unlinked temporary file. Any thread of the job may call these functions.
 */
#pragma once

#include "boost/device.h"
#include "boost/job.h"
#include "model/buffer.h"

typedef enum Tier { TIER_DEVICE, TIER_HOST, TIER_DISK } Tier;

/* How far a kind of blob may fill each tier; the rest is kept for what comes after it. */
typedef enum BlobUse { BLOB_LOG, BLOB_RAW_ROWS, BLOB_PAGE } BlobUse;

typedef struct Blob {
    struct Blob *next; /* among the blobs on the device */
    Tier tier;
    size_t size;
    char *memory;
    size_t file_offset;
} Blob;

typedef struct Store {
    const Device *device;
    size_t device_limit;
    const char *spill_directory;
    size_t spill_limit;

    pthread_mutex_t lock; /* guards what follows */
    Blob *device_blobs;
    size_t device_used, spill_used, spill_end;
    int spill_file;
} Store;

/* A device_limit of 0 takes most of what the device has free. So many ranks share that. */
void store_open(Store *store, const Device *device, size_t device_limit, uint32_t sharers,
                const char *spill_directory, size_t spill_limit);
void store_close(Store *store);

/* What the device's memory may hold, and what is left of it. For the CPU, that is host memory. */
size_t store_device_limit(const Store *store);
size_t store_device_left(const Store *store);

Blob *store_add(Store *store, size_t size, BlobUse use);
void store_drop(Store *store, Blob *blob);

/* Device memory that cannot spill. The last two last as long as the store. */
Blob *store_require(Store *store, size_t size);
void *store_zeros(Store *store, size_t size);
const void *store_share(Store *store, const void *host_data, size_t size);

bool blob_is_resident(const Store *store, const Blob *blob);
void blob_write(Store *store, Blob *blob, size_t offset, const void *host_data, size_t size);

void blob_read_file(const Store *store, const Blob *blob, char *host_data); /* all of one that is on disk */

/* Copy between a blob that is not resident and the same offset in a window of device memory. */
void blob_load(Store *store, const Blob *blob, char *window, size_t offset, size_t size);
void blob_save(Store *store, Blob *blob, const char *window, size_t offset, size_t size);

Coder store_share_coder(Store *store, const Coder *coder);
Scorer store_share_scorer(Store *store, const Scorer *scorer);

/* Room on the device to sort so many keys. */
Sorting store_sorting(Store *store, size_t count);
