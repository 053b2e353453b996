/* gbm_shard: this server's part in a job that a coordinator runs. The job lasts no longer than the transaction. */
#include "pg/shards/layout.h"

#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "pg/client/progress.h"
#include "pg/rows/scan.h"
#include "pg/shards/order.h"

typedef struct Member {
    MemoryContextCallback on_reset;
    ShardOrder order;
    Team team;
} Member;

static Member *member;

static void forget_member(void *unused)
{
    member = NULL;
}

static TrainingScan check_order(const ShardOrder *order)
{
    if (!gbm_network_interface[0])
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("the setting gbm.network_interface is empty"));
    Source *source = palloc(sizeof *source);
    *source = source_describe(from_utf8(order->query.data));
    TrainingScan scan = {source};
    for (int position = 0; position < source->columns->natts; position++)
        scan.positions = lappend_int(scan.positions, position);
    const char *types = type_signature(source, scan.positions);
    if (strcmp(types, order->types.data) != 0)
        ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
                errmsg("its columns' types are (%s), and the coordinator's (%s)", from_utf8(types),
                       from_utf8(order->types.data)));
    return scan;
}

static bytea *read_rows(const ShardOrder *given, MemoryContext memory)
{
    MemoryContextSetParent(memory, TopTransactionContext);
    MemoryContext caller = MemoryContextSwitchTo(memory);
    member = palloc(sizeof *member);
    *member = (Member){.on_reset = {.func = forget_member}, .order = *given};
    MemoryContextRegisterResetCallback(memory, &member->on_reset);
    const ShardOrder *order = &member->order;
    TrainingScan scan = check_order(order);
    member->team = (Team){&order->assignment,
                          resolve_devices(one_device(order->gpu)),
                          {order->rank, order->ranks, gbm_rank_timeout, .is_apart = true},
                          progress_open(NULL)};
    strlcpy(member->team.shard.interface, gbm_network_interface, sizeof member->team.shard.interface);

    RowTally tally = {.seen = order->assignment.records_rows ? row_set_create() : (RowSet){}};
    scan.request = model_decode(order->assignment.request.data, order->assignment.request.size);
    scan.team = &member->team;
    scan.tally = &tally;
    training_scan_run(&scan);
    MemoryContextSwitchTo(caller);
    const bytea *counts = tally_pack(&tally);
    return join_message(&member->team.rendezvous, sizeof(Rendezvous), VARDATA(counts), VARSIZE(counts) - VARHDRSZ);
}

static bytea *boost(const Finish *finish)
{
    TimestampTz start = GetCurrentTimestamp();
    ByteBuffer model = team_finish(&member->team, finish);
    int64 binning = member->team.binned_at - start;
    return join_message(&binning, sizeof binning, model.data, model.size);
}

PG_FUNCTION_INFO_V1(gbm_shard);
Datum gbm_shard(PG_FUNCTION_ARGS)
{
    MemoryContext memory = AllocSetContextCreate(CurrentMemoryContext, "pg_gbm shard", ALLOCSET_DEFAULT_SIZES);
    MemoryContext caller = MemoryContextSwitchTo(memory);
    ShardOrder order = order_unpack(PG_GETARG_BYTEA_PP(0));
    MemoryContextSwitchTo(caller);
    if (order.step == SHARD_READ && !member)
        PG_RETURN_BYTEA_P(read_rows(&order, memory));
    if (order.step == SHARD_BOOST && member && member->team.links[0])
        PG_RETURN_BYTEA_P(boost(&order.finish));
    if (order.step != SHARD_CHECK)
        ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION), errmsg("gbm_shard was called out of turn"));
    check_order(&order);
    bool has_gpu = order.gpu != NO_GPU && may_use_gpu(order.gpu);
    PG_RETURN_BYTEA_P(join_message(&has_gpu, sizeof has_gpu, NULL, 0));
}
