/* gbm_export. */
#include "pg/exchange/exported.h"

#include <float.h>
#include <math.h>

#include "common/shortest_dec.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "pg/model_bytes.h"
#include "pg/scoring/model_cache.h"

typedef struct Format {
    const char *name, *library;
    void (*write)(Exported *);
    bool is_float32;
} Format;

static const Format FORMATS[] = {{"xgboost", "XGBoost", write_xgboost, true},
                                 {"lightgbm", "LightGBM", write_lightgbm},
                                 {"onnx", "ONNX", write_onnx},
                                 {"inputs", NULL, write_inputs}};

void refuse_export(const Exported *exported, const char *what, const char *hint)
{
    ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
            errmsg("the model cannot be exported to %s exactly: %s", exported->library, what),
            hint ? errhint("%s", hint) : 0);
}

void append_number(StringInfo file, double number)
{
    char text[DOUBLE_SHORTEST_DECIMAL_LEN];
    appendBinaryStringInfo(file, text,
                           double_to_shortest_decimal_bufn(fmin(fmax(number, -DBL_MAX), DBL_MAX), text));
}

/* The least number of the library's precision that goes right. */
static double exported_threshold(const Exported *exported, const Format *format, const Feature *feature,
                                 uint32 rule)
{
    if (rule == 0)
        return -INFINITY;
    const Model *model = exported->model;
    Key cut = feature->keys[rule - 1];
    double threshold = exported_number(model, feature, cut), below = exported_number(model, feature, cut - 1);
    Domain domain = feature_domain(model, feature);
    if (domain == DOMAIN_FLOAT64) /* rounding moves some values across any cut, but it must not join two cuts */
        below = rule > 1 ? exported_number(model, feature, feature->keys[rule - 2]) : NAN;
    if (format->is_float32) {
        float rounded = (float)threshold;
        threshold = domain == DOMAIN_FLOAT64 && rounded < threshold ? nextafterf(rounded, INFINITY) : rounded;
        below = (float)below;
    }
    if (below == threshold && threshold != 0 && !isinf(threshold))
        refuse_export(exported,
                      psprintf("it splits \"%s\" more finely than %s can",
                               from_utf8(model_feature_name(model, feature)),
                               format->is_float32 ? "float32" : "float64"),
                      format->is_float32 ? "Export to lightgbm or onnx, which compare in float64."
                                         : "Subtract a constant from the column.");
    return threshold;
}

static PlainNode plain_split(const Exported *exported, const Format *format, const TreeNode *node)
{
    const Feature *feature = &exported->model->features[node->feature];
    PlainNode plain = {node->feature, 0,          node_has_set(node), node_sends_right(node, 0), 0,
                       node->value,   node->cover};
    if (!plain.has_set) {
        plain.threshold = exported_threshold(exported, format, feature, node->rule);
        return plain;
    }
    ByteBuffer categories = node_categories(node, feature->key_count);
    plain.categories = BUFFER_ITEMS(&categories, uint32);
    plain.category_count = (uint32)BUFFER_COUNT(&categories, uint32);
    return plain;
}

static PlainTree plain_tree(const Exported *exported, const Format *format, const Tree *tree)
{
    PlainTree plain = {tree->output, tree->node_count, GBM_NEW(PlainNode, tree->node_count)};
    for (uint32 n = 0, left = 1; n < tree->node_count; n++) {
        const TreeNode *node = &tree->nodes[n];
        if (node->kind == NODE_LEAF) {
            plain.nodes[n] = (PlainNode){.value = node->value * tree->weight, .cover = node->cover};
            continue;
        }
        plain.nodes[n] = plain_split(exported, format, node);
        plain.nodes[n].left = left;
        left += 2;
    }
    return plain;
}

