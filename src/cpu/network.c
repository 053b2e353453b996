/* Sums over TCP. The first rank listens, adds up what the others send, and sends each the result. */
#include <errno.h>
#include <ifaddrs.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cpu/cpu.h"

#define CHUNK_VALUES 65536

/* What a stranger who connects may cost. */
#define GREETING_SECONDS 2

typedef struct Invitation {
    struct sockaddr_in6 address; /* or of IPv4 */
    uint64_t secret[2];
} Invitation;

static struct {
    int listener, *peers;
    uint32_t peer_count;
    bool is_first;
    int64_t *own, *other;
} network;

static void check(bool succeeded, const char *action)
{
    if (!succeeded)
        fail_network(action, strerror(errno));
}

static bool move_bytes(int socket, void *data, size_t size, bool sends)
{
    for (char *at = data, *end = at + size; at < end;) {
        ssize_t moved =
            sends ? send(socket, at, (size_t)(end - at), MSG_NOSIGNAL) : recv(socket, at, (size_t)(end - at), 0);
        if (moved == 0)
            errno = ECONNRESET;
        if (moved <= 0 && errno != EINTR)
            return false;
        at += GBM_MAX(moved, 0);
    }
    return true;
}

/* IPv4 if the interface has it. */
static struct sockaddr_in6 interface_address(const char *name)
{
    struct sockaddr_in6 address = {};
    struct ifaddrs *all = NULL;
    check(getifaddrs(&all) == 0, "list the network interfaces");
    for (const struct ifaddrs *one = all; one && address.sin6_family != AF_INET; one = one->ifa_next) {
        int family = one->ifa_addr && strcmp(one->ifa_name, name) == 0 ? one->ifa_addr->sa_family : AF_UNSPEC;
        if (family == AF_INET || (family == AF_INET6 && !address.sin6_family))
            memcpy(&address, one->ifa_addr, family == AF_INET ? sizeof(struct sockaddr_in) : sizeof address);
    }
    freeifaddrs(all);
    if (!address.sin6_family)
        gbm_fail(SQLSTATE_SYSTEM, "Check the setting gbm.network_interface.",
                 "network interface \"%s\" has no address", name);
    return address;
}

static void open_network(const Membership *membership, Rendezvous *rendezvous)
{
    Invitation invitation = {interface_address(membership->interface)};
    socklen_t size = sizeof invitation.address;
    if (membership->rank > 0)
        return;
    network.listener = socket(invitation.address.sin6_family, SOCK_STREAM, 0);
    check(network.listener >= 0 && bind(network.listener, (struct sockaddr *)&invitation.address, size) == 0 &&
              listen(network.listener, SOMAXCONN) == 0 &&
              getsockname(network.listener, (struct sockaddr *)&invitation.address, &size) == 0 &&
              getentropy(invitation.secret, sizeof invitation.secret) == 0,
          "listen for the other ranks");
    memcpy(rendezvous, &invitation, sizeof invitation);
}

static void set_patience(int socket, int seconds)
{
    setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){seconds, 0}, sizeof(struct timeval));
}

static int accept_rank(const Invitation *invitation)
{
    for (;;) {
        uint64_t secret[2];
        int peer = accept(network.listener, NULL, NULL);
        check(peer >= 0 || errno == ECONNABORTED || errno == EINTR, "accept the other ranks");
        set_patience(peer, GREETING_SECONDS);
        if (move_bytes(peer, secret, sizeof secret, false) &&
            !((secret[0] ^ invitation->secret[0]) | (secret[1] ^ invitation->secret[1]))) {
            set_patience(peer, 0);
            return peer;
        }
        close(peer);
    }
}

static int reach_first_rank(Invitation *invitation)
{
    int peer = socket(invitation->address.sin6_family, SOCK_STREAM, 0);
    check(peer >= 0 && connect(peer, (struct sockaddr *)&invitation->address, sizeof invitation->address) == 0 &&
              move_bytes(peer, invitation->secret, sizeof invitation->secret, true),
          "join the other ranks");
    return peer;
}

static void join(const Membership *membership, const Rendezvous *rendezvous)
{
    Invitation invitation;
    memcpy(&invitation, rendezvous, sizeof invitation);
    network.is_first = membership->rank == 0;
    network.peer_count = network.is_first ? membership->ranks - 1 : 1;
    network.peers = GBM_NEW(int, network.peer_count);
    network.own = GBM_NEW(int64_t, CHUNK_VALUES);
    network.other = GBM_NEW(int64_t, CHUNK_VALUES);
    for (uint32_t i = 0; i < network.peer_count; i++) {
        network.peers[i] = network.is_first ? accept_rank(&invitation) : reach_first_rank(&invitation);
        setsockopt(network.peers[i], IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    }
    if (network.is_first)
        close(network.listener);
}

static void sum_chunk(size_t count)
{
    const char *action = "exchange sums with the other ranks";
    size_t size = count * sizeof(int64_t);
    for (uint32_t i = 0; network.is_first && i < network.peer_count; i++) {
        check(move_bytes(network.peers[i], network.other, size, false), action);
        for (size_t v = 0; v < count; v++)
            network.own[v] += network.other[v];
    }
    for (uint32_t i = 0; i < network.peer_count; i++)
        check(move_bytes(network.peers[i], network.own, size, true), action);
    if (!network.is_first)
        check(move_bytes(network.peers[0], network.own, size, false), action);
}

/* A place among the summands' values. */
typedef struct Cursor {
    const Summand *summand, *end;
    size_t passed;
} Cursor;

/* Copies the next chunk's values into network.own, or back. Returns how many. */
static size_t copy_chunk(Cursor *cursor, bool back)
{
    size_t count = 0;
    while (count < CHUNK_VALUES && cursor->summand < cursor->end) {
        size_t part = GBM_MIN(CHUNK_VALUES - count, cursor->summand->count - cursor->passed);
        int64_t *values = cursor->summand->values + cursor->passed, *own = network.own + count;
        memcpy(back ? values : own, back ? own : values, part * sizeof *own);
        count += part;
        if ((cursor->passed += part) == cursor->summand->count)
            *cursor = (Cursor){cursor->summand + 1, cursor->end, 0};
    }
    return count;
}

static void sum(const Summand *summands, size_t count)
{
    for (Cursor from = {summands, summands + count, 0}, to = from; from.summand < from.end; copy_chunk(&to, true))
        sum_chunk(copy_chunk(&from, false));
}

const Network TCP_NETWORK = {open_network, join, sum};
