/* Turns a SQL row, a JSON object or an array into a raw row of a model's columns. */
#pragma once

#include "pg/rows/dictionary.h"

#include "access/tupdesc.h"
#include "utils/jsonb.h"

#include "model/block_writer.h"

#define NOT_READ (-1)

typedef struct ColumnReader {
    ValueReader value;
    const Column *column;
    uint32 number;
    const char *name; /* in the database's encoding */
    int position;     /* in the row, or NOT_READ */
    uint32 words;     /* per key */
    uint64 salt;      /* from the name, so that a row's hash ignores the order of its columns */
    uint32 levels;    /* how many it has added to the dictionary */
    bool has_length;
} ColumnReader;

/* A scalar number that is no category. Most cells are such, so each kind has a tight loop of its own. */
typedef enum PlainKind {
    PLAIN_FLOAT4,
    PLAIN_FLOAT8,
    PLAIN_INT4,
    PLAIN_SHORT_NUMERIC,
    PLAIN_NUMERIC,
    PLAIN_KINDS
} PlainKind;

typedef struct PlainColumn {
    uint32 position;
    Key missing;
} PlainColumn;

/* A kind's keys lie side by side in the row. */
typedef struct PlainRun {
    uint32 first_word;
    ByteBuffer columns, salts;
} PlainRun;

typedef struct Encoder {
    const Model *model;
    MemoryContext context;
    ColumnReader *readers;
    Dictionary *dictionary; /* only when training */
    uint32 unknown_lengths;
    int offset_column, exposure_column; /* or -1 */

    PlainRun plain[PLAIN_KINDS];
    ByteBuffer others; /* pointers to the readers of the rest */
    Slot *slots;
    uint32 stride;
    uint32 *words; /* the row */
    ByteBuffer entries;
    uint64 hash;
} Encoder;

/*
 * Reads column c at positions[c] of rows of this type. With no row type, the encoder takes JSON or arrays. With a
 * dictionary it is for training: it counts categories, and learns the lengths of arrays.
 */
Encoder *encoder_create(const Model *model, TupleDesc row_type, const int *positions, Dictionary *dictionary);

/* The positions of a model's feature columns in a row type, by name. */
int *match_columns(const Model *model, TupleDesc row_type);

/* Call this before encoder_encode while lengths are unknown. It returns true if the layout has changed. */
bool encoder_learn_lengths(Encoder *encoder, const Datum *values, const bool *nulls);

/* Each result lasts until the next call. They may leave garbage in the current memory context. */
RawRow encoder_encode(Encoder *encoder, const Datum *values, const bool *nulls);
RawRow encoder_encode_json(Encoder *encoder, Jsonb *json);
RawRow encoder_encode_array(Encoder *encoder, const SqlType *type, Datum array);

/* 0 and 1 where the model has none. */
typedef struct MarginOffsets {
    double offset, exposure;
} MarginOffsets;

MarginOffsets encoder_offsets(const Encoder *encoder, const RawRow *row);

static inline double encoder_margin_offset(const Encoder *encoder, const RawRow *row)
{
    MarginOffsets offsets = encoder_offsets(encoder, row);
    return margin_offset(offsets.offset, offsets.exposure);
}

void encoder_begin_block(const Encoder *encoder, BlockWriter *writer, void *memory);

/* Returns false if the block is full. A row too large for an empty block is an error. */
bool encoder_append(const Encoder *encoder, BlockWriter *writer, const RawRow *row);

/* The rest is for the files that encode each kind of value. */

void encoder_begin_row(Encoder *encoder);
RawRow encoder_end_row(Encoder *encoder);
void check_length(const Encoder *encoder, const ColumnReader *reader, uint32 length);

static inline void put_key(Encoder *encoder, const ColumnReader *reader, uint32 element, Key key)
{
    store_key(encoder->words + encoder->slots[reader->number].word + (size_t)element * reader->words, reader->words,
              key);
}

/* Positional input has a value for each dense feature in turn, and then any offset and exposure. */
void check_positional_length(const Encoder *encoder, uint32 length);

uint32 element_count(const SqlType *type, Datum array);
void encode_array(Encoder *encoder, ColumnReader *reader, Datum array);

void encode_sparse(Encoder *encoder, ColumnReader *reader, Datum value, bool is_null);
void encode_json_features(Encoder *encoder, ColumnReader *reader, const JsonbValue *value);
void add_tag(Encoder *encoder, ColumnReader *reader, Key key);
void add_vector_element(Encoder *encoder, ColumnReader *reader, uint32 index, float value);
