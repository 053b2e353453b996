#include "pg/scoring/batch.h"

#include "utils/datum.h"
#include "utils/lsyscache.h"

#include "pg/rows/scan.h"
#include "pg/scoring/block_scoring.h"
#include "pg/scoring/scoring_sink.h"

typedef struct BatchScoring {
    BatchRequest request;
    ScoringPlan plan;
    int *selected;
    int processes;
    void (*take_message)(void *argument, const bytea *message);
    void *argument;
} BatchScoring;

static ByteBuffer start_job(void *argument, double estimated_rows)
{
    BatchScoring *scoring = argument;
    const BatchRequest *request = &scoring->request;
    scoring->plan.jobs = start_gpu_scoring(
        request->sealed, request->explains,
        estimated_rows * work_per_row(request->loaded, request->explains) / scoring->processes, true);
    ByteBuffer plan = {};
    buffer_append(&plan, &scoring->plan, sizeof scoring->plan);
    append_model_plan(&plan, request, scoring->selected);
    return plan;
}

static void pass_message(void *argument, const bytea *message)
{
    const BatchScoring *scoring = argument;
    scoring->take_message(scoring->argument, message);
}

BatchRequest batch_request(FunctionCallInfo fcinfo)
{
    BatchRequest request = {.sealed = pg_detoast_datum(model_argument(fcinfo))};
    request.loaded = model_load(request.sealed);
    request.source = source_describe(required_text_argument(fcinfo, 1, "source"));
    return request;
}

int *select_model_columns(const Model *model, const Source *source, List **columns)
{
    int *selected = match_columns(model, source->columns);
    encoder_create(model, source->columns, selected, NULL);
    for (uint32 c = 0; c < model->column_count; c++)
        if (selected[c] != NOT_READ) {
            *columns = lappend_int(*columns, selected[c]);
            selected[c] = list_length(*columns) - 1;
        }
    return selected;
}

void append_model_plan(ByteBuffer *plan, const BatchRequest *request, const int *selected)
{
    buffer_append(plan, request->sealed, VARSIZE(request->sealed));
    buffer_append(plan, selected, request->loaded->model->column_count * sizeof *selected);
}

Encoder *planned_encoder(const bytea *plan, const Model *model, TupleDesc row_type, const int *positions)
{
    int *columns = memcpy(GBM_NEW(int, model->column_count), (const char *)plan + VARSIZE(plan),
                          model->column_count * sizeof(int));
    for (uint32 c = 0; c < model->column_count; c++)
        columns[c] = columns[c] == NOT_READ ? NOT_READ : positions[columns[c]];
    return encoder_create(model, row_type, columns, NULL);
}

static void score_source(void *argument)
{
    BatchScoring *scoring = argument;
    const BatchRequest *request = &scoring->request;
    const Model *model = request->loaded->model;
    scoring->plan = (ScoringPlan){.key_type = request->key_type, .explains = request->explains};
    SourceScan scan = {.source = &request->source,
                       .columns = list_make1_int(request->key),
                       .sink = SINK_SCORING,
                       .make_plan = start_job,
                       .receive = pass_message,
                       .argument = scoring};
    scoring->selected = select_model_columns(model, &request->source, &scan.columns);
    scan.most_processes = scoring->processes = scan_process_limit(gbm_thread_limit());
    scan.row_cost = row_cost(request->loaded, request->explains);
    scan_run(&scan);
}

void batch_run(const BatchRequest *request, void (*take_message)(void *argument, const bytea *message),
               void *argument)
{
    in_job_memory(score_source, &(BatchScoring){*request, .take_message = take_message, .argument = argument});
}

void batch_cursor_open(BatchCursor *cursor, const BatchRequest *request, const bytea *message)
{
    memcpy(&cursor->rows_left, VARDATA_ANY(message), sizeof cursor->rows_left);
    cursor->row_bytes = values_per_row(request->loaded->model, request->explains) * sizeof(double);
    cursor->next_values = VARDATA_ANY(message) + sizeof cursor->rows_left;
    cursor->next_key = (char *)cursor->next_values + cursor->rows_left * cursor->row_bytes;
    cursor->context = request->loaded->context;
    cursor->is_key_by_value = get_typbyval(request->key_type);
}

bool batch_cursor_next(BatchCursor *cursor)
{
    if (cursor->rows_left == 0)
        return false;
    if (!cursor->is_key_by_value && cursor->key.value)
        pfree(DatumGetPointer(cursor->key.value));
    MemoryContext caller = MemoryContextSwitchTo(cursor->context);
    cursor->key.value = datumRestore(&cursor->next_key, &cursor->key.isnull);
    MemoryContextSwitchTo(caller);
    cursor->values = cursor->next_values;
    cursor->next_values += cursor->row_bytes;
    cursor->rows_left--;
    return true;
}
