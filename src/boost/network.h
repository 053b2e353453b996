/* How a device reaches the other ranks of a job. A rank has a process to itself, so a device has one network. */
#pragma once

#include "model/portable.h"

typedef struct Membership {
    uint32_t rank, ranks;
    uint32_t timeout;     /* seconds that it waits for the others */
    uint32_t gpu_sharers; /* the job's ranks on this one's GPU */
    bool is_apart;        /* it must reach the others through sockets, as if it had a host of its own */
    char interface[16];
} Membership;

/* Where the first rank awaits the others. */
typedef struct Rendezvous {
    char bytes[128];
} Rendezvous;

/* Integers in device memory. */
typedef struct Summand {
    int64_t *values;
    size_t count;
} Summand;

typedef struct Network {
    /* The first rank gets the rendezvous, and all then join at it. */
    void (*open)(const Membership *membership, Rendezvous *rendezvous);
    void (*join)(const Membership *membership, const Rendezvous *rendezvous);
    /* Replaces each value with its sum over the ranks, and waits for that. All ranks give the same counts. */
    void (*sum)(const Summand *summands, size_t count);
} Network;

#ifdef __cplusplus
extern "C" {
#endif

/* Fails, though only once a rank that caused this has had the time to give its own reason. */
[[noreturn]] void fail_network(const char *action, const char *reason);

#ifdef __cplusplus
}
#endif
