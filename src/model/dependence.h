#pragma once

#include "model/model.h"

/*
 * Each output's mean margin when a feature has this code and the other features follow the training rows down the
 * trees. A statistic of that feature alone follows from the code; anything else that is derived counts as unknown.
 */
void mean_margins(const Model *model, uint32_t feature, uint32_t code, double *margins);
