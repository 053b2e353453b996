/* The parts of gbm_report that score a source. The plots count rows, whatever their weights. */
#include "pg/inspection/report.h"

#include <math.h>

#include "utils/builtins.h"

#include "pg/rows/source.h"

#define MOST_TABLED_CLASSES 30
#define CALIBRATION_BINS 10
#define SCATTERED_ROWS 2000

static const Point2 DIAGONAL[] = {{0, 0}, {1, 1}};

/* A FROM item that has each row's prediction, and its target as `key`. */
static char *predictions(const ReportPage *page)
{
    const char *target = from_utf8(model_target(page->model)->name);
    TupleDesc columns = source_describe(page->source).columns;
    return psprintf(
        "%s.gbm_predict_batch($1, $2, %s, NULL::%s) WHERE key IS NOT NULL", page->schema,
        quote_literal_cstr(target),
        format_type_be_qualified(TupleDescAttr(columns, require_column(columns, target, "the model"))->atttypid));
}

static void report_metrics(ReportPage *page)
{
    const SPITupleTable *rows = report_query(page, psprintf("SELECT * FROM %s.gbm_evaluate($1, $2)", page->schema));
    html(&page->html, "<figure><h3>Metrics</h3><table>");
    for (uint64 r = 0; r < rows->numvals; r++)
        html(&page->html, "<tr><th>%s<td>%g", cell_text(rows, r, 0), cell_number(rows, r, 1));
    html(&page->html, "</table></figure>\n");
}

static void report_confusion(ReportPage *page)
{
    const Model *model = page->model;
    const SPITupleTable *rows = report_query(
        page,
        psprintf(
            "SELECT actual, predicted, rows::float8, rows::float8 / sum(rows::float8) OVER (PARTITION BY actual)"
            " FROM %s.gbm_confusion($1, $2) ORDER BY actual = predicted, rows DESC",
            page->schema));
    if (model->class_count > MOST_TABLED_CLASSES) {
        html(&page->html, "<figure><h3>Commonest confusions</h3><table><tr><th>Actual<th>Predicted<th>Rows");
        for (uint64 r = 0; r < Min(rows->numvals, MOST_TABLED_CLASSES); r++)
            html(&page->html, "<tr><td>%s<td>%s<td>%g", cell_text(rows, r, 0), cell_text(rows, r, 1),
                 cell_number(rows, r, 2));
        html(&page->html, "</table></figure>\n");
        return;
    }
    Point2 cells[MOST_TABLED_CLASSES + 1][MOST_TABLED_CLASSES + 1] = {};
    for (uint64 r = 0; r < rows->numvals; r++) {
        uint32 at[2] = {0, 0};
        for (int i = 0; i < 2; i++)
            while (at[i] < model->class_count &&
                   strcmp(from_utf8(model->classes[at[i]]), cell_text(rows, r, i)) != 0)
                at[i]++;
        cells[at[0]][at[1]] = (Point2){cell_number(rows, r, 2), cell_number(rows, r, 3)};
    }
    html(&page->html, "<figure class=wide><h3>Confusion matrix: actual down, predicted across</h3><table><tr><th>");
    for (uint32 k = 0; k < model->class_count; k++)
        html(&page->html, "<th>%s", from_utf8(model->classes[k]));
    for (uint32 actual = 0; actual < model->class_count; actual++) {
        html(&page->html, "<tr><th>%s", from_utf8(model->classes[actual]));
        for (const Point2 *cell = cells[actual]; cell < cells[actual] + model->class_count; cell++)
            html(&page->html, "<td style='background:rgba(43,108,176,%g)'>%g", 0.55 * sqrt(cell->y), cell->x);
    }
    html(&page->html, "</table></figure>\n");
}

