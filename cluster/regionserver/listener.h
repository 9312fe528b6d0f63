/* Accepts a cluster's calls, with a thread for each connection. A peer without the key gets no
 * further than the handshake, and has only a few seconds for that. */
#pragma once

#include "base/env/clock.h"
#include "rpc/tls_channel.h"

enum {
    LISTENER_MAX_CONNECTIONS = 512
};

struct listener;

/* Binds as tcp_listen does. Connections wait until it is started. Borrows `tls`. */
int listener_open(struct tls *tls, const char *where, struct listener **out, vv_error *err);

const struct endpoint *listener_endpoint(const struct listener *l);

/* Answers one call on the channel. A failure ends the connection. */
typedef int call_handler(void *context, struct channel *channel, const Wire__Call *call,
                         vv_error *err);
int listener_start(struct listener *l, call_handler *handle, void *context, vv_error *err);

/* For a handler: sends the answer with that status and the clock's timestamp. `failure` is read
 * only if the status is one.
 *
 * With -ENOLCK it fails instead. A lease or lock that lapsed during the call is no concern of the
 * caller's, even if it has been renewed since. Left without an answer, the caller finds out what
 * was done, and goes on as after any other outage. */
int listener_answer(struct channel *channel, struct clock *clock, Wire__Answer answer, int status,
                    const vv_error *failure, vv_error *err);

/* Takes no more calls, and waits for those under way. Accepts NULL. */
void listener_close(struct listener *l);

/* Waits on until that time on thread_now_ns. Borrows the deadline. */
struct patience patience_until(int64_t *deadline_ns);
