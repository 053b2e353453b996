#include "pg/rows/encoder.h"

#include "utils/builtins.h"

#include "model/bounds.h"
#include "pg/rows/source.h"

/* PLAIN_KINDS for any other column. */
static PlainKind plain_kind(const ColumnReader *reader)
{
    TypeKind type = reader->value.type.kind;
    Domain domain = reader->value.domain;
    if (reader->position == NOT_READ || reader->column->shape != SHAPE_SCALAR || reader->value.is_categorical)
        return PLAIN_KINDS;
    return type == TYPE_FLOAT4 && domain == DOMAIN_FLOAT32    ? PLAIN_FLOAT4
           : type == TYPE_FLOAT8 && domain == DOMAIN_FLOAT64  ? PLAIN_FLOAT8
           : type == TYPE_INT4 && domain == DOMAIN_INT32      ? PLAIN_INT4
           : type == TYPE_NUMERIC && domain == DOMAIN_FLOAT32 ? PLAIN_SHORT_NUMERIC
           : type == TYPE_NUMERIC && domain == DOMAIN_FLOAT64 ? PLAIN_NUMERIC
                                                              : PLAIN_KINDS;
}

static void place_column(Encoder *encoder, ColumnReader *reader, PlainKind kind)
{
    Slot *slot = &encoder->slots[reader->number];
    uint64 end = encoder->stride + (column_is_sparse(reader->column) ? 0 : (uint64)slot->length * reader->words);
    if (end * sizeof(uint32) > BLOCK_BYTES)
        ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errmsg("a row's features take more than 1 MB"),
                errhint("Exclude some of the arrays."));
    slot->word = reader->has_length ? encoder->stride : 0;
    encoder->stride = (uint32)end;
    if (kind != PLAIN_KINDS) {
        *BUFFER_PUSH(&encoder->plain[kind].columns, PlainColumn) =
            (PlainColumn){reader->position, reader->value.missing};
        *BUFFER_PUSH(&encoder->plain[kind].salts, uint64) = reader->salt;
    } else if (reader->position != NOT_READ) {
        *BUFFER_PUSH(&encoder->others, ColumnReader *) = reader;
    }
}

static void lay_out_row(Encoder *encoder)
{
    ColumnReader *end = encoder->readers + encoder->model->column_count;
    MemoryContext caller = MemoryContextSwitchTo(encoder->context);
    encoder->stride = ROW_SPAN_WORD;
    encoder->others.size = 0;
    for (const ColumnReader *reader = encoder->readers; reader < end; reader++)
        if (column_is_sparse(reader->column))
            encoder->stride = ROW_SPAN_WORD + 2;
    for (PlainKind kind = 0; kind <= PLAIN_KINDS; kind++) {
        if (kind < PLAIN_KINDS)
            encoder->plain[kind] = (PlainRun){encoder->stride};
        for (ColumnReader *reader = encoder->readers; reader < end; reader++)
            if (plain_kind(reader) == kind)
                place_column(encoder, reader, kind);
    }
    encoder->words = GBM_NEW(uint32, encoder->stride);
    MemoryContextSwitchTo(caller);
}

static void init_reader(Encoder *encoder, uint32 c, TupleDesc row_type, int position)
{
    const Column *column = &encoder->model->columns[c];
    ColumnReader *reader = &encoder->readers[c];
    *reader = (ColumnReader){.column = column,
                             .number = c,
                             .name = from_utf8(column->name),
                             .position = position,
                             .words = domain_words(column->domain),
                             .salt = hash_text(0, column->name, strlen(column->name))};
    SqlType type = {.kind = TYPE_NUMERIC};
    if (position != NOT_READ) {
        Oid given = TupleDescAttr(row_type, position)->atttypid;
        type = sql_type(given);
        if (!type_suits_column(&type, column))
            ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
                    errmsg("column \"%s\" has type %s, and the model was trained on %s", reader->name,
                           format_type_be(given), from_utf8(column->type_name)),
                    errhint("Cast the column to the type that it was trained on."));
    }
    reader_init(&reader->value, &type, column, encoder->model->missing);

    bool has_elements = column->shape == SHAPE_ARRAY || column->shape == SHAPE_SPARSE_VECTOR;
    bool is_read = encoder->dictionary || column_is_scored(column);
    reader->has_length = is_read && (column->shape == SHAPE_SCALAR || (has_elements && !encoder->dictionary));
    encoder->unknown_lengths += has_elements && encoder->dictionary;
    encoder->slots[c].length = reader->has_length ? column->length : 0;
}

