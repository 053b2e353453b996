#pragma once

#include "pg/module.h"

/* For a model that is locked. A NULL schedule removes any job. */
void set_schedule(Oid function, const char *name, const char *schedule, Oid runner);
