/* Waiting on sockets in a backend. */
#pragma once

#include "pg/module.h"

#include <poll.h>

/* As poll, for POLLIN or POLLOUT, but it can be cancelled. Returns false after so many seconds, if those are not 0.
 */
bool await_sockets(struct pollfd *sockets, int count, int seconds);
