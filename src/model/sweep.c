#include "model/sweep.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

/* Defines a sweep for vectors of this many bytes. Its rows' places stay in registers throughout. */
#define DEFINE_SWEEP(name, width, vectors, look_up, attributes)                                                   \
    static attributes void name(const SweepTree *tree, const int8_t *bytes, uint8_t *leaves)                      \
    {                                                                                                             \
        typedef int8_t Vector __attribute__((vector_size(width), aligned(1)));                                    \
        for (size_t first = 0; first < SWEEP_ROWS; first += (width) * (vectors)) {                                \
            Vector places[vectors] = {};                                                                          \
            const Set *set = (const Set *)tree->sets;                                                             \
            for (const SweepSplit *split = tree->splits; split < tree->splits + tree->split_count; split++) {     \
                const Vector *codes = (const Vector *)(bytes + split->offset + first),                            \
                             *bits = codes + SWEEP_ROWS / (width);                                                \
                const int8_t threshold = split->threshold, from = split->from, step = (int8_t)(split->to - from); \
                if (__builtin_expect(split->has_set, 0)) {                                                        \
                    const Set members = *set++;                                                                   \
                    UNROLLED for (int v = 0; v < (vectors); v++) places[v] +=                                     \
                        (places[v] == from) &                                                                     \
                        ((((Vector)look_up(members, codes[v]) & bits[v]) == bits[v]) & step);                     \
                } else {                                                                                          \
                    UNROLLED for (int v = 0; v < (vectors); v++) places[v] +=                                     \
                        (places[v] == from) & ((codes[v] > threshold) & step);                                    \
                }                                                                                                 \
            }                                                                                                     \
            UNROLLED for (int v = 0; v < (vectors); v++)((Vector *)(leaves + first))[v] = places[v];              \
        }                                                                                                         \
    }

#define UNROLLED _Pragma("GCC unroll 8")

typedef int8_t Set __attribute__((vector_size(SWEEP_SET_CODES / 8), aligned(1)));

GBM_INLINE Set look_up_portably(Set set, Set places)
{
    for (int i = 0; i < SWEEP_SET_CODES / 8; i++)
        places[i] = set[places[i]];
    return places;
}

DEFINE_SWEEP(sweep_portably, 16, 8, look_up_portably, );
#ifdef __x86_64__
#define LOOK_UP_AVX2(set, places) \
    _mm256_shuffle_epi8(_mm256_broadcastsi128_si256((__m128i)(set)), (__m256i)(places))
#define LOOK_UP_AVX512(set, places) _mm512_shuffle_epi8(_mm512_broadcast_i32x4((__m128i)(set)), (__m512i)(places))
DEFINE_SWEEP(sweep_with_avx2, 32, 8, LOOK_UP_AVX2, __attribute__((target("avx2"))));
DEFINE_SWEEP(sweep_with_avx512, 64, 4, LOOK_UP_AVX512, __attribute__((target("avx512bw"))));
#endif

void sweep_tree(const SweepTree *tree, const int8_t *bytes, uint8_t *leaves)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512bw"))
        sweep_with_avx512(tree, bytes, leaves);
    else if (__builtin_cpu_supports("avx2"))
        sweep_with_avx2(tree, bytes, leaves);
    else
#endif
        sweep_portably(tree, bytes, leaves);
}
