/*
 * A job may be one of several ranks, each with part of the rows. All run the same steps on the same sums, and so
 * make the same model. Every rank must make these calls in the same order; in a job of one they do nothing.
 */
#pragma once

#include "boost/log.h"

typedef struct Ranks {
    Membership membership;
    const Device *device;
    char *relay; /* on the device, for what the host exchanges */
    uint64_t bytes;
    _Atomic double deadline; /* while it waits for the others; else 0 */
} Ranks;

void ranks_join(Store *store, const Membership *membership, const Rendezvous *rendezvous);

static inline uint32_t rank_count(void)
{
    return current_job()->ranks ? current_job()->ranks->membership.ranks : 1;
}

static inline uint32_t own_rank(void)
{
    return current_job()->ranks ? current_job()->ranks->membership.rank : 0;
}

/* Of device memory. Pairs of 32-bit numbers may be summed too, if their sums fit. */
void ranks_sum_all(const Summand *summands, size_t count);
void ranks_sum(void *values, size_t size);

/* The rest are of host memory. */
void ranks_broadcast(uint32_t sender, void *data, size_t size);
void ranks_broadcast_buffer(uint32_t sender, ByteBuffer *buffer);
uint64_t ranks_least(uint64_t own);
uint64_t ranks_before(uint64_t own); /* the sum over the lower ranks */

/* Gives `take` every rank's chunks, in the order of the ranks. It may change them. */
void ranks_share_log(Store *store, const Log *log, void (*take)(void *argument, ByteBuffer *chunk), void *argument);
