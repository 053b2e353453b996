#include "pg/shards/coordinator.h"

#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "pg/client/progress.h"
#include "pg/shards/link.h"
#include "pg/shards/order.h"

/*
 * As postgres_fdw sets up a session. The shard also looks for a closed connection, which is how a job is
 * cancelled.
 */
static const char SET_UP_SESSION[] =
    "SELECT pg_catalog.set_config(column1, column2, false) FROM (VALUES ('search_path', 'pg_catalog'), "
    "('timezone', 'UTC'), ('datestyle', 'ISO'),"
    " ('intervalstyle', 'postgres'), ('extra_float_digits', '3'), ('client_min_messages', 'notice'), "
    "('tcp_keepalives_idle', '60'), ('client_connection_check_interval', '100')) v";

static const char FIND_EXTENSION[] = "SELECT n.nspname::text FROM pg_extension e JOIN pg_namespace n ON n.oid = "
                                     "e.extnamespace WHERE e.extname = 'pg_gbm'";

static ByteBuffer *ask_all(List *shards, const char *statement, const char **obstacle)
{
    ListCell *cell;
    foreach (cell, shards)
        shard_send(lfirst(cell), statement, NULL);
    return shards_await(shards, false, obstacle);
}

static ByteBuffer *order_all(List *shards, ShardOrder order, const char **obstacle)
{
    ListCell *cell;
    foreach (cell, shards) {
        const Shard *shard = lfirst(cell);
        char *query = to_utf8(shard->query.data);
        order.rank = foreach_current_index(cell);
        order.ranks = list_length(shards);
        order.query = (ByteBuffer){query, strlen(query)};
        ByteBuffer packed = order_pack(order);
        shard_send(shard, shard->call, &packed);
        buffer_release(&packed);
    }
    return shards_await(shards, order.step == SHARD_BOOST, obstacle);
}

static const char *connect_all(List *shards)
{
    const char *obstacle = NULL;
    ListCell *cell;
    foreach (cell, shards)
        if ((obstacle = shard_connect(lfirst(cell))))
            return psprintf("Shard \"%s\" cannot be used. %s", ((Shard *)lfirst(cell))->server->servername,
                            obstacle);
    ask_all(shards, SET_UP_SESSION, &obstacle);
    ask_all(shards, "START TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY", &obstacle);
    const ByteBuffer *schemas = ask_all(shards, FIND_EXTENSION, &obstacle);
    foreach (cell, shards) {
        Shard *shard = lfirst(cell);
        const ByteBuffer *schema = &schemas[foreach_current_index(cell)];
        if (!schema->size)
            return obstacle ? obstacle : psprintf("Shard \"%s\" does not have pg_gbm.", shard->server->servername);
        shard->call = psprintf("SELECT %s.gbm_shard($1)", quote_identifier(pnstrdup(schema->data, schema->size)));
    }
    return obstacle;
}

/* `auto` takes GPUs if every shard has one. */
static const char *check_all(List *shards, ShardOrder *order, DeviceKind kind)
{
    const char *obstacle = NULL;
    const ByteBuffer *have_gpus = order_all(shards, *order, &obstacle);
    for (int i = 0; !obstacle && order->gpu != NO_GPU && i < list_length(shards); i++) {
        if (have_gpus[i].size && have_gpus[i].data[0])
            continue;
        order->gpu = NO_GPU;
        if (kind == DEVICE_CUDA)
            obstacle = psprintf("Shard \"%s\" has no such GPU for this role.",
                                ((Shard *)list_nth(shards, i))->server->servername);
    }
    return obstacle;
}

/* Returns what follows the head. */
static ByteBuffer split_answer(const ByteBuffer *answer, void *head, size_t size)
{
    if (answer->size < size)
        ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION), errmsg("a shard's answer is malformed"));
    memcpy(head, answer->data, size);
    return (ByteBuffer){answer->data + size, answer->size - size};
}

List *read_on_shards(const TrainingScan *scan)
{
    Team *team = scan->team;
    const char *obstacle = NULL;
    List *shards = find_shards(scan, &obstacle);
    char *types = shards ? type_signature(scan->source, scan->positions) : "";
    ShardOrder order = {.step = SHARD_CHECK, .gpu = team->devices.gpus[0], .types = {types, strlen(types)}};
    if (shards)
        obstacle = connect_all(shards);
    if (shards && !obstacle)
        obstacle = check_all(shards, &order, team->devices.kind);
    ListCell *cell;
    foreach (cell, obstacle ? shards : NIL)
        shard_disconnect(lfirst(cell));
    if (obstacle && team->assignment->options.verbosity > 0)
        ereport(NOTICE, errmsg("the shards' rows are pulled to this server"), errdetail("%s", obstacle));
    if (obstacle || !shards)
        return NIL;

    team->devices = one_device(order.gpu);
    progress_set_device(team->progress_file, shards_device_name(shards, team));
    progress_set_phase(team->progress_file, PHASE_READING, 0);
    order.step = SHARD_READ;
    order.assignment = *team->assignment;
    const ByteBuffer *answers = order_all(shards, order, NULL);
    for (int i = list_length(shards); i-- > 0;) {
        ByteBuffer counts = split_answer(&answers[i], &team->rendezvous, sizeof team->rendezvous);
        tally_add(scan->tally, counts.data, counts.size);
    }
    return shards;
}

ByteBuffer finish_on_shards(List *shards, Team *team, const Finish *finish)
{
    TimestampTz start = GetCurrentTimestamp();
    int64 binning;
    progress_set_phase(team->progress_file, PHASE_BOOSTING, finish->rows);
    ByteBuffer model = split_answer(order_all(shards, (ShardOrder){.step = SHARD_BOOST, .finish = *finish}, NULL),
                                    &binning, sizeof binning);
    model_header(model.data, model.size);
    ask_all(shards, "COMMIT", NULL);
    team->binned_at = start + binning;
    return model;
}

char *shards_device_name(List *shards, const Team *team)
{
    return psprintf("%s on %d %s", device_name(&team->devices), list_length(shards),
                    list_length(shards) > 1 ? "shards" : "shard");
}
