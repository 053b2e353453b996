/* The `input` argument of the functions that score one row. */
#pragma once

#include "pg/model_cache.h"

/* Encodes a call's second argument, and sets what it adds to the margins. The row lasts until the model's next one.
 */
RawRow encode_input_argument(FunctionCallInfo fcinfo, LoadedModel *loaded, double *offset);
