/*
 * How a backend and the engine talk. Both come from the same build, which names the socket, so structs travel as
 * they are.
 *
 * Every connection opens with a bare Hello, which the supervisor reads before it hands the socket to a worker
 * process. The worker answers WELCOME, which for a training job may take a wait in the queue. A REPORT may come in
 * place of any answer; one of SEVERITY_ERROR is the last message. Closing a job's connection cancels the job.
 *
 *   describe   -> FACTS
 *   train      START -> STARTED;  any attachments;  (streams come and go)  FINISH -> BINNED, MODEL
 *   score      START -> STARTED;  (streams come and go)
 *   explain    the same
 *   stream     RING;  any number of BLOCK -> BLOCK_DONE and of LEVELS;  END -> ENDED
 */
#pragma once

#include <limits.h>

#include "boost/network.h"
#include "boost/options.h"
#include "boost/report.h"
#include "build_id.h"
#include "model/block.h"

/* Relative to the data directory. Crash recovery leaves this folder alone, and base backups skip its contents. */
#define SOCKET_DIRECTORY "pg_stat_tmp"
extern const char SOCKET_PATH[];

/*
 * The engine is started with the build's id as its argument, and this descriptor, which closes with the server.
 * In a worker it is the socket to the supervisor.
 */
#define PARENT_FD 3
#define EXIT_OTHER_BUILD 3

/* A stream's blocks lie in a memfd. When scoring, a block's sums of leaves or its contributions overwrite it. */
#define RING_BLOCKS 3
#define RING_BYTES (RING_BLOCKS * BLOCK_BYTES)

#define RANK_TIMEOUT_MESSAGE "a rank of the job did not answer within gbm.rank_timeout"
#define RANK_TIMEOUT_HINT \
    "Check the GPUs, the shards and the network between them. If one is only slow, raise the setting."

#define NO_GPU (-1)

typedef enum Request { REQUEST_DESCRIBE, REQUEST_TRAIN, REQUEST_SCORE, REQUEST_EXPLAIN, REQUEST_STREAM } Request;

/* Names a running job to the streams that join it. */
typedef struct Ticket {
    int32_t process;
    uint32_t job;
} Ticket;

typedef struct Hello {
    uint32_t request;
    int32_t gpu;
    Ticket ticket;
    uint32_t idle_seconds;
    int32_t backend;    /* what it starts while a job of its own runs does not wait behind that */
    uint32_t most_jobs; /* that may train at once; 0 passes the queue */
    bool is_rank;       /* then it has a process to itself, as on the CPU */
    bool needs_context; /* a GPU that would have to start one counts as absent */
    uint32_t lone_jobs; /* set by the supervisor: those on this device that have a process to themselves */
} Hello;

typedef enum MessageType {
    MESSAGE_WELCOME,
    MESSAGE_REPORT, /* Report */
    MESSAGE_FACTS,  /* DeviceStatus */
    MESSAGE_START, /* JobSettings, then a model: to score with, or just the columns to train on. It may carry a file
                      for the job's Progress */
    MESSAGE_STARTED,       /* Started */
    MESSAGE_COLUMN_RULES,  /* the attachments: a ColumnRule per column, */
    MESSAGE_CLASS_WEIGHTS, /* ClassWeights, */
    MESSAGE_INITIAL_MODEL, /* and a model */
    MESSAGE_FINISH,        /* Finish */
    MESSAGE_BINNED,
    MESSAGE_MODEL, /* its bytes, from the first rank; none from the others */
    MESSAGE_RING,  /* carries the memfd */
    MESSAGE_BLOCK, /* uint64_t: the size of the ring's next block */
    MESSAGE_BLOCK_DONE,
    MESSAGE_LEVELS, /* LevelRecords */
    MESSAGE_END,
    MESSAGE_ENDED,
    MESSAGE_HANDOVER, /* Hello; from the supervisor to a worker, carrying the client's socket */
} MessageType;

typedef struct MessageHeader {
    uint32_t type, size;
} MessageHeader;

typedef struct JobSettings {
    uint64_t memory_limit, gpu_memory_limit, spill_limit;
    int32_t threads;
    char spill_directory[1024];
    Membership membership;
    Options options;
} JobSettings;

typedef struct Started {
    Ticket ticket;
    Rendezvous rendezvous; /* from the first of several ranks */
} Started;

typedef struct Finish {
    uint64_t rows; /* that all streams sent, to all ranks */
    Rendezvous rendezvous;
} Finish;

static inline bool needs_own_process(const Hello *hello)
{
    return hello->gpu == NO_GPU || hello->is_rank;
}

/* Each returns false when the other side has gone. `passed` is a descriptor that travels along, or -1. */
bool wire_write(int socket, const void *data, size_t size, int passed);
bool wire_read(int socket, void *data, size_t size, int *passed);
bool wire_send(int socket, MessageType type, const void *data, size_t size, int passed);

/* Each program supplies this. It returns when a socket that would block may be ready. */
void wire_wait(int socket, bool for_writing);
