/* Hashes that both devices compute alike. Models store hash_text's results, so it can never change. */
#pragma once

#include "model/portable.h"

#define HASH_STEP 0x9e3779b97f4a7c15ULL

/* The finalizer of SplitMix64: a bijection in which every input bit reaches every output bit. */
GBM_INLINE uint64_t hash_mix(uint64_t x)
{
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9ULL;
    x = (x ^ (x >> 27)) * 0x94d049bb133111ebULL;
    return x ^ (x >> 31);
}

/* The finalizer of MurmurHash3, for loops that vectorize only in 32 bits. */
GBM_INLINE uint32_t hash_mix32(uint32_t x)
{
    x = (x ^ (x >> 16)) * 0x85ebca6bU;
    x = (x ^ (x >> 13)) * 0xc2b2ae35U;
    return x ^ (x >> 16);
}

/* Up to 8 bytes as a little-endian word. Overlapping loads avoid both a loop and reading past the end. */
GBM_INLINE uint64_t load_short_word(const char *bytes, size_t length)
{
    if (length >= 4) {
        uint32_t low, high;
        memcpy(&low, bytes, 4);
        memcpy(&high, bytes + length - 4, 4);
        return low | (uint64_t)high << 8 * (length - 4);
    }
    if (length == 0)
        return 0;
    const uint8_t *b = (const uint8_t *)bytes;
    return b[0] | (uint64_t)b[length / 2] << 8 * (length / 2) | (uint64_t)b[length - 1] << 8 * (length - 1);
}

/* Never 0, which stands for a missing value. */
GBM_INLINE uint64_t hash_text(uint64_t seed, const char *bytes, size_t length)
{
    uint64_t hash = seed + (length + 1) * HASH_STEP;
    for (; length > 8; bytes += 8, length -= 8)
        hash = hash_mix(hash ^ load_short_word(bytes, 8));
    hash = hash_mix(hash ^ load_short_word(bytes, length));
    return hash + !hash;
}
