/* The engine's side of training and scoring, once a worker has given them a session. */
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "boost/train.h"
#include "engine/engine.h"

/* What receive returns when the client has closed the connection. */
#define MESSAGE_CLOSED UINT32_MAX

[[noreturn]] static void fail_protocol(void)
{
    job_check();
    gbm_fail(SQLSTATE_PROTOCOL, NULL, "the engine received an unexpected message");
}

static uint32_t receive(int socket, ByteBuffer *body, int *passed)
{
    MessageHeader header;
    body->size = 0;
    if (!wire_read(socket, &header, sizeof header, passed) ||
        !wire_read(socket, buffer_extend(body, header.size), header.size, NULL))
        return MESSAGE_CLOSED;
    return header.type;
}

static void await_departure(const Session *session)
{
    receive(session->socket, &(ByteBuffer){}, NULL);
}

static uint64_t number_in(const ByteBuffer *body)
{
    if (body->size != sizeof(uint64_t))
        fail_protocol();
    return *BUFFER_ITEMS(body, uint64_t);
}

static void start_session(Session *session)
{
    JobSettings *settings = &session->settings;
    MessageHeader header;
    session->job.started = monotonic_seconds();
    if (!wire_read(session->socket, &header, sizeof header, &session->job.progress_file) ||
        header.type != MESSAGE_START || header.size < sizeof *settings ||
        !wire_read(session->socket, settings, sizeof *settings, NULL))
        fail_protocol();
    session->job.memory_limit = settings->memory_limit;
    session->job.threads = settings->threads;
    size_t size = header.size - sizeof *settings;
    char *bytes = gbm_alloc(size);
    if (!wire_read(session->socket, bytes, size, NULL))
        fail_protocol();
    session->model = model_decode(bytes, size);
    gbm_free(bytes);

    if (!session->device->is_host)
        session->device->enter();
    store_open(&session->store, session->device, settings->gpu_memory_limit, settings->membership.gpu_sharers,
               settings->spill_directory, settings->spill_limit);
}

static bool are_class_weights(const ByteBuffer *body)
{
    size_t at = 0;
    for (const ClassWeight *given; body->size - at > sizeof *given; at += given->size) {
        given = (const ClassWeight *)(body->data + at);
        if (given->size <= sizeof *given || given->size > body->size - at || given->size % 8 ||
            body->data[at + given->size - 1] || !is_class_weight(given->weight))
            return false;
    }
    return at == body->size;
}

static Finish receive_until_finish(Session *session, TrainingRequest *request)
{
    for (;;) {
        ByteBuffer body = {};
        uint32_t type = receive(session->socket, &body, NULL);
        if (type == MESSAGE_FINISH && body.size == sizeof(Finish))
            return *BUFFER_ITEMS(&body, Finish);
        if (type == MESSAGE_COLUMN_RULES && body.size == session->model->column_count * sizeof(ColumnRule)) {
            request->rules = BUFFER_ITEMS(&body, ColumnRule);
        } else if (type == MESSAGE_CLASS_WEIGHTS && are_class_weights(&body)) {
            request->class_weights = body;
        } else if (type == MESSAGE_INITIAL_MODEL) {
            request->initial = model_decode(body.data, body.size);
            model_validate(request->initial);
            buffer_release(&body);
        } else {
            fail_protocol();
        }
    }
}

static void send_model(Session *session, Booster *booster)
{
    const Ranks *ranks = session->job.ranks;
    uint64_t before = ranks ? ranks->bytes : 0;
    ByteBuffer model = finish_training(booster);
    if (ranks && booster->options->verbosity > 1)
        job_report(SEVERITY_NOTICE, NULL, "%u ranks summed %lu bytes to bin the rows, and %lu to boost %u rounds",
                   rank_count(), before, ranks->bytes - before, booster->rounds_run);
    session_send(session->socket, MESSAGE_MODEL, model.data, own_rank() == 0 ? model.size : 0);
}

void serve_training(Session *session)
{
    const Membership *membership = &session->settings.membership;
    Report notice;
    start_session(session);
    request_validate(session->model);
    if (session->hello.is_rank)
        session->device->network->open(membership, &session->started.rendezvous);
    Intake *intake = session->intake = intake_create(&session->store, session->model);
    job_note_progress((Progress){PHASE_READING, .loss = NAN, .seconds_left = NAN}, &notice);
    session_publish(session);

    TrainingRequest *request = GBM_NEW(TrainingRequest, 1);
    request->options = session->settings.options;
    Finish finish = receive_until_finish(session, request);
    if (session->hello.is_rank) {
        ranks_join(&session->store, membership, &finish.rendezvous);
        intake_share(intake);
    }
    if (finish.rows != intake->rows || !finish.rows)
        fail_protocol();
    if (job_note_progress((Progress){PHASE_BINNING, .rows = intake->rows, .loss = NAN, .seconds_left = NAN},
                          &notice))
        session->job.report(&session->job, &notice);
    Booster *booster = prepare_training(intake, request);
    session_send(session->socket, MESSAGE_BINNED, NULL, 0);
    send_model(session, booster);
    /* NCCL's own thread may still be sending the last sum, so a rank stays until the client has heard from all. */
    if (session->hello.is_rank)
        await_departure(session);
}

