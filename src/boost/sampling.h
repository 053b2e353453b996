/* Random choices as pure functions of a seed and of what is chosen, so that no order of work can change them. */
#pragma once

#include <math.h>

#include "boost/gradient.h"

/* No row is weighted up by more than this, and the scales leave room for it. */
#define MOST_AMPLIFICATION 32

typedef struct Sampling {
    uint32_t by_gradient, row_salt;
    float rows;                             /* the share to keep */
    uint32_t tree_salt;                     /* changes with every tree */
    uint32_t per_tree, per_level, per_node; /* features */
} Sampling;

/* Uniform on [0, 1). */
GBM_INLINE float hash_fraction(uint32_t hash)
{
    return (float)(int32_t)(hash >> 8) * 0x1p-24F;
}

GBM_INLINE float keep_chance(float size, float threshold)
{
    return GBM_CLAMP(size / threshold, 1.0F / MOST_AMPLIFICATION, 1.0F);
}

/* The |gradient| above which every row is kept, such that the chances add up to the share of rows. */
GBM_INLINE float gradient_threshold(const uint32_t *counts, int first, int last, float share)
{
    double rows = 0, low = -120,
           high = 120; /* exponents; `first` and `last` differ by device, and only save time */
    for (int m = first; m <= last; m++)
        rows += counts[m];
    for (int halving = 0; halving < 14; halving++) {
        double middle = (low + high) / 2, kept = 0;
        float threshold = (float)exact_exp(middle * LN2_HIGH);
        for (int m = first; m <= last; m++)
            kept += counts[m] * (double)keep_chance((float)(1.44 * power_of_two(m - 127)), threshold);
        *(kept > rows * share ? &low : &high) = middle;
    }
    return (float)GBM_MAX(exact_exp(high * LN2_HIGH), 1e-37);
}

/* Zero for a row that this tree leaves out. */
GBM_INLINE float sample_factor(const Sampling *sampling, float gradient, uint32_t row_hash, float threshold)
{
    float chance = sampling->by_gradient ? keep_chance(fabsf(gradient), threshold) : sampling->rows;
    float kept = sampling->by_gradient ? 1 / chance : 1.0F;
    return hash_fraction(hash_mix32(row_hash ^ sampling->row_salt)) >= chance ? 0.0F : kept;
}

/* Where `item` lands in a random order of `count` items: a Feistel network, repeated until it lands inside. */
GBM_INLINE uint32_t shuffled_position(uint32_t item, uint32_t count, uint32_t salt)
{
    uint32_t half = 2;
    while (half < 16 && 1U << 2 * half < count)
        half++;
    do {
        for (uint32_t round = 0, mask = (1U << half) - 1; round < 4; round++)
            item = (item & mask) << half |
                   ((item >> half ^ hash_mix32((item & mask) + hash_mix32(salt + round))) & mask);
    } while (item >= count);
    return item;
}

GBM_INLINE uint32_t feature_salt(const Sampling *sampling, uint32_t output)
{
    return hash_mix32(sampling->tree_salt + output * 0x9e3779b9U);
}

GBM_INLINE bool tree_samples_feature(const Sampling *sampling, uint32_t feature, uint32_t count, uint32_t output)
{
    return sampling->per_tree >= count ||
           shuffled_position(feature, count, feature_salt(sampling, output)) < sampling->per_tree;
}

/* `path` hashes the way to the node. */
GBM_INLINE bool feature_is_sampled(const Sampling *sampling, uint32_t feature, uint32_t count, uint32_t output,
                                   uint32_t depth, uint32_t path)
{
    const uint32_t salt = feature_salt(sampling, output);
    const uint32_t kept[3] = {sampling->per_tree, sampling->per_level, sampling->per_node};
    const uint32_t salts[3] = {salt, hash_mix32(salt + 1 + depth), hash_mix32(~salt ^ path)};
    for (int stage = 0; stage < 3; count = kept[stage++])
        if (kept[stage] < count && (feature = shuffled_position(feature, count, salts[stage])) >= kept[stage])
            return false;
    return true;
}
