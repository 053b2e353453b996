/* Fills a block with rows that share one layout. */
#pragma once

#include "model/block.h"
#include "model/buffer.h"

typedef struct BlockWriter {
    BlockHeader *block;
    ByteBuffer entries; /* they follow the last row, whose place is unknown until the block is full */
} BlockWriter;

/* `memory` holds BLOCK_BYTES. */
void block_begin(BlockWriter *writer, void *memory, uint32_t columns, const Slot *slots, uint32_t stride);

/* Returns false when the row does not fit. */
bool block_append(BlockWriter *writer, const RawRow *row);

/* Returns the block's size. */
size_t block_finish(BlockWriter *writer);
