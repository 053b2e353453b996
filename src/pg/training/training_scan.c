#include "pg/training/training_scan.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "optimizer/optimizer.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "pg/rows/scan.h"

/* What is unknown before the scan: an array's or a sparse column's features, and the rounds of a search. */
#define ASSUMED_ELEMENTS 100
#define ASSUMED_ROUNDS 3000
#define ASSUMED_DEPTH 7

/* Measured: see bench/devices.py. Routing a row costs a CPU as much as so many of its features. */
#define FEATURES_PER_ROUTING 25
#define CPU_SECONDS_PER_VALUE 0.16e-9
#define CPU_SECONDS_PER_CELL 1.7e-9
#define CELLS_PER_THREAD 2e6
#define GPU_EXTRA_SECONDS_PER_LEVEL 5e-6
#define CPU_EXTRA_SECONDS_PER_JOB 9e-3 /* it starts a process */

typedef struct Reader {
    const TrainingScan *scan;
    int processes;
    TupleDesc withheld_type;
    MemoryContext row_memory;
} Reader;

static double assumed_features(const Model *request)
{
    double count = 0;
    for (uint32 c = 0; c < request->column_count; c++)
        count += request->columns[c].shape == SHAPE_SCALAR ? 1 : ASSUMED_ELEMENTS;
    return count;
}

static double seconds_saved_by_gpu(const Options *options, double rows, double features, int threads)
{
    double rounds = (options->chooses_rounds ? ASSUMED_ROUNDS : (double)options->n_estimators) *
                    Max(options->trials + options->folds, 1) * (double)options->num_parallel_tree;
    double depth =
        is_chosen(options, TUNABLE_DEPTH) ? ASSUMED_DEPTH : Min((double)options->max_depth, log2(rows + 2));
    double nodes = Min(options->max_leaves ? 2.0 * (double)options->max_leaves : exp2(depth), rows / 8);
    double values = rows * (features + FEATURES_PER_ROUTING) * depth,
           cells = nodes * features * Min((double)options->max_bin, rows / 4);
    double busy_threads =
        1 + (threads - 1) * (values + cells) / (values + cells + threads * depth * CELLS_PER_THREAD);
    double on_cpu = (values * CPU_SECONDS_PER_VALUE + cells * CPU_SECONDS_PER_CELL) / busy_threads;
    return rounds * (on_cpu - depth * GPU_EXTRA_SECONDS_PER_LEVEL) + CPU_EXTRA_SECONDS_PER_JOB;
}

static ByteBuffer start_job(void *argument, double estimated_rows)
{
    const Reader *reader = argument;
    const TrainingScan *scan = reader->scan;
    Team *team = scan->team;
    const Assignment *assignment = team->assignment;
    team_start(team, seconds_saved_by_gpu(&assignment->options, estimated_rows, assumed_features(scan->request),
                                          job_settings(assignment->options.n_jobs).threads));

    size_t share = gbm_memory_limit * KIB / 16 / reader->processes,
           fitted_bytes = scan->fitted ? VARSIZE(scan->fitted) : 0;
    TrainingPlan own = {team->devices.count,     team->patience, {},
                        Min(share, 64 * MIB),    fitted_bytes,   assignment->options.objective,
                        assignment->records_rows};
    memcpy(own.tickets, team->tickets, sizeof own.tickets);
    ByteBuffer plan = {};
    buffer_append(&plan, &own, sizeof own);
    buffer_append(&plan, scan->fitted, fitted_bytes);
    buffer_append(&plan, assignment->request.data, assignment->request.size);
    return plan;
}

TupleDesc withheld_row_type(const Source *source)
{
    TupleDesc type = CreateTemplateTupleDesc(source->columns->natts + 1);
    for (int number = 1; number < type->natts; number++)
        TupleDescCopyEntry(type, (AttrNumber)number, source->columns, (AttrNumber)number);
    TupleDescInitEntry(type, (AttrNumber)type->natts, PART_COLUMN, INT4OID, -1, 0);
    return type;
}

static void keep_withheld_row(const Reader *reader, int part, char *columns)
{
    MemoryContext caller = MemoryContextSwitchTo(reader->row_memory);
    int count = reader->withheld_type->natts;
    Datum *values = GBM_NEW(Datum, count);
    bool *nulls = memset(GBM_NEW(bool, count), true, count - 1);
    ListCell *cell;
    foreach (cell, reader->scan->positions)
        values[lfirst_int(cell)] = datumRestore(&columns, &nulls[lfirst_int(cell)]);
    values[count - 1] = Int32GetDatum(part);
    tuplestore_putvalues(reader->scan->withheld, reader->withheld_type, values, nulls);
    MemoryContextSwitchTo(caller);
    MemoryContextReset(reader->row_memory);
}

static void take_news(void *argument, const bytea *message)
{
    const Reader *reader = argument;
    TrainingNews news;
    memcpy(&news, VARDATA_ANY(message), sizeof news);
    if (news.part >= 0)
        keep_withheld_row(reader, news.part, (char *)VARDATA_ANY(message) + sizeof news);
    else
        tally_add(reader->scan->tally, VARDATA_ANY(message), VARSIZE_ANY_EXHDR(message));
}

void training_scan_run(const TrainingScan *scan)
{
    int threads = job_settings(scan->team->assignment->options.n_jobs).threads;
    Reader reader = {scan, scan_process_limit(threads)};
    if (scan->fitted) {
        reader.withheld_type = withheld_row_type(scan->source);
        reader.row_memory = AllocSetContextCreate(CurrentMemoryContext, "pg_gbm row", ALLOCSET_SMALL_SIZES);
    }
    scan_run(&(SourceScan){scan->source, scan->positions, SINK_TRAINING, reader.processes,
                           assumed_features(scan->request) * cpu_operator_cost, start_job, take_news, &reader});
}
