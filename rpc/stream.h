/* Frames over a connected, blocking socket. A call that outlasts the socket's timeout, if it has
 * one, gives -EAGAIN. After any failure the connection is good only for closing. */
#ifndef VARVE_RPC_STREAM_H
#define VARVE_RPC_STREAM_H

#include "rpc/framing.h"

/* Never raises SIGPIPE. */
int wire_send(int fd, vv_slice frames, vv_error *err);
int wire_send_message(int fd, const ProtobufCMessage *message, vv_error *err);

/* Each receives one frame, and the caller owns *out. -ECONNABORTED if the stream ends first. */
int wire_receive_request(int fd, Wire__Request **out, vv_error *err);
int wire_receive_reply(int fd, Wire__Reply **out, vv_error *err);

/* Likewise `len` bytes, which it appends. */
int wire_receive_bytes(int fd, size_t len, struct buf *onto, vv_error *err);

#endif
