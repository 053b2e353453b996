#include "pg/client/engine_client.h"

#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "commands/tablespace.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "pg/client/engine_launch.h"
#include "pg/client/sockets.h"

/* A connection can reach a process just as it leaves. Workers for an absent GPU leave all the time. */
#define CONNECT_ATTEMPTS 40

/* Of the link that is being read or written. */
static int current_patience;

int engine_link_count;

void fail_rank_timeout(void)
{
    ereport(ERROR, errcode(ERRCODE_SYSTEM_ERROR), errmsg(RANK_TIMEOUT_MESSAGE), errhint(RANK_TIMEOUT_HINT));
}

void wire_wait(int socket, bool for_writing)
{
    struct pollfd one = {socket, for_writing ? POLLOUT : POLLIN};
    if (!await_sockets(&one, 1, current_patience))
        fail_rank_timeout();
}

[[noreturn]] static void fail_engine_gone(void)
{
    CHECK_FOR_INTERRUPTS();
    ereport(ERROR, errcode(ERRCODE_EXTERNAL_ROUTINE_EXCEPTION), errmsg("the pg_gbm engine stopped unexpectedly"),
            errdetail("Nothing was stored, and the database is unharmed."),
            errhint("Run the statement again: the engine restarts by itself. The server log may give the cause."));
}

void engine_close(EngineLink *link)
{
    if (link->socket >= 0) {
        close(link->socket);
        ReleaseExternalFD();
        engine_link_count--;
    }
    if (link->ring)
        munmap(link->ring, RING_BYTES);
    link->socket = -1;
    link->ring = NULL;
}

static void close_on_reset(void *link)
{
    engine_close(link);
}

void in_job_memory(void (*work)(void *), void *argument)
{
    MemoryContext own = AllocSetContextCreate(CurrentMemoryContext, "pg_gbm job", ALLOCSET_DEFAULT_SIZES);
    MemoryContext caller = MemoryContextSwitchTo(own);
    PG_TRY();
    {
        work(argument);
    }
    PG_FINALLY();
    {
        MemoryContextSwitchTo(caller);
        MemoryContextDelete(own);
    }
    PG_END_TRY();
}

/* Returns false if nothing listens. */
static bool open_socket(EngineLink *link)
{
    count_socket();
    link->socket = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (link->socket < 0) {
        ReleaseExternalFD();
        ereport(ERROR, errcode_for_socket_access(), errmsg("could not create a socket: %m"));
    }
    engine_link_count++;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", SOCKET_PATH);
    while (connect(link->socket, (struct sockaddr *)&address, sizeof address) != 0) {
        if (errno != EAGAIN && errno != EINTR)
            return false;
        pg_usleep(1000); /* the backlog is full */
        CHECK_FOR_INTERRUPTS();
    }
    return true;
}

EngineLink *engine_connect(Hello hello, int patience)
{
    EngineLink *link = palloc0(sizeof *link);
    *link = (EngineLink){.socket = -1, .patience = patience, .on_reset = {.func = close_on_reset, .arg = link}};
    MemoryContextRegisterResetCallback(CurrentMemoryContext, &link->on_reset);
    hello.idle_seconds = (uint32)gbm_idle_timeout;
    hello.backend = MyProcPid;
    current_patience = patience;
    for (int attempt = 0; attempt < CONNECT_ATTEMPTS; attempt++) {
        MessageHeader welcome;
        bool is_listening = open_socket(link);
        if (is_listening && wire_write(link->socket, &hello, sizeof hello, -1) &&
            wire_read(link->socket, &welcome, sizeof welcome, NULL))
            return link;
        engine_close(link);
        if (hello.needs_context)
            return NULL;
        if (hello.request == REQUEST_STREAM)
            break;
        if (is_listening)
            pg_usleep(1000L * (attempt + 1));
        else
            engine_launch();
    }
    fail_engine_gone();
}

