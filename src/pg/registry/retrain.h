#pragma once

#include "pg/module.h"

/* Fails unless the model has a recipe that its owner could run in another session. */
void check_recipe_lasts(Oid function, const char *name, Oid owner);
