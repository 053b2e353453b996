/* PostgreSQL's walkers of expression trees. */
#pragma once

#include "pg/module.h"

#include "nodes/nodeFuncs.h"

/* PostgreSQL 15 declares their callbacks with (), which in C23 means no arguments. */
#if PG_VERSION_NUM < 160000
#define expression_tree_walker(node, visit, ...) expression_tree_walker(node, (void *)(visit), __VA_ARGS__)
#define expression_tree_mutator(node, visit, ...) expression_tree_mutator(node, (void *)(visit), __VA_ARGS__)
#define query_tree_walker(query, visit, ...) query_tree_walker(query, (void *)(visit), __VA_ARGS__)
#endif
