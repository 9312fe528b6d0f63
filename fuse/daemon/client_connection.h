/* The connection of one client of the control socket, as the stream of a request's replies. */
#pragma once

#include <stdatomic.h>

#include "fuse/daemon/requests/reply_stream.h"

struct client_connection {
    int fd;
    int stop_event; /* Readable once the daemon is stopping. */
    /* If set, the client is another user's, and its request keeps others waiting. This counts such
     * requests, its own among them. While there are more, it has only a few seconds. */
    const atomic_uint *rivals;
    int64_t held_up_ns; /* For how long it has kept those waiting. */
};

/* Borrows both. */
struct reply_stream client_connection_stream(struct client_connection *c, vv_error *err);

reply_stream_receiver client_connection_receive;

/* A cancel_probe: the work is not wanted once the client has gone, or the daemon is stopping. */
const char *client_connection_probe(void *connection);

/* Sends the End for an outcome of `rc` and *out->err, and frees the stream. */
void client_connection_end(struct reply_stream *out, int rc);
