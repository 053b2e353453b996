#include "boost/initial.h"

#define CODE_BYTES (2 * MIB)

ScoringRoom scoring_room(Store *store, const Scorer *scorer)
{
    size_t row_bytes = (scorer->coder.feature_count + 1) * sizeof(uint32_t);
    uint32_t rows = (uint32_t)GBM_CLAMP(CODE_BYTES / row_bytes / 32, 1, 1024) * 32;
    return (ScoringRoom){store_zeros(store, rows * row_bytes), rows, store_zeros(store, BLOCK_BYTES)};
}

InitialModel *initial_model_open(Store *store, const Model *model)
{
    InitialModel *initial = GBM_NEW(InitialModel, 1);
    Scorer scorer = scorer_build(model);
    *initial = (InitialModel){store, model, store_share_scorer(store, &scorer),
                              store_share(store, model->base, model->output_count * sizeof(double)),
                              scoring_room(store, &scorer)};
    return initial;
}

void add_initial_margins(InitialModel *initial, const Grower *grower, const BlockHeader *block, Span rows,
                         const Page *page, uint32_t page_row)
{
    const Device *device = initial->store->device;
    Work work = {.grower = *grower,
                 .page = *page,
                 .leaf_sums = initial->room.sums,
                 .base = initial->base,
                 .leaf_unit = initial->scorer.leaf_unit};
    uint32_t most = (uint32_t)(BLOCK_BYTES / sizeof(int64_t) / grower->outputs);
    for (uint32_t begin = rows.begin; begin < rows.end; begin += most) {
        Span part = {begin, GBM_MIN(begin + most, rows.end)};
        device->score(&initial->scorer, block, part, initial->room.codes, initial->room.code_rows,
                      initial->room.sums);
        work.first_row = page_row + begin - rows.begin;
        device->run_step(STEP_add_initial_model, &work, part.end - begin);
    }
}
