/*
 * A type's text form under fixed settings (ISO dates, UTC), so that no session's settings reach a model or a
 * score.
 */
#pragma once

#include "pg/module.h"

char *plain_output(Oid type, Datum value);
Datum plain_input(Oid type, const char *text);
