#include "pg/client/progress.h"

#include <fcntl.h>
#include <math.h>
#include <unistd.h>

#include "funcapi.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "storage/procarray.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "pg/client/engine_client.h"
#include "pg/registry/registry.h"

#define FILE_PREFIX "pg_gbm-progress."

typedef struct ProgressFile {
    Progress progress; /* the engine's part */
    char device[80];
    int32 pid;
    Oid user, database;
    TimestampTz server_start; /* a crash can leave the file behind */
    char name[256];
} ProgressFile;

typedef struct OpenProgress {
    MemoryContextCallback on_reset;
    int file;
    char path[64];
} OpenProgress;

static void remove_file(void *argument)
{
    const OpenProgress *own = argument;
    close(own->file);
    unlink(own->path);
}

int progress_open(const char *model_name)
{
    static uint32 jobs;
    OpenProgress *own = palloc(sizeof *own);
    snprintf(own->path, sizeof own->path, SOCKET_DIRECTORY "/" FILE_PREFIX "%d.%u", MyProcPid, jobs++);
    own->file = BasicOpenFile(own->path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC);
    if (own->file < 0)
        ereport(ERROR, errcode_for_file_access(), errmsg("could not create file \"%s\": %m", own->path));
    own->on_reset = (MemoryContextCallback){.func = remove_file, .arg = own};
    MemoryContextRegisterResetCallback(CurrentMemoryContext, &own->on_reset);
    ProgressFile contents = {
        {.loss = NAN, .seconds_left = NAN}, "", MyProcPid, GetUserId(), MyDatabaseId, PgStartTime, ""};
    strlcpy(contents.name, model_name ? model_name : "", sizeof contents.name);
    if (write(own->file, &contents, sizeof contents) != sizeof contents)
        ereport(ERROR, errcode_for_file_access(), errmsg("could not write file \"%s\": %m", own->path));
    return own->file;
}

void progress_set_device(int file, const char *name)
{
    ProgressFile contents;
    strlcpy(contents.device, name, sizeof contents.device);
    ssize_t written pg_attribute_unused() =
        pwrite(file, contents.device, strlen(contents.device) + 1, offsetof(ProgressFile, device));
}

void progress_set_phase(int file, Phase phase, uint64 rows)
{
    Progress progress = {phase, .rows = rows, .loss = NAN, .seconds = NAN, .seconds_left = NAN};
    ssize_t written pg_attribute_unused() = pwrite(file, &progress, sizeof progress, 0);
}

/* Returns false for a job that has ended, and removes what it may have left. */
static bool read_progress(const char *path, ProgressFile *contents)
{
    int file = OpenTransientFile(path, O_RDONLY);
    if (file < 0)
        return false;
    bool is_whole = read(file, contents, sizeof *contents) == sizeof *contents;
    CloseTransientFile(file);
    if (is_whole && (contents->server_start != PgStartTime || !BackendPidGetProc(contents->pid))) {
        unlink(path);
        return false;
    }
    return is_whole;
}

/* The job's role must own the name, or anyone's job under a free name would show to whoever took that name. */
static bool may_watch(Oid function, const ProgressFile *job)
{
    Standing standing = registry_standing(function, cstring_to_text(job->name));
    return has_privs_of_role(GetUserId(), job->user) ||
           (standing.is_usable && has_privs_of_role(job->user, standing.owner));
}

PG_FUNCTION_INFO_V1(gbm_running_jobs);
Datum gbm_running_jobs(PG_FUNCTION_ARGS)
{
    static const char *const PHASES[] = {"queued", "reading", "binning", "boosting", "refitting"};
    InitMaterializedSRF(fcinfo, 0);
    DIR *directory = AllocateDir(SOCKET_DIRECTORY);
    for (const struct dirent *entry; (entry = ReadDir(directory, SOCKET_DIRECTORY));) {
        ProgressFile job;
        if (strncmp(entry->d_name, FILE_PREFIX, strlen(FILE_PREFIX)) != 0 ||
            !read_progress(psprintf(SOCKET_DIRECTORY "/%s", entry->d_name), &job) || job.database != MyDatabaseId ||
            !may_watch(fcinfo->flinfo->fn_oid, &job))
            continue;
        const Progress *now = &job.progress;
        bool is_early = now->rounds == 0;
        Datum values[] = {Int32GetDatum(job.pid),
                          CStringGetTextDatum(job.name),
                          CStringGetTextDatum(job.device),
                          CStringGetTextDatum(PHASES[now->phase % lengthof(PHASES)]),
                          Int64GetDatum((int64)now->rows),
                          Int32GetDatum((int32)now->round),
                          Int32GetDatum((int32)now->rounds),
                          CStringGetTextDatum(now->metric),
                          Float8GetDatum(now->loss),
                          Float8GetDatum(now->seconds),
                          Float8GetDatum(now->seconds_left)};
        bool nulls[] = {false,
                        !job.name[0],
                        !job.device[0],
                        false,
                        false,
                        is_early,
                        is_early,
                        is_early,
                        isnan(now->loss),
                        isnan(now->seconds),
                        isnan(now->seconds_left)};
        put_row(fcinfo, values, nulls);
    }
    FreeDir(directory);
    return (Datum)0;
}
