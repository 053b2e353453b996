/*
 * One request's memory, threads and failure in the engine. gbm_alloc charges the calling thread's job, gbm_fail
 * returns to the nearest job_try, and job_release frees whatever is left.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "boost/report.h"
#include "model/host.h"

typedef struct Job {
    size_t memory_limit;
    int threads;
    bool (*is_cancelled)(struct Job *job);
    void (*report)(struct Job *job, const Report *report);

    struct Crew *crew;
    struct Ranks *_Atomic ranks; /* NULL unless there are several */
    double started;
    int progress_file;
    _Atomic double last_notice;

    pthread_mutex_t lock; /* guards the allocations and the failure */
    struct Allocation *allocations;
    atomic_size_t memory_used;
    atomic_bool has_failed;
    Report failure; /* the first one */
} Job;

Job *current_job(void);

/* Runs `work` on this thread as part of the job. Returns false if it failed. */
bool job_try(Job *job, void (*work)(void *), void *argument);
void job_release(Job *job);

/* Runs `work` under the mutex, which a failure must not leave locked. */
void job_locked(pthread_mutex_t *mutex, void (*work)(void *), void *argument);

/*
 * Runs tasks 0 to count - 1 on up to `threads` threads. `thread` tells them apart, for scratch memory. Only the
 * job's own thread calls this, and never from a task.
 */
typedef void ParallelTask(void *argument, size_t task, int thread);
void parallel_for(int threads, size_t count, ParallelTask *run, void *argument);
void crew_dismiss(Job *job);

/* Zeroed memory, or NULL if the job would then hold more than `ceiling`. */
void *job_try_alloc(size_t size, size_t ceiling);
size_t job_memory_left(void);

/* Fails if any thread of the job has failed. job_check also fails if the client has left. */
void job_pass_on_failure(void);
void job_check(void);

void job_report(Severity severity, const char *hint, const char *format, ...)
    __attribute__((format(__printf__, 3, 4)));

double monotonic_seconds(void);

/* Publishes the progress. Returns true every few seconds, with a notice about it for the caller to send. */
bool job_note_progress(Progress progress, Report *notice);
