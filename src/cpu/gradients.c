#include "cpu/cpu.h"

static void advance_softmax_tile(const Tile *tile)
{
    for (uint32_t r = tile->rows.begin; r < tile->rows.end; r++)
        advance_softmax_row(tile->grower, tile->page, r);
}

/* Inlined once per objective, and with copies that no store can alias, so that the loops vectorize. */
GBM_INLINE void derive_rows(const Tile *tile, uint32_t objective)
{
    const Grower grower = *tile->grower;
    const Page page = *tile->page;
    const uint32_t output = tile->output;
    const size_t begin = tile->rows.begin, end = tile->rows.end;
    Gradient *gradients = page.gradients + output * page.pitch;
    if (page.weights) {
#pragma omp simd
        for (size_t r = begin; r < end; r++)
            gradients[r] = row_gradient(&grower, &page, objective, output, r, page.weights[r]);
    } else {
#pragma omp simd
        for (size_t r = begin; r < end; r++)
            gradients[r] = row_gradient(&grower, &page, objective, output, r, 1);
    }
}

static void count_magnitudes(const Tile *tile)
{
    /* Neighbouring rows tend to share a magnitude; separate counters keep them from waiting on each other. */
    enum { WAYS = 4 };
    Magnitudes counts[WAYS] = {0}, *all = &tile->grower->magnitudes[tile->output];
    const Gradient *gradients = tile->page->gradients + tile->output * tile->page->pitch;
    for (uint32_t r = tile->rows.begin; r < tile->rows.end; r++) {
        counts[r % WAYS].g[magnitude_of(gradients[r].g)]++;
        counts[r % WAYS].h[magnitude_of(gradients[r].h)]++;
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
    uint32_t objective = tile->grower->objective;
    if (objective != OBJECTIVE_SOFTMAX)
        for (uint32_t r = tile->rows.begin; r < tile->rows.end; r++)
            add_leaf_value(tile->grower, tile->page, tile->output, r);
    if (objective == OBJECTIVE_SQUARED)
        derive_rows(tile, OBJECTIVE_SQUARED);
    else if (objective == OBJECTIVE_LOGISTIC)
        derive_rows(tile, OBJECTIVE_LOGISTIC);
    else
        derive_rows(tile, OBJECTIVE_SOFTMAX);
    count_magnitudes(tile);
}

void cpu_take_gradients(const Grower *grower, const Page *page)
{
    if (grower->objective == OBJECTIVE_SOFTMAX)
        for_each_tile(grower, page, 1, (Level){0}, advance_softmax_tile);
    for_each_tile(grower, page, grower->outputs, (Level){0}, derive_tile);
}

void cpu_plant_trees(const Grower *grower)
{
    for (uint32_t k = 0; k < grower->outputs; k++) {
        Magnitudes *magnitudes = &grower->magnitudes[k];
        plant_tree(grower, k, choose_scale(magnitudes->g, 1, MAGNITUDES - 1, GRADIENT_BITS, grower->protect_median),
                   choose_scale(magnitudes->h, 1, MAGNITUDES - 1, HESSIAN_BITS, grower->protect_median));
        memset(magnitudes, 0, sizeof *magnitudes);
    }
}

GBM_VECTORIZED static void pack_tile(const Tile *tile)
{
    const Grower *grower = tile->grower;
    const Page *page = tile->page;
    TreeState *tree = &grower->trees[tile->output];
    const Gradient *gradients = page->gradients + tile->output * page->pitch;
    const uint32_t *hashes = page->hashes, salt = grower->round_salt, output = tile->output;
    uint32_t *packed = page->packed + output * page->pitch;
    const float g_scale = tree->g_scale.coarse, h_scale = tree->h_scale.coarse;
    const size_t begin = tile->rows.begin, end = tile->rows.end;
#pragma omp simd
    for (size_t r = begin; r < end; r++)
        packed[r] = pack_gradient(gradients[r], g_scale, h_scale, rounding_noise(hashes[r], salt, output));

    Sums total = {0, 0};
    uint64_t squares = 0;
    for (size_t r = begin; r < end; r++) {
        total = sums_add(total, row_sums(grower, page, output, (uint32_t)r, packed[r]));
        squares += packed_square(packed[r]);
    }
    add_sums_atomically(&tree_nodes(grower, output)->total, total);
    __atomic_fetch_add(&tree->squares, squares, __ATOMIC_RELAXED);
}

void cpu_pack_gradients(const Grower *grower, const Page *page)
{
    for_each_tile(grower, page, grower->outputs, (Level){0}, pack_tile);
}
