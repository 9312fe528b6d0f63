#include "tools/history/step_runner.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "fs/history/paths.h"
#include "fs/undo/delegation.h"
#include "fs/views/node.h"
#include "rpc/framing.h"
#include "tools/common/interruption.h"

struct held_inode {
    int fd; /* Or -1. */
    uint64_t inode;
};

struct step_runner {
    const struct mount_entry *mount;
    const char *staging_name;
    int top_fd;
    uint32_t view;              /* The tree's. Other trees have the same inode ids. */
    struct held_inode held;     /* Most steps are in the same directory as the one before. */
    struct held_inode held_old; /* Where a move starts. */
};

/* Returns 0 if the mount shows the tree whose daemon sent the steps, or else an errno. */
static int probe_daemon(struct step_runner *t) {
    struct stat top;
    if (fstat(t->top_fd, &top) < 0) return ENOTCONN;
    t->view = node_view(top.st_ino);
    char name[STAGING_NAME_SIZE + sizeof DELEGATION_HELLO];
    (void)snprintf(name, sizeof name, "%s" DELEGATION_HELLO, t->staging_name);
    struct stat unused;
    return fstatat(t->top_fd, name, &unused, AT_SYMLINK_NOFOLLOW) < 0 && errno == EISCONN
               ? 0
               : ENOTCONN;
}

/* Opens what the first `len` bytes of a step's path lead to, and returns an errno or 0. The inode
 * is checked, because on any other the daemon would not recognise the call as a step, and would
 * carry it out literally. */
static int hold(const struct step_runner *t, struct held_inode *held, uint64_t inode,
                const char *step_path, size_t len) {
    if (held->fd >= 0 && held->inode == inode) return 0;
    if (held->fd >= 0) close(held->fd);
    held->fd = -1;

    /* A bind mount shows only a part of the tree. */
    const char *const shown = t->mount->root + 1;
    const size_t shown_len = strlen(shown);
    if (len < shown_len || !fs_path_is_within(step_path, shown)) return EXDEV;
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "./%.*s", (int)(len - shown_len), step_path + shown_len) >=
        PATH_MAX)
        return ENAMETOOLONG;

    const int fd = openat(t->top_fd, path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0) return errno;
    struct stat found;
    if (fstat(fd, &found) < 0 || found.st_dev != t->mount->device ||
        found.st_ino != node_id(t->view, inode)) {
        close(fd);
        return ESTALE;
    }
    *held = (struct held_inode){fd, inode};
    return 0;
}

static size_t directory_len(const char *path) {
    const char *const slash = strrchr(path, '/');
    return slash ? (size_t)(slash - path) : 0;
}

/* Without the flag, the kernel would answer a rename between two names of one inode by itself, and
 * the daemon would not recognise the steps that follow. */
static int run_move(struct step_runner *t, const Wire__Step *step) {
    if (!step->old_path) return EPROTO;
    const int rc =
        hold(t, &t->held_old, step->old_inode, step->old_path, directory_len(step->old_path));
    if (rc != 0) return rc;
    return renameat2(t->held_old.fd, step_last_name(step->old_path), t->held.fd,
                     step_last_name(step->path), RENAME_NOREPLACE) < 0
               ? errno
               : 0;
}

/* Returns an errno or 0. */
static int run_step(struct step_runner *t, const Wire__Step *step) {
    const char *const name = step_last_name(step->path);
    const bool is_touch = step->call == WIRE__STEP__CALL__TOUCH;
    int rc = hold(t, &t->held, step->inode, step->path,
                  is_touch ? strlen(step->path) : directory_len(step->path));
    if (rc != 0) return rc;
    if (step->call == WIRE__STEP__CALL__MOVE) return run_move(t, step);
    const int fd = t->held.fd;
    if (is_touch)
        rc = utimensat(fd, "", NULL, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW);
    else if (step->call == WIRE__STEP__CALL__RENAME)
        rc = renameat(fd, t->staging_name, fd, name);
    else
        rc = unlinkat(fd, name, step->call == WIRE__STEP__CALL__RMDIR ? AT_REMOVEDIR : 0);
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
                            .held.fd = -1,
                            .held_old.fd = -1};
    int ended = t.top_fd < 0 ? ENOTCONN : probe_daemon(&t);
    for (size_t i = 0; ended == 0 && i < steps->n_steps; i++) ended = run_step(&t, steps->steps[i]);
    if (t.held.fd >= 0) close(t.held.fd);
    if (t.held_old.fd >= 0) close(t.held_old.fd);
    if (t.top_fd >= 0) close(t.top_fd);

    const Wire__Request *const answer = WIRE_REQUEST(STEPS_ENDED, .steps_ended = (uint32_t)ended);
    /* A daemon that has stopped may have left its last replies, which say how to undo this. */
    const int rc = wire_send_message(fd, &answer->base, err);
    return rc == -EPIPE || rc == -ECONNRESET ? 0 : rc;
}
