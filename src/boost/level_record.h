/* How a scanning process reports the categories, classes and sparse features that it met. */
#pragma once

#include "model/key.h"

/* The name follows, padded to 8 bytes. The same key may come again, from this process or another. */
typedef struct LevelRecord {
    uint32_t column, name_length;
    Key key;
    uint64_t rows;
    double order; /* sorts classes before their names do */
} LevelRecord;

static inline size_t level_record_size(const LevelRecord *record)
{
    return sizeof *record + round_up(record->name_length, 8);
}
