/* The parts of gbm_report that need only the model. */
#include "pg/inspection/report.h"

#include <math.h>

#include "miscadmin.h"

#include "model/dependence.h"
#include "pg/rows/values.h"

#define MOST_POINTS 400
#define RANKED_FEATURES 15
#define SHAPED_FEATURES 6
#define SHAPE_POINTS 40
#define SHAPE_CATEGORIES 12

static void add_curve(Plot *plot, const Curve *curve)
{
    uint32 count = Min(curve->rounds, MOST_POINTS);
    Point2 points[MOST_POINTS];
    for (uint32 i = 0; i < count; i++) {
        uint32 round = (uint32)((uint64)i * (curve->rounds - 1) / Max(count - 1, 1));
        points[i] = (Point2){round + 1, curve->values[round]};
    }
    plot_add(plot, curve->is_held_out ? "validation" : "training", STROKE_LINE, points, count);
}

void report_learning(ReportPage *page)
{
    const Model *model = page->model;
    if (model->curve_count == 0)
        return;
    const Curve *last = &model->curves[model->curve_count - 1];
    Plot plot = {"Learning curve", "round", from_utf8(last->metric)};
    if (last->is_held_out && model->curve_count > 1)
        add_curve(&plot, last - 1);
    add_curve(&plot, last);
    html_plot(&page->html, &plot);
}

/* The margins for each of these codes, less their means. By code and then by output. */
static double *centred_margins(const Model *model, uint32 feature, const uint32 *codes, uint32 count)
{
    size_t outputs = model->output_count;
    double *margins = GBM_NEW(double, (count * outputs)), *overall = GBM_NEW(double, outputs);
    mean_margins(model, PG_UINT32_MAX, 0, overall);
    for (size_t i = 0; i < count; i++) {
        CHECK_FOR_INTERRUPTS();
        mean_margins(model, feature, codes[i], margins + i * outputs);
        for (size_t k = 0; k < outputs; k++)
            margins[i * outputs + k] -= overall[k];
    }
    return margins;
}

/* The output that the feature moves most. */
static uint32 widest_output(const double *margins, uint32 count, uint32 outputs)
{
    size_t widest = 0;
    for (size_t i = 0; i < (size_t)count * outputs; i++)
        widest = fabs(margins[i]) > fabs(margins[widest]) ? i : widest;
    return (uint32)(widest % Max(outputs, 1));
}

static double share_of_category(const Feature *feature, uint32 code)
{
    uint32 rank = keys_at_most(feature->profile.keys, feature->profile.key_count, feature->keys[code - 1]);
    return rank && feature->profile.keys[rank - 1] == feature->keys[code - 1] ? feature->profile.shares[rank] : 0;
}

static void shape_categories(ReportPage *page, uint32 f, const char *name)
{
    const Model *model = page->model;
    const Feature *feature = &model->features[f];
    uint32 codes[SHAPE_CATEGORIES + 1] = {}, count = 0;
    for (uint32 code = 1; code <= feature->key_count; code++) {
        uint32 at = count;
        for (; at && share_of_category(feature, code) > share_of_category(feature, codes[at - 1]); at--)
            codes[at] = codes[at - 1];
        codes[at] = code;
        count += count < SHAPE_CATEGORIES;
    }
    const double *margins = centred_margins(model, f, codes, count);
    uint32 output = widest_output(margins, count, model->output_count);
    char *labels[SHAPE_CATEGORIES];
    double values[SHAPE_CATEGORIES];
    for (uint32 i = 0; i < count; i++) {
        labels[i] = from_utf8(feature->levels[codes[i] - 1]);
        values[i] = margins[i * model->output_count + output];
    }
    html_bars(&page->html,
              model->output_count > 1 ? psprintf("%s, for %s", name, from_utf8(model->outputs[output])) : name,
              labels, values, count);
}

/* A step at each cut. Numbers lie on their own scale, and other types at even distances. */
static void shape_cuts(ReportPage *page, uint32 f, const char *name)
{
    const Model *model = page->model;
    const Feature *feature = &model->features[f];
    Domain domain = feature_domain(model, feature);
    uint32 count = Min(feature->key_count, SHAPE_POINTS), codes[SHAPE_POINTS + 1] = {1};
    if (count == 0 || domain == DOMAIN_BOOLEAN) {
        const double *margins = centred_margins(model, f, (uint32[]){count ? 1 : 0, feature->key_count + 1}, 2);
        uint32 output = widest_output(margins, 2, model->output_count);
        html_bars(&page->html, name, (char *[]){count ? "false" : "missing", count ? "true" : "present"},
                  (double[]){margins[output], margins[model->output_count + output]}, 2);
        return;
    }
    char *labels[SHAPE_POINTS + 1] = {[1] = ""};
    double places[SHAPE_POINTS];
    for (uint32 i = 0; i < count; i++) {
        uint32 cut = (uint32)((uint64)i * (feature->key_count - 1) / Max(count - 1, 1));
        codes[i + 1] = cut + 2;
        labels[i] = key_spelling(domain, feature->keys[cut]);
        places[i] = domain_is_number(domain) ? number_of_key(domain, feature->keys[cut]) : i;
    }
    const double *margins = centred_margins(model, f, codes, count + 1);
    double beyond = domain_is_number(domain) ? (count > 1 ? (places[count - 1] - places[0]) / 30 : 0.5) : 0;
    Plot plot = {name, name, "effect on the margin", .x_labels = domain_is_number(domain) ? NULL : labels};
    for (uint32 k = 0; k < Min(model->output_count, PLOT_COLOURS); k++) {
        Point2 points[2 * SHAPE_POINTS + 2];
        for (size_t i = 0; i <= count; i++) {
            double margin = margins[i * model->output_count + k];
            points[2 * i] = (Point2){i ? places[i - 1] : places[0] - beyond, margin};
            points[2 * i + 1] = (Point2){i < count ? places[i] : places[count - 1] + beyond, margin};
        }
        plot_add(&plot, model->output_count > 1 ? from_utf8(model->outputs[k]) : NULL, STROKE_LINE, points,
                 2 * (size_t)count + 2);
    }
    html_plot(&page->html, &plot);
}

static void shape_feature(ReportPage *page, const char *name)
{
    const Model *model = page->model;
    for (uint32 f = 0; f < model->feature_count; f++)
        if (strcmp(from_utf8(model_feature_name(model, &model->features[f])), name) == 0) {
            (feature_is_categorical(model, &model->features[f]) ? shape_categories : shape_cuts)(page, f, name);
            return;
        }
}

void report_features(ReportPage *page)
{
    const SPITupleTable *rows =
        report_query(page, psprintf("SELECT feature, 100 * gain / nullif(sum(gain) OVER (), 0) FROM "
                                    "%s.gbm_importance($1) WHERE splits > 0 LIMIT %d",
                                    page->schema, RANKED_FEATURES));
    char *names[RANKED_FEATURES];
    double shares[RANKED_FEATURES];
    for (uint64 r = 0; r < rows->numvals; r++) {
        names[r] = cell_text(rows, r, 0);
        shares[r] = fmax(cell_number(rows, r, 1), 0);
    }
    html(&page->html, "<h2>Importance</h2><section>");
    html_bars(&page->html, "Share of the gain, %", names, shares, rows->numvals);
    html(&page->html, "</section><h2>Effects</h2><p>How the mean margin changes with one feature, while the others "
                      "follow the training rows.<section>");
    for (uint64 r = 0; r < Min(rows->numvals, SHAPED_FEATURES); r++)
        shape_feature(page, names[r]);
    html(&page->html, "</section>");
}
