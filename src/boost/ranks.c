/* Everything is exchanged as a sum. For a broadcast, all but the sender add zeros. */
#include "boost/ranks.h"

#include <unistd.h>

#define RELAY_BYTES MIB
#define GRACE_SECONDS 2

void fail_network(const char *action, const char *reason)
{
    sleep(GRACE_SECONDS);
    gbm_fail(SQLSTATE_SYSTEM, "Check that the ranks can reach one another through gbm.network_interface.",
             "could not %s: %s", action, reason);
}

void ranks_join(Store *store, const Membership *membership, const Rendezvous *rendezvous)
{
    Ranks *ranks = GBM_NEW(Ranks, 1);
    *ranks = (Ranks){*membership, store->device, store_zeros(store, RELAY_BYTES), 0,
                     monotonic_seconds() + membership->timeout};
    current_job()->ranks = ranks;
    store->device->network->join(membership, rendezvous);
    ranks->deadline = 0;
}

void ranks_sum_all(const Summand *summands, size_t count)
{
    Ranks *ranks = current_job()->ranks;
    if (!ranks)
        return;
    for (size_t i = 0; i < count; i++)
        ranks->bytes += summands[i].count * sizeof(int64_t);
    ranks->deadline = monotonic_seconds() + ranks->membership.timeout;
    ranks->device->network->sum(summands, count);
    ranks->deadline = 0;
}

void ranks_sum(void *values, size_t size)
{
    ranks_sum_all(&(Summand){values, divide_up(size, sizeof(int64_t))}, 1);
}

static void sum_on_host(void *data, size_t size)
{
    const Ranks *ranks = current_job()->ranks;
    for (size_t at = 0; ranks && at < size; at += RELAY_BYTES) {
        size_t part = GBM_MIN(RELAY_BYTES, size - at);
        ranks->device->upload(ranks->relay, (char *)data + at, part);
        ranks_sum(ranks->relay, part);
        ranks->device->download((char *)data + at, ranks->relay, part);
    }
}

void ranks_broadcast(uint32_t sender, void *data, size_t size)
{
    if (own_rank() != sender && size)
        memset(data, 0, size);
    sum_on_host(data, size);
}

void ranks_broadcast_buffer(uint32_t sender, ByteBuffer *buffer)
{
    size_t size = buffer->size;
    ranks_broadcast(sender, &size, sizeof size);
    buffer_reserve(buffer, size);
    ranks_broadcast(sender, buffer->data, buffer->size = size);
}

static void gather(uint64_t own, uint64_t all[MAX_RANKS])
{
    all[own_rank()] = own;
    sum_on_host(all, rank_count() * sizeof *all);
}

uint64_t ranks_least(uint64_t own)
{
    uint64_t all[MAX_RANKS] = {};
    gather(own, all);
    for (uint32_t rank = 0; rank < rank_count(); rank++)
        own = GBM_MIN(own, all[rank]);
    return own;
}

uint64_t ranks_before(uint64_t own)
{
    uint64_t all[MAX_RANKS] = {}, sum = 0;
    gather(own, all);
    for (uint32_t rank = 0; rank < own_rank(); rank++)
        sum += all[rank];
    return sum;
}

void ranks_share_log(Store *store, const Log *log, void (*take)(void *argument, ByteBuffer *chunk), void *argument)
{
    ByteBuffer chunk = {}, scratch = {};
    for (uint32_t sender = 0; sender < rank_count(); sender++) {
        size_t count = log_chunk_count(log);
        ranks_broadcast(sender, &count, sizeof count);
        for (size_t i = 0, size; i < count; i++) {
            chunk.size = 0;
            if (sender == own_rank()) {
                const char *data = log_read(store, log, i, &scratch, &size);
                buffer_append(&chunk, data, size);
            }
            ranks_broadcast_buffer(sender, &chunk);
            take(argument, &chunk);
        }
    }
    buffer_release(&chunk);
    buffer_release(&scratch);
}