void serve_scoring(Session *session)
{
    Store *store = &session->store;
    if (session->device->is_host)
        fail_protocol(); /* backends score on the CPU themselves */
    start_session(session);
    model_validate(session->model);
    Scorer scorer = scorer_build(session->model);
    session->scorer = store_share_scorer(store, &scorer);
    if (session->hello.request == REQUEST_EXPLAIN) {
        Explainer *explainer = &session->explainer;
        *explainer = explainer_build(session->model, &scorer);
        explainer->passes = store_share(store, explainer->passes, explainer->pass_count * sizeof(ShapPass));
        explainer->edges = store_share(store, explainer->edges, explainer->edge_count * sizeof(ShapEdge));
    }
    session_publish(session);

    await_departure(session);
}

typedef struct Stream {
    Session *session;
    int socket;
    char *ring;
    Inlet inlet;        /* when training */
    char *device_block; /* when scoring, as are the rest */
    ScoringRoom room;
} Stream;

static void score_block(Stream *stream, BlockHeader *block, size_t size)
{
    Session *session = stream->session;
    const Device *device = session->device;
    if (!stream->device_block) {
        stream->device_block = store_require(&session->store, BLOCK_BYTES)->memory;
        stream->room = scoring_room(&session->store, &session->scorer);
    }
    bool explains = session->hello.request == REQUEST_EXPLAIN;
    size_t sum_bytes = (size_t)block->rows * session->scorer.output_count *
                       (explains ? session->scorer.coder.feature_count : 1) * sizeof(int64_t);
    if (sum_bytes > BLOCK_BYTES)
        fail_protocol();
    device->upload(stream->device_block, block, size);
    const BlockHeader *rows = (const BlockHeader *)stream->device_block;
    const ScoringRoom *room = &stream->room;
    if (explains)
        device->explain(&session->scorer, &session->explainer, rows, (Span){0, block->rows}, room->codes,
                        room->code_rows, room->sums);
    else
        device->score(&session->scorer, rows, (Span){0, block->rows}, room->codes, room->code_rows, room->sums);
    device->download(block, stream->room.sums, sum_bytes);
}

/* The leader is busy scanning, so a notice goes to whichever process is listening. */
static void take_block(Stream *stream, const BlockHeader *block)
{
    Report notice;
    inlet_add_block(&stream->inlet, block);
    if (job_note_progress(
            (Progress){PHASE_READING, .rows = stream->session->intake->rows, .loss = NAN, .seconds_left = NAN},
            &notice) &&
        stream->session->settings.options.verbosity > 0)
        wire_send(stream->socket, MESSAGE_REPORT, &notice, sizeof notice, -1);
}

/* A stream that closes early fails nothing: its backend has an error of its own to report, and cancels the job. */
static void pump_stream(void *argument)
{
    Stream *stream = argument;
    Session *session = stream->session;
    ByteBuffer body = {};
    for (size_t blocks = 0;;) {
        uint32_t type = receive(stream->socket, &body, NULL);
        if (type == MESSAGE_BLOCK) {
            BlockHeader *block = (BlockHeader *)(stream->ring + blocks++ % RING_BLOCKS * BLOCK_BYTES);
            check_block(session->model, block, number_in(&body));
            if (session->intake)
                take_block(stream, block);
            else
                score_block(stream, block, number_in(&body));
            wire_send(stream->socket, MESSAGE_BLOCK_DONE, NULL, 0, -1);
        } else if (type == MESSAGE_LEVELS && session->intake) {
            log_append(&session->store, &session->intake->levels, body.data, body.size);
            buffer_release(&body);
        } else if (type == MESSAGE_END || type == MESSAGE_CLOSED) {
            if (session->intake)
                inlet_close(&stream->inlet);
            wire_send(stream->socket, MESSAGE_ENDED, NULL, 0, -1);
            return;
        } else {
            fail_protocol();
        }
    }
}

void serve_stream(Session *session, int socket)
{
    if (!session->device->is_host)
        session->device->enter();
    ByteBuffer body = {};
    int memory = -1;
    struct stat file;
    Stream stream = {.session = session, .socket = socket, .ring = MAP_FAILED, .inlet.intake = session->intake};
    uint32_t type = receive(socket, &body, &memory);
    if (type == MESSAGE_RING && fstat(memory, &file) == 0 && file.st_size == RING_BYTES)
        stream.ring = mmap(NULL, RING_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
    close(memory);
    if (type == MESSAGE_CLOSED)
        return;
    if (stream.ring == MAP_FAILED)
        gbm_fail(SQLSTATE_OUT_OF_MEMORY, NULL, "the engine could not map a stream's memory: %m");
    job_try(&session->job, pump_stream, &stream);
    munmap(stream.ring, RING_BYTES);
    job_pass_on_failure();
}
