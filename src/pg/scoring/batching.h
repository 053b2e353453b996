/*
 * Automatic batching. Before a query runs, each scan or join that feeds scoring calls gets a node on top that reads
 * ahead and scores a batch. Every call becomes COALESCE(its batched answer, the call itself), so a row or a model
 * that fails raises its error only if and when it would have without batching.
 */
#pragma once

#include "pg/scoring/predict.h"

#include "nodes/extensible.h"

/* A node's custom_exprs has a call for each of these lists in its custom_private. */
enum { CALL_ANSWER, CALL_PARAMETER };

extern const CustomScanMethods BATCH_METHODS;

void batching_install(void);

/* What a call scores, if that is a column, a whole row or a row made of columns; else NULL. */
const Node *scanned_input(const FuncExpr *call);

/* The rest is shared by the files that rewrite a plan. */

bool is_batchable(const Node *node);
bool has_batchable(Node *node, void *unused);
bool is_table_scan(const Plan *plan);
bool is_join(const Plan *plan);
bool may_read_ahead(const Plan *plan, bool is_read_whole);
void rewrite_aggregate(Agg *aggregate);

/* How many of a scan's conditions stay with it, being ahead of the first that scores. */
int conditions_below(const Plan *scan);
