/*
 * Plays a training job to the engine, on one thread. An input is a byte that picks the options, and then messages,
 * each with a byte for its type and two for its size. The first is the request; a block's bytes go into the ring.
 * With GBM_SEEDS set, it writes sound inputs into that folder.
 */
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "boost/level_record.h"
#include "engine/engine.h"

int LLVMFuzzerInitialize(int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const Objective OBJECTIVES[] = {OBJECTIVE_AUTOMATIC, OBJECTIVE_ABSOLUTE, OBJECTIVE_SOFTMAX,
                                       OBJECTIVE_RANK_NDCG};

static int job_ends[2], stream_ends[2], ring_file;
static char *ring;

void wire_wait(int socket, bool for_writing)
{
}

void session_send(int socket, MessageType type, const void *data, size_t size)
{
}

void session_publish(Session *session)
{
    serve_stream(session, stream_ends[1]);
    Finish finish = {session->intake->rows};
    wire_send(job_ends[0], MESSAGE_FINISH, &finish, sizeof finish, -1);
}

static bool never(Job *job)
{
    return false;
}

static void ignore(Job *job, const Report *report)
{
}

static JobSettings pick_settings(uint8_t choice)
{
    JobSettings settings = {.memory_limit = 64 * MIB, .threads = 1};
    Options *options = &settings.options;
    for (const OptionSpec *spec = OPTION_SPECS; spec < OPTION_SPECS + OPTION_COUNT; spec++)
        if (spec->kind == OPTION_NUMBER)
            *(double *)((char *)options + spec->offset) = spec->initial;
        else if (spec->kind == OPTION_INTEGER)
            *(int64_t *)((char *)options + spec->offset) = (int64_t)spec->initial;
    options->n_estimators = options->max_depth = 2;
    options->objective = OBJECTIVES[choice % GBM_COUNT(OBJECTIVES)];
    options->validation_fraction = choice & 4 ? 0.3 : 0;
    options->subsample = choice & 8 ? 0.5 : 1;
    return settings;
}

static void send_input(const uint8_t *data, const uint8_t *end)
{
    JobSettings settings = pick_settings(*data++);
    wire_send(stream_ends[0], MESSAGE_RING, NULL, 0, ring_file);
    for (uint64_t count = 0, blocks = 0, size; end - data >= 3 && count < 20; data += size, count++) {
        MessageType type = data[0];
        size = GBM_MIN(data[1] | (size_t)data[2] << 8, (size_t)(end - data - 3));
        data += 3;
        if (count == 0) {
            wire_write(job_ends[0], &(MessageHeader){type, (uint32_t)(sizeof settings + size)},
                       sizeof(MessageHeader), -1);
            wire_write(job_ends[0], &settings, sizeof settings, -1);
            wire_write(job_ends[0], data, size, -1);
        } else if (type == MESSAGE_BLOCK) {
            memcpy(ring + blocks++ % RING_BLOCKS * BLOCK_BYTES, data, size);
            wire_send(stream_ends[0], type, &size, sizeof size, -1);
        } else {
            wire_send(type > MESSAGE_MODEL ? stream_ends[0] : job_ends[0], type, data, size, -1);
        }
    }
    shutdown(stream_ends[0], SHUT_WR);
}

static void serve(void *session)
{
    serve_training(session);
}

static Session new_session(void)
{
    return (Session){
        .job = {.memory_limit = MIB, .threads = 1, .progress_file = -1, .is_cancelled = never, .report = ignore},
        .socket = job_ends[1],
        .device = &CPU_DEVICE};
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 4 || socketpair(AF_UNIX, SOCK_STREAM, 0, job_ends) != 0 ||
        socketpair(AF_UNIX, SOCK_STREAM, 0, stream_ends) != 0)
        return 0;
    send_input(data, data + size);
    Session session = new_session();
    job_try(&session.job, serve, &session);
    store_close(&session.store);
    job_release(&session.job);
    for (int i = 0; i < 2; i++) {
        close(job_ends[i]);
        close(stream_ends[i]);
    }
    return 0;
}

