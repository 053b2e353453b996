#include "pg/scoring/block_scoring.h"

#include "access/parallel.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"

/* A CPU takes this long for a step, and a job on a GPU this long to begin and end. */
#define STEP_SECONDS 0.55e-9
#define GPU_JOB_SECONDS 0.02

/* Explaining visits every node, at so many steps' cost; a step costs this share of cpu_operator_cost. */
#define STEPS_PER_EXPLAINED_NODE 8
#define STEP_COST 0.2

/* A merge of partitions scans them all at once, and each scan on a GPU holds two links and a copy of the model. */
#define MOST_AUTOMATIC_LINKS 32

double work_per_row(const LoadedModel *loaded, bool explains)
{
    return explains ? (double)loaded->scorer.node_count * STEPS_PER_EXPLAINED_NODE : scorer_steps(&loaded->scorer);
}

double row_cost(const LoadedModel *loaded, bool explains)
{
    return (loaded->model->feature_count + work_per_row(loaded, explains) * STEP_COST) * cpu_operator_cost;
}

static GpuWish wish_for(double work)
{
    if (gbm_device.kind == DEVICE_AUTO && engine_link_count >= MOST_AUTOMATIC_LINKS)
        return WISH_NO_GPU;
    return wish_for_gpu(gbm_device.kind, work * STEP_SECONDS - GPU_JOB_SECONDS);
}

bool wants_gpu(double work)
{
    return wish_for(work) != WISH_NO_GPU;
}

ScoringJobs start_gpu_scoring(const bytea *sealed, bool explains, double work, bool for_all_processes)
{
    ScoringJobs jobs = {};
    GpuWish wish = wish_for(work);
    if (wish == WISH_NO_GPU)
        return jobs;
    DeviceChoice devices = resolve_devices(gbm_device);
    JobSettings settings = job_settings(0);
    ByteBuffer model = {.data = VARDATA_ANY(sealed), .size = VARSIZE_ANY_EXHDR(sealed)};
    EngineLink *links[MAX_LOCAL_RANKS];
    int count = for_all_processes ? devices.count : 1;
    for (int i = 0; i < count; i++)
        links[i] = engine_request(
            (Hello){.request = explains ? REQUEST_EXPLAIN : REQUEST_SCORE,
                    .gpu = devices.gpus[for_all_processes ? i : (ParallelWorkerNumber + 1) % devices.count],
                    .needs_context = wish == WISH_STARTED_GPU},
            &settings, &model, -1, 0);
    for (Started started; jobs.count < count && engine_await_start(links[jobs.count], devices.kind, &started);)
        jobs.tickets[jobs.count++] = started.ticket;
    return jobs;
}

Stream open_scoring_stream(const ScoringJobs *jobs)
{
    return stream_open(jobs->tickets[(ParallelWorkerNumber + 1) % jobs->count], 0);
}

size_t sums_per_row(const LoadedModel *loaded, bool explains)
{
    return (size_t)loaded->scorer.output_count * (explains ? loaded->scorer.coder.feature_count : 1);
}

size_t contributions_per_output(const Model *model)
{
    size_t offsets = (model_find_role(model, ROLE_OFFSET) >= 0) + (model_find_role(model, ROLE_EXPOSURE) >= 0);
    return model->feature_count + offsets;
}

size_t values_per_row(const Model *model, bool explains)
{
    return model->output_count * (explains ? contributions_per_output(model) : 1);
}

uint32 most_block_rows(const LoadedModel *loaded, bool explains)
{
    size_t most = BLOCK_BYTES / sizeof(int64), sums = sums_per_row(loaded, explains);
    if (sums > most)
        ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
                errmsg("a row has %zu contributions, and a batch takes %zu", sums, most),
                errhint("Use gbm_explain."));
    return (uint32)Max(most / Max(values_per_row(loaded->model, explains), 1), 1);
}

const Explainer *model_explainer(LoadedModel *loaded)
{
    if (!loaded->explainer.passes) {
        MemoryContext caller = MemoryContextSwitchTo(loaded->context);
        loaded->explainer = explainer_build(loaded->model, &loaded->scorer);
        MemoryContextSwitchTo(caller);
    }
    return &loaded->explainer;
}

const double *model_shap_bases(LoadedModel *loaded)
{
    if (!loaded->shap_bases) {
        MemoryContext caller = MemoryContextSwitchTo(loaded->context);
        loaded->shap_bases = shap_bases(loaded->model, &loaded->scorer);
        MemoryContextSwitchTo(caller);
    }
    return loaded->shap_bases;
}

int64 *sum_block(LoadedModel *loaded, const BlockHeader *block, bool explains)
{
    if (!explains && !loaded->batch_scorer) {
        MemoryContext caller = MemoryContextSwitchTo(loaded->context);
        loaded->batch_scorer = batch_scorer_create(&loaded->scorer);
        MemoryContextSwitchTo(caller);
    }
    size_t per_row = sums_per_row(loaded, explains);
    int64 *sums = GBM_NEW(int64, block->rows * per_row);
    for (uint32 begin = 0, step = explains ? CODER_BATCH : SWEEP_ROWS; begin < block->rows; begin += step) {
        Span rows = {begin, Min(begin + step, block->rows)};
        CHECK_FOR_INTERRUPTS();
        if (explains) {
            scorer_code_rows(&loaded->scorer.coder, block, rows, loaded->codes);
            shap_rows(&loaded->scorer, model_explainer(loaded), loaded->codes, CODER_BATCH, rows.end - begin,
                      sums + begin, block->rows);
        } else {
            batch_scorer_sum(loaded->batch_scorer, block, rows, sums + begin * per_row);
        }
    }
    return sums;
}

void spread_contributions(const LoadedModel *loaded, const int64 *sums, size_t spacing, MarginOffsets offsets,
                          double *values)
{
    const Model *model = loaded->model;
    const Scorer *scorer = &loaded->scorer;
    for (uint32 k = 0; k < model->output_count; k++) {
        memset(values, 0, model->feature_count * sizeof *values);
        for (uint32 f = 0; f < scorer->coder.feature_count; f++, sums += spacing) {
            const Feature *feature = &model->features[scorer->model_features[f]];
            double value = (double)*sums * (scorer->leaf_unit * SHAP_UNITS);
            for (int i = 0; i < 2; i++)
                values[feature->derivation ? feature->sources[i] : scorer->model_features[f]] += value / 2;
        }
        values += model->feature_count;
        if (model_find_role(model, ROLE_OFFSET) >= 0)
            *values++ = offsets.offset;
        if (model_find_role(model, ROLE_EXPOSURE) >= 0)
            *values++ = margin_offset(0, offsets.exposure);
    }
}
