#include "tools/history/run_branch.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "fs/history/paths.h"
#include "fuse/kernel/branch_bind.h"
#include "tools/common/output.h"
#include "tools/common/user_path.h"

/* Where things are before the move. */
struct layout {
    struct user_path here;
    char branches[PATH_MAX]; /* .varve/branches. */
    char shown[PATH_MAX];    /* What the mount point shows of its tree: "", but for a bind mount. */
};

static int find_layout(struct layout *l, vv_error *err) {
    const struct target *const target = &l->here.target;
    struct mount_entry host;
    if (user_path_resolve(".", USER_PATH_CHANGE, &l->here, err) < 0) return vv_error_code(err);
    const int found = branch_bind_find_all(target->store, l->branches, &host, err);
    if (found < 0) return found;
    if (!found)
        return vv_fail(err, -ENOENT,
                       "cannot reach " MOUNT_BRANCHES_DIR
                       " of %s; its main tree must be mounted, with "
                       "no " VARVE_DIR_NAME " of its own in the root",
                       target->store);
    /* The working directory's path in its tree ends with its path below the mount point, unless it
     * leads through .varve/branches. */
    const char *below = l->here.absolute + strlen(target->path);
    below += *below == '/';
    const size_t len = strlen(l->here.path);
    size_t shown_len = len > strlen(below) ? len - strlen(below) : 0;
    if (shown_len > 0 && *below) shown_len--;
    (void)snprintf(l->shown, sizeof l->shown, "%.*s", (int)shown_len, l->here.path);
    return 0;
}

static int make_if_missing(const struct layout *l, const struct run_branch *branch, vv_error *err) {
    struct stat root;
    if (lstat(branch->root, &root) == 0) return 0;
    if (errno == EACCES)
        return vv_fail(err, -EACCES,
                       "only the mount's owner and root can use its branches, unless it has "
                       "history_access=all");
    Wire__CreateBranch create = WIRE__CREATE_BRANCH__INIT;
    create.name = wire_string(branch->name);
    struct answer answer = {0};
    const int rc = client_ask_target_one(&l->here.target,
                                         WIRE_REQUEST(CREATE_BRANCH, .create_branch = &create),
                                         WIRE__REPLY__KIND_BRANCH, &answer, err);
    answer_free(&answer);
    if (rc == 0) output_notice("made branch '%s'", branch->name);
    if (rc == -EACCES) return vv_wrap(err, "cannot make branch '%s'", branch->name);
    return rc == -EEXIST ? 0 : rc; /* Another run was first. */
}

/* A symlink in the branch could lead out of it, and the command's changes with it. */
static int find_in_branch(const struct run_branch *branch, const char *path,
                          char out[static PATH_MAX], vv_error *err) {
    char root[PATH_MAX];
    char resolved[PATH_MAX];
    struct stat dir;
    if (!realpath(branch->root, root)) return vv_fail_errno(err, "%s", branch->root);
    if (user_path_join(root, path, out, err) < 0) return vv_error_code(err);
    const bool exists = realpath(out, resolved) && stat(out, &dir) == 0;
    if (!exists && errno != ENOENT && errno != ENOTDIR) return vv_fail_errno(err, "%s", out);
    if (exists && strcmp(resolved, out) == 0 && S_ISDIR(dir.st_mode)) return 0;
    return vv_fail(err, -ENOENT, "branch '%s' has no directory '%s'; run this in one that it has",
                   branch->name, path);
}

/* ---- The namespace ---- */

static bool write_own(const char *name, const char *text) {
    char path[sizeof "/proc/self/setgroups"];
    (void)snprintf(path, sizeof path, "/proc/self/%s", name);
    const int fd = open(path, O_WRONLY | O_CLOEXEC);
    if (fd < 0) return false;
    const bool is_written = write(fd, text, strlen(text)) >= 0;
    return close(fd) == 0 && is_written;
}

static bool map_to_itself(const char *file, unsigned id) {
    char line[sizeof "4294967295 4294967295 1"];
    (void)snprintf(line, sizeof line, "%u %u 1", id, id);
    return write_own(file, line);
}

/* The user keeps its ids, so the command gains no privilege. */
static bool enter_user_namespace(void) {
    const uid_t uid = geteuid();
    const gid_t gid = getegid();
    return unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 && write_own("setgroups", "deny") &&
           map_to_itself("uid_map", uid) && map_to_itself("gid_map", gid);
}

/* As a slave it sees what is mounted outside later, while its own mounts stay inside. */
static int enter_namespace(const struct run_branch *branch, vv_error *err) {
    if ((unshare(CLONE_NEWNS) == 0 || enter_user_namespace()) &&
        mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) == 0)
        return 0;
    return vv_fail(err, -errno,
                   "--branch needs root or a user namespace, and this system allows none (%s); "
                   "run the command in %s instead",
                   strerror(errno), branch->root);
}

/* The bind mount covers .varve/branches, so that is opened first, and put back for nested runs. */
static int cover_project(const struct layout *l, const struct run_branch *branch, const char *top,
                         vv_error *err) {
    const int fd = open(l->branches, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0) return vv_fail_errno(err, "%s", l->branches);
    char covered[sizeof "/proc/self/fd/-2147483648"];
    char place[PATH_MAX];
    struct stat empty;
    (void)snprintf(covered, sizeof covered, "/proc/self/fd/%d", fd);
    int rc = user_path_join(branch->project, MOUNT_BRANCHES_DIR, place, err);
    if (rc == 0 && mount(top, branch->project, NULL, MS_BIND | MS_REC, NULL) < 0)
        rc = vv_fail_errno(err, "cannot mount the branch on %s", branch->project);
    if (rc == 0 && lstat(place, &empty) == 0 && node_inode(empty.st_ino) == NODE_BRANCHES &&
        mount(covered, place, NULL, MS_BIND | MS_REC, NULL) < 0)
        rc = vv_fail_errno(err, "cannot mount on %s", place);
    close(fd);
    return rc;
}

static int enter_directory(const struct layout *l, const struct run_branch *branch, vv_error *err) {
    const char *below = l->here.path + strlen(l->shown);
    char dir[PATH_MAX];
    if (user_path_join(branch->project, below + (*below == '/'), dir, err) < 0)
        return vv_error_code(err);
    if (chdir(dir) < 0 || (strcmp(dir, l->here.absolute) != 0 && setenv("PWD", dir, true) < 0))
        return vv_fail_errno(err, "cannot change to %s in the branch", dir);
    return 0;
}

int run_branch_enter(const char *name, struct run_branch *out, vv_error *err) {
    struct layout l;
    char top[PATH_MAX];
    char working_dir[PATH_MAX];
    if (branch_check_name(name, err) < 0 || find_layout(&l, err) < 0) return vv_error_code(err);
    out->name = name;
    memcpy(out->project, l.here.target.path, sizeof out->project);
    if (user_path_join(l.branches, name, out->root, err) < 0 || enter_namespace(out, err) < 0 ||
        make_if_missing(&l, out, err) < 0 ||
        find_in_branch(out, l.here.path, working_dir, err) < 0 ||
        find_in_branch(out, l.shown, top, err) < 0 || cover_project(&l, out, top, err) < 0)
        return vv_error_code(err);
    return enter_directory(&l, out, err);
}
