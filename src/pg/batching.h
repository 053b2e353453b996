/*
 * Automatic batching. Before a query runs, each table scan that feeds scoring calls gets a node on top that reads
 * ahead and scores a batch. Every call becomes COALESCE(its batched answer, the call itself), so a row or a model
 * that fails raises its error only if and when it would have without batching.
 */
#pragma once

#include "pg/predict.h"

#include "nodes/extensible.h"

/* A node's custom_exprs has a call for each of these lists in its custom_private. */
enum { CALL_ANSWER, CALL_PARAMETER };

extern const CustomScanMethods BATCH_METHODS;

void batching_install(void);

/* Whether the node calls the function of pg_gbm that has this name. */
bool calls_function(const Node *node, const char *name);

/* The row that a call scores, if it is the scan's own or is made of its columns; else NULL. */
const Node *scanned_input(const FuncExpr *call);