/* An output with fewer trees than another gets empty ones. */
static void lay_out_trees(Exported *exported, const Format *format)
{
    const Model *model = exported->model;
    uint32 outputs = model->output_count, *rounds = GBM_NEW(uint32, outputs), most = 0;
    for (uint32 t = 0; t < model->tree_count; t++) {
        uint32 count = ++rounds[model->trees[t].output];
        most = Max(most, count);
    }
    if ((most + 1ULL) * outputs > 4ULL * model->tree_count + outputs)
        refuse_export(exported, "its outputs have very different numbers of trees", NULL);
    exported->tree_count = (most + 1) * outputs;
    exported->trees = GBM_NEW(PlainTree, exported->tree_count);
    PlainNode *constants = GBM_NEW(PlainNode, exported->tree_count);
    for (uint32 t = 0; t < exported->tree_count; t++) {
        constants[t] = (PlainNode){.value = t < outputs ? model->base[t] : 0, .cover = 1};
        exported->trees[t] = (PlainTree){t % outputs, 1, &constants[t]};
    }
    memset(rounds, 0, outputs * sizeof *rounds);
    for (const Tree *tree = model->trees; tree < model->trees + model->tree_count; tree++) {
        CHECK_FOR_INTERRUPTS();
        exported->trees[++rounds[tree->output] * outputs + tree->output] = plain_tree(exported, format, tree);
    }
}

static void tell_what_caller_needs(const Exported *exported, const Format *format)
{
    const Model *model = exported->model;
    const char *rounded = NULL;
    bool needs_more = model->derived_count || !isnan(model->missing);
    for (const Feature *feature = model->features; feature < model->features + model->feature_count; feature++) {
        const Column *column = &model->columns[feature->column];
        needs_more |= column->is_categorical || column_is_sparse(column) || column->domain > DOMAIN_BOOLEAN;
        if (format->is_float32 && !rounded && !column->is_categorical && feature->key_count &&
            feature_domain(model, feature) == DOMAIN_FLOAT64)
            rounded = from_utf8(column->name);
    }
    if (rounded)
        ereport(WARNING, errmsg("XGBoost rounds its inputs to float32, and column \"%s\" is finer", rounded),
                errdetail("A value within that rounding of a threshold can go the other way."),
                errhint("Export to lightgbm or onnx, which compare in float64, or train on real columns."));
    if (needs_more)
        ereport(NOTICE, errmsg("the exported model needs its inputs prepared"),
                errhint("gbm_export(model, 'inputs') describes them, and gbm_inputs(model, row) computes them."));
}

static bytea *export_model(FunctionCallInfo fcinfo)
{
    const char *name = text_to_cstring(PG_GETARG_TEXT_PP(1));
    const Format *format = FORMATS;
    while (format < FORMATS + lengthof(FORMATS) && pg_strcasecmp(format->name, name) != 0)
        format++;
    if (format == FORMATS + lengthof(FORMATS))
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("unknown format \"%s\"", name),
                errhint("The formats are xgboost, lightgbm, onnx and inputs."));
    const Model *model = model_open(model_argument(fcinfo));
    Exported exported = {model, format->library, tree_feature_count(model),
                         .names = GBM_NEW(char *, tree_feature_count(model))};
    for (uint32 f = 0; f < exported.feature_count; f++)
        exported.names[f] = model_feature_name(model, &model->features[f]);
    if (format->library) {
        if (model_find_role(model, ROLE_OFFSET) >= 0 || model_find_role(model, ROLE_EXPOSURE) >= 0)
            refuse_export(&exported, "it adds an offset or an exposure, for which the file has no place", NULL);
        if (model->link == LINK_SORTED && model->output_count > 1)
            refuse_export(&exported, "it sorts its quantiles", "Train a model for each quantile.");
        if (exported.feature_count == 0)
            refuse_export(&exported, "it has no features", NULL);
        lay_out_trees(&exported, format);
    }
    initStringInfo(&exported.file);
    format->write(&exported);
    if (format->library)
        tell_what_caller_needs(&exported, format);
    bytea *file = cstring_to_text_with_len(exported.file.data, exported.file.len);
    pfree(exported.file.data);
    return file;
}

PG_FUNCTION_INFO_V1(gbm_export);
Datum gbm_export(PG_FUNCTION_ARGS)
{
    return within_memory_limit("gbm_export", export_model, fcinfo);
}
