/* gbm_explain. */
#include "pg/scoring/block_scoring.h"

#include "funcapi.h"
#include "utils/builtins.h"

#include "pg/scoring/input.h"

/* The name and the value of each contribution, as text; NULL for a missing value. */
typedef struct Term {
    text *name, *value;
} Term;

static Term new_term(const char *utf8_name, const char *value)
{
    return (Term){cstring_to_text(from_utf8(utf8_name)), value ? cstring_to_text(value) : NULL};
}

static char *dense_value(FunctionCallInfo fcinfo, LoadedModel *loaded, const RawRow *row, uint32 c, uint32 element)
{
    const Column *column = &loaded->model->columns[c];
    char *spelling = column->shape == SHAPE_SCALAR ? input_spelling(fcinfo, loaded, c) : NULL;
    Key key = row_key(row, c, element, domain_words(column->domain));
    return spelling || key == KEY_MISSING || !domain_is_ordered(column->domain) ? spelling
                                                                                : key_spelling(column->domain, key);
}

static char *sparse_value(const RawRow *row, Key id)
{
    for (uint32 e = 0; e < row->entry_count; e++)
        if (row->entries[e].id == id)
            return key_spelling(DOMAIN_FLOAT64, row->entries[e].key);
    return NULL;
}

static Term *list_terms(FunctionCallInfo fcinfo, LoadedModel *loaded, const RawRow *row)
{
    const Model *model = loaded->model;
    Term *terms = GBM_NEW(Term, model->feature_count + 2), *next = terms;
    for (const Feature *feature = model->features; feature < model->features + model->feature_count; feature++)
        *next++ = new_term(model_feature_name(model, feature),
                           column_is_sparse(&model->columns[feature->column])
                               ? sparse_value(row, feature->sparse_id)
                               : dense_value(fcinfo, loaded, row, feature->column, feature->element));
    for (Role role = ROLE_OFFSET; role <= ROLE_EXPOSURE; role++) {
        int c = model_find_role(model, role);
        if (c >= 0)
            *next++ = new_term(model->columns[c].name, dense_value(fcinfo, loaded, row, c, 0));
    }
    return terms;
}

static void put_term(FunctionCallInfo fcinfo, Datum output, Term term, double contribution)
{
    put_row(
        fcinfo,
        (Datum[]){output, PointerGetDatum(term.name), PointerGetDatum(term.value), Float8GetDatum(contribution)},
        (bool[]){false, !term.name, !term.value, false});
}

PG_FUNCTION_INFO_V1(gbm_explain);
Datum gbm_explain(PG_FUNCTION_ARGS)
{
    InitMaterializedSRF(fcinfo, 0);
    LoadedModel *loaded = cached_model_argument(fcinfo);
    const Model *model = loaded->model;
    const Encoder *encoder;
    RawRow row = encode_input(loaded, get_fn_expr_argtype(fcinfo->flinfo, 1), PG_GETARG_DATUM(1), &encoder);
    int64 *sums = GBM_NEW(int64, sums_per_row(loaded, true));
    size_t count = contributions_per_output(model);
    double *values = GBM_NEW(double, count * model->output_count);
    scorer_code_row(&loaded->scorer.coder, &row, loaded->codes, 1);
    shap_rows(&loaded->scorer, model_explainer(loaded), loaded->codes, 1, 1, sums, 1);
    spread_contributions(loaded, sums, 1, encoder_offsets(encoder, &row), values);

    const Term *terms = list_terms(fcinfo, loaded, &row);
    for (uint32 k = 0; k < model->output_count; k++) {
        Datum output = CStringGetTextDatum(from_utf8(model->outputs[k]));
        put_term(fcinfo, output, (Term){}, model_shap_bases(loaded)[k]);
        for (size_t i = 0; i < count; i++)
            put_term(fcinfo, output, terms[i], *values++);
    }
    return (Datum)0;
}
