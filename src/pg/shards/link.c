#include "pg/shards/link.h"

#include "commands/defrem.h"
#include "libpq-fe.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "pg/client/sockets.h"

typedef struct ShardLink {
    PGconn *connection;
    PGresult *result;
    ByteBuffer reports; /* they wait here, since raising one inside libpq could jump out of it */
    TimestampTz last_heard;
    MemoryContextCallback on_reset;
} ShardLink;

void shard_disconnect(Shard *shard)
{
    if (!shard->link || !shard->link->connection)
        return;
    PQclear(shard->link->result);
    PQfinish(shard->link->connection);
    shard->link->connection = NULL;
    ReleaseExternalFD();
}

static void disconnect_on_reset(void *shard)
{
    shard_disconnect(shard);
}

static const char *field(const PGresult *result, int code)
{
    return PQresultErrorField(result, code) ? PQresultErrorField(result, code) : "";
}

static Report report_of(const PGresult *result, Severity severity)
{
    Report report = {severity};
    strlcpy(report.sqlstate, field(result, PG_DIAG_SQLSTATE), sizeof report.sqlstate);
    strlcpy(report.message, field(result, PG_DIAG_MESSAGE_PRIMARY), sizeof report.message);
    strlcpy(report.hint, field(result, PG_DIAG_MESSAGE_HINT), sizeof report.hint);
    return report;
}

static void keep_notice(void *argument, const PGresult *notice)
{
    ShardLink *link = argument;
    bool warns = strcmp(field(notice, PG_DIAG_SEVERITY_NONLOCALIZED), "WARNING") == 0;
    /* A server that goes down warns of it; the lost connection is the error. */
    if (strncmp(field(notice, PG_DIAG_SQLSTATE), "57", 2) != 0)
        *BUFFER_PUSH(&link->reports, Report) = report_of(notice, warns ? SEVERITY_WARNING : SEVERITY_NOTICE);
}

static bool is_libpq_option(const char *name)
{
    static PQconninfoOption *known;
    known = known ? known : PQconndefaults();
    for (const PQconninfoOption *option = known; option && option->keyword; option++)
        if (strcmp(option->keyword, name) == 0)
            return true;
    return false;
}

static void await_socket(const ShardLink *link, short events)
{
    if (!await_sockets(&(struct pollfd){PQsocket(link->connection), events}, 1, gbm_rank_timeout))
        fail_rank_timeout();
}

static PGconn *start_connection(List *options)
{
    const char **names = GBM_NEW(const char *, list_length(options) + 3),
               **values = GBM_NEW(const char *, list_length(options) + 3);
    int count = 0;
    ListCell *cell;
    foreach (cell, options)
        if (is_libpq_option(lfirst_node(DefElem, cell)->defname)) {
            names[count] = lfirst_node(DefElem, cell)->defname;
            values[count++] = defGetString(lfirst(cell));
        }
    names[count] = "client_encoding";
    values[count++] = "UTF8";
    names[count] = "fallback_application_name";
    values[count] = "pg_gbm";
    count_socket();
    PGconn *connection = PQconnectStartParams(names, values, false);
    if (!connection) {
        ReleaseExternalFD();
        ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"));
    }
    return connection;
}

/* Whoever is no superuser must not borrow the server's own means of logging in. */
const char *shard_connect(Shard *shard)
{
    bool needs_password = true;
    parse_bool(option_or(shard->mapping->options, "password_required", "true"), &needs_password);
    needs_password &= !superuser();
    if (needs_password && !option_or(shard->mapping->options, "password", "")[0])
        return "The user mapping has no password.";

    ShardLink *link = shard->link = palloc(sizeof *link);
    *link = (ShardLink){.on_reset = {.func = disconnect_on_reset, .arg = shard}};
    MemoryContextRegisterResetCallback(CurrentMemoryContext, &link->on_reset);
    link->connection = start_connection(list_concat_copy(shard->server->options, shard->mapping->options));
    for (PostgresPollingStatusType status = PGRES_POLLING_WRITING; status != PGRES_POLLING_OK;
         status = PQconnectPoll(link->connection)) {
        if (status == PGRES_POLLING_FAILED || PQstatus(link->connection) == CONNECTION_BAD)
            return "It could not be reached."; /* postgres_fdw will say why */
        await_socket(link, status == PGRES_POLLING_READING ? POLLIN : POLLOUT);
    }
    PQsetNoticeReceiver(link->connection, keep_notice, link);
    PQsetnonblocking(link->connection, true);
    return needs_password && !PQconnectionUsedPassword(link->connection) ? "It did not ask for the password."
                                                                         : NULL;
}

