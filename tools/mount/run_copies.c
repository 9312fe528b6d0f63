#include "tools/mount/run_copies.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fs/history/paths.h"
#include "tools/common/processes.h"

struct search {
    const struct mount_entry *original;
    run_copies *copies;
    VEC(struct mount_entry) mounts; /* varve's, in the table at hand. */
    vv_error *err;
};

/* Returns 0 or an errno. A child does it, since there is no way back from another namespace. */
static int unmount_in(int namespace_fd, const char *dir, int flags) {
    const pid_t child = fork();
    if (child == 0) {
        /* setns refuses a root that another thread shares, and ThreadSanitizer starts one. */
        if (unshare(CLONE_FS) < 0 || setns(namespace_fd, CLONE_NEWNS) < 0) _exit(errno);
        const int failure = umount2(dir, UMOUNT_NOFOLLOW | flags) < 0 ? errno : 0;
        /* Any use takes back the mark, with which the next MNT_EXPIRE would unmount it. */
        if (flags & MNT_EXPIRE) close(open(dir, O_PATH | O_CLOEXEC));
        _exit(failure);
    }
    int status = 0;
    if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0) return errno;
    return WIFEXITED(status) ? WEXITSTATUS(status) : EINTR;
}

/* Returns 1 in our own namespace. */
static int collect(void *context, const struct mount_entry *mount) {
    struct search *const s = context;
    if (mount->id == s->original->id) return 1;
    return !mount->is_varve || VEC_PUSH(&s->mounts, *mount) ? 0 : -ENOMEM;
}

static bool is_covered(const struct search *s, const struct mount_entry *mount, const char *root) {
    for (size_t i = 0; i < s->mounts.len; i++) {
        const struct mount_entry *const above = &s->mounts.at[i];
        if (above->parent_id == mount->id && strcmp(above->dir, mount->dir) == 0 &&
            fs_path_is_within(above->root + 1, root))
            return true;
    }
    return false;
}

static bool is_of_run(const struct search *s) {
    for (size_t i = 0; i < s->mounts.len; i++)
        if (is_covered(s, &s->mounts.at[i], MOUNT_BRANCHES_DIR)) return true;
    return false;
}

static bool is_known(const struct search *s, const struct mount_entry *copy) {
    for (size_t i = 0; i < s->copies->len; i++)
        if (s->copies->at[i].mount_id == copy->id) return true;
    return false;
}

static int fail_held(const struct search *s, pid_t pid) {
    return vv_fail(
        s->err, -EBUSY,
        "%s is busy: %s, in a run with --branch, has a copy of this mount; end that first",
        s->original->dir, process_name(pid).text);
}

static int add_copy(struct search *s, pid_t pid, const struct mount_entry *copy) {
    if (strcmp(copy->dir, s->original->dir) != 0 || is_covered(s, copy, ""))
        return fail_held(s, pid);
    const int fd = open(process_path(pid, "ns/mnt").text, O_RDONLY | O_CLOEXEC);
    if (fd < 0) return errno == ENOENT ? 0 : fail_held(s, pid);
    if (!VEC_PUSH(s->copies, ((struct run_copy){fd, copy->id}))) {
        close(fd);
        return vv_fail_memory(s->err);
    }
    /* This unmounts nothing, and gives EAGAIN if a plain unmount would succeed. */
    return unmount_in(fd, copy->dir, MNT_EXPIRE) == EAGAIN ? 0 : fail_held(s, pid);
}

static int search_process(void *context, pid_t pid) {
    struct search *const s = context;
    vv_error ignored; /* That of a process which has ended, or is closed to us. */
    s->mounts.len = 0;
    int rc = mount_table_visit(process_path(pid, "mountinfo").text, collect, s, &ignored);
    if (rc == -ENOMEM) return vv_fail_memory(s->err);
    if (rc != 0 || !is_of_run(s)) return 0;
    for (size_t i = 0; rc == 0 && i < s->mounts.len; i++) {
        const struct mount_entry *const mount = &s->mounts.at[i];
        if (mount->device == s->original->device && !mount_table_goes_with(mount, s->original) &&
            !is_known(s, mount))
            rc = add_copy(s, pid, mount);
    }
    return rc;
}

int run_copies_find(const struct mount_entry *original, run_copies *out, vv_error *err) {
    struct search s = {.original = original, .copies = out, .err = err};
    const int rc = processes_visit(search_process, &s);
    VEC_FREE(&s.mounts);
    return rc;
}

void run_copies_unmount(const run_copies *copies, const char *dir) {
    for (size_t i = 0; i < copies->len; i++) (void)unmount_in(copies->at[i].namespace_fd, dir, 0);
}

void run_copies_free(run_copies *copies) {
    for (size_t i = 0; i < copies->len; i++) close(copies->at[i].namespace_fd);
    VEC_FREE(copies);
}
