#include "pg/scoring/input.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

/* A model forgets its bindings when it has so many, since altered tables leave old ones behind. */
#define MOST_BINDINGS 64

/* How inputs of one type reach one model. It has a memory context of its own, under the model's. */
typedef struct Binding {
    Oid argument_type;
    SqlType type;
    Encoder *encoder;
    Jsonb *json; /* the current call's */

    TupleDesc row_type; /* for rows, as is the rest */
    int32 typmod;
    const TypeCacheEntry *named_type;
    uint64 identifier; /* of a named type's columns, which ALTER TABLE changes */
    Datum *values;
    bool *nulls;
} Binding;

static bool is_json_text(TypeKind kind)
{
    return kind == TYPE_JSON || kind == TYPE_TEXT;
}

static void bind_row(Binding *binding, const Model *model, HeapTupleHeader row)
{
    Oid type = HeapTupleHeaderGetTypeId(row);
    binding->typmod = HeapTupleHeaderGetTypMod(row);
    binding->row_type = lookup_rowtype_tupdesc_copy(type, binding->typmod);
    if (type != RECORDOID) {
        binding->named_type = lookup_type_cache(type, TYPECACHE_TUPDESC);
        binding->identifier = binding->named_type->tupDesc_identifier;
    }
    binding->values = palloc(binding->row_type->natts * sizeof(Datum));
    binding->nulls = palloc(binding->row_type->natts * sizeof(bool));
    binding->encoder = encoder_create(model, binding->row_type, match_columns(model, binding->row_type), NULL);
}

static void bind_value(Binding *binding, const Model *model)
{
    const SqlType *type = &binding->type;
    Column described = {};
    bool is_json = !type->is_array && (is_json_text(type->kind) || type->kind == TYPE_JSONB);
    if (!is_json && !(describe_column(type, &described) && described.shape == SHAPE_ARRAY))
        ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
                errmsg("an input of type %s cannot be scored", format_type_be(binding->argument_type)),
                errhint("Pass a row, as in gbm_predict('model', t.*), a JSON object, or an array of numbers."));
    binding->encoder = encoder_create(model, NULL, NULL, NULL);
}

static Binding *add_binding(LoadedModel *loaded, Oid argument_type, Datum input)
{
    if (list_length(loaded->bindings) >= MOST_BINDINGS) {
        loaded->bindings = NIL;
        MemoryContextDeleteChildren(loaded->context);
    }
    MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "pg_gbm binding", ALLOCSET_SMALL_SIZES);
    MemoryContext caller = MemoryContextSwitchTo(context);
    Binding *binding = palloc(sizeof *binding);
    *binding = (Binding){.argument_type = argument_type, .type = sql_type(argument_type)};
    if (type_is_rowtype(argument_type))
        bind_row(binding, loaded->model, DatumGetHeapTupleHeader(input));
    else
        bind_value(binding, loaded->model);
    loaded->bindings = lcons(binding, list_copy(loaded->bindings));
    MemoryContextSwitchTo(caller);
    MemoryContextSetParent(context, loaded->context);
    return binding;
}

static bool binding_suits(const Binding *binding, Oid argument_type, Datum input)
{
    if (binding->argument_type != argument_type || !binding->row_type)
        return binding->argument_type == argument_type;
    HeapTupleHeader row = DatumGetHeapTupleHeader(input);
    if (!binding->named_type)
        return HeapTupleHeaderGetTypeId(row) == RECORDOID && HeapTupleHeaderGetTypMod(row) == binding->typmod;
    return HeapTupleHeaderGetTypeId(row) == binding->named_type->type_id &&
           binding->named_type->tupDesc_identifier == binding->identifier;
}

static Binding *find_binding(LoadedModel *loaded, Oid argument_type, Datum input)
{
    ListCell *cell;
    foreach (cell, loaded->bindings)
        if (binding_suits(lfirst(cell), argument_type, input))
            return lfirst(cell);
    return add_binding(loaded, argument_type, input);
}

static RawRow encode_bound(Binding *binding, Datum input)
{
    if (binding->row_type) {
        HeapTupleHeader row = DatumGetHeapTupleHeader(input);
        HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(row), .t_data = row};
        heap_deform_tuple(&tuple, binding->row_type, binding->values, binding->nulls);
        return encoder_encode(binding->encoder, binding->values, binding->nulls);
    }
    if (binding->type.is_array || type_is_vector(&binding->type))
        return encoder_encode_array(binding->encoder, &binding->type, input);
    if (is_json_text(binding->type.kind))
        input = DirectFunctionCall1(jsonb_in, CStringGetDatum(TextDatumGetCString(input)));
    binding->json = DatumGetJsonbP(input);
    return encoder_encode_json(binding->encoder, binding->json);
}

RawRow encode_input(LoadedModel *loaded, Oid type, Datum input, const Encoder **encoder)
{
    Binding *binding = find_binding(loaded, type, input);
    *encoder = binding->encoder;
    return encode_bound(binding, input);
}

char *input_spelling(FunctionCallInfo fcinfo, LoadedModel *loaded, uint32 column)
{
    const Binding *binding = find_binding(loaded, get_fn_expr_argtype(fcinfo->flinfo, 1), PG_GETARG_DATUM(1));
    ColumnReader *reader = &binding->encoder->readers[column];
    if (binding->row_type) {
        if (binding->nulls[reader->position])
            return NULL;
        Text spelling = value_spelling(&reader->value, binding->values[reader->position]);
        return from_utf8(pnstrdup(spelling.bytes, spelling.length));
    }
    JsonbValue value;
    if (binding->type.is_array || type_is_vector(&binding->type) || !JB_ROOT_IS_OBJECT(binding->json) ||
        !getKeyJsonValueFromContainer(&binding->json->root, reader->name, (int)strlen(reader->name), &value) ||
        value.type == jbvNull)
        return NULL;
    return value.type == jbvString ? pnstrdup(value.val.string.val, value.val.string.len)
                                   : JsonbToCString(NULL, &JsonbValueToJsonb(&value)->root, 0);
}
