#include "pg/module.h"

#include <limits.h>
#include <net/if.h>
#include <sched.h>

#include "miscadmin.h"
#include "nodes/execnodes.h"
#include "storage/fd.h"
#include "utils/builtins.h"
#include "utils/guc.h"

#include "pg/batch_rows.h"
#include "pg/batching.h"
#include "pg/devices.h"
#include "pg/scan.h"

PG_MODULE_MAGIC;

void _PG_init(void);

DeviceChoice gbm_device;
int gbm_memory_limit = 2 * 1024 * 1024;
int gbm_gpu_memory_limit = 0;
int gbm_idle_timeout = 300;
bool gbm_enable_batching = true;
int gbm_rank_timeout = 300;
int gbm_max_jobs = 4;
char *gbm_gpu_role, *gbm_network_interface;
static int gbm_max_threads = 0;
static char *device_text;

static bool check_device(char **text, void **extra, GucSource source)
{
    GUC_check_errhint("It must be " DEVICE_FORMS ".");
    return parse_devices(*text, &(DeviceChoice){0});
}

static void assign_device(const char *text, void *extra)
{
    parse_devices(text, &gbm_device);
}

static bool check_interface(char **name, void **extra, GucSource source)
{
    GUC_check_errhint("Name one network interface, such as eth0.");
    return strlen(*name) < IF_NAMESIZE && !strpbrk(*name, ", =^");
}

void _PG_init(void)
{
    DefineCustomStringVariable("gbm.device", "The devices that train and score batches.", NULL, &device_text,
                               "auto", PGC_USERSET, 0, check_device, assign_device, NULL);
    DefineCustomIntVariable("gbm.max_jobs", "How many jobs may train at once.", "Further ones wait their turn.",
                            &gbm_max_jobs, gbm_max_jobs, 1, 100, PGC_SUSET, 0, NULL, NULL, NULL);
    DefineCustomIntVariable("gbm.rank_timeout", "How long a job waits for one of its ranks.", NULL,
                            &gbm_rank_timeout, gbm_rank_timeout, 1, INT_MAX / 1000, PGC_SUSET, GUC_UNIT_S, NULL,
                            NULL, NULL);
    DefineCustomStringVariable("gbm.network_interface", "The network interface on which shards train together.",
                               "Empty means that they do not.", &gbm_network_interface, "", PGC_SUSET, 0,
                               check_interface, NULL, NULL);
    DefineCustomIntVariable("gbm.max_threads", "The most threads, and scanning processes, of one job.",
                            "0 means as many as there are CPUs.", &gbm_max_threads, gbm_max_threads, 0, 1024,
                            PGC_SUSET, 0, NULL, NULL, NULL);
    DefineCustomIntVariable("gbm.memory_limit", "The host memory of one job.", "The rest goes to temporary files.",
                            &gbm_memory_limit, gbm_memory_limit, 32 * 1024, MAX_KILOBYTES, PGC_SUSET, GUC_UNIT_KB,
                            NULL, NULL, NULL);
    DefineCustomIntVariable("gbm.gpu_memory_limit", "The GPU memory of one job.",
                            "0 means most of what is free. Larger data passes through the GPU in pages.",
                            &gbm_gpu_memory_limit, gbm_gpu_memory_limit, 0, MAX_KILOBYTES, PGC_SUSET, GUC_UNIT_KB,
                            NULL, NULL, NULL);
    DefineCustomIntVariable("gbm.idle_timeout", "How long the idle engine keeps its processes and GPU contexts.",
                            NULL, &gbm_idle_timeout, gbm_idle_timeout, 1, INT_MAX, PGC_SUSET, GUC_UNIT_S, NULL,
                            NULL, NULL);
    DefineCustomBoolVariable("gbm.enable_batching",
                             "Gathers rows into batches for the functions that score one row.", NULL,
                             &gbm_enable_batching, true, PGC_USERSET, GUC_EXPLAIN, NULL, NULL, NULL);
    DefineCustomStringVariable("gbm.gpu_role", "The role whose members may use GPUs.", "Empty means everyone.",
                               &gbm_gpu_role, "", PGC_SUSET, 0, NULL, NULL, NULL);
    MarkGUCPrefixReserved("gbm");
    scan_install();
    batching_install();
    batch_rows_install();
}

/* Reads up to two numbers from a file, and returns how many there were. */
static int read_numbers(const char *path, double *first, double *second)
{
    FILE *file = AllocateFile(path, "r");
    if (!file)
        return 0;
    int count = fscanf(file, "%lf %lf", first, second); // NOLINT(cert-err34-c): the kernel writes these
    FreeFile(file);
    return count;
}

/* A container's CPU quota, under either version of cgroups. */
static int cpu_quota(void)
{
    double quota = 0, period = 0, unused;
    if (read_numbers("/sys/fs/cgroup/cpu.max", &quota, &period) < 2) {
        read_numbers("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", &quota, &unused);
        read_numbers("/sys/fs/cgroup/cpu/cpu.cfs_period_us", &period, &unused);
    }
    return quota > 0 && period > 0 ? (int)Max(quota / period, 1) : INT_MAX;
}

int gbm_thread_limit(void)
{
    cpu_set_t allowed;
    int cpus = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1, quota = cpu_quota();
    cpus = Min(cpus, quota);
    return gbm_max_threads ? Min(gbm_max_threads, cpus) : cpus;
}

void put_row(FunctionCallInfo fcinfo, Datum *values, bool *nulls)
{
    const ReturnSetInfo *result = (ReturnSetInfo *)fcinfo->resultinfo;
    tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

void require_argument(FunctionCallInfo fcinfo, int number, const char *name)
{
    if (PG_ARGISNULL(number))
        ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("argument \"%s\" must not be NULL", name));
}

char *required_text_argument(FunctionCallInfo fcinfo, int number, const char *name)
{
    require_argument(fcinfo, number, name);
    return text_to_cstring(PG_GETARG_TEXT_PP(number));
}

uint32 count_argument(FunctionCallInfo fcinfo, int number, const char *name, int least, int most)
{
    require_argument(fcinfo, number, name);
    if (PG_GETARG_INT32(number) < least || PG_GETARG_INT32(number) > most)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("argument \"%s\" cannot be %d", name, PG_GETARG_INT32(number)),
                errhint("It must be from %d to %d.", least, most));
    return (uint32)PG_GETARG_INT32(number);
}
