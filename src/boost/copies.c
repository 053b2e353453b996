/* Copy numbers, which tell equal rows apart. */
#include "boost/holdout.h"

#include "boost/ranks.h"

/* With fewer distinct rows than this, and each repeated, whole groups of copies would be too coarse a holdout. */
#define FEW_DISTINCT_ROWS 1000

static bool holds_out_copies(const Intake *intake, const Holdout *holdout, const Options *options)
{
    const SampleSize *sample = &intake->sample_size;
    return options->validation_fraction > 0 && holdout->by.column == NO_COLUMN &&
           intake->rows >= LEAST_ROWS_TO_HOLD_OUT && sample->all_distinct < FEW_DISTINCT_ROWS &&
           sample->rows >= 4 * sample->distinct;
}

bool needs_copy_numbers(const Intake *intake, const Holdout *holdout, const Options *options)
{
    const SampleSize *sample = &intake->sample_size;
    bool samples_copies = options->subsample < 1 && !objective_ranks((uint32_t)options->objective) &&
                          (sample->is_complete ? sample->rows > sample->distinct
                                               : (double)intake->rows > 1.05 * sample->all_distinct);
    return samples_copies || holds_out_copies(intake, holdout, options);
}

typedef struct CopyCounter {
    Key *hashes;
    uint32_t *counts;
    size_t capacity, partitions, partition;
    const Holdout *holdout; /* NULL if the parts stay as they are */
} CopyCounter;

/* Copies are alike in everything, so it does not matter which gets which number. */
static void number_rows(CopyCounter *counter, const Key *full_hashes, uint32_t *hashes, uint8_t *parts,
                        size_t count)
{
    for (size_t r = 0; r < count; r++) {
        if (full_hashes[r] / counter->capacity % counter->partitions != counter->partition)
            continue;
        size_t slot = full_hashes[r] % counter->capacity, probes = 0;
        for (; counter->counts[slot] && counter->hashes[slot] != full_hashes[r];
             slot = (slot + 1) % counter->capacity)
            if (++probes == counter->capacity)
                gbm_fail(SQLSTATE_OUT_OF_MEMORY, "Raise gbm.memory_limit.",
                         "there are too many distinct rows to number");
        counter->hashes[slot] = full_hashes[r];
        uint64_t id = hash_mix(full_hashes[r] + counter->counts[slot]++ * HASH_STEP);
        hashes[r] = (uint32_t)id;
        if (counter->holdout)
            parts[r] = part_of(counter->holdout, 0, hash_mix(id + counter->holdout->salt));
    }
}

static void number_pages(Dataset *dataset, CopyCounter *counter)
{
    enum { CHUNK = 65536 };
    const Device *device = dataset->store->device;
    Key *full_hashes = GBM_NEW(Key, CHUNK);
    uint32_t *hashes = GBM_NEW(uint32_t, CHUNK);
    uint8_t *parts = GBM_NEW(uint8_t, CHUNK);
    for (uint32_t p = 0; p < dataset->page_count; p++) {
        Page page = dataset_open(dataset, p);
        for (size_t at = 0; at < page.rows; at += CHUNK) {
            size_t count = GBM_MIN(CHUNK, page.rows - at);
            job_check();
            device->download(full_hashes, page.full_hashes + at, count * sizeof *full_hashes);
            device->download(hashes, page.hashes + at, count * sizeof *hashes);
            device->download(parts, page.parts + at, count);
            number_rows(counter, full_hashes, hashes, parts, count);
            device->upload(page.hashes + at, hashes, count * sizeof *hashes);
            device->upload(page.parts + at, parts, count);
        }
        dataset_close(dataset, p, PAGE_REWRITTEN);
    }
    gbm_free(full_hashes);
    gbm_free(hashes);
    gbm_free(parts);
}

/*
 * The hashes are divided into partitions, as many as it takes for one's table to fit in memory. Each rank counts
 * on from the table of the one before.
 */
void number_copies(Dataset *dataset, const Intake *intake, Holdout holdout, const Options *options)
{
    size_t slots = (size_t)(intake->sample_size.all_distinct * 2) + 1024;
    CopyCounter counter = {.capacity = ranks_least(GBM_CLAMP(job_memory_left() / 24, 1024, slots)),
                           .holdout = holds_out_copies(intake, &holdout, options) ? &holdout : NULL};
    counter.partitions = divide_up(slots, counter.capacity);
    Key boundaries[MAX_FOLDS];
    for (uint32_t b = 0; b + 1 < holdout.parts; b++)
        boundaries[b] = (Key)((1 - share_above(&holdout, options, b)) * 0x1p63) * 2 - 1;
    holdout.boundaries = boundaries;
    for (; counter.partition < counter.partitions; counter.partition++) {
        counter.hashes = GBM_NEW(Key, counter.capacity);
        counter.counts = GBM_NEW(uint32_t, counter.capacity);
        for (uint32_t rank = 0; rank < rank_count(); rank++) {
            if (rank > 0) {
                ranks_broadcast(rank - 1, counter.hashes, counter.capacity * sizeof(Key));
                ranks_broadcast(rank - 1, counter.counts, counter.capacity * sizeof(uint32_t));
            }
            if (rank == own_rank())
                number_pages(dataset, &counter);
        }
        gbm_free(counter.hashes);
        gbm_free(counter.counts);
    }
}
