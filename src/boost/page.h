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
    uint32_t is_categorical;
} Place;

typedef struct Storage {
    uint32_t feature_count, categorical_count, byte_columns, wide_columns, row_bytes, cells;
    uint32_t direct_count, rare_count;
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

typedef struct Page {
    uint32_t rows;
    size_t pitch; /* rows, rounded up; the distance between columns, and between outputs */

    uint8_t *groups, *columns;
    Span *row_entries; /* NULL when the page has no entries */
    uint32_t *entries; /* cells */
    uint32_t *entry_count;
    double *targets;
    float *weights; /* NULL when all are 1 */
    uint32_t *hashes;

    /* What boosting changes: per row, per output and row, then per output and node. */
    double *log_totals;
    double *margins;
    Gradient *gradients;
    uint32_t *packed, *nodes;
    Listed *lists;
    uint32_t *listed_counts;
    Span *list_spans;
} Page;

/* How a raw row becomes a row of a page. */
typedef struct Binner {
    Coder coder;
    Storage storage;
    FeatureCoder target; /* categorical when it holds classes */
    uint32_t target_domain, weight_domain;
    uint32_t weight_column; /* or NO_COLUMN */
    double weight_scale;
} Binner;

GBM_INLINE uint32_t group_count(const Storage *storage)
{
    return (uint32_t)divide_up(storage->byte_columns, GROUP_WIDTH);
}

/* Histograms are built a part at a time: a group of byte columns, or one wide column. */
GBM_INLINE uint32_t part_count(const Storage *storage)
{
    return group_count(storage) + storage->wide_columns;
}

GBM_INLINE Span part_columns(const Storage *storage, uint32_t part)
{
    uint32_t groups = group_count(storage),
             first = part < groups ? part * GROUP_WIDTH : storage->byte_columns + part - groups;
    Span columns = {first, part < groups ? GBM_MIN(first + GROUP_WIDTH, storage->byte_columns) : first + 1};
    return columns;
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

GBM_INLINE void bin_row_labels(const Binner *binner, const RawRow *raw, const Page *page, uint32_t row)
{
    Key target = row_key(raw, binner->target.column, 0, binner->target.words);
    page->targets[row] = binner->target.is_categorical ? coder_code(&binner->coder, &binner->target, target) - 1
                                                       : number_of_key(binner->target_domain, target);
    page->hashes[row] = (uint32_t)row_hash(raw);
    if (page->weights) {
        Key weight = row_key(raw, binner->weight_column, 0, domain_words(binner->weight_domain));
        page->weights[row] = (float)(number_of_key(binner->weight_domain, weight) * binner->weight_scale);
    }
}

/* At least as many entries as bin_row_entries writes. */
GBM_INLINE uint32_t row_entry_bound(const Binner *binner, const RawRow *raw)
{
    uint32_t count = raw->entry_count;
    for (uint32_t i = 0; i < binner->storage.rare_count; i++) {
        uint32_t f = binner->storage.rare[i];
        count += coder_dense_code(&binner->coder, &binner->coder.features[f], raw) !=
                 binner->storage.places[f].default_bin;
    }
    return count;
}

/* Stores a bin in its column if that is still free in this row, else as the entry at `end`. Returns the new end. */
GBM_INLINE uint32_t store_rare_bin(const Page *page, const Place *place, uint32_t row, uint32_t bin, uint32_t end)
{
    if (bin == place->default_bin)
        return end;
    if (place->offset != NO_COLUMN && page_load(page, place->offset, place->width, row) == 0) {
        page_store(page, place, row, place->base + bin);
        return end;
    }
    page->entries[end] = place->first_cell + bin;
    return end + 1;
}

/* Bins every feature that is not direct, using the entries from `begin` on. */
GBM_INLINE void bin_row_entries(const Binner *binner, const RawRow *raw, const Page *page, uint32_t row,
                                uint32_t begin)
{
    const Coder *coder = &binner->coder;
    const Place *places = binner->storage.places;
    uint32_t end = begin;
    for (uint32_t i = 0; i < binner->storage.rare_count; i++) {
        uint32_t f = binner->storage.rare[i];
        end = store_rare_bin(page, &places[f], row, coder_dense_code(coder, &coder->features[f], raw), end);
    }
    for (uint32_t e = 0; e < raw->entry_count; e++) {
        uint32_t f = coder_sparse_feature(coder, raw->entries[e].id);
        if (f != NO_FEATURE)
            end = store_rare_bin(page, &places[f], row, coder_code(coder, &coder->features[f], raw->entries[e].key),
                                 end);
    }
    page->row_entries[row].begin = begin;
    page->row_entries[row].end = end;
}
