/* The planner's cost of a call that scores or explains one row. */
#include "pg/batching.h"

#include "access/detoast.h"
#include "catalog/pg_type.h"
#include "nodes/supportnodes.h"
#include "optimizer/optimizer.h"
#include "utils/snapmgr.h"

#include "pg/registry.h"

#define BYTES_PER_NODE 21

/* In units of cpu_operator_cost. A row meets a small share of the nodes, and an explanation meets them all. */
#define CALL_COST 30
#define SCORED_NODE_COST 0.01
#define EXPLAINED_NODE_COST 1.5

/* A model's size in bytes stands in for its nodes, since planning must neither decode it nor fail. */
PG_FUNCTION_INFO_V1(gbm_support);
Datum gbm_support(PG_FUNCTION_ARGS)
{
    SupportRequestCost *request = (SupportRequestCost *)PG_GETARG_POINTER(0);
    if (!IsA(request, SupportRequestCost) || !request->node || !IsA(request->node, FuncExpr))
        PG_RETURN_POINTER(NULL);
    const Const *model = linitial(((FuncExpr *)request->node)->args);
    size_t size = 0;
    if (IsA(model, Const) && !model->constisnull && model->consttype == BYTEAOID)
        size = toast_raw_datum_size(model->constvalue);
    else if (IsA(model, Const) && !model->constisnull && ActiveSnapshotSet())
        size = registry_model_size(request->funcid, DatumGetTextPP(model->constvalue));
    if (size == 0)
        PG_RETURN_POINTER(NULL);
    double nodes = (double)size / BYTES_PER_NODE;
    request->startup = 0;
    request->per_tuple = (CALL_COST + nodes * (calls_function(request->node, "gbm_explain") ? EXPLAINED_NODE_COST
                                                                                            : SCORED_NODE_COST)) *
                         cpu_operator_cost;
    PG_RETURN_POINTER(request);
}
