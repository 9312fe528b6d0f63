#include "fuse/kernel/branch_use.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/env/mount_table.h"
#include "base/env/proc.h"
#include "base/thread.h"
#include "fs/core/branches.h"
#include "fs/history/paths.h"
#include "fuse/kernel/mount_context.h"

/* The kernel reports a file's last close only after that has returned. */
#define RELEASE_WAIT_NS (500 * VV_NS_PER_MS)
#define RELEASE_POLL_US 2000

#define IN_USE "branch '%s' is in use: "

struct search {
    struct tree *branch;
    char root[sizeof MOUNT_BRANCHES_DIR "/" + FS_MAX_BRANCH_NAME];
    VEC(ino_t) namespaces; /* Those whose mounts have been read. */
    pid_t pid;             /* The process that is being looked at, or 0 for our own mounts. */
    vv_error *err;
};

static int fail_used_by(const struct search *s, const char *use, const char *place) {
    return vv_fail(s->err, -EBUSY, IN_USE "%s %s%s", fs_branch_name(s->branch->fs),
                   process_name(s->pid).text, use, place);
}

static int check_mount(void *context, const struct mount_entry *entry) {
    const struct search *const s = context;
    if (entry->device != s->branch->mnt->device || entry->shows_deleted ||
        !fs_path_is_within(entry->root + 1, s->root))
        return 0;
    if (s->pid) return fail_used_by(s, "has it mounted at ", entry->dir);
    return vv_fail(s->err, -EBUSY, IN_USE "it is mounted at %s", fs_branch_name(s->branch->fs),
                   entry->dir);
}

static int check_mounts(struct search *s, const char *process) {
    char path[sizeof "/proc//mountinfo" + NAME_MAX];
    struct stat ns;
    (void)snprintf(path, sizeof path, "/proc/%s/ns/mnt", process);
    if (stat(path, &ns) < 0) return 0;
    for (size_t i = 0; i < s->namespaces.len; i++)
        if (s->namespaces.at[i] == ns.st_ino) return 0;
    (void)VEC_PUSH(&s->namespaces, ns.st_ino);
    (void)snprintf(path, sizeof path, "/proc/%s/mountinfo", process);
    vv_error ignored; /* It has just exited. */
    return mount_table_visit(path, check_mount, s, &ignored) == -EBUSY ? -EBUSY : 0;
}

/* Reading the link asks no filesystem, while following it may wait for an NFS server. So it is
 * followed only if it has the branch's name. Any other way in is a mount, which check_mounts finds.
 */
static bool may_lead_into(const char *link, const char *name) {
    char target[PATH_MAX] = "";
    if (readlink(link, target, sizeof target - 1) < 0) return errno == ENAMETOOLONG;
    return strstr(target, name) != NULL;
}

static int check_working_directory(const struct search *s) {
    const struct mount_context *const mnt = s->branch->mnt;
    const struct process_path cwd = process_path(s->pid, "cwd");
    struct statx dir;
    if (!may_lead_into(cwd.text, fs_branch_name(s->branch->fs)) ||
        statx(AT_FDCWD, cwd.text, AT_STATX_DONT_SYNC, STATX_INO, &dir) < 0 ||
        makedev(dir.stx_dev_major, dir.stx_dev_minor) != mnt->device ||
        views_branch_of(mnt->root.views, dir.stx_ino) != s->branch->view.number)
        return 0;
    return fail_used_by(s, "has its working directory there", "");
}

static int check_process(void *search, pid_t pid) {
    struct search *const s = search;
    char process[sizeof "-2147483648"];
    (void)snprintf(process, sizeof process, "%d", pid);
    s->pid = pid;
    const int rc = check_working_directory(s);
    return rc == 0 ? check_mounts(s, process) : rc;
}

static int check_processes(struct search *s) {
    const int rc = check_mounts(s, "self");
    return rc == 0 ? processes_visit(check_process, s) : rc;
}

static void note_opener(void *search, const struct file_use *use) {
    struct search *const s = search;
    if (views_branch_of(s->branch->mnt->root.views, use->inode) == s->branch->view.number)
        s->pid = use->pid;
}

static bool keeps_files_open(struct fs *branch) {
    const int64_t deadline_ns = thread_now_ns() + RELEASE_WAIT_NS;
    while (fs_branch_has_open_files(branch)) {
        if (thread_now_ns() >= deadline_ns) return true;
        usleep(RELEASE_POLL_US);
    }
    return false;
}

int branch_use_check(struct tree *branch, vv_error *err) {
    const char *const name = fs_branch_name(branch->fs);
    struct search s = {.branch = branch, .err = err};
    (void)snprintf(s.root, sizeof s.root, MOUNT_BRANCHES_DIR "/%s", name);
    const int rc = check_processes(&s);
    VEC_FREE(&s.namespaces);
    if (rc < 0 || !keeps_files_open(branch->fs)) return rc;
    s.pid = 0;
    processes_visit_uses(branch->mnt->device, USES_ALL, note_opener, &s);
    if (s.pid) return fail_used_by(&s, "has open files there", "");
    return vv_fail(err, -EBUSY, IN_USE "it has open files", name);
}
