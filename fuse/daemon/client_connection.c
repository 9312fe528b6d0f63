#include "fuse/daemon/client_connection.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/log.h"
#include "base/macros.h"
#include "base/thread.h"

enum {
    STOP_PATIENCE_MS = 5000,
    RIVAL_PATIENCE_MS = 3000,
    /* The expiry thread may be waiting too, and is not among the rivals. */
    LONGEST_WAIT_MS = 60 * 1000,
    TICK_MS = 100,
    MAX_ANSWER_BYTES = 64,
};

static bool is_out_of_patience(const struct client_connection *c) {
    return c->held_up_ns > RIVAL_PATIENCE_MS * VV_NS_PER_MS;
}

static bool is_in_the_way(const struct client_connection *c) {
    return c->rivals && (c->rivals->queued > 0 || (c->takes_turns && c->rivals->taking_turns > 1));
}

/* The client may be writing to a pager, so there is no limit unless it holds others up. Returns
 * -ECANCELED if the daemon is stopping. */
static int await_client(struct client_connection *c, short events, vv_error *err) {
    const int64_t since_ns = thread_now_ns();
    struct pollfd client_or_stop[] = {{.fd = c->fd, .events = events},
                                      {.fd = c->stop_event, .events = POLLIN}};
    for (;;) {
        const int64_t start_ns = thread_now_ns();
        const int ready = poll(client_or_stop, VV_COUNT(client_or_stop), c->rivals ? TICK_MS : -1);
        const int64_t now_ns = thread_now_ns();
        const bool has_rivals = is_in_the_way(c);
        if (has_rivals) c->held_up_ns += now_ns - start_ns;
        if (ready > 0 && client_or_stop[0].revents) return 0;
        if (ready > 0) return vv_fail(err, -ECANCELED, "the daemon is stopping");
        const int64_t limit_ms = has_rivals ? RIVAL_PATIENCE_MS : LONGEST_WAIT_MS;
        if ((has_rivals || c->takes_turns) && now_ns - since_ns > limit_ms * VV_NS_PER_MS)
            return vv_fail(err, -ETIMEDOUT, "this command has kept the daemon waiting too long");
    }
}

static int write_frames(void *context, vv_slice frames, vv_error *err) {
    struct client_connection *const c = context;
    while (frames.len > 0) {
        const ssize_t sent = send(c->fd, frames.ptr, frames.len, MSG_NOSIGNAL | MSG_DONTWAIT);
        if (sent >= 0) {
            frames = slice_from(frames, (size_t)sent);
            continue;
        }
        if (errno != EAGAIN) return vv_fail_errno(err, "send");
        const int rc = await_client(c, POLLOUT, err);
        if (rc == 0 && !is_out_of_patience(c)) continue;
        shutdown(c->fd, SHUT_WR); /* Nothing may follow half a frame. */
        if (rc == -ECANCELED) return rc;
        vv_log(VV_LOG_WARNING, "cut off another user's command, whose output was not being read");
        return vv_fail(err, -EPIPE, "the command reads too slowly");
    }
    return 0;
}

struct reply_stream client_connection_stream(struct client_connection *c, vv_error *err) {
    return (struct reply_stream){.write_frames = write_frames, .context = c, .err = err};
}

int client_connection_receive(void *context, Wire__Request **out, vv_error *err) {
    struct client_connection *const c = context;
    int rc = await_client(c, POLLIN, err);
    if (rc == -ECANCELED) {
        struct pollfd message = {.fd = c->fd, .events = POLLIN};
        rc = TEMP_FAILURE_RETRY(poll(&message, 1, STOP_PATIENCE_MS)) == 0
                 ? vv_fail(err, -ETIMEDOUT, "the daemon is stopping")
                 : 0;
    }
    if (rc < 0) return rc;
    if (!c->rivals) return wire_receive_request(c->fd, out, err);
    rc = wire_receive_request_within(c->fd, MAX_ANSWER_BYTES, TICK_MS, out, err);
    /* The daemon then takes the remaining steps by itself. */
    if (rc == 0 && is_out_of_patience(c) && (*out)->kind_case == WIRE__REQUEST__KIND_STEPS_ENDED)
        (*out)->steps_ended = ENOTCONN;
    return rc;
}

/* POLLHUP means that the client has closed its end. Our own shutdown for reading does not set it.
 */
const char *client_connection_probe(void *connection) {
    const struct client_connection *const c = connection;
    struct pollfd hang_up_or_stop[] = {{.fd = c->fd}, {.fd = c->stop_event, .events = POLLIN}};
    if (poll(hang_up_or_stop, VV_COUNT(hang_up_or_stop), 0) <= 0) return NULL;
    return hang_up_or_stop[0].revents ? "the command has gone" : "the daemon is stopping";
}

/* A client that has gone cannot be told anything, so a failure to send is ignored. */
void client_connection_end(struct reply_stream *out, int rc) {
    vv_error ignored;
    if (wire_encode_end(rc < 0 ? out->err : NULL, &out->frames, &ignored) == 0)
        reply_stream_flush(out);
    buf_free(&out->frames);
}
