/* gbm_confusion. */
#include "pg/scoring/batch.h"

#include <math.h>

#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "model/bounds.h"

typedef struct Confusion {
    const BatchRequest *request;
    BatchCursor cursor;
    ValueReader reader;
    HTAB *actuals;
    List *in_order;
    MemoryContext context, row_memory;
} Confusion;

typedef struct Actual {
    Key key;
    text *name;
    int64 *rows; /* by predicted class */
} Actual;

static void count_row(Confusion *confusion, Datum value)
{
    const Model *model = confusion->request->loaded->model;
    const double *outputs =
        memcpy(confusion->request->loaded->outputs, confusion->cursor.values, confusion->cursor.row_bytes);
    MemoryContextReset(confusion->row_memory);
    MemoryContext caller = MemoryContextSwitchTo(confusion->row_memory);
    Key key = read_key(&confusion->reader, value);
    bool is_known;
    Actual *actual = hash_search(confusion->actuals, &key, HASH_ENTER, &is_known);
    if (!is_known) {
        if (list_length(confusion->in_order) >= 2 * MAX_CLASSES)
            gbm_fail(SQLSTATE_PROGRAM_LIMIT, NULL, TOO_MANY_CLASSES_MESSAGE, model_target(model)->name,
                     MAX_CLASSES);
        Text spelling = value_spelling(&confusion->reader, value);
        MemoryContextSwitchTo(confusion->context);
        actual->name = cstring_to_text(from_utf8(pnstrdup(spelling.bytes, spelling.length)));
        actual->rows = GBM_NEW(int64, model->class_count);
        confusion->in_order = lappend(confusion->in_order, actual);
    }
    actual->rows[model_likeliest_class(model, outputs)]++;
    MemoryContextSwitchTo(caller);
}

static void count_rows(void *argument, const bytea *message)
{
    Confusion *confusion = argument;
    batch_cursor_open(&confusion->cursor, confusion->request, message);
    while (batch_cursor_next(&confusion->cursor))
        if (!confusion->cursor.key.isnull)
            count_row(confusion, confusion->cursor.key.value);
}

static int compare_actuals(const ListCell *a, const ListCell *b)
{
    return strcmp(text_to_cstring(((Actual *)lfirst(a))->name), text_to_cstring(((Actual *)lfirst(b))->name));
}

PG_FUNCTION_INFO_V1(gbm_confusion);
Datum gbm_confusion(PG_FUNCTION_ARGS)
{
    InitMaterializedSRF(fcinfo, 0);
    if (PG_ARGISNULL(0))
        return (Datum)0;
    BatchRequest request = batch_request(fcinfo);
    const Model *model = request.loaded->model;
    require_classes(model);
    HASHCTL layout = {.keysize = sizeof(Key), .entrysize = sizeof(Actual), .hcxt = CurrentMemoryContext};
    Confusion confusion = {
        .request = &request,
        .actuals = hash_create("pg_gbm confusion", 16, &layout, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT),
        .context = CurrentMemoryContext,
        .row_memory = AllocSetContextCreate(CurrentMemoryContext, "pg_gbm row", ALLOCSET_SMALL_SIZES)};
    const char *target = from_utf8(model_target(model)->name);
    request.key = require_column(request.source.columns, target, "the model");
    request.key_type = TupleDescAttr(request.source.columns, request.key)->atttypid;
    SqlType type = sql_type(request.key_type);
    Column column = {.role = ROLE_TARGET};
    if (!describe_column(&type, &column) || column.shape != SHAPE_SCALAR)
        ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
                errmsg("target column \"%s\" has type %s, which cannot hold classes", target,
                       format_type_be(request.key_type)));
    reader_init(&confusion.reader, &type, &column, NAN);
    batch_run(&request, count_rows, &confusion);

    list_sort(confusion.in_order, compare_actuals);
    ListCell *cell;
    foreach (cell, confusion.in_order) {
        const Actual *actual = lfirst(cell);
        for (uint32 k = 0; k < model->class_count; k++)
            if (actual->rows[k])
                put_row(fcinfo,
                        (Datum[]){PointerGetDatum(actual->name), PointerGetDatum(class_label(request.loaded, k)),
                                  Int64GetDatum(actual->rows[k])},
                        (bool[]){false, false, false});
    }
    return (Datum)0;
}
