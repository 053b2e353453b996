#include "pg/rows/dictionary.h"

#include "boost/level_record.h"

Dictionary *dictionary_create(void)
{
    Dictionary *dictionary = palloc0(sizeof *dictionary);
    dictionary->context = CurrentMemoryContext;
    dictionary->capacity = 1024;
    dictionary->tallies = GBM_NEW(Tally, dictionary->capacity);
    return dictionary;
}

static void grow(Dictionary *dictionary)
{
    Tally *old = dictionary->tallies;
    size_t old_capacity = dictionary->capacity;
    dictionary->tallies = GBM_NEW(Tally, old_capacity * 2);
    dictionary->capacity *= 2;
    for (size_t slot = 0; slot < old_capacity; slot++)
        if (old[slot].tag)
            *dictionary_find(dictionary, old[slot].tag) = old[slot];
    pfree(old);
}

void dictionary_add(Dictionary *dictionary, uint64 tag, uint32 column, Key key, double order, Text name)
{
    MemoryContext caller = MemoryContextSwitchTo(dictionary->context);
    /* A small table is kept nearly empty, because each collision is a mispredicted branch. */
    if (++dictionary->count > dictionary->capacity / (dictionary->capacity < 16384 ? 8 : 2))
        grow(dictionary);
    *dictionary_find(dictionary, tag) = (Tally){tag, 1, dictionary->row, dictionary->records.size};
    LevelRecord header = {.column = column, .name_length = (uint32)name.length, .key = key, .order = order};
    LevelRecord *record =
        memset(buffer_extend(&dictionary->records, level_record_size(&header)), 0, level_record_size(&header));
    *record = header;
    memcpy(record + 1, name.bytes, name.length);
    MemoryContextSwitchTo(caller);
}

Text dictionary_take(Dictionary *dictionary)
{
    for (Tally *tally = dictionary->tallies; tally < dictionary->tallies + dictionary->capacity; tally++)
        if (tally->tag) {
            ((LevelRecord *)(dictionary->records.data + tally->record))->rows = tally->rows;
            tally->tag = 0;
        }
    Text records = {dictionary->records.data, dictionary->records.size};
    dictionary->records.size = dictionary->count = 0;
    return records;
}
