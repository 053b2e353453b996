/* One process's blocks on their way to a job in the engine. They are filled, sent and answered in ring order. */
#pragma once

#include "pg/client/engine_client.h"

typedef struct Stream {
    EngineLink *link;
    uint64 sent, answered;
} Stream;

Stream stream_open(Ticket ticket, int patience);

/* The block to fill next. It is free unless stream_is_full. */
void *stream_block(const Stream *stream);
void stream_send_block(Stream *stream, size_t size);

static inline bool stream_is_full(const Stream *stream)
{
    return stream->sent - stream->answered == RING_BLOCKS;
}

/* Waits until the engine is done with the oldest block, and returns what it left there. */
const void *stream_await_block(Stream *stream);

/* Returns once the engine has everything. */
void stream_end(Stream *stream);
