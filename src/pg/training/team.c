#include "pg/training/team.h"

#include "utils/timestamp.h"

#include "pg/client/progress.h"
#include "pg/client/sockets.h"

#define LEAST_RANK_MEMORY (32 * MIB)

/* The ranks divide the job's limits among them. */
static JobSettings rank_settings(const Team *team, int rank)
{
    const DeviceChoice *devices = &team->devices;
    JobSettings settings = job_settings(team->assignment->options.n_jobs);
    settings.options = team->assignment->options;
    settings.threads = Max(settings.threads / devices->count, 1);
    settings.memory_limit /= devices->count;
    settings.spill_limit /= devices->count;
    if (settings.memory_limit < LEAST_RANK_MEMORY)
        ereport(ERROR, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
                errmsg("gbm.memory_limit is too low for %d ranks", devices->count),
                errhint("Each needs %zu MB. Raise the setting, or name fewer devices.", LEAST_RANK_MEMORY / MIB));
    Membership *membership = &settings.membership;
    *membership =
        team->shard.ranks ? team->shard : (Membership){rank, devices->count, gbm_rank_timeout, .interface = "lo"};
    for (int i = 0; i < devices->count; i++) {
        membership->gpu_sharers += devices->gpus[i] == devices->gpus[rank];
        for (int j = 0; j < i; j++)
            membership->is_apart |= devices->gpus[i] == devices->gpus[j];
    }
    return settings;
}

/* Shards pass the queue, or two jobs could each hold a shard that the other waits for. */
static bool start_ranks(Team *team, bool needs_context)
{
    const DeviceChoice *devices = &team->devices;
    bool are_ranks = team->shard.ranks > 1 || devices->count > 1;
    bool queues = !team->shard.ranks && !team->assignment->options.only_evaluates;
    team->patience = are_ranks ? gbm_rank_timeout : 0;
    for (int i = 0; i < devices->count; i++) {
        JobSettings settings = rank_settings(team, i);
        Hello hello = {REQUEST_TRAIN, devices->gpus[i], .most_jobs = queues && i == 0 ? gbm_max_jobs : 0,
                       .is_rank = are_ranks, .needs_context = needs_context};
        team->links[i] = engine_request(hello, &settings, &team->assignment->request,
                                        i == 0 ? team->progress_file : -1, team->patience);
    }
    for (int i = devices->count; i-- > 0;) {
        Started started;
        if (!engine_await_start(team->links[i], devices->kind, &started))
            return false;
        team->tickets[i] = started.ticket;
        team->rendezvous = started.rendezvous;
    }
    return true;
}

static void attach(const Team *team, MessageType type, ByteBuffer attachment)
{
    for (int i = 0; attachment.size && i < team->devices.count; i++)
        engine_send(team->links[i], type, attachment.data, attachment.size, -1);
}

void team_start(Team *team, double seconds_saved_by_gpu)
{
    GpuWish wish = wish_for_gpu(team->devices.kind, seconds_saved_by_gpu);
    if (team->devices.kind != DEVICE_AUTO) {
        start_ranks(team, false);
    } else if (wish != WISH_NO_GPU && start_ranks(team, wish == WISH_STARTED_GPU)) {
        team->devices.kind = DEVICE_CUDA;
    } else {
        team->devices = one_device(NO_GPU);
        start_ranks(team, false);
    }
    progress_set_device(team->progress_file, device_name(&team->devices));
    attach(team, MESSAGE_COLUMN_RULES, team->assignment->rules);
    attach(team, MESSAGE_CLASS_WEIGHTS, team->assignment->class_weights);
    attach(team, MESSAGE_INITIAL_MODEL, team->assignment->initial);
}

/* While they work, the ranks watch one another. Once one has finished, the rest must soon. */
ByteBuffer team_finish(Team *team, const Finish *finish)
{
    int count = team->devices.count;
    struct pollfd sockets[MAX_LOCAL_RANKS];
    for (int i = 0; i < count; i++) {
        engine_send(team->links[i], MESSAGE_FINISH, finish, sizeof *finish, -1);
        sockets[i] = (struct pollfd){team->links[i]->socket, POLLIN};
    }
    ByteBuffer bodies[MAX_LOCAL_RANKS] = {};
    for (int finished = 0; finished < count;) {
        if (!await_sockets(sockets, count, finished ? team->patience : 0))
            fail_rank_timeout();
        for (int i = 0; i < count; i++) {
            MessageType type = sockets[i].revents ? engine_receive_any(team->links[i], &bodies[i]) : MESSAGE_REPORT;
            if (type == MESSAGE_BINNED)
                team->binned_at = GetCurrentTimestamp();
            if (type == MESSAGE_MODEL) {
                sockets[i].fd = -1;
                finished++;
            }
        }
    }
    return bodies[0];
}
