/*
 * The rows that cuts are chosen from: every distinct row whose hash lies below a bound, with its number of copies.
 * The bound halves whenever too many rows pass it, so it ends the same whatever order they came in.
 */
#pragma once

#include "boost/log.h"
#include "model/block_writer.h"

typedef struct Sample Sample;

/* What one stream needs to feed a sample. All zeros to begin with. */
typedef struct SampleFeed {
    BlockWriter writer;
    void *block;
    ByteBuffer passing;
} SampleFeed;

typedef struct SampleSize {
    uint64_t distinct, rows;
    double all_distinct; /* an estimate for the whole source */
    bool is_complete;
} SampleSize;

Sample *sample_create(Store *store);
void sample_add_block(Sample *sample, SampleFeed *feed, const BlockHeader *block);
void sample_feed_release(SampleFeed *feed);

/* Replaces a rank's sample with that of all the ranks, which each gets in the same order. */
Sample *sample_share(Sample *own);

SampleSize sample_finish(Sample *sample);

/* Visits the finished sample's rows, in the same order each time. */
typedef void SampleVisitor(void *argument, const RawRow *row, uint32_t copies);
void sample_visit(Sample *sample, SampleVisitor *visit, void *argument);
void sample_release(Sample *sample);