Encoder *encoder_create(const Model *model, TupleDesc row_type, const int *positions, Dictionary *dictionary)
{
    Encoder *encoder = palloc(sizeof *encoder);
    *encoder = (Encoder){.model = model,
                         .context = CurrentMemoryContext,
                         .dictionary = dictionary,
                         .readers = GBM_NEW(ColumnReader, model->column_count),
                         .slots = GBM_NEW(Slot, model->column_count)};
    for (uint32 c = 0; c < model->column_count; c++)
        init_reader(encoder, c, row_type, row_type ? positions[c] : NOT_READ);
    lay_out_row(encoder);
    encoder->offset_column = model_find_role(model, ROLE_OFFSET);
    encoder->exposure_column = model_find_role(model, ROLE_EXPOSURE);
    return encoder;
}

int *match_columns(const Model *model, TupleDesc row_type)
{
    int *positions = GBM_NEW(int, model->column_count);
    bool has_any = false;
    for (int pass = 0; pass < 2; pass++)
        for (uint32 c = 0; c < model->column_count; c++) {
            const Column *column = &model->columns[c];
            const char *name = from_utf8(column->name);
            if (pass == 0) {
                positions[c] = column_is_scored(column) ? find_column(row_type, name) : NOT_READ;
                has_any |= positions[c] != NOT_READ;
            } else if (positions[c] == NOT_READ && column_is_scored(column) &&
                       !(has_any && column_is_sparse(column))) {
                require_column(row_type, name, "the model");
            }
        }
    return positions;
}

bool encoder_learn_lengths(Encoder *encoder, const Datum *values, const bool *nulls)
{
    uint32 unknown = encoder->unknown_lengths;
    for (ColumnReader *reader = encoder->readers; reader < encoder->readers + encoder->model->column_count;
         reader++) {
        Shape shape = reader->column->shape;
        if (reader->has_length || (shape != SHAPE_ARRAY && shape != SHAPE_SPARSE_VECTOR) || nulls[reader->position])
            continue;
        uint32 length = element_count(&reader->value.type, values[reader->position]);
        if (shape == SHAPE_ARRAY && length > MAX_ARRAY_LENGTH)
            ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
                    errmsg("column \"%s\" holds an array of %u elements, and the limit is %d", reader->name, length,
                           MAX_ARRAY_LENGTH),
                    errhint("If most elements are zero, use sparsevec or a jsonb object."));
        encoder->slots[reader->number].length = length;
        reader->has_length = true;
        encoder->unknown_lengths--;
    }
    if (unknown == encoder->unknown_lengths)
        return false;
    lay_out_row(encoder);
    return true;
}

void check_length(const Encoder *encoder, const ColumnReader *reader, uint32 length)
{
    uint32 expected = encoder->slots[reader->number].length;
    if (length == expected)
        return;
    if (encoder->dictionary)
        gbm_fail(SQLSTATE_ARRAY_LENGTH, UNEQUAL_LENGTHS_HINT, UNEQUAL_LENGTHS_MESSAGE, reader->column->name,
                 Min(length, expected), Max(length, expected));
    ereport(
        ERROR, errcode(ERRCODE_ARRAY_SUBSCRIPT_ERROR),
        errmsg("column \"%s\" has %u elements, and the model was trained on %u", reader->name, length, expected),
        errhint("An element that is missing is written as NULL."));
}

static void count_level(Encoder *encoder, ColumnReader *reader, Datum value, Key key)
{
    ValueReader *values = &reader->value;
    uint64 tag =
        level_tag(reader->number, key, has_spelling_variants(values) ? spelling_variant(values, value) : 0);
    Tally *tally = dictionary_find(encoder->dictionary, tag);
    if (tally->tag) {
        tally->rows++;
        return;
    }
    /* Classes follow their type's order. Categories follow their bytes, so that an enum and text train alike. */
    double order = reader->column->role == ROLE_TARGET ? value_order(values, value, key) : 0;
    dictionary_add(encoder->dictionary, tag, reader->number, key, order, value_spelling(values, value));
    reader->levels++;
}

void encoder_begin_row(Encoder *encoder)
{
    encoder->entries.size = 0;
    encoder->hash = 0;
    if (encoder->dictionary)
        encoder->dictionary->row++;
}

RawRow encoder_end_row(Encoder *encoder)
{
    store_key(encoder->words + ROW_HASH_WORD, 2, hash_mix(encoder->hash));
    return (RawRow){encoder->slots, encoder->words, BUFFER_ITEMS(&encoder->entries, Entry),
                    (uint32)BUFFER_COUNT(&encoder->entries, Entry)};
}

GBM_INLINE uint32 plain_words(PlainKind kind)
{
    return kind == PLAIN_FLOAT8 || kind == PLAIN_NUMERIC ? 2 : 1;
}

