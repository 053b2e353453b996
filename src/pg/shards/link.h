/* A connection to a shard, apart from postgres_fdw's. It closes with the memory context that it was opened in. */
#pragma once

#include "pg/shards/layout.h"

/* Under the mapping, and postgres_fdw's rule on passwords. Returns NULL, or why it cannot. */
const char *shard_connect(Shard *shard);
void shard_disconnect(Shard *shard);

/* A statement, with at most one bytea parameter. */
void shard_send(const Shard *shard, const char *statement, const ByteBuffer *parameter);

/*
 * Waits for every shard's answer, the first value of its result, and passes on notices. A shard's error is
 * raised at once, unless there is an `obstacle` to set. Silence is an error too; but ranks that `watch_one_another`
 * may be silent until one has answered.
 */
ByteBuffer *shards_await(List *shards, bool watch_one_another, const char **obstacle);
