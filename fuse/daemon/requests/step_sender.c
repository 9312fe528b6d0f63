#include "fuse/daemon/requests/step_sender.h"

#include "fs/undo/delegation.h"
#include "fuse/kernel/mounts.h"

enum {
    MAX_WINDOW = 256
};

int step_sender_write_back(const struct service *service, const char *path,
                           struct reply_stream *out) {
    vv_error why;
    if (!service->mounts || mounts_write_back(service->mounts, service->tree, path, &why) == 0)
        return 0;
    return reply_stream_notice(out, "recent stores to mapped files may go unnoticed: %s", why.msg);
}

struct reply_stream step_sender_best_effort(const struct reply_stream *out, vv_error *ignored) {
    return (struct reply_stream){.write_frames = out->write_frames,
                                 .receive = out->receive,
                                 .context = out->context,
                                 .err = ignored};
}

static Wire__Step describe(const struct step *step) {
    Wire__Step described = WIRE__STEP__INIT;
    described.path = wire_string(step->path);
    described.inode = step->kind == STEP_ATTRIBUTES ? step->expected.attr.id : step->dir;
    described.old_path = wire_string(step->old_path);
    described.has_old_inode = step->kind == STEP_MOVE;
    described.old_inode = step->old_dir;
    if (step->kind == STEP_MOVE)
        described.call = WIRE__STEP__CALL__MOVE;
    else if (step->kind == STEP_REMOVE)
        described.call = S_ISDIR(step->type) ? WIRE__STEP__CALL__RMDIR : WIRE__STEP__CALL__UNLINK;
    else
        described.call =
            step->kind == STEP_ATTRIBUTES ? WIRE__STEP__CALL__TOUCH : WIRE__STEP__CALL__RENAME;
    return described;
}

/* Returns the errno at which the command stopped, or 0; or else a failure to hear from it. */
static int exchange(struct reply_stream *out, const struct step *steps, size_t count, char *name) {
    Wire__Step described[MAX_WINDOW];
    Wire__Step *pointers[MAX_WINDOW];
    for (size_t i = 0; i < count; i++) {
        described[i] = describe(&steps[i]);
        pointers[i] = &described[i];
    }
    Wire__Steps offered = WIRE__STEPS__INIT;
    offered.staging_name = name;
    offered.n_steps = count;
    offered.steps = pointers;

    Wire__Request *answer = NULL;
    if (reply_stream_send(out, WIRE_REPLY(STEPS, .steps = &offered)) < 0 ||
        out->receive(out->context, &answer, out->err) < 0)
        return vv_error_code(out->err);
    const int rc = answer->kind_case == WIRE__REQUEST__KIND_STEPS_ENDED
                       ? (int)VV_MIN(answer->steps_ended, WIRE_MAX_ERRNO)
                       : vv_fail(out->err, -EPROTO, "the command did not answer about its steps");
    wire__request__free_unpacked(answer, NULL);
    return rc;
}

static int offer(void *context, struct step *steps, size_t count, vv_error *err) {
    struct step_sender *const s = context;
    if (s->is_stuck) return vv_fail(err, -ETIMEDOUT, "the command has stopped answering");
    count = VV_MIN(count, s->window);
    /* The command cannot reach a path that the kernel would refuse, so the daemon takes that step.
     */
    for (size_t i = 0; i < count; i++)
        if (strnlen(steps[i].path, PATH_MAX) == PATH_MAX ||
            (steps[i].old_path && strnlen(steps[i].old_path, PATH_MAX) == PATH_MAX))
            count = i;
    if (count == 0) return 0;
    char name[STAGING_NAME_SIZE];
    struct delegation *delegation = NULL;
    if (mounts_hold_delegation(s->mounts, s->tree, &delegation, err) < 0) return vv_error_code(err);
    const int opened = delegation_open(delegation, steps, count, name, err);
    const int ended = opened < 0 ? 0 : exchange(s->out, steps, count, name);
    size_t tried = delegation_close(delegation);
    mounts_release_delegation(s->mounts, delegation);
    if (opened < 0) return opened;

    /* A command that is stuck may yet make its calls, so nothing may get ahead of them. */
    s->is_stuck = ended == -ETIMEDOUT;
    if (s->is_stuck && tried == 0) return vv_fail_as(err, s->out->err);
    if (ended == EBUSY && tried < count) steps[tried++].outcome = -EBUSY;
    if (ended < 0 || ended == ENOTCONN)
        s->window = 0;
    else /* The steps after a refused one are sent again, and more may be refused, so send few. */
        s->window = tried < count ? 1 : VV_MIN(2 * s->window, MAX_WINDOW);
    return (int)tried;
}

struct plan_delegate step_sender_delegate(struct step_sender *sender, const struct service *service,
                                          struct reply_stream *out) {
    if (!service->mounts || !out->receive) return (struct plan_delegate){0};
    *sender = (struct step_sender){service->mounts, service->tree, out, MAX_WINDOW, false};
    return (struct plan_delegate){offer, sender};
}

int step_sender_report_obstacles(const struct obstacles *obstacles, struct reply_stream *out) {
    Wire__Reply reply = WIRE__REPLY__INIT;
    reply.kind_case = WIRE__REPLY__KIND_OBSTACLE;
    for (size_t i = 0; i < obstacles->named.len; i++) {
        const struct obstacle *const found = &obstacles->named.at[i];
        Wire__Obstacle obstacle = WIRE__OBSTACLE__INIT;
        obstacle.path = found->path;
        obstacle.inode = found->id;
        obstacle.is_mount_point = found->kind == OBSTACLE_MOUNT_POINT;
        obstacle.is_last = i + 1 == obstacles->named.len;
        reply.obstacle = &obstacle;
        if (reply_stream_put(out, &reply) < 0) return vv_error_code(out->err);
    }
    return reply_stream_flush(out);
}
