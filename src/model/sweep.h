/*
 * Small trees with ordered splits on features of few cuts are not walked but swept: every split is tested for a
 * whole vector of rows, a byte each. That does far more comparisons than a walk, but needs no gather and no branch.
 */
#pragma once

#include "model/portable.h"

#define SWEEP_ROWS 256
#define SWEEP_LEAVES 256

/*
 * Leaves are numbered from left to right, and a row's place is the first leaf below the node that it has reached.
 * Taken parents first, a split moves the rows at `from` whose byte is above the threshold on to `to`.
 */
typedef struct SweepSplit {
    uint32_t
        offset; /* of its feature's bytes. A feature has two runs: missing is lowest in one, highest in the other */
    int8_t threshold, from, to;
} SweepSplit;

typedef struct SweepTree {
    uint32_t split_count, output;
    const SweepSplit *splits;
    const int64_t *leaves;
} SweepTree;

/* Bytes are compared as signed numbers. */
static inline int8_t sweep_byte(uint32_t code)
{
    return (int8_t)(code ^ 0x80);
}

/* Sets each row's leaf, with the widest vectors that this CPU has. */
void sweep_tree(const SweepTree *tree, const int8_t *bytes, uint8_t *leaves);
