/* Scores a block of rows. Codes lie [feature][row], so the lanes of a warp that agree on a node share a sector. */
#include "common.cuh"

constexpr unsigned THREADS = 128, TREES_IN_STEP = 4;

static __global__ void code_dense(Coder coder, const BlockHeader *block, Span rows, uint32_t *codes,
                                  uint32_t stride)
{
    await_previous_kernel();
    const uint32_t r = blockIdx.x * THREADS + threadIdx.x;
    if (r >= rows.end - rows.begin)
        return;
    RawRow row = block_row(block, rows.begin + r);
    for (size_t f = blockIdx.y; f < coder.feature_count; f += gridDim.y)
        codes[f * stride + r] =
            coder.features[f].is_sparse ? 0 : coder_dense_code(&coder, &coder.features[f], &row);
}

static __global__ void code_entries(Coder coder, const BlockHeader *block, Span rows, uint32_t *codes,
                                    uint32_t stride)
{
    await_previous_kernel();
    const uint32_t r = blockIdx.x * THREADS + threadIdx.x;
    if (r >= rows.end - rows.begin)
        return;
    RawRow row = block_row(block, rows.begin + r);
    scorer_code_entries(&coder, &row, codes + r, stride);
}

/* A block of rows is too few to fill the GPU, so the blocks along y divide the trees. */
static __global__ void walk_trees(Scorer scorer, uint32_t rows, const uint32_t *codes, uint32_t stride,
                                  int64_t *sums)
{
    await_previous_kernel();
    const uint32_t r = blockIdx.x * THREADS + threadIdx.x;
    if (r >= rows)
        return;
    int64_t *row_sums = sums + (size_t)r * scorer.output_count, sum = 0;
    uint32_t output = 0;
    for (uint32_t first = blockIdx.y * TREES_IN_STEP; first < scorer.tree_count;
         first += gridDim.y * TREES_IN_STEP) {
        uint32_t at[TREES_IN_STEP], depth = 0;
#pragma unroll
        for (unsigned i = 0; i < TREES_IN_STEP; i++) {
            ScoreTree tree = scorer.trees[GBM_MIN(first + i, scorer.tree_count - 1)];
            at[i] = tree.root;
            depth = GBM_MAX(depth, tree.depth);
        }
        for (; depth > 0; depth--)
#pragma unroll
            for (unsigned i = 0; i < TREES_IN_STEP; i++)
                at[i] = scorer_step(&scorer, at[i], codes + r, stride);
#pragma unroll
        for (unsigned i = 0; i < TREES_IN_STEP; i++) {
            if (first + i >= scorer.tree_count)
                break;
            if (scorer.trees[first + i].output != output) {
                atomic_add(row_sums + output, sum);
                output = scorer.trees[first + i].output;
                sum = 0;
            }
            sum += scorer.leaves[at[i]];
        }
    }
    atomic_add(row_sums + output, sum);
}

/* The rows of a warp take the same edges at the same time, so they share each load of an edge. */
static __global__ void explain_trees(Scorer scorer, Explainer explainer, uint32_t rows, const uint32_t *codes,
                                     uint32_t stride, int64_t *contributions, size_t spacing)
{
    await_previous_kernel();
    const uint32_t r = blockIdx.x * THREADS + threadIdx.x;
    for (uint32_t p = blockIdx.y; r < rows && p < explainer.pass_count; p += gridDim.y)
        shap_pass(&scorer, &explainer, explainer.passes[p], codes + r, stride, 1, contributions + r, spacing);
}

/* Clears `per_row` results for each row, and calls work(blocks, rows, first row) as each part's codes are ready. */
template <typename Work>
static void for_coded_rows(const Coder &coder, const BlockHeader *block, Span rows, uint32_t *codes,
                           uint32_t code_rows, size_t per_row, int64_t *results, Work work)
{
    check_cuda(
        cudaMemsetAsync(results, 0, (rows.end - rows.begin) * per_row * sizeof *results, cudaStreamPerThread),
        "clear memory");
    for (uint32_t begin = rows.begin; begin < rows.end; begin += code_rows) {
        Span span = {begin, GBM_MIN(begin + code_rows, rows.end)};
        unsigned tiles = (unsigned)divide_up(span.end - begin, THREADS);
        launch(code_dense, dim3(tiles, blocks_per_layer(coder.feature_count, tiles, 16)), THREADS, 0, coder, block,
               span, codes, code_rows);
        if (coder.sparse_count)
            launch(code_entries, tiles, THREADS, 0, coder, block, span, codes, code_rows);
        work(tiles, span.end - begin, (size_t)(begin - rows.begin));
    }
}

void cuda_score(const Scorer *scorer, const BlockHeader *block, Span rows, uint32_t *codes, uint32_t code_rows,
                int64_t *sums)
{
    for_coded_rows(scorer->coder, block, rows, codes, code_rows, scorer->output_count, sums,
                   [&](unsigned tiles, uint32_t count, size_t first) {
                       launch(
                           walk_trees,
                           dim3(tiles, blocks_per_layer(divide_up(scorer->tree_count, TREES_IN_STEP), tiles, 16)),
                           THREADS, 0, *scorer, count, codes, code_rows, sums + first * scorer->output_count);
                   });
}

void cuda_explain(const Scorer *scorer, const Explainer *explainer, const BlockHeader *block, Span rows,
                  uint32_t *codes, uint32_t code_rows, int64_t *contributions)
{
    size_t per_row = (size_t)scorer->output_count * scorer->coder.feature_count;
    for_coded_rows(scorer->coder, block, rows, codes, code_rows, per_row, contributions,
                   [&](unsigned tiles, uint32_t count, size_t first) {
                       launch(explain_trees, dim3(tiles, blocks_per_layer(explainer->pass_count, tiles, 32)),
                              THREADS, 0, *scorer, *explainer, count, codes, code_rows, contributions + first,
                              rows.end - rows.begin);
                   });
}
