/*
 * Sparse columns become entries. A feature's id hashes the way to it from the column's name, step by step, and its
 * name spells out the same steps: attrs.size, attrs.colour=red, tags=sale, embedding[7].
 */
#include "pg/rows/encoder.h"

#include <math.h>

#include "miscadmin.h"
#include "utils/builtins.h"

#include "pg/rows/elements.h"
#include "pg/rows/numerics.h"

typedef enum StepKind { STEP_KEY, STEP_VALUE, STEP_INDEX, STEP_NULL } StepKind;

/* Names are needed only for features that are new to the dictionary, so they are built late, from this chain. */
typedef struct Step {
    const struct Step *before;
    Key id;
    StepKind kind;
    Text text;
    uint32 index;
} Step;

static Step first_step(const ColumnReader *reader)
{
    return (Step){.id = reader->salt};
}

static Step text_step(const Step *before, StepKind kind, const char *bytes, size_t length)
{
    Text text = text_as_utf8((Text){bytes, length});
    return (Step){before, hash_text(before->id + kind, text.bytes, text.length), kind, text, 0};
}

static Step numbered_step(const Step *before, StepKind kind, uint64 number)
{
    return (Step){
        before, hash_text(before->id + kind, (const char *)&number, sizeof number), kind, {"", 0}, (uint32)number};
}

static void spell_steps(StringInfo name, const Step *step)
{
    if (!step->before)
        return;
    spell_steps(name, step->before);
    if (step->kind == STEP_INDEX)
        appendStringInfo(name, "[%u]", step->index + 1);
    else
        appendStringInfoString(name, step->kind == STEP_KEY ? "." : step->kind == STEP_VALUE ? "=" : " IS NULL");
    appendBinaryStringInfo(name, step->text.bytes, (int)step->text.length);
}

static bool is_new_feature(const Encoder *encoder, const ColumnReader *reader, const Step *step)
{
    return encoder->dictionary &&
           !dictionary_find(encoder->dictionary, level_tag(reader->number, step->id, 0))->tag;
}

static void add_entry(Encoder *encoder, const ColumnReader *reader, const Step *step, Key key)
{
    if (encoder->dictionary) {
        uint64 tag = level_tag(reader->number, step->id, 0);
        Tally *tally = dictionary_find(encoder->dictionary, tag);
        if (!tally->tag) {
            StringInfoData name;
            initStringInfo(&name);
            spell_steps(&name, step);
            dictionary_add(encoder->dictionary, tag, reader->number, step->id, step->index,
                           (Text){name.data, name.len});
            pfree(name.data);
        } else if (!dictionary_count(encoder->dictionary, tally)) {
            return;
        }
        encoder->hash += hash_mix(key + step->id);
    }
    MemoryContext caller = MemoryContextSwitchTo(encoder->context);
    *BUFFER_PUSH(&encoder->entries, Entry) = (Entry){step->id, key};
    MemoryContextSwitchTo(caller);
}

static void add_number(Encoder *encoder, const ColumnReader *reader, const Step *step, double number)
{
    Key key = key_of_double(number);
    if (key != KEY_MISSING && key != reader->value.missing)
        add_entry(encoder, reader, step, key);
}

static void add_flag(Encoder *encoder, const ColumnReader *reader, const Step *step, bool is_set)
{
    add_entry(encoder, reader, step, key_of_double(is_set));
}

/* JSON */

static void walk_json(Encoder *encoder, const ColumnReader *reader, const Step *here, const JsonbValue *value);

/* Strings in an array are tags, wherever they stand. Anything else goes by its position. */
static void walk_container(Encoder *encoder, const ColumnReader *reader, const Step *here,
                           JsonbContainer *container)
{
    check_stack_depth();
    JsonbIterator *iterator = JsonbIteratorInit(container);
    JsonbValue item;
    Step step = *here;
    uint32 index = 0;
    for (JsonbIteratorToken token; (token = JsonbIteratorNext(&iterator, &item, true)) != WJB_DONE;) {
        if (token == WJB_KEY) {
            step = text_step(here, STEP_KEY, item.val.string.val, item.val.string.len);
        } else if (token == WJB_VALUE) {
            walk_json(encoder, reader, &step, &item);
        } else if (token == WJB_ELEM) {
            step = numbered_step(here, STEP_INDEX, index++);
            walk_json(encoder, reader, item.type == jbvString || JsonContainerIsScalar(container) ? here : &step,
                      &item);
        }
    }
}

