/* Which rows are held out, and the copy numbers that tell equal rows apart. */
#pragma once

#include "boost/dataset.h"
#include "boost/task.h"

/* Takes the boundaries from the sample, so that the share is right however few the rows or the groups. */
Holdout choose_holdout(const Intake *intake, const Task *task, const Label *labels, const Options *options);

/* Equal rows have equal hashes, and would be sampled or held out all together. */
bool needs_copy_numbers(const Intake *intake, const Holdout *holdout, const Options *options);
void number_copies(Dataset *dataset, const Intake *intake, Holdout holdout, const Options *options);
