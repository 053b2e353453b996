/* The keys are divided into partitions, as many as it takes for each one's table to fit in memory. */
#include "boost/levels.h"

#include <stdlib.h>

#include "boost/level_record.h"

typedef struct Census {
    Store *store;
    const Log *records;
    uint32_t column_count;
    size_t partitions;
    pthread_mutex_t lock; /* guards the columns */
    ColumnLevels *columns;
} Census;

typedef struct Partition {
    Census *census;
    ByteBuffer records; /* merged LevelRecords; one with no rows was replaced by a later one */
    size_t *offsets;    /* open addressing: 1 + a record's offset */
    size_t capacity, count;
} Partition;

static LevelRecord *record_at(const Partition *partition, size_t slot)
{
    // NOLINTNEXTLINE(clang-analyzer-core.NullPointerArithm): a slot is used only once there are records
    return (LevelRecord *)(partition->records.data + partition->offsets[slot] - 1);
}

static size_t find_slot(const Partition *partition, const LevelRecord *wanted)
{
    size_t slot = hash_mix(wanted->key + wanted->column) & (partition->capacity - 1);
    while (partition->offsets[slot] &&
           (record_at(partition, slot)->key != wanted->key || record_at(partition, slot)->column != wanted->column))
        slot = (slot + 1) & (partition->capacity - 1);
    return slot;
}

static void grow_table(Partition *partition)
{
    Partition old = *partition;
    partition->capacity = GBM_MAX(old.capacity * 2, 256);
    partition->offsets = GBM_NEW(size_t, partition->capacity);
    for (size_t slot = 0; slot < old.capacity; slot++)
        if (old.offsets[slot])
            partition->offsets[find_slot(partition, record_at(&old, slot))] = old.offsets[slot];
    if (old.offsets)
        gbm_free(old.offsets);
}

/* Equal values can be spelt differently, as 1.5 and 1.50 are. The first in byte order names them all. */
static bool is_spelt_earlier(const LevelRecord *a, const LevelRecord *b)
{
    int order = memcmp(a + 1, b + 1, GBM_MIN(a->name_length, b->name_length));
    return order < 0 || (order == 0 && a->name_length < b->name_length);
}

static void merge_record(Partition *partition, const LevelRecord *record)
{
    if (partition->count >= partition->capacity / 2)
        grow_table(partition);
    size_t slot = find_slot(partition, record);
    LevelRecord *known = partition->offsets[slot] ? record_at(partition, slot) : NULL;
    uint64_t rows = record->rows + (known ? known->rows : 0);
    partition->count += !known;
    if (!known || is_spelt_earlier(record, known)) {
        partition->offsets[slot] = partition->records.size + 1;
        buffer_append(&partition->records, record, level_record_size(record));
    }
    record_at(partition, slot)->rows = rows;
}

static int compare_by_rows(const void *a, const void *b)
{
    const NamedLevel *x = a, *y = b;
    if (x->rows != y->rows)
        return x->rows > y->rows ? -1 : 1;
    return (x->key > y->key) - (x->key < y->key);
}

static int compare_by_name(const void *a, const void *b)
{
    const NamedLevel *x = a, *y = b;
    if (x->order != y->order)
        return x->order < y->order ? -1 : 1;
    int order = strcmp(x->name, y->name);
    return order ? order : (x->key > y->key) - (x->key < y->key);
}

static void keep_most_common(ColumnLevels *column, uint64_t least_rows)
{
    NamedLevel *levels = BUFFER_ITEMS(&column->kept, NamedLevel);
    size_t count = BUFFER_COUNT(&column->kept, NamedLevel);
    qsort(levels, count, sizeof *levels, compare_by_rows);
    while (count > MAX_LEVELS || (count && levels[count - 1].rows < least_rows))
        gbm_free(levels[--count].name);
    column->kept.size = count * sizeof *levels;
}

static void hand_over(void *argument)
{
    const Partition *partition = argument;
    for (size_t slot = 0; slot < partition->capacity; slot++) {
        if (!partition->offsets[slot])
            continue;
        const LevelRecord *record = record_at(partition, slot);
        ColumnLevels *column = &partition->census->columns[record->column];
        column->distinct++;
        column->rows += record->rows;
        if (record->rows == 1 && column->distinct > ALWAYS_KEPT_LEVELS)
            continue;
        char *name = copy_text((const char *)(record + 1), record->name_length);
        *BUFFER_PUSH(&column->kept, NamedLevel) = (NamedLevel){record->key, record->rows, record->order, name};
        if (BUFFER_COUNT(&column->kept, NamedLevel) >= MAX_LEVELS + MAX_LEVELS / 2)
            keep_most_common(column, 2);
    }
}

static void count_partition(void *argument, size_t number, int thread)
{
    Census *census = argument;
    Partition partition = {.census = census};
    ByteBuffer scratch = {};
    grow_table(&partition);
    for (size_t chunk = 0; chunk < log_chunk_count(census->records); chunk++) {
        job_check();
        size_t size;
        const char *data = log_read(census->store, census->records, chunk, &scratch, &size);
        for (size_t at = 0; at < size;) {
            const LevelRecord *record = (const LevelRecord *)(data + at);
            if (size - at < sizeof *record || size - at < level_record_size(record) ||
                record->column >= census->column_count)
                gbm_fail(SQLSTATE_PROTOCOL, NULL, "the engine received a malformed list of categories");
            if ((hash_mix(record->key) >> 32) * census->partitions >> 32 == number)
                merge_record(&partition, record);
            at += level_record_size(record);
        }
    }
    job_locked(&census->lock, hand_over, &partition);
    gbm_free(partition.offsets);
    buffer_release(&partition.records);
    buffer_release(&scratch);
}

ColumnLevels *count_levels(Store *store, const Log *records, uint32_t column_count)
{
    Census census = {
        store, records, column_count, 0, PTHREAD_MUTEX_INITIALIZER, GBM_NEW(ColumnLevels, column_count)};
    /* While it grows, a table takes up to four times the bytes of its records. */
    size_t budget = job_memory_left() / 2;
    size_t threads =
        GBM_CLAMP(GBM_MIN(records->size / MIB, budget / (16 * MIB)), 1, (size_t)current_job()->threads);
    census.partitions = threads * GBM_MAX(divide_up(records->size * 4, budget + 1), 1);
    parallel_for((int)threads, census.partitions, count_partition, &census);

    for (ColumnLevels *column = census.columns; column < census.columns + column_count; column++) {
        if (!column->kept.size)
            continue;
        if (column->distinct > ALWAYS_KEPT_LEVELS)
            keep_most_common(column, 2);
        qsort(column->kept.data, BUFFER_COUNT(&column->kept, NamedLevel), sizeof(NamedLevel), compare_by_name);
    }
    return census.columns;
}