static void put_message(FILE *file, MessageType type, const void *data, size_t size)
{
    fwrite((uint8_t[]){(uint8_t)type, (uint8_t)size, (uint8_t)(size >> 8)}, 1, 3, file);
    fwrite(data, 1, size, file);
}

static void write_seed(FILE *file, uint8_t choice)
{
    enum { ROWS = 12, COLUMNS = 6 };
    bool has_classes = OBJECTIVES[choice] == OBJECTIVE_SOFTMAX, ranks = OBJECTIVES[choice] == OBJECTIVE_RANK_NDCG;
    Column columns[COLUMNS] = {
        {"a", "int", ROLE_FEATURE, SHAPE_SCALAR, DOMAIN_INT32, .length = 1},
        {"c", "int", ROLE_FEATURE, SHAPE_SCALAR, DOMAIN_INT32, true, .length = 1},
        {"v", "int[]", ROLE_FEATURE, SHAPE_ARRAY, DOMAIN_INT32},
        {"j", "jsonb", ROLE_FEATURE, SHAPE_JSON, DOMAIN_FLOAT64},
        {"y", "int", ROLE_TARGET, SHAPE_SCALAR, DOMAIN_INT32, has_classes, .length = 1},
        {"w", "int", ranks ? ROLE_GROUP : ROLE_WEIGHT, SHAPE_SCALAR, DOMAIN_INT32, .length = 1}};
    ByteBuffer request = model_encode(&(Model){.options = "{}", .column_count = COLUMNS, .columns = columns}),
               levels = {};
    BlockWriter writer = {};
    Slot slots[COLUMNS] = {{4, 1}, {5, 1}, {6, 2}, {0, 0}, {8, 1}, {9, 1}};
    block_begin(&writer, ring, COLUMNS, slots, 10);
    for (int32_t r = 0; r < ROWS; r++) {
        uint32_t three = key_of_int32(r % 3), two = key_of_int32(r % 2 + 1);
        block_append(&writer,
                     &(RawRow){slots,
                               (uint32_t[]){hash_mix32(r), r, 0, 0, key_of_int32(r), three, two, three, three, two},
                               &(Entry){three, key_of_double(r)}, 1});
        for (uint32_t c = 1; r < 3 && c < 4 + has_classes; c += c == 1 ? 2 : 1) {
            *BUFFER_PUSH(&levels, LevelRecord) = (LevelRecord){c, 1, three, ROWS / 3};
            *BUFFER_PUSH(&levels, uint64_t) = 'a' + r;
        }
    }
    fputc(choice, file);
    put_message(file, MESSAGE_START, request.data, request.size);
    put_message(file, MESSAGE_BLOCK, ring, block_finish(&writer));
    put_message(file, MESSAGE_LEVELS, levels.data, levels.size);
    put_message(file, MESSAGE_COLUMN_RULES, (ColumnRule[COLUMNS]){{0, 1}}, sizeof(ColumnRule[COLUMNS]));
    if (has_classes)
        put_message(file, MESSAGE_CLASS_WEIGHTS, &(struct {
                        ClassWeight head;
                        char name[8];
                    }){{2, sizeof(ClassWeight) + 8}, "a"},
                    sizeof(ClassWeight) + 8);
}

static void write_seeds(void *folder)
{
    for (size_t choice = 0; choice < GBM_COUNT(OBJECTIVES); choice++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/%zu", (const char *)folder, choice);
        FILE *file = fopen(path, "w");
        if (!file)
            abort();
        write_seed(file, (uint8_t)choice);
        fclose(file);
    }
}

int LLVMFuzzerInitialize(int *count, char ***arguments)
{
    ring_file = memfd_create("ring", 0);
    if (ftruncate(ring_file, RING_BYTES) != 0)
        abort();
    ring = mmap(NULL, RING_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, ring_file, 0);
    Session session = new_session();
    if (getenv("GBM_SEEDS"))
        job_try(&session.job, write_seeds, getenv("GBM_SEEDS"));
    job_release(&session.job);
    return 0;
}
