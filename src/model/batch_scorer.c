#include "model/batch_scorer.h"

/* Beyond this, laying out every feature for every row costs more than sweeping saves. */
#define MOST_SWEPT_FEATURES 2048

/* A step of a walk takes about as long as testing so many splits in a sweep. */
#define SPLITS_PER_STEP 48

static uint32_t node_count(const Scorer *scorer, uint32_t t)
{
    return (t + 1 < scorer->tree_count ? scorer->trees[t + 1].root : scorer->node_count) - scorer->trees[t].root;
}

static bool suits_sweep(const Scorer *scorer, const ScoreNode *node)
{
    const FeatureCoder *feature = &scorer->coder.features[node->feature];
    return feature->is_categorical ? feature->key_count < SWEEP_SET_CODES
                                   : feature->key_count <= 254 && node->test < TEST_BITSET;
}

static bool is_worth_sweeping(const Scorer *scorer, uint32_t t)
{
    const ScoreTree *tree = &scorer->trees[t];
    uint32_t count = node_count(scorer, t);
    if (count >= 2 * SWEEP_LEAVES || count / 2 > tree->depth * SPLITS_PER_STEP ||
        scorer->coder.feature_count > MOST_SWEPT_FEATURES)
        return false;
    for (uint32_t at = tree->root; at < tree->root + count; at++)
        if (!score_node_is_leaf(scorer, at) && !suits_sweep(scorer, &scorer->nodes[at]))
            return false;
    return true;
}

static void spell_set(const Scorer *scorer, uint32_t at, uint8_t *set)
{
    const ScoreNode *node = &scorer->nodes[at];
    for (uint32_t code = 0; code <= scorer->coder.features[node->feature].key_count; code++)
        set[code / 8] |= (scorer_step(scorer, at, &code, 0) - node->left) << code % 8;
}

static SweepTree plan_sweep(const Scorer *scorer, uint32_t t)
{
    uint32_t root = scorer->trees[t].root, count = node_count(scorer, t), split_count = 0;
    uint32_t leaves_below[2 * SWEEP_LEAVES] = {}, first_leaf[2 * SWEEP_LEAVES] = {};
    const ScoreNode *nodes = scorer->nodes + root;
    for (uint32_t n = count; n-- > 0;)
        leaves_below[n] = score_node_is_leaf(scorer, root + n)
                              ? 1
                              : leaves_below[nodes[n].left - root] + leaves_below[nodes[n].left - root + 1];

    SweepSplit *splits = GBM_NEW(SweepSplit, count / 2);
    ByteBuffer sets = {};
    int64_t *leaves = GBM_NEW(int64_t, count / 2 + 1);
    for (uint32_t n = 0; n < count; n++) {
        if (score_node_is_leaf(scorer, root + n)) {
            leaves[first_leaf[n]] = scorer->leaves[root + n];
            continue;
        }
        const FeatureCoder *feature = &scorer->coder.features[nodes[n].feature];
        uint32_t left = nodes[n].left - root, missing_goes_right = feature->is_categorical ? 0 : nodes[n].test;
        first_leaf[left] = first_leaf[n];
        first_leaf[left + 1] = first_leaf[n] + leaves_below[left];
        splits[split_count++] = (SweepSplit){(2 * nodes[n].feature + missing_goes_right) * SWEEP_ROWS,
                                             sweep_byte(nodes[n].rule - missing_goes_right), (int8_t)first_leaf[n],
                                             (int8_t)first_leaf[left + 1], feature->is_categorical};
        if (feature->is_categorical)
            spell_set(scorer, root + n, memset(buffer_extend(&sets, SWEEP_SET_CODES / 8), 0, SWEEP_SET_CODES / 8));
    }
    return (SweepTree){split_count, scorer->trees[t].output, splits, (void *)sets.data, leaves};
}

