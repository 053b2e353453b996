#include "pg/training_job.h"

#include <math.h>

#include "catalog/objectaddress.h"
#include "catalog/pg_type.h"
#include "optimizer/optimizer.h"
#include "portability/instr_time.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "pg/columns.h"
#include "pg/model_bytes.h"
#include "pg/progress.h"
#include "pg/registry.h"
#include "pg/scan.h"
#include "pg/training_sink.h"

/* With so many cells times rounds, the GPU is faster even if its context has to start first. */
#define GPU_WORK_PER_THREAD 2e8

/* The number of features in an array or a sparse column is unknown before the scan. */
#define ASSUMED_ELEMENTS 100
#define ASSUMED_ROUNDS 3000

typedef struct Training {
    TrainingCall *call;
    MemoryContext caller;
    Model *request;
    ByteBuffer rules;
    JobSettings settings;
    int processes;
    EngineJob job;
    List *positions; /* of the request's columns, in the source */
    uint64 columns, fingerprint;
    RowCounts counts;
    RowSet seen;
    TupleDesc withheld_type;
    MemoryContext row_memory;
} Training;

static double seconds_since(instr_time start)
{
    instr_time now;
    INSTR_TIME_SET_CURRENT(now);
    INSTR_TIME_SUBTRACT(now, start);
    return INSTR_TIME_GET_DOUBLE(now);
}

static double assumed_features(const Model *request)
{
    double count = 0;
    for (uint32 c = 0; c < request->column_count; c++)
        count += request->columns[c].shape == SHAPE_SCALAR ? 1 : ASSUMED_ELEMENTS;
    return count;
}

static void send_attachments(const Training *training)
{
    const TrainingCall *call = training->call;
    EngineLink *link = training->job.link;
    if (training->rules.size)
        engine_send(link, MESSAGE_COLUMN_RULES, training->rules.data, training->rules.size, -1);
    if (call->recipe.class_weights.size)
        engine_send(link, MESSAGE_CLASS_WEIGHTS, call->recipe.class_weights.data, call->recipe.class_weights.size,
                    -1);
    if (call->initial)
        engine_send(link, MESSAGE_INITIAL_MODEL, VARDATA_ANY(call->initial), VARSIZE_ANY_EXHDR(call->initial), -1);
}

static ByteBuffer start_job(void *argument, double estimated_rows)
{
    Training *training = argument;
    DeviceChoice device = training->call->recipe.device;
    double work = estimated_rows * assumed_features(training->request) *
                  (training->settings.options.chooses_rounds ? ASSUMED_ROUNDS
                                                             : (double)training->settings.options.n_estimators);
    work *= Max(training->settings.options.trials + training->settings.options.folds, 1);
    bool wants_gpu = device.kind == DEVICE_CUDA ||
                     (device.kind == DEVICE_AUTO && work > GPU_WORK_PER_THREAD * sqrt(training->settings.threads));
    ByteBuffer request = model_encode(training->request), plan = {0};
    training->job.progress_file = progress_open(training->call->name);
    if (!wants_gpu || !engine_start_on_gpu(REQUEST_TRAIN, device, &training->settings, &request, &training->job))
        engine_start_on_cpu(REQUEST_TRAIN, &training->settings, &request, &training->job);
    progress_set_device(training->job.progress_file, training->job.gpu);
    send_attachments(training);

    size_t share = gbm_memory_limit * KIB / 16 / training->processes;
    const TrainingCall *call = training->call;
    const FittedRows *fitted = call->withheld ? call->known[0] : NULL;
    size_t fitted_bytes = fitted && fitted->columns == training->columns ? VARSIZE(fitted) : 0;
    *BUFFER_PUSH(&plan, TrainingPlan) = (TrainingPlan){training->job.ticket, Min(share, 64 * MIB), fitted_bytes,
                                                       training->settings.options.objective, call->name != NULL};
    buffer_append(&plan, fitted, fitted_bytes);
    buffer_append(&plan, request.data, request.size);
    return plan;
}

TupleDesc withheld_row_type(const Source *source)
{
    TupleDesc type = CreateTemplateTupleDesc(source->columns->natts + 1);
    for (int number = 1; number < type->natts; number++)
        TupleDescCopyEntry(type, (AttrNumber)number, source->columns, (AttrNumber)number);
    TupleDescInitEntry(type, (AttrNumber)type->natts, PART_COLUMN, INT4OID, -1, 0);
    return type;
}

static void keep_withheld_row(const Training *training, int part, char *columns)
{
    MemoryContext caller = MemoryContextSwitchTo(training->row_memory);
    int count = training->withheld_type->natts;
    Datum *values = GBM_NEW(Datum, count);
    bool *nulls = memset(GBM_NEW(bool, count), true, count - 1);
    ListCell *cell;
    foreach (cell, training->positions)
        values[lfirst_int(cell)] = datumRestore(&columns, &nulls[lfirst_int(cell)]);
    values[count - 1] = Int32GetDatum(part);
    tuplestore_putvalues(training->call->withheld, training->withheld_type, values, nulls);
    MemoryContextSwitchTo(caller);
    MemoryContextReset(training->row_memory);
}