/* With more than two classes, the question is whether the likeliest one is right. */
static void report_probabilities(ReportPage *page)
{
    bool is_binary = page->model->output_count == 1;
    const SPITupleTable *rows = report_query(
        page, psprintf("SELECT count(*)::float8, sum(is_true::int)::float8, sum(p) FROM (SELECT key::text = %s AS "
                       "is_true, %s AS p FROM %s) s "
                       "GROUP BY round(20 * ln((p + 1e-12) / (1 + 1e-12 - p))) ORDER BY min(p) DESC",
                       is_binary ? quote_literal_cstr(from_utf8(page->model->classes[1])) : "label",
                       is_binary ? "prediction" : "(SELECT max(o) FROM unnest(outputs) o)", predictions(page)));
    Point2 *roc = GBM_NEW(Point2, rows->numvals + 1), calibration[CALIBRATION_BINS] = {};
    double counts[CALIBRATION_BINS] = {};
    for (uint64 r = 0; r < rows->numvals; r++) {
        double count = cell_number(rows, r, 0), hits = cell_number(rows, r, 1), expected = cell_number(rows, r, 2);
        int bin = Min((int)(expected / count * CALIBRATION_BINS), CALIBRATION_BINS - 1);
        roc[r + 1] = (Point2){roc[r].x + count - hits, roc[r].y + hits};
        calibration[bin] = (Point2){calibration[bin].x + expected, calibration[bin].y + hits};
        counts[bin] += count;
    }
    for (uint64 r = 0; r <= rows->numvals; r++)
        roc[r] = (Point2){roc[r].x / roc[rows->numvals].x, roc[r].y / roc[rows->numvals].y};
    for (int bin = 0; bin < CALIBRATION_BINS; bin++)
        calibration[bin] = (Point2){calibration[bin].x / counts[bin], calibration[bin].y / counts[bin]};

    Plot plots[] = {{is_binary ? "ROC curve" : "ROC curve: is the likeliest class right?", "false positive rate",
                     "true positive rate"},
                    {is_binary ? "Calibration" : "Calibration of the likeliest class", "predicted probability",
                     "observed share"}};
    plot_add(&plots[0], NULL, STROKE_LINE, roc, rows->numvals + 1);
    plot_add(&plots[1], NULL, STROKE_LINE, calibration, CALIBRATION_BINS);
    for (size_t i = 0; i < lengthof(plots); i++) {
        plot_add(&plots[i], NULL, STROKE_GUIDE, DIAGONAL, 2);
        html_plot(&page->html, &plots[i]);
    }
}

static void report_residuals(ReportPage *page)
{
    const Column *target = model_target(page->model);
    const SPITupleTable *rows = report_query(
        page,
        psprintf(
            "SELECT prediction, key::%s - prediction FROM %s ORDER BY hashtext(key::text || prediction) LIMIT %d",
            target->domain == DOMAIN_BOOLEAN ? "int" : "float8", predictions(page), SCATTERED_ROWS));
    Point2 *points = GBM_NEW(Point2, rows->numvals), zero[2] = {{INFINITY, 0}, {-INFINITY, 0}};
    for (uint64 r = 0; r < rows->numvals; r++) {
        points[r] = (Point2){cell_number(rows, r, 0), cell_number(rows, r, 1)};
        zero[0].x = fmin(zero[0].x, points[r].x);
        zero[1].x = fmax(zero[1].x, points[r].x);
    }
    Plot plot = {psprintf("Residuals of " UINT64_FORMAT " rows", rows->numvals), "prediction",
                 "target less prediction"};
    plot_add(&plot, NULL, STROKE_DOTS, points, rows->numvals);
    plot_add(&plot, NULL, STROKE_GUIDE, zero, 2);
    html_plot(&page->html, &plot);
}

void report_on_source(ReportPage *page)
{
    const Model *model = page->model;
    html(&page->html, "<h2>On the source</h2><p><code>%s</code><section>", page->source);
    report_metrics(page);
    if (model->class_count) {
        report_confusion(page);
        report_probabilities(page);
    } else if (model->output_count == 1 && model_find_role(model, ROLE_GROUP) < 0 &&
               model_find_role(model, ROLE_EVENT) < 0 && model_target(model)->shape == SHAPE_SCALAR) {
        report_residuals(page);
    }
    html(&page->html, "</section>");
}
