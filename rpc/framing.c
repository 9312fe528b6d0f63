#include "rpc/framing.h"

#include <sys/socket.h>

#include "base/cursor.h"

enum {
    MAGIC = 0x76727677, /* "vrvw" */
};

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
    buf_put_u32(frames, MAGIC);
    buf_put_u32(frames, WIRE_VERSION);
    buf_put_u32(frames, (uint32_t)size);
    uint8_t *const body = buf_extend(frames, size);
    if (body) protobuf_c_message_pack(message, body);
    return buf_check(frames, err);
}

int wire_encode_end(const vv_error *failure, struct buf *frames, vv_error *err) {
    Wire__End end = WIRE__END__INIT;
    if (failure) {
        end.error = (uint32_t)-failure->code;
        end.message = wire_string(failure->msg);
    }
    Wire__Reply reply = WIRE__REPLY__INIT;
    reply.kind_case = WIRE__REPLY__KIND_END;
    reply.end = &end;
    return wire_encode(&reply.base, frames, err);
}

int wire_body_size(const uint8_t header[static WIRE_HEADER_SIZE], vv_error *err) {
    return wire_body_size_within(header, WIRE_MAX_BODY, err);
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

int wire_receive_bytes(int fd, size_t len, struct buf *onto, vv_error *err) {
    uint8_t *const bytes = buf_extend(onto, len);
    if (!bytes) return vv_fail_memory(err);
    for (size_t done = 0; done < len;) {
        const ssize_t got = recv(fd, bytes + done, len - done, 0);
        if (got == 0) return vv_fail(err, -ECONNABORTED, "the peer hung up");
        if (got < 0 && errno != EINTR) return vv_fail_errno(err, "receive");
        if (got > 0) done += (size_t)got;
    }
    return 0;
}

static int receive_frame(int fd, struct buf *frame, vv_error *err) {
    if (wire_receive_bytes(fd, WIRE_HEADER_SIZE, frame, err) < 0) return vv_error_code(err);
    const int size = wire_body_size(frame->ptr, err);
    return size <= 0 ? size : wire_receive_bytes(fd, (size_t)size, frame, err);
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
