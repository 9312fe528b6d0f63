#include "rpc/framing.h"

#include <poll.h>
#include <sys/socket.h>

#include "base/cursor.h"
#include "base/thread.h"

enum {
    MAGIC = 0x76727677, /* "vrvw" */
    VERSION_AT = 4,     /* Offsets in a header. */
    BODY_SIZE_AT = 8,
    READ_AHEAD_BYTES = 16 << 10,
};

/* ---- Building messages ---- */

static void *without_const(const void *pointer) {
    const union {
        const void *given;
        void *lent;
    } both = {.given = pointer};
    return both.lent;
}

char *wire_string(const char *string) {
    return without_const(string);
}

ProtobufCBinaryData wire_bytes(vv_slice bytes) {
    return (ProtobufCBinaryData){.len = bytes.len, .data = without_const(bytes.ptr)};
}

Wire__Empty *wire_empty(void) {
    static const Wire__Empty empty = WIRE__EMPTY__INIT;
    return without_const(&empty);
}

struct sink {
    ProtobufCBuffer base;
    struct buf *out;
};

static void append(ProtobufCBuffer *sink, size_t len, const uint8_t *bytes) {
    buf_put(VV_CONTAINER(sink, struct sink, base)->out, slice_of(bytes, len));
}

/* In one pass. Measuring first would walk all of a Call's many fields a second time. */
void wire_pack(const ProtobufCMessage *message, struct buf *out) {
    protobuf_c_message_pack_to_buffer(message, &(struct sink){{append}, out}.base);
}

/* ---- Frames ---- */

static void begin_frame(struct buf *frames) {
    uint8_t *const header = buf_extend(frames, WIRE_HEADER_SIZE);
    if (!header) return;
    store_u32(header, MAGIC);
    store_u32(header + VERSION_AT, WIRE_VERSION);
}

/* Appends to the body of the last frame, which begins at `start`. Returns the body's size. */
static size_t extend_frame(const ProtobufCMessage *message, struct buf *frames, size_t start) {
    wire_pack(message, frames);
    if (frames->failed) return 0;
    const size_t size = frames->len - start - WIRE_HEADER_SIZE;
    store_u32(frames->ptr + start + BODY_SIZE_AT, (uint32_t)size);
    return size;
}

static int check_size(size_t size, uint32_t limit, vv_error *err) {
    if (size <= limit) return 0;
    return vv_fail(err, -EMSGSIZE, "a message of %zu bytes is over the limit of %u", size, limit);
}

int wire_encode(const ProtobufCMessage *message, struct buf *frames, vv_error *err) {
    return wire_encode_within(message, WIRE_MAX_BODY, frames, err);
}

int wire_encode_within(const ProtobufCMessage *message, uint32_t limit, struct buf *frames,
                       vv_error *err) {
    const size_t start = frames->len;
    begin_frame(frames);
    if (check_size(extend_frame(message, frames, start), limit, err) == 0)
        return buf_check(frames, err);
    frames->len = start;
    return vv_error_code(err);
}

void wire_extend_frame(const ProtobufCMessage *message, struct buf *frame) {
    if (frame->len == 0) begin_frame(frame);
    (void)extend_frame(message, frame, 0);
}

int wire_encode_end(const vv_error *failure, struct buf *frames, vv_error *err) {
    Wire__End *const end = WIRE_NEW(end, .error = failure ? (uint32_t)-failure->code : 0,
                                    .message = failure ? wire_string(failure->msg) : NULL);
    return wire_encode(&WIRE_REPLY(END, .end = end)->base, frames, err);
}

int wire_body_size_within(const uint8_t header[static WIRE_HEADER_SIZE], uint32_t limit,
                          vv_error *err) {
    const uint32_t magic = load_u32(header);
    const uint32_t version = load_u32(header + VERSION_AT);
    const uint32_t size = load_u32(header + BODY_SIZE_AT);
    if (magic != MAGIC) return vv_fail(err, -EPROTO, "the peer does not speak varve's protocol");
    if (version != WIRE_VERSION) {
        return vv_fail(err, -EPROTONOSUPPORT,
                       "the peer speaks version %u of the protocol, not %d; run the same version "
                       "of varve on both sides",
                       version, WIRE_VERSION);
    }
    return check_size(size, limit, err) < 0 ? vv_error_code(err) : (int)size;
}

ProtobufCMessage *wire_decode_within(vv_slice *frames, const ProtobufCMessageDescriptor *type,
                                     uint32_t limit, vv_error *err) {
    struct cursor c = cursor_over(*frames);
    const vv_slice header = cursor_take(&c, WIRE_HEADER_SIZE);
    const int size = c.bad ? 0 : wire_body_size_within(header.ptr, limit, err);
    if (size < 0) return NULL;
    const vv_slice body = cursor_take(&c, (uint64_t)size);
    ProtobufCMessage *const message =
        c.bad ? NULL : protobuf_c_message_unpack(type, NULL, body.len, body.ptr);
    if (!message) {
        vv_error_set(err, -EPROTO, "the peer sent a malformed %s", type->short_name);
        return NULL;
    }
    *frames = c.rest;
    return message;
}

int wire_decode_request(vv_slice *frames, Wire__Request **out, vv_error *err) {
    ProtobufCMessage *const message =
        wire_decode_within(frames, &wire__request__descriptor, WIRE_MAX_BODY, err);
    if (!message) return vv_error_code(err);
    *out = VV_CONTAINER(message, Wire__Request, base);
    return 0;
}

