#pragma once

#include "model/model.h"

/* Drops the columns that were left out, and the sparse features and cuts that no tree uses. */
void model_compact(Model *model);
