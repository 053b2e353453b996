/*
 * Gradients as integers, so that their sums do not depend on the order of addition.
 *
 * Histograms add a row's gradient and hessian as 16 bits each, rounded stochastically, at a scale that suits the
 * bulk of the rows. A row too large for that scale is an outlier, and adds 64 bits on a slower path. Leaves are
 * then summed again at a far finer scale.
 */
#pragma once

#include "model/elementary.h"
#include "model/hash.h"

/* Weighted, and scaled by a power of two for the whole job so that they lie well inside a float's range. */
typedef struct __attribute__((aligned(8))) Gradient {
    float g, h;
} Gradient;

typedef struct __attribute__((aligned(16))) Sums {
    int64_t g, h;
} Sums;

/* Rows by the binary exponent of their |g|, and of their h. */
#define MAGNITUDES 256
typedef struct Magnitudes {
    uint32_t g[MAGNITUDES], h[MAGNITUDES];
} Magnitudes;

typedef struct Scale {
    float coarse;
    double precise;
} Scale;

/* A packed gradient is g << 16 | h. A row that is present has h of 1 or more; one that is absent packs to 0. */
#define PACKED_OUTLIER 0x80000000U
#define GRADIENT_BITS 15
#define HESSIAN_BITS 16

/* So many packed gradients cannot overflow 32-bit sums. */
#define PACKED_ROWS_PER_SUM 65536

GBM_INLINE Sums make_sums(int64_t g, int64_t h)
{
    Sums sums = {g, h};
    return sums;
}

GBM_INLINE Sums sums_add(Sums a, Sums b)
{
    return make_sums(a.g + b.g, a.h + b.h);
}

GBM_INLINE Sums sums_subtract(Sums a, Sums b)
{
    return make_sums(a.g - b.g, a.h - b.h);
}

GBM_INLINE uint32_t magnitude_of(float value)
{
    return bits_of_float(value) >> 23 & (MAGNITUDES - 1);
}

/*
 * Scales for values whose magnitudes, zero aside, lie from `first` to `last`; the coarse one fills `bits` bits. At
 * most one row in 1024 becomes an outlier; but with `protect_median`, as many do as leave the median row 5 bits.
 * Sampling may yet multiply a value by 2^growth_bits, and coarse sums must survive a shift by `spare_bits`.
 */
GBM_INLINE Scale choose_scale(const uint32_t *counts, int first, int last, int bits, int growth_bits,
                              int spare_bits, bool protect_median)
{
    uint64_t rows = 0;
    double reach = 0; /* above the sum of all |values|: those of magnitude m are below 2^(m - 126) */
    for (int m = first; m <= last; m++) {
        rows += counts[m];
        reach += counts[m] * power_of_two(m - 126);
    }
    int top = 0, median = 0;
    uint64_t above = 0;
    for (int m = last; m >= first && !median; m--) {
        above += counts[m];
        top = !top && above > rows / 1024 ? m : top;
        median = above > rows / 2 ? m : 0;
    }
    if (protect_median)
        top = GBM_MIN(top, median + 10);
    int precise = GBM_MIN(60 - growth_bits - exponent_of(reach), 200);
    int coarse = GBM_MIN(GBM_MIN(bits - growth_bits + 126 - top, precise - spare_bits), 110);
    Scale scale = {(float)power_of_two(coarse), power_of_two(precise)};
    return scale;
}

/* Depends on the row's values, never on its position. */
GBM_INLINE uint32_t rounding_noise(uint32_t row_hash, uint32_t tree_salt, uint32_t output)
{
    return hash_mix32(row_hash ^ (tree_salt + output * 0x9e3779b9U));
}

GBM_INLINE uint32_t pack_gradient(Gradient gradient, float g_scale, float h_scale, uint32_t noise)
{
    float g = gradient.g * g_scale, h = gradient.h * h_scale;
    bool fits = (g > -32767.0F) & (g < 32767.0F) & (h < 65535.0F);
    int32_t whole_g = ((int32_t)((fits ? g : 0.0F) * 16384.0F) + (int32_t)(noise & 16383)) >> 14;
    int32_t whole_h = ((int32_t)((fits ? h : 0.0F) * 16384.0F) + (int32_t)(noise >> 18)) >> 14;
    return fits ? (uint32_t)whole_g << 16 | (uint32_t)GBM_MAX(whole_h, gradient.h > 0) : PACKED_OUTLIER;
}

GBM_INLINE Sums unpack_gradient(uint32_t packed)
{
    return make_sums((int32_t)packed >> 16, packed & 0xffff);
}

/* A gradient in full at some scale, for outliers and leaves. */
GBM_INLINE Sums widen_gradient(Gradient gradient, double g_scale, double h_scale)
{
    int64_t h = (int64_t)(gradient.h * h_scale);
    return make_sums((int64_t)(gradient.g * g_scale), GBM_MAX(h, gradient.h > 0));
}
