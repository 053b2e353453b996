/* Every vector variant that this CPU can run against a plain loop, on seeded random input. TAP. */
#include <stdio.h>
#include <stdlib.h>

#include "model/hash.h"
#include "model/ruler.c" // NOLINT(bugprone-suspicious-include)
#include "model/sweep.c" // NOLINT(bugprone-suspicious-include): the variants are static

#define FEATURES 6
#define SPLITS 200

typedef void Sweep(const SweepTree *tree, const int8_t *bytes, uint8_t *leaves);

static int tests, failures;

void *gbm_alloc(size_t size)
{
    return calloc(1, size);
}

static uint64_t draw(void)
{
    static uint64_t counter;
    return hash_mix(counter += HASH_STEP);
}

static void check(const char *name, bool is_supported, size_t wrong)
{
    failures += wrong > 0;
    printf("%sok %d - %s%s\n", wrong ? "not " : "", ++tests, name, is_supported ? "" : " # SKIP not on this CPU");
}

/* Odd features are categorical. */
static size_t wrong_leaves(Sweep *sweep)
{
    static int8_t bytes[FEATURES][2][SWEEP_ROWS];
    static uint8_t sets[SPLITS][SWEEP_SET_CODES / 8], codes[FEATURES][SWEEP_ROWS];
    uint8_t leaves[SWEEP_ROWS], expected[SWEEP_ROWS] = {};
    SweepSplit splits[SPLITS];
    for (int f = 0; f < FEATURES; f++)
        for (int r = 0; r < SWEEP_ROWS; r++) {
            uint8_t code = codes[f][r] = (uint8_t)(draw() % (f % 2 ? SWEEP_SET_CODES : 256));
            bytes[f][0][r] = (int8_t)(f % 2 ? code / 8 : sweep_byte(code));
            bytes[f][1][r] = (int8_t)(1U << code % 8);
        }
    for (int s = 0, set = 0; s < SPLITS; s++) {
        uint8_t f = draw() % FEATURES, threshold = (uint8_t)draw(), from = expected[draw() % SWEEP_ROWS];
        splits[s] = (SweepSplit){f * 2 * SWEEP_ROWS, sweep_byte(threshold), (int8_t)from, (int8_t)(s + 1), f % 2};
        for (int i = 0; i < SWEEP_SET_CODES / 8; i++)
            sets[set][i] = (uint8_t)draw();
        for (int r = 0; r < SWEEP_ROWS; r++)
            if (expected[r] == from &&
                (f % 2 ? sets[set][codes[f][r] / 8] >> codes[f][r] % 8 & 1 : codes[f][r] > threshold))
                expected[r] = (uint8_t)(s + 1);
        set += f % 2;
    }
    sweep(&(SweepTree){SPLITS, 0, splits, (void *)sets}, bytes[0][0], leaves);
    return memcmp(leaves, expected, sizeof leaves) != 0;
}

static void check_sweep(const char *name, bool is_supported, Sweep *sweep)
{
    size_t wrong = 0;
    for (int trial = 0; is_supported && trial < 100; trial++)
        wrong += wrong_leaves(sweep);
    check(name, is_supported, wrong);
}

#ifdef __x86_64__
/* Keys at every spacing, ranked at each of them, beside each, and at both ends. */
static void check_ruler(void)
{
    size_t wrong = 0, rulers = 0;
    for (uint32_t trial = 0; trial < 2000; trial++) {
        Key keys[RULER_MARKS] = {draw() >> 1};
        uint32_t count = 1 + trial % (RULER_MARKS - 1);
        for (uint32_t i = 1; i < count; i++)
            keys[i] = keys[i - 1] + 1 + (draw() >> (9 + trial % 55));
        Ruler *ruler = ruler_create(keys, count);
        for (uint32_t i = 0; ruler && i < count; i++) {
            Key wanted[] = {keys[i] - 1, keys[i], keys[i] + 1, 0, UINT64_MAX};
            uint32_t ranks[GBM_COUNT(wanted)];
            ruler_rank(ruler, keys, wanted, ranks, GBM_COUNT(wanted));
            for (size_t w = 0; w < GBM_COUNT(wanted); w++)
                wrong += ranks[w] != keys_at_most(keys, count, wanted[w]);
        }
        rulers += ruler != NULL;
        free(ruler);
    }
    check("a ruler ranks like a binary search", rulers > 0,
          wrong + (__builtin_cpu_supports("avx2") && rulers < 1000));
}
#endif

int main(void)
{
    check_sweep("the portable sweep", true, sweep_portably);
#ifdef __x86_64__
    check_sweep("the AVX2 sweep", __builtin_cpu_supports("avx2"), sweep_with_avx2);
    check_sweep("the AVX-512 sweep", __builtin_cpu_supports("avx512bw"), sweep_with_avx512);
    check_ruler();
#endif
    printf("1..%d\n", tests);
    return failures > 0;
}
