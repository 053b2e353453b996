/* The `input` argument of the functions that score one row. */
#pragma once

#include "pg/model_cache.h"

/* Encodes a call's second argument. The row and its encoder last until the model's next one. */
RawRow encode_input_argument(FunctionCallInfo fcinfo, LoadedModel *loaded, const Encoder **encoder);

/* A scalar column of that argument as text, just after encoding it. NULL if it is NULL, or was given by position.
 */
char *input_spelling(FunctionCallInfo fcinfo, LoadedModel *loaded, uint32 column);
