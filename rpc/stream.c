#include "rpc/stream.h"

#include <sys/socket.h>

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
