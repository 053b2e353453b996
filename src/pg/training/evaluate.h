#pragma once

#include "pg/rows/source.h"

#include "boost/objectives.h"

/* NaN if there are no rows, or it is undefined on them. */
double evaluate_metric(const bytea *model, const Source *source, Metric metric);

/* By the name that a curve has. */
bool metric_prefers_high(const char *name);
