/* gbm_retrain: runs a stored recipe as its owner, and records what came of it. */
#include "pg/registry/retrain.h"

#include <math.h>

#include "access/xact.h"
#include "commands/async.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "parser/parse_relation.h"
#include "storage/lmgr.h"
#include "utils/resowner.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "pg/model_bytes.h"
#include "pg/registry/comparison.h"
#include "pg/registry/privileged.h"
#include "pg/registry/versions.h"

#define KEPT_RUNS 1000

typedef struct StoredVersion {
    int32 number; /* 0 if there is none */
    const bytea *model;
    const FittedRows *fitted_rows;
    double skill;
    Origin origin;
    ArrayType *columns;
} StoredVersion;

typedef struct Run {
    Oid function;
    const char *name;
    Standing standing;
    TimestampTz started;
    const char *outcome, *detail;
    int32 version;
    Verdict verdict;
} Run;

static void *pointer_in(NullableDatum datum)
{
    return DatumGetPointer(datum.value);
}

/* The first one that `choice` leaves. */
static StoredVersion read_version(Oid function, const char *name, const char *choice)
{
    NullableDatum *row = REGISTRY_SQL(
        function,
        psprintf(
            "SELECT version, model, fitted_rows, coalesce(skill, 'NaN'), columns, source, target, options, query,"
            "  settings, trusted::oid[] FROM @.gbm_versions JOIN @.gbm_registry USING (name) WHERE name = $1 AND "
            "%s LIMIT 1",
            choice),
        text_parameter(name));
    if (!row)
        return (StoredVersion){.skill = NAN};
    StoredVersion version = {DatumGetInt32(row[0].value), pointer_in(row[1]), pointer_in(row[2]),
                             DatumGetFloat8(row[3].value), .columns = pointer_in(row[4])};
    if (!row[8].isnull)
        version.origin = (Origin){text_to_cstring(pointer_in(row[5])),
                                  text_to_cstring(pointer_in(row[6])),
                                  pointer_in(row[7]),
                                  text_to_cstring(pointer_in(row[8])),
                                  pointer_in(row[9]),
                                  pointer_in(row[10])};
    return version;
}

static StoredVersion read_recipe(Oid function, const char *name, Oid owner)
{
    StoredVersion version = read_version(
        function, name, "query IS NOT NULL ORDER BY version IS DISTINCT FROM live_version, version DESC");
    if (!version.number)
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("model \"%s\" has no recipe", name),
                errhint("Only a model from gbm_train can be retrained."));
    if (!GetUserNameFromId(owner, true))
        ereport(
            ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
            errmsg("the owner of model \"%s\" no longer exists", name),
            errhint("A recipe runs only with its owner's rights. Drop the model, and train it as another role."));
    return version;
}

void check_recipe_lasts(Oid function, const char *name, Oid owner)
{
    StoredVersion recipe = read_recipe(function, name, owner);
    Impersonation before = impersonate(owner);
    if (isQueryUsingTempRelation(origin_enter(&recipe.origin).query))
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("model \"%s\" was trained on a temporary table", name),
                errhint("A scheduled run has a session of its own. Train on a permanent table or view."));
    impersonation_end(before);
}

static TrainingCall frozen_call(const Run *run, const StoredVersion *recipe)
{
    Source source = origin_enter(&recipe->origin);
    TrainingCall call = training_call(run->function, run->name, recipe->origin.target, recipe->origin.options);
    call.source = source;
    recipe_freeze(&call.recipe, model_open(recipe->model), recipe->columns);
    return call;
}

static void store_candidate(Run *run, const StoredVersion *recipe, const TrainingCall *call)
{
    Standing now = lock_model(run->function, run->name);
    if (now.owner != run->standing.owner)
        fail_no_model(run->name);
    run->detail = run->verdict.objection;
    run->outcome = run->detail ? "rejected" : "promoted";
    if (!run->detail && now.mark.live_version != run->standing.mark.live_version) {
        run->detail = "another version was made live meanwhile";
        run->outcome = "stored";
    }
    run->version = store_version(run->function, &(Version){run->name, run->outcome, call->result, &recipe->origin,
                                                           call, run->verdict.skill});
}

