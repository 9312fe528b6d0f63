#include "fuse/daemon/requests/reply_stream.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    SEND_AT_BYTES = 32 << 10
};

int reply_stream_add(struct reply_stream *out, const Wire__Reply *reply) {
    return wire_encode(&reply->base, &out->frames, out->err);
}

int reply_stream_send(struct reply_stream *out, const Wire__Reply *reply) {
    return reply_stream_add(out, reply) < 0 ? vv_error_code(out->err) : reply_stream_flush(out);
}

int reply_stream_progress(struct reply_stream *out, uint64_t paths) {
    return reply_stream_send(out, WIRE_REPLY(PROGRESS, .progress = paths));
}

int reply_stream_put(struct reply_stream *out, const Wire__Reply *reply) {
    if (reply_stream_add(out, reply) < 0) return vv_error_code(out->err);
    return out->frames.len < SEND_AT_BYTES ? 0 : reply_stream_flush(out);
}

int reply_stream_flush(struct reply_stream *out) {
    int rc = buf_check(&out->frames, out->err);
    if (rc == 0 && out->frames.len > 0) {
        rc = out->write_frames(out->context, buf_slice(&out->frames), out->err);
    }
    buf_clear(&out->frames);
    return rc;
}

int reply_stream_notice(struct reply_stream *out, const char *format, ...) {
    Wire__Reply reply = WIRE__REPLY__INIT;
    reply.kind_case = WIRE__REPLY__KIND_NOTICE;
    va_list args;
    va_start(args, format);
    const int len = vasprintf(&reply.notice, format, args);
    va_end(args);
    if (len < 0) return vv_fail_memory(out->err);
    const int rc = reply_stream_send(out, &reply);
    free(reply.notice);
    return rc;
}
