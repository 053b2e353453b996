/*
 * The operations of CPU_DEVICE; boost/device.h says what each does.
 *
 * Hot loops make several loads before any store whose address depends on one. Where speculative store bypass is
 * off, as in many containers and virtual machines, each load waits for all earlier stores' addresses, at a fifth
 * the speed.
 */
#pragma once

#include "boost/device.h"
#include "boost/job.h"

#define MOST_TILE_ROWS 16384

/* The rows of one output that a thread takes at a time. */
typedef struct Tile {
    const Grower *grower;
    const Page *page;
    Level level;
    const void *argument;

    uint32_t output;
    Span rows;
    size_t thread;
} Tile;

/* Runs `work` on every tile, each with the first four fields of `shared`. A page is always tiled alike. */
void for_each_tile(Tile shared, void (*work)(const Tile *));

/* The tile's gradients as its tree sees them. They last until this thread's next call. */
const Gradient *tile_gradients(const Tile *tile);

static inline void add_sums_atomically(Sums *sums, Sums added)
{
    __atomic_fetch_add(&sums->g, added.g, __ATOMIC_RELAXED);
    __atomic_fetch_add(&sums->h, added.h, __ATOMIC_RELAXED);
}

extern const Network TCP_NETWORK;

void cpu_count_entries(const Binner *binner, const BlockHeader *block, uint32_t rows, uint32_t *total);
void cpu_bin_rows(const Binner *binner, const BlockHeader *block, Span rows, const Page *page, uint32_t page_row);
void cpu_take_gradients(const Grower *grower, const Page *page);
void cpu_plant_trees(const Grower *grower);
void cpu_pack_gradients(const Grower *grower, const Page *page);
void cpu_route_rows(const Grower *grower, const Page *page, Level level);
void cpu_clear_histograms(const Grower *grower, Level level);
void cpu_add_histograms(const Grower *grower, const Page *page, Level level);
void cpu_split_nodes(const Grower *grower, Level level);
void cpu_sum_leaves(const Grower *grower, const Page *page, uint32_t depth, uint32_t node_bound);
void cpu_run_step(Step step, const Work *work, size_t count);
void cpu_score(const Scorer *scorer, const BlockHeader *block, Span rows, uint32_t *codes, uint32_t code_rows,
               int64_t *sums);
