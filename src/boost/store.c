#include "boost/store.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* Host memory that data which can spill leaves alone, however low the limit. */
#define HOST_RESERVE (32 * MIB)
#define FILE_BLOCK 4096

void store_open(Store *store, const Device *device, size_t device_limit, uint32_t sharers,
                const char *spill_directory, size_t spill_limit)
{
    *store = (Store){.device = device,
                     .spill_directory = spill_directory,
                     .spill_limit = spill_limit,
                     .lock = PTHREAD_MUTEX_INITIALIZER,
                     .spill_file = -1};
    if (!device->is_host) {
        size_t available = device->free_memory() / 8 * 7;
        store->device_limit = (device_limit ? GBM_MIN(device_limit, available) : available) / GBM_MAX(sharers, 1);
    }
}

void store_close(Store *store)
{
    for (const Blob *blob = store->device_blobs; blob; blob = blob->next)
        store->device->release(blob->memory);
    if (store->device && !store->device->is_host)
        store->device->trim();
    if (store->device && store->spill_file >= 0)
        close(store->spill_file);
}

size_t store_device_limit(const Store *store)
{
    return store->device->is_host ? current_job()->memory_limit : store->device_limit;
}

size_t store_device_left(const Store *store)
{
    return store->device->is_host ? job_memory_left() : store->device_limit - store->device_used;
}

static bool place_on_device(Store *store, Blob *blob, size_t ceiling)
{
    pthread_mutex_lock(&store->lock);
    if (store->device_used + blob->size <= ceiling && (blob->memory = store->device->allocate(blob->size))) {
        store->device_used += blob->size;
        blob->tier = TIER_DEVICE;
        blob->next = store->device_blobs;
        store->device_blobs = blob;
    }
    pthread_mutex_unlock(&store->lock);
    return blob->memory;
}

[[noreturn]] static void fail_spilling(const char *action)
{
    gbm_fail(errno == ENOSPC || errno == EDQUOT ? SQLSTATE_DISK_FULL : SQLSTATE_SYSTEM,
             "Free some disk space, set temp_tablespaces, or raise gbm.memory_limit.",
             "could not %s a temporary file: %m", action);
}

/* The name is gone at once, so no crash leaves the file behind; its prefix is one that PostgreSQL cleans up. */
static void open_spill_file(void *argument)
{
    Store *store = argument;
    if (store->spill_file >= 0)
        return;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/pgsql_tmp_gbm_XXXXXX", store->spill_directory);
    mkdir(store->spill_directory, S_IRWXU | S_IRWXG);
    store->spill_file = mkstemp(path);
    if (store->spill_file < 0)
        fail_spilling("create");
    unlink(path);
}

static void place_on_disk(Store *store, Blob *blob)
{
    job_locked(&store->lock, open_spill_file, store);
    size_t size = round_up(blob->size, FILE_BLOCK);
    pthread_mutex_lock(&store->lock);
    blob->tier = TIER_DISK;
    blob->file_offset = store->spill_end;
    store->spill_end += size;
    store->spill_used += size;
    bool fits = store->spill_used <= store->spill_limit;
    pthread_mutex_unlock(&store->lock);
    if (!fits)
        gbm_fail(SQLSTATE_CONFIGURED_LIMIT, "Raise temp_file_limit or gbm.memory_limit.",
                 "temporary file size exceeds temp_file_limit (%zu kB)", store->spill_limit / KIB);
}

Blob *store_add(Store *store, size_t size, BlobUse use)
{
    Blob *blob = GBM_NEW(Blob, 1);
    blob->size = size;
    size_t eighths = use == BLOB_PAGE ? 6 : 4, limit = current_job()->memory_limit;
    if (use != BLOB_LOG && !store->device->is_host &&
        place_on_device(store, blob, store->device_limit / 8 * eighths))
        return blob;
    blob->tier = TIER_HOST;
    blob->memory = job_try_alloc(size, GBM_MIN(limit / 8 * eighths, limit - GBM_MIN(limit, HOST_RESERVE)));
    if (!blob->memory)
        place_on_disk(store, blob);
    return blob;
}

void store_drop(Store *store, Blob *blob)
{
    pthread_mutex_lock(&store->lock);
    if (blob->tier == TIER_DEVICE) {
        Blob **link = &store->device_blobs;
        while (*link != blob)
            link = &(*link)->next;
        *link = blob->next;
        store->device_used -= blob->size;
        store->device->release(blob->memory);
    } else if (blob->tier == TIER_DISK) {
        size_t size = round_up(blob->size, FILE_BLOCK);
        if (fallocate(store->spill_file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)blob->file_offset,
                      (off_t)size) == 0)
            store->spill_used -= size;
    }
    pthread_mutex_unlock(&store->lock);
    if (blob->tier == TIER_HOST)
        gbm_free(blob->memory);
    gbm_free(blob);
}

