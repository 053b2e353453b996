#include "pg/client/sockets.h"

#include "miscadmin.h"
#include "pgstat.h"
#include "storage/fd.h"
#include "storage/latch.h"
#include "utils/timestamp.h"

/* The latch is waited for with the first socket, and the others are looked at this often. */
#define GLANCE_MILLISECONDS 20

void count_socket(void)
{
    if (!AcquireExternalFD())
        ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_RESOURCES),
                errmsg("the statement needs more connections to GPUs or shards than a backend may open"),
                errhint("Raise max_files_per_process and \"ulimit -n\", or score with gbm_predict_batch."));
}

bool await_sockets(struct pollfd *sockets, int count, int seconds)
{
    TimestampTz deadline = seconds ? TimestampTzPlusMilliseconds(GetCurrentTimestamp(), seconds * 1000L) : 0;
    int first = 0;
    while (sockets[first].fd < 0)
        first++;
    for (;;) {
        CHECK_FOR_INTERRUPTS();
        if (poll(sockets, count, 0) > 0)
            return true;
        if (seconds && GetCurrentTimestamp() > deadline)
            return false;
        int events = WL_LATCH_SET | WL_EXIT_ON_PM_DEATH | (count > 1 || seconds ? WL_TIMEOUT : 0) |
                     (sockets[first].events == POLLOUT ? WL_SOCKET_WRITEABLE : WL_SOCKET_READABLE);
        if (WaitLatchOrSocket(MyLatch, events, sockets[first].fd, GLANCE_MILLISECONDS, PG_WAIT_EXTENSION) &
            WL_LATCH_SET)
            ResetLatch(MyLatch);
    }
}
