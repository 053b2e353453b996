/*
 * Cuts for ordered features, from the sample. Each task reads the sample once for as many features as it can hold.
 */
#include <stdlib.h>

#include "boost/features.h"
#include "boost/profile.h"
#include "boost/sort.h"

/* Beyond so many bins in all, a sparse feature gets a bin per 64 rows, so that histograms follow the non-zeros. */
#define SPARSE_BIN_BUDGET 262144
#define ROWS_PER_SPARSE_BIN 64
#define LEAST_SPARSE_BINS 16

typedef struct Subject {
    Key sparse_id; /* 0 for a dense feature */
    uint32_t feature;
} Subject;

typedef struct Cutter {
    Intake *intake;
    FeatureUsage *usage;
    SampleSize sample;
    uint32_t max_bins;
    bool rations_sparse_bins;
    Subject *subjects; /* dense features, then sparse ones by id */
    ByteBuffer tasks;  /* Spans of subjects */
} Cutter;

typedef struct Reading {
    const Model *model;
    const Subject *subjects;
    Key *sparse_ids;
    uint32_t count, dense_count, row;
    ByteBuffer *values;
} Reading;

static void read_row(void *argument, const RawRow *row, uint32_t copies)
{
    Reading *reading = argument;
    for (uint32_t s = 0; s < reading->dense_count; s++) {
        const Feature *feature = &reading->model->features[reading->subjects[s].feature];
        Key key = row_key(row, feature->column, feature->element,
                          domain_words(reading->model->columns[feature->column].domain));
        if (key != KEY_MISSING)
            *BUFFER_PUSH(&reading->values[s], CountedKey) = (CountedKey){key, copies, reading->row};
    }
    const Key *ids = reading->sparse_ids;
    uint32_t id_count = reading->count - reading->dense_count;
    for (const Entry *entry = row->entries; id_count && entry < row->entries + row->entry_count; entry++) {
        if (entry->id < ids[0] || entry->id > ids[id_count - 1])
            continue;
        uint32_t at = keys_at_most(ids, id_count, entry->id) - 1;
        if (ids[at] == entry->id)
            *BUFFER_PUSH(&reading->values[reading->dense_count + at], CountedKey) =
                (CountedKey){entry->key, copies, reading->row};
    }
    reading->row++;
}

/* `room` holds two keys and two numbers for each value. Returns how many are distinct. */
static size_t sort_distinct(const CountedKey *values, size_t count, CountedKey *distinct, char *room)
{
    Key *keys = (Key *)room;
    uint32_t *copies = (uint32_t *)(keys + 2 * count);
    for (size_t i = 0; i < count; i++) {
        keys[i] = values[i].key;
        copies[i] = values[i].copies;
    }
    Sorting sorting = {keys, keys + count, copies, copies + count};
    sort_on_host(&sorting, count);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (kept && distinct[kept - 1].key == sorting.keys[i])
            distinct[kept - 1].copies += sorting.values[i];
        else
            distinct[kept++] = (CountedKey){sorting.keys[i], sorting.values[i], 0};
    return kept;
}

/* The key halfway between two others: above `low`, and at most `high`. */
static Key cut_between(uint32_t domain, Key low, Key high)
{
    if (domain > DOMAIN_FLOAT64)
        return high - (high - low) / 2;
    double middle = number_of_key(domain, low) / 2 + number_of_key(domain, high) / 2;
    Key key = domain == DOMAIN_FLOAT32 ? key_of_float((float)middle) : key_of_double(middle);
    return key > low && key <= high ? key : high;
}

/* A value that would fill a bin gets one to itself, and the others share the remaining bins evenly. */
static void cut_evenly(Feature *feature, uint32_t domain, const CountedKey *values, size_t count, uint64_t rows,
                       uint32_t bins)
{
    uint64_t heavy = count <= bins ? 0 : divide_up(rows, GBM_MAX(bins, 1)), light_rows = 0, in_bin = 0;
    int64_t light_bins = bins;
    for (size_t i = 0; i < count; i++) {
        light_bins -= values[i].copies >= heavy;
        light_rows += values[i].copies >= heavy ? 0 : values[i].copies;
    }
    for (size_t i = 0; i + 1 < count && feature->key_count + 1 < bins; i++) {
        if (values[i].copies < heavy) {
            in_bin += values[i].copies;
            bool is_full = in_bin * (uint64_t)GBM_MAX(light_bins, 1) >= light_rows;
            if (!is_full && !(values[i + 1].copies >= heavy && light_bins > 1))
                continue;
            light_rows -= in_bin;
            light_bins--;
            in_bin = 0;
        }
        feature->keys[feature->key_count++] = cut_between(domain, values[i].key, values[i + 1].key);
    }
}

