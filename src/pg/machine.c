#include "pg/module.h"

#include <math.h>
#include <sched.h>
#include <unistd.h>

#include "storage/fd.h"

#include "pg/machine.h"

#define CGROUPS "/sys/fs/cgroup"

/* A file's number, over its second if it has one. Infinity if there is no such file, or it sets no limit. */
static double read_limit(const char *folder, const char *name)
{
    char path[2 * MAXPGPATH];
    snprintf(path, sizeof path, CGROUPS "%s/%s", folder, name);
    double amount = 0, period = 1;
    FILE *file = AllocateFile(path, "r");
    if (!file)
        return INFINITY;
    // NOLINTNEXTLINE(cert-err34-c,bugprone-unchecked-string-to-number-conversion): the kernel writes these
    int count = fscanf(file, "%lf %lf", &amount, &period);
    FreeFile(file);
    return count > 0 && amount > 0 ? amount / period : INFINITY;
}

/* Under version 2 of cgroups, the limits of this process's group and of all those above it apply. */
static double least_limit(const char *name)
{
    char line[MAXPGPATH], group[MAXPGPATH] = "";
    FILE *file = AllocateFile("/proc/self/cgroup", "r");
    while (file && fgets(line, sizeof line, file) && sscanf(line, "0::%1023[^\n]", group) != 1)
        continue;
    if (file)
        FreeFile(file);
    double least = read_limit("", name);
    for (; strlen(group) > 1; get_parent_directory(group))
        least = fmin(least, read_limit(group, name));
    return least;
}

int machine_cpus(void)
{
    cpu_set_t allowed;
    double cpus = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
    double in_version_1 = read_limit("/cpu", "cpu.cfs_quota_us") / read_limit("/cpu", "cpu.cfs_period_us");
    return (int)fmax(fmin(cpus, fmin(least_limit("cpu.max"), in_version_1)), 1); /* fmin ignores a NaN */
}

double machine_memory(void)
{
    double in_version_1 = read_limit("/memory", "memory.limit_in_bytes");
    return fmin((double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE),
                fmin(least_limit("memory.max"), in_version_1));
}
