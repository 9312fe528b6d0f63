/* Messages as bytes, whatever carries them. A frame is a header of three big-endian u32 (a magic
 * number, the protocol's version, the body's size) and then one message of wire.proto or
 * calls.proto. */
#pragma once

#include "base/buf.h"
#include "rpc/wire.pb-c.h"

enum {
    WIRE_VERSION = 2,
    WIRE_HEADER_SIZE = 12,
    WIRE_MAX_BODY = 1 << 26, /* Of a Request or a Reply, whose paths may be of any depth. */
    WIRE_MAX_ERRNO = 4095,   /* Linux has none higher, so a peer that sends one is at fault. */
};

/* ---- Building messages ---- */

/* A pointer to a message, which lasts to the end of the block: WIRE_NEW(find_table, .name = name)
 * is a Wire__FindTable. The type is taken from a generated function, which is not called. */
#define WIRE_NEW(name, ...)                                                                        \
    (&(__typeof__(*wire__##name##__unpack(NULL, 0, NULL))){                                        \
        .base.descriptor = &wire__##name##__descriptor, __VA_ARGS__})

/* Likewise one of a kind: WIRE_REQUEST(USAGE, .usage = path). */
#define WIRE_REQUEST(KIND, ...)                                                                    \
    WIRE_NEW(request, .kind_case = WIRE__REQUEST__KIND_##KIND, __VA_ARGS__)
#define WIRE_REPLY(KIND, ...) WIRE_NEW(reply, .kind_case = WIRE__REPLY__KIND_##KIND, __VA_ARGS__)

/* protobuf-c's fields are not const, though encoding only reads them. These lend it constants. */
char *wire_string(const char *string);
ProtobufCBinaryData wire_bytes(vv_slice bytes);
Wire__Empty *wire_empty(void);

static inline vv_slice wire_slice(ProtobufCBinaryData field) {
    return slice_of(field.data, field.len);
}

/* Appends a message's bytes, without a frame. */
void wire_pack(const ProtobufCMessage *message, struct buf *out);

/* ---- Frames ---- */

/* Appends a frame to `frames`. -EMSGSIZE if the message is over the limit. */
int wire_encode_within(const ProtobufCMessage *message, uint32_t limit, struct buf *frames,
                       vv_error *err);

/* Adds the message's fields to the one frame in `frame`, or starts that if the buffer is empty.
 * Protobuf reads two messages back to back as one, with their lists joined. */
void wire_extend_frame(const ProtobufCMessage *message, struct buf *frame);

/* Returns the size of the body that follows a header. -EPROTO if it is no header,
 * -EPROTONOSUPPORT if it is of another version, -EMSGSIZE if the body is over the limit. */
int wire_body_size_within(const uint8_t header[static WIRE_HEADER_SIZE], uint32_t limit,
                          vv_error *err);

/* Decodes the first of `frames` and steps past it. The caller owns the result. NULL if it fails. */
ProtobufCMessage *wire_decode_within(vv_slice *frames, const ProtobufCMessageDescriptor *type,
                                     uint32_t limit, vv_error *err);

/* The same for the requests and replies of the control socket. */
int wire_encode(const ProtobufCMessage *message, struct buf *frames, vv_error *err);
int wire_decode_request(vv_slice *frames, Wire__Request **out, vv_error *err);
int wire_decode_reply(vv_slice *frames, Wire__Reply **out, vv_error *err);

/* Appends the Reply that ends an answer. `failure` is NULL for success. */
int wire_encode_end(const vv_error *failure, struct buf *frames, vv_error *err);

/* Returns 0, or the failure that an End reports. */
int wire_outcome(const Wire__End *end, vv_error *err);

/* ---- On a connected, blocking socket. A call that outlasts the socket's timeout, if it has one,
 * gives -EAGAIN; one that meets the end of the stream, -ECONNABORTED. ---- */

/* Never raises SIGPIPE. After a failure the connection is good only for closing. */
int wire_send(int fd, vv_slice frames, vv_error *err);
int wire_send_message(int fd, const ProtobufCMessage *message, vv_error *err);

/* Each receives one frame and no byte more, and the caller owns *out. After a failure the
 * connection is good only for closing. */
int wire_receive_request(int fd, Wire__Request **out, vv_error *err);
int wire_receive_reply(int fd, Wire__Reply **out, vv_error *err);

/* For a peer that is not trusted. -EMSGSIZE if the body is over `limit`, and -ETIMEDOUT unless all
 * of it has come in time. */
int wire_receive_request_within(int fd, uint32_t limit, int timeout_ms, Wire__Request **out,
                                vv_error *err);

/* Receives until `received` has at least `len` bytes. It takes some more if they have come, so that
 * a small frame costs one system call. `flags` are recv's. It can be called again after -EAGAIN. */
int wire_receive_ahead(int fd, size_t len, int flags, struct buf *received, vv_error *err);

/* Removes the first `len` bytes, which have been dealt with. */
void wire_consume(struct buf *received, size_t len);
