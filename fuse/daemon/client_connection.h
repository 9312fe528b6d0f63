/* The connection of one client of the control socket, as the stream of a request's replies. */
#pragma once

#include <stdatomic.h>

#include "fuse/daemon/requests/reply_stream.h"

/* The requests that another user's may keep waiting. */
struct rivals {
    atomic_uint
        taking_turns;   /* Those for which service_takes_turns holds, whoever has sent them. */
    atomic_uint queued; /* Those of other users that wait for one to end. */
};

struct client_connection {
    int fd;
    int stop_event; /* Readable once the daemon is stopping. */

    /* Set only while another user's request is being served. That may keep its rivals waiting for
     * no more than a few seconds. */
    const struct rivals *rivals;
    bool takes_turns;
    int64_t held_up_ns;
};

/* Borrows both. */
struct reply_stream client_connection_stream(struct client_connection *c, vv_error *err);

reply_stream_receiver client_connection_receive;

/* A cancel_probe: the work is not wanted once the client has gone, or the daemon is stopping. */
const char *client_connection_probe(void *connection);

/* Sends the End for an outcome of `rc` and *out->err, and frees the stream. */
void client_connection_end(struct reply_stream *out, int rc);
