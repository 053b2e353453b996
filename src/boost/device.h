/*
 * What the boosting loop asks of a device. src/cpu and cuda/ each fill in this table, and both must produce the
 * same bits. Pointers inside the structs are device pointers. Operations run in the order of one thread's calls,
 * and may return before they finish; uploads and results wait. Failures go through gbm_fail.
 */
#pragma once

#include "boost/binner.h"
#include "boost/network.h"
#include "boost/report.h"
#include "boost/steps/steps.h"
#include "model/shap.h"

typedef struct Device {
    bool is_host; /* then its memory is the job's, and it lacks the second group */

    const Network *network;
    void (*describe)(DeviceStatus *status);
    void (*copy)(void *memory, const void *from, size_t size);
    void (*clear)(void *memory, size_t size);
    void (*upload)(void *memory, const void *host, size_t size);
    /* For a few bytes that only this thread's later operations read. It does not wait for the earlier ones. */
    void (*post)(void *memory, const void *host, size_t size);
    void (*download)(void *host, const void *memory, size_t size);

    void (*enter)(void); /* each thread calls this first */
    bool (*is_started)(void);
    bool (*is_broken)(void);
    size_t (*free_memory)(void);
    void *(*allocate)(size_t size); /* NULL when full; this and the next two never fail */
    void (*release)(void *memory);
    /* As `score`, but gives each row's contributions. */
    void (*explain)(const Scorer *scorer, const Explainer *explainer, const BlockHeader *block, Span rows,
                    uint32_t *codes, uint32_t code_rows, int64_t *contributions);
    void (*trim)(void); /* gives released memory back to the system */

    void (*run_step)(Step step, const Work *work, size_t count);
    /* Stable, by key. It may swap the arrays with their spares. With no keys, it only sets scratch_size. */
    void (*sort)(Sorting *sorting, size_t count);
    /* Gives output_count sums of leaves per row. `codes` has room for a code per feature of `code_rows` rows. */
    void (*score)(const Scorer *scorer, const BlockHeader *block, Span rows, uint32_t *codes, uint32_t code_rows,
                  int64_t *sums);

    /* Adds row_entry_bound of the block's rows to *total. */
    void (*count_entries)(const Binner *binner, const BlockHeader *block, uint32_t rows, uint32_t *total);
    /* Bins rows of a block into a zeroed page, from page_row on. */
    void (*bin_rows)(const Binner *binner, const BlockHeader *block, Span rows, const Page *page,
                     uint32_t page_row);

    /* Takes the gradients and counts their magnitudes. For softmax, STEP_advance_softmax comes first. */
    void (*take_gradients)(const Grower *grower, const Page *page);
    void (*plant_trees)(const Grower *grower);
    /* Packs the gradients, sums them into the roots, and empties the lists. */
    void (*pack_gradients)(const Grower *grower, const Page *page);
    /* Moves rows to the level's nodes and lists those to be summed. */
    void (*route_rows)(const Grower *grower, const Page *page, Level level);
    void (*clear_histograms)(const Grower *grower, Level level);
    void (*add_histograms)(const Grower *grower, const Page *page, Level level);
    void (*split_nodes)(const Grower *grower, Level level);
    /* Moves rows to this last depth and sums each leaf precisely. No tree has more than node_bound nodes. */
    void (*sum_leaves)(const Grower *grower, const Page *page, uint32_t depth, uint32_t node_bound);
} Device;

#ifdef __cplusplus
extern "C" {
#endif

extern const Device CPU_DEVICE;

/* Ties this process to one GPU, without starting a context. Fails if there is no such GPU. */
const Device *cuda_open(int ordinal);

#ifdef __cplusplus
}
#endif
