/*
 * What a coordinator asks of a shard: the argument of gbm_shard. Both must come from the same sources, so structs
 * travel as they are. One transaction makes the three calls in turn:
 *
 *   check   -> a bool: whether the shard can use the GPU. It fails if the shard cannot take part.
 *   read    -> a Rendezvous, and the rows' tally
 *   boost   -> how long it took to bin, and from the first rank the model
 */
#pragma once

#include "pg/training/team.h"

typedef enum ShardStep { SHARD_CHECK, SHARD_READ, SHARD_BOOST } ShardStep;

typedef struct ShardOrder {
    char sources[16]; /* first, whatever else changes */
    ShardStep step;
    int gpu;
    uint32 rank, ranks;
    Finish finish;
    Assignment assignment;
    ByteBuffer query, types; /* UTF-8 */
} ShardOrder;

ByteBuffer order_pack(ShardOrder order);
ShardOrder order_unpack(const bytea *packed);
