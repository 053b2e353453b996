/* From a finished scan to a model. */
#pragma once

#include "boost/booster.h"

/* Chooses the features and bins the rows. The intake holds at least one. */
Booster *prepare_training(Intake *intake, TrainingRequest *request);

/*
 * Boosts, and returns the model's bytes without their checksum. An evaluation or a cross-validation returns a
 * model with only curves.
 */
ByteBuffer finish_training(Booster *booster);
