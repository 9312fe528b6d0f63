/* Where a handler puts its replies. */
#ifndef VARVE_FUSE_DAEMON_REQUESTS_REPLY_STREAM_H
#define VARVE_FUSE_DAEMON_REQUESTS_REPLY_STREAM_H

#include "rpc/framing.h"

/* Passes whole frames on. Waits for as long as the user takes to read them. */
typedef int outbox_carrier(void *context, vv_slice frames, vv_error *err);

/* Waits for the client's next message, which the caller then owns. -ETIMEDOUT if the daemon is
 * stopping and the client, which has not gone, does not send one soon. */
typedef int outbox_receiver(void *context, Wire__Request **out, vv_error *err);

/* Its owner flushes it after the handler, whatever the outcome, and frees `frames`. */
struct outbox {
    outbox_carrier *carry;
    outbox_receiver *receive; /* NULL unless the client has said that it will answer. */
    void *context;
    vv_error *err; /* For the handler too, so that an outbox can be a visitor's whole context. */
    struct buf frames;
};

/* Only gathers, so the store's locks may be held. For answers that are short. */
int outbox_add(struct outbox *out, const Wire__Reply *reply);

/* The rest may wait for the reader, and fail once that has gone. */

/* Sends when enough has gathered, so that an answer of any length takes little memory. */
int outbox_stream(struct outbox *out, const Wire__Reply *reply);
int outbox_send(struct outbox *out, const Wire__Reply *reply); /* At once. */
int outbox_flush(struct outbox *out);

/* How many paths are done, or 0 if that is not known; at once. */
int outbox_progress(struct outbox *out, uint64_t paths);

/* A line for the user's standard error, at once. */
int outbox_notice(struct outbox *out, const char *format, ...) VV_PRINTF(2, 3);

#endif
