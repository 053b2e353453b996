/*
 * Only hashes are held in memory, in shards that streams can fill at the same time. A row goes to a log when it is
 * first seen, and those that a later bound excludes are skipped when the log is read.
 */
#include "boost/sample.h"

#include "boost/ranks.h"

#define SHARDS 16

/* A row costs more the wider it is, so the sample holds 65,536 to 131,072 narrow rows, or an eighth of that. */
#define NARROW_ROW_COST 32
#define WIDE_ROW_COST 256
#define SHARD_BUDGET (131072 / SHARDS * NARROW_ROW_COST)

typedef struct Sampled {
    uint64_t hash;
    uint32_t copies, cost; /* no copies: a free slot */
} Sampled;

typedef struct Shard {
    pthread_mutex_t lock;
    _Atomic uint64_t bound;
    Sampled *members;
    size_t capacity, count, cost;
} Shard;

struct Sample {
    Store *store;
    Shard shards[SHARDS];
    Log rows;
    uint64_t bound;
    uint32_t **copies; /* per chunk and row of the log; 0 for a row that is out */
};

Sample *sample_create(Store *store)
{
    Sample *sample = GBM_NEW(Sample, 1);
    sample->store = store;
    for (int s = 0; s < SHARDS; s++)
        sample->shards[s].bound = UINT64_MAX;
    return sample;
}

static Sampled *find_member(const Shard *shard, uint64_t hash)
{
    size_t slot = hash / SHARDS & (shard->capacity - 1);
    while (shard->members[slot].copies && shard->members[slot].hash != hash)
        slot = (slot + 1) & (shard->capacity - 1);
    return &shard->members[slot];
}

static void grow_shard(Shard *shard)
{
    Sampled *old = shard->members;
    size_t old_capacity = shard->capacity;
    shard->capacity = GBM_MAX(old_capacity * 8, 256);
    shard->members = GBM_NEW(Sampled, shard->capacity);
    for (size_t slot = 0; slot < old_capacity; slot++)
        if (old[slot].copies)
            *find_member(shard, old[slot].hash) = old[slot];
    if (old)
        gbm_free(old);
}

/*
 * In place, since fresh memory would cost page faults under the lock. It starts at a gap, where no search goes on.
 */
static void halve_bound(Shard *shard)
{
    size_t gap = 0;
    while (shard->members[gap].copies)
        gap++;
    shard->bound = shard->bound / 2;
    for (size_t i = 1; i < shard->capacity; i++) {
        Sampled *slot = &shard->members[(gap + i) & (shard->capacity - 1)], member = *slot;
        slot->copies = 0;
        if (member.copies && member.hash <= shard->bound) {
            *find_member(shard, member.hash) = member;
        } else if (member.copies) {
            shard->count--;
            shard->cost -= member.cost;
        }
    }
}

/* Counts what is present, since a block's layout depends on which rows came before. */
static uint32_t row_cost(const RawRow *row, uint32_t stride, bool has_span)
{
    uint32_t words = row->entry_count * 4;
    for (uint32_t w = has_span ? ROW_SPAN_WORD + 2 : ROW_SPAN_WORD; w < stride; w++)
        words += row->words[w] != 0;
    return GBM_CLAMP(words / 4, NARROW_ROW_COST, WIDE_ROW_COST);
}

/* Returns the member if it is new, for the caller to charge. */
static Sampled *add_copies(Shard *shard, uint64_t hash, uint32_t copies)
{
    if (shard->count * 4 >= shard->capacity * 3)
        grow_shard(shard);
    Sampled *member = hash <= shard->bound ? find_member(shard, hash) : NULL;
    if (!member || (member->copies += copies) > copies)
        return NULL;
    member->hash = hash;
    return member;
}

static void charge(Shard *shard, Sampled *member, uint32_t cost)
{
    shard->count++;
    shard->cost += member->cost = cost;
    while (shard->cost > SHARD_BUDGET)
        halve_bound(shard);
}

typedef struct Offer {
    Shard *shard;
    const BlockHeader *block;
    uint32_t *rows; /* those not taken are set to UINT32_MAX */
    uint32_t count;
} Offer;

static void take_offer(void *argument)
{
    const Offer *offer = argument;
    Shard *shard = offer->shard;
    for (uint32_t i = 0; i < offer->count; i++) {
        RawRow row = block_row(offer->block, offer->rows[i]);
        Sampled *member = add_copies(shard, row_hash(&row), 1);
        if (member)
            charge(shard, member, row_cost(&row, offer->block->stride, row.entry_count > 0));
        else
            offer->rows[i] = UINT32_MAX;
    }
}