GBM_INLINE void encode_plain(const Encoder *encoder, PlainKind kind, const Datum *values, const bool *nulls)
{
    const PlainRun *run = &encoder->plain[kind];
    uint32 *words = encoder->words + run->first_word;
    for (const PlainColumn *column = BUFFER_ITEMS(&run->columns, PlainColumn),
                           *end = column + BUFFER_COUNT(&run->columns, PlainColumn);
         column < end; column++, words += plain_words(kind)) {
        Datum value = values[column->position];
        bool is_null = nulls[column->position];
        Key key = kind == PLAIN_FLOAT4   ? key_of_float(DatumGetFloat4(value))
                  : kind == PLAIN_FLOAT8 ? key_of_double(DatumGetFloat8(value))
                  : kind == PLAIN_INT4   ? key_of_int32(DatumGetInt32(value))
                  : is_null              ? KEY_MISSING
                                         : key_of_fraction(kind == PLAIN_NUMERIC ? DOMAIN_FLOAT64 : DOMAIN_FLOAT32,
                                                           numeric_to_double(value));
        store_key(words, plain_words(kind), key & -(Key)(!is_null & (key != column->missing)));
    }
}

/* The plain columns' part of the row's hash, which only training needs. */
GBM_VECTORIZED static uint64 hash_plain(const Encoder *encoder)
{
    uint64 hash = 0;
    GBM_UNROLL
    for (PlainKind kind = 0; kind < PLAIN_KINDS; kind++) {
        const PlainRun *run = &encoder->plain[kind];
        const uint32 *words = encoder->words + run->first_word;
        for (size_t i = 0; i < BUFFER_COUNT(&run->salts, uint64); i++) {
            Key key = load_key(words + i * plain_words(kind), plain_words(kind));
            hash += hash_mix(key + BUFFER_ITEMS(&run->salts, uint64)[i]) & -(uint64)(key != KEY_MISSING);
        }
    }
    return hash;
}

RawRow encoder_encode(Encoder *encoder, const Datum *values, const bool *nulls)
{
    encoder_begin_row(encoder);
    const bool is_training = encoder->dictionary != NULL;
    uint32 *const words = encoder->words;
    GBM_UNROLL
    for (PlainKind kind = 0; kind < PLAIN_KINDS; kind++)
        encode_plain(encoder, kind, values, nulls);
    uint64 hash = 0;
    for (size_t i = 0; i < BUFFER_COUNT(&encoder->others, ColumnReader *); i++) {
        ColumnReader *reader = BUFFER_ITEMS(&encoder->others, ColumnReader *)[i];
        const Slot *slot = &encoder->slots[reader->number];
        Datum value = values[reader->position];
        bool is_null = nulls[reader->position];
        if (likely(reader->column->shape == SHAPE_SCALAR)) {
            Key key = is_null ? KEY_MISSING : read_key(&reader->value, value);
            store_key(words + slot->word, reader->words, key);
            if (is_training && key != KEY_MISSING) {
                hash += hash_mix(key + reader->salt);
                if (reader->value.is_categorical)
                    count_level(encoder, reader, value, key);
            }
        } else if (reader->column->shape != SHAPE_ARRAY) {
            encode_sparse(encoder, reader, value, is_null);
        } else if (is_null) {
            memset(words + slot->word, 0, (size_t)slot->length * reader->words * sizeof *words);
        } else {
            encode_array(encoder, reader, value);
        }
    }
    encoder->hash += hash + (is_training ? hash_plain(encoder) : 0);
    return encoder_end_row(encoder);
}

static double required_number(const Encoder *encoder, const RawRow *row, int column, double least, double otherwise)
{
    if (column < 0)
        return otherwise;
    Key key = row_key(row, column, 0, 2);
    double number = number_of_key(DOMAIN_FLOAT64, key);
    if (key == KEY_MISSING || !(number >= least && number <= MAX_MAGNITUDE))
        ereport(ERROR,
                errcode(key == KEY_MISSING ? ERRCODE_NULL_VALUE_NOT_ALLOWED : ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
                errmsg("%s column \"%s\" holds %s", least < 0 ? "offset" : "exposure",
                       encoder->readers[column].name, key == KEY_MISSING ? "NULL or NaN" : psprintf("%g", number)),
                errhint("It must be a number from %g to %g. Pass %g to score without it.", least, MAX_MAGNITUDE,
                        otherwise));
    return number;
}

MarginOffsets encoder_offsets(const Encoder *encoder, const RawRow *row)
{
    return (MarginOffsets){required_number(encoder, row, encoder->offset_column, -MAX_MAGNITUDE, 0),
                           required_number(encoder, row, encoder->exposure_column, 0, 1)};
}

void encoder_begin_block(const Encoder *encoder, BlockWriter *writer, void *memory)
{
    block_begin(writer, memory, encoder->model->column_count, encoder->slots, encoder->stride);
}

bool encoder_append(const Encoder *encoder, BlockWriter *writer, const RawRow *row)
{
    MemoryContext caller = MemoryContextSwitchTo(encoder->context);
    bool fits = block_append(writer, row);
    MemoryContextSwitchTo(caller);
    if (!fits && writer->block->rows == 0)
        ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errmsg("a row's features take more than 1 MB"),
                errdetail("It has %u sparse values, of 16 bytes each.", row->entry_count),
                errhint("Exclude the column that holds them, or select fewer of its keys."));
    return fits;
}
