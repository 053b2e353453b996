/* Dense arrays: as one column's value, or as a whole row by position. */
#include "pg/rows/encoder.h"

#include <math.h>

#include "catalog/pg_type.h"

#include "pg/rows/elements.h"

/* pgvector allows no infinity and no NaN, so rescaling the exponent is all it takes. */
static float float_of_half(uint16 half)
{
    return float_of_bits((uint32)(half & 0x8000) << 16 | (uint32)(half & 0x7fff) << 13) * 0x1p112F;
}

Elements elements_open(const SqlType *type, Datum value)
{
    Elements elements = {.type = *type};
    if (type_is_vector(type)) {
        const DenseVector *vector = (DenseVector *)PG_DETOAST_DATUM(value);
        elements.type.kind = TYPE_FLOAT4;
        elements.count = (uint32)vector->dimensions;
        elements.floats = (const float *)vector->elements;
        if (type->kind == TYPE_HALFVEC) {
            float *floats = palloc(elements.count * sizeof(float));
            for (uint32 i = 0; i < elements.count; i++)
                floats[i] = float_of_half(((const uint16 *)vector->elements)[i]);
            elements.floats = floats;
        }
        return elements;
    }
    ArrayType *array = DatumGetArrayTypeP(value);
    elements.count = (uint32)ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array));
    if (type->kind == TYPE_FLOAT4 && !ARR_HASNULL(array))
        elements.floats = (const float *)ARR_DATA_PTR(array);
    array_iter_setup(&elements.iterator, (AnyArrayType *)array);
    return elements;
}

uint32 element_count(const SqlType *type, Datum array)
{
    if (type->kind == TYPE_SPARSEVEC)
        return (uint32)((SparseVector *)PG_DETOAST_DATUM(array))->dimensions;
    return elements_open(type, array).count;
}

GBM_VECTORIZED static void encode_floats(uint32 *restrict keys, const float *restrict floats, size_t count,
                                         uint32 missing)
{
    for (size_t i = 0; i < count; i++) {
        uint32 key = key_of_float(floats[i]);
        keys[i] = key == missing ? KEY_MISSING : key;
    }
}

/* Two words at a time, with nothing for those that are missing, as a NULL array has nothing. */
static uint64 hash_words(const uint32 *words, size_t count, uint64 salt)
{
    uint64 hash = 0;
    for (size_t i = 0; i < count; i += 2, salt += HASH_STEP) {
        Key pair = load_key(words + i, i + 1 < count ? 2 : 1);
        hash += pair ? hash_mix(pair + salt) : 0;
    }
    return hash;
}

static void put_elements(Encoder *encoder, const ColumnReader *reader, Elements *elements, uint32 count)
{
    uint32 *keys = encoder->words + encoder->slots[reader->number].word;
    if (elements->floats && reader->value.domain == DOMAIN_FLOAT32) {
        encode_floats(keys, elements->floats + elements->next, count, (uint32)reader->value.missing);
        elements->next += count;
        return;
    }
    ValueReader element_reader = reader->value;
    element_reader.type = elements->type;
    for (uint32 i = 0; i < count; i++) {
        bool is_null;
        Datum value = elements_next(elements, &is_null);
        put_key(encoder, reader, i, is_null ? KEY_MISSING : read_key(&element_reader, value));
    }
}

void encode_array(Encoder *encoder, ColumnReader *reader, Datum array)
{
    Elements elements = elements_open(&reader->value.type, array);
    check_length(encoder, reader, elements.count);
    put_elements(encoder, reader, &elements, elements.count);
    if (encoder->dictionary)
        encoder->hash += hash_words(encoder->words + encoder->slots[reader->number].word,
                                    (size_t)elements.count * reader->words, reader->salt);
}

void check_positional_length(const Encoder *encoder, uint32 length)
{
    uint32 expected = 0;
    for (const ColumnReader *reader = encoder->readers; reader < encoder->readers + encoder->model->column_count;
         reader++) {
        if (!column_is_scored(reader->column))
            continue;
        if (column_is_sparse(reader->column) || reader->column->domain > DOMAIN_BOOLEAN)
            ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
                    errmsg("an array cannot stand for a row, because column \"%s\" has type %s", reader->name,
                           from_utf8(reader->column->type_name)),
                    errhint("Pass a row or a JSON object."));
        expected += reader->column->length;
    }
    if (length != expected)
        ereport(ERROR, errcode(ERRCODE_ARRAY_SUBSCRIPT_ERROR),
                errmsg("the array has %u elements, and the model has %u features", length, expected),
                errhint("gbm_info lists the features in order. An element that is missing is written as NULL."));
}

RawRow encoder_encode_array(Encoder *encoder, const SqlType *type, Datum array)
{
    Elements elements = elements_open(type, array);
    check_positional_length(encoder, elements.count);
    encoder_begin_row(encoder);
    for (const ColumnReader *reader = encoder->readers; reader < encoder->readers + encoder->model->column_count;
         reader++)
        if (column_is_scored(reader->column))
            put_elements(encoder, reader, &elements, reader->column->length);
    return encoder_end_row(encoder);
}
