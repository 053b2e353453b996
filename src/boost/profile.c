#include "boost/profile.h"

#define QUANTILES 10

static Profile new_profile(uint32_t most_keys, uint64_t present, uint64_t rows)
{
    Profile profile = {0, GBM_NEW(Key, most_keys), GBM_NEW(double, most_keys + 2)};
    profile.shares[0] = (double)(rows - present) / (double)rows;
    return profile;
}

Profile profile_of_values(const CountedKey *values, size_t count, uint64_t present, uint64_t rows)
{
    Profile profile = new_profile(QUANTILES, present, rows);
    uint64_t in_bin = 0;
    for (size_t i = 0; i < count; i++) {
        /* A common value gets a bin of its own. */
        if (in_bin && profile.key_count < QUANTILES &&
            (in_bin * QUANTILES >= present || (uint64_t)values[i].copies * QUANTILES >= 2 * present)) {
            profile.keys[profile.key_count++] = values[i].key;
            in_bin = 0;
        }
        in_bin += values[i].copies;
        profile.shares[profile.key_count + 1] = (double)in_bin / (double)rows;
    }
    return profile;
}

static bool is_commoner(const NamedLevel *a, const NamedLevel *b)
{
    return a->rows != b->rows ? a->rows > b->rows : a->key < b->key;
}

Profile profile_of_levels(const ColumnLevels *levels, uint64_t rows)
{
    enum { MOST = PROFILE_BINS - 2 };
    const NamedLevel *top[MOST + 1];
    uint32_t count = 0;
    for (size_t i = 0; i < BUFFER_COUNT(&levels->kept, NamedLevel); i++) {
        const NamedLevel *level = BUFFER_ITEMS(&levels->kept, NamedLevel) + i;
        uint32_t at = count;
        for (; at && is_commoner(level, top[at - 1]); at--)
            top[at] = top[at - 1];
        top[at] = level;
        count += count < MOST;
    }
    Profile profile = new_profile(count, levels->rows, rows);
    uint64_t others = levels->rows;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t rank = 0;
        for (uint32_t j = 0; j < count; j++)
            rank += top[j]->key < top[i]->key;
        profile.keys[rank] = top[i]->key;
        profile.shares[rank + 1] = (double)top[i]->rows / (double)rows;
        others -= top[i]->rows;
    }
    profile.key_count = count;
    profile.shares[count + 1] = (double)others / (double)rows;
    return profile;
}
