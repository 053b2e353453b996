/*
 * gbm_schedule and gbm_unschedule. A job only ever calls gbm_retrain, as a role that may call it anyway, so pg_gbm
 * files it with its own owner's rights and users need none on pg_cron.
 *
 * pg_cron lives in one database. From any other, a background worker files the job there. That cannot be rolled
 * back, so a deferred trigger does it as the transaction commits.
 */
#include "pg/registry/schedule.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/pg_authid.h"
#include "commands/dbcommands.h"
#include "commands/extension.h"
#include "commands/trigger.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "storage/dsm.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "pg/registry/privileged.h"
#include "pg/registry/retrain.h"
#include "pg/registry/versions.h"

#define INSTALL_HINT                                                                                         \
    "Install pg_cron, add it to shared_preload_libraries, restart, and run CREATE EXTENSION pg_cron in the " \
    "database "                                                                                              \
    "that cron.database_name names. Any other scheduler can call gbm_retrain instead."

typedef struct CronJob {
    char name[NAMEDATALEN], database[NAMEDATALEN], user[NAMEDATALEN];
    char schedule[256]; /* empty to remove the job */
    char command[1024];

    /* For the worker, and from it. */
    char cron_database[NAMEDATALEN];
    bool is_filed;
    int error_code;
    char error[512];
} CronJob;

[[noreturn]] static void fail_no_cron(void)
{
    ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
            errmsg("scheduling needs the extension pg_cron"), errhint(INSTALL_HINT));
}

/* NULL unless pg_cron is loaded. Until then, anyone could set its settings. */
static const char *cron_database(void)
{
    const char *name = GetConfigOption("cron.database_name", true, false);
    return name && !(GetConfigOptionFlags("cron.database_name", false) & GUC_CUSTOM_PLACEHOLDER) ? name : NULL;
}

static bool is_cron_here(void)
{
    return cron_database() && strcmp(cron_database(), get_database_name(MyDatabaseId)) == 0;
}

static CronJob describe_job(Oid function, const char *model, const char *schedule, Oid runner)
{
    CronJob job = {};
    strlcpy(job.database, get_database_name(MyDatabaseId), sizeof job.database);
    Datum digest = DirectFunctionCall1(
        md5_text, CStringGetTextDatum(psprintf("%s.%s", quote_identifier(job.database), model)));
    snprintf(job.name, sizeof job.name, "pg_gbm %s", TextDatumGetCString(digest));
    snprintf(job.command, sizeof job.command, "SELECT outcome FROM %s.gbm_retrain(%s::text)",
             quote_identifier(get_namespace_name(get_func_namespace(function))), quote_literal_cstr(model));
    if (schedule) {
        strlcpy(job.schedule, schedule, sizeof job.schedule);
        strlcpy(job.user, GetUserNameFromId(runner, false), sizeof job.user);
    }
    return job;
}

/* As a superuser, in pg_cron's database. */
static void file_job(const CronJob *job)
{
    if (!OidIsValid(get_extension_oid("pg_cron", true))) {
        if (job->schedule[0])
            fail_no_cron();
        return;
    }
    Parameter parameters[] = {text_parameter(job->name), text_parameter(job->schedule),
                              text_parameter(job->command), text_parameter(job->database),
                              text_parameter(job->user)};
    run_sql("SELECT cron.unschedule(jobid) FROM cron.job WHERE jobname::text = $1", parameters, 1);
    if (job->schedule[0])
        run_sql("SELECT cron.schedule_in_database($1, $2, $3, $4, $5)", parameters, lengthof(parameters));
}

static CronJob *workers_job;

static void pass_error_back(ErrorData *error)
{
    if (error->elevel >= ERROR) {
        workers_job->error_code = error->sqlerrcode;
        strlcpy(workers_job->error, error->message, sizeof workers_job->error);
    }
}

PGDLLEXPORT void gbm_schedule_worker(Datum handle);
void gbm_schedule_worker(Datum handle)
{
    pqsignal(SIGTERM, die);
    BackgroundWorkerUnblockSignals();
    dsm_segment *segment = dsm_attach(DatumGetUInt32(handle));
    if (!segment)
        return;
    workers_job = dsm_segment_address(segment);
    emit_log_hook = pass_error_back;
    BackgroundWorkerInitializeConnection(workers_job->cron_database, NULL, 0);
    StartTransactionCommand();
    PushActiveSnapshot(GetTransactionSnapshot());
    Impersonation before = impersonate(GetUserId());
    file_job(workers_job);
    impersonation_end(before);
    PopActiveSnapshot();
    CommitTransactionCommand();
    workers_job->is_filed = true;
    emit_log_hook = NULL;
}

