#include "model/ruler.h"

#include "model/host.h"

#ifdef __x86_64__
#include <immintrin.h>

/* At most 2^30, so that the unused marks lie above every key. */
GBM_INLINE int32_t scaled(const Ruler *ruler, Key key)
{
    return (int32_t)(GBM_MIN(GBM_MAX(key, ruler->lowest) - ruler->lowest, ruler->range) >> ruler->shift);
}

Ruler *ruler_create(const Key *keys, uint32_t count)
{
    if (count == 0 || count >= RULER_MARKS || !__builtin_cpu_supports("avx2"))
        return NULL;
    Ruler ruler = {keys[0], keys[count - 1] - keys[0]};
    while (ruler.range >> ruler.shift > 1U << 30)
        ruler.shift++;
    for (uint32_t i = 0; i < RULER_MARKS; i++) {
        ruler.coarse[i / RULER_LANES] = ruler.marks[i] = i < count ? scaled(&ruler, keys[i]) : INT32_MAX;
        if (i > 0 && i < count && ruler.marks[i] == ruler.marks[i - 1])
            return NULL;
    }
    return memcpy(GBM_NEW(Ruler, 1), &ruler, sizeof ruler);
}

__attribute__((target("avx2,popcnt"))) static inline uint32_t lanes_at_most(const int32_t *marks, __m256i value)
{
    __m256i low = _mm256_cmpgt_epi32(_mm256_loadu_si256((const __m256i *)marks), value);
    __m256i high = _mm256_cmpgt_epi32(_mm256_loadu_si256((const __m256i *)marks + 1), value);
    return (uint32_t)__builtin_popcount(~(uint32_t)_mm256_movemask_epi8(_mm256_packs_epi32(low, high))) / 2;
}

__attribute__((target("avx2,popcnt"))) void ruler_rank(const Ruler *ruler, const Key *keys, const Key *wanted,
                                                       uint32_t *restrict ranks, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        __m256i value = _mm256_set1_epi32(scaled(ruler, wanted[i]));
        uint32_t rank = lanes_at_most(ruler->coarse, value) * RULER_LANES;
        rank += lanes_at_most(ruler->marks + rank, value);
        ranks[i] = rank - (keys[rank - 1] > wanted[i]);
    }
}
#endif
