/*
 * Rows as they travel from PostgreSQL to a device, for training and scoring alike:
 *
 *   BlockHeader | a Slot per column | rows of `stride` 32-bit words | the entries of sparse columns
 *
 * A block describes its own layout, because an array column's length is unknown until its first non-NULL value.
 */
#pragma once

#include "model/key.h"

#define BLOCK_BYTES MIB

/* A row starts with the hash of its values and then, if any column is sparse, the Span of its entries. */
#define ROW_HASH_WORD 0
#define ROW_SPAN_WORD 2

typedef struct BlockHeader {
    uint32_t columns, rows, stride, entries;
} BlockHeader;

/* One process may see both lengths, or only the engine may. */
#define UNEQUAL_LENGTHS_MESSAGE "column \"%s\" holds arrays of unequal length: %u and %u"
#define UNEQUAL_LENGTHS_HINT "Pad the shorter arrays with NULLs, or exclude the column."

/* Where a dense column lies in a row, and how many keys it has there. Word 0 means that its length is unknown. */
typedef struct Slot {
    uint32_t word, length;
} Slot;

/* One present value of a sparse feature. `id` hashes the feature's name; `key` is of DOMAIN_FLOAT64. */
typedef struct Entry {
    Key id, key;
} Entry;

typedef struct RawRow {
    const Slot *slots;
    const uint32_t *words;
    const Entry *entries;
    uint32_t entry_count;
} RawRow;

GBM_INLINE const Slot *block_slots(const BlockHeader *block)
{
    return (const Slot *)(block + 1);
}

GBM_INLINE size_t block_entries_offset(const BlockHeader *block)
{
    return round_up(sizeof *block + block->columns * sizeof(Slot) + (size_t)block->rows * block->stride * 4, 16);
}

GBM_INLINE size_t block_size(const BlockHeader *block)
{
    return block_entries_offset(block) + block->entries * sizeof(Entry);
}

GBM_INLINE RawRow block_row(const BlockHeader *block, uint32_t index)
{
    const Slot *slots = block_slots(block);
    RawRow row = {slots, (const uint32_t *)(slots + block->columns) + (size_t)index * block->stride, NULL, 0};
    if (block->entries) {
        row.entries = (const Entry *)((const char *)block + block_entries_offset(block)) + row.words[ROW_SPAN_WORD];
        row.entry_count = row.words[ROW_SPAN_WORD + 1] - row.words[ROW_SPAN_WORD];
    }
    return row;
}

GBM_INLINE Key load_key(const uint32_t *at, uint32_t words)
{
    return words == 1 ? at[0] : at[0] | (Key)at[1] << 32;
}

GBM_INLINE void store_key(uint32_t *at, uint32_t words, Key key)
{
    at[0] = (uint32_t)key;
    if (words == 2)
        at[1] = (uint32_t)(key >> 32);
}

GBM_INLINE uint64_t row_hash(const RawRow *row)
{
    return load_key(row->words + ROW_HASH_WORD, 2);
}

GBM_INLINE Key row_key(const RawRow *row, uint32_t column, uint32_t element, uint32_t words)
{
    Slot slot = row->slots[column];
    return element < slot.length ? load_key(row->words + slot.word + (size_t)element * words, words) : KEY_MISSING;
}
