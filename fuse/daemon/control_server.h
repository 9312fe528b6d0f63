/* The daemon's end of the control socket. It serves the daemon's own user and root, and other users
 * on the shared socket, each client on a thread of its own. One thread makes the calls, in the
 * order below. */
#pragma once

#include "fuse/daemon/daemon.h"
#include "fuse/daemon/requests/service.h"

enum {
    CONTROL_MAX_CLIENTS = 64, /* Further clients wait, or replace one that is idle. */
    /* Other users have room of their own. Further ones are told to try again. */
    CONTROL_MAX_OTHERS = 32,
    /* So many of their requests are served at once, as each may take some 100 MiB. */
    CONTROL_MAX_OTHERS_SERVED = 3,
    /* One user's long requests must not keep everybody else's waiting. */
    CONTROL_MAX_PER_OTHER = CONTROL_MAX_OTHERS_SERVED - 1,
};

struct control_server;

/* Borrows `service` and `daemon` until control_server_stop. In a cluster the socket is named after
 * `device`, which is that of the daemon's mount. */
int control_server_start(const struct service *service, struct daemon *daemon, dev_t device,
                         struct control_server **out, vv_error *err);

/* Removes the socket, cancels the queries, waits for the requests in progress and ends the
 * library's sessions; later requests get -ESHUTDOWN. Call it before closing the store, after which
 * the socket may be another daemon's. Accepts NULL. */
void control_server_stop(struct control_server *server);

/* Waits for the last answers to be sent, and frees the stopped server. Accepts NULL. */
void control_server_finish(struct control_server *server);
