/*
 * Small trees on features of few cuts or categories are not walked but swept: every split is tested for a
 * whole vector of rows, a byte each. That does far more comparisons than a walk, but needs no gather and no branch.
 */
#pragma once

#include "model/portable.h"

#define SWEEP_ROWS 256
#define SWEEP_LEAVES 256

/* One shuffle looks up a byte in 16, which hold a set's bits for so many codes. */
#define SWEEP_SET_CODES 128

/*
 * Leaves are numbered from left to right, and a row's place is the first leaf below the node that it has reached.
 * Taken parents first, a split moves the rows at `from` that go right on to `to`.
 *
 * A feature has two runs of bytes. With cuts, missing is lowest in one and highest in the other. With categories,
 * one says which byte of a set has the row's bit, and the other is that bit.
 */
typedef struct SweepSplit {
    uint32_t offset; /* of the bytes to test */
    int8_t threshold, from, to;
    uint8_t has_set;
} SweepSplit;

typedef struct SweepTree {
    uint32_t split_count, output;
    const SweepSplit *splits;
    const uint8_t (*sets)[SWEEP_SET_CODES / 8]; /* in the order of their splits */
    const int64_t *leaves;
} SweepTree;

/* Bytes are compared as signed numbers. */
static inline int8_t sweep_byte(uint32_t code)
{
    return (int8_t)(code ^ 0x80);
}

/* Sets each row's leaf, with the widest vectors that this CPU has. */
void sweep_tree(const SweepTree *tree, const int8_t *bytes, uint8_t *leaves);
