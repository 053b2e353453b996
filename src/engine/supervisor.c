/* Accepts connections, queues training jobs, and hands each to a worker process. */
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "engine/engine.h"

#define MOST_PEERS 1000 /* further clients wait in the listener's backlog */
#define MOST_QUEUED 500 /* which leaves room for the streams of the jobs that run */
enum { WATCH_POSTMASTER, WATCH_LISTENER, FIRST_PEER };

/* The first three are clients. Of those handed over, only training jobs are kept, to see when they end. */
typedef enum PeerKind { PEER_GREETING, PEER_QUEUED, PEER_TRAINING, PEER_WORKER, PEER_GONE } PeerKind;

typedef struct Peer {
    PeerKind kind;
    Hello hello;   /* a worker's first */
    pid_t process; /* the worker, or the one that serves it */
} Peer;

/* In order of arrival. Each peer can start one worker before the gone ones are swept away. */
static struct pollfd watched[FIRST_PEER + 2 * MOST_PEERS + 1];
static Peer peers[FIRST_PEER + 2 * MOST_PEERS + 1];
static int peer_end = FIRST_PEER;
static uint32_t idle_seconds = 60;
static volatile sig_atomic_t must_leave;

static int add_peer(int socket, Peer peer)
{
    watched[peer_end] = (struct pollfd){.fd = socket, .events = POLLIN};
    peers[peer_end] = peer;
    return peer_end++;
}

static void drop_peer(int index)
{
    close(watched[index].fd);
    peers[index].kind = PEER_GONE;
}

static void sweep_peers(void)
{
    int kept = FIRST_PEER;
    for (int i = FIRST_PEER; i < peer_end; i++)
        if (peers[i].kind != PEER_GONE) {
            watched[kept] = watched[i];
            peers[kept++] = peers[i];
        }
    peer_end = kept;
}

static int start_worker(const Hello *hello)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return -1;
    char number[16];
    snprintf(number, sizeof number, "%d", hello->gpu);
    pid_t process = fork();
    if (process == 0) {
        /* This very program, even after an upgrade has replaced its file. Profilers follow an exec, not a fork. */
        dup2(ends[1], PARENT_FD);
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        execl("/proc/self/exe", "pg_gbm_engine", "--worker", number, NULL);
        _exit(EXIT_SUCCESS);
    }
    close(ends[1]);
    if (process > 0)
        return add_peer(ends[0], (Peer){PEER_WORKER, *hello, process});
    fprintf(stderr, "pg_gbm engine: could not fork a worker: %m\n");
    close(ends[0]);
    return -1;
}

static uint32_t count_lone_jobs(int gpu)
{
    uint32_t count = 0;
    for (const Peer *peer = peers + FIRST_PEER; peer < peers + peer_end; peer++)
        count += peer->kind == PEER_TRAINING && peer->hello.gpu == gpu && needs_own_process(&peer->hello);
    return count;
}

static bool can_serve(const Peer *worker, const Hello *hello)
{
    if (hello->request == REQUEST_STREAM)
        return worker->process == hello->ticket.process;
    return worker->hello.gpu == hello->gpu && !needs_own_process(hello) && !needs_own_process(&worker->hello);
}

static int find_worker(const Hello *hello)
{
    for (int i = FIRST_PEER; i < peer_end; i++)
        if (peers[i].kind == PEER_WORKER && can_serve(&peers[i], hello))
            return i;
    return hello->request == REQUEST_STREAM || hello->needs_context ? -1 : start_worker(hello);
}

static void refuse(int client, const Report *report)
{
    wire_send(watched[client].fd, MESSAGE_WELCOME, NULL, 0, -1);
    wire_send(watched[client].fd, MESSAGE_REPORT, report, sizeof *report, -1);
    drop_peer(client);
}

/* A client that gets no worker sees its socket close, and tries again or reports it. */
static void hand_over(int client)
{
    Peer *peer = &peers[client];
    peer->hello.lone_jobs = count_lone_jobs(peer->hello.gpu);
    int worker = find_worker(&peer->hello);
    if (worker < 0 && peer->hello.needs_context) {
        refuse(client, &(Report){SEVERITY_ERROR, SQLSTATE_NO_DEVICE, "the GPU has no context"});
        return;
    }
    /* A stopped worker must not stop the supervisor. */
    struct pollfd room = {.fd = worker < 0 ? -1 : watched[worker].fd, .events = POLLOUT};
    bool is_sent = worker >= 0 && poll(&room, 1, 1000) == 1 && room.revents == POLLOUT &&
                   wire_send(room.fd, MESSAGE_HANDOVER, &peer->hello, sizeof peer->hello, watched[client].fd);
    if (is_sent && peer->hello.request == REQUEST_TRAIN)
        *peer = (Peer){PEER_TRAINING, peer->hello, peers[worker].process};
    else
        drop_peer(client);
}