static void file_job_elsewhere(const CronJob *wanted)
{
    dsm_segment *segment = dsm_create(sizeof(CronJob), 0);
    CronJob *job = memcpy(dsm_segment_address(segment), wanted, sizeof *job);
    strlcpy(job->cron_database, cron_database(), sizeof job->cron_database);
    job->error_code = ERRCODE_CONFIGURATION_LIMIT_EXCEEDED;
    strlcpy(job->error, "no background worker could run", sizeof job->error);
    BackgroundWorker worker = {.bgw_name = "pg_gbm schedule",
                               .bgw_type = "pg_gbm schedule",
                               .bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
                               .bgw_start_time = BgWorkerStart_RecoveryFinished,
                               .bgw_restart_time = BGW_NEVER_RESTART,
                               .bgw_library_name = "$libdir/pg_gbm",
                               .bgw_function_name = "gbm_schedule_worker",
                               .bgw_main_arg = UInt32GetDatum(dsm_segment_handle(segment)),
                               .bgw_notify_pid = MyProcPid};
    BackgroundWorkerHandle *handle;
    if (RegisterDynamicBackgroundWorker(&worker, &handle))
        WaitForBackgroundWorkerShutdown(handle);
    if (!job->is_filed)
        ereport(ERROR, errcode(job->error_code),
                errmsg("could not change the schedule in database \"%s\": %s", job->cron_database, job->error),
                errhint("It needs pg_cron in that database, and a free slot under max_worker_processes."));
    dsm_detach(segment);
}

/* Fires at commit for each change of gbm_registry.schedule, in order. */
PG_FUNCTION_INFO_V1(gbm_schedule_changed);
Datum gbm_schedule_changed(PG_FUNCTION_ARGS)
{
    const TriggerData *trigger = (TriggerData *)fcinfo->context;
    Oid function = fcinfo->flinfo->fn_oid;
    if (!CALLED_AS_TRIGGER(fcinfo) ||
        RelationGetRelid(trigger->tg_relation) != registry_table(function, "gbm_registry"))
        ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
                errmsg("this trigger belongs to gbm_registry"));
    if (cron_database() && !is_cron_here()) {
        TupleDesc type = RelationGetDescr(trigger->tg_relation);
        bool is_null;
        CronJob job = describe_job(
            function, SPI_getvalue(trigger->tg_newtuple, type, SPI_fnumber(type, "name")),
            SPI_getvalue(trigger->tg_newtuple, type, SPI_fnumber(type, "schedule")),
            DatumGetObjectId(SPI_getbinval(trigger->tg_newtuple, type, SPI_fnumber(type, "runner"), &is_null)));
        file_job_elsewhere(&job);
    }
    return PointerGetDatum(NULL);
}

void set_schedule(Oid function, const char *name, const char *schedule, Oid runner)
{
    bool has_changed = REGISTRY_SQL(function,
                                    "UPDATE @.gbm_registry SET schedule = $2, runner = nullif($3, 0)::@.gbm_role "
                                    "WHERE name = $1 AND coalesce(schedule, $2) IS NOT NULL RETURNING 1",
                                    text_parameter(name), text_parameter(schedule), OID_PARAMETER(runner)) != NULL;
    if (has_changed && is_cron_here()) {
        CronJob job = describe_job(function, name, schedule, runner);
        Impersonation before = impersonate(registry_owner(function));
        file_job(&job);
        impersonation_end(before);
    }
}

static bool can_log_in(Oid role)
{
    HeapTuple row = SearchSysCache1(AUTHOID, ObjectIdGetDatum(role));
    bool can = HeapTupleIsValid(row) && ((Form_pg_authid)GETSTRUCT(row))->rolcanlogin;
    if (HeapTupleIsValid(row))
        ReleaseSysCache(row);
    return can;
}

PG_FUNCTION_INFO_V1(gbm_schedule);
Datum gbm_schedule(PG_FUNCTION_ARGS)
{
    Oid function = fcinfo->flinfo->fn_oid;
    const char *name = required_text_argument(fcinfo, 0, "name"),
               *schedule = required_text_argument(fcinfo, 1, "schedule");
    Oid owner = lock_model(function, name).owner, runner = can_log_in(owner) ? owner : GetUserId();
    check_recipe_lasts(function, name, owner);
    if (!schedule[0] || strlen(schedule) >= sizeof((CronJob){}).schedule)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("the schedule is empty or too long"),
                errhint("Write it as cron does, such as '0 3 * * *'."));
    if (!cron_database())
        fail_no_cron();
    if (!can_log_in(runner))
        ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
                errmsg("role \"%s\" cannot log in, which pg_cron needs", GetUserNameFromId(runner, false)),
                errhint("Call gbm_schedule as a member of it that can."));
    set_schedule(function, name, schedule, runner);
    PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(gbm_unschedule);
Datum gbm_unschedule(PG_FUNCTION_ARGS)
{
    const char *name = required_text_argument(fcinfo, 0, "name");
    lock_model(fcinfo->flinfo->fn_oid, name);
    set_schedule(fcinfo->flinfo->fn_oid, name, NULL, InvalidOid);
    PG_RETURN_VOID();
}
