/* A training job's ranks on this server. Most jobs have one. */
#pragma once

#include "pg/client/engine_client.h"

#include "datatype/timestamp.h"

/* What every rank is told, wherever it runs. */
typedef struct Assignment {
    Options options;
    ByteBuffer request;                       /* an encoded model that has only its columns */
    ByteBuffer rules, class_weights, initial; /* each may be empty */
    bool records_rows;
} Assignment;

typedef struct Team {
    const Assignment *assignment;
    DeviceChoice devices;
    Membership shard; /* if this server is a shard; else zeros */
    int progress_file;

    /* Once it has started. */
    EngineLink *links[MAX_LOCAL_RANKS];
    Ticket tickets[MAX_LOCAL_RANKS];
    Rendezvous rendezvous;
    int patience;
    TimestampTz binned_at;
} Team;

/* Settles the devices, and waits for the job's turn. */
void team_start(Team *team, double seconds_saved_by_gpu);

/* Returns the model, unless the first rank is elsewhere. */
ByteBuffer team_finish(Team *team, const Finish *finish);
