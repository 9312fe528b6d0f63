#include "tools/history/step_runner.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "fs/history/paths.h"
#include "fs/undo/delegation.h"
#include "rpc/framing.h"
#include "tools/common/interruption.h"

int step_runner_find_mount(const struct target *target, struct mount_entry *out, vv_error *err) {
    if (!target->is_mount) return mount_table_find_writer(target->store, out, err);
    return mount_table_find(target->path, out, err);
}

struct step_runner {
    const struct mount_entry *mount;
    const char *staging_name;
    int top_fd;
    int fd; /* Of `inode`, or -1. Most steps are in the same directory as the one before. */
    uint64_t inode;
};

/* Returns 0 if the mount's daemon is the one that sent the steps, or else an errno. */
static int probe_daemon(const struct step_runner *t) {
    char name[STAGING_NAME_SIZE + sizeof DELEGATION_HELLO];
    (void)snprintf(name, sizeof name, "%s" DELEGATION_HELLO, t->staging_name);
    struct stat unused;
    return fstatat(t->top_fd, name, &unused, AT_SYMLINK_NOFOLLOW) < 0 && errno == EISCONN
               ? 0
               : ENOTCONN;
}

/* Opens what the first `len` bytes of the step's path lead to, and returns an errno or 0. The inode
 * is checked, because on any other the daemon would not recognise the call as a step, and would
 * carry it out literally. */
static int open_step_inode(struct step_runner *t, const Wire__Step *step, size_t len) {
    if (t->fd >= 0 && t->inode == step->inode) return 0;
    if (t->fd >= 0) close(t->fd);
    t->fd = -1;

    /* A bind mount shows only a part of the tree. */
    const char *const shown = t->mount->root + 1;
    const size_t shown_len = strlen(shown);
    if (len < shown_len || !fs_path_is_within(step->path, shown)) return EXDEV;
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "./%.*s", (int)(len - shown_len), step->path + shown_len) >=
        PATH_MAX)
        return ENAMETOOLONG;

    const int fd = openat(t->top_fd, path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0) return errno;
    struct stat found;
    if (fstat(fd, &found) < 0 || found.st_dev != t->mount->device || found.st_ino != step->inode) {
        close(fd);
        return ESTALE;
    }
    t->fd = fd;
    t->inode = step->inode;
    return 0;
}

/* Returns an errno or 0. */
static int run_step(struct step_runner *t, const Wire__Step *step) {
    const char *const slash = strrchr(step->path, '/');
    const char *const name = slash ? slash + 1 : step->path;
    const size_t dir_len = slash ? (size_t)(slash - step->path) : 0;
    const bool is_touch = step->call == WIRE__STEP__CALL__TOUCH;
    int rc = open_step_inode(t, step, is_touch ? strlen(step->path) : dir_len);
    if (rc != 0) return rc;
    if (is_touch)
        rc = utimensat(t->fd, "", NULL, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW);
    else if (step->call == WIRE__STEP__CALL__RENAME)
        rc = renameat(t->fd, t->staging_name, t->fd, name);
    else
        rc = unlinkat(t->fd, name, step->call == WIRE__STEP__CALL__RMDIR ? AT_REMOVEDIR : 0);
    return rc < 0 ? errno : 0;
}

/* If we were killed the daemon would finish the job, but without inotify events, and the user would
 * not see how to undo it. */
static void put_off_interruption(void) {
    if (interruption_has_come()) return;
    interruption_catch(SIGINT);
    interruption_catch(SIGTERM);
    interruption_catch(SIGHUP);
}

int step_runner_run(void *context, const Wire__Reply *reply, int fd, vv_error *err) {
    if (reply->kind_case != WIRE__REPLY__KIND_STEPS)
        return vv_fail(err, -EPROTO, "the daemon's reply does not fit the request");
    const struct mount_entry *const mount = context;
    const Wire__Steps *const steps = reply->steps;
    put_off_interruption();
    struct step_runner t = {.mount = mount,
                            .staging_name = steps->staging_name,
                            .top_fd = open(mount->dir, O_PATH | O_CLOEXEC),
                            .fd = -1};
    int ended = t.top_fd < 0 ? ENOTCONN : probe_daemon(&t);
    for (size_t i = 0; ended == 0 && i < steps->n_steps; i++) ended = run_step(&t, steps->steps[i]);
    if (t.fd >= 0) close(t.fd);
    if (t.top_fd >= 0) close(t.top_fd);

    const Wire__Request *const answer = WIRE_REQUEST(STEPS_ENDED, .steps_ended = (uint32_t)ended);
    /* A daemon that has stopped may have left its last replies, which say how to undo this. */
    const int rc = wire_send_message(fd, &answer->base, err);
    return rc == -EPIPE || rc == -ECONNRESET ? 0 : rc;
}
