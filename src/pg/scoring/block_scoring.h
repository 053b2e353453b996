/* What every batched path shares: its cost, its choice of device, and a block's sums on the CPU. */
#pragma once

#include "pg/client/stream.h"
#include "pg/scoring/model_cache.h"

/* In steps down a tree, and in the planner's units. */
double work_per_row(const LoadedModel *loaded, bool explains);
double row_cost(const LoadedModel *loaded, bool explains);

/* Whether gbm.device sends this much work, for each process, to a GPU if there is one. */
bool wants_gpu(double work);

/* A job on each GPU, or none if the work is for the CPU. The scanning processes take the GPUs in turn. */
typedef struct ScoringJobs {
    int count;
    Ticket tickets[MAX_LOCAL_RANKS];
} ScoringJobs;

ScoringJobs start_gpu_scoring(const bytea *sealed, bool explains, double work, bool for_all_processes);
Stream open_scoring_stream(const ScoringJobs *jobs);

/*
 * A device gives each row so many integers: the outputs' sums of leaves, which lie together, or the used features'
 * contributions, which lie as many apart as the block has rows.
 */
size_t sums_per_row(const LoadedModel *loaded, bool explains);
uint32 most_block_rows(const LoadedModel *loaded, bool explains);
int64 *sum_block(LoadedModel *loaded, const BlockHeader *block, bool explains);

/* The user gets so many: the outputs, or for each output every feature's contribution and then any offset's. */
size_t values_per_row(const Model *model, bool explains);
size_t contributions_per_output(const Model *model);
void spread_contributions(const LoadedModel *loaded, const int64 *sums, size_t spacing, MarginOffsets offsets,
                          double *values);

const Explainer *model_explainer(LoadedModel *loaded);
const double *model_shap_bases(LoadedModel *loaded);
