/* TCP sockets between a cluster's processes. */
#pragma once

#include "base/error.h"

enum {
    TCP_WAIT_MS = 250 /* A send or a receive on these sockets gives EAGAIN after so long. */
};

/* A numeric address, as "10.0.0.1:7000" or "[::1]:7000". */
struct endpoint {
    char text[80];
};

/* Says, each time that a wait has lasted TCP_WAIT_MS, whether to wait on. */
struct patience {
    bool (*goes_on)(void *context);
    void *context;
};

/* `where` is HOST[:PORT], and without a port takes a free one. Returns the socket, which does not
 * block. Refuses a wildcard address, which others could not connect to. */
int tcp_listen(const char *where, struct endpoint *bound, vv_error *err);

/* Both return a connection. The first is -EAGAIN if there is none. */
int tcp_accept(int listener, vv_error *err);
int tcp_connect(const struct endpoint *to, struct patience patience, vv_error *err);

/* This machine's address on the way to another, without a port. Sends nothing. */
int tcp_find_own_host(const struct endpoint *toward, struct endpoint *out, vv_error *err);
