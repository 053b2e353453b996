/* What the parts of gbm_report share. */
#pragma once

#include "pg/inspection/html.h"

#include "executor/spi.h"

#include "model/model.h"

typedef struct ReportPage {
    StringInfoData html;
    const Model *model;
    const bytea *sealed;
    const char *source; /* or NULL */
    const char *schema; /* the extension's, quoted */
} ReportPage;

/* The rows of a query in which $1 is the model and $2 the source. They last until the report is done. */
SPITupleTable *report_query(const ReportPage *page, const char *query);
char *cell_text(const SPITupleTable *rows, uint64 row, int column);
double cell_number(const SPITupleTable *rows, uint64 row, int column); /* of a float8; NaN for NULL */

/* report_model.c */
void report_learning(ReportPage *page);
void report_features(ReportPage *page);

/* report_source.c */
void report_on_source(ReportPage *page);
