/*
 * exp and log from basic operations. The C library and CUDA round theirs differently, and a model must not depend
 * on the device. Both are good to a few units in the last place.
 */
#pragma once

#include "model/portable.h"

#define LN2_HIGH 0x1.62e42fee00000p-1 /* ends in zeros, so its product with an exponent is exact */
#define LN2_LOW 0x1.a39ef35793c76p-33

/* For exponents from -1022 to 1023. */
GBM_INLINE double power_of_two(int exponent)
{
    return double_of_bits((uint64_t)(exponent + 1023) << 52);
}

/* floor(log2(|x|)), and -1023 for zero. */
GBM_INLINE int exponent_of(double x)
{
    return (int)(bits_of_double(x) >> 52 & 0x7ff) - 1023;
}

/* Saturates beyond +-700. */
GBM_INLINE double exact_exp(double x)
{
    x = x < -700 ? -700 : x;
    x = x > 700 ? 700 : x;
    /* The sum rounds x / ln 2 to an integer and leaves it in the low bits. */
    double shifted = x * 0x1.71547652b82fep0 + 0x1.8p52;
    double twos = shifted - 0x1.8p52;
    double r = x - twos * LN2_HIGH - twos * LN2_LOW;
    double r2 = r * r, r4 = r2 * r2;
    /* Taylor's series, grouped for short dependency chains. */
    double low = (1.0 / 2 + r * (1.0 / 6)) + r2 * (1.0 / 24 + r * (1.0 / 120));
    double middle = (1.0 / 720 + r * (1.0 / 5040)) + r2 * (1.0 / 40320 + r * (1.0 / 362880));
    double high = (1.0 / 3628800 + r * (1.0 / 39916800)) + r2 * (1.0 / 479001600 + r * (1.0 / 6227020800));
    double series = 1 + (r + r2 * (low + r4 * (middle + r4 * high)));
    return series * double_of_bits((bits_of_double(shifted) + 1023) << 52);
}

/* For positive normal numbers. */
GBM_INLINE double exact_log(double x)
{
    int twos = exponent_of(x * 0x1.6a09e667f3bcdp0); /* leaves a factor between sqrt(1/2) and sqrt(2) */
    double factor = x * power_of_two(-twos);
    double s = (factor - 1) / (factor + 1), series = 0;
    for (int odd = 21; odd > 0; odd -= 2)
        series = series * (s * s) + 1.0 / odd;
    return twos * LN2_HIGH + (2 * s * series + twos * LN2_LOW);
}

/* The logistic function at x, and one minus it, each without cancellation. */
GBM_INLINE double exact_sigmoid(double x, double *complement)
{
    double odds = exact_exp(x < 0 ? x : -x);
    double large = 1 / (1 + odds), small = odds * large;
    *complement = x < 0 ? large : small;
    return x < 0 ? small : large;
}
