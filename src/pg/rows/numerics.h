#pragma once

#include "pg/module.h"

/* The nearest double, as a cast gives but many times faster. Beyond its range: an infinity, or zero. */
double numeric_to_double(Datum value);
