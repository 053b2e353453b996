#include "pg/training/row_set.h"

#include "model/hash.h"

#define MOST_MEMBERS 32768
#define SLOTS (2 * MOST_MEMBERS)

/* Of the new rows, at most this share is withheld, so that the candidate has the rest to learn from. */
#define WITHHELD_SHARE 0.25

RowSet row_set_create(void)
{
    return (RowSet){PG_UINT64_MAX, GBM_NEW(uint64, SLOTS), palloc((MOST_MEMBERS + 1) * sizeof(uint64))};
}

/* 0 marks a free slot. */
static uint64 *find_slot(const RowSet *set, uint64 hash)
{
    size_t slot = hash % SLOTS;
    while (set->slots[slot] && set->slots[slot] != hash)
        slot = (slot + 1) % SLOTS;
    return &set->slots[slot];
}

const uint64 *row_set_members(RowSet *set)
{
    for (size_t slot = 0, count = 0; count < set->count; slot++) {
        set->spare[count] = set->slots[slot];
        count += set->slots[slot] != 0;
    }
    return set->spare;
}

void row_set_lower_bound(RowSet *set, uint64 bound)
{
    if (bound >= set->bound)
        return;
    const uint64 *members = row_set_members(set), *end = members + set->count;
    memset(set->slots, 0, SLOTS * sizeof *set->slots);
    set->bound = bound;
    for (set->count = 0; members < end; members++)
        if (*members <= bound) {
            *find_slot(set, *members) = *members;
            set->count++;
        }
}

void row_set_insert(RowSet *set, uint64 hash)
{
    uint64 *slot = find_slot(set, hash);
    set->count += *slot != hash;
    *slot = hash;
    while (set->count > MOST_MEMBERS)
        row_set_lower_bound(set, set->bound / 2);
}

FittedRows *row_set_pack(RowSet *set, uint64 columns, uint64 fingerprint)
{
    size_t size = sizeof(FittedRows) + set->count * sizeof(uint32);
    FittedRows *fitted = palloc(size);
    *fitted = (FittedRows){0, set->count, columns, fingerprint, set->bound};
    SET_VARSIZE(fitted, size);
    const uint64 *members = row_set_members(set);
    for (uint32 i = 0; i < set->count; i++)
        fitted->members[i] = (uint32)members[i];
    return fitted;
}

RowSet row_set_unpack(const FittedRows *fitted)
{
    RowSet set = row_set_create();
    for (uint32 i = 0; i < fitted->count; i++)
        row_set_insert(&set, fitted->members[i]);
    return set;
}

int withheld_part(const RowSet *unpacked, uint64 bound, uint64 hash)
{
    if (hash > bound || (double)hash > WITHHELD_SHARE * 0x1p64 ||
        *find_slot(unpacked, (uint32)hash) == (uint32)hash)
        return -1;
    return (int)(hash_mix(hash) % COMPARED_PARTS);
}
