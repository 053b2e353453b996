#include "boost/job.h"

#include <math.h>
#include <setjmp.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

/* Larger allocations are mapped, so that freeing them gives the memory back to the system at once. */
#define MAP_THRESHOLD (128 * KIB)
#define HUGE_PAGE (2 * MIB)

#define NOTICE_SECONDS 5

typedef struct Allocation {
    struct Allocation *next, *previous;
    size_t size, padding;
} Allocation;

static thread_local Job *thread_job;
static thread_local jmp_buf *thread_escape;

Job *current_job(void)
{
    return thread_job;
}

static void *system_alloc(size_t size)
{
    if (size < MAP_THRESHOLD)
        return calloc(1, size);
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return NULL;
    if (size >= HUGE_PAGE)
        madvise(memory, size, MADV_HUGEPAGE);
    return memory;
}

static void system_free(Allocation *allocation)
{
    if (allocation->size < MAP_THRESHOLD)
        free(allocation);
    else
        munmap(allocation, allocation->size);
}

void *job_try_alloc(size_t size, size_t ceiling)
{
    Job *job = thread_job;
    if (size > ceiling)
        return NULL;
    size += sizeof(Allocation);
    Allocation *allocation =
        atomic_fetch_add(&job->memory_used, size) + size <= ceiling ? system_alloc(size) : NULL;
    if (!allocation) {
        job->memory_used -= size;
        return NULL;
    }
    pthread_mutex_lock(&job->lock);
    *allocation = (Allocation){.next = job->allocations, .size = size};
    if (allocation->next)
        allocation->next->previous = allocation;
    job->allocations = allocation;
    pthread_mutex_unlock(&job->lock);
    return allocation + 1;
}

size_t job_memory_left(void)
{
    size_t used = thread_job->memory_used;
    return thread_job->memory_limit - GBM_MIN(used, thread_job->memory_limit);
}

void *gbm_alloc(size_t size)
{
    void *memory = job_try_alloc(size, thread_job->memory_limit);
    if (memory)
        return memory;
    if (size + sizeof(Allocation) <= job_memory_left())
        gbm_fail(SQLSTATE_OUT_OF_MEMORY, NULL, "the server is out of memory: pg_gbm asked for %zu bytes", size);
    gbm_fail(SQLSTATE_OUT_OF_MEMORY, "Raise gbm.memory_limit, or lower max_depth, max_bin or n_estimators.",
             "the job needs more than gbm.memory_limit (%zu MB) for data that cannot spill to disk",
             thread_job->memory_limit / MIB);
}

void gbm_free(void *memory)
{
    Job *job = thread_job;
    Allocation *allocation = (Allocation *)memory - 1;
    pthread_mutex_lock(&job->lock);
    *(allocation->previous ? &allocation->previous->next : &job->allocations) = allocation->next;
    if (allocation->next)
        allocation->next->previous = allocation->previous;
    pthread_mutex_unlock(&job->lock);
    job->memory_used -= allocation->size;
    system_free(allocation);
}

void job_release(Job *job)
{
    crew_dismiss(job);
    while (job->allocations) {
        Allocation *allocation = job->allocations;
        job->allocations = allocation->next;
        system_free(allocation);
    }
}

void gbm_fail(const char *sqlstate, const char *hint, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    Report failure = make_report(SEVERITY_ERROR, sqlstate, hint, format, values);
    va_end(values);
    pthread_mutex_lock(&thread_job->lock);
    if (!thread_job->has_failed)
        thread_job->failure = failure;
    thread_job->has_failed = true;
    pthread_mutex_unlock(&thread_job->lock);
    longjmp(*thread_escape, 1);
}

void job_report(Severity severity, const char *hint, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    Report report = make_report(severity, severity == SEVERITY_WARNING ? "01000" : "00000", hint, format, values);
    va_end(values);
    thread_job->report(thread_job, &report);
}

double monotonic_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

bool job_note_progress(Progress progress, Report *notice)
{
    Job *job = thread_job;
    double last = job->last_notice;
    progress.seconds = monotonic_seconds() - job->started;
    [[maybe_unused]] ssize_t written = pwrite(job->progress_file, &progress, sizeof progress, 0);
    if (progress.seconds < last + NOTICE_SECONDS ||
        !atomic_compare_exchange_strong(&job->last_notice, &last, progress.seconds))
        return false;
    *notice = (Report){SEVERITY_NOTICE, "00000", "", ""};
    if (progress.phase < PHASE_BOOSTING)
        snprintf(notice->message, sizeof notice->message, "read %lu rows", progress.rows);
    else
        snprintf(notice->message, sizeof notice->message, "%s %u of at most %u: %s %g, up to %.0f s left",
                 progress.phase == PHASE_REFITTING ? "refitting, round" : "round", progress.round, progress.rounds,
                 progress.metric, progress.loss, ceil(progress.seconds_left));
    return true;
}

void job_pass_on_failure(void)
{
    if (thread_job->has_failed)
        longjmp(*thread_escape, 1);
}

void job_check(void)
{
    job_pass_on_failure();
    if (thread_job->is_cancelled(thread_job))
        gbm_fail(SQLSTATE_CANCELED, NULL, "the job was cancelled");
}

bool job_try(Job *job, void (*work)(void *), void *argument)
{
    Job *outer_job = thread_job;
    jmp_buf escape, *outer_escape = thread_escape;
    volatile bool succeeded = false;
    thread_job = job;
    thread_escape = &escape;
    if (setjmp(escape) == 0) {
        work(argument);
        succeeded = true;
    }
    thread_job = outer_job;
    thread_escape = outer_escape;
    return succeeded;
}

void job_locked(pthread_mutex_t *mutex, void (*work)(void *), void *argument)
{
    pthread_mutex_lock(mutex);
    job_try(thread_job, work, argument);
    pthread_mutex_unlock(mutex);
    job_pass_on_failure();
}
