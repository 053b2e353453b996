/*
 * The engine's processes. The supervisor has no threads and never touches CUDA. It forks a worker for each CPU job
 * and rank and one for each GPU in use, and a worker serves each connection on a thread.
 */
#pragma once

#include "boost/intake.h"
#include "engine/protocol.h"

/* One request that a worker is serving, with the streams that have joined it. */
typedef struct Session {
    Job job; /* first, so that the job's callbacks can find the session */
    struct Session *next;
    Hello hello;
    int socket;
    Started started;
    const Device *device;
    JobSettings settings;
    Store store;
    Model *model;
    Intake *intake; /* when training */
    Scorer scorer;  /* when scoring, on the device */
    Explainer explainer;
} Session;

/* Returns a descriptor whose closing ends the lock, or -1. */
int lock_socket_directory(void);

[[noreturn]] void supervise(int listener);
[[noreturn]] void run_worker(int control, int gpu);

/* Lets streams join the session, and tells the client its ticket. */
void session_publish(Session *session);

void serve_training(Session *session);
void serve_scoring(Session *session);
void serve_stream(Session *session, int socket);

/* Fails the job when the client has gone. */
void session_send(int socket, MessageType type, const void *data, size_t size);