static void take_news(void *argument, const bytea *message)
{
    Training *training = argument;
    TrainingNews news;
    char *rest = (char *)VARDATA_ANY(message) + sizeof news;
    memcpy(&news, VARDATA_ANY(message), sizeof news);
    if (news.part >= 0) {
        keep_withheld_row(training, news.part, rest);
        return;
    }
    training->counts.sent += news.counts.sent;
    training->counts.without_target += news.counts.without_target;
    training->counts.without_weight += news.counts.without_weight;
    training->fingerprint += news.fingerprint;
    row_set_lower_bound(&training->seen, news.bound);
    for (uint64 i = 0, member; i < news.member_count; i++) {
        memcpy(&member, rest + i * sizeof member, sizeof member);
        row_set_add(&training->seen, member);
    }
}

/* All that a row's hash depends on, besides the row. */
static uint64 hash_columns(const Model *request)
{
    uint64 hash = bits_of_double(request->missing);
    for (const Column *column = request->columns; column < request->columns + request->column_count; column++)
        hash +=
            hash_text((uint64)column->shape * DOMAIN_COUNT + column->domain, column->name, strlen(column->name));
    return hash;
}

/* Returns false if the rows are known already. */
static bool record_rows(Training *training)
{
    TrainingCall *call = training->call;
    const Model *request = training->request;
    MemoryContext own = MemoryContextSwitchTo(training->caller);
    List *names = NIL;
    for (int c = 0; c < model_find_role(request, ROLE_TARGET); c++)
        names = lappend(names, from_utf8(request->columns[c].name));
    call->columns = strlist_to_textarray(names);
    call->fitted_rows = row_set_pack(&training->seen, training->columns, training->fingerprint);
    MemoryContextSwitchTo(own);
    return !are_same_rows(call->fitted_rows, call->known[0]) && !are_same_rows(call->fitted_rows, call->known[1]);
}

static void report_counts(const Training *training, const char *target)
{
    const RowCounts *counts = &training->counts;
    if (counts->sent == 0 && counts->without_weight)
        ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
                errmsg("weight column \"%s\" is 0 in every row",
                       (char *)linitial(recipe_columns(&training->call->recipe, "weight"))),
                errhint("Rows of weight 0 count as absent, so nothing is left to train on."));
    if (counts->sent == 0)
        ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
                counts->without_target ? errmsg("target column \"%s\" is NULL in every row", target)
                                       : errmsg("the source has no rows"),
                errhint("Training needs at least one row with a target."));
    if (counts->without_target && training->call->recipe.options.verbosity > 0)
        ereport(NOTICE, errmsg_plural("skipped " UINT64_FORMAT " row in which target column \"%s\" is NULL",
                                      "skipped " UINT64_FORMAT " rows in which target column \"%s\" is NULL",
                                      counts->without_target, counts->without_target, target));
}

static void train(void *argument)
{
    instr_time start;
    INSTR_TIME_SET_CURRENT(start);
    Training *training = argument;
    TrainingCall *call = training->call;
    const Model *initial = call->initial ? model_open(call->initial) : NULL;
    recipe_resolve(&call->recipe, initial);
    SourceScan scan = {.source = &call->source,
                       .sink = SINK_TRAINING,
                       .make_plan = start_job,
                       .receive = take_news,
                       .argument = training};
    training->request = choose_columns(&call->source, call->target, &call->recipe, initial, &scan.columns);
    training->rules = recipe_column_rules(&call->recipe, training->request);
    training->settings = job_settings(call->recipe.options.n_jobs);
    training->settings.options = call->recipe.options;
    scan.most_processes = training->processes = scan_process_limit(training->settings.threads);
    scan.row_cost = assumed_features(training->request) * cpu_operator_cost;
    training->positions = scan.columns;
    training->columns = hash_columns(training->request);
    if (call->name)
        training->seen = row_set_create();
    if (call->withheld) {
        training->withheld_type = withheld_row_type(&call->source);
        training->row_memory = AllocSetContextCreate(CurrentMemoryContext, "pg_gbm row", ALLOCSET_SMALL_SIZES);
    }
    scan_run(&scan);
    if (call->may_be_empty && training->counts.sent == 0)
        return;
    report_counts(training, call->target);
    if (call->name && !record_rows(training))
        return;

    engine_send(training->job.link, MESSAGE_FINISH, &training->counts.sent, sizeof training->counts.sent, -1);
    engine_receive(training->job.link, MESSAGE_BINNED);
    double read_seconds = seconds_since(start);
    ByteBuffer model = engine_receive(training->job.link, MESSAGE_MODEL);
    double seconds = seconds_since(start);
    call->timing = (Timing){training->job.gpu, read_seconds, seconds - read_seconds, seconds};
    MemoryContextSwitchTo(training->caller);
    call->result = model_seal(&model);
}

TrainingCall training_call(Oid function, const char *name, const char *target, Jsonb *options)
{
    TrainingCall call = {.name = name, .target = target, .recipe = recipe_parse(options)};
    const JsonbValue *initial = recipe_value(&call.recipe, "init_model");
    if (initial)
        call.initial = DatumGetByteaP(
            registry_fetch(function, cstring_to_text(option_string("init_model", initial)), LIVE_VERSION, NULL));
    return call;
}

void run_training(TrainingCall *call)
{
    in_job_memory(train, &(Training){.call = call, .caller = CurrentMemoryContext});
}
