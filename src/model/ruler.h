/*
 * Ranks a key among a feature's with two vector comparisons, where a binary search takes eight dependent steps. The
 * keys are scaled to 32 bits, which must keep them apart; one comparison of whole keys then settles a tie.
 */
#pragma once

#include "model/key.h"

#define RULER_LANES 16
#define RULER_MARKS (RULER_LANES * RULER_LANES)

typedef struct Ruler {
    Key lowest, range;
    uint32_t shift;
    int32_t coarse[RULER_LANES]; /* the last of each run of marks */
    int32_t marks[RULER_MARKS];
} Ruler;

/* NULL if the keys, which ascend, or this CPU do not allow it. Both functions exist only on x86-64. */
Ruler *ruler_create(const Key *keys, uint32_t count);

/* The same as keys_at_most for each wanted key. */
void ruler_rank(const Ruler *ruler, const Key *keys, const Key *wanted, uint32_t *ranks, uint32_t count);
