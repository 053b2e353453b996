/* Whole messages and descriptors over a Unix socket, for both the extension and the engine. */
#include <errno.h>
#include <sys/socket.h>

#include "engine/protocol.h"

const char SOCKET_PATH[] = SOCKET_DIRECTORY "/pg_gbm-" BUILD_ID ".sock";

typedef union Control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
} Control;

static bool should_retry(int socket, bool for_writing)
{
    if (errno != EAGAIN && errno != EINTR)
        return false;
    wire_wait(socket, for_writing);
    return true;
}

bool wire_write(int socket, const void *data, size_t size, int passed)
{
    struct iovec rest = {(void *)data, size};
    while (rest.iov_len) {
        Control control = {
            .header = {.cmsg_len = CMSG_LEN(sizeof passed), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
        memcpy(CMSG_DATA(&control.header), &passed, sizeof passed);
        struct msghdr message = {.msg_iov = &rest,
                                 .msg_iovlen = 1,
                                 .msg_control = passed < 0 ? NULL : &control,
                                 .msg_controllen = passed < 0 ? 0 : sizeof control};
        ssize_t sent = sendmsg(socket, &message, MSG_NOSIGNAL);
        if (sent < 0 && should_retry(socket, true))
            continue;
        if (sent < 0)
            return false;
        rest = (struct iovec){(char *)rest.iov_base + sent, rest.iov_len - (size_t)sent};
        passed = -1;
    }
    return true;
}

bool wire_read(int socket, void *data, size_t size, int *passed)
{
    struct iovec rest = {data, size};
    while (rest.iov_len) {
        Control control;
        struct msghdr message = {.msg_iov = &rest,
                                 .msg_iovlen = 1,
                                 .msg_control = passed ? &control : NULL,
                                 .msg_controllen = passed ? sizeof control : 0};
        ssize_t received = recvmsg(socket, &message, MSG_CMSG_CLOEXEC);
        if (received < 0 && should_retry(socket, false))
            continue;
        if (received <= 0)
            return false;
        if (passed && message.msg_controllen >= CMSG_LEN(sizeof *passed))
            memcpy(passed, CMSG_DATA(&control.header), sizeof *passed);
        rest = (struct iovec){(char *)rest.iov_base + received, rest.iov_len - (size_t)received};
    }
    return true;
}

bool wire_send(int socket, MessageType type, const void *data, size_t size, int passed)
{
    struct {
        MessageHeader header;
        char body[64];
    } small = {{type, (uint32_t)size}, {}};
    if (size > sizeof small.body)
        return wire_write(socket, &small.header, sizeof small.header, passed) && wire_write(socket, data, size, -1);
    if (size) /* one write wakes the reader once */
        memcpy(small.body, data, size);
    return wire_write(socket, &small, sizeof small.header + size, passed);
}
