#include "pg/rows/scan.h"

#include "access/parallel.h"
#include "access/xact.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "nodes/extensible.h"
#include "nodes/makefuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/plancat.h"
#include "optimizer/planner.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "engine/protocol.h"
#include "pg/client/engine_launch.h"
#include "pg/custom_scan.h"
#include "pg/registry/privileged.h"

/* Planning can run other queries. This name on its first column tells the hook which one is the scan's. */
#define MARKER "pg_gbm scan"

/* A worker is worth starting for so many times parallel_setup_cost of work. */
#define WORKER_WORTH 4

/* A scanning process has a ring, a dictionary and buffers in the engine. */
#define PROCESS_MEMORY (32 * MIB)

typedef struct RunningScan {
    DestReceiver receiver; /* first, so that its callbacks can find the rest */
    const SourceScan *scan;
    MemoryContext context;
    bool is_planned;
    double estimated_rows;
} RunningScan;

typedef struct SinkState {
    CustomScanState node;
    const Sink *sink;
    ByteBuffer plan;
    int *positions, last_attribute;
    void *state;
    bool is_draining;
} SinkState;

static const Sink *const SINKS[] = {
    [SINK_TRAINING] = &TRAINING_SINK, [SINK_SCORING] = &SCORING_SINK, [SINK_DRIFT] = &DRIFT_SINK};

static RunningScan *running;
static create_upper_paths_hook_type next_upper_paths_hook;

/* Execution */

bytea *join_message(const void *head, size_t head_size, const void *rest, size_t rest_size)
{
    bytea *message = palloc(VARHDRSZ + head_size + rest_size);
    SET_VARSIZE(message, VARHDRSZ + head_size + rest_size);
    memcpy(VARDATA(message), head, head_size);
    if (rest_size)
        memcpy(VARDATA(message) + head_size, rest, rest_size);
    return message;
}

static void begin_sink(CustomScanState *node, EState *executor, int flags)
{
    SinkState *self = (SinkState *)node;
    const CustomScan *plan = (CustomScan *)node->ss.ps.plan;
    List *positions = lsecond(plan->custom_private);
    self->sink = SINKS[intVal(linitial(plan->custom_private))];
    self->positions = palloc(list_length(positions) * sizeof(int));
    for (int i = 0; i < list_length(positions); i++) {
        self->positions[i] = list_nth_int(positions, i);
        self->last_attribute = Max(self->last_attribute, self->positions[i] + 1);
    }
    node->custom_ps = list_make1(ExecInitNode(linitial(plan->custom_plans), executor, flags));
    if (!IsParallelWorker()) {
        MemoryContext query = MemoryContextSwitchTo(running->context);
        self->plan = running->scan->make_plan(running->scan->argument, running->estimated_rows);
        MemoryContextSwitchTo(query);
    }
}

static TupleTableSlot *execute_sink(CustomScanState *node)
{
    SinkState *self = (SinkState *)node;
    PlanState *child = linitial(node->custom_ps);
    MemoryContext row_memory = node->ss.ps.ps_ExprContext->ecxt_per_tuple_memory;
    if (!self->state) {
        MemoryContext caller = MemoryContextSwitchTo(node->ss.ps.state->es_query_cxt);
        self->state = self->sink->begin(&self->plan, ExecGetResultType(child), self->positions);
        MemoryContextSwitchTo(caller);
    }

    bytea *message = NULL;
    do {
        TupleTableSlot *row = self->is_draining ? NULL : ExecProcNode(child);
        self->is_draining = TupIsNull(row);
        if (!self->is_draining)
            slot_getsomeattrs(row, self->last_attribute);
        if (!row_memory->isReset)
            MemoryContextReset(row_memory);
        MemoryContext caller = MemoryContextSwitchTo(row_memory);
        message = self->is_draining ? self->sink->drain(self->state)
                                    : self->sink->add_row(self->state, row->tts_values, row->tts_isnull);
        MemoryContextSwitchTo(caller);
    } while (!message && !self->is_draining);
    if (!message)
        return NULL;

    TupleTableSlot *result = ExecStoreAllNullTuple(node->ss.ps.ps_ResultTupleSlot);
    result->tts_values[0] = PointerGetDatum(message);
    result->tts_isnull[0] = false;
    return result;
}

static void end_sink(CustomScanState *node)
{
    ExecEndNode(linitial(node->custom_ps));
}

