/*
 * Scores many rows at once on the CPU: by sweeping the trees that allow it, and by walking rows in step down the
 * rest.
 */
#pragma once

#include "model/scorer.h"
#include "model/sweep.h"

typedef struct BatchScorer {
    const Scorer *scorer;
    ByteBuffer swept;  /* SweepTrees */
    ByteBuffer walked; /* ScoreTrees */
    uint32_t *codes;   /* per CODER_BATCH rows, feature and row */
    int8_t *bytes;
    int64_t *sums; /* per output and row */
} BatchScorer;

BatchScorer *batch_scorer_create(const Scorer *scorer);

/* Takes up to SWEEP_ROWS rows, and gives output_count sums of leaves for each. */
void batch_scorer_sum(const BatchScorer *batch, const BlockHeader *block, Span rows, int64_t *sums);
