#include <stdio.h>
#include <unistd.h>

#include "boost/sort.h"
#include "cpu/cpu.h"

#define LEAST_TILE_ROWS 2048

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
    tiling->work(&tile);
}

void for_each_tile(const Grower *grower, const Page *page, uint32_t outputs, Level level,
                   void (*work)(const Tile *))
{
    int threads = current_job()->threads;
    size_t share = round_up(divide_up((size_t)page->rows * outputs, (size_t)threads * 2), 64);
    uint32_t tile_rows = (uint32_t)GBM_CLAMP(share, LEAST_TILE_ROWS, MOST_TILE_ROWS);
    Tiling tiling = {{.grower = grower, .page = page, .level = level},
                     tile_rows,
                     (uint32_t)divide_up(page->rows, tile_rows),
                     work};
    parallel_for((size_t)page->rows * outputs > LEAST_TILE_ROWS ? threads : 1,
                 (size_t)tiling.tiles_per_output * outputs, run_tile, &tiling);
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
