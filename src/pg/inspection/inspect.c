/* gbm_importance, gbm_trees and gbm_history. */
#include "pg/scoring/model_cache.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "pg/model_bytes.h"

typedef struct Importance {
    uint32 feature;
    double gain, cover;
    int64 splits;
} Importance;

static int compare_importance(const void *a, const void *b)
{
    const Importance *x = a, *y = b;
    return x->gain > y->gain ? -1 : x->gain < y->gain ? 1 : (x->feature > y->feature) - (x->feature < y->feature);
}

static Datum feature_text(const Model *model, uint32 feature)
{
    return CStringGetTextDatum(from_utf8(model_feature_name(model, &model->features[feature])));
}

/* A split on a pair counts for both its columns, and they share its gain and cover. */
static void credit_split(const Model *model, const TreeNode *node, Importance *totals)
{
    const Feature *feature = &model->features[node->feature];
    int count = 1 + (feature->sources[0] != feature->sources[1]);
    for (int i = 0; i < count; i++) {
        Importance *total = &totals[feature->derivation ? feature->sources[i] : node->feature];
        total->gain += node->value / count;
        total->cover += node->cover / count;
        total->splits++;
    }
}

PG_FUNCTION_INFO_V1(gbm_importance);
Datum gbm_importance(PG_FUNCTION_ARGS)
{
    InitMaterializedSRF(fcinfo, 0);
    const Model *model = model_open(model_argument(fcinfo));
    Importance *totals = GBM_NEW(Importance, model->feature_count);
    for (uint32 f = 0; f < model->feature_count; f++)
        totals[f].feature = f;
    for (const Tree *tree = model->trees; tree < model->trees + model->tree_count; tree++)
        for (const TreeNode *node = tree->nodes; node < tree->nodes + tree->node_count; node++)
            if (node->kind != NODE_LEAF)
                credit_split(model, node, totals);
    qsort(totals, model->feature_count, sizeof *totals, compare_importance);
    for (const Importance *total = totals; total < totals + model->feature_count; total++)
        put_row(fcinfo,
                (Datum[]){feature_text(model, total->feature), Float8GetDatum(total->gain),
                          Float8GetDatum(total->cover), Int64GetDatum(total->splits)},
                (bool[]){false, false, false, false});
    return (Datum)0;
}

enum {
    TREE,
    OUTPUT,
    WEIGHT,
    NODE,
    DEPTH,
    FEATURE,
    THRESHOLD,
    CATEGORIES,
    LEFT,
    RIGHT,
    MISSING,
    VALUE,
    GAIN,
    COVER,
    NODE_COLUMNS
};

static Datum categories_on_right(const Feature *feature, const TreeNode *node)
{
    ArrayBuildState *names = initArrayResult(TEXTOID, CurrentMemoryContext, false);
    ByteBuffer positions = node_categories(node, feature->key_count);
    for (size_t i = 0; i < BUFFER_COUNT(&positions, uint32); i++)
        accumArrayResult(names,
                         CStringGetTextDatum(from_utf8(feature->levels[BUFFER_ITEMS(&positions, uint32)[i]])),
                         false, TEXTOID, CurrentMemoryContext);
    return makeArrayResult(names, CurrentMemoryContext);
}

static void describe_split(const Model *model, const TreeNode *node, uint32 left, Datum *values, bool *nulls)
{
    const Feature *feature = &model->features[node->feature];
    Domain domain = feature_domain(model, feature);
    nulls[VALUE] = true;
    nulls[CATEGORIES] = !node_has_set(node);
    nulls[THRESHOLD] = node_has_set(node) || node->rule == 0;
    values[FEATURE] = feature_text(model, node->feature);
    if (!nulls[CATEGORIES])
        values[CATEGORIES] = categories_on_right(feature, node);
    if (!nulls[THRESHOLD] && domain == DOMAIN_COUNT)
        values[THRESHOLD] = CStringGetTextDatum(psprintf(UINT64_FORMAT, feature->keys[node->rule - 1]));
    else if (!nulls[THRESHOLD])
        values[THRESHOLD] = CStringGetTextDatum(key_spelling(domain, feature->keys[node->rule - 1]));
    values[LEFT] = Int32GetDatum((int32)left);
    values[RIGHT] = Int32GetDatum((int32)left + 1);
    values[MISSING] = values[node_sends_right(node, 0) ? RIGHT : LEFT];
}

static void put_tree(FunctionCallInfo fcinfo, const Model *model, uint32 number, MemoryContext per_node)
{
    const Tree *tree = &model->trees[number];
    for (uint32 n = 0, next_child = 1, level_end = 1, depth = 0; n < tree->node_count; n++) {
        Datum output = CStringGetTextDatum(from_utf8(model->outputs[tree->output]));
        const TreeNode *node = &tree->nodes[n];
        if (n == level_end) {
            level_end = next_child;
            depth++;
        }
        Datum values[NODE_COLUMNS] = {Int32GetDatum((int32)number), output,
                                      Float8GetDatum(tree->weight), Int32GetDatum((int32)n),
                                      Int32GetDatum((int32)depth),  [VALUE] = Float8GetDatum(node->value),
                                      Float8GetDatum(node->value),  Float8GetDatum(node->cover)};
        bool nulls[NODE_COLUMNS] = {};
        for (int column = FEATURE; column <= GAIN; column++)
            nulls[column] = node->kind == NODE_LEAF && column != VALUE;
        if (node->kind != NODE_LEAF) {
            describe_split(model, node, next_child, values, nulls);
            next_child += 2;
        }
        put_row(fcinfo, values, nulls);
        MemoryContextReset(per_node);
    }
}

PG_FUNCTION_INFO_V1(gbm_trees);
Datum gbm_trees(PG_FUNCTION_ARGS)
{
    InitMaterializedSRF(fcinfo, 0);
    const Model *model = model_open(model_argument(fcinfo));
    MemoryContext per_node = AllocSetContextCreate(CurrentMemoryContext, "pg_gbm node", ALLOCSET_DEFAULT_SIZES);
    MemoryContext caller = MemoryContextSwitchTo(per_node);
    for (uint32 t = 0; t < model->tree_count; t++)
        put_tree(fcinfo, model, t, per_node);
    MemoryContextSwitchTo(caller);
    return (Datum)0;
}

PG_FUNCTION_INFO_V1(gbm_history);
Datum gbm_history(PG_FUNCTION_ARGS)
{
    InitMaterializedSRF(fcinfo, 0);
    const Model *model = model_open(model_argument(fcinfo));
    const Curve *end = model->curves + model->curve_count;
    for (uint32 round = 0; model->curve_count && round < model->curves->rounds; round++)
        for (const Curve *curve = model->curves; curve < end; curve++) {
            if (curve->is_held_out || round >= curve->rounds)
                continue;
            bool is_validated = curve + 1 < end && curve[1].is_held_out && round < curve[1].rounds;
            double training = curve->values[round], validation = is_validated ? curve[1].values[round] : NAN;
            put_row(fcinfo,
                    (Datum[]){Int32GetDatum((int32)round + 1), CStringGetTextDatum(from_utf8(curve->metric)),
                              Float8GetDatum(training), Float8GetDatum(validation),
                              BoolGetDatum(round < model->rounds)},
                    (bool[]){false, false, isnan(training), isnan(validation), false});
        }
    return (Datum)0;
}