static void retrain(Run *run)
{
    StoredVersion recipe = read_recipe(run->function, run->name, run->standing.owner),
                  live = read_version(run->function, run->name, "version = live_version"),
                  rejected =
                      read_version(run->function, run->name,
                                   "version = last_version AND outcome = 'rejected' AND NOT EXISTS ("
                                   "SELECT FROM @.gbm_run_log l WHERE l.name = $1 AND l.version = last_version"
                                   " AND l.live_version IS DISTINCT FROM gbm_registry.live_version)");
    Impersonation before = impersonate(run->standing.owner);
    TrainingCall call = frozen_call(run, &recipe);
    call.known[0] = live.number ? live.fitted_rows : recipe.fitted_rows;
    call.known[1] = rejected.fitted_rows;
    Tuplestorestate *withheld = call.withheld = tuplestore_begin_heap(false, false, work_mem);
    run_training(&call);
    if (call.result)
        run->verdict = judge_candidate(&call, live.model, live.skill);
    if (call.result && !run->verdict.objection && run->verdict.rows) {
        call = frozen_call(run, &recipe);
        call.recipe.options.verbosity = 0;
        run_training(&call);
    }
    tuplestore_end(withheld);
    impersonation_end(before);

    if (call.result) {
        store_candidate(run, &recipe, &call);
    } else if (are_same_rows(call.fitted_rows, call.known[0])) {
        run->outcome = "unchanged";
        run->version = live.number ? live.number : recipe.number;
    } else {
        run->outcome = "rejected";
        run->version = rejected.number;
        run->detail = "the rows are the same as when this version was rejected";
    }
}

/* A cancel is the caller's wish, and still ends the statement. */
static void retrain_or_note_failure(Run *run)
{
    MemoryContext caller = CurrentMemoryContext;
    ResourceOwner resources = CurrentResourceOwner;
    BeginInternalSubTransaction(NULL);
    MemoryContextSwitchTo(caller);
    PG_TRY();
    {
        retrain(run);
        ReleaseCurrentSubTransaction();
    }
    PG_CATCH();
    {
        MemoryContextSwitchTo(caller);
        ErrorData *error = CopyErrorData();
        FlushErrorState();
        RollbackAndReleaseCurrentSubTransaction();
        MemoryContextSwitchTo(caller);
        CurrentResourceOwner = resources;
        if (error->sqlerrcode == ERRCODE_QUERY_CANCELED)
            ReThrowError(error);
        *run = (Run){run->function,  run->name, run->standing,      run->started, "failed",
                     error->message, 0,         {NULL, 0, NAN, NAN}};
        ereport(WARNING, errcode(error->sqlerrcode),
                errmsg("retraining model \"%s\" failed: %s", run->name, error->message),
                errdetail("The live version stays."), error->hint ? errhint("%s", error->hint) : 0);
    }
    PG_END_TRY();
    MemoryContextSwitchTo(caller);
    CurrentResourceOwner = resources;
}

/* Anyone may listen, so the notification does not name the model. */
static void record_run(const Run *run)
{
    Parameter name = text_parameter(run->name);
    if (lock_model(run->function, run->name).owner != run->standing.owner)
        fail_no_model(run->name);
    NullableDatum *row = REGISTRY_SQL(run->function,
                                      "INSERT INTO @.gbm_run_log (name, started_at, seconds, outcome, version, "
                                      "live_version, rows, metric, compared_rows,"
                                      "  score, live_score, detail) "
                                      "SELECT $1, $2, extract(epoch FROM clock_timestamp() - $2), $3, version, "
                                      "nullif($5, 0), rows, metric, $6, $7, $8, $9 "
                                      "FROM (SELECT) one LEFT JOIN @.gbm_versions ON name = $1 AND version = $4 "
                                      "RETURNING jsonb_build_object('run', run, 'outcome', outcome)::text",
                                      name, ((Parameter){TIMESTAMPTZOID, TimestampTzGetDatum(run->started)}),
                                      text_parameter(run->outcome), INT_PARAMETER(run->version),
                                      INT_PARAMETER(run->standing.mark.live_version),
                                      INT_PARAMETER(run->verdict.rows), float_parameter(run->verdict.score),
                                      float_parameter(run->verdict.live_score), text_parameter(run->detail));
    Async_Notify("pg_gbm", TextDatumGetCString(row->value));
    REGISTRY_SQL(run->function,
                 "DELETE FROM @.gbm_run_log WHERE run IN (SELECT run FROM @.gbm_run_log WHERE name = $1 ORDER BY "
                 "run DESC OFFSET $2)",
                 name, INT_PARAMETER(KEPT_RUNS));
}

PG_FUNCTION_INFO_V1(gbm_retrain);
Datum gbm_retrain(PG_FUNCTION_ARGS)
{
    Run run = {fcinfo->flinfo->fn_oid, required_text_argument(fcinfo, 0, "name"),
               .verdict = {NULL, 0, NAN, NAN, NAN}};
    require_owner(run.function, run.name);
    /* Runs take turns, and each sees what the last one did. Promoting and dropping need not wait for them. */
    LockDatabaseObject(registry_table(run.function, "gbm_registry"),
                       hash_bytes((const unsigned char *)run.name, (int)strlen(run.name)), 0, ExclusiveLock);
    PushActiveSnapshot(GetTransactionSnapshot());
    run.standing = require_owner(run.function, run.name);
    run.started = GetCurrentTimestamp();
    retrain_or_note_failure(&run);
    PopActiveSnapshot();
    record_run(&run);
    return version_summary(run.function, run.name, run.version, run.outcome);
}