[[noreturn]] static void fail_lost(const Shard *shard)
{
    ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE),
            errmsg("lost the connection to shard \"%s\"", shard->server->servername),
            errdetail("The job has ended on every shard, and nothing was stored."),
            errhint("Run the statement again once the shard is back."));
}

void shard_send(const Shard *shard, const char *statement, const ByteBuffer *parameter)
{
    PGconn *connection = shard->link->connection;
    if (!PQsendQueryParams(connection, statement, parameter != NULL, NULL,
                           &(const char *){parameter ? parameter->data : NULL},
                           &(int){parameter ? (int)parameter->size : 0}, &(int){1}, 1))
        fail_lost(shard);
    for (int unsent; (unsent = PQflush(connection)); await_socket(shard->link, POLLOUT))
        if (unsent < 0)
            fail_lost(shard);
    shard->link->last_heard = GetCurrentTimestamp();
}

static void name_shard(void *shard)
{
    errcontext("shard \"%s\"", ((const Shard *)shard)->server->servername);
}

static void take_result(const Shard *shard, ByteBuffer *answer, const char **obstacle)
{
    const PGresult *result = shard->link->result;
    if (PQresultStatus(result) == PGRES_TUPLES_OK && PQntuples(result) > 0 && PQnfields(result) > 0)
        buffer_append(answer, PQgetvalue(result, 0, 0), PQgetlength(result, 0, 0));
    if (PQresultStatus(result) == PGRES_TUPLES_OK || PQresultStatus(result) == PGRES_COMMAND_OK)
        return;
    Report report = report_of(result, SEVERITY_ERROR);
    if (strlen(report.sqlstate) != 5 || strcmp(field(result, PG_DIAG_SEVERITY_NONLOCALIZED), "ERROR") != 0)
        fail_lost(shard);
    if (!obstacle)
        raise_report(&report);
    else if (!*obstacle)
        *obstacle = psprintf("Shard \"%s\" says: %s.", shard->server->servername, report_text(report.message));
}

/* Returns true once the statement has ended. */
static bool listen_to(Shard *shard, ByteBuffer *answer, const char **obstacle)
{
    ShardLink *link = shard->link;
    link->last_heard = GetCurrentTimestamp();
    if (!PQconsumeInput(link->connection))
        fail_lost(shard);
    for (bool is_busy = false; !is_busy;) {
        is_busy = PQisBusy(link->connection);
        for (size_t i = 0; i < BUFFER_COUNT(&link->reports, Report); i++)
            raise_report(BUFFER_ITEMS(&link->reports, Report) + i);
        link->reports.size = 0;
        PQclear(link->result);
        link->result = is_busy ? NULL : PQgetResult(link->connection);
        if (!is_busy && !link->result)
            return true;
        if (link->result)
            take_result(shard, answer, obstacle);
    }
    return false;
}

ByteBuffer *shards_await(List *shards, bool watch_one_another, const char **obstacle)
{
    int count = list_length(shards);
    ByteBuffer *answers = GBM_NEW(ByteBuffer, count);
    struct pollfd *sockets = GBM_NEW(struct pollfd, count);
    for (int i = 0; i < count; i++)
        sockets[i] = (struct pollfd){PQsocket(((Shard *)list_nth(shards, i))->link->connection), POLLIN};
    for (int answered = 0; answered < count;) {
        await_sockets(sockets, count, 1);
        for (int i = 0; i < count; i++) {
            Shard *shard = list_nth(shards, i);
            ErrorContextCallback context = {error_context_stack, name_shard, shard};
            error_context_stack = &context;
            if (watch_one_another && !answered)
                shard->link->last_heard = GetCurrentTimestamp();
            if (sockets[i].revents && listen_to(shard, &answers[i], obstacle)) {
                sockets[i].fd = -1;
                answered++;
            }
            if (sockets[i].fd >= 0 &&
                TimestampDifferenceExceeds(shard->link->last_heard, GetCurrentTimestamp(), gbm_rank_timeout * 1000))
                fail_rank_timeout();
            error_context_stack = context.previous;
        }
    }
    return answers;
}
