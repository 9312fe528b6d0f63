/* Where a handler puts its replies. */
#pragma once

#include "rpc/framing.h"

/* Delivers whole frames to the client. Waits for as long as the user takes to read them. */
typedef int reply_stream_writer(void *context, vv_slice frames, vv_error *err);

/* Waits for the client's next message, which the caller then owns. -ETIMEDOUT if the daemon is
 * stopping and the client, which has not gone, does not send one soon. */
typedef int reply_stream_receiver(void *context, Wire__Request **out, vv_error *err);

/* Its owner flushes it after the handler, whatever the outcome, and frees `frames`. */
struct reply_stream {
    reply_stream_writer *write_frames;
    reply_stream_receiver *receive; /* NULL unless the client has said that it will answer. */
    void *context;
    vv_error *err; /* The handler's too, so that the stream can be a visitor's context. */
    struct buf frames;
};

/* Only buffers the reply, so the store's locks may be held. It is for short answers. */
int reply_stream_add(struct reply_stream *out, const Wire__Reply *reply);

/* The rest may wait for the reader, and fail once that has gone. */

/* Sends when enough is buffered, so that an answer of any length takes little memory. */
int reply_stream_put(struct reply_stream *out, const Wire__Reply *reply);
int reply_stream_send(struct reply_stream *out, const Wire__Reply *reply); /* At once. */
int reply_stream_flush(struct reply_stream *out);

/* Says at once how many paths are done, or 0 if that is not known. */
int reply_stream_progress(struct reply_stream *out, uint64_t paths);

/* Sends, at once, a line for the user's standard error. */
int reply_stream_notice(struct reply_stream *out, const char *format, ...) VV_PRINTF(2, 3);
