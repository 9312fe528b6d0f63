#include "fuse/kernel/real_varve.h"

#include <libgen.h>

#include "fs/core/proc_files.h"
#include "fs/views/varve_dir.h"
#include "fuse/kernel/system_call.h"

static bool ends_in_varve(char *path) {
    return strcmp(basename(path), VARVE_DIR_NAME) == 0;
}

static bool may_add_to(fuse_req_t req, uint64_t dir, struct fs_attr *attr) {
    const struct caller caller = caller_of(req);
    return fs_getattr(fs_of(req), fs_live(dir), attr) == 0 &&
           (caller.uid == 0 ||
            access_permits(fs_of(req), caller, attr, VARVE_PRESENT, W_OK | X_OK) > 0);
}

/* `mkdir -p DIR/.varve/snapshots/NAME` makes each directory on the way without looking first. It
 * would hide the past, and seem to have made a snapshot. Only its argument tells that, in which it
 * has put a NUL after the directory at hand. */
static bool is_mkdir_into_the_past(pid_t thread) {
    static const char *const ours[] = {SNAPSHOTS_NAME, SHADOW_COPIES_NAME, VERSIONS_DIR_NAME};
    const int fd = process_open_file(thread, "cmdline");
    if (fd < 0) return false;
    char line[2 * PATH_MAX] = "";
    const ssize_t len = read(fd, line, sizeof line - 1);
    close(fd);
    if (len <= 0 || strcmp(basename(line), "mkdir") != 0) return false;
    for (char *word = line; word < line + len;) {
        char *const next = word + strlen(word) + 1;
        const bool is_varve = next < line + len && ends_in_varve(word);
        for (size_t i = 0; is_varve && i < VV_COUNT(ours); i++)
            if (fs_path_is_within(next, ours[i])) return true;
        word = next;
    }
    return false;
}

bool real_varve_is_being_made(fuse_req_t req, uint64_t dir, const char *name,
                              const struct node *found) {
    if (!node_is_dynamic(found->attr.id) || !is_live(req, dir) || strcmp(name, VARVE_DIR_NAME) != 0)
        return false;
    char path[PATH_MAX];
    struct fs_attr attr;
    const enum system_call_effect effect = system_call_read_path(sender_of(req).thread, path);
    return (effect == SYSTEM_CALL_OF_MKDIR ||
            (effect == SYSTEM_CALL_MAKES_NAME && ends_in_varve(path))) &&
           may_add_to(req, dir, &attr) && !is_mkdir_into_the_past(sender_of(req).thread);
}

static bool is_named_by_caller(fuse_req_t req) {
    char path[PATH_MAX];
    const enum system_call_effect effect = system_call_read_path(sender_of(req).thread, path);
    if (effect == SYSTEM_CALL_MAKES_NAME) return ends_in_varve(dirname(path));
    return effect == SYSTEM_CALL_SETS_ATTRIBUTES && ends_in_varve(path);
}

int real_varve_prepare_change(fuse_req_t req, uint64_t id) {
    if (!node_is_dynamic(id)) return prepare_change(req, id);
    const uint64_t dir = views_directory_of_varve(views_of(req), id);
    struct fs_attr attr;
    if (!dir || !is_named_by_caller(req) || !may_add_to(req, dir, &attr)) return -EROFS;
    const struct fs_new what = {.mode = S_IFDIR | (attr.mode & (ACCESSPERMS | S_ISVTX)),
                                .uid = fuse_req_ctx(req)->uid,
                                .gid = fuse_req_ctx(req)->gid};
    int rc = prepare_change(req, dir);
    if (rc == 0) rc = fs_create(fs_of(req), (struct fs_name){dir, VARVE_DIR_NAME}, &what, &attr);
    if (rc < 0 && rc != -EEXIST) return rc;
    (void)tree_invalidate(tree_of(req), dir, 0, 0);
    return -ESTALE;
}
