/* Which rows are held out, and the copy numbers that tell equal rows apart. */
#pragma once

#include "boost/dataset.h"
#include "boost/task.h"

/* Below so many rows, a holdout that nobody asked for would say nothing and cost much. */
#define LEAST_ROWS_TO_HOLD_OUT 100

/* The share of the rows that lies above a boundary. */
static inline double share_above(const Holdout *holdout, const Options *options, uint32_t boundary)
{
    return holdout->folds == 1 ? options->validation_fraction : 1 - (boundary + 1.0) / holdout->parts;
}

/* Takes the boundaries from the sample, so that the share is right however few the rows or the groups. */
Holdout choose_holdout(const Intake *intake, const Task *task, const Label *labels, const Options *options);

/* Equal rows have equal hashes, and would be sampled or held out all together. */
bool needs_copy_numbers(const Intake *intake, const Holdout *holdout, const Options *options);
void number_copies(Dataset *dataset, const Intake *intake, Holdout holdout, const Options *options);
