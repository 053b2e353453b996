/* How a raw row becomes a row of a page, on either device. */
#pragma once

#include "boost/page.h"
#include "boost/sampling.h"

/* A column that is no feature. */
typedef struct Label {
    uint32_t column; /* or NO_COLUMN */
    uint32_t domain;
} Label;

/* A row's part follows from a key: a column's, the hash of one, or the row's own hash. */
typedef struct Holdout {
    Label by;
    bool is_hashed, is_stratified;
    uint64_t salt;
    uint32_t parts, folds; /* the first fold holds out the last part */
    const Key *boundaries; /* parts - 1 of them, for each class if it is stratified; each is its part's last key */
    float watched_share;
} Holdout;

typedef struct Binner {
    Coder coder;
    Storage storage;
    FeatureCoder classes; /* not categorical if the target is a number */
    Label labels[ROLE_COUNT];
    uint32_t targets, outputs;
    double weight_scale;
    Holdout holdout;
} Binner;

GBM_INLINE Key label_key(const RawRow *raw, Label label, uint32_t element)
{
    return label.column == NO_COLUMN ? KEY_MISSING
                                     : row_key(raw, label.column, element, domain_words(label.domain));
}

GBM_INLINE double label_number(const RawRow *raw, Label label, uint32_t element, double otherwise)
{
    Key key = label_key(raw, label, element);
    return key == KEY_MISSING ? otherwise : number_of_key(label.domain, key);
}

GBM_INLINE Key holdout_key(const Holdout *holdout, const RawRow *raw)
{
    Key key = holdout->by.column == NO_COLUMN ? row_hash(raw) : label_key(raw, holdout->by, 0);
    return holdout->is_hashed ? hash_mix(key + holdout->salt) | 1 : key;
}

GBM_INLINE uint8_t part_of(const Holdout *holdout, uint32_t stratum, Key key)
{
    uint32_t count = holdout->parts - 1;
    return (uint8_t)(key ? keys_at_most(holdout->boundaries + (size_t)stratum * count, count, key - 1) : 0);
}

/* Only a malformed stream holds a key that is no class. */
GBM_INLINE uint32_t class_of(const Coder *coder, const FeatureCoder *classes, Key key)
{
    uint32_t code = coder_code(coder, classes, key);
    return code - (code > 0);
}

GBM_INLINE void bin_row_labels(const Binner *binner, const RawRow *raw, const Page *page, uint32_t row)
{
    const Label *labels = binner->labels;
    for (uint32_t t = 0; t < binner->targets; t++)
        page->targets[t * page->pitch + row] =
            binner->classes.is_categorical
                ? class_of(&binner->coder, &binner->classes, label_key(raw, labels[ROLE_TARGET], 0))
                : label_number(raw, labels[ROLE_TARGET], t, 0);
    uint64_t hash = row_hash(raw);
    page->parts[row] = part_of(&binner->holdout, binner->holdout.is_stratified ? (uint32_t)page->targets[row] : 0,
                               holdout_key(&binner->holdout, raw));
    if (page->full_hashes)
        page->full_hashes[row] = hash;
    if (page->group_keys) {
        page->group_keys[row] = label_key(raw, labels[ROLE_GROUP], 0);
        hash = hash_mix(page->group_keys[row] + HASH_STEP);
    }
    page->hashes[row] = (uint32_t)hash;
    if (page->weights)
        page->weights[row] = (float)(label_number(raw, labels[ROLE_WEIGHT], 0, 1) * binner->weight_scale);
    if (page->latest)
        page->latest[row] = labels[ROLE_TARGET_UPPER].column != NO_COLUMN
                                ? label_number(raw, labels[ROLE_TARGET_UPPER], 0, INFINITY)
                            : label_number(raw, labels[ROLE_EVENT], 0, 1) != 0 ? page->targets[row]
                                                                               : INFINITY;
    for (uint32_t k = 0; page->starts && k < binner->outputs; k++)
        page->starts[k * page->pitch + row] = margin_offset(label_number(raw, labels[ROLE_OFFSET], 0, 0),
                                                            label_number(raw, labels[ROLE_EXPOSURE], 0, 1));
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
