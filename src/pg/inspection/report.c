/* gbm_report: one HTML page that needs nothing else. */
#include "pg/inspection/report.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "pg/model_bytes.h"
#include "pg/scoring/model_cache.h"

static const char STYLE[] =
    "body{font:15px system-ui,sans-serif;color:#1c2430;max-width:1000px;margin:2em auto;padding:0 1em}"
    "h2{border-bottom:1px solid #d5dae1;margin-top:1.6em}h3{font-size:1em;margin:.4em 0;overflow-wrap:anywhere}"
    "section{display:flex;flex-wrap:wrap;gap:1em 2em;align-items:flex-start}"
    "figure{margin:0;width:470px;max-width:100%}figure.wide{width:auto;overflow-x:auto}figcaption{font-size:13px}"
    "table{border-collapse:collapse}td,th{padding:.2em .7em;text-align:left;border-bottom:1px solid #e6e9ee}"
    ".wide td,.wide th{text-align:right;padding:.2em .45em;font-size:13px}"
    "svg "
    "text{font-size:12px;fill:#46505e}rect{fill:currentColor}path{fill:none;stroke:currentColor;stroke-linecap:"
    "round}"
    ".line{stroke-width:2}.dots{stroke-width:4;opacity:.4}.grid{stroke:#e6e9ee}path.guide{stroke:#8a93a0;stroke-"
    "dasharray:4}"
    ".c0{color:#2b6cb0}.c1{color:#dd6b20}.c2{color:#2f855a}.c3{color:#c53030}"
    ".c4{color:#6b46c1}.c5{color:#975a16}.c6{color:#b83280}.c7{color:#2c7a7b}";

SPITupleTable *report_query(const ReportPage *page, const char *query)
{
    SPI_execute_with_args(
        query, 2, (Oid[]){BYTEAOID, TEXTOID},
        (Datum[]){PointerGetDatum(page->sealed), CStringGetTextDatum(page->source ? page->source : "")}, NULL, true,
        0);
    return SPI_tuptable;
}

char *cell_text(const SPITupleTable *rows, uint64 row, int column)
{
    return SPI_getvalue(rows->vals[row], rows->tupdesc, column + 1);
}

double cell_number(const SPITupleTable *rows, uint64 row, int column)
{
    bool is_null;
    Datum value = SPI_getbinval(rows->vals[row], rows->tupdesc, column + 1, &is_null);
    return is_null ? NAN : DatumGetFloat8(value);
}

static void report_summary(ReportPage *page)
{
    const Model *model = page->model;
    const Curve *curve = model_score_curve(model);
    html(&page->html, "<figure><h3>Summary</h3><table><tr><th>Objective<td>%s", from_utf8(model->objective));
    if (model->rows)
        html(&page->html, "<tr><th>Training rows<td>%g", (double)model->rows);
    html(&page->html, "<tr><th>Features<td>%g<tr><th>Trees<td>%g", (double)model->feature_count,
         (double)model->tree_count);
    if (curve)
        html(&page->html, "<tr><th>%s on rows that were not fitted<td>%g", from_utf8(curve->metric),
             curve->values[model->rounds - 1]);
    if (curve && isfinite(curve->constant))
        html(&page->html, "<tr><th>The same for a constant model<td>%g", curve->constant);
    html(&page->html, "</table></figure>\n");
}

PG_FUNCTION_INFO_V1(gbm_report);
Datum gbm_report(PG_FUNCTION_ARGS)
{
    if (PG_ARGISNULL(0))
        PG_RETURN_NULL();
    ReportPage page = {.sealed = model_argument(fcinfo),
                       .source = PG_ARGISNULL(1) ? NULL : text_to_cstring(PG_GETARG_TEXT_PP(1)),
                       .schema = quote_identifier(get_namespace_name(get_func_namespace(fcinfo->flinfo->fn_oid)))};
    page.model = model_open(page.sealed);
    int target = model_find_role(page.model, ROLE_TARGET);
    const char *title =
        target < 0 ? "A model" : psprintf("A model of %s", from_utf8(page.model->columns[target].name));
    initStringInfo(&page.html);
    html(&page.html,
         "<!DOCTYPE html>\n<html lang=en><meta charset=utf-8><meta name=viewport "
         "content='width=device-width'><title>%s</title>",
         title);
    appendStringInfo(&page.html, "<style>%s</style>\n", STYLE);
    SPI_connect();
    html(&page.html, "<h1>%s</h1><section>", title);
    report_summary(&page);
    report_learning(&page);
    html(&page.html, "</section>");
    if (page.source)
        report_on_source(&page);
    report_features(&page);
    html(&page.html, "</html>");
    SPI_finish();
    PG_RETURN_TEXT_P(cstring_to_text_with_len(page.html.data, page.html.len));
}
