/*
 * A value of any type becomes an unsigned key. Keys of numbers and times compare as their values do; keys of text
 * are hashes; 0 is missing. Past the encoder in src/pg, nothing needs to know a column's SQL type.
 */
#pragma once

#include "model/portable.h"

typedef uint64_t Key;
#define KEY_MISSING 0

/* What a column's keys mean. Models store these numbers. */
typedef enum Domain {
    DOMAIN_FLOAT32,
    DOMAIN_FLOAT64,
    DOMAIN_INT32,
    DOMAIN_INT64,
    DOMAIN_BOOLEAN,
    DOMAIN_DATE,
    DOMAIN_TIME,
    DOMAIN_TIMESTAMP,
    DOMAIN_TIMESTAMPTZ,
    DOMAIN_INTERVAL,
    DOMAIN_MONEY,
    DOMAIN_TEXT,
    DOMAIN_CASELESS_TEXT,
    DOMAIN_UUID,
    DOMAIN_COUNT
} Domain;

GBM_INLINE bool domain_is_number(uint32_t domain)
{
    return domain <= DOMAIN_INT64;
}

GBM_INLINE bool domain_is_ordered(uint32_t domain)
{
    return domain < DOMAIN_TEXT;
}

/* How many 32-bit words a key takes. */
GBM_INLINE uint32_t domain_words(uint32_t domain)
{
    return domain == DOMAIN_FLOAT32 || domain == DOMAIN_INT32 || domain == DOMAIN_BOOLEAN || domain == DOMAIN_DATE
               ? 1
               : 2;
}

GBM_INLINE uint32_t key_of_float(float value)
{
    uint32_t bits = bits_of_float(value + 0.0F); /* the sum turns -0 into 0 */
    return value != value ? KEY_MISSING : bits ^ ((uint32_t)((int32_t)bits >> 31) | 1U << 31);
}

GBM_INLINE Key key_of_double(double value)
{
    uint64_t bits = bits_of_double(value + 0.0);
    return value != value ? KEY_MISSING : bits ^ ((uint64_t)((int64_t)bits >> 63) | 1ULL << 63);
}

/*
 * Integers fill their range, so freeing key 0 makes two neighbours share a key. The pair lies far from the ends of
 * the range, which people use as markers.
 */
#define SHARED_KEY_32 0x1b873593U
#define SHARED_KEY_64 0x1b873593cc9e2d51ULL

GBM_INLINE uint32_t key_of_int32(int32_t value)
{
    uint32_t biased = (uint32_t)value ^ 1U << 31;
    return biased + (biased < SHARED_KEY_32);
}

GBM_INLINE Key key_of_int64(int64_t value)
{
    uint64_t biased = (uint64_t)value ^ 1ULL << 63;
    return biased + (biased < SHARED_KEY_64);
}

GBM_INLINE int64_t int64_of_key(Key key)
{
    return (int64_t)((key - (key < SHARED_KEY_64)) ^ 1ULL << 63);
}

/* The number behind a key of an ordered domain. */
GBM_INLINE double number_of_key(uint32_t domain, Key key)
{
    if (domain == DOMAIN_FLOAT32)
        return float_of_bits((uint32_t)(key >> 31 ? key ^ 1U << 31 : ~key));
    if (domain == DOMAIN_FLOAT64)
        return double_of_bits(key >> 63 ? key ^ 1ULL << 63 : ~key);
    if (domain_words(domain) == 1)
        return (int32_t)((uint32_t)(key - (key < SHARED_KEY_32)) ^ 1U << 31);
    return (double)int64_of_key(key);
}

/* How many of the ascending keys are at most `key`. The loop's length depends on `count` alone. */
GBM_INLINE uint32_t keys_at_most(const Key *keys, uint32_t count, Key key)
{
    if (count == 0)
        return 0;
    uint32_t low = 0;
    for (; count > 1; count -= count / 2)
        low += keys[low + count / 2] <= key ? count / 2 : 0;
    return low + (keys[low] <= key);
}
