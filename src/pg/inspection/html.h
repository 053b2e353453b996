/* Tables and inline SVG plots. Every text that is passed here is escaped. */
#pragma once

#include "pg/module.h"

#include "lib/stringinfo.h"
#include "nodes/pg_list.h"

#define PLOT_COLOURS 8

/* A format in which each %s is escaped, and %g takes a double and shows four digits. */
void html(StringInfo page, const char *format, ...) pg_attribute_printf(2, 3);

typedef struct Point2 {
    double x, y;
} Point2;

typedef enum Stroke { STROKE_LINE, STROKE_DOTS, STROKE_GUIDE } Stroke;

typedef struct Trace {
    const char *name; /* for the legend, or NULL */
    Stroke stroke;
    const Point2 *points; /* any that are not finite are skipped */
    size_t count;
} Trace;

typedef struct Plot {
    const char *title, *x_name, *y_name;
    List *traces;
    char *const *x_labels; /* for x = 0, 1 and so on, in place of numbers */
} Plot;

void plot_add(Plot *plot, const char *name, Stroke stroke, const Point2 *points, size_t count);
void html_plot(StringInfo page, const Plot *plot);

/* Horizontal bars, which may be negative. */
void html_bars(StringInfo page, const char *title, char *const *labels, const double *values, size_t count);
