/* Moves rows down the trees: into each level's lists, and at last into the leaves' sums. */
#include "cpu/cpu.h"

/* Up to so many nodes, a tile totals its rows itself. With more, threads rarely meet at the same node. */
#define LOCAL_NODES 2048

/* Any split of a byte column, or a leaf, in a form that needs no branch. */
typedef struct Fork {
    const uint8_t *column; /* NULL for any other split */
    uint32_t first_child;
    uint32_t second[256 / 32]; /* a bit for each bin that goes to the second child */
} Fork;

static Fork make_fork(const Grower *grower, const Page *page, uint32_t output, uint32_t node)
{
    Route route = grower->routes[node_index(grower, output, node)];
    if (!route.first_child)
        return (Fork){page->columns, node};
    if (route.flags & ROUTE_BY_PLACE)
        return (Fork){NULL};
    Fork fork = {page->columns + route.source * page->pitch, route.first_child};
    for (uint32_t w = 0; w < GBM_COUNT(fork.second); w++) {
        int64_t left_bins = (int64_t)route.threshold + 1 - 32 * w;
        uint32_t right = route.flags & ROUTE_SET
                             ? (w < grower->set_words ? node_set(grower, output, route.threshold)[w] : 0)
                             : (uint32_t)(UINT64_MAX << GBM_CLAMP(left_bins, 0, 32));
        fork.second[w] = route.flags & ROUTE_RIGHT_FIRST ? ~right : right;
    }
    fork.second[0] = (fork.second[0] & ~1U) | (route_child(grower, output, route, 0) - route.first_child);
    return fork;
}

static uint32_t follow_route(const Grower *grower, const Page *page, uint32_t output, uint32_t node, uint32_t row)
{
    Route route = grower->routes[node_index(grower, output, node)];
    return route.first_child ? route_child(grower, output, route, route_bin(grower, page, route, row)) : node;
}

GBM_VECTORIZED static void step_down(const Tile *tile)
{
    const Grower *grower = tile->grower;
    const Page *page = tile->page;
    const TreeState *tree = &grower->trees[tile->output];
    const size_t begin = tile->rows.begin, end = tile->rows.end;
    uint32_t *restrict nodes = page->nodes + tile->output * page->pitch, depth = tile->level.depth;
    uint32_t count = tree->first_node[depth];
    if (depth == 1)
        memset(nodes + begin, 0, (end - begin) * sizeof *nodes);
    if (!tree->pairs[depth])
        return;
    if (count > LOCAL_NODES || count > (end - begin) / 8) {
        for (size_t r = begin; r < end; r++)
            nodes[r] = follow_route(grower, page, tile->output, nodes[r], (uint32_t)r);
        return;
    }
    static _Thread_local Fork thread_forks[LOCAL_NODES];
    Fork *restrict forks = thread_forks;
    for (uint32_t node = 0; node < count; node++)
        forks[node] = make_fork(grower, page, tile->output, node);
#pragma GCC unroll 4
    for (size_t r = begin; r < end; r++) {
        const Fork *fork = &forks[nodes[r]];
        nodes[r] = __builtin_expect(fork->column != NULL, 1)
                       ? fork->first_child + bitset_has(fork->second, fork->column[r])
                       : follow_route(grower, page, tile->output, nodes[r], (uint32_t)r);
    }
}

static uint32_t reserve_list(const Tile *tile, uint32_t node, uint32_t count)
{
    size_t tree = (size_t)tile->output * tile->grower->max_nodes;
    uint32_t before = __atomic_fetch_add(&tile->page->listed_counts[tree + node], count, __ATOMIC_RELAXED);
    return list_position(tile->page->list_spans[(tree + node) / 2], node, before, count);
}

static void route_tile(const Tile *tile)
{
    const Page *page = tile->page;
    const uint32_t *nodes = page->nodes + tile->output * page->pitch,
                   *packed = page->packed + tile->output * page->pitch;
    Listed *list = page->lists + tile->output * page->pitch;
    Span level = level_nodes(tile->grower, tile->output, tile->level);
    step_down(tile);
    if (level.begin == level.end)
        return;

    static _Thread_local uint32_t rows[MOST_TILE_ROWS];
    uint32_t count = 0, unlisted = listed_step(tile->level) - 1;
    for (uint32_t r = tile->rows.begin; r < tile->rows.end; r++) {
        rows[count] = r;
        count += (nodes[r] >= level.begin) & !(nodes[r] & unlisted) & (packed[r] != 0);
    }
    if (level.end - level.begin > LOCAL_NODES) {
        for (uint32_t i = 0; i < count; i++)
            list[reserve_list(tile, nodes[rows[i]], 1)] = (Listed){rows[i], packed[rows[i]]};
        return;
    }
    uint32_t next[LOCAL_NODES];
    memset(next, 0, (level.end - level.begin) * sizeof *next);
    for (uint32_t i = 0; i < count; i++)
        next[nodes[rows[i]] - level.begin]++;
    for (uint32_t n = 0; n < level.end - level.begin; n++)
        if (next[n])
            next[n] = reserve_list(tile, level.begin + n, next[n]);
    for (uint32_t i = 0; i < count; i++)
        list[next[nodes[rows[i]] - level.begin]++] = (Listed){rows[i], packed[rows[i]]};
}

void cpu_route_rows(const Grower *grower, const Page *page, Level level)
{
    for (uint32_t k = 0; k < grower->outputs; k++) {
        Span nodes = level_nodes(grower, k, level);
        memset(page->listed_counts + node_index(grower, k, nodes.begin), 0,
               (nodes.end - nodes.begin) * sizeof(uint32_t));
        for (uint32_t node = nodes.begin; node < nodes.end; node += 2)
            page->list_spans[node_index(grower, k, node) / 2] = parent_span(grower, page, k, node);
    }
    for_each_tile(grower, page, grower->outputs, level, route_tile);
}

GBM_VECTORIZED static void sum_tile(const Tile *tile)
{
    const Grower grower = *tile->grower;
    const Page page = *tile->page;
    const TreeState *tree = &grower.trees[tile->output];
    uint32_t *nodes = page.nodes + tile->output * page.pitch, count = tree_node_count(tree);
    const double g_scale = tree->g_scale.precise, h_scale = tree->h_scale.precise;
    GrowNode *leaves = tree_nodes(&grower, tile->output);
    step_down(tile);
    for (uint32_t r = tile->rows.begin; grower.owners && r < tile->rows.end; r++)
        nodes[r] = grower.owners[node_index(&grower, tile->output, nodes[r])];

    Sums sums[LOCAL_NODES];
    memset(sums, 0, (count > LOCAL_NODES ? 0 : count) * sizeof *sums);
    const Gradient *gradients = tile_gradients(tile);
    for (uint32_t r = tile->rows.begin; r < tile->rows.end; r++) {
        Sums own = widen_gradient(gradients[r - tile->rows.begin], g_scale, h_scale);
        if (count > LOCAL_NODES)
            add_sums_atomically(&leaves[nodes[r]].precise, own);
        else
            sums[nodes[r]] = sums_add(sums[nodes[r]], own);
    }
    for (uint32_t n = 0; count <= LOCAL_NODES && n < count; n++)
        if (sums[n].h)
            add_sums_atomically(&leaves[n].precise, sums[n]);
}

void cpu_sum_leaves(const Grower *grower, const Page *page, uint32_t depth, uint32_t node_bound)
{
    for_each_tile(grower, page, grower->outputs, (Level){.depth = depth}, sum_tile);
}
