#include "pg/module.h"

#include <limits.h>
#include <net/if.h>

#include "utils/guc.h"

#include "pg/client/devices.h"
#include "pg/machine.h"
#include "pg/rows/scan.h"
#include "pg/scoring/batch_rows.h"
#include "pg/scoring/batching.h"

/* Of one job's memory. */
#define LEAST_MEGABYTES 32
#define USUAL_MEGABYTES 2048

PG_MODULE_MAGIC;

void _PG_init(void);

DeviceChoice gbm_device;
int gbm_memory_limit;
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
    return parse_devices(*text, &(DeviceChoice){});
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

/* The default four jobs then leave the server half of its memory. Some containers die whole when it runs out. */
static int usual_memory_limit(void)
{
    double share = machine_memory() / 8 / MIB;
    return (int)GBM_CLAMP(share, LEAST_MEGABYTES, USUAL_MEGABYTES) * 1024;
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
    DefineCustomIntVariable("gbm.memory_limit", "The host memory of one job, import or export.",
                            "A job puts the rest in temporary files.", &gbm_memory_limit, usual_memory_limit(),
                            LEAST_MEGABYTES * 1024, MAX_KILOBYTES, PGC_SUSET, GUC_UNIT_KB, NULL, NULL, NULL);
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

int gbm_thread_limit(void)
{
    int cpus = machine_cpus();
    return gbm_max_threads ? Min(gbm_max_threads, cpus) : cpus;
}
