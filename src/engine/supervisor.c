/*
 * Accepts connections and hands each to a worker process. It exits with status 0 whatever happens, because a
 * postmaster that is PID 1 adopts it, and restarts the cluster when a child fails.
 */
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "engine/engine.h"

#define MOST_PEERS 1000 /* further clients wait in the listener's backlog */
enum { WATCH_POSTMASTER, WATCH_LISTENER, FIRST_PEER };

/* A client that has yet to say hello, or with a process, a worker. */
typedef struct Peer {
    pid_t process;
    int gpu;
} Peer;

static struct pollfd watched[FIRST_PEER + MOST_PEERS + 1];
static Peer peers[FIRST_PEER + MOST_PEERS + 1];
static int peer_end = FIRST_PEER;
static uint32_t idle_seconds = 60;
static volatile sig_atomic_t must_leave;

static int add_peer(int socket, pid_t process, int gpu)
{
    watched[peer_end] = (struct pollfd){.fd = socket, .events = POLLIN};
    peers[peer_end] = (Peer){process, gpu};
    return peer_end++;
}

static void remove_peer(int index)
{
    close(watched[index].fd);
    peer_end--;
    watched[index] = watched[peer_end];
    peers[index] = peers[peer_end];
}

static int start_worker(int gpu)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return -1;
    char number[16];
    snprintf(number, sizeof number, "%d", gpu);
    pid_t process = fork();
    if (process == 0) {
        /* This very program, even after an upgrade has replaced its file. Profilers follow an exec, not a fork. */
        dup2(ends[1], PARENT_FD);
        execl("/proc/self/exe", "pg_gbm_engine", "--worker", number, NULL);
        _exit(EXIT_SUCCESS);
    }
    close(ends[1]);
    if (process > 0)
        return add_peer(ends[0], process, gpu);
    fprintf(stderr, "pg_gbm engine: could not fork a worker: %m\n");
    close(ends[0]);
    return -1;
}

static int find_worker(Hello *hello)
{
    int found = -1;
    hello->cpu_jobs = 0;
    for (int i = FIRST_PEER; i < peer_end; i++) {
        if (!peers[i].process)
            continue;
        hello->cpu_jobs += peers[i].gpu == NO_GPU;
        if (hello->request == REQUEST_STREAM ? peers[i].process == hello->ticket.process
                                             : hello->gpu != NO_GPU && peers[i].gpu == hello->gpu)
            found = i;
    }
    return found >= 0 || hello->request == REQUEST_STREAM ? found : start_worker(hello->gpu);
}

/* A client that gets no worker sees its socket close, and tries again or reports it. */
static void hand_over(int client)
{
    Hello hello;
    if (recv(client, &hello, sizeof hello, MSG_DONTWAIT) != sizeof hello)
        return;
    idle_seconds = hello.idle_seconds;
    int worker = find_worker(&hello);
    struct pollfd room = {.fd = worker < 0 ? -1 : watched[worker].fd, .events = POLLOUT};
    if (poll(&room, 1, 1000) == 1 && room.revents == POLLOUT) /* a stopped worker must not stop the supervisor */
        wire_send(room.fd, MESSAGE_HANDOVER, &hello, sizeof hello, client);
}

static void reap_workers(int options)
{
    int status;
    for (pid_t process; (process = waitpid(-1, &status, options)) > 0;)
        if (WIFSIGNALED(status) && options == WNOHANG)
            fprintf(stderr, "pg_gbm engine: worker %d was ended by signal %d\n", process, WTERMSIG(status));
}

static void __attribute__((noreturn)) leave(void)
{
    int lock = lock_socket_directory();
    unlink(SOCKET_PATH);
    close(watched[WATCH_LISTENER].fd);
    close(lock);
    for (int i = FIRST_PEER; i < peer_end; i++)
        if (peers[i].process)
            kill(peers[i].process, SIGKILL);
    reap_workers(0);
    _exit(EXIT_SUCCESS);
}

static void note_signal(int number)
{
    must_leave |= number == SIGTERM;
}

void supervise(int listener)
{
    signal(SIGPIPE, SIG_IGN);
    signal(SIGTERM, note_signal);
    signal(SIGCHLD, note_signal); /* interrupts poll */
    watched[WATCH_POSTMASTER] = (struct pollfd){.fd = PARENT_FD, .events = POLLIN};
    watched[WATCH_LISTENER].fd = listener;
    for (time_t last_client = time(NULL);;) {
        watched[WATCH_LISTENER].events = peer_end < FIRST_PEER + MOST_PEERS ? POLLIN : 0;
        int ready = poll(watched, (nfds_t)peer_end, 1000);
        if (must_leave || (ready > 0 && watched[WATCH_POSTMASTER].revents))
            leave();
        for (int i = peer_end - 1; ready > 0 && i >= FIRST_PEER; i--) {
            if (!watched[i].revents)
                continue;
            if (!peers[i].process)
                hand_over(watched[i].fd);
            remove_peer(i);
        }
        reap_workers(WNOHANG);
        int client =
            ready > 0 && watched[WATCH_LISTENER].revents ? accept4(listener, NULL, NULL, SOCK_CLOEXEC) : -1;
        if (client >= 0) {
            add_peer(client, 0, NO_GPU);
            last_client = time(NULL);
        }
        if (peer_end == FIRST_PEER && time(NULL) - last_client > (time_t)idle_seconds)
            leave();
    }
}
