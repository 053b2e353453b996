#include "boost/holdout.h"

#include "boost/sort.h"

/* The training metrics are measured on about so many rows. */
#define WATCHED_ROWS 32768

/* Below so many rows, a holdout that nobody asked for would say nothing and cost much. */
#define LEAST_ROWS_TO_HOLD_OUT 100

/* With fewer distinct rows than this, and each repeated, whole groups of copies would be too coarse a holdout. */
#define FEW_DISTINCT_ROWS 1000

#define HOLD_OUT_NONE UINT64_MAX

typedef struct KeyList {
    const Holdout *holdout;
    Sorting sorting;
    size_t count;
} KeyList;

static void list_key(void *argument, const RawRow *row, uint32_t copies)
{
    KeyList *list = argument;
    list->sorting.keys[list->count] = holdout_key(list->holdout, row);
    list->sorting.values[list->count++] = copies;
}

/* The boundary between two keys that leaves nearest to this share above it. */
static Key threshold_for_share(const Intake *intake, const Holdout *holdout, double share)
{
    size_t room = intake->sample_size.distinct;
    Key *keys = GBM_NEW(Key, 2 * room), threshold = HOLD_OUT_NONE;
    uint32_t *copies = GBM_NEW(uint32_t, 2 * room);
    KeyList list = {holdout, {keys, keys + room, copies, copies + room}, 0};
    sample_visit(intake->sample, list_key, &list);
    sort_on_host(&list.sorting, list.count);
    double wanted = share * (double)intake->sample_size.rows, above = 0, least_miss = INFINITY;
    for (size_t i = list.count; i > 1; i--) {
        above += list.sorting.values[i - 1];
        if (list.sorting.keys[i - 2] != list.sorting.keys[i - 1] && fabs(above - wanted) < least_miss) {
            least_miss = fabs(above - wanted);
            threshold = list.sorting.keys[i - 2];
        }
    }
    gbm_free(keys);
    gbm_free(copies);
    return threshold;
}

Holdout choose_holdout(const Intake *intake, const Label *labels, const Options *options)
{
    Holdout holdout = {.by = labels[ROLE_HOLDOUT_GROUP].column != NO_COLUMN ? labels[ROLE_HOLDOUT_GROUP]
                                                                            : labels[ROLE_GROUP],
                       .is_hashed = true,
                       .salt = hash_mix((uint64_t)options->random_state + HASH_STEP),
                       .threshold = options->only_evaluates ? 0 : HOLD_OUT_NONE,
                       .watched_share = (float)(WATCHED_ROWS / GBM_MAX(intake->sample_size.all_distinct, 1))};
    if (labels[ROLE_HOLDOUT_FLAG].column != NO_COLUMN)
        return (Holdout){labels[ROLE_HOLDOUT_FLAG], false, 0, key_of_int32(0), holdout.watched_share};
    if (labels[ROLE_HOLDOUT_ORDER].column != NO_COLUMN) {
        holdout.by = labels[ROLE_HOLDOUT_ORDER];
        holdout.is_hashed = false;
    }
    if (options->validation_fraction > 0 &&
        !(options->is_holdout_optional && intake->rows < LEAST_ROWS_TO_HOLD_OUT))
        holdout.threshold = threshold_for_share(intake, &holdout, options->validation_fraction);
    return holdout;
}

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
    const Holdout *holdout; /* NULL if the sides stay as they are */
} CopyCounter;

/* Copies are alike in everything, so it does not matter which gets which number. */
static void number_rows(CopyCounter *counter, const Key *full_hashes, uint32_t *hashes, uint8_t *sides,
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
            sides[r] = (uint8_t)side_of(counter->holdout, hash_mix(id + counter->holdout->salt), hashes[r]);
    }
}

/* The hashes are divided into partitions, as many as it takes for one's table to fit in memory. */
void number_copies(Dataset *dataset, const Intake *intake, Holdout holdout, const Options *options)
{
    enum { CHUNK = 65536 };
    const Device *device = dataset->store->device;
    Key *full_hashes = GBM_NEW(Key, CHUNK);
    uint32_t *hashes = GBM_NEW(uint32_t, CHUNK);
    uint8_t *sides = GBM_NEW(uint8_t, CHUNK);
    size_t slots = (size_t)(intake->sample_size.all_distinct * 2) + 1024;
    CopyCounter counter = {.capacity = GBM_CLAMP(job_memory_left() / 24, 1024, slots),
                           .holdout = holds_out_copies(intake, &holdout, options) ? &holdout : NULL};
    counter.partitions = divide_up(slots, counter.capacity);
    holdout.threshold = (Key)((1 - options->validation_fraction) * 0x1p63) * 2 - 1;
    for (; counter.partition < counter.partitions; counter.partition++) {
        counter.hashes = GBM_NEW(Key, counter.capacity);
        counter.counts = GBM_NEW(uint32_t, counter.capacity);
        for (uint32_t p = 0; p < dataset->page_count; p++) {
            Page page = dataset_open(dataset, p);
            for (size_t at = 0; at < page.rows; at += CHUNK) {
                size_t count = GBM_MIN(CHUNK, page.rows - at);
                job_check();
                device->download(full_hashes, page.full_hashes + at, count * sizeof *full_hashes);
                device->download(hashes, page.hashes + at, count * sizeof *hashes);
                device->download(sides, page.sides + at, count);
                number_rows(&counter, full_hashes, hashes, sides, count);
                device->upload(page.hashes + at, hashes, count * sizeof *hashes);
                device->upload(page.sides + at, sides, count);
            }
            dataset_close(dataset, p, PAGE_REWRITTEN);
        }
        gbm_free(counter.hashes);
        gbm_free(counter.counts);
    }
    gbm_free(full_hashes);
    gbm_free(hashes);
    gbm_free(sides);
}