static void walk_json(Encoder *encoder, const ColumnReader *reader, const Step *here, const JsonbValue *value)
{
    if (value->type == jbvNumeric) {
        add_number(encoder, reader, here, numeric_to_double(NumericGetDatum(value->val.numeric)));
    } else if (value->type == jbvBool) {
        add_flag(encoder, reader, here, value->val.boolean);
    } else if (value->type == jbvString) {
        Step step = text_step(here, STEP_VALUE, value->val.string.val, value->val.string.len);
        add_flag(encoder, reader, &step, true);
    } else if (value->type == jbvBinary) {
        walk_container(encoder, reader, here, value->val.binary.data);
    }
}

void encode_json_features(Encoder *encoder, ColumnReader *reader, const JsonbValue *value)
{
    Step root = first_step(reader);
    walk_json(encoder, reader, &root, value);
}

/* Tags */

void add_tag(Encoder *encoder, ColumnReader *reader, Key key)
{
    Step root = first_step(reader), step = numbered_step(&root, STEP_VALUE, key);
    add_flag(encoder, reader, &step, true);
}

static void encode_tags(Encoder *encoder, ColumnReader *reader, Datum array)
{
    Step root = first_step(reader);
    for (Elements elements = elements_open(&reader->value.type, array); elements.next < elements.count;) {
        bool is_null;
        Datum value = elements_next(&elements, &is_null);
        if (is_null)
            continue;
        Step step = numbered_step(&root, STEP_VALUE, read_key(&reader->value, value));
        step.index = 0;
        if (is_new_feature(encoder, reader, &step))
            step.text = tag_spelling(&reader->value, value);
        add_flag(encoder, reader, &step, true);
    }
}

/* Sparse vectors */

void add_vector_element(Encoder *encoder, ColumnReader *reader, uint32 index, float value)
{
    Step root = first_step(reader), step = numbered_step(&root, STEP_INDEX, index);
    if (value != 0)
        add_number(encoder, reader, &step, value);
}

static void encode_sparse_vector(Encoder *encoder, ColumnReader *reader, Datum value)
{
    if (reader->value.type.kind == TYPE_SPARSEVEC) {
        const SparseVector *vector = (SparseVector *)PG_DETOAST_DATUM(value);
        const float *floats = (const float *)(vector->indices + vector->count);
        check_length(encoder, reader, (uint32)vector->dimensions);
        for (int i = 0; i < vector->count; i++)
            add_vector_element(encoder, reader, (uint32)vector->indices[i], floats[i]);
        return;
    }
    Elements elements = elements_open(&reader->value.type, value);
    ValueReader element_reader = {.type = elements.type, .domain = DOMAIN_FLOAT32};
    check_length(encoder, reader, elements.count);
    for (uint32 i = 0; i < elements.count; i++) {
        bool is_null;
        Datum element = elements_next(&elements, &is_null);
        if (!is_null)
            add_vector_element(encoder, reader, i,
                               (float)number_of_key(DOMAIN_FLOAT32, read_key(&element_reader, element)));
    }
}

void encode_sparse(Encoder *encoder, ColumnReader *reader, Datum value, bool is_null)
{
    if (is_null) {
        /* A vector's zeros are absent too, so NULL needs a feature of its own. */
        Step root = first_step(reader), step = numbered_step(&root, STEP_NULL, 0);
        if (reader->column->shape == SHAPE_SPARSE_VECTOR)
            add_flag(encoder, reader, &step, true);
    } else if (reader->column->shape == SHAPE_TAGS) {
        encode_tags(encoder, reader, value);
    } else if (reader->column->shape == SHAPE_SPARSE_VECTOR) {
        encode_sparse_vector(encoder, reader, value);
    } else {
        if (reader->value.type.kind == TYPE_JSON)
            value = DirectFunctionCall1(jsonb_in, CStringGetDatum(TextDatumGetCString(value)));
        Step root = first_step(reader);
        walk_container(encoder, reader, &root, &DatumGetJsonbP(value)->root);
    }
}
