/* The request of `varve fsck`: runs the check, and streams what it finds. */

#include "base/env/holders.h"
#include "base/env/local.h"
#include "fs/fsck/fs_check.h"
#include "fuse/daemon/requests/handlers.h"
#include "fuse/daemon/requests/service.h"
#include "fuse/daemon/requests/store_open.h"
#include "fuse/kernel/mounts.h"
#include "table/system_tables.h"

static int send_step(struct reply_stream *out, Wire__Checked *step, vv_error *err) {
    /* It goes out at once, since the next finding may be hours away. */
    return reply_stream_send(out, WIRE_REPLY(CHECKED, .checked = step)) < 0
               ? vv_fail_as(err, out->err)
               : 0;
}

static Wire__Times times_of(struct fsck_times found) {
    Wire__Times times = WIRE__TIMES__INIT;
    times.from = found.from;
    times.until = found.until;
    return times;
}

static int send_finding(void *context, const struct fsck_finding *found, vv_error *err) {
    static const char *const states[] = {
        [FSCK_FOUND] = "found", [FSCK_FIXED] = "mended", [FSCK_KNOWN] = "known"};
    Wire__Times times = times_of(found->times);
    Wire__Finding finding = WIRE__FINDING__INIT;
    finding.kind = wire_string(fsck_kind_name(found->kind));
    finding.state = wire_string(states[found->state]);
    finding.message = wire_string(found->message);
    finding.file = wire_string(found->file);
    finding.table = wire_string(found->table);
    finding.branch = wire_string(found->branch);
    finding.inode = found->inode;
    finding.times = &times;
    Wire__Checked step = WIRE__CHECKED__INIT;
    step.finding = &finding;
    return send_step(context, &step, err);
}

static int send_path(void *context, const char *path, struct fsck_times when, vv_error *err) {
    Wire__Times times = times_of(when);
    Wire__Affected affected = WIRE__AFFECTED__INIT;
    affected.path = wire_string(path);
    affected.times = &times;
    Wire__Checked step = WIRE__CHECKED__INIT;
    step.affected = &affected;
    return send_step(context, &step, err);
}

static int send_outcome(int outcome, struct reply_stream *out) {
    if (outcome < 0) return outcome;
    Wire__Checked step = WIRE__CHECKED__INIT;
    step.has_outcome = true;
    step.outcome = (uint32_t)outcome;
    return send_step(out, &step, out->err);
}

static int refuse_repair(struct mounts *mounts, vv_error *err) {
    char dir[PATH_MAX];
    const dev_t device = mounts_main_dir(mounts, dir);
    if (holders_is_detached(dir, device))
        return vv_fail(err, -EBUSY, "the store is still open: %s",
                       holders_of_filesystem(device).text);
    return vv_fail(err, -EBUSY, "the store is mounted at %s; unmount it to repair it", dir);
}

int handle_check(const struct service *service, const Wire__Check *request,
                 struct reply_stream *out) {
    if (request->repair) return refuse_repair(service->mounts, out->err);
    /* The commit may fail on a damaged store, and the check has to work there. */
    vv_error ignored;
    service_commit(service, &ignored);
    const struct fsck_listener report = {out, send_finding, send_path};
    struct system_view view;
    if (system_view_open(service->db, SYSTEM_VIEW_TO_READ, &view, out->err) < 0)
        return vv_error_code(out->err);
    const int outcome = fsck_run_online(view.db, &report, out->err);
    return send_outcome(system_view_close(&view, outcome, out->err), out);
}

int handle_check_closed(struct env *env, vv_slice secret, const Wire__Check *request,
                        struct reply_stream *out) {
    const struct fsck_listener report = {out, send_finding, send_path};
    if (!request->repair) {
        const int outcome = fsck_run_offline(env, secret, &report, out->err);
        if (outcome != FSCK_CLEAN && env_local_check_unchanged(env, out->err) < 0)
            return vv_error_code(out->err);
        return send_outcome(outcome, out) < 0 ? vv_error_code(out->err) : outcome;
    }
    struct store_files replica = {0};
    const struct exclusive_options to_look = {.use = EXCLUSIVE_TO_READ, .wait_ms = STORE_WAIT_MS};
    if (request->replica && store_files_open(request->replica, &to_look, &replica, out->err) < 0) {
        return vv_wrap(out->err, "the replica %s", request->replica);
    }
    const int outcome = fsck_run_repair(env, secret, replica.env, &report, out->err);
    store_files_close(&replica);
    if (outcome == -ENOSPC) {
        const vv_error cause = *out->err;
        return vv_fail(out->err, outcome, "%s; free space on its disk and run this again",
                       cause.msg);
    }
    return send_outcome(outcome, out) < 0 ? vv_error_code(out->err) : outcome;
}
