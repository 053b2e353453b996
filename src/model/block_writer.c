#include "model/block_writer.h"

void block_begin(BlockWriter *writer, void *memory, uint32_t columns, const Slot *slots, uint32_t stride)
{
    writer->block = memory;
    writer->entries.size = 0;
    *writer->block = (BlockHeader){.columns = columns, .stride = stride};
    memcpy(writer->block + 1, slots, columns * sizeof *slots);
}

bool block_append(BlockWriter *writer, const RawRow *row)
{
    BlockHeader *block = writer->block, grown = *block;
    grown.rows++;
    grown.entries += row->entry_count;
    if (block_size(&grown) > BLOCK_BYTES)
        return false;

    uint32_t *words = (uint32_t *)(block_slots(block) + block->columns) + (size_t)block->rows * block->stride;
    memcpy(words, row->words, block->stride * sizeof *words);
    if (row->entry_count) {
        words[ROW_SPAN_WORD] = block->entries;
        words[ROW_SPAN_WORD + 1] = grown.entries;
        buffer_append(&writer->entries, row->entries, row->entry_count * sizeof(Entry));
    }
    *block = grown;
    return true;
}

size_t block_finish(BlockWriter *writer)
{
    if (writer->entries.size)
        memcpy((char *)writer->block + block_entries_offset(writer->block), writer->entries.data,
               writer->entries.size);
    return block_size(writer->block);
}