static void greet(int client)
{
    Hello *hello = &peers[client].hello;
    if (recv(watched[client].fd, hello, sizeof *hello, MSG_DONTWAIT) != sizeof *hello) {
        drop_peer(client);
        return;
    }
    watched[client].events = POLLRDHUP;
    idle_seconds = hello->idle_seconds;
    int queued = 0;
    for (const Peer *other = peers + FIRST_PEER; other < peers + peer_end; other++) {
        queued += other->kind == PEER_QUEUED;
        if (other->kind == PEER_TRAINING && other->hello.backend == hello->backend)
            hello->most_jobs = 0;
    }
    if (!hello->most_jobs)
        hand_over(client);
    else if (queued < MOST_QUEUED)
        peers[client].kind = PEER_QUEUED;
    else
        refuse(client, &(Report){SEVERITY_ERROR, SQLSTATE_CONFIGURED_LIMIT, "too many training jobs are waiting",
                                 "Try again later, or raise gbm.max_jobs."});
}

static void admit_jobs(void)
{
    uint32_t running = 0;
    for (int i = FIRST_PEER; i < peer_end; i++)
        running += peers[i].kind == PEER_TRAINING && peers[i].hello.most_jobs;
    for (int i = FIRST_PEER; i < peer_end; i++)
        if (peers[i].kind == PEER_QUEUED && running < peers[i].hello.most_jobs) {
            hand_over(i);
            running += peers[i].kind == PEER_TRAINING;
        }
}

/* A worker's end closes its jobs. A job's end ends a worker that it had to itself, even one that is stopped. */
static void end_peer(int index)
{
    const Peer ended = peers[index];
    drop_peer(index);
    for (int i = FIRST_PEER; i < peer_end; i++) {
        if (peers[i].process != ended.process)
            continue;
        if (ended.kind == PEER_WORKER && peers[i].kind == PEER_TRAINING)
            drop_peer(i);
        if (ended.kind == PEER_TRAINING && peers[i].kind == PEER_WORKER && needs_own_process(&ended.hello)) {
            kill(ended.process, SIGTERM);
            kill(ended.process, SIGCONT);
        }
    }
}

/* Ends come first, so that a backend's last job is gone before its next one is greeted. */
static void serve_peers(void)
{
    for (PeerKind kind = PEER_GONE; kind-- > PEER_GREETING;)
        for (int i = FIRST_PEER; i < peer_end; i++)
            if (peers[i].kind == kind && watched[i].revents)
                (kind == PEER_GREETING ? greet : end_peer)(i);
    admit_jobs();
    sweep_peers();
}

static void reap_workers(int options)
{
    int status;
    for (pid_t process; (process = waitpid(-1, &status, options)) > 0;)
        if (WIFSIGNALED(status) && WTERMSIG(status) != SIGTERM && options == WNOHANG)
            fprintf(stderr, "pg_gbm engine: worker %d was ended by signal %d\n", process, WTERMSIG(status));
}

[[noreturn]] static void leave(void)
{
    int lock = lock_socket_directory();
    unlink(SOCKET_PATH);
    close(watched[WATCH_LISTENER].fd);
    close(lock);
    for (int i = FIRST_PEER; i < peer_end; i++)
        if (peers[i].kind == PEER_WORKER)
            kill(peers[i].process, SIGKILL);
    reap_workers(0);
    _exit(EXIT_SUCCESS);
}

static void note_signal(int number)
{
    must_leave |= number == SIGTERM;
}

/*
 * Services get a low limit for the sake of select(). A GPU's worker holds two sockets for each session that
 * scores.
 */
static void allow_all_descriptors(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

void supervise(int listener)
{
    allow_all_descriptors();
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN); /* so that a limit on a file's size is an error, like a full disk */
    signal(SIGTERM, note_signal);
    signal(SIGCHLD, note_signal); /* interrupts poll */
    watched[WATCH_POSTMASTER] = (struct pollfd){.fd = PARENT_FD, .events = POLLIN};
    watched[WATCH_LISTENER].fd = listener;
    for (time_t last_client = time(NULL);;) {
        watched[WATCH_LISTENER].events = peer_end < FIRST_PEER + MOST_PEERS ? POLLIN : 0;
        int ready = poll(watched, (nfds_t)peer_end, 1000);
        if (must_leave || (ready > 0 && watched[WATCH_POSTMASTER].revents))
            leave();
        if (ready > 0)
            serve_peers();
        reap_workers(WNOHANG);
        int client =
            ready > 0 && watched[WATCH_LISTENER].revents ? accept4(listener, NULL, NULL, SOCK_CLOEXEC) : -1;
        if (client >= 0) {
            add_peer(client, (Peer){PEER_GREETING});
            last_client = time(NULL);
        }
        if (peer_end == FIRST_PEER && time(NULL) - last_client > (time_t)idle_seconds)
            leave();
    }
}
