/* The `input` argument of the functions that score one row. */
#pragma once

#include "pg/scoring/model_cache.h"

/* The row and its encoder last until the model's next input. */
RawRow encode_input(LoadedModel *loaded, Oid type, Datum input, const Encoder **encoder);

/*
 * A scalar column of a call's input as text, just after encoding it. NULL if it is NULL, or was given by position.
 */
char *input_spelling(FunctionCallInfo fcinfo, LoadedModel *loaded, uint32 column);
