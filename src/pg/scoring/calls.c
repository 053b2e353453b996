#include "pg/scoring/calls.h"

#include "access/detoast.h"
#include "access/transam.h"
#include "catalog/pg_type.h"
#include "nodes/supportnodes.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "pg/registry/registry.h"
#include "pg/shards/pushdown.h"

#define BYTES_PER_NODE 21

/* In units of cpu_operator_cost. A row meets a small share of the nodes, and an explanation meets them all. */
#define CALL_COST 30
#define SCORED_NODE_COST 0.01
#define EXPLAINED_NODE_COST 1.5

PGDLLEXPORT Datum gbm_model(PG_FUNCTION_ARGS), gbm_predict(PG_FUNCTION_ARGS), gbm_classify(PG_FUNCTION_ARGS),
    gbm_probabilities(PG_FUNCTION_ARGS), gbm_outputs(PG_FUNCTION_ARGS), gbm_explain(PG_FUNCTION_ARGS),
    gbm_predict_batch(PG_FUNCTION_ARGS), gbm_explain_batch(PG_FUNCTION_ARGS);

static const struct {
    const char *name;
    PGFunction function;
} FUNCTIONS[] = {[ANSWER_PREDICTION] = {"gbm_predict", gbm_predict},
                 [ANSWER_CLASS] = {"gbm_classify", gbm_classify},
                 [ANSWER_PROBABILITIES] = {"gbm_probabilities", gbm_probabilities},
                 [ANSWER_OUTPUTS] = {"gbm_outputs", gbm_outputs},
                 [CALLS_MODEL] = {"gbm_model", gbm_model},
                 [CALLS_EXPLAIN] = {"gbm_explain", gbm_explain},
                 [CALLS_PREDICT_BATCH] = {"gbm_predict_batch", gbm_predict_batch},
                 [CALLS_EXPLAIN_BATCH] = {"gbm_explain_batch", gbm_explain_batch}};

OwnFunction function_of(const Node *node)
{
    Oid oid = node && IsA(node, FuncExpr) ? ((const FuncExpr *)node)->funcid : InvalidOid;
    const char *name = oid >= FirstNormalObjectId ? get_func_name(oid) : NULL;
    for (int i = 0; name && i < lengthof(FUNCTIONS); i++)
        if (strcmp(name, FUNCTIONS[i].name) == 0) {
            FmgrInfo function;
            fmgr_info(oid, &function);
            return function.fn_addr == FUNCTIONS[i].function ? i : NOT_OWN;
        }
    return NOT_OWN;
}

/* A model's size in bytes stands in for its nodes, since planning must neither decode it nor fail. */
PG_FUNCTION_INFO_V1(gbm_support);
Datum gbm_support(PG_FUNCTION_ARGS)
{
    if (IsA(PG_GETARG_POINTER(0), SupportRequestSimplify))
        PG_RETURN_POINTER(make_shippable((SupportRequestSimplify *)PG_GETARG_POINTER(0)));
    SupportRequestCost *request = (SupportRequestCost *)PG_GETARG_POINTER(0);
    OwnFunction function = IsA(request, SupportRequestCost) ? function_of(request->node) : NOT_OWN;
    if (function == NOT_OWN || function > CALLS_EXPLAIN)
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
    request->per_tuple =
        (CALL_COST + nodes * (function == CALLS_EXPLAIN ? EXPLAINED_NODE_COST : SCORED_NODE_COST)) *
        cpu_operator_cost;
    PG_RETURN_POINTER(request);
}
