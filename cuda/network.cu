/*
 * Sums through NCCL. It is loaded only by a job that has several ranks, and its few functions are declared here, so
 * nothing else needs it installed. Its calls block: the worker's main thread keeps the deadline, and ends the
 * process.
 */
#include <dlfcn.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#include "common.cuh"

constexpr int NCCL_INT64 = 4, NCCL_SUM = 0;

static struct {
    int (*get_unique_id)(Rendezvous *id);
    int (*init_rank)(void **communicator, int ranks, Rendezvous id, int rank);
    int (*all_reduce)(const void *from, void *to, size_t count, int type, int operation, void *communicator,
                      cudaStream_t stream);
    int (*group_start)(), (*group_end)();
    int (*get_async_error)(void *communicator, int *error);
    const char *(*error_string)(int error);
    void *communicator;
} nccl;

static void check_nccl(int status, const char *action)
{
    if (status != 0)
        fail_network(action, nccl.error_string(status));
}

template <typename Function> static void find_function(void *library, const char *name, Function &function)
{
    if (!library || !(function = (Function)dlsym(library, name)))
        gbm_fail(SQLSTATE_SYSTEM, "Install NCCL 2 where the server finds it, or train on one GPU.",
                 "could not load NCCL: %s", dlerror());
}

static void open_network(const Membership *membership, Rendezvous *rendezvous)
{
    /* NCCL authenticates nobody, and left alone it listens on a routable address. */
    char interface[32], host[32];
    snprintf(interface, sizeof interface, "=%s", membership->interface);
    setenv("NCCL_SOCKET_IFNAME", interface, true);
    unsetenv("NCCL_COMM_ID");
    setenv("NCCL_RAS_ENABLE", "0", true);
    setenv("NCCL_NET", "Socket", strcmp(membership->interface, "lo") == 0);
    /* It refuses two ranks on one GPU of one host. */
    snprintf(host, sizeof host, "pg_gbm rank %u", membership->rank);
    if (membership->is_apart)
        setenv("NCCL_HOSTID", host, true);

    void *library = dlopen("libnccl.so.2", RTLD_NOW);
    find_function(library, "ncclGetUniqueId", nccl.get_unique_id);
    find_function(library, "ncclCommInitRank", nccl.init_rank);
    find_function(library, "ncclAllReduce", nccl.all_reduce);
    find_function(library, "ncclGroupStart", nccl.group_start);
    find_function(library, "ncclGroupEnd", nccl.group_end);
    find_function(library, "ncclCommGetAsyncError", nccl.get_async_error);
    find_function(library, "ncclGetErrorString", nccl.error_string);
    if (membership->rank == 0)
        check_nccl(nccl.get_unique_id(rendezvous), "listen for the other ranks");
}

static void join(const Membership *membership, const Rendezvous *rendezvous)
{
    check_nccl(nccl.init_rank(&nccl.communicator, (int)membership->ranks, *rendezvous, (int)membership->rank),
               "join the other ranks");
}

static void sum(const Summand *summands, size_t count)
{
    const char *action = "exchange sums with the other ranks";
    check_nccl(nccl.group_start(), action);
    for (const Summand *summand = summands; summand < summands + count; summand++)
        if (summand->count)
            check_nccl(nccl.all_reduce(summand->values, summand->values, summand->count, NCCL_INT64, NCCL_SUM,
                                       nccl.communicator, cudaStreamPerThread),
                       action);
    check_nccl(nccl.group_end(), action);
    for (cudaError_t status = cudaErrorNotReady; status == cudaErrorNotReady; sched_yield()) {
        int error = 0;
        status = cudaStreamQuery(cudaStreamPerThread);
        check_nccl(nccl.get_async_error(nccl.communicator, &error), action);
        check_nccl(error, action);
        check_cuda(status == cudaErrorNotReady ? cudaSuccess : status, action);
    }
}

const Network NCCL_NETWORK = {open_network, join, sum};
