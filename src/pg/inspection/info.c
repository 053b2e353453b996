/* gbm_info. */
#include "pg/scoring/model_cache.h"

#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/json.h"

#include "pg/client/engine_client.h"

static void append_text(StringInfo json, const char *key, const char *text)
{
    appendStringInfo(json, "\"%s\":", key);
    escape_json(json, from_utf8(text));
    appendStringInfoChar(json, ',');
}

/* Replaces the comma after the last item, if there was one. */
static void close_list(StringInfo json, const char *closing)
{
    json->len -= json->data[json->len - 1] == ',';
    appendStringInfoString(json, closing);
}

static void append_texts(StringInfo json, const char *key, char *const *texts, uint32 count)
{
    appendStringInfo(json, "\"%s\":[", key);
    for (uint32 i = 0; i < count; i++) {
        escape_json(json, from_utf8(texts[i]));
        appendStringInfoChar(json, ',');
    }
    close_list(json, "],");
}

static void append_columns(StringInfo json, const Model *model)
{
    static const char *const SHAPES[] = {"ordered", "array", "json", "tags", "sparse vector"};
    uint32 *categories = GBM_NEW(uint32, model->column_count);
    for (uint32 f = 0; f < model->feature_count; f++)
        categories[model->features[f].column] = model->features[f].key_count;
    appendStringInfoString(json, "\"columns\":[");
    for (uint32 c = 0; c < model->column_count; c++) {
        const Column *column = &model->columns[c];
        if (!column_is_feature(column))
            continue;
        appendStringInfoChar(json, '{');
        append_text(json, "name", column->name);
        append_text(json, "type", column->type_name);
        append_text(json, "kind", column->is_categorical ? "categorical" : SHAPES[column->shape]);
        if (column->is_categorical)
            appendStringInfo(json, "\"categories\":%u,", categories[c]);
        if (column->shape == SHAPE_ARRAY || column->shape == SHAPE_SPARSE_VECTOR)
            appendStringInfo(json, "\"length\":%u,", column->length);
        close_list(json, "},");
    }
    close_list(json, "],");
}

PG_FUNCTION_INFO_V1(gbm_info);
Datum gbm_info(PG_FUNCTION_ARGS)
{
    const Model *model = cached_model_argument(fcinfo)->model;
    char **features = GBM_NEW(char *, tree_feature_count(model));
    for (uint32 f = 0; f < tree_feature_count(model); f++)
        features[f] = model_feature_name(model, &model->features[f]);
    /* Parsed alone first, so that whatever a model holds there stays one value. */
    Jsonb *options = DatumGetJsonbP(DirectFunctionCall1(jsonb_in, CStringGetDatum(from_utf8(model->options))));
    int target = model_find_role(model, ROLE_TARGET);

    StringInfoData json;
    initStringInfo(&json);
    appendStringInfo(&json, "{\"format_version\":%d,\"rows\":" UINT64_FORMAT ",\"trees\":%u,\"options\":%s,",
                     MODEL_FORMAT_VERSION, model->rows, model->tree_count, JsonbToCString(NULL, &options->root, 0));
    append_text(&json, "objective", model->objective);
    if (target >= 0)
        append_text(&json, "target", model->columns[target].name);
    append_columns(&json, model);
    append_texts(&json, "features", features, model->feature_count);
    append_texts(&json, "derived", features + model->feature_count, model->derived_count);
    append_texts(&json, "outputs", model->outputs, model->output_count);
    if (model->class_count)
        append_texts(&json, "classes", model->classes, model->class_count);
    else
        appendStringInfoString(&json, "\"classes\":null");
    close_list(&json, "}");
    return DirectFunctionCall1(jsonb_in, CStringGetDatum(json.data));
}
