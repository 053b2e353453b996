/* From columns to features: their categories or cuts, and what the sample says about how to store them. */
#pragma once

#include "boost/intake.h"
#include "boost/levels.h"

/* Bundling compares features on so many sample rows. */
#define PATTERN_WORDS 32

typedef struct FeatureUsage {
    uint32_t default_bin;
    double fill;       /* the share of rows that are not in the default bin */
    uint64_t *pattern; /* which rows those are; only for features that a bundle might take */
} FeatureUsage;

/* Sets the model's features, and returns their usage. Columns that are left out end as ROLE_LEFT_OUT. */
FeatureUsage *choose_features(Intake *intake, const ColumnLevels *levels, const Options *options);

/* Sets the cuts and the usage of the features that are not categorical. Sparse ones come with their fill. */
void choose_cuts(Intake *intake, FeatureUsage *usage, const Options *options);
