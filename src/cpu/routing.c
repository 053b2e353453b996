/*
 * Moves rows down the trees: into each level's lists, and at last into the leaves' sums.
 *
 * While a tree grows, a tile's part of page->nodes holds its rows' numbers instead, sorted by node. So a split is a
 * tight loop over one column, and rows in a leaf cost nothing more.
 */
#include "cpu/cpu.h"

/* Up to so many nodes, each thread totals the leaves for itself. With more, threads rarely meet at the same one. */
#define LOCAL_NODES 2048

typedef struct LeafTotals {
    uint32_t node_bound;
    Sums *sums; /* per thread, output and node; or NULL */
} LeafTotals;

typedef uint16_t __attribute__((may_alias)) TileRow;

static TileRow *tile_order(const Tile *tile)
{
    return (TileRow *)(tile->page->nodes + tile->output * tile->page->pitch + tile->rows.begin);
}

static Stint *tile_stints(const Tile *tile)
{
    const Page *page = tile->page;
    size_t unit = tile->output * divide_up(page->rows, STINT_ROWS) + tile->rows.begin / STINT_ROWS;
    return page->stints + unit * page->stint_room;
}

typedef enum Test { TEST_RANGE, TEST_SET, TEST_ANY } Test;

typedef uint8_t EightRows __attribute__((vector_size(8 * sizeof(TileRow)), aligned(1), may_alias));

GBM_INLINE EightRows shuffle_bytes(EightRows bytes, EightRows order)
{
#ifdef __clang__ /* it has no such builtin, and finds the instruction by itself */
    EightRows shuffled;
    for (unsigned i = 0; i < sizeof shuffled; i++)
        shuffled[i] = bytes[order[i] % sizeof shuffled];
    return shuffled;
#else
    return __builtin_shuffle(bytes, order);
#endif
}

/* For each mask of eight rows, the shuffle that brings those with a set bit to the front. */
static EightRows pickers[256];

__attribute__((constructor)) static void make_pickers(void)
{
    for (unsigned mask = 0; mask < 256; mask++)
        for (unsigned byte = 0, end = 0; byte < sizeof(EightRows); byte++)
            if (mask >> byte / 2 & 1)
                pickers[mask][end++] = (uint8_t)byte;
}

static const uint8_t *tile_column(const Tile *tile, Route route)
{
    return tile->page->columns + (route.flags & ROUTE_BY_PLACE ? 0 : route.source) * tile->page->pitch +
           tile->rows.begin;
}

/*
 * Puts the first child's rows first, and returns how many they are. `test` is a constant. The rows are spread over
 * the tile, so they also serve to fetch the column that is needed next.
 */
GBM_INLINE uint32_t partition(const Tile *tile, Route route, Test test, TileRow *rows, size_t count,
                              const uint8_t *next_column)
{
    const Grower *grower = tile->grower;
    const uint8_t *column = tile_column(tile, route);
    const uint32_t *packed = tile->page->packed + tile->output * tile->page->pitch + tile->rows.begin;
    const uint32_t *set = test == TEST_SET ? node_set(grower, tile->output, route.threshold) : NULL;
    /* The bins that go left are a range, and so are the others if numbers wrap around. */
    const uint32_t flips = (route.flags & ROUTE_RIGHT_FIRST) != 0, left = route.flags & ROUTE_MISSING_RIGHT,
                   right = GBM_MIN(route.threshold, 255) + 1, from = flips ? left : right,
                   width = (flips ? right : left) - from;
    TileRow seconds[MOST_TILE_ROWS];
    size_t second_count = 0;
    for (size_t first = 0; first < count; first += 64) {
        const size_t size = GBM_MIN(count - first, 64);
        uint64_t goes_second = 0;
#pragma GCC unroll 4
        for (size_t i = size; i-- > 0;) {
            size_t row = rows[first + i];
            __builtin_prefetch(next_column + row);
            __builtin_prefetch(packed + row);
            goes_second +=
                goes_second +
                (test == TEST_RANGE ? column[row] - from < width
                 : test == TEST_SET
                     ? bitset_has(set, column[row]) ^ flips
                     : route_child(grower, tile->output, route,
                                   route_bin(grower, tile->page, route, tile->rows.begin + (uint32_t)row)) -
                           route.first_child);
        }
        size_t i = first;
        for (; i + 8 <= first + size; i += 8, goes_second >>= 8) {
            const EightRows eight = *(EightRows *)(rows + i), keep = pickers[~goes_second & 0xff],
                            move = pickers[goes_second & 0xff];
            *(EightRows *)(rows + i - second_count) = shuffle_bytes(eight, keep);
            *(EightRows *)(seconds + second_count) = shuffle_bytes(eight, move);
            second_count += (size_t)__builtin_popcount(goes_second & 0xff);
        }
        for (; i < first + size; i++, goes_second >>= 1) {
            rows[i - second_count] = seconds[second_count] = rows[i];
            second_count += goes_second & 1;
        }
    }
    memcpy(rows + count - second_count, seconds, second_count * sizeof *rows);
    return (uint32_t)(count - second_count);
}

GBM_INLINE void start_at_root(const Tile *tile)
{
    TileRow *order = tile_order(tile);
    uint32_t count = tile->rows.end - tile->rows.begin;
    for (uint32_t i = 0; i < count; i++)
        order[i] = (TileRow)i;
    *tile_stints(tile) = (Stint){0, count};
}

