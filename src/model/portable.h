/* What lets one header serve the C compiler and nvcc. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__ || __SIZEOF_POINTER__ != 8
#error "pg_gbm needs a 64-bit little-endian machine"
#endif

#ifdef __CUDACC__
#define GBM_INLINE static inline __host__ __device__
#define GPU_ALIGNED(bytes) __align__(bytes) /* one load there; palloc could not honour it */
#else
#define GBM_INLINE static inline __attribute__((always_inline))
#define GPU_ALIGNED(bytes)
#endif

#if defined(__CUDA_ARCH__)
#define GBM_UNROLL _Pragma("unroll")
#elif defined(__CUDACC__)
#define GBM_UNROLL
#else
#define GBM_UNROLL _Pragma("GCC unroll 32")
#endif

/* Compiles a hot loop for several generations; the loader picks the newest that the CPU can run. */
#if defined(__x86_64__) && !defined(GBM_VECTORIZED)
#define GBM_VECTORIZED __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#elif !defined(GBM_VECTORIZED)
#define GBM_VECTORIZED
#endif

#define GBM_MIN(a, b) ((a) < (b) ? (a) : (b))
#define GBM_MAX(a, b) ((a) > (b) ? (a) : (b))
#define GBM_CLAMP(value, low, high) GBM_MIN(GBM_MAX(value, low), high)
#define GBM_COUNT(array) (sizeof(array) / sizeof((array)[0]))

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

/* The half-open range [begin, end). */
typedef struct Span {
    uint32_t begin, end;
} Span;

GBM_INLINE size_t divide_up(size_t value, size_t divisor)
{
    return (value + divisor - 1) / divisor;
}

GBM_INLINE size_t round_up(size_t value, size_t multiple)
{
    return divide_up(value, multiple) * multiple;
}

GBM_INLINE uint32_t bits_of_float(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

GBM_INLINE float float_of_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

GBM_INLINE uint64_t bits_of_double(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

GBM_INLINE double double_of_bits(uint64_t bits)
{
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}
