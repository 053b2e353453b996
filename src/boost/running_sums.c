#include "boost/booster.h"

static void sum_chunks(const Device *device, Work work, Pair *pairs, size_t count)
{
    size_t chunks = divide_up(count, SUM_CHUNK);
    work.pairs = pairs;
    work.count = (uint32_t)count;
    device->run_step(STEP_sum_chunk, &work, chunks);
    if (chunks <= 1)
        return;
    Work above = work;
    above.partial_sums += chunks;
    sum_chunks(device, above, work.partial_sums, chunks);
    device->run_step(STEP_add_earlier_chunks, &work, count);
}

void running_sums(Booster *booster, Pair *pairs, size_t count)
{
    sum_chunks(booster->device, booster->work, pairs, count);
}