GBM_VECTORIZED static void step_down(const Tile *tile)
{
    const Route *routes = tile->grower->routes + node_index(tile->grower, tile->output, 0);
    const uint32_t count = tile->rows.end - tile->rows.begin;
    if (tile->level.depth == 1)
        start_at_root(tile);
    TileRow *order = tile_order(tile);
    static thread_local Stint thread_stints[MOST_TILE_ROWS];
    Stint *stints = thread_stints, *next = stints;
    uint32_t begin = 0;
    for (const Stint *stint = tile_stints(tile); begin < count; begin = stint++->end) {
        const Route route = routes[stint->node];
        if (!route.first_child) {
            *next++ = *stint;
            continue;
        }
        uint32_t size = stint->end - begin;
        const uint8_t *next_column = tile_column(tile, routes[stint[stint->end < count].node]);
        uint32_t firsts =
            route.flags & ROUTE_BY_PLACE ? partition(tile, route, TEST_ANY, order + begin, size, next_column)
            : route.flags & ROUTE_SET    ? partition(tile, route, TEST_SET, order + begin, size, next_column)
                                         : partition(tile, route, TEST_RANGE, order + begin, size, next_column);
        if (firsts)
            *next++ = (Stint){route.first_child, begin + firsts};
        if (firsts < size)
            *next++ = (Stint){route.first_child + 1, stint->end};
    }
    memcpy(tile_stints(tile), stints, (size_t)(next - stints) * sizeof *stints);
}

static uint32_t drop_absent(Listed *listed, uint32_t count)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < count; i++) {
        const Listed own = listed[i];
        listed[kept] = own;
        kept += own.packed != 0;
    }
    return kept;
}

/* All room is claimed in one go, while this thread has the counters' cache lines. */
static void route_tile(const Tile *tile)
{
    const Page *page = tile->page;
    const uint32_t first = tile->rows.begin, *packed = page->packed + tile->output * page->pitch;
    const uint32_t first_node = level_nodes(tile->grower, tile->output, tile->level).begin,
                   unlisted = listed_step(tile->level) - 1;
    const TileRow *order = tile_order(tile);
    step_down(tile);
    if (!tile->grower->trees[tile->output].pairs[tile->level.depth])
        return;

    Listed listed[MOST_TILE_ROWS];
    struct {
        uint32_t node, count, position;
    } parts[MOST_TILE_ROWS], *end = parts, *part;
    uint32_t begin = 0, count = 0;
    for (const Stint *stint = tile_stints(tile); first + begin < tile->rows.end; begin = stint++->end) {
        if (stint->node < first_node || stint->node & unlisted)
            continue;
        uint32_t before = count;
        bool has_absent = false;
        for (uint32_t i = begin, last = stint->end; i < last; i++) {
            listed[count++] = (Listed){first + order[i], packed[first + order[i]]};
            has_absent |= packed[first + order[i]] == 0;
        }
        if (has_absent)
            count = before + drop_absent(listed + before, count - before);
        end->node = stint->node;
        end++->count = count - before;
    }
    for (part = parts; part < end; part++) {
        size_t at = node_index(tile->grower, tile->output, part->node);
        uint32_t before = __atomic_fetch_add(&page->listed_counts[at], part->count, __ATOMIC_RELAXED);
        part->position = list_position(page->list_spans[at / 2], part->node, before, part->count);
    }
    for (part = parts, count = 0; part < end; count += part++->count)
        memcpy(page->lists + tile->output * page->pitch + part->position, listed + count,
               part->count * sizeof *listed);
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
    for_each_tile((Tile){grower, page, level}, route_tile);
}

static void sum_tile(const Tile *tile)
{
    const Grower *grower = tile->grower;
    const TreeState *tree = &grower->trees[tile->output];
    const double g_scale = tree->g_scale.precise, h_scale = tree->h_scale.precise;
    const uint32_t count = tile->rows.end - tile->rows.begin;
    step_down(tile);
    TileRow order[MOST_TILE_ROWS];
    uint32_t *nodes = (uint32_t *)tile_order(tile), i = 0;
    memcpy(order, nodes, count * sizeof *order);
    const Gradient *gradients = tile_gradients(tile);
    const LeafTotals *totals = tile->argument;
    Sums *own =
        totals->sums ? totals->sums + (tile->thread * grower->outputs + tile->output) * totals->node_bound : NULL;
    for (const Stint *stint = tile_stints(tile); i < count; stint++) {
        uint32_t leaf =
            grower->owners ? grower->owners[node_index(grower, tile->output, stint->node)] : stint->node;
        Sums sums = {0, 0};
        for (uint32_t end = stint->end; i < end; i++) {
            nodes[order[i]] = leaf;
            sums = sums_add(sums, widen_gradient(gradients[order[i]], g_scale, h_scale));
        }
        if (own)
            own[leaf] = sums_add(own[leaf], sums);
        else
            add_sums_atomically(&tree_nodes(grower, tile->output)[leaf].precise, sums);
    }
}

void cpu_sum_leaves(const Grower *grower, const Page *page, uint32_t depth, uint32_t node_bound)
{
    size_t nodes = (size_t)grower->outputs * node_bound, count = nodes * (size_t)current_job()->threads;
    LeafTotals totals = {node_bound,
                         nodes <= LOCAL_NODES && page->rows > MOST_TILE_ROWS ? GBM_NEW(Sums, count) : NULL};
    for_each_tile((Tile){grower, page, {.depth = depth}, &totals}, sum_tile);
    if (!totals.sums)
        return;
    for (size_t i = 0; i < count; i++) {
        Sums *precise = &tree_nodes(grower, (uint32_t)(i % nodes / node_bound))[i % node_bound].precise;
        *precise = sums_add(*precise, totals.sums[i]);
    }
    gbm_free(totals.sums);
}