static void insert_cut(Feature *feature, Key cut)
{
    uint32_t at = keys_at_most(feature->keys, feature->key_count, cut);
    if (cut == KEY_MISSING || (at && feature->keys[at - 1] == cut))
        return;
    memmove(feature->keys + at + 1, feature->keys + at, (feature->key_count++ - at) * sizeof(Key));
    feature->keys[at] = cut;
}

static uint32_t bin_allowance(const Cutter *cutter, const Column *column, const FeatureUsage *usage)
{
    if (!column_is_sparse(column) || !cutter->rations_sparse_bins)
        return cutter->max_bins;
    double earned = usage->fill * (double)cutter->intake->rows / ROWS_PER_SPARSE_BIN;
    return (uint32_t)GBM_MIN(GBM_MAX(earned, LEAST_SPARSE_BINS), cutter->max_bins);
}

static uint32_t bin_of(const Feature *feature, Key key)
{
    return 1 + keys_at_most(feature->keys, feature->key_count, key);
}

static void note_pattern(const Feature *feature, const CountedKey *values, size_t count, FeatureUsage *usage)
{
    if (usage->fill > 1.0 / 4 || usage->fill < 1.0 / 1024 || feature->key_count > 30)
        return;
    usage->pattern = GBM_NEW(uint64_t, PATTERN_WORDS);
    for (const CountedKey *value = values; value < values + count; value++)
        if (value->row < PATTERN_WORDS * 64 && bin_of(feature, value->key) != usage->default_bin)
            usage->pattern[value->row / 64] |= 1ULL << value->row % 64;
}

static void cut_feature(const Cutter *cutter, uint32_t f, const CountedKey *values, size_t count, char *room)
{
    Feature *feature = &cutter->intake->model->features[f];
    const Column *column = &cutter->intake->model->columns[feature->column];
    FeatureUsage *usage = &cutter->usage[f];
    CountedKey *distinct = (CountedKey *)room, commonest = {};
    size_t distinct_count = sort_distinct(values, count, distinct, room + count * sizeof(CountedKey));
    uint64_t rows = 0;
    for (size_t i = 0; i < distinct_count; i++) {
        rows += distinct[i].copies;
        commonest = distinct[i].copies > commonest.copies ? distinct[i] : commonest;
    }

    feature->profile = profile_of_values(distinct, distinct_count, rows, GBM_MAX(cutter->sample.rows, 1));

    /* Values too rare for the sample must not hide in the bin of one that fills nearly every row. */
    uint32_t bins = bin_allowance(cutter, column, usage);
    bool fences = !cutter->sample.is_complete && commonest.copies > rows - rows / 16 && bins >= 4 &&
                  column->domain != DOMAIN_BOOLEAN && (column->shape != SHAPE_TAGS);
    feature->keys = GBM_NEW(Key, GBM_MIN(bins, distinct_count + 2));
    cut_evenly(feature, column_is_sparse(column) ? DOMAIN_FLOAT64 : column->domain, distinct, distinct_count, rows,
               bins - (fences ? 2 : 0));
    if (fences) {
        insert_cut(feature, commonest.key);
        insert_cut(feature, commonest.key + 1);
    }

    if (!column_is_sparse(column) && cutter->sample.rows) {
        uint64_t missing = cutter->sample.rows - rows;
        usage->default_bin = missing >= commonest.copies ? 0 : bin_of(feature, commonest.key);
        usage->fill = 1 - (double)GBM_MAX(missing, commonest.copies) / (double)cutter->sample.rows;
    }
    note_pattern(feature, values, count, usage);
}

/* An upper estimate for a sparse feature, and exact for a dense one. */
static size_t expected_values(const Cutter *cutter, const Subject *subject)
{
    double share = subject->sparse_id ? cutter->usage[subject->feature].fill * 1.25 : 1;
    return (size_t)((double)cutter->sample.distinct * GBM_MIN(share, 1)) + 8;
}

