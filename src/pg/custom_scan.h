/* What pg_gbm's plan nodes have in common. */
#pragma once

#include "nodes/extensible.h"

static inline Node *new_scan_state(size_t size, const CustomExecMethods *methods)
{
    CustomScanState *state = (CustomScanState *)newNode(size, T_CustomScanState);
    state->methods = methods;
    return (Node *)state;
}

/* ExecScan asks for this, though the nodes are never planned where rows are locked. */
static inline bool recheck_nothing(ScanState *node, TupleTableSlot *slot)
{
    return true;
}
