/* What the catalogs say about the table column behind a source's column. */
#pragma once

#include "pg/rows/source.h"

typedef enum Lineage {
    LINEAGE_PLAIN,
    LINEAGE_IDENTITY,
    LINEAGE_SERIAL,
    LINEAGE_PRIMARY_KEY,
    LINEAGE_GENERATED
} Lineage;

/* Follows plain references through views, materialized views, subqueries, joins and WITH. */
Lineage column_lineage(const Source *source, int position);
