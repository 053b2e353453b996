/* The binned rows of a job, as pages. Those that do not fit on the device pass through a window there. */
#pragma once

#include "boost/initial.h"
#include "boost/intake.h"

typedef struct PageShape {
    uint32_t rows, entries;
} PageShape;

typedef struct StoredPage {
    PageShape shape;
    Blob *blob;
} StoredPage;

/* What pages hold beyond what the objective implies. */
typedef struct PageNeeds {
    bool weights, starts, copy_numbers;
} PageNeeds;

/* Boosting writes only to a page's second part. */
typedef enum PageChange { PAGE_UNCHANGED, PAGE_BOOSTED, PAGE_REWRITTEN } PageChange;

typedef struct Dataset {
    Store *store;
    const Grower *grower;
    uint32_t max_nodes; /* of the largest tree that it may grow */
    PageNeeds needs;
    uint32_t rows, page_count; /* of this rank */
    StoredPage *pages;
    char *window;
} Dataset;

/* Bins the intake's raw blocks, freeing them as it goes. `initial` may be NULL. */
Dataset *dataset_build(Intake *intake, const Binner *binner, const Grower *grower, PageNeeds needs,
                       InitialModel *initial);

/* One page is open at a time. */
Page dataset_open(Dataset *dataset, uint32_t number);
void dataset_close(Dataset *dataset, uint32_t number, PageChange change);

/* Runs a step for every row. */
void dataset_run_step(Dataset *dataset, Step step, Work *work, PageChange change);
