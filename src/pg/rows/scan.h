/*
 * Runs a source through SPI with a custom scan node on top, below any Gather. In each process that scans, the node
 * feeds the rows to a sink. Only what the sinks return, a bytea now and then, travels to the leader.
 */
#pragma once

#include "pg/rows/source.h"

#include "model/buffer.h"

typedef enum SinkKind { SINK_TRAINING, SINK_SCORING, SINK_DRIFT } SinkKind;

typedef struct Sink {
    /* The i-th selected column is at positions[i] in `row_type` and in each row. */
    void *(*begin)(const ByteBuffer *plan, TupleDesc row_type, const int *positions);
    /* These run in short-lived memory. Each returns a message or NULL; `drain` is called until it returns NULL. */
    bytea *(*add_row)(void *state, const Datum *values, const bool *nulls);
    bytea *(*drain)(void *state);
} Sink;

extern const Sink TRAINING_SINK, SCORING_SINK, DRIFT_SINK;

bytea *join_message(const void *head, size_t head_size, const void *rest, size_t rest_size);

typedef struct SourceScan {
    const Source *source;
    List *columns; /* positions in the source */
    SinkKind sink;
    int most_processes;
    double row_cost; /* the sink's, in the planner's units */

    /* Called in the leader before the first row. Returns what each sink begins with. */
    ByteBuffer (*make_plan)(void *argument, double estimated_rows);
    void (*receive)(void *argument, const bytea *message); /* whose data may be unaligned */
    void *argument;
} SourceScan;

void scan_install(void);
void scan_run(const SourceScan *scan);

/* How many scanning processes a job's threads and memory allow. */
int scan_process_limit(int threads);