int wire_decode_reply(vv_slice *frames, Wire__Reply **out, vv_error *err) {
    ProtobufCMessage *const message =
        wire_decode_within(frames, &wire__reply__descriptor, WIRE_MAX_BODY, err);
    if (!message) return vv_error_code(err);
    *out = VV_CONTAINER(message, Wire__Reply, base);
    return 0;
}

int wire_outcome(const Wire__End *end, vv_error *err) {
    if (end->error == 0) return 0;
    const int code = end->error <= WIRE_MAX_ERRNO ? -(int)end->error : -EPROTO;
    return vv_fail(err, code, "%s", end->message ? end->message : "the peer gave no reason");
}

/* ---- On a socket ---- */

int wire_send(int fd, vv_slice frames, vv_error *err) {
    while (frames.len > 0) {
        const ssize_t sent = send(fd, frames.ptr, frames.len, MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR) return vv_fail_errno(err, "send");
        if (sent > 0) frames = slice_from(frames, (size_t)sent);
    }
    return 0;
}

int wire_send_message(int fd, const ProtobufCMessage *message, vv_error *err) {
    struct buf frame = {0};
    int rc = wire_encode(message, &frame, err);
    if (rc == 0) rc = wire_send(fd, buf_slice(&frame), err);
    buf_free(&frame);
    return rc;
}

/* Receives until the buffer has at least `least` bytes, and at most `most`. */
static int receive(int fd, size_t least, size_t most, int flags, struct buf *received,
                   vv_error *err) {
    while (received->len < least) {
        const size_t had = received->len;
        uint8_t *const space = buf_extend(received, most - had);
        if (!space) return vv_fail_memory(err);
        const ssize_t got = recv(fd, space, most - had, flags);
        received->len = got > 0 ? had + (size_t)got : had;
        if (got == 0) return vv_fail(err, -ECONNABORTED, "the peer hung up");
        if (got < 0 && errno != EINTR) return vv_fail_errno(err, "receive");
    }
    return 0;
}

int wire_receive_ahead(int fd, size_t len, int flags, struct buf *received, vv_error *err) {
    /* A thread that blocks in recv on a Unix socket is also woken when its peer reads what it has
     * sent, only to sleep again. One that waits in poll is not, which saves a context switch. */
    if (received->len == 0 && !(flags & MSG_DONTWAIT))
        (void)poll(&(struct pollfd){fd, POLLIN, 0}, 1, -1);
    return receive(fd, len, VV_MAX(len, READ_AHEAD_BYTES), flags, received, err);
}

void wire_consume(struct buf *received, size_t len) {
    received->len -= len;
    if (received->len > 0) memmove(received->ptr, received->ptr + len, received->len);
}

static int receive_frame(int fd, struct buf *frame, vv_error *err) {
    if (receive(fd, WIRE_HEADER_SIZE, WIRE_HEADER_SIZE, 0, frame, err) < 0)
        return vv_error_code(err);
    const int size = wire_body_size_within(frame->ptr, WIRE_MAX_BODY, err);
    if (size < 0) return size;
    return receive(fd, WIRE_HEADER_SIZE + (size_t)size, WIRE_HEADER_SIZE + (size_t)size, 0, frame,
                   err);
}

int wire_receive_request(int fd, Wire__Request **out, vv_error *err) {
    struct buf frame = {0};
    int rc = receive_frame(fd, &frame, err);
    vv_slice bytes = buf_slice(&frame);
    if (rc == 0) rc = wire_decode_request(&bytes, out, err);
    buf_free(&frame);
    return rc;
}

static int receive_by(int fd, size_t len, int64_t deadline_ns, struct buf *frame, vv_error *err) {
    int rc = 0;
    while ((rc = receive(fd, len, len, MSG_DONTWAIT, frame, err)) == -EAGAIN) {
        const int64_t left_ms = (deadline_ns - thread_now_ns()) / VV_NS_PER_MS;
        if (left_ms <= 0) return vv_fail(err, -ETIMEDOUT, "the request did not come in time");
        (void)poll(&(struct pollfd){fd, POLLIN, 0}, 1, (int)left_ms);
    }
    return rc;
}

int wire_receive_request_within(int fd, uint32_t limit, int timeout_ms, Wire__Request **out,
                                vv_error *err) {
    const int64_t deadline_ns = thread_now_ns() + timeout_ms * VV_NS_PER_MS;
    struct buf frame = {0};
    int rc = receive_by(fd, WIRE_HEADER_SIZE, deadline_ns, &frame, err);
    if (rc == 0) rc = wire_body_size_within(frame.ptr, limit, err);
    if (rc >= 0) rc = receive_by(fd, WIRE_HEADER_SIZE + (size_t)rc, deadline_ns, &frame, err);
    vv_slice bytes = buf_slice(&frame);
    if (rc == 0) rc = wire_decode_request(&bytes, out, err);
    buf_free(&frame);
    return rc;
}

int wire_receive_reply(int fd, Wire__Reply **out, vv_error *err) {
    struct buf frame = {0};
    int rc = receive_frame(fd, &frame, err);
    vv_slice bytes = buf_slice(&frame);
    if (rc == 0) rc = wire_decode_reply(&bytes, out, err);
    buf_free(&frame);
    return rc;
}
