/* Messages as bytes, whatever carries them. A frame is a header of three big-endian u32 (a magic
 * number, the protocol's version, the body's size) and then one message of a .proto. */
#ifndef VARVE_RPC_FRAMING_H
#define VARVE_RPC_FRAMING_H

#include "base/buf.h"
#include "rpc/wire.pb-c.h"

enum {
    WIRE_VERSION = 2,
    WIRE_HEADER_SIZE = 12,
    WIRE_MAX_BODY = 1 << 20,
    WIRE_MAX_ERRNO = 4095, /* Linux has none higher, so a peer that sends one is at fault. */
};

/* Appends a frame to `frames`. -EMSGSIZE if the message is over the limit. */
int wire_encode(const ProtobufCMessage *message, struct buf *frames, vv_error *err);

/* Appends the frame that ends an answer. `failure` is NULL for success. */
int wire_encode_end(const vv_error *failure, struct buf *frames, vv_error *err);

/* Returns the size of the body that follows a header. -EPROTO if it is no header,
 * -EPROTONOSUPPORT if it is of another version, -EMSGSIZE if the body is over the limit. */
int wire_body_size(const uint8_t header[static WIRE_HEADER_SIZE], vv_error *err);

/* Each decodes the first of `frames` and steps past it. The caller owns *out. */
int wire_decode_request(vv_slice *frames, Wire__Request **out, vv_error *err);
int wire_decode_reply(vv_slice *frames, Wire__Reply **out, vv_error *err);

/* The same for any message, with a limit of its own. The last is NULL if it fails. */
int wire_encode_within(const ProtobufCMessage *message, uint32_t limit, struct buf *frames,
                       vv_error *err);
int wire_body_size_within(const uint8_t header[static WIRE_HEADER_SIZE], uint32_t limit,
                          vv_error *err);
ProtobufCMessage *wire_decode_within(vv_slice *frames, const ProtobufCMessageDescriptor *type,
                                     uint32_t limit, vv_error *err);

/* Returns 0, or the failure that an End reports. */
int wire_outcome(const Wire__End *end, vv_error *err);

/* protobuf-c's fields are not const, though encoding only reads them. These lend it constants. */
char *wire_string(const char *string);
ProtobufCBinaryData wire_bytes(vv_slice bytes);
Wire__Empty *wire_empty(void);

/* ---- On a connected, blocking socket. A call that outlasts the socket's timeout, if it has one,
 * gives -EAGAIN. After any failure the connection is good only for closing. ---- */

/* Never raises SIGPIPE. */
int wire_send(int fd, vv_slice frames, vv_error *err);
int wire_send_message(int fd, const ProtobufCMessage *message, vv_error *err);

/* Each receives one frame, and the caller owns *out. -ECONNABORTED if the stream ends first. */
int wire_receive_request(int fd, Wire__Request **out, vv_error *err);
int wire_receive_reply(int fd, Wire__Reply **out, vv_error *err);

/* Likewise `len` bytes, which it appends. */
int wire_receive_bytes(int fd, size_t len, struct buf *onto, vv_error *err);

#endif

