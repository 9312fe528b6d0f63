#include "rpc/framing.h"

#include <sys/socket.h>

#include "base/cursor.h"

enum {
    MAGIC = 0x76727677, /* "vrvw" */
    BODY_SIZE_AT = 8,   /* In a header. */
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

static void pack(const ProtobufCMessage *message, size_t size, struct buf *out) {
    uint8_t *const bytes = buf_extend(out, size);
    if (bytes) protobuf_c_message_pack(message, bytes);
}

void wire_pack(const ProtobufCMessage *message, struct buf *out) {
    pack(message, protobuf_c_message_get_packed_size(message), out);
}

/* ---- Frames ---- */

static void put_header(struct buf *frames, size_t body_size) {
    buf_put_u32(frames, MAGIC);
    buf_put_u32(frames, WIRE_VERSION);
    buf_put_u32(frames, (uint32_t)body_size);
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
    const size_t size = protobuf_c_message_get_packed_size(message);
    if (check_size(size, limit, err) < 0) return vv_error_code(err);
    put_header(frames, size);
    pack(message, size, frames);
    return buf_check(frames, err);
}

void wire_extend_frame(const ProtobufCMessage *message, struct buf *frame) {
    if (frame->len == 0) put_header(frame, 0);
    wire_pack(message, frame);
    if (!frame->failed)
        store_u32(frame->ptr + BODY_SIZE_AT, (uint32_t)(frame->len - WIRE_HEADER_SIZE));
}

int wire_encode_end(const vv_error *failure, struct buf *frames, vv_error *err) {
    Wire__End *const end = WIRE_NEW(end, .error = failure ? (uint32_t)-failure->code : 0,
                                    .message = failure ? wire_string(failure->msg) : NULL);
    return wire_encode(&WIRE_NEW(reply, .kind_case = WIRE__REPLY__KIND_END, .end = end)->base,
                       frames, err);
}

int wire_body_size_within(const uint8_t header[static WIRE_HEADER_SIZE], uint32_t limit,
                          vv_error *err) {
    struct cursor fields = cursor_over(slice_of(header, WIRE_HEADER_SIZE));
    const uint32_t magic = cursor_u32(&fields);
    const uint32_t version = cursor_u32(&fields);
    const uint32_t size = cursor_u32(&fields);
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
static int receive(int fd, size_t least, size_t most, struct buf *received, vv_error *err) {
    while (received->len < least) {
        const size_t had = received->len;
        uint8_t *const space = buf_extend(received, most - had);
        if (!space) return vv_fail_memory(err);
        const ssize_t got = recv(fd, space, most - had, 0);
        received->len = got > 0 ? had + (size_t)got : had;
        if (got == 0) return vv_fail(err, -ECONNABORTED, "the peer hung up");
        if (got < 0 && errno != EINTR) return vv_fail_errno(err, "receive");
    }
    return 0;
}

int wire_receive_ahead(int fd, size_t len, struct buf *received, vv_error *err) {
    return receive(fd, len, VV_MAX(len, READ_AHEAD_BYTES), received, err);
}

void wire_consume(struct buf *received, size_t len) {
    received->len -= len;
    if (received->len > 0) memmove(received->ptr, received->ptr + len, received->len);
}

static int receive_frame(int fd, struct buf *frame, vv_error *err) {
    if (receive(fd, WIRE_HEADER_SIZE, WIRE_HEADER_SIZE, frame, err) < 0) return vv_error_code(err);
    const int size = wire_body_size_within(frame->ptr, WIRE_MAX_BODY, err);
    if (size < 0) return size;
    return receive(fd, WIRE_HEADER_SIZE + (size_t)size, WIRE_HEADER_SIZE + (size_t)size, frame,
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

int wire_receive_reply(int fd, Wire__Reply **out, vv_error *err) {
    struct buf frame = {0};
    int rc = receive_frame(fd, &frame, err);
    vv_slice bytes = buf_slice(&frame);
    if (rc == 0) rc = wire_decode_reply(&bytes, out, err);
    buf_free(&frame);
    return rc;
}
