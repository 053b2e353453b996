#include "pg/inspection/html.h"

#include <math.h>

#include "mb/pg_wchar.h"

#define WIDTH 460
#define HEIGHT 300
#define LEFT 64
#define TOP 10
#define INNER_WIDTH (WIDTH - LEFT - 24)
#define INNER_HEIGHT (HEIGHT - TOP - 46)
#define MOST_TICKS 6
#define LABEL_CHARACTERS 22

static void append_escaped(StringInfo page, const char *text)
{
    for (; *text; text++)
        if (strchr("<>&\"'", *text))
            appendStringInfo(page, "&#%d;", *text);
        else
            appendStringInfoChar(page, *text);
}

void html(StringInfo page, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    for (; *format; format++)
        if (*format != '%' || *++format == '%') {
            appendStringInfoChar(page, *format);
        } else if (*format == 's') {
            append_escaped(page, va_arg(values, const char *));
        } else {
            double number = va_arg(values, double);
            appendStringInfo(page, fabs(number) >= 1e4 && fabs(number) < 1e12 ? "%.0f" : "%.4g", number);
        }
    va_end(values);
}

static const char *shortened(const char *text)
{
    if (pg_mbstrlen(text) <= LABEL_CHARACTERS)
        return text;
    return psprintf("%s...", pnstrdup(text, pg_mbcharcliplen(text, (int)strlen(text), LABEL_CHARACTERS - 3)));
}

void plot_add(Plot *plot, const char *name, Stroke stroke, const Point2 *points, size_t count)
{
    Trace *trace = palloc(sizeof *trace);
    *trace = (Trace){name, stroke, memcpy(GBM_NEW(Point2, count), points, count * sizeof *points), count};
    plot->traces = lappend(plot->traces, trace);
}

typedef struct Axis {
    double low, high, step;
} Axis;

/* Widened to whole steps of 1, 2 or 5 times a power of ten. */
static Axis round_axis(double low, double high)
{
    if (!isfinite(high - low))
        return (Axis){0, 1, 1};
    double span = Max(high - low, Max(fabs(high), 1e-290) * 1e-9), unit = pow(10, floor(log10(span / MOST_TICKS)));
    double ratio = span / MOST_TICKS / unit, step = unit * (ratio <= 1 ? 1 : ratio <= 2 ? 2 : ratio <= 5 ? 5 : 10);
    low = floor(low / step) * step;
    return (Axis){low, Max(ceil(high / step) * step, low + step), step};
}

static double share_along(Axis axis, double value)
{
    return (value - axis.low) / (axis.high - axis.low);
}

static bool is_finite(Point2 point)
{
    return isfinite(point.x) && isfinite(point.y);
}

static void draw_axes(StringInfo page, const Plot *plot, Axis x, Axis y)
{
    for (int tick = 0; tick <= lround((y.high - y.low) / y.step); tick++) {
        double value = (round(y.low / y.step) + tick) * y.step,
               at = TOP + INNER_HEIGHT * (1 - share_along(y, value));
        html(page, "<path class=grid d='M%g %gh%g'/><text x=%g y=%g text-anchor=end>%g</text>", (double)LEFT, at,
             (double)INNER_WIDTH, LEFT - 6.0, at + 4, value + 0.0);
    }
    for (int tick = 0; tick <= lround((x.high - x.low) / x.step); tick++) {
        double value = (round(x.low / x.step) + tick) * x.step;
        html(page, "<text x=%g y=%g text-anchor=%s>", LEFT + INNER_WIDTH * share_along(x, value),
             TOP + INNER_HEIGHT + 16.0, plot->x_labels && value + x.step > x.high ? "end" : "middle");
        if (plot->x_labels)
            html(page, "%s</text>", shortened(plot->x_labels[lround(value)]));
        else
            html(page, "%g</text>", value + 0.0);
    }
    html(page, "<text x=%g y=%g text-anchor=middle>%s</text>", LEFT + INNER_WIDTH / 2.0, HEIGHT - 8.0,
         plot->x_name);
    html(page, "<text transform='translate(12 %g) rotate(-90)' text-anchor=middle>%s</text>",
         TOP + INNER_HEIGHT / 2.0, plot->y_name);
}

static void draw_trace(StringInfo page, const Trace *trace, int colour, Axis x, Axis y)
{
    static const char *const CLASSES[] = {"line", "dots", "guide"};
    html(page, "<path class='%s c%g' d='", CLASSES[trace->stroke], (double)colour);
    bool has_begun = false;
    for (const Point2 *point = trace->points; point < trace->points + trace->count; point++)
        if (is_finite(*point)) {
            html(page, "%s%g %gh0", has_begun && trace->stroke != STROKE_DOTS ? "L" : "M",
                 LEFT + INNER_WIDTH * share_along(x, point->x),
                 TOP + INNER_HEIGHT * (1 - share_along(y, point->y)));
            has_begun = true;
        }
    html(page, "'/>");
}

void html_plot(StringInfo page, const Plot *plot)
{
    Point2 low = {INFINITY, INFINITY}, high = {-INFINITY, -INFINITY};
    ListCell *cell;
    foreach (cell, plot->traces) {
        const Trace *trace = lfirst(cell);
        for (const Point2 *point = trace->points; point < trace->points + trace->count; point++)
            if (is_finite(*point)) {
                low = (Point2){Min(low.x, point->x), Min(low.y, point->y)};
                high = (Point2){Max(high.x, point->x), Max(high.y, point->y)};
            }
    }
    if (low.x > high.x)
        return;
    Axis x = round_axis(low.x, high.x), y = round_axis(low.y, high.y);
    if (plot->x_labels)
        x = (Axis){0, Max(high.x, 1), Max(high.x, 1) / (high.x >= 2 ? 2 : 1)};
    html(page, "<figure><h3>%s</h3><svg viewBox='0 0 %g %g' role=img>", plot->title, (double)WIDTH, (double)HEIGHT);
    draw_axes(page, plot, x, y);
    foreach (cell, plot->traces)
        draw_trace(page, lfirst(cell), foreach_current_index(cell) % PLOT_COLOURS, x, y);
    html(page, "</svg><figcaption>");
    foreach (cell, plot->traces)
        if (((Trace *)lfirst(cell))->name)
            html(page, "<span class=c%g>&#9632;</span>&nbsp;%s ",
                 (double)(foreach_current_index(cell) % PLOT_COLOURS), ((Trace *)lfirst(cell))->name);
    html(page, "</figcaption></figure>\n");
}

void html_bars(StringInfo page, const char *title, char *const *labels, const double *values, size_t count)
{
    const double left = 150, width = WIDTH - left - 70, pitch = 20;
    Axis axis = {0, 1e-300};
    for (size_t i = 0; i < count; i++)
        axis = (Axis){fmin(axis.low, values[i]), fmax(axis.high, values[i])};
    html(page, "<figure><h3>%s</h3><svg viewBox='0 0 %g %g' role=img>", title, (double)WIDTH,
         pitch * (double)count + 4);
    for (size_t i = 0; i < count; i++) {
        double y = pitch * (double)i;
        html(page, "<text x=%g y=%g text-anchor=end>%s<title>%s</title></text>", left - 6, y + 14,
             shortened(labels[i]), labels[i]);
        html(page, "<rect class=c0 x=%g y=%g width=%g height=14 />",
             left + width * share_along(axis, fmin(values[i], 0)), y + 3,
             width * fabs(values[i]) / (axis.high - axis.low));
        html(page, "<text x=%g y=%g text-anchor=end>%g</text>", (double)WIDTH, y + 14, values[i]);
    }
    html(page, "</svg></figure>\n");
}