void sample_add_block(Sample *sample, SampleFeed *feed, const BlockHeader *block)
{
    buffer_reserve(&feed->passing, (size_t)block->rows * 2 * sizeof(uint32_t));
    uint32_t *passing = BUFFER_ITEMS(&feed->passing, uint32_t), *by_shard = passing + block->rows, count = 0;
    uint64_t bounds[SHARDS];
    Offer offers[SHARDS];
    for (int s = 0; s < SHARDS; s++) {
        bounds[s] = sample->shards[s].bound;
        offers[s] = (Offer){.shard = &sample->shards[s], .block = block};
    }
    uint32_t sizes[SHARDS] = {};
    for (uint32_t r = 0; r < block->rows; r++) {
        RawRow row = block_row(block, r);
        uint64_t hash = row_hash(&row);
        if (hash <= bounds[hash % SHARDS]) {
            passing[count++] = r;
            sizes[hash % SHARDS]++;
        }
    }
    if (count == 0)
        return;
    for (uint32_t s = 0, begin = 0; s < SHARDS; begin += sizes[s++])
        offers[s].rows = by_shard + begin;
    for (uint32_t i = 0; i < count; i++) {
        RawRow row = block_row(block, passing[i]);
        Offer *offer = &offers[row_hash(&row) % SHARDS];
        offer->rows[offer->count++] = passing[i];
    }
    /* Streams start at different shards, so that they do not queue behind one another. */
    for (uint32_t i = 0; i < SHARDS; i++) {
        Offer *offer = &offers[(i + sizes[0]) % SHARDS];
        if (offer->count)
            job_locked(&offer->shard->lock, take_offer, offer);
    }

    if (!feed->block)
        feed->block = gbm_alloc(BLOCK_BYTES);
    block_begin(&feed->writer, feed->block, block->columns, block_slots(block), block->stride);
    for (uint32_t i = 0; i < count; i++)
        if (by_shard[i] != UINT32_MAX) {
            RawRow row = block_row(block, by_shard[i]);
            block_append(&feed->writer, &row);
        }
    if (feed->writer.block->rows)
        log_append(sample->store, &sample->rows, feed->block, block_finish(&feed->writer));
}

void sample_feed_release(SampleFeed *feed)
{
    if (feed->block)
        gbm_free(feed->block);
    buffer_release(&feed->writer.entries);
    buffer_release(&feed->passing);
}

static const BlockHeader *read_chunk(Sample *sample, size_t chunk, ByteBuffer *scratch)
{
    size_t size;
    return (const BlockHeader *)log_read(sample->store, &sample->rows, chunk, scratch, &size);
}

static void look_up_copies(void *argument, size_t chunk, int thread)
{
    Sample *sample = argument;
    ByteBuffer scratch = {};
    const BlockHeader *block = read_chunk(sample, chunk, &scratch);
    sample->copies[chunk] = GBM_NEW(uint32_t, block->rows);
    for (uint32_t r = 0; r < block->rows; r++) {
        RawRow row = block_row(block, r);
        uint64_t hash = row_hash(&row);
        if (hash <= sample->bound)
            sample->copies[chunk][r] = find_member(&sample->shards[hash % SHARDS], hash)->copies;
    }
    buffer_release(&scratch);
}

static uint64_t lowest_bound(const Sample *sample)
{
    uint64_t bound = UINT64_MAX;
    for (int s = 0; s < SHARDS; s++)
        bound = GBM_MIN(bound, sample->shards[s].bound);
    return bound;
}

/* Each sender passes over what lies above the bound that the earlier ones have come to. */
static void share_hashes(const Sample *own, Sample *all)
{
    uint64_t bound = ranks_least(lowest_bound(own));
    for (int s = 0; s < SHARDS; s++)
        all->shards[s].bound = bound;
    ByteBuffer sent = {};
    for (uint32_t sender = 0; sender < rank_count(); sender++, bound = lowest_bound(all), sent.size = 0) {
        for (const Shard *shard = own->shards; sender == own_rank() && shard < own->shards + SHARDS; shard++)
            for (size_t slot = 0; slot < shard->capacity; slot++)
                if (shard->members[slot].copies && shard->members[slot].hash <= bound)
                    *BUFFER_PUSH(&sent, Sampled) = shard->members[slot];
        ranks_broadcast_buffer(sender, &sent);
        for (size_t i = 0; i < BUFFER_COUNT(&sent, Sampled); i++) {
            Sampled given = BUFFER_ITEMS(&sent, Sampled)[i];
            Sampled *member = add_copies(&all->shards[given.hash % SHARDS], given.hash, given.copies);
            if (member)
                charge(&all->shards[given.hash % SHARDS], member, given.cost);
        }
    }
    buffer_release(&sent);
    all->bound = bound;
}