static void rescan_sink(CustomScanState *node)
{
    elog(ERROR, "a pg_gbm scan runs only once");
}

/* A worker loads the library anew, so after an upgrade it may not be the leader's. */
typedef struct SharedPlan {
    char build[16];
    size_t size;
    char plan[FLEXIBLE_ARRAY_MEMBER];
} SharedPlan;

static Size estimate_shared_plan(CustomScanState *node, ParallelContext *context)
{
    return sizeof(SharedPlan) + ((SinkState *)node)->plan.size;
}

static void share_plan(CustomScanState *node, ParallelContext *context, void *memory)
{
    const ByteBuffer *plan = &((SinkState *)node)->plan;
    SharedPlan *shared = memory;
    strlcpy(shared->build, BUILD_ID, sizeof shared->build);
    shared->size = plan->size;
    memcpy(shared->plan, plan->data, plan->size);
}

static void adopt_shared_plan(CustomScanState *node, shm_toc *contents, void *memory)
{
    SharedPlan *shared = memory;
    if (strcmp(shared->build, BUILD_ID) != 0)
        fail_upgraded();
    ((SinkState *)node)->plan = (ByteBuffer){.data = shared->plan, .size = shared->size};
}

static const CustomExecMethods EXEC_METHODS = {
    .CustomName = MARKER,
    .BeginCustomScan = begin_sink,
    .ExecCustomScan = execute_sink,
    .EndCustomScan = end_sink,
    .ReScanCustomScan = rescan_sink,
    .EstimateDSMCustomScan = estimate_shared_plan,
    .InitializeDSMCustomScan = share_plan,
    .InitializeWorkerCustomScan = adopt_shared_plan,
};

static Node *create_sink_state(CustomScan *plan)
{
    return new_scan_state(sizeof(SinkState), &EXEC_METHODS);
}

static const CustomScanMethods SCAN_METHODS = {MARKER, create_sink_state};

/* Planning */

/* A sequential scan that only picks columns can hand over its rows as they are, and skip copying each value. */
static List *choose_positions(PlannerInfo *root, Plan *child)
{
    List *in_order = NIL, *in_table = NIL;
    ListCell *cell;
    foreach (cell, child->targetlist) {
        const Var *var = (Var *)lfirst_node(TargetEntry, cell)->expr;
        in_order = lappend_int(in_order, foreach_current_index(cell));
        if (IsA(var, Var) && var->varattno > 0)
            in_table = lappend_int(in_table, var->varattno - 1);
    }
    if (!IsA(child, SeqScan) || list_length(in_table) != list_length(in_order))
        return in_order;
    List *whole_row = build_physical_tlist(root, find_base_rel(root, (int)((SeqScan *)child)->scan.scanrelid));
    if (whole_row == NIL)
        return in_order;
    child->targetlist = whole_row;
    return in_table;
}

static Plan *plan_sink(PlannerInfo *root, RelOptInfo *relation, CustomPath *path, List *targets, List *clauses,
                       List *children)
{
    CustomScan *plan = makeNode(CustomScan);
    plan->scan.plan.targetlist = targets;
    plan->custom_scan_tlist = (List *)copyObjectImpl(targets);
    plan->custom_plans = children;
    plan->custom_private = list_make2(linitial(path->custom_private), choose_positions(root, linitial(children)));
    plan->methods = &SCAN_METHODS;
    return (Plan *)plan;
}

static const CustomPathMethods PATH_METHODS = {.CustomName = MARKER, .PlanCustomPath = plan_sink};

/* As many columns as the query promised. The first carries messages, and is no constant so that Gather reads it. */
static PathTarget *message_target(PlannerInfo *root)
{
    PathTarget *target = makeNode(PathTarget);
    Expr *null = (Expr *)makeNullConst(BYTEAOID, -1, InvalidOid);
    target->exprs = list_make1(makeRelabelType(null, BYTEAOID, -1, InvalidOid, COERCE_IMPLICIT_CAST));
    while (list_length(target->exprs) < list_length(root->processed_tlist))
        target->exprs = lappend(target->exprs, null);
    return target;
}

