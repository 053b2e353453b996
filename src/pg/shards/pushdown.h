#pragma once

#include "pg/module.h"

#include "nodes/supportnodes.h"

/* Rewrites a call on a foreign table's whole row so that postgres_fdw can ship it. Returns NULL for any other. */
Node *make_shippable(const SupportRequestSimplify *request);
