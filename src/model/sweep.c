#include "model/sweep.h"

/* Defines a sweep for vectors of this many bytes. Its rows' places stay in registers throughout. */
#define DEFINE_SWEEP(name, width, vectors, attributes)                                                            \
    static attributes void name(const SweepTree *tree, const int8_t *bytes, uint8_t *leaves)                      \
    {                                                                                                             \
        typedef int8_t Vector __attribute__((vector_size(width), aligned(1)));                                    \
        for (size_t first = 0; first < SWEEP_ROWS; first += (width) * (vectors)) {                                \
            Vector places[vectors] = {0};                                                                         \
            for (const SweepSplit *split = tree->splits; split < tree->splits + tree->split_count; split++) {     \
                const Vector *codes = (const Vector *)(bytes + split->offset + first);                            \
                const int8_t threshold = split->threshold, from = split->from, step = (int8_t)(split->to - from); \
                _Pragma("GCC unroll 8") for (int v = 0; v < (vectors); v++) places[v] +=                          \
                    (places[v] == from) & ((codes[v] > threshold) & step);                                        \
            }                                                                                                     \
            _Pragma("GCC unroll 8") for (int v = 0; v < (vectors); v++)((Vector *)(leaves + first))[v] =          \
                places[v];                                                                                        \
        }                                                                                                         \
    }

DEFINE_SWEEP(sweep_portably, 16, 8, );
#ifdef __x86_64__
DEFINE_SWEEP(sweep_with_avx2, 32, 8, __attribute__((target("avx2"))));
DEFINE_SWEEP(sweep_with_avx512, 64, 4, __attribute__((target("avx512bw"))));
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
