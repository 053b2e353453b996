/* Decides how each feature is stored in a page. The choice changes speed and size, never a model. */
#pragma once

#include "boost/features.h"

Storage plan_storage(const Model *model, const FeatureUsage *usage);
Storage store_share_storage(Store *store, const Storage *storage);
