/* A backend's connections to the engine. Every wait can be cancelled. */
#pragma once

#include "pg/client/devices.h"

#include "engine/protocol.h"
#include "model/buffer.h"

/* It closes with the memory context that it was opened in, and closing a job's connection cancels the job. */
typedef struct EngineLink {
    int socket;
    bool hides_notices;
    int patience; /* the seconds of silence that are an error, or 0 */
    void *ring;   /* a stream's mapping */
    MemoryContextCallback on_reset;
} EngineLink;

extern int engine_link_count; /* that this process has open */

/* Runs `work` in a memory context that ends with it, even after an error, which frees the engine at once. */
void in_job_memory(void (*work)(void *), void *argument);

/* Starts the engine if it is not running; but a request that needs a context then gets NULL. */
EngineLink *engine_connect(Hello hello, int patience);
void engine_close(EngineLink *link);
void engine_send(EngineLink *link, MessageType type, const void *data, size_t size, int passed);

/* Waits for a message of this type, and raises the reports that come first. */
ByteBuffer engine_receive(EngineLink *link, MessageType type);

/* The same, but returns false where the engine says that it has no such device. */
bool engine_try_receive(EngineLink *link, MessageType type, ByteBuffer *body);

/* The administrator's limits. `n_jobs` may lower the threads. */
JobSettings job_settings(int64 n_jobs);

/* Asks for a job; the answer is MESSAGE_STARTED. Returns what engine_connect does. `progress_file` may be -1. */
EngineLink *engine_request(Hello hello, const JobSettings *settings, const ByteBuffer *model, int progress_file,
                           int patience);

/* Returns false if the device is absent, and the choice of it was automatic. */
bool engine_await_start(EngineLink *link, DeviceKind kind, Started *started);

/* Waits for the next message, and raises it if it is a report. */
MessageType engine_receive_any(EngineLink *link, ByteBuffer *body);

char *report_text(const char *text);
void raise_report(const Report *report);
[[noreturn]] void fail_rank_timeout(void);
