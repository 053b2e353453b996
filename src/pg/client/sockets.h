/* Sockets in a backend. */
#pragma once

#include "pg/module.h"

#include <poll.h>

/* Has PostgreSQL count one more open descriptor, until ReleaseExternalFD. It fails if the backend has too many. */
void count_socket(void);

/* As poll, for POLLIN or POLLOUT, but it can be cancelled. Returns false after so many seconds, unless 0. */
bool await_sockets(struct pollfd *sockets, int count, int seconds);
