#include "tools/history/run_mount.h"

#include <fcntl.h>
#include <libgen.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "fs/views/node.h"

static int open_dir(const char *dir) {
    return open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static int refuse_other_filesystem(const char *dir, vv_error *err) {
    return vv_fail(err, -ENOTTY, "%s is not in a varve mount; run this in the one to record", dir);
}

/* A run belongs to the tree that it begins on. */
static bool leaves_branch(const struct stat *start, const struct stat *above) {
    return above->st_ino == NODE_BRANCHES && start->st_ino != NODE_BRANCHES;
}

int run_mount_find(struct run_mount *out, vv_error *err) {
    char dir[PATH_MAX];
    struct statfs space;
    struct stat start;
    if (!getcwd(dir, sizeof dir) || statfs(".", &space) < 0 || stat(".", &start) < 0)
        return vv_fail_errno(err, "cannot use the working directory");
    if (space.f_type != FUSE_SUPER_MAGIC) return refuse_other_filesystem(dir, err);
    if (space.f_flags & ST_RDONLY)
        return vv_fail(err, -EROFS, "%s is in a read-only mount, so there is nothing to record",
                       dir);
    /* The command may well move or delete the working directory, but not the mount point. */
    memcpy(out->dir, dir, sizeof dir);
    for (struct stat above; strcmp(dir, "/") != 0;) {
        if (stat(dirname(dir), &above) < 0 || above.st_dev != start.st_dev ||
            leaves_branch(&start, &above))
            break;
        const int fd = open_dir(dir);
        if (fd < 0) continue;
        close(fd);
        memcpy(out->dir, dir, sizeof dir);
    }
    return 0;
}

static int call(const struct run_mount *mount, unsigned long command, void *argument,
                const vv_error *answer, vv_error *err) {
    const int fd = open_dir(mount->dir);
    if (fd < 0) return vv_fail_errno(err, "cannot open %s", mount->dir);
    int rc = 0;
    if (ioctl(fd, command, argument) < 0)
        rc = errno == ENOTTY ? vv_fail(err, -ENOTTY,
                                       "%s is not a varve mount, or another version of varve has "
                                       "mounted it",
                                       mount->dir)
                             : vv_fail_errno(err, "cannot reach the daemon of %s", mount->dir);
    else if (answer->code < 0)
        rc = vv_fail(err, answer->code, "%.*s", (int)sizeof answer->msg - 1, answer->msg);
    close(fd);
    return rc;
}

int run_mount_begin(const struct run_mount *mount, struct run_begin *begin, vv_error *err) {
    return call(mount, RUN_IOCTL_BEGIN, begin, &begin->err, err);
}

int run_mount_end(const struct run_mount *mount, struct run_end *end, vv_error *err) {
    return call(mount, RUN_IOCTL_END, end, &end->err, err);
}
