/* A model that a job continues or evaluates: its margins are where the rows start, and its trees come first. */
#pragma once

#include "boost/store.h"

/* Device memory for scoring blocks, a part at a time. */
typedef struct ScoringRoom {
    uint32_t *codes, code_rows;
    int64_t *sums; /* BLOCK_BYTES of them */
} ScoringRoom;

ScoringRoom scoring_room(Store *store, const Scorer *scorer);

typedef struct InitialModel {
    Store *store;
    const Model *model;
    Scorer scorer;
    const double *base;
    ScoringRoom room;
} InitialModel;

InitialModel *initial_model_open(Store *store, const Model *model);
void add_initial_margins(InitialModel *initial, const Grower *grower, const BlockHeader *block, Span rows,
                         const Page *page, uint32_t page_row);

/* Puts the earlier model's trees before the model's own. Both have the same feature columns, first and in order. */
void model_prepend(Model *model, Model *earlier);
