#include <stdio.h>
#include <unistd.h>

#include "boost/sort.h"
#include "cpu/cpu.h"

typedef struct Tiling {
    Tile tile;
    uint32_t tile_rows, tiles_per_output;
    void (*work)(const Tile *);
} Tiling;

static void run_tile(void *argument, size_t task, int thread)
{
    const Tiling *tiling = argument;
    Tile tile = tiling->tile;
    tile.output = (uint32_t)(task / tiling->tiles_per_output);
    tile.rows.begin = (uint32_t)(task % tiling->tiles_per_output) * tiling->tile_rows;
    tile.rows.end = GBM_MIN(tile.rows.begin + tiling->tile_rows, tile.page->rows);
    tile.thread = (size_t)thread;
    tiling->work(&tile);
}

void for_each_tile(Tile shared, void (*work)(const Tile *))
{
    int threads = current_job()->threads;
    size_t rows = shared.page->rows, outputs = shared.grower->outputs;
    size_t share = round_up(divide_up(rows * outputs, (size_t)threads * 2), STINT_ROWS);
    uint32_t tile_rows = (uint32_t)GBM_CLAMP(share, STINT_ROWS, MOST_TILE_ROWS);
    Tiling tiling = {shared, tile_rows, (uint32_t)divide_up(rows, tile_rows), work};
    parallel_for(rows * outputs > STINT_ROWS ? threads : 1, tiling.tiles_per_output * outputs, run_tile, &tiling);
}

static void describe(DeviceStatus *status)
{
    *status = (DeviceStatus){"CPU", sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE), -1, 0};
    FILE *file = fopen("/proc/cpuinfo", "re");
    if (!file)
        return;
    char line[256];
    while (fgets(line, sizeof line, file) && sscanf(line, "model name : %127[^\n]", status->name) != 1)
        continue;
    fclose(file);
}

static void clear(void *memory, size_t size)
{
    memset(memory, 0, size);
}

static void copy(void *to, const void *from, size_t size)
{
    memcpy(to, from, size);
}

static void sort(Sorting *sorting, size_t count)
{
    if (sorting->keys)
        sort_on_host(sorting, count);
}

const Device CPU_DEVICE = {
    .is_host = true,
    .network = &TCP_NETWORK,
    .describe = describe,
    .copy = copy,
    .clear = clear,
    .upload = copy,
    .post = copy,
    .download = copy,
    .run_step = cpu_run_step,
    .sort = sort,
    .score = cpu_score,
    .count_entries = cpu_count_entries,
    .bin_rows = cpu_bin_rows,
    .take_gradients = cpu_take_gradients,
    .plant_trees = cpu_plant_trees,
    .pack_gradients = cpu_pack_gradients,
    .route_rows = cpu_route_rows,
    .clear_histograms = cpu_clear_histograms,
    .add_histograms = cpu_add_histograms,
    .split_nodes = cpu_split_nodes,
    .sum_leaves = cpu_sum_leaves,
};
