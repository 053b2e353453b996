/* A backend's connections to the engine. Every wait can be cancelled. */
#pragma once

#include "pg/module.h"

#include "engine/protocol.h"
#include "model/buffer.h"

/* It closes with the memory context that it was opened in, and closing a job's connection cancels the job. */
typedef struct EngineLink {
    int socket;
    bool hides_notices;
    void *ring; /* a stream's mapping */
    MemoryContextCallback on_reset;
} EngineLink;

typedef struct DeviceChoice {
    DeviceKind kind;
    int gpu;
} DeviceChoice;

typedef struct EngineJob {
    EngineLink *link;
    Ticket ticket;
    int gpu;           /* or NO_GPU */
    int progress_file; /* or -1; the caller sets it */
} EngineJob;

/* Runs `work` in a memory context that ends with it, even after an error, which frees the engine at once. */
void in_job_memory(void (*work)(void *), void *argument);

/* Starts the engine if it is not running. */
EngineLink *engine_connect(Hello hello);
void engine_close(EngineLink *link);
void engine_send(EngineLink *link, MessageType type, const void *data, size_t size, int passed);

/* Waits for a message of this type, and raises the reports that come first. */
ByteBuffer engine_receive(EngineLink *link, MessageType type);

/* The same, but returns false where the engine says that it has no such device. */
bool engine_try_receive(EngineLink *link, MessageType type, ByteBuffer *body);

/* The administrator's limits. `n_jobs` may lower the threads. */
JobSettings job_settings(int64 n_jobs);

/* On the chosen GPU. Returns false if the choice was automatic and no GPU is usable. */
bool engine_start_on_gpu(Request request, DeviceChoice choice, const JobSettings *settings, const ByteBuffer *model,
                         EngineJob *job);
void engine_start_on_cpu(Request request, const JobSettings *settings, const ByteBuffer *model, EngineJob *job);

char *device_name(int gpu);
void raise_report(const Report *report);
