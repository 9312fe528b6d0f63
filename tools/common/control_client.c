#include "tools/common/control_client.h"

#include <unistd.h>

#include "base/env/mount_table.h"
#include "base/thread.h"
#include "fuse/daemon/requests/store_open.h"
#include "fuse/daemon/requests/unmounted.h"
#include "rpc/framing.h"
#include "tools/common/any_target.h"
#include "tools/common/output.h"
#include "tools/common/progress.h"
#include "tools/common/secret.h"

enum {
    RETRY_MS = 20
};

struct call {
    const struct target *target;
    const Wire__Request *request;
    const struct listener *listener;
    client_other_visitor *visit_other; /* May be NULL. */
    int fd;
    struct answer *answer; /* If set, it keeps the replies, and the listener does not see them. */
    struct progress progress;
    bool has_heard; /* From then on, asking again would repeat what has been done. */
    bool must_wait; /* Another process has the store, and does not listen, or not yet; or the daemon
                       has no room. */
};

static int show_reply(struct call *call, const Wire__Reply *reply, vv_error *err) {
    int rc = 0;
    progress_pause(&call->progress);
    if (reply->kind_case == WIRE__REPLY__KIND_NOTICE) {
        output_notice("%s", reply->notice);
    } else if (reply->kind_case != call->listener->expected) {
        rc = call->visit_other(call->listener->context, reply, call->fd, err);
    } else {
        rc = call->listener->visit(call->listener->context, reply, err);
    }
    progress_resume(&call->progress);
    return rc;
}

/* Takes over `reply`. Returns 1 if more is to come, and otherwise the answer's outcome. */
static int take_reply(struct call *call, Wire__Reply *reply, vv_error *err) {
    const bool is_notice = reply->kind_case == WIRE__REPLY__KIND_NOTICE;
    const bool is_progress = reply->kind_case == WIRE__REPLY__KIND_PROGRESS;
    const bool is_other = call->visit_other && reply->kind_case != WIRE__REPLY__KIND_END;
    int rc = is_notice || is_progress || is_other
                 ? 1
                 : target_check_reply(reply, call->listener->expected, err);
    if (rc == 1) call->has_heard = true;
    if (is_progress) {
        progress_set(&call->progress, reply->progress, 0);
    } else if (rc == 1 && !is_notice && call->answer) {
        if (VEC_PUSH(&call->answer->replies, reply)) return 1;
        rc = vv_fail_memory(err);
    } else if (rc == 1 && show_reply(call, reply, err) < 0) {
        rc = vv_error_code(err);
    }
    wire__reply__free_unpacked(reply, NULL);
    return rc;
}

static int ask_daemon(struct call *call, vv_error *err) {
    const int fd = target_send(call->target, call->request, err);
    if (fd < 0) return fd;
    call->fd = fd;
    int rc = 1;
    while (rc == 1) {
        Wire__Reply *reply = NULL;
        rc = wire_receive_reply(fd, &reply, err);
        if (rc == 0) rc = take_reply(call, reply, err);
    }
    close(fd);
    call->fd = -1;
    /* A reset means that the daemon left a message unread. After a reply that cannot be the
     * request, which has therefore run and must not be sent again. */
    return target_explain_hang_up(call->has_heard && rc == -ECONNRESET ? -ECONNABORTED : rc, err);
}

static int take_frames(void *context, vv_slice frames, vv_error *err) {
    while (frames.len > 0) {
        Wire__Reply *reply = NULL;
        if (wire_decode_reply(&frames, &reply, err) < 0 || take_reply(context, reply, err) < 0) {
            return vv_error_code(err);
        }
    }
    return 0;
}

/* Closes the store, whatever the outcome. */
static int ask_store(struct call *call, struct unmounted *store, vv_error *err) {
    struct reply_stream out = {.write_frames = take_frames, .context = call, .err = err};
    const int rc = unmounted_answer(store, &out);
    vv_error later;
    if (rc < 0) out.err = &later;
    const int flushed = reply_stream_flush(&out);
    buf_free(&out.frames);
    return rc < 0 ? rc : flushed;
}

