/* The boosting loop, which drives either device. */
#pragma once

#include "boost/archive.h"
#include "boost/dataset.h"
#include "boost/task.h"

typedef struct Booster {
    Store *store;
    const Options *options;
    const Task *task;
    Model *model;
    Grower grower;
    Archive archive;
    Dataset *dataset;
    TreeState *states; /* room on the host to look at the growing trees */
} Booster;

/* What weights are multiplied by, so that the largest lies between 1 and 2. */
double weight_scale(const Task *task);

/* Takes the device memory that growing needs. It comes before the pages, which can spill. */
void booster_reserve(Booster *booster, const Storage *storage, const Storage *shared_storage);

/* Sets the model's base and trees. */
void booster_run(Booster *booster);