Blob *store_require(Store *store, size_t size)
{
    Blob *blob = GBM_NEW(Blob, 1);
    *blob = (Blob){.tier = TIER_HOST, .size = GBM_MAX(size, 1)};
    if (store->device->is_host)
        blob->memory = gbm_alloc(size);
    else if (!place_on_device(store, blob, store->device_limit))
        gbm_fail(SQLSTATE_OUT_OF_MEMORY,
                 "Raise gbm.gpu_memory_limit, wait for other jobs to end, or lower max_depth or max_bin.",
                 "the GPU has no room for %zu MB more; the job holds %zu MB of the %zu MB that it may use",
                 divide_up(size, MIB), store->device_used / MIB, store->device_limit / MIB);
    return blob;
}

void *store_zeros(Store *store, size_t size)
{
    char *memory = store_require(store, size)->memory;
    if (!store->device->is_host)
        store->device->clear(memory, size);
    return memory;
}

const void *store_share(Store *store, const void *host_data, size_t size)
{
    if (store->device->is_host)
        return host_data;
    char *memory = store_require(store, size)->memory;
    store->device->upload(memory, host_data, size);
    return memory;
}

Coder store_share_coder(Store *store, const Coder *coder)
{
    Coder shared = *coder;
    shared.features = store_share(store, coder->features, coder->feature_count * sizeof(FeatureCoder));
    shared.keys = store_share(store, coder->keys, coder->key_count * sizeof(Key));
    shared.key_codes = store_share(store, coder->key_codes, coder->key_count * sizeof(uint32_t));
    shared.cells = store_share(store, coder->cells, coder->cell_count);
    shared.sparse_ids = store_share(store, coder->sparse_ids, coder->sparse_count * sizeof(Key));
    shared.sparse_features = store_share(store, coder->sparse_features, coder->sparse_count * sizeof(uint32_t));
    return shared;
}

Scorer store_share_scorer(Store *store, const Scorer *scorer)
{
    Scorer shared = *scorer;
    shared.coder = store_share_coder(store, &scorer->coder);
    shared.trees = store_share(store, scorer->trees, scorer->tree_count * sizeof(ScoreTree));
    shared.nodes = store_share(store, scorer->nodes, scorer->node_count * sizeof(ScoreNode));
    shared.leaves = store_share(store, scorer->leaves, scorer->node_count * sizeof(int64_t));
    shared.sets = store_share(store, scorer->sets, scorer->set_words * sizeof(uint32_t));
    return shared;
}

Sorting store_sorting(Store *store, size_t count)
{
    Sorting sorting = {};
    store->device->sort(&sorting, count);
    sorting.scratch = store_zeros(store, sorting.scratch_size);
    sorting.keys = store_zeros(store, count * sizeof(Key));
    sorting.spare_keys = store_zeros(store, count * sizeof(Key));
    sorting.values = store_zeros(store, count * sizeof(uint32_t));
    sorting.spare_values = store_zeros(store, count * sizeof(uint32_t));
    return sorting;
}

bool blob_is_resident(const Store *store, const Blob *blob)
{
    return blob->tier == (store->device->is_host ? TIER_HOST : TIER_DEVICE);
}

static void write_file(const Store *store, const char *data, size_t size, size_t offset)
{
    for (ssize_t done; size; data += done, offset += done, size -= done)
        if ((done = pwrite(store->spill_file, data, size, (off_t)offset)) < 0)
            fail_spilling("write");
}

static void read_file(const Store *store, char *data, size_t size, size_t offset)
{
    for (ssize_t done; size; data += done, offset += done, size -= done) {
        errno = EIO;
        if ((done = pread(store->spill_file, data, size, (off_t)offset)) <= 0)
            fail_spilling("read");
    }
}

void blob_write(Store *store, Blob *blob, size_t offset, const void *host_data, size_t size)
{
    if (blob->tier == TIER_DEVICE)
        store->device->upload(blob->memory + offset, host_data, size);
    else if (blob->tier == TIER_HOST)
        memcpy(blob->memory + offset, host_data, size);
    else
        write_file(store, host_data, size, blob->file_offset + offset);
}

void blob_load(Store *store, const Blob *blob, char *window, size_t offset, size_t size)
{
    if (blob->tier == TIER_HOST) {
        store->device->upload(window + offset, blob->memory + offset, size);
    } else if (store->device->is_host) {
        read_file(store, window + offset, size, blob->file_offset + offset);
    } else {
        char *relay = gbm_alloc(MIB);
        for (size_t at = offset, end = offset + size; at < end; at += MIB) {
            read_file(store, relay, GBM_MIN(MIB, end - at), blob->file_offset + at);
            store->device->upload(window + at, relay, GBM_MIN(MIB, end - at));
        }
        gbm_free(relay);
    }
}

void blob_save(Store *store, Blob *blob, const char *window, size_t offset, size_t size)
{
    if (blob->tier == TIER_HOST) {
        store->device->download(blob->memory + offset, window + offset, size);
    } else if (store->device->is_host) {
        write_file(store, window + offset, size, blob->file_offset + offset);
    } else {
        char *relay = gbm_alloc(MIB);
        for (size_t at = offset, end = offset + size; at < end; at += MIB) {
            store->device->download(relay, window + at, GBM_MIN(MIB, end - at));
            write_file(store, relay, GBM_MIN(MIB, end - at), blob->file_offset + at);
        }
        gbm_free(relay);
    }
}

void blob_read_file(const Store *store, const Blob *blob, char *host_data)
{
    read_file(store, host_data, blob->size, blob->file_offset);
}
