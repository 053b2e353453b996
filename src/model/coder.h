/* Turns keys into the codes that trees split on. Training and scoring, on both devices, go through these tables. */
#pragma once

#include "model/block.h"
#include "model/model.h"

#define NO_FEATURE UINT32_MAX

typedef struct FeatureCoder {
    uint32_t column, element;
    uint32_t first_key, key_count;
    uint32_t unseen_code; /* 0, like missing, unless a category stands for all others */
    uint8_t words, is_categorical, is_sparse, derivation, domain;
    uint32_t sources[2], sizes[2], first_cell; /* as in a derived Feature */
} FeatureCoder;

typedef struct Coder {
    uint32_t feature_count, key_count, sparse_count, cell_count;
    const FeatureCoder *features;
    const Key *keys;           /* ascending within each feature */
    const uint32_t *key_codes; /* the code of each category's key */
    const Key *sparse_ids;     /* ascending */
    const uint32_t *sparse_features;
    const uint8_t *cells;              /* the statistics' tables */
    const struct Ruler *const *rulers; /* by feature, or NULL; only on the host */
} Coder;

/* The code of a key that has `rank` of the feature's keys at or below it. */
GBM_INLINE uint32_t coder_code_at_rank(const Coder *coder, const FeatureCoder *feature, Key key, uint32_t rank)
{
    if (!feature->is_categorical)
        return key == KEY_MISSING ? 0 : rank + 1;
    uint32_t at = feature->first_key + rank - 1;
    return rank && coder->keys[at] == key ? coder->key_codes[at] : key == KEY_MISSING ? 0 : feature->unseen_code;
}

GBM_INLINE uint32_t coder_code(const Coder *coder, const FeatureCoder *feature, Key key)
{
    return coder_code_at_rank(coder, feature, key,
                              keys_at_most(coder->keys + feature->first_key, feature->key_count, key));
}

/* A category that is newer than the table counts as missing. */
GBM_INLINE Key coder_statistic(const Coder *coder, const FeatureCoder *feature, const RawRow *row)
{
    size_t cell = 0;
    for (int i = 0; i < 2; i++) {
        const FeatureCoder *source = &coder->features[feature->sources[i]];
        uint32_t code =
            feature->sizes[i] > 1 ? coder_code(coder, source, row_key(row, source->column, 0, source->words)) : 0;
        cell = cell * feature->sizes[i] + (code < feature->sizes[i] ? code : 0);
    }
    return coder->cells[feature->first_cell + cell];
}

GBM_INLINE Key coder_dense_key(const Coder *coder, const FeatureCoder *feature, const RawRow *row)
{
    if (feature->derivation == DERIVED_STATISTIC)
        return coder_statistic(coder, feature, row);
    Key key = row_key(row, feature->column, feature->element, feature->words);
    if (feature->derivation == DERIVED_NONZERO)
        return key >= key_of_double(-ZERO_BAND) && key <= key_of_double(ZERO_BAND) ? KEY_MISSING : key;
    return feature->derivation ? calendar_part(feature->derivation, feature->domain, key) : key;
}

GBM_INLINE uint32_t coder_dense_code(const Coder *coder, const FeatureCoder *feature, const RawRow *row)
{
    return coder_code(coder, feature, coder_dense_key(coder, feature, row));
}

GBM_INLINE uint32_t coder_sparse_feature(const Coder *coder, Key id)
{
    uint32_t rank = keys_at_most(coder->sparse_ids, coder->sparse_count, id);
    return rank && coder->sparse_ids[rank - 1] == id ? coder->sparse_features[rank - 1] : NO_FEATURE;
}

/* Whether a code goes right at an ordered split. Taking 1 from code 0 wraps it past every threshold. */
GBM_INLINE bool code_is_above(uint32_t code, uint32_t threshold, uint32_t missing_goes_right)
{
    return code - missing_goes_right > threshold - missing_goes_right;
}

GBM_INLINE bool bitset_has(const uint32_t *words, uint32_t bit)
{
    return words[bit / 32] >> bit % 32 & 1;
}

#define CODER_BATCH 16

Coder coder_build(const Column *columns, const Feature *features, uint32_t feature_count);

/* One dense feature's codes for up to CODER_BATCH rows of a block, on the CPU. */
void coder_code_batch(const Coder *coder, const FeatureCoder *feature, const BlockHeader *block, Span rows,
                      uint32_t codes[CODER_BATCH]);
