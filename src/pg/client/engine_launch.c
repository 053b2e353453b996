#include "pg/module.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "postmaster/postmaster.h"

#include "engine/protocol.h"
#include "pg/client/engine_launch.h"

/* The engine is installed beside this library. */
static char *engine_path(void)
{
    Dl_info library;
    if (!dladdr(BUILD_ID, &library))
        elog(ERROR, "could not find the pg_gbm library's own path");
    char *directory = pstrdup(library.dli_fname);
    get_parent_directory(directory);
    return psprintf("%s/pg_gbm_engine", directory);
}

/* In a session of its own, so that the signal that cancels this backend's query does not reach it. */
static int spawn(char *path, pid_t *process)
{
    char *arguments[] = {path, BUILD_ID, NULL};
    sigset_t all, none;
    sigfillset(&all);
    sigemptyset(&none);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, postmaster_alive_fds[POSTMASTER_FD_WATCH], PARENT_FD);
    int error = posix_spawn(process, path, &actions, &attributes, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return error;
}

void fail_upgraded(void)
{
    ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
            errmsg("pg_gbm was upgraded after this session loaded it"), errhint("Reconnect."));
}

void engine_launch(void)
{
    char *path = engine_path();
    pid_t process;
    errno = spawn(path, &process);
    if (errno != 0)
        ereport(ERROR, errcode(ERRCODE_SYSTEM_ERROR), errmsg("could not start the pg_gbm engine \"%s\": %m", path),
                errhint("Check that pg_gbm is installed in full."));
    int status = 0;
    while (waitpid(process, &status, 0) < 0 && errno == EINTR)
        continue;
    if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_OTHER_BUILD)
        fail_upgraded();
    if (status != 0)
        ereport(ERROR, errcode(ERRCODE_SYSTEM_ERROR), errmsg("could not start the pg_gbm engine"),
                errdetail("%s.", wait_result_to_str(status)), errhint("The server log gives the cause."));
}
