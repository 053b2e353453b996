#include "pg/client/devices.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"

#include "pg/client/engine_client.h"

#define CONTEXT_SECONDS 0.45

DeviceChoice one_device(int gpu)
{
    return (DeviceChoice){gpu == NO_GPU ? DEVICE_CPU : DEVICE_CUDA, 1, {gpu}};
}

static bool parse_list(const char *text, DeviceChoice *choice)
{
    for (choice->count = 0; choice->count < MAX_LOCAL_RANKS; text++) {
        text += strspn(text, " ");
        size_t digits = strspn(text, "0123456789");
        int number = (int)strtol(text, NULL, 10);
        if (digits < 1 || digits > 3 || (choice->kind == DEVICE_CPU && number > 0))
            return false;
        choice->gpus[choice->count++] = choice->kind == DEVICE_CPU ? NO_GPU : number;
        if (*(text += digits) != ',')
            return !*text;
    }
    return false;
}

bool parse_devices(const char *text, DeviceChoice *choice)
{
    static const struct {
        const char *name;
        DeviceKind kind;
    } KINDS[] = {{"auto", DEVICE_AUTO}, {"cpu", DEVICE_CPU}, {"cuda", DEVICE_CUDA}, {"gpu", DEVICE_CUDA}};
    size_t length = strcspn(text, ":"), i = 0;
    while (i < lengthof(KINDS) &&
           (strlen(KINDS[i].name) != length || pg_strncasecmp(text, KINDS[i].name, length) != 0))
        i++;
    if (i == lengthof(KINDS))
        return false;
    *choice = one_device(KINDS[i].kind == DEVICE_CPU ? NO_GPU : 0);
    choice->kind = KINDS[i].kind;
    if (choice->kind == DEVICE_CUDA && pg_strcasecmp(text + length, ":all") == 0)
        choice->count = ALL_GPUS;
    return !text[length] || choice->count == ALL_GPUS ||
           (choice->kind != DEVICE_AUTO && parse_list(text + length + 1, choice));
}

char *device_name(const DeviceChoice *choice)
{
    char *name = pstrdup(choice->kind == DEVICE_CPU ? "cpu" : "cuda");
    for (int i = 0; i < choice->count && (choice->kind != DEVICE_CPU || choice->count > 1); i++)
        name = psprintf("%s%c%d", name, i ? ',' : ':', Max(choice->gpus[i], 0));
    return name;
}

static bool role_may_use_gpu(void)
{
    return !gbm_gpu_role[0] || has_privs_of_role(GetUserId(), get_role_oid(gbm_gpu_role, true));
}

/* NULL if there is no such device, or none for this role. */
static const DeviceStatus *describe_device(int gpu)
{
    if (gpu != NO_GPU && !role_may_use_gpu())
        return NULL;
    EngineLink *link = engine_connect((Hello){.request = REQUEST_DESCRIBE, .gpu = gpu}, 0);
    ByteBuffer body = {};
    bool exists = engine_try_receive(link, MESSAGE_FACTS, &body);
    engine_close(link);
    return exists ? BUFFER_ITEMS(&body, DeviceStatus) : NULL;
}

bool may_use_gpu(int gpu)
{
    return describe_device(gpu) != NULL;
}

DeviceChoice resolve_devices(DeviceChoice choice)
{
    if (choice.kind == DEVICE_CUDA && !role_may_use_gpu())
        ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE), errmsg("permission denied to use a GPU"),
                errhint("The setting gbm.gpu_role names the role whose members may. The device \"auto\" then takes "
                        "the CPU."));
    if (choice.count == ALL_GPUS) /* if even the first is absent, starting the job says why */
        for (choice.count = 1; choice.count < MAX_LOCAL_RANKS && may_use_gpu(choice.count); choice.count++)
            choice.gpus[choice.count] = choice.count;
    return choice;
}

GpuWish wish_for_gpu(DeviceKind kind, double seconds_saved)
{
    if (kind != DEVICE_AUTO)
        return kind == DEVICE_CUDA ? WISH_ANY_GPU : WISH_NO_GPU;
    if (seconds_saved <= 0 || !role_may_use_gpu())
        return WISH_NO_GPU;
    return seconds_saved > CONTEXT_SECONDS ? WISH_ANY_GPU : WISH_STARTED_GPU;
}

PG_FUNCTION_INFO_V1(gbm_devices);
Datum gbm_devices(PG_FUNCTION_ARGS)
{
    InitMaterializedSRF(fcinfo, 0);
    const DeviceStatus *status;
    for (int gpu = NO_GPU; (status = describe_device(gpu)); gpu++) {
        DeviceChoice device = one_device(gpu);
        Datum values[] = {CStringGetTextDatum(device_name(&device)), CStringGetTextDatum(from_utf8(status->name)),
                          Int64GetDatum(status->memory), Int64GetDatum(status->memory_used),
                          Int32GetDatum(status->jobs)};
        bool nulls[] = {false, false, false, status->memory_used < 0, false};
        put_row(fcinfo, values, nulls);
    }
    return (Datum)0;
}
