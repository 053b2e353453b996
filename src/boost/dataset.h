/* The binned rows of a job, as pages. Those that do not fit on the device pass through a window there. */
#pragma once

#include "boost/intake.h"

typedef struct PageShape {
    uint32_t rows, entries;
} PageShape;

typedef struct StoredPage {
    PageShape shape;
    Blob *blob;
} StoredPage;

typedef struct Dataset {
    Store *store;
    const Grower *grower;
    bool has_weights;
    uint32_t page_count;
    StoredPage *pages;
    char *window;
} Dataset;

/* Bins the intake's raw blocks, freeing them as it goes. */
Dataset *dataset_build(Intake *intake, const Binner *binner, const Grower *grower);

/* One page is open at a time. Closing a changed one keeps what boosting wrote to it. */
Page dataset_open(Dataset *dataset, uint32_t number);
void dataset_close(Dataset *dataset, uint32_t number, bool is_changed);
