#include "model/coder.h"

#include <stdlib.h>

#include "model/ruler.h"

typedef struct Labelled {
    Key key;
    uint32_t label;
} Labelled;

static int compare_labelled(const void *a, const void *b)
{
    const Labelled *x = a, *y = b;
    if (x->key != y->key)
        return x->key < y->key ? -1 : 1;
    return (x->label > y->label) - (x->label < y->label);
}

static void sort_by_key(Key *keys, uint32_t *labels, uint32_t count)
{
    Labelled *pairs = GBM_NEW(Labelled, count);
    for (uint32_t i = 0; i < count; i++)
        pairs[i] = (Labelled){keys[i], labels[i]};
    qsort(pairs, count, sizeof *pairs, compare_labelled);
    for (uint32_t i = 0; i < count; i++) {
        keys[i] = pairs[i].key;
        labels[i] = pairs[i].label;
    }
    gbm_free(pairs);
}

Coder coder_build(const Column *columns, const Feature *features, uint32_t feature_count)
{
    size_t key_count = 0;
    for (uint32_t f = 0; f < feature_count; f++)
        key_count += features[f].key_count;
    if (key_count > INT32_MAX)
        gbm_fail(SQLSTATE_PROGRAM_LIMIT, "Lower max_bin.", "the features have %zu bins in all, and the limit is %d",
                 key_count, INT32_MAX);

    FeatureCoder *coders = GBM_NEW(FeatureCoder, feature_count);
    Key *keys = GBM_NEW(Key, key_count), *sparse_ids = GBM_NEW(Key, feature_count);
    uint32_t *key_codes = GBM_NEW(uint32_t, key_count), *sparse_features = GBM_NEW(uint32_t, feature_count);
    const Ruler **rulers = GBM_NEW(const Ruler *, feature_count);
    ByteBuffer cells = {};
    uint32_t first = 0, sparse_count = 0;
    for (uint32_t f = 0; f < feature_count; f++) {
        const Feature *feature = &features[f];
        const Column *column = &columns[feature->column];
        coders[f] = (FeatureCoder){
            .column = feature->column,
            .element = feature->element,
            .first_key = first,
            .key_count = feature->key_count,
            .words = (uint8_t)domain_words(column->domain),
            .is_categorical = column->is_categorical && !feature->derivation,
            .derivation = feature->derivation,
            .domain = column->domain,
            .sources = {feature->sources[0], feature->sources[1]},
            .sizes = {feature->sizes[0], feature->sizes[1]},
            .first_cell = (uint32_t)cells.size,
            .is_sparse = column_is_sparse(column),
        };
        for (uint32_t i = 0; i < feature->key_count; i++) {
            keys[first + i] = feature->keys[i];
            key_codes[first + i] = i + 1;
            if (column->is_imported && feature->keys[i] == OTHER_CODES_KEY)
                coders[f].unseen_code = i + 1;
        }
        buffer_append(&cells, feature->table, feature->table ? statistic_cells(feature) : 0);
        if (coders[f].is_categorical)
            sort_by_key(keys + first, key_codes + first, feature->key_count);
        if (column_is_sparse(column)) {
            sparse_ids[sparse_count] = feature->sparse_id;
            sparse_features[sparse_count++] = f;
        }
#ifdef __x86_64__
        rulers[f] = column_is_sparse(column) ? NULL : ruler_create(keys + first, feature->key_count);
#endif
        first += feature->key_count;
    }
    sort_by_key(sparse_ids, sparse_features, sparse_count);
    return (Coder){feature_count, first,      sparse_count,    (uint32_t)cells.size,  coders, keys,
                   key_codes,     sparse_ids, sparse_features, (uint8_t *)cells.data, rulers};
}

/* The searches run in step: alone, each would wait on its own chain of loads. */
static void rank_keys(const Coder *coder, const FeatureCoder *feature, const Key *wanted, uint32_t *ranks)
{
    const Key *keys = coder->keys + feature->first_key;
#ifdef __x86_64__
    const Ruler *ruler = coder->rulers[feature - coder->features];
    if (ruler) {
        ruler_rank(ruler, keys, wanted, ranks, CODER_BATCH);
        return;
    }
#endif
    memset(ranks, 0, CODER_BATCH * sizeof *ranks);
    for (uint32_t left = feature->key_count; left > 1; left -= left / 2)
#pragma GCC unroll 16
        for (uint32_t i = 0; i < CODER_BATCH; i++)
            ranks[i] += (left / 2) & -(uint32_t)(keys[ranks[i] + left / 2] <= wanted[i]);
    for (uint32_t i = 0; feature->key_count && i < CODER_BATCH; i++)
        ranks[i] += keys[ranks[i]] <= wanted[i];
}

GBM_VECTORIZED void coder_code_batch(const Coder *coder, const FeatureCoder *feature, const BlockHeader *block,
                                     Span rows, uint32_t codes[CODER_BATCH])
{
    const FeatureCoder own = *feature;
    const Slot slot = block_slots(block)[own.column];
    const uint32_t *words = block_row(block, rows.begin).words + slot.word + (size_t)own.element * own.words;
    const uint32_t count = own.element < slot.length ? rows.end - rows.begin : 0;
    Key wanted[CODER_BATCH] = {};
    uint32_t ranks[CODER_BATCH];
    for (uint32_t i = 0; !own.derivation && i < count; i++, words += block->stride)
        wanted[i] = load_key(words, own.words);
    for (uint32_t r = rows.begin; own.derivation && r < rows.end; r++) {
        RawRow row = block_row(block, r);
        wanted[r - rows.begin] = coder_dense_key(coder, feature, &row);
    }
    rank_keys(coder, feature, wanted, ranks);
    for (uint32_t i = 0; i < CODER_BATCH; i++)
        codes[i] = coder_code_at_rank(coder, &own, wanted[i], ranks[i]);
}
