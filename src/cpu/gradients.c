#include "cpu/cpu.h"

/*
 * Inlined for each of the commonest objectives, and with copies that no store can alias, so that the loops
 * vectorize.
 */
GBM_INLINE void derive_rows(const Tile *tile, uint32_t objective, const double *weights)
{
    const Grower grower = *tile->grower;
    const Page page = *tile->page;
    const uint32_t output = tile->output;
    const size_t begin = tile->rows.begin, end = tile->rows.end;
    Gradient *gradients = page.gradients + output * page.pitch;
#pragma omp simd
    for (size_t r = begin; r < end; r++)
        gradients[r] = row_gradient(&grower, &page, objective, output, r, weights[r - begin]);
}

static void derive_any_rows(const Tile *tile, const double *weights)
{
    const Grower *grower = tile->grower;
    const Page *page = tile->page;
    for (uint32_t r = tile->rows.begin; r < tile->rows.end; r++)
        page->gradients[tile->output * page->pitch + r] =
            row_gradient(grower, page, grower->loss.objective, tile->output, r, weights[r - tile->rows.begin]);
}

static void weigh_rows(const Tile *tile, double *weights)
{
    for (uint32_t r = tile->rows.begin; r < tile->rows.end; r++)
        weights[r - tile->rows.begin] = fitted_weight(tile->grower, tile->page, tile->output, r);
}

static void count_magnitudes(const Tile *tile)
{
    /* Neighbouring rows tend to share a magnitude; separate counters keep them from waiting on each other. */
    enum { WAYS = 4 };
    Magnitudes counts[WAYS] = {}, *all = &tile->grower->magnitudes[tile->output];
    const Gradient *gradients = tile->page->gradients + tile->output * tile->page->pitch;
    /* The rows that pad a page have magnitude 0, which nothing reads. */
    for (uint32_t r = tile->rows.begin; r < tile->rows.end; r += WAYS) {
        uint32_t g[WAYS], h[WAYS];
        for (int way = 0; way < WAYS; way++) {
            g[way] = magnitude_of(gradients[r + way].g);
            h[way] = magnitude_of(gradients[r + way].h);
        }
        for (int way = 0; way < WAYS; way++) {
            counts[way].g[g[way]]++;
            counts[way].h[h[way]]++;
        }
    }
    for (int m = 0; m < MAGNITUDES; m++) {
        uint32_t g = 0, h = 0;
        for (int way = 0; way < WAYS; way++) {
            g += counts[way].g[m];
            h += counts[way].h[m];
        }
        if (g)
            __atomic_fetch_add(&all->g[m], g, __ATOMIC_RELAXED);
        if (h)
            __atomic_fetch_add(&all->h[m], h, __ATOMIC_RELAXED);
    }
}

GBM_VECTORIZED static void derive_tile(const Tile *tile)
{
    uint32_t objective = tile->grower->loss.objective;
    if (objective != OBJECTIVE_SOFTMAX && tile->grower->adds_leaves)
        for (uint32_t r = tile->rows.begin; r < tile->rows.end; r++)
            add_leaf_value(tile->grower, tile->page, tile->output, r);
    static thread_local double weights[MOST_TILE_ROWS];
    if (weights_differ(tile->grower, tile->page))
        weigh_rows(tile, weights);
    else
        for (uint32_t i = 0; i < tile->rows.end - tile->rows.begin; i++)
            weights[i] = 1;
    if (objective == OBJECTIVE_SQUARED)
        derive_rows(tile, OBJECTIVE_SQUARED, weights);
    else if (objective == OBJECTIVE_LOGISTIC)
        derive_rows(tile, OBJECTIVE_LOGISTIC, weights);
    else if (objective == OBJECTIVE_SOFTMAX)
        derive_rows(tile, OBJECTIVE_SOFTMAX, weights);
    else
        derive_any_rows(tile, weights);
    count_magnitudes(tile);
}

void cpu_take_gradients(const Grower *grower, const Page *page)
{
    for_each_tile((Tile){grower, page}, derive_tile);
}

void cpu_plant_trees(const Grower *grower)
{
    for (uint32_t k = 0; k < grower->outputs; k++) {
        Magnitudes *magnitudes = &grower->magnitudes[k];
        plant_tree(grower, k, magnitudes, 1, MAGNITUDES - 1,
                   tree_scale(grower, magnitudes, 1, MAGNITUDES - 1, false),
                   tree_scale(grower, magnitudes, 1, MAGNITUDES - 1, true));
        if (!grower->keeps_magnitudes)
            memset(magnitudes, 0, sizeof *magnitudes);
    }
}

GBM_VECTORIZED static void sample_rows(Sampling sampling, float threshold, const Gradient *gradients,
                                       const uint32_t *hashes, size_t count, Gradient *sampled)
{
#pragma omp simd
    for (size_t i = 0; i < count; i++) {
        float factor = sample_factor(&sampling, gradients[i].g, hashes[i], threshold);
        sampled[i].g = gradients[i].g * factor;
        sampled[i].h = gradients[i].h * factor;
    }
}

const Gradient *tile_gradients(const Tile *tile)
{
    static thread_local Gradient sampled[MOST_TILE_ROWS];
    const Gradient *gradients = tile->page->gradients + tile->output * tile->page->pitch + tile->rows.begin;
    if (tile->grower->sampling.rows >= 1)
        return gradients;
    sample_rows(tile->grower->sampling, tile->grower->trees[tile->output].sample_threshold, gradients,
                tile->page->hashes + tile->rows.begin, tile->rows.end - tile->rows.begin, sampled);
    return sampled;
}

GBM_VECTORIZED static void pack_tile(const Tile *tile)
{
    const Grower *grower = tile->grower;
    const Page *page = tile->page;
    TreeState *tree = &grower->trees[tile->output];
    const Gradient *gradients = tile_gradients(tile);
    const uint32_t *hashes = page->hashes, salt = grower->sampling.tree_salt, output = tile->output;
    uint32_t *packed = page->packed + output * page->pitch;
    const float g_scale = tree->g_scale.coarse, h_scale = tree->h_scale.coarse;
    const size_t begin = tile->rows.begin, end = tile->rows.end;
#pragma omp simd
    for (size_t r = begin; r < end; r++)
        packed[r] = pack_gradient(gradients[r - begin], g_scale, h_scale, rounding_noise(hashes[r], salt, output));

    /* A tile's sums of 16 bits fit in 32. Outliers and counts are rare enough for a loop of their own. */
    int32_t g = 0, h = 0, outliers = 0;
    uint64_t squares = 0;
    for (size_t r = begin; r < end; r++) {
        g += (int32_t)unpack_gradient(packed[r]).g;
        h += (int32_t)unpack_gradient(packed[r]).h;
        outliers |= packed[r] == PACKED_OUTLIER;
        squares += packed_square(packed[r]);
    }
    bool is_plain = !outliers && !grower->count_bits;
    Sums total = is_plain ? make_sums(g, h) : make_sums(0, 0);
    for (size_t r = begin; !is_plain && r < end; r++)
        total = sums_add(total, root_sums(grower, page, output, (uint32_t)r, packed[r]));
    add_sums_atomically(&tree_nodes(grower, output)->total, total);
    __atomic_fetch_add(&tree->squares, squares, __ATOMIC_RELAXED);
}

void cpu_pack_gradients(const Grower *grower, const Page *page)
{
    for_each_tile((Tile){grower, page}, pack_tile);
}
