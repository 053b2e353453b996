/*
 * A job's helper threads. A loop ends when its tasks are done, not when every thread has shown up, as OpenMP's
 * barrier demands: on a busy server some thread is always off its CPU, and a tree takes dozens of short loops.
 */
#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "boost/job.h"

/* Long enough to bridge the gap between two loops of a tree. */
#define SPIN_SECONDS 100e-6

typedef struct Helper {
    struct Crew *crew;
    int number;
    pthread_t thread;
} Helper;

typedef struct Crew {
    _Atomic uint64_t claims; /* the loop's number above, and its unclaimed tasks below */
    char padding[56];
    _Atomic uint32_t done;
    char more_padding[60];

    /* The first three hold still for whoever has claimed a task. */
    ParallelTask *run;
    void *argument;
    uint32_t count;
    atomic_int threads;

    Job *job;
    _Atomic uint32_t loop, sleepers;
    atomic_bool must_leave;
    int size;
    Helper helpers[];
} Crew;

typedef struct Claim {
    const Crew *crew;
    size_t task;
    int thread;
} Claim;

static void run_claim(void *argument)
{
    const Claim *claim = argument;
    claim->crew->run(claim->crew->argument, claim->task, claim->thread);
}

static void take_tasks(Crew *crew, int thread)
{
    for (uint64_t claims = crew->claims; (uint32_t)claims && thread < crew->threads;)
        if (atomic_compare_exchange_weak(&crew->claims, &claims, claims - 1)) {
            if (!crew->job->has_failed)
                job_try(crew->job, run_claim, &(Claim){crew, crew->count - (uint32_t)claims, thread});
            crew->done++;
            claims = crew->claims;
        }
}

/* Returns false if the value has not come, or gone, after a short while. */
static bool spin_until(const _Atomic uint32_t *word, uint32_t value, bool is_wanted)
{
    double deadline = 0;
    for (uint32_t spins = 1; (*word == value) != is_wanted; spins++) {
#ifdef __x86_64__
        __builtin_ia32_pause();
#endif
        if (spins % 128 == 0 && deadline == 0)
            deadline = monotonic_seconds() + SPIN_SECONDS;
        else if (spins % 128 == 0 && monotonic_seconds() > deadline)
            return false;
    }
    return true;
}

static void *help(void *argument)
{
    const Helper *helper = argument;
    Crew *crew = helper->crew;
    for (uint32_t loop = crew->loop; !crew->must_leave; loop = crew->loop) {
        take_tasks(crew, helper->number);
        if (spin_until(&crew->loop, loop, false))
            continue;
        crew->sleepers++;
        syscall(SYS_futex, &crew->loop, FUTEX_WAIT_PRIVATE, loop, NULL, NULL, 0);
        crew->sleepers--;
    }
    return NULL;
}

static void call_helpers(Crew *crew)
{
    crew->loop++;
    if (crew->sleepers)
        syscall(SYS_futex, &crew->loop, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

/* A thread that cannot be had only makes the job slower. */
static Crew *hire(Job *job, int threads)
{
    if (!job->crew) {
        job->crew = gbm_alloc(sizeof(Crew) + (size_t)job->threads * sizeof(Helper));
        job->crew->job = job;
    }
    for (Crew *crew = job->crew; crew->size + 1 < threads; crew->size++) {
        Helper *helper = &crew->helpers[crew->size];
        *helper = (Helper){crew, crew->size + 1};
        if (pthread_create(&helper->thread, NULL, help, helper) != 0)
            break;
    }
    return job->crew;
}

void parallel_for(int threads, size_t count, ParallelTask *run, void *argument)
{
    Job *job = current_job();
    threads = (int)GBM_MIN((size_t)GBM_CLAMP(threads, 1, job->threads), count);
    if (threads <= 1 || count > UINT32_MAX) {
        for (size_t task = 0; task < count; task++)
            run(argument, task, 0);
        return;
    }
    Crew *crew = hire(job, threads);
    crew->run = run;
    crew->argument = argument;
    crew->count = (uint32_t)count;
    crew->threads = threads;
    crew->done = 0;
    crew->claims = (uint64_t)crew->loop << 32 | count;
    call_helpers(crew);
    take_tasks(crew, 0);
    while (!spin_until(&crew->done, (uint32_t)count, true))
        sched_yield();
    job_pass_on_failure();
}

void crew_dismiss(Job *job)
{
    Crew *crew = job->crew;
    if (!crew)
        return;
    crew->must_leave = true;
    call_helpers(crew);
    for (int i = 0; i < crew->size; i++)
        pthread_join(crew->helpers[i].thread, NULL);
    job->crew = NULL;
}