static void cut_features(void *argument, size_t task, int thread)
{
    const Cutter *cutter = argument;
    Span span = BUFFER_ITEMS(&cutter->tasks, Span)[task];
    Reading reading = {
        .model = cutter->intake->model, .subjects = cutter->subjects + span.begin, .count = span.end - span.begin};
    reading.values = GBM_NEW(ByteBuffer, reading.count);
    reading.sparse_ids = GBM_NEW(Key, reading.count);
    for (uint32_t s = 0; s < reading.count; s++) {
        buffer_reserve(&reading.values[s], expected_values(cutter, &reading.subjects[s]) * sizeof(CountedKey));
        if (reading.subjects[s].sparse_id)
            reading.sparse_ids[s - reading.dense_count] = reading.subjects[s].sparse_id;
        else
            reading.dense_count++;
    }
    job_check();
    sample_visit(cutter->intake->sample, read_row, &reading);

    ByteBuffer spare = {};
    for (uint32_t s = 0; s < reading.count; s++) {
        ByteBuffer *values = &reading.values[s];
        buffer_reserve(&spare, values->size * 5 / 2);
        cut_feature(cutter, reading.subjects[s].feature, BUFFER_ITEMS(values, CountedKey),
                    BUFFER_COUNT(values, CountedKey), spare.data);
        buffer_release(values);
    }
    buffer_release(&spare);
    gbm_free(reading.values);
    gbm_free(reading.sparse_ids);
}

static int compare_subjects(const void *a, const void *b)
{
    const Subject *x = a, *y = b;
    if (x->sparse_id != y->sparse_id)
        return x->sparse_id < y->sparse_id ? -1 : 1;
    return (x->feature > y->feature) - (x->feature < y->feature);
}

static uint32_t list_subjects(Cutter *cutter)
{
    const Model *model = cutter->intake->model;
    uint32_t count = 0;
    uint64_t sparse_bins = 0;
    cutter->subjects = GBM_NEW(Subject, model->feature_count);
    for (uint32_t f = 0; f < model->feature_count; f++) {
        const Feature *feature = &model->features[f];
        if (!model->columns[feature->column].is_categorical)
            cutter->subjects[count++] = (Subject){feature->sparse_id, f};
        if (feature->sparse_id)
            sparse_bins +=
                (uint64_t)GBM_MIN(cutter->usage[f].fill * (double)cutter->intake->rows, cutter->max_bins);
    }
    cutter->rations_sparse_bins = sparse_bins > SPARSE_BIN_BUDGET;
    qsort(cutter->subjects, count, sizeof(Subject), compare_subjects);
    return count;
}

void choose_cuts(Intake *intake, FeatureUsage *usage, const Options *options)
{
    /* Code 0 is for missing values, and must not push the codes into a wider type. */
    uint32_t max_bins = (uint32_t)options->max_bin - (options->max_bin == 256 || options->max_bin == 65536);
    Cutter cutter = {.intake = intake, .usage = usage, .sample = intake->sample_size, .max_bins = max_bins};
    uint32_t count = list_subjects(&cutter);

    size_t total = 0, budget = job_memory_left() / 2 / sizeof(CountedKey);
    for (uint32_t s = 0; s < count; s++)
        total += expected_values(&cutter, &cutter.subjects[s]);
    size_t per_thread = 4 * cutter.sample.distinct + BLOCK_BYTES / sizeof(CountedKey);
    size_t threads = GBM_CLAMP(GBM_MIN(budget / per_thread, total / 32768), 1, (size_t)current_job()->threads);
    size_t per_task = GBM_MIN(GBM_MIN(divide_up(total, threads), budget / threads / 2), 2 * MIB);
    for (uint32_t end = 0; end < count;) {
        uint32_t begin = end;
        for (size_t held = 0; end < count && held < per_task; end++)
            held += expected_values(&cutter, &cutter.subjects[end]);
        *BUFFER_PUSH(&cutter.tasks, Span) = (Span){begin, end};
    }
    parallel_for((int)threads, BUFFER_COUNT(&cutter.tasks, Span), cut_features, &cutter);
    gbm_free(cutter.subjects);
    buffer_release(&cutter.tasks);
}
