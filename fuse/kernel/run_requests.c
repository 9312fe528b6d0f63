/* The ioctls of `varve run`. */
#include <stdio.h>

#include "fs/core/processes.h"
#include "fs/core/rows.h"
#include "fuse/kernel/replies.h"
#include "fuse/kernel/requests.h"
#include "fuse/kernel/run_summary.h"

static int begin_run(fuse_req_t req, struct run_begin *asked, vv_error *err) {
    const pid_t pid = sender_of(req).thread;
    struct run run = {.supervisor = {asked->tag, pid, process_parent(pid)}};
    if (!is_live(req, FS_ROOT_ID)) return vv_fail(err, -EROFS, "the mount is read-only");
    if (asked->tag < RUN_TAG_MIN || asked->tag >= RUN_TAG_MAX)
        return vv_fail(err, -EINVAL, "the run's tag is out of range");
    if (run.supervisor.parent_pid == 0)
        return vv_fail(err, -ESRCH,
                       "the mount's daemon cannot see this process; it is outside the daemon's pid "
                       "namespace, or the daemon's /proc has hidepid or is another namespace's");
    (void)snprintf(run.name, sizeof run.name, "%.*s", RUN_MAX_NAME, asked->name);
    (void)snprintf(run.program, sizeof run.program, "%.*s", RUN_MAX_NAME, asked->program);
    actors_act_for(fs_of(req), sender_of(req));
    if (actors_begin_run(fs_of(req), &run, err) < 0) return vv_error_code(err);
    asked->number = run.number;
    return 0;
}

/* Otherwise a program could end its own run, and what it did next would escape a plain undo. */
static bool may_end(const struct run *run, struct sender sender) {
    return sender.uid == run->uid &&
           (sender.thread == run->supervisor.pid || sender.thread == run->supervisor.parent_pid);
}

static int end_run(fuse_req_t req, fuse_ino_t dir, struct run_end *asked, vv_error *err) {
    struct actor_rows rows;
    struct run run = {0};
    int found = actor_rows_find(fs_rows(fs_of(req))->db, &rows, err);
    if (found == 0) found = actor_rows_get_tagged_run(&rows, asked->tag, &run, err);
    if (found <= 0)
        return found < 0 ? found : vv_fail(err, -ENOENT, "the mount's store has no such run");
    if (!may_end(&run, sender_of(req)))
        return vv_fail(err, -EPERM, "only the varve run that started a run can end it");
    if (actors_end_run(fs_of(req), run.number, asked->status, err) < 0) return vv_error_code(err);
    asked->has_ended = true;
    return asked->wants_summary ? run_summarize(req, dir, run.number, asked, err) : 0;
}

void run_on_ioctl(fuse_req_t req, fuse_ino_t id, unsigned command, void *address,
                  struct fuse_file_info *file, unsigned flags, const void *in, size_t in_size,
                  size_t out_size) {
    (void)address, (void)file, (void)flags;
    union {
        struct run_begin begin;
        struct run_end end;
    } asked;
    if ((command != RUN_IOCTL_BEGIN && command != RUN_IOCTL_END) || in_size != _IOC_SIZE(command) ||
        out_size != in_size) {
        reply_status(req, -ENOTTY);
        return;
    }
    loop_hand_over();
    memcpy(&asked, in, in_size);
    vv_error err = {0};
    if (command == RUN_IOCTL_BEGIN) {
        asked.begin.err = begin_run(req, &asked.begin, &err) < 0 ? err : (vv_error){0};
    } else {
        asked.end.summary = asked.end.after_exit = (struct run_summary){0};
        asked.end.err = end_run(req, id, &asked.end, &err) < 0 ? err : (vv_error){0};
    }
    fuse_reply_ioctl(req, 0, &asked, out_size);
}
