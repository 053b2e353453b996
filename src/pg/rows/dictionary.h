/* The categories, classes and sparse features that one scanning process has met since it last told the engine. */
#pragma once

#include "pg/rows/values.h"

#include "model/hash.h"

typedef struct Tally {
    uint64 tag; /* 0: a free slot */
    uint32 rows;
    uint32 last_row; /* a row counts once, however often it repeats a tag */
    size_t record;
} Tally;

typedef struct Dictionary {
    MemoryContext context;
    Tally *tallies;
    size_t capacity, count;
    ByteBuffer records; /* LevelRecords, whose rows are filled in last */
    uint32 row;
} Dictionary;

Dictionary *dictionary_create(void);

static inline uint64 level_tag(uint32 column, Key key, uint64 variant)
{
    uint64 tag = key + column * HASH_STEP + variant;
    return tag + !tag;
}

/* A free slot if the tag is new. */
static inline Tally *dictionary_find(const Dictionary *dictionary, uint64 tag)
{
    size_t slot = (tag * HASH_STEP >> 32) & (dictionary->capacity - 1);
    while (dictionary->tallies[slot].tag != tag && dictionary->tallies[slot].tag)
        slot = (slot + 1) & (dictionary->capacity - 1);
    return &dictionary->tallies[slot];
}

/* Returns false if the current row was counted already. */
static inline bool dictionary_count(const Dictionary *dictionary, Tally *tally)
{
    bool is_first = tally->last_row != dictionary->row;
    tally->rows += is_first;
    tally->last_row = dictionary->row;
    return is_first;
}

/* Adds a new tag and counts the current row for it. */
void dictionary_add(Dictionary *dictionary, uint64 tag, uint32 column, Key key, double order, Text name);

static inline size_t dictionary_size(const Dictionary *dictionary)
{
    return dictionary->records.size + dictionary->count * 2 * sizeof(Tally);
}

/* Empties the dictionary. The records that it returns last until the next addition. */
Text dictionary_take(Dictionary *dictionary);