static int try_asking(struct call *call, vv_error *err) {
    const char *const store = call->target->store;
    call->must_wait = false;
    const int asked = ask_daemon(call, err);
    if (asked == -EAGAIN && !call->has_heard) {
        call->must_wait = true;
        thread_sleep_ms(RETRY_MS);
    }
    if (asked == -EACCES && call->target->is_mount && mount_table_is_alive(call->target->path))
        return asked;
    /* A socket that is closed to us may be one that root's killed daemon left in our store. */
    if (call->has_heard || (asked != -ECONNREFUSED && asked != -EACCES)) return asked;
    struct unmounted unmounted = {.store = store, .request = call->request};
    progress_pause(&call->progress);
    const int found = secret_for_store(store, &unmounted.secret, err);
    progress_resume(&call->progress);
    if (found < 0) return found;
    vv_error open_err;
    const int opened = unmounted_open(&unmounted, RETRY_MS, &open_err);
    if (opened == 0) return ask_store(call, &unmounted, err);
    if (asked == -EACCES) return asked;
    call->must_wait = opened == -EBUSY;
    if (call->target->is_cluster ||
        (opened != -ENOENT && opened != -ENOTDIR && opened != -ENOTEMPTY)) {
        return vv_fail_as(err, &open_err);
    }
    return vv_fail(err, -ENOENT, "%s is neither a store nor a varve mount; check the path", store);
}

struct message_base client_message_base(const struct target *target) {
    const char *const shown = target->is_mount ? target->shown + (*target->shown == '/') : "";
    return (struct message_base){target->path, shown, target->store, target->branch};
}

static int make_call(struct call *call, vv_error *err) {
    /* A daemon that is starting or stopping has the store but no socket. */
    const int64_t deadline_ns = thread_now_ns() + STORE_WAIT_MS * VV_NS_PER_MS;
    Wire__Request addressed = *call->request;
    if (*call->target->branch) addressed.branch = wire_string(call->target->branch);
    const struct message_base base = client_message_base(call->target);
    addressed.target_dir = wire_string(base.dir);
    addressed.target_shown = wire_string(base.shown);
    const struct message_base *const outer = message_base_set(&base); /* For steps taken here. */
    call->request = &addressed;
    call->fd = -1;
    progress_start(&call->progress, call->listener->activity);
    int rc = 0;
    do {
        rc = try_asking(call, err);
    } while (call->must_wait && thread_now_ns() < deadline_ns);
    progress_end(&call->progress);
    call->request = NULL;
    message_base_set(outer);
    return rc;
}

int client_stream(const struct target *target, const Wire__Request *request,
                  const struct listener *listener, vv_error *err) {
    return client_exchange(target, request, listener, NULL, err);
}

int client_exchange(const struct target *target, const Wire__Request *request,
                    const struct listener *listener, client_other_visitor *visit_other,
                    vv_error *err) {
    struct call call = {
        .target = target, .request = request, .listener = listener, .visit_other = visit_other};
    return make_call(&call, err);
}

int client_ask_target(const struct target *target, const Wire__Request *request,
                      Wire__Reply__KindCase expected, struct answer *out, vv_error *err) {
    const struct listener listener = {.activity = "working", .expected = expected};
    struct call call = {.target = target, .request = request, .listener = &listener, .answer = out};
    return make_call(&call, err);
}

int client_ask_target_one(const struct target *target, const Wire__Request *request,
                          Wire__Reply__KindCase expected, struct answer *out, vv_error *err) {
    if (client_ask_target(target, request, expected, out, err) < 0) return vv_error_code(err);
    if (out->replies.len == 1) return 0;
    return vv_fail(err, -EPROTO, "the daemon sent %zu replies in place of one", out->replies.len);
}

int client_ask(const char *target, const Wire__Request *request, Wire__Reply__KindCase expected,
               struct answer *out, vv_error *err) {
    struct user_path found;
    if (any_target_resolve(target, &found, err) < 0) return vv_error_code(err);
    return client_ask_target(&found.target, request, expected, out, err);
}

int client_ask_one(const char *target, const Wire__Request *request, Wire__Reply__KindCase expected,
                   struct answer *out, vv_error *err) {
    struct user_path found;
    if (any_target_resolve(target, &found, err) < 0) return vv_error_code(err);
    return client_ask_target_one(&found.target, request, expected, out, err);
}

void client_commit_writes(const struct target *target) {
    vv_error ignored;
    Wire__Reply *unused = NULL;
    const int fd = target_send(target, WIRE_REQUEST(SYNC, .sync = wire_empty()), &ignored);
    if (fd < 0) return;
    (void)target_receive(fd, WIRE__REPLY__KIND_END, &unused, &ignored);
    close(fd);
}

void answer_free(struct answer *answer) {
    for (size_t i = 0; i < answer->replies.len; i++) {
        wire__reply__free_unpacked(answer->replies.at[i], NULL);
    }
    VEC_FREE(&answer->replies);
}
