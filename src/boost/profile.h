/* The few bins by which gbm_drift compares a feature's values with those of training. */
#pragma once

#include "boost/levels.h"
#include "model/model.h"

typedef struct CountedKey {
    Key key;
    uint32_t copies, row;
} CountedKey;

/* From the distinct values, ascending, that `present` of `rows` rows have. */
Profile profile_of_values(const CountedKey *values, size_t count, uint64_t present, uint64_t rows);
Profile profile_of_levels(const ColumnLevels *levels, uint64_t rows);
