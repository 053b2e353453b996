/* What the engine keeps while the source is scanned: the raw blocks, a sample, the categories and a few totals. */
#pragma once

#include "boost/sample.h"
#include "model/model.h"

typedef struct RunBlock {
    size_t offset;
    uint32_t rows, entries;
} RunBlock;

/* Consecutive blocks of one stream, in one blob. */
typedef struct Run {
    Blob *blob;
    size_t used;
    ByteBuffer blocks;
} Run;

typedef struct KeyRange {
    Key low, high;
} KeyRange;

typedef struct Intake {
    Store *store;
    Model *model; /* the request's columns; array lengths are filled in as they show */
    Sample *sample;
    SampleSize sample_size; /* once the scan has ended */
    Log levels;

    pthread_mutex_t lock; /* guards the model and what follows */
    ByteBuffer runs;
    bool *has_length;
    KeyRange *ranges; /* per column; kept for those that are not features */
    _Atomic uint64_t rows;
} Intake;

/* One stream's way in. All zeros but the intake to begin with. */
typedef struct Inlet {
    Intake *intake;
    Run run;
    SampleFeed feed;
} Inlet;

Intake *intake_create(Store *store, Model *model);
void inlet_add_block(Inlet *inlet, const BlockHeader *block);
void inlet_close(Inlet *inlet);

/* After this, all but the runs describe the rows of all the ranks. */
void intake_share(Intake *intake);

/* Fails unless every read that the block's header implies stays inside `size` bytes. */
void check_block(const Model *model, const BlockHeader *block, size_t size);
