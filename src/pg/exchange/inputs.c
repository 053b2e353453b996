/* The vector that an exported model takes: gbm_inputs computes it, and the format "inputs" describes it. */
#include "pg/exchange/exported.h"

#include <math.h>

#include "datatype/timestamp.h"
#include "utils/json.h"

#include "pg/scoring/input.h"

double exported_number(const Model *model, const Feature *feature, Key key)
{
    const double days_to_2000 = POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE;
    if (feature->derivation && feature->derivation != DERIVED_NONZERO)
        return (double)key;
    Domain domain = feature_domain(model, feature);
    double number = number_of_key(domain, key);
    if (domain == DOMAIN_DATE)
        return number + days_to_2000;
    if (domain == DOMAIN_TIMESTAMP || domain == DOMAIN_TIMESTAMPTZ)
        number += days_to_2000 * USECS_PER_DAY;
    return domain >= DOMAIN_TIME && domain <= DOMAIN_INTERVAL ? number / USECS_PER_SEC : number;
}

PG_FUNCTION_INFO_V1(gbm_inputs);
Datum gbm_inputs(PG_FUNCTION_ARGS)
{
    LoadedModel *loaded = cached_model_argument(fcinfo);
    const Model *model = loaded->model;
    const Encoder *encoder;
    RawRow row = encode_input(loaded, get_fn_expr_argtype(fcinfo->flinfo, 1), PG_GETARG_DATUM(1), &encoder);
    Coder *coder = &loaded->whole_coder;
    if (!coder->features) {
        MemoryContext caller = MemoryContextSwitchTo(loaded->context);
        *coder = coder_build(model->columns, model->features, tree_feature_count(model));
        MemoryContextSwitchTo(caller);
    }
    ArrayType *array = new_float8_array(coder->feature_count);
    double *numbers = (double *)ARR_DATA_PTR(array);
    for (uint32 f = 0; f < coder->feature_count; f++) {
        const FeatureCoder *feature = &coder->features[f];
        Key key = feature->is_sparse ? KEY_MISSING : coder_dense_key(coder, feature, &row);
        uint32 code = coder_code(coder, feature, key);
        numbers[f] = code == 0                 ? NAN
                     : feature->is_categorical ? code - 1
                                               : exported_number(model, &model->features[f], key);
    }
    for (const Entry *entry = row.entries; entry < row.entries + row.entry_count; entry++) {
        uint32 f = coder_sparse_feature(coder, entry->id);
        if (f != NO_FEATURE && entry->key != KEY_MISSING)
            numbers[f] = exported_number(model, &model->features[f], entry->key);
    }
    PG_RETURN_ARRAYTYPE_P(array);
}

/* As a JSON array of the values that a data frame would hold. */
void append_categories(StringInfo file, const Model *model, const Feature *feature)
{
    Domain domain = feature_domain(model, feature);
    appendStringInfoChar(file, '[');
    for (uint32 i = 0; i < feature->key_count; i++) {
        appendStringInfoString(file, i ? "," : "");
        if (domain == DOMAIN_BOOLEAN)
            appendStringInfoString(file, number_of_key(domain, feature->keys[i]) != 0 ? "true" : "false");
        else if (domain == DOMAIN_INT64)
            appendStringInfo(file, INT64_FORMAT, int64_of_key(feature->keys[i]));
        else if (domain_is_number(domain))
            append_number(file, number_of_key(domain, feature->keys[i]));
        else
            escape_json(file, feature->levels[i]);
    }
    appendStringInfoChar(file, ']');
}

static void describe_derived(StringInfo file, const Feature *feature)
{
    appendStringInfo(file, ",\"derived\":\"%s\",\"sources\":[%u", DERIVATION_NAMES[feature->derivation],
                     feature->sources[0]);
    appendStringInfo(file, feature->sources[1] == feature->sources[0] ? "]" : ",%u]", feature->sources[1]);
    if (feature->derivation != DERIVED_STATISTIC)
        return;
    appendStringInfo(file, ",\"sizes\":[%u,%u],\"table\":[", feature->sizes[0], feature->sizes[1]);
    for (size_t cell = 0; cell < statistic_cells(feature); cell++)
        appendStringInfo(file, cell ? ",%u" : "%u", feature->table[cell]);
    appendStringInfoChar(file, ']');
}

void write_inputs(Exported *exported)
{
    const Model *model = exported->model;
    StringInfo file = &exported->file;
    for (uint32 f = 0; f < exported->feature_count; f++) {
        const Feature *feature = &model->features[f];
        const Column *column = &model->columns[feature->column];
        appendStringInfoString(file, f ? ",\n{\"name\":" : "[{\"name\":");
        escape_json(file, exported->names[f]);
        if (feature->derivation) {
            describe_derived(file, feature);
        } else {
            appendStringInfoString(file, ",\"type\":");
            escape_json(file, column->type_name);
        }
        if (feature_is_categorical(model, feature)) {
            appendStringInfoString(file, ",\"categories\":");
            append_categories(file, model, feature);
        }
        if (!isnan(model->missing) && !feature->derivation && domain_is_number(column->domain)) {
            appendStringInfoString(file, ",\"missing\":");
            append_number(file, model->missing);
        }
        appendStringInfoChar(file, '}');
    }
    appendStringInfoString(file, exported->feature_count ? "]\n" : "[]\n");
}