static Path *sink_path(PlannerInfo *root, RelOptInfo *relation, Path *child)
{
    CustomPath *sink = makeNode(CustomPath);
    sink->path.pathtype = T_CustomScan;
    sink->path.parent = relation;
    sink->path.pathtarget = message_target(root);
    sink->path.parallel_aware = child->parallel_workers > 0;
    sink->path.parallel_safe = sink->path.parallel_aware;
    sink->path.parallel_workers = child->parallel_workers;
    sink->path.rows = 1;
    sink->path.startup_cost = sink->path.total_cost = child->total_cost + child->rows * running->scan->row_cost;
    sink->custom_paths = list_make1(child);
    sink->custom_private = list_make1(makeInteger(running->scan->sink));
    sink->methods = &PATH_METHODS;
    return &sink->path;
}

/* A partial plan is right with any number of workers, and the planner's own number grows far too slowly. */
static Path *parallel_path(PlannerInfo *root, RelOptInfo *relation, Path *partial, Cost serial_cost)
{
    double earned = serial_cost / (WORKER_WORTH * Max(parallel_setup_cost, 1)), rows = 1;
    int allowed = Min(running->scan->most_processes - 1, max_parallel_workers);
    Path *sink = sink_path(root, relation, partial);
    if (allowed < 1 || earned < 1 || sink->total_cost >= serial_cost)
        return NULL;
    sink->parallel_workers = (int)Min(Max(earned, partial->parallel_workers), allowed);
    return (Path *)create_gather_path(root, relation, sink, sink->pathtarget, NULL, &rows);
}

static void add_sink(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input, RelOptInfo *output, void *extra)
{
    if (next_upper_paths_hook)
        next_upper_paths_hook(root, stage, input, output, extra);
    if (stage != UPPERREL_FINAL || !running || running->is_planned || root->parent_root || !root->parse->targetList)
        return;
    const char *first_name = linitial_node(TargetEntry, root->parse->targetList)->resname;
    if (!first_name || strcmp(first_name, MARKER) != 0)
        return;

    set_cheapest(output);
    running->is_planned = true;
    running->estimated_rows = output->cheapest_total_path->rows;
    Path *serial = sink_path(root, output, output->cheapest_total_path), *parallel = NULL;
    if (output->consider_parallel && input->partial_pathlist)
        parallel = parallel_path(root, output, linitial(input->partial_pathlist), serial->total_cost);
    output->pathlist = list_make1(parallel ? parallel : serial);
}

void scan_install(void)
{
    RegisterCustomScanMethods(&SCAN_METHODS);
    next_upper_paths_hook = create_upper_paths_hook;
    create_upper_paths_hook = add_sink;
}

/* Running */

static bool receive_message(TupleTableSlot *slot, DestReceiver *receiver)
{
    const SourceScan *scan = ((RunningScan *)receiver)->scan;
    bool is_null;
    scan->receive(scan->argument, DatumGetByteaPP(slot_getattr(slot, 1, &is_null)));
    return true;
}

static void start_receiver(DestReceiver *receiver, int operation, TupleDesc type)
{
}

static void stop_receiver(DestReceiver *receiver)
{
}

static char *scan_query(const SourceScan *scan)
{
    StringInfoData query;
    initStringInfo(&query);
    ListCell *cell;
    foreach (cell, scan->columns) {
        const char *name = quote_identifier(column_name(scan->source->columns, lfirst_int(cell)));
        if (foreach_current_index(cell) == 0)
            appendStringInfo(&query, "SELECT %s AS \"" MARKER "\"", name);
        else
            appendStringInfo(&query, ", %s", name);
    }
    appendStringInfo(&query, " FROM %s", scan->source->from_item);
    return query.data;
}

void scan_run(const SourceScan *scan)
{
    RunningScan self = {{receive_message, start_receiver, stop_receiver, stop_receiver, DestTuplestore},
                        scan,
                        CurrentMemoryContext};
    RunningScan *outer = running;
    const char *query = scan_query(scan);
    bool was_read_only = XactReadOnly;
    int settings = NewGUCNestLevel();
    set_for_now("jit", "off");
    PG_TRY();
    {
        running = &self;
        XactReadOnly = true; /* SPI's own flag lets a volatile function write */
        SPI_connect();
        if (scan->source->rows)
            SPI_register_relation(scan->source->rows);
        SPI_execute_extended(query, &(SPIExecuteOptions){.read_only = true, .dest = &self.receiver});
        SPI_finish();
    }
    PG_FINALLY();
    {
        running = outer;
        XactReadOnly = was_read_only;
    }
    PG_END_TRY();
    AtEOXact_GUC(true, settings);
}

int scan_process_limit(int threads)
{
    return (int)Max(Min((size_t)threads, gbm_memory_limit * KIB / PROCESS_MEMORY), 1);
}
