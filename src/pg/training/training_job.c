#include "pg/training/training_job.h"

#include "catalog/objectaddress.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "pg/client/progress.h"
#include "pg/model_bytes.h"
#include "pg/registry/registry.h"
#include "pg/shards/coordinator.h"
#include "pg/training/columns.h"

typedef struct Training {
    TrainingCall *call;
    MemoryContext caller;
    Model *request;
    Assignment assignment;
    Team team;
    RowTally tally;
} Training;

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
    call->fitted_rows = row_set_pack(&training->tally.seen, hash_columns(request), training->tally.fingerprint);
    MemoryContextSwitchTo(own);
    return !are_same_rows(call->fitted_rows, call->known[0]) && !are_same_rows(call->fitted_rows, call->known[1]);
}

static void report_counts(const Training *training, const char *target)
{
    const RowCounts *counts = &training->tally.counts;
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

static TrainingScan prepare(Training *training)
{
    TrainingCall *call = training->call;
    const Model *initial = call->initial ? model_open(call->initial) : NULL;
    recipe_resolve(&call->recipe, initial);
    TrainingScan scan = {&call->source, .team = &training->team, .tally = &training->tally};
    scan.request = training->request =
        choose_columns(&call->source, call->target, &call->recipe, initial, &scan.positions);
    training->assignment = (Assignment){call->recipe.options, model_encode(scan.request),
                                        recipe_column_rules(&call->recipe, scan.request),
                                        call->recipe.class_weights, .records_rows = call->name != NULL};
    if (initial)
        training->assignment.initial = (ByteBuffer){VARDATA_ANY(call->initial), VARSIZE_ANY_EXHDR(call->initial)};
    training->team = (Team){&training->assignment, call->recipe.device, .progress_file = progress_open(call->name)};
    if (call->name)
        training->tally.seen = row_set_create();
    if (call->withheld && call->known[0] && call->known[0]->columns == hash_columns(scan.request)) {
        scan.withheld = call->withheld;
        scan.fitted = call->known[0];
    }
    return scan;
}

static void read_here(const TrainingScan *scan)
{
    DeviceChoice *devices = &scan->team->devices;
    const Options *options = &scan->team->assignment->options;
    *devices = resolve_devices(*devices);
    if (devices->count > 1 && options->objective == OBJECTIVE_COX && options->verbosity > 0 &&
        !options->only_evaluates)
        ereport(NOTICE, errmsg("the Cox objective needs all rows on one device, and takes the first"));
    if (options->objective == OBJECTIVE_COX || options->only_evaluates)
        devices->count = 1;
    training_scan_run(scan);
}

static void train(void *argument)
{
    TimestampTz start = GetCurrentTimestamp();
    Training *training = argument;
    TrainingCall *call = training->call;
    Team *team = &training->team;
    TrainingScan scan = prepare(training);
    List *shards = read_on_shards(&scan);
    if (!shards)
        read_here(&scan);
    if (call->may_be_empty && training->tally.counts.sent == 0)
        return;
    report_counts(training, call->target);
    if (call->name && !record_rows(training))
        return;

    Finish finish = {training->tally.counts.sent, team->rendezvous};
    ByteBuffer model = shards ? finish_on_shards(shards, team, &finish) : team_finish(team, &finish);
    double read = (double)(team->binned_at - start) / USECS_PER_SEC,
           all = (double)(GetCurrentTimestamp() - start) / USECS_PER_SEC;
    call->timing = (Timing){read, all - read, all};
    MemoryContextSwitchTo(training->caller);
    call->device = shards ? shards_device_name(shards, team) : device_name(&team->devices);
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
