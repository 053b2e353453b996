/*
 * A worker process: its sessions and their threads. A CPU worker or a rank serves one request, and the supervisor
 * ends it if that client leaves. Any other GPU worker keeps its context for later requests, until it has been idle
 * or the context breaks.
 */
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "boost/ranks.h"
#include "engine/engine.h"

/* Room for a failure and a description, before the job's own limit is known. */
#define FIRST_MEMORY_LIMIT MIB

/* Backends come first when the CPUs are busy. */
#define CPU_NICENESS 10

typedef struct Connection {
    struct Connection *next; /* among the streams */
    Hello hello;
    int socket;
    Session *session;
} Connection;

static int worker_gpu;
static pthread_mutex_t device_lock = PTHREAD_MUTEX_INITIALIZER;
static const Device *worker_device;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards what follows */
static pthread_cond_t stream_ended = PTHREAD_COND_INITIALIZER;
static Session *sessions;
static Connection *streams;
static uint32_t last_job;
static int connection_count;
static time_t last_active;

void session_send(int socket, MessageType type, const void *data, size_t size)
{
    if (!wire_send(socket, type, data, size, -1))
        gbm_fail(SQLSTATE_CANCELED, NULL, "the job was cancelled");
}

void session_publish(Session *session)
{
    pthread_mutex_lock(&lock);
    session->started.ticket = (Ticket){getpid(), ++last_job};
    session->next = sessions;
    sessions = session;
    pthread_mutex_unlock(&lock);
    session_send(session->socket, MESSAGE_STARTED, &session->started, sizeof session->started);
}

/* Returns once no stream uses the session. */
static void session_withdraw(Session *session)
{
    pthread_mutex_lock(&lock);
    for (Session **link = &sessions; *link; link = &(*link)->next)
        if (*link == session) {
            *link = session->next;
            break;
        }
    for (const Connection *stream = streams; stream;)
        if (stream->session == session) {
            shutdown(stream->socket, SHUT_RDWR);
            pthread_cond_wait(&stream_ended, &lock);
            stream = streams;
        } else {
            stream = stream->next;
        }
    pthread_mutex_unlock(&lock);
}

static bool has_client_left(Job *job)
{
    struct pollfd client = {.fd = ((Session *)job)->socket, .events = POLLRDHUP};
    return poll(&client, 1, 0) > 0;
}

/* The ranks all have the same to say. */
static void send_report(Job *job, const Report *report)
{
    if (own_rank() == 0)
        session_send(((Session *)job)->socket, MESSAGE_REPORT, report, sizeof *report);
}

static void open_device(void *unused)
{
    if (!worker_device)
        worker_device = worker_gpu == NO_GPU ? &CPU_DEVICE : cuda_open(worker_gpu);
}

static void describe_device(const Session *session)
{
    DeviceStatus status;
    session->device->describe(&status);
    status.jobs = (int32_t)session->hello.lone_jobs;
    pthread_mutex_lock(&lock);
    for (const Session *other = sessions; other; other = other->next)
        status.jobs++;
    pthread_mutex_unlock(&lock);
    session_send(session->socket, MESSAGE_FACTS, &status, sizeof status);
}

static void serve_session(void *argument)
{
    Session *session = argument;
    job_locked(&device_lock, open_device, NULL);
    session->device = worker_device;
    if (session->hello.needs_context && !worker_device->is_started())
        gbm_fail(SQLSTATE_NO_DEVICE, NULL, "the GPU has no context");
    if (session->hello.request == REQUEST_DESCRIBE)
        describe_device(session);
    else if (session->hello.request == REQUEST_TRAIN)
        serve_training(session);
    else
        serve_scoring(session);
}

static void run_session(const Connection *connection)
{
    Session session = {
        .job = {.memory_limit = FIRST_MEMORY_LIMIT,
                .threads = 1,
                .progress_file = -1,
                .is_cancelled = has_client_left,
                .report = send_report,
                .lock = PTHREAD_MUTEX_INITIALIZER},
        .hello = connection->hello,
        .socket = connection->socket,
    };
    bool succeeded = job_try(&session.job, serve_session, &session);
    if (!succeeded)
        wire_send(session.socket, MESSAGE_REPORT, &session.job.failure, sizeof(Report), -1);
    if (needs_own_process(&session.hello))
        _exit(EXIT_SUCCESS);
    session_withdraw(&session);
    if (session.store.device && session.device->is_broken())
        _exit(EXIT_SUCCESS);
    close(session.job.progress_file);
    store_close(&session.store);
    job_release(&session.job);
}

