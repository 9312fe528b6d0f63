/* The daemon's end of the library's sessions, each on a thread of its own. An idle session holds
 * little memory, and a call that needs much waits for one of a few permits. So memory stays bounded
 * however many sessions there are. */
#pragma once

#include "rpc/server/call_handlers.h"

enum {
    SESSIONS_MAX = 256,
    /* A client that stops in mid-message for this long, while others wait for it, is cut off. */
    SESSIONS_STALL_S = 3,
};

struct sessions;

/* Borrows the store until sessions_end. */
int sessions_new(struct served_store store, struct sessions **out, vv_error *err);

/* From any thread. On success the session answers the request, on a duplicate of the connection.
 * -EBUSY if there are too many. */
int sessions_admit(struct sessions *all, int fd, const Wire__OpenSession *request,
                   const struct authority *authority, vv_error *err);

/* Answers the calls that have arrived whole, ends every session, and frees them. Not while
 * sessions_admit runs. Accepts NULL. */
void sessions_end(struct sessions *all);
