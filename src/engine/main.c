/*
 * pg_gbm_engine. A backend runs it in the data directory; it binds the socket, detaches the supervisor and
 * returns.
 */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "boost/option_page.h"
#include "engine/engine.h"

[[noreturn]] static void give_up(const char *action)
{
    fprintf(stderr, "pg_gbm engine: could not %s: %m\n", action);
    exit(EXIT_FAILURE);
}

/* The engine's sockets block, so only a signal leads here. */
void wire_wait(int socket, bool for_writing)
{
}

int lock_socket_directory(void)
{
    int directory = open(SOCKET_DIRECTORY, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    while (directory >= 0 && flock(directory, LOCK_EX) != 0 && errno == EINTR)
        continue;
    return directory;
}

/* Returns -1 if a supervisor is listening already. */
static int bind_listener(void)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", SOCKET_PATH);
    int lock = lock_socket_directory(), listener = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (lock < 0 || listener < 0)
        give_up("open " SOCKET_DIRECTORY);
    if (connect(listener, (struct sockaddr *)&address, sizeof address) == 0 || errno == EAGAIN)
        return -1;
    unlink(SOCKET_PATH);
    umask(S_IRWXG | S_IRWXO);
    if (bind(listener, (struct sockaddr *)&address, sizeof address) != 0 || listen(listener, SOMAXCONN) != 0)
        give_up("listen in " SOCKET_DIRECTORY);
    close(lock);
    return listener;
}

/*
 * A postmaster that is PID 1 adopts orphans, and restarts the cluster when one fails. So this process adopts the
 * engine's instead, does nothing that could fail, and exits with 0. Its name keeps it out of `pkill pg_gbm`.
 */
[[noreturn]] static void keep(int listener)
{
    sigset_t all;
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    if (fork() == 0)
        supervise(listener);
    prctl(PR_SET_NAME, "gbm_keeper");
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    closefrom(PARENT_FD);
    while (wait(NULL) > 0)
        continue;
    _exit(EXIT_SUCCESS);
}

int main(int argc, char **argv)
{
    if (argc == 3 && strcmp(argv[1], "--worker") == 0)
        run_worker(PARENT_FD, (int)strtol(argv[2], NULL, 10));
    if (argc != 2) {
        fputs("pg_gbm starts this program by itself. With --options it prints the manual's page of options.\n",
              stderr);
        return EXIT_FAILURE;
    }
    if (strcmp(argv[1], "--options") == 0) {
        print_option_page();
        return EXIT_SUCCESS;
    }
    bool stays = strcmp(argv[1], "--foreground") == 0; /* for profilers and sanitizers */
    if (!stays && strcmp(argv[1], BUILD_ID) != 0)
        return EXIT_OTHER_BUILD;
    if (!stays)
        closefrom(PARENT_FD + 1);
    int listener = bind_listener();
    if (listener < 0)
        return EXIT_SUCCESS;
    if (stays)
        supervise(listener);
    pid_t keeper = fork();
    if (keeper < 0)
        give_up("fork");
    if (keeper == 0)
        keep(listener);
    return EXIT_SUCCESS;
}
