/*
 * Binned rows on a device. Rows never move; a dataset too large for the device is several pages, visited in turn.
 *
 * A feature's codes ("bins") are stored in one of three ways, all lossless:
 *   - in a column of its own, 1, 2 or 4 bytes wide;
 *   - in a byte column bundled with features that are rarely set in the same row;
 *   - as CSR entries, which also take what collides in a bundle.
 * In the last two, the feature's most common bin is not stored. Byte columns are kept twice: by column to route
 * rows, and by row in groups of 32 to build histograms.
 */
#pragma once

#include "boost/gradient.h"
#include "model/coder.h"

#define GROUP_WIDTH 32
#define NO_COLUMN UINT32_MAX

/* A stored column. A histogram is one flat run of cells, and stored value v adds to cell first_cell + v. */
typedef struct BinColumn {
    uint32_t first_cell, bins;
    uint32_t offset, width; /* in bytes per row. Byte columns come first, so their offset is their number. */
} BinColumn;

/* Where a feature is. Its bin b has cell first_cell + b, and is stored as base + b. */
typedef struct Place {
    uint32_t first_cell, bins, default_bin;
    uint32_t offset, width, base; /* offset is NO_COLUMN when it has only entries */
    uint32_t is_categorical;      /* if so, 1 + how many categorical features come before it */
} Place;

/* If not, the default bin's rows are not stored: they are whatever the feature's cells lack. */
GBM_INLINE bool has_own_column(const Place *place)
{
    return place->offset != NO_COLUMN && place->base == 0;
}

typedef struct Storage {
    uint32_t feature_count, categorical_count, byte_columns, wide_columns, row_bytes, cells;
    uint32_t direct_count, rare_count;
    uint32_t most_bins; /* of a column */
    const Place *places;
    const BinColumn *columns;
    const uint32_t *categorical; /* lists of features */
    const uint32_t *direct;      /* dense in the source, with a column of their own */
    const uint32_t *rare;        /* dense in the source, without one */
} Storage;

/* A row in a node's list, with its packed gradient so that reading both takes one load. */
typedef struct __attribute__((aligned(8))) Listed {
    uint32_t row, packed;
} Listed;

/*
 * A watched row is fitted, and is one of those that the training metrics are measured on. A later row is neither
 * fitted nor measured.
 */
typedef enum Side { SIDE_FITTED, SIDE_WATCHED, SIDE_HELD_OUT, SIDE_LATER, SIDE_COUNT } Side;

/* On the CPU, the end of one node's rows in a tile. Each STINT_ROWS rows bring room for `stint_room` of them. */
#define STINT_ROWS 2048
typedef struct Stint {
    uint32_t node, end;
} Stint;

typedef struct Page {
    uint32_t rows;
    size_t pitch; /* rows, rounded up; the distance between columns, and between outputs */

    uint8_t *groups, *columns;
    Span *row_entries; /* NULL when the page has no entries */
    uint32_t *entries; /* cells */
    uint32_t *entry_count;
    double *targets;        /* per target and row */
    uint32_t *hashes;       /* of the row; or of its copy number too, or of its ranking group */
    uint8_t *parts, *sides; /* a fold holds out one part */

    /* Each of these is NULL unless the job needs it. */
    float *weights;
    double *starts; /* per output and row: the margin before the base and any tree */
    double *latest; /* when a survival event happened at the latest */
    Key *full_hashes, *group_keys;
    uint32_t *positions; /* in the lineup */

    /* What boosting changes: per row, per output and row, then per output and node. */
    double *log_totals;
    double *margins;
    Gradient *gradients;
    uint32_t *packed, *nodes;
    Listed *lists;
    uint32_t *listed_counts;
    Span *list_spans; /* per pair of nodes */
    Stint *stints;
    uint32_t stint_room;
} Page;

GBM_INLINE uint32_t group_count(uint32_t columns)
{
    return (uint32_t)divide_up(columns, GROUP_WIDTH);
}

GBM_INLINE Span group_lanes(uint32_t columns, uint32_t group)
{
    Span lanes = {group * GROUP_WIDTH, GBM_MIN((group + 1) * GROUP_WIDTH, columns)};
    return lanes;
}

GBM_INLINE uint8_t *group_row(const Page *page, uint32_t group, uint32_t row)
{
    return page->groups + (group * page->pitch + row) * GROUP_WIDTH;
}

GBM_INLINE uint32_t page_load(const Page *page, uint32_t offset, uint32_t width, uint32_t row)
{
    const uint8_t *column = page->columns + offset * page->pitch;
    return width == 1   ? column[row]
           : width == 2 ? ((const uint16_t *)column)[row]
                        : ((const uint32_t *)column)[row];
}

GBM_INLINE void page_store(const Page *page, const Place *place, uint32_t row, uint32_t value)
{
    uint8_t *column = page->columns + place->offset * page->pitch;
    if (place->width == 1) {
        column[row] = (uint8_t)value;
        group_row(page, place->offset / GROUP_WIDTH, row)[place->offset % GROUP_WIDTH] = (uint8_t)value;
    } else if (place->width == 2) {
        ((uint16_t *)column)[row] = (uint16_t)value;
    } else {
        ((uint32_t *)column)[row] = value;
    }
}

GBM_INLINE uint32_t page_bin(const Page *page, const Place *place, uint32_t row)
{
    if (place->offset != NO_COLUMN) {
        uint32_t stored = page_load(page, place->offset, place->width, row);
        if (stored - place->base < place->bins)
            return stored - place->base;
    }
    if (page->row_entries)
        for (uint32_t e = page->row_entries[row].begin, end = page->row_entries[row].end; e < end; e++)
            if (page->entries[e] - place->first_cell < place->bins)
                return page->entries[e] - place->first_cell;
    return place->default_bin;
}