typedef struct Sifter {
    Sample *sample;
    Log *kept;
    SampleFeed feed;
    bool takes_once; /* a row that was taken is marked by losing its cost */
} Sifter;

static void sift_rows(Sifter *sifter, const BlockHeader *block)
{
    Sample *sample = sifter->sample;
    BlockWriter *writer = &sifter->feed.writer;
    block_begin(writer, sifter->feed.block, block->columns, block_slots(block), block->stride);
    for (uint32_t r = 0; r < block->rows; r++) {
        RawRow row = block_row(block, r);
        uint64_t hash = row_hash(&row);
        Sampled *member = hash <= sample->bound ? find_member(&sample->shards[hash % SHARDS], hash) : NULL;
        if (!member || !member->cost)
            continue;
        block_append(writer, &row);
        member->cost *= !sifter->takes_once;
    }
    if (writer->block->rows)
        log_append(sample->store, sifter->kept, writer->block, block_finish(writer));
}

static void take_shared_rows(void *argument, ByteBuffer *chunk)
{
    sift_rows(argument, BUFFER_ITEMS(chunk, BlockHeader));
}

Sample *sample_share(Sample *own)
{
    Sample *all = sample_create(own->store);
    share_hashes(own, all);
    Log offered = {};
    Sifter sifter = {all, &offered, {.block = gbm_alloc(BLOCK_BYTES)}};
    ByteBuffer scratch = {};
    for (size_t chunk = 0; chunk < log_chunk_count(&own->rows); chunk++)
        sift_rows(&sifter, read_chunk(own, chunk, &scratch));
    buffer_release(&scratch);
    log_release(own->store, &own->rows);
    for (const Shard *shard = own->shards; shard < own->shards + SHARDS; shard++)
        if (shard->members)
            gbm_free(shard->members);

    sifter.kept = &all->rows;
    sifter.takes_once = true;
    ranks_share_log(own->store, &offered, take_shared_rows, &sifter);
    log_release(own->store, &offered);
    sample_feed_release(&sifter.feed);
    return all;
}

SampleSize sample_finish(Sample *sample)
{
    sample->bound = lowest_bound(sample);
    sample->copies = GBM_NEW(uint32_t *, log_chunk_count(&sample->rows));
    int threads = (int)GBM_MIN((size_t)current_job()->threads, job_memory_left() / (4 * BLOCK_BYTES));
    parallel_for(threads, log_chunk_count(&sample->rows), look_up_copies, sample);

    SampleSize size = {.is_complete = sample->bound == UINT64_MAX};
    for (const Shard *shard = sample->shards; shard < sample->shards + SHARDS; shard++) {
        for (const Sampled *member = shard->members; member < shard->members + shard->capacity; member++) {
            uint32_t copies = member->hash <= sample->bound ? member->copies : 0;
            size.distinct += copies > 0;
            size.rows += copies;
        }
        if (shard->members)
            gbm_free(shard->members);
    }
    size.all_distinct = (double)size.distinct * (0x1p64 / (double)sample->bound);
    return size;
}

void sample_visit(Sample *sample, SampleVisitor *visit, void *argument)
{
    ByteBuffer scratch = {};
    for (size_t chunk = 0; chunk < log_chunk_count(&sample->rows); chunk++) {
        const BlockHeader *block = read_chunk(sample, chunk, &scratch);
        for (uint32_t r = 0; r < block->rows; r++)
            if (sample->copies[chunk][r]) {
                RawRow row = block_row(block, r);
                visit(argument, &row, sample->copies[chunk][r]);
            }
    }
    buffer_release(&scratch);
}

void sample_release(Sample *sample)
{
    for (size_t chunk = 0; chunk < log_chunk_count(&sample->rows); chunk++)
        gbm_free(sample->copies[chunk]);
    log_release(sample->store, &sample->rows);
}