static MessageType read_message(EngineLink *link, ByteBuffer *body)
{
    MessageHeader header;
    body->size = 0;
    current_patience = link->patience;
    if (!wire_read(link->socket, &header, sizeof header, NULL) ||
        !wire_read(link->socket, buffer_extend(body, header.size), header.size, NULL))
        fail_engine_gone();
    return header.type;
}

static void pass_on_report(const EngineLink *link, const Report *report)
{
    if (report->severity != SEVERITY_NOTICE || !link->hides_notices)
        raise_report(report);
}

MessageType engine_receive_any(EngineLink *link, ByteBuffer *body)
{
    MessageType type = read_message(link, body);
    if (type == MESSAGE_REPORT)
        pass_on_report(link, BUFFER_ITEMS(body, Report));
    return type;
}

static bool receive_message(EngineLink *link, MessageType type, ByteBuffer *body, bool forgives_no_device)
{
    for (MessageType received; (received = read_message(link, body)) != type;) {
        if (received != MESSAGE_REPORT)
            continue; /* an answer that was overtaken by a failure */
        if (forgives_no_device && strcmp(BUFFER_ITEMS(body, Report)->sqlstate, SQLSTATE_NO_DEVICE) == 0)
            return false;
        pass_on_report(link, BUFFER_ITEMS(body, Report));
    }
    return true;
}

ByteBuffer engine_receive(EngineLink *link, MessageType type)
{
    ByteBuffer body = {};
    receive_message(link, type, &body, false);
    return body;
}

bool engine_try_receive(EngineLink *link, MessageType type, ByteBuffer *body)
{
    return receive_message(link, type, body, true);
}

void engine_send(EngineLink *link, MessageType type, const void *data, size_t size, int passed)
{
    current_patience = link->patience;
    /* The engine gives its reason before it closes a connection, and no second WELCOME ever comes. */
    if (!wire_send(link->socket, type, data, size, passed))
        engine_receive(link, MESSAGE_WELCOME);
}

JobSettings job_settings(int64 n_jobs)
{
    int threads = gbm_thread_limit();
    JobSettings settings = {
        .memory_limit = (uint64)gbm_memory_limit * KIB,
        .gpu_memory_limit = (uint64)gbm_gpu_memory_limit * KIB,
        .spill_limit = temp_file_limit < 0 ? UINT64_MAX : (uint64)temp_file_limit * KIB,
        .threads = n_jobs > 0 ? (int)Min(n_jobs, threads) : threads,
    };
    StaticAssertStmt(sizeof settings.spill_directory >= MAXPGPATH, "a path must fit");
    PrepareTempTablespaces();
    Oid tablespace = GetNextTempTableSpace();
    TempTablespacePath(settings.spill_directory, OidIsValid(tablespace) ? tablespace : MyDatabaseTableSpace);
    return settings;
}

EngineLink *engine_request(Hello hello, const JobSettings *settings, const ByteBuffer *model, int progress_file,
                           int patience)
{
    EngineLink *link = engine_connect(hello, hello.most_jobs ? 0 : patience);
    if (!link)
        return NULL;
    link->hides_notices = settings->options.verbosity <= 0;
    current_patience = link->patience = patience;
    /* If a write fails, the engine's reason is waiting to be read. */
    MessageHeader header = {MESSAGE_START, (uint32)(sizeof *settings + model->size)};
    if (wire_write(link->socket, &header, sizeof header, progress_file) &&
        wire_write(link->socket, settings, sizeof *settings, -1))
        wire_write(link->socket, model->data, model->size, -1);
    return link;
}

bool engine_await_start(EngineLink *link, DeviceKind kind, Started *started)
{
    ByteBuffer body = {};
    if (link && receive_message(link, MESSAGE_STARTED, &body, kind == DEVICE_AUTO)) {
        *started = *BUFFER_ITEMS(&body, Started);
        return true;
    }
    if (link)
        engine_close(link);
    return false;
}