BatchScorer *batch_scorer_create(const Scorer *scorer)
{
    BatchScorer *batch = GBM_NEW(BatchScorer, 1);
    size_t features = scorer->coder.feature_count + 1;
    batch->scorer = scorer;
    for (uint32_t t = 0; t < scorer->tree_count; t++)
        if (is_worth_sweeping(scorer, t)) {
            SweepTree tree = plan_sweep(scorer, t);
            *BUFFER_PUSH(&batch->swept, SweepTree) = tree;
        } else {
            *BUFFER_PUSH(&batch->walked, ScoreTree) = scorer->trees[t];
        }
    batch->codes = GBM_NEW(uint32_t, (features * (features > MOST_SWEPT_FEATURES + 1 ? CODER_BATCH : SWEEP_ROWS)));
    batch->bytes = GBM_NEW(int8_t, batch->swept.size ? features * 2 * SWEEP_ROWS : 0);
    batch->sums = GBM_NEW(int64_t, ((size_t)scorer->output_count * SWEEP_ROWS));
    return batch;
}

/* Taking 1 from every code leaves their order, but for missing, which wraps to the top. */
GBM_VECTORIZED static void narrow_codes(const Coder *coder, const uint32_t *restrict codes, int8_t *restrict bytes)
{
    for (size_t f = 0; f < coder->feature_count; f++, codes += CODER_BATCH, bytes += 2 * SWEEP_ROWS) {
        const bool is_categorical = coder->features[f].is_categorical;
#pragma GCC unroll 1
        for (size_t i = 0; i < CODER_BATCH; i++) {
            bytes[i] = is_categorical ? (int8_t)(codes[i] / 8) : sweep_byte(codes[i]);
            bytes[SWEEP_ROWS + i] = is_categorical ? (int8_t)(1U << codes[i] % 8) : sweep_byte(codes[i] - 1);
        }
    }
}

void batch_scorer_sum(const BatchScorer *batch, const BlockHeader *block, Span rows, int64_t *sums)
{
    const Scorer *scorer = batch->scorer;
    const size_t features = scorer->coder.feature_count, count = rows.end - rows.begin,
                 outputs = scorer->output_count;
    const size_t per_part = (features + 1) * CODER_BATCH, parts = divide_up(count, CODER_BATCH);
    if (features > MOST_SWEPT_FEATURES) {
        for (uint32_t begin = rows.begin; begin < rows.end; begin += CODER_BATCH)
            scorer_sum_rows(scorer, block, (Span){begin, GBM_MIN(begin + CODER_BATCH, rows.end)}, batch->codes,
                            sums + (begin - rows.begin) * outputs);
        return;
    }
    for (size_t part = 0; part < parts; part++) {
        uint32_t begin = rows.begin + (uint32_t)part * CODER_BATCH;
        scorer_code_rows(&scorer->coder, block, (Span){begin, GBM_MIN(begin + CODER_BATCH, rows.end)},
                         batch->codes + part * per_part);
        if (batch->swept.size)
            narrow_codes(&scorer->coder, batch->codes + part * per_part, batch->bytes + part * CODER_BATCH);
    }

    memset(batch->sums, 0, outputs * SWEEP_ROWS * sizeof *sums);
    for (size_t t = 0; t < BUFFER_COUNT(&batch->swept, SweepTree); t++) {
        const SweepTree *tree = BUFFER_ITEMS(&batch->swept, SweepTree) + t;
        uint8_t leaves[SWEEP_ROWS];
        sweep_tree(tree, batch->bytes, leaves);
        int64_t *restrict own = batch->sums + (size_t)tree->output * SWEEP_ROWS;
        const int64_t *restrict values = tree->leaves;
#pragma GCC unroll 4
        for (size_t r = 0; r < count; r++)
            own[r] += values[leaves[r]];
    }
    /* Tree by tree, so that each stays in cache for all the rows. */
    for (size_t t = 0; t < BUFFER_COUNT(&batch->walked, ScoreTree); t++) {
        const ScoreTree *tree = BUFFER_ITEMS(&batch->walked, ScoreTree) + t;
        for (size_t part = 0; part < parts; part++)
            scorer_walk_rows(scorer, tree, batch->codes + part * per_part,
                             batch->sums + (size_t)tree->output * SWEEP_ROWS + part * CODER_BATCH);
    }
    for (size_t r = 0; r < count; r++)
        for (size_t k = 0; k < outputs; k++)
            sums[r * outputs + k] = batch->sums[k * SWEEP_ROWS + r];
}
