#include "boost/holdout.h"

#include "boost/ranks.h"
#include "boost/sort.h"

/* The training metrics are measured on about so many rows. */
#define WATCHED_ROWS 10000

/* Below so many rows, a holdout that nobody asked for would say nothing and cost much. */
#define LEAST_ROWS_TO_HOLD_OUT 100

/* With fewer distinct rows than this, and each repeated, whole groups of copies would be too coarse a holdout. */
#define FEW_DISTINCT_ROWS 1000

/* Up to so many rows times outputs, one holdout is too noisy to stop by, and folds cost little. */
#define MOST_FOLDED_CELLS 10000
#define CHOSEN_FOLDS 5

#define HOLD_OUT_NONE UINT64_MAX

typedef struct Keyed {
    Key key;
    uint32_t stratum, copies;
} Keyed;

typedef struct KeyList {
    const Holdout *holdout;
    Label target;
    Coder classes;
    Sorting sorting;
    Keyed *rows;
    size_t count;
} KeyList;

static void list_key(void *argument, const RawRow *row, uint32_t copies)
{
    KeyList *list = argument;
    uint32_t stratum = list->holdout->is_stratified
                           ? class_of(&list->classes, list->classes.features, label_key(row, list->target, 0))
                           : 0;
    list->rows[list->count] = (Keyed){holdout_key(list->holdout, row), stratum, copies};
    list->sorting.keys[list->count] = list->rows[list->count].key;
    list->sorting.values[list->count] = (uint32_t)list->count;
    list->count++;
}

/* The share of the rows that lies above a boundary. */
static double share_above(const Holdout *holdout, const Options *options, uint32_t boundary)
{
    return holdout->folds == 1 ? options->validation_fraction : 1 - (boundary + 1.0) / holdout->parts;
}

/* How far a walk down one stratum's keys has come. */
typedef struct Stratum {
    double rows, above;
    Key last;
} Stratum;

/* Each boundary goes between the two keys that leave nearest to its share above it. */
static void place_boundaries(const KeyList *list, const Options *options, uint32_t strata, Key *boundaries)
{
    uint32_t count = list->holdout->parts - 1;
    Stratum *walks = GBM_NEW(Stratum, strata);
    double *misses = GBM_NEW(double, (size_t)strata *count);
    for (size_t i = 0; i < list->count; i++)
        walks[list->rows[i].stratum].rows += list->rows[i].copies;
    for (size_t i = list->count; i-- > 0;) {
        const Keyed *row = &list->rows[list->sorting.values[i]];
        Stratum *walk = &walks[row->stratum];
        for (uint32_t b = 0; b < count && walk->above > 0 && row->key != walk->last; b++) {
            size_t at = (size_t)row->stratum * count + b;
            double miss = fabs(walk->above - walk->rows * share_above(list->holdout, options, b));
            if (boundaries[at] == HOLD_OUT_NONE || miss < misses[at]) {
                misses[at] = miss;
                boundaries[at] = row->key;
            }
        }
        walk->above += row->copies;
        walk->last = row->key;
    }
    gbm_free(walks);
    gbm_free(misses);
}

static void divide_sample(const Intake *intake, const Task *task, const Holdout *holdout, const Options *options,
                          Key *boundaries)
{
    size_t room = intake->sample_size.distinct;
    Key *keys = GBM_NEW(Key, 2 * room);
    uint32_t *numbers = GBM_NEW(uint32_t, 2 * room);
    Feature classes = task->classes;
    classes.column = task->target_column;
    KeyList list = {holdout,
                    {task->target_column, intake->model->columns[task->target_column].domain},
                    coder_build(intake->model->columns, &classes, 1),
                    {keys, keys + room, numbers, numbers + room},
                    GBM_NEW(Keyed, room)};
    sample_visit(intake->sample, list_key, &list);
    sort_on_host(&list.sorting, list.count);
    place_boundaries(&list, options, holdout->is_stratified ? classes.key_count : 1, boundaries);
    gbm_free(keys);
    gbm_free(numbers);
    gbm_free(list.rows);
}

Holdout choose_holdout(const Intake *intake, const Task *task, const Label *labels, const Options *options)
{
    Holdout holdout = {.by = labels[ROLE_HOLDOUT_GROUP].column != NO_COLUMN ? labels[ROLE_HOLDOUT_GROUP]
                                                                            : labels[ROLE_GROUP],
                       .is_hashed = true,
                       .salt = hash_mix((uint64_t)options->random_state + HASH_STEP),
                       .folds = GBM_MAX(options->folds, 1),
                       .watched_share = (float)(WATCHED_ROWS / GBM_MAX(intake->sample_size.all_distinct, 1))};
    bool by_flag = labels[ROLE_HOLDOUT_FLAG].column != NO_COLUMN;
    bool divides = !by_flag && options->validation_fraction > 0 &&
                   !(options->is_holdout_optional && intake->rows < LEAST_ROWS_TO_HOLD_OUT);
    if (by_flag || labels[ROLE_HOLDOUT_ORDER].column != NO_COLUMN) {
        holdout.by = labels[by_flag ? ROLE_HOLDOUT_FLAG : ROLE_HOLDOUT_ORDER];
        holdout.is_hashed = false;
    }
    if (divides && options->may_fold && holdout.is_hashed &&
        intake->rows * intake->model->output_count <= MOST_FOLDED_CELLS)
        holdout.folds = CHOSEN_FOLDS;
    holdout.parts = holdout.folds + (holdout.folds == 1 || !holdout.is_hashed);
    holdout.is_stratified = divides && holdout.by.column == NO_COLUMN && task->classes.key_count &&
                            intake->sample_size.distinct >= 4 * (uint64_t)task->classes.key_count;

    size_t count = (size_t)(holdout.parts - 1) * (holdout.is_stratified ? task->classes.key_count : 1);
    Key *boundaries = GBM_NEW(Key, count);
    for (size_t b = 0; b < count; b++)
        boundaries[b] = by_flag ? key_of_int32(0) : options->only_evaluates ? 0 : HOLD_OUT_NONE;
    if (divides)
        divide_sample(intake, task, &holdout, options, boundaries);
    holdout.boundaries = store_share(intake->store, boundaries, count * sizeof *boundaries);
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

/* The hashes are divided into partitions, as many as it takes for one's table to fit in memory. Each rank counts on
 * from the table of the one before. */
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
