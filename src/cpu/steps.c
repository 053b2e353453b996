/* A loop for each step, and scoring, on the job's threads. */
#include "cpu/cpu.h"

/* A task should take about so many nanoseconds, against what it costs to hand one out. */
#define TASK_NANOSECONDS 20000

typedef struct Stepping {
    const Work *work;
    size_t count, per_task;
} Stepping;

#define DEFINE_LOOP(name, cost)                                                 \
    static void run_##name(void *argument, size_t task, int thread)             \
    {                                                                           \
        const Stepping *stepping = argument;                                    \
        const Work work = *stepping->work;                                      \
        size_t end = GBM_MIN((task + 1) * stepping->per_task, stepping->count); \
        for (size_t i = task * stepping->per_task; i < end; i++)                \
            step_##name(&work, i, (uint32_t)thread % STEP_COPIES);              \
    }
FOR_EACH_STEP(DEFINE_LOOP)

#define LIST_LOOP(name, cost) {run_##name, cost},

void cpu_run_step(Step step, const Work *work, size_t count)
{
    static const struct {
        ParallelTask *run;
        size_t cost;
    } LOOPS[] = {FOR_EACH_STEP(LIST_LOOP)};
    Stepping stepping = {work, count, TASK_NANOSECONDS / LOOPS[step].cost};
    int threads = step >= FIRST_TOTALLING_STEP ? STEP_COPIES : current_job()->threads;
    parallel_for(threads, divide_up(count, stepping.per_task), LOOPS[step].run, &stepping);
}

typedef struct Scoring {
    const Scorer *scorer;
    const BlockHeader *block;
    Span rows;
    uint32_t *codes;
    int64_t *sums;
} Scoring;

static void score_batch(void *argument, size_t task, int thread)
{
    const Scoring *scoring = argument;
    const Scorer *scorer = scoring->scorer;
    uint32_t begin = scoring->rows.begin + (uint32_t)task * CODER_BATCH;
    scorer_sum_rows(scorer, scoring->block, (Span){begin, GBM_MIN(begin + CODER_BATCH, scoring->rows.end)},
                    scoring->codes + (size_t)thread * CODER_BATCH * (scorer->coder.feature_count + 1),
                    scoring->sums + task * CODER_BATCH * scorer->output_count);
}

void cpu_score(const Scorer *scorer, const BlockHeader *block, Span rows, uint32_t *codes, uint32_t code_rows,
               int64_t *sums)
{
    Scoring scoring = {.scorer = scorer, .block = block, .rows = rows};
    scoring.codes = codes;
    scoring.sums = sums;
    parallel_for(GBM_MIN(current_job()->threads, (int)code_rows / CODER_BATCH),
                 divide_up(rows.end - rows.begin, CODER_BATCH), score_batch, &scoring);
}