static void serve_connection_stream(void *argument)
{
    const Connection *stream = argument;
    serve_stream(stream->session, stream->socket);
}

static void run_stream(Connection *stream)
{
    pthread_mutex_lock(&lock);
    for (Session *session = sessions; session; session = session->next)
        if (session->started.ticket.job == stream->hello.ticket.job)
            stream->session = session;
    stream->next = streams;
    streams = stream;
    pthread_mutex_unlock(&lock);

    if (stream->session && !job_try(&stream->session->job, serve_connection_stream, stream))
        wire_send(stream->socket, MESSAGE_REPORT, &stream->session->job.failure, sizeof(Report), -1);

    pthread_mutex_lock(&lock);
    Connection **link = &streams;
    while (*link != stream)
        link = &(*link)->next;
    *link = stream->next;
    pthread_cond_broadcast(&stream_ended);
    pthread_mutex_unlock(&lock);
}

static void close_connection(Connection *connection)
{
    shutdown(connection->socket, SHUT_RDWR); /* the supervisor may hold it too */
    close(connection->socket);
    free(connection);
    pthread_mutex_lock(&lock);
    /* A worker without a device leaves only now, when every client that it welcomed has had its answer. */
    if (--connection_count == 0 && !worker_device)
        _exit(EXIT_SUCCESS);
    last_active = time(NULL);
    pthread_mutex_unlock(&lock);
}

static void *run_connection(void *argument)
{
    Connection *connection = argument;
    wire_send(connection->socket, MESSAGE_WELCOME, NULL, 0, -1);
    if (connection->hello.request == REQUEST_STREAM)
        run_stream(connection);
    else
        run_session(connection);
    close_connection(connection);
    return NULL;
}

static void start_connection(const Hello *hello, int socket)
{
    Connection *connection = malloc(sizeof *connection);
    if (!connection) {
        close(socket);
        return;
    }
    *connection = (Connection){.hello = *hello, .socket = socket};
    pthread_mutex_lock(&lock);
    connection_count++;
    pthread_mutex_unlock(&lock);
    pthread_t thread;
    if (pthread_create(&thread, NULL, run_connection, connection) == 0)
        pthread_detach(thread);
    else
        close_connection(connection);
}

static bool has_been_idle(uint32_t seconds)
{
    pthread_mutex_lock(&lock);
    bool is_idle = connection_count == 0 && time(NULL) - last_active > (time_t)seconds;
    pthread_mutex_unlock(&lock);
    return is_idle;
}

/* The job's own thread is stuck in the network, and only the end of the process gets it out. */
static void leave_if_overdue(void)
{
    pthread_mutex_lock(&lock);
    const Ranks *ranks = sessions ? sessions->job.ranks : NULL;
    double deadline = ranks ? ranks->deadline : 0;
    if (deadline > 0 && monotonic_seconds() > deadline) {
        Report report = {SEVERITY_ERROR, SQLSTATE_SYSTEM, RANK_TIMEOUT_MESSAGE, RANK_TIMEOUT_HINT};
        wire_send(sessions->socket, MESSAGE_REPORT, &report, sizeof report, -1);
        _exit(EXIT_SUCCESS);
    }
    pthread_mutex_unlock(&lock);
}

/* When memory runs out, the kernel should end this process rather than a backend. */
static void volunteer_for_oom_killer(void)
{
    int file = open("/proc/self/oom_score_adj", O_WRONLY);
    if (file >= 0) {
        [[maybe_unused]] ssize_t written = write(file, "1000", 4);
        close(file);
    }
}

void run_worker(int control, int gpu)
{
    worker_gpu = gpu;
    last_active = time(NULL);
    prctl(PR_SET_NAME, gpu == NO_GPU ? "pg_gbm_cpu" : "pg_gbm_gpu");
    volunteer_for_oom_killer();
    if (gpu == NO_GPU)
        setpriority(PRIO_PROCESS, 0, CPU_NICENESS);

    struct pollfd watched = {.fd = control, .events = POLLIN};
    for (Hello hello = {.idle_seconds = 1};;) {
        if (poll(&watched, 1, 1000) <= 0) {
            leave_if_overdue();
            if (has_been_idle(hello.idle_seconds))
                _exit(EXIT_SUCCESS);
            continue;
        }
        MessageHeader header;
        int socket = -1;
        if (!wire_read(control, &header, sizeof header, &socket) || !wire_read(control, &hello, sizeof hello, NULL))
            _exit(EXIT_SUCCESS);
        if (hello.is_rank)
            prctl(PR_SET_NAME, "pg_gbm_rank");
        start_connection(&hello, socket);
    }
}
