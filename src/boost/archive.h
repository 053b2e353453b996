/*
 * Grown trees wait on the device for a few rounds, so that the host need not wait for each one. Collecting them
 * turns them into the model's trees.
 */
#pragma once

#include "boost/store.h"

typedef struct Archive {
    Store *store;
    const Model *model;
    uint32_t capacity, rounds, fetched; /* rounds: that fit, that wait on the device, and on the host */
    TreeState *states, *host_states;
    GrowNode *nodes, *host_nodes;
    uint32_t *sets, *host_sets;
    ByteBuffer trees;
} Archive;

Archive archive_create(Store *store, const Model *model, const Grower *grower, uint32_t rounds);

/* Points the grower at room for one more round. The archive must not be full. */
void archive_next_round(Archive *archive, Grower *grower);

/* Copies the waiting rounds into host_states, host_nodes and host_sets. */
void archive_download(Archive *archive, const Grower *grower);

/*
 * Fetches the waiting rounds. They join `trees` at the next call, while the device is busy, or in archive_finish.
 */
void archive_collect(Archive *archive, const Grower *grower);

/* In `trees`, splits still name bins of the training cuts. */
void archive_finish(Archive *archive, const Grower *grower);
