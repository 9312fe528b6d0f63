/* Makes the kernel write back the dirty pages of mappings, by calling fsync on each file that may
 * have some. syncfs would not do: it does not wait for a FUSE mount's writes. A child process makes
 * the calls, because the daemon must never wait on its own mount. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fs/core/inode.h"
#include "fs/history/links.h"
#include "fs/history/paths.h"
#include "fuse/kernel/mappings.h"

enum {
    WRITE_BACK_MS = 30 * 1000
};

static bool has_several_names(struct fs *fs, uint64_t id) {
    struct fs_attr attr;
    return fs_getattr(fs, fs_live(id), &attr) == 0 && attr.nlink > 1;
}

/* Appends one of the file's paths and a NUL, if any of them may be at or below `top`. */
static int add_path(struct fs *fs, uint64_t id, const char *top, struct buf *paths, vv_error *err) {
    const struct rows *const rows = fs_rows(fs);
    const struct subtree all = {fs_live(FS_ROOT_ID), ""};
    struct link_name link;
    struct buf path = {0};
    int rc = rows_get_link(rows, fs_live(id), &link.dir, link.name, err);
    if (rc > 0) rc = links_get_path(rows, &all, link_name_of(&link), &path, err);
    if (rc > 0 && (fs_path_is_within((const char *)path.ptr, top) || has_several_names(fs, id))) {
        buf_put(paths, slice_of_string((const char *)path.ptr));
        buf_put_u8(paths, 0);
    }
    buf_free(&path);
    return paths->failed ? vv_fail_memory(err) : VV_MIN(rc, 0);
}

static int list_paths(struct fs *fs, const char *top, struct buf *paths, vv_error *err) {
    inode_ids ids = {0};
    int rc = inode_list_referenced(fs, &ids) ? 0 : vv_fail_memory(err);
    for (size_t i = 0; i < ids.len; i++)
        if (fs_may_be_mapped(fs, ids.at[i]) && add_path(fs, ids.at[i], top, paths, err) < 0)
            rc = vv_error_code(err);
    VEC_FREE(&ids);
    return rc;
}

/* Name by name, since a path may be of any length, and its names may have become symlinks. */
static bool sync_file(int root_fd, char *path) {
    int fd = dup(root_fd);
    while (fd >= 0 && path) {
        const char *const name = strsep(&path, "/");
        const int next = openat(fd, name, O_NOFOLLOW | (path ? O_PATH : O_RDONLY | O_NONBLOCK));
        close(fd);
        fd = next;
    }
    if (fd < 0) return false;
    const bool is_synced = fsync(fd) == 0;
    close(fd);
    return is_synced;
}

/* Keeps no descriptor but `done_fd`, and writes a byte to that if all went well. */
static _Noreturn void run_child(const char *dir, dev_t device, struct buf *paths, int done_fd) {
    if (dup2(done_fd, STDIN_FILENO) < 0) _exit(EXIT_FAILURE);
    closefrom(STDIN_FILENO + 1);
    const int root_fd = open(dir, O_PATH | O_DIRECTORY);
    struct stat root;
    if (root_fd < 0 || fstat(root_fd, &root) < 0 || root.st_dev != device) _exit(EXIT_FAILURE);
    bool has_all = true;
    for (size_t at = 0; at < paths->len;) {
        char *const path = (char *)paths->ptr + at;
        at += strlen(path) + 1;
        has_all &= sync_file(root_fd, path);
    }
    _exit(has_all && write(STDIN_FILENO, "", 1) == 1 ? EXIT_SUCCESS : EXIT_FAILURE);
}

static int await_child(pid_t child, int done_fd, vv_error *err) {
    if (TEMP_FAILURE_RETRY(poll(&(struct pollfd){done_fd, POLLIN, 0}, 1, WRITE_BACK_MS)) <= 0) {
        kill(child, SIGKILL); /* It may not end before the connection does. */
        return vv_fail(err, -ETIMEDOUT, "the kernel took too long to send them");
    }
    const bool is_done = read(done_fd, &(char){0}, 1) == 1;
    (void)TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    return is_done ? 0 : vv_fail(err, -EIO, "an open file could not be reached or synced");
}

static int sync_in_child(const char *dir, dev_t device, struct buf *paths, vv_error *err) {
    int done[2];
    if (pipe2(done, O_CLOEXEC) < 0) return vv_fail_errno(err, "make a pipe");
    const pid_t child = fork();
    if (child == 0) run_child(dir, device, paths, done[1]);
    int rc = child < 0 ? vv_fail_errno(err, "start a process") : 0;
    close(done[1]);
    if (rc == 0) rc = await_child(child, done[0], err);
    close(done[0]);
    return rc;
}

int mappings_write_back_below(struct fs *fs, const char *dir, dev_t device, const char *top,
                              vv_error *err) {
    struct buf paths = {0};
    int rc = list_paths(fs, top, &paths, err);
    if (!paths.failed && paths.len > 0 && sync_in_child(dir, device, &paths, err) < 0)
        rc = vv_error_code(err);
    buf_free(&paths);
    return rc;
}
