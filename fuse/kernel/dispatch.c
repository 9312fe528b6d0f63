/* Passes each request to the handlers of the tree or to those of .tables, unless it is a step of a
 * restore or purge. */
#include "fs/undo/delegation.h"
#include "fs/views/node.h"
#include "fuse/kernel/mount_context.h"
#include "fuse/kernel/replies.h"
#include "fuse/kernel/requests.h"

/* ---- The steps of a restore or purge ---- */

/* The requests by which a command takes the steps of a plan; see fs/undo/delegation.h. Each
 * function returns whether the request was one of those, and so has been answered. */

/* NULL in a mount of the past. */
static struct delegation *delegation_of(fuse_req_t req) {
    return context_of(req)->delegation;
}

static pid_t thread_of(fuse_req_t req) {
    return fuse_req_ctx(req)->pid;
}

static bool step_on_lookup(fuse_req_t req, struct fs_name name) {
    struct node node = {.has_uncacheable_name = true, .has_uncacheable_attr = true};
    const int rc = delegation_of(req)
                       ? delegation_lookup(delegation_of(req), thread_of(req), name, &node.attr)
                       : 0;
    if (rc != 0) reply_entry(req, rc, &node);
    return rc != 0;
}

/* The kernel asks for a directory's mode again before it refuses a change in it. An owner could
 * chmod a read-only directory for the step and back, but that would be history, and a crash could
 * come between. So for this one answer, which is not cached, the owner may write. */
static bool step_on_getattr(fuse_req_t req, fuse_ino_t id) {
    const uint32_t needed = S_IWUSR | S_IXUSR;
    struct node node = {.has_uncacheable_attr = true};
    if (!delegation_of(req) || !delegation_is_changing(delegation_of(req), thread_of(req), id) ||
        fs_getattr(fs_of(req), fs_live(id), &node.attr) < 0 ||
        (node.attr.mode & needed) == needed || node.attr.uid != fuse_req_ctx(req)->uid)
        return false;
    node.attr.mode |= needed;
    reply_attr(req, 0, &node);
    return true;
}

static bool step_on_setattr(fuse_req_t req, fuse_ino_t id) {
    int rc = delegation_of(req) ? delegation_setattr(delegation_of(req), thread_of(req), id) : 0;
    if (rc == 0) return false;
    struct node node = {.has_uncacheable_attr = true};
    if (rc > 0 && fs_getattr(fs_of(req), fs_live(id), &node.attr) < 0) rc = -ECANCELED;
    reply_attr(req, rc, &node);
    return true;
}

static bool reply_if_step(fuse_req_t req, int rc) {
    if (rc != 0) reply_status(req, VV_MIN(rc, 0));
    return rc != 0;
}

static bool step_on_rename(fuse_req_t req, struct fs_name from, struct fs_name to) {
    return delegation_of(req) &&
           reply_if_step(req, delegation_rename(delegation_of(req), thread_of(req), from, to));
}

static bool step_on_remove(fuse_req_t req, struct fs_name name) {
    return delegation_of(req) &&
           reply_if_step(req, delegation_remove(delegation_of(req), thread_of(req), name));
}

/* ---- Choosing the handlers ---- */

static const struct fuse_lowlevel_ops *handlers_if(bool is_for_tables) {
    return is_for_tables ? &table_handlers : &tree_handlers;
}

static const struct fuse_lowlevel_ops *handlers_of(fuse_ino_t id) {
    return handlers_if(node_is_in_tables(id));
}

static void route_lookup(fuse_req_t req, fuse_ino_t id, const char *name) {
    if (step_on_lookup(req, (struct fs_name){id, name})) return;
    handlers_if(node_is_in_tables(id) || table_requests_enter(req, id, name))
        ->lookup(req, id, name);
}

static void route_getattr(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *file) {
    if (!step_on_getattr(req, id)) handlers_of(id)->getattr(req, id, file);
}

static void route_setattr(fuse_req_t req, fuse_ino_t id, struct stat *attr, int to_set,
                          struct fuse_file_info *file) {
    if (!step_on_setattr(req, id)) handlers_of(id)->setattr(req, id, attr, to_set, file);
}

static void route_readlink(fuse_req_t req, fuse_ino_t id) {
    handlers_of(id)->readlink(req, id);
}

static void route_setxattr(fuse_req_t req, fuse_ino_t id, const char *name, const char *value,
                           size_t size, int flags) {
    handlers_of(id)->setxattr(req, id, name, value, size, flags);
}

static void route_removexattr(fuse_req_t req, fuse_ino_t id, const char *name) {
    handlers_of(id)->removexattr(req, id, name);
}

static void route_mknod(fuse_req_t req, fuse_ino_t id, const char *name, mode_t mode, dev_t rdev) {
    handlers_of(id)->mknod(req, id, name, mode, rdev);
}

static void route_symlink(fuse_req_t req, const char *target, fuse_ino_t id, const char *name) {
    handlers_of(id)->symlink(req, target, id, name);
}

static void route_mkdir(fuse_req_t req, fuse_ino_t id, const char *name, mode_t mode) {
    handlers_of(id)->mkdir(req, id, name, mode);
}

static void route_rmdir(fuse_req_t req, fuse_ino_t id, const char *name) {
    if (!step_on_remove(req, (struct fs_name){id, name})) handlers_of(id)->rmdir(req, id, name);
}

static void route_unlink(fuse_req_t req, fuse_ino_t id, const char *name) {
    if (!step_on_remove(req, (struct fs_name){id, name})) handlers_of(id)->unlink(req, id, name);
}

static void route_link(fuse_req_t req, fuse_ino_t source, fuse_ino_t id, const char *name) {
    handlers_of(id)->link(req, source, id, name);
}

static void route_rename(fuse_req_t req, fuse_ino_t id, const char *name, fuse_ino_t to_dir,
                         const char *to_name, unsigned flags) {
    if (step_on_rename(req, (struct fs_name){id, name}, (struct fs_name){to_dir, to_name})) return;
    handlers_if(node_is_in_tables(id) || node_is_in_tables(to_dir))
        ->rename(req, id, name, to_dir, to_name, flags);
}

static void route_create(fuse_req_t req, fuse_ino_t id, const char *name, mode_t mode,
                         struct fuse_file_info *file) {
    handlers_of(id)->create(req, id, name, mode, file);
}

static void route_open(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *file) {
    handlers_of(id)->open(req, id, file);
}

static void route_read(fuse_req_t req, fuse_ino_t id, size_t size, off_t offset,
                       struct fuse_file_info *file) {
    handlers_of(id)->read(req, id, size, offset, file);
}

static void route_write(fuse_req_t req, fuse_ino_t id, const char *bytes, size_t size, off_t offset,
                        struct fuse_file_info *file) {
    handlers_of(id)->write(req, id, bytes, size, offset, file);
}

static void route_fallocate(fuse_req_t req, fuse_ino_t id, int mode, off_t offset, off_t len,
                            struct fuse_file_info *file) {
    handlers_of(id)->fallocate(req, id, mode, offset, len, file);
}

static void route_copy_file_range(fuse_req_t req, fuse_ino_t id, off_t offset,
                                  struct fuse_file_info *file, fuse_ino_t target,
                                  off_t target_offset, struct fuse_file_info *target_file,
                                  size_t len, int flags) {
    handlers_if(node_is_in_tables(id) || node_is_in_tables(target))
        ->copy_file_range(req, id, offset, file, target, target_offset, target_file, len, flags);
}

static void route_lseek(fuse_req_t req, fuse_ino_t id, off_t offset, int whence,
                        struct fuse_file_info *file) {
    handlers_of(id)->lseek(req, id, offset, whence, file);
}

static void route_flush(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *file) {
    handlers_of(id)->flush(req, id, file);
}

static void route_release(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *file) {
    handlers_of(id)->release(req, id, file);
}

static void route_fsync(fuse_req_t req, fuse_ino_t id, int data_only, struct fuse_file_info *file) {
    handlers_of(id)->fsync(req, id, data_only, file);
}

static void route_opendir(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *file) {
    handlers_of(id)->opendir(req, id, file);
}

static void route_readdir(fuse_req_t req, fuse_ino_t id, size_t size, off_t cookie,
                          struct fuse_file_info *file) {
    handlers_of(id)->readdir(req, id, size, cookie, file);
}

static void route_readdirplus(fuse_req_t req, fuse_ino_t id, size_t size, off_t cookie,
                              struct fuse_file_info *file) {
    handlers_of(id)->readdirplus(req, id, size, cookie, file);
}

static void route_releasedir(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *file) {
    handlers_of(id)->releasedir(req, id, file);
}

static void route_fsyncdir(fuse_req_t req, fuse_ino_t id, int data_only,
                           struct fuse_file_info *file) {
    handlers_of(id)->fsyncdir(req, id, data_only, file);
}

/* The handlers that are not replaced here serve both kinds of node. */
struct fuse_lowlevel_ops dispatch_handlers(void) {
    struct fuse_lowlevel_ops all = tree_handlers;
    all.lookup = route_lookup;
    all.getattr = route_getattr;
    all.setattr = route_setattr;
    all.readlink = route_readlink;
    all.setxattr = route_setxattr;
    all.removexattr = route_removexattr;
    all.mknod = route_mknod;
    all.symlink = route_symlink;
    all.mkdir = route_mkdir;
    all.rmdir = route_rmdir;
    all.unlink = route_unlink;
    all.link = route_link;
    all.rename = route_rename;
    all.create = route_create;
    all.open = route_open;
    all.read = route_read;
    all.write = route_write;
    all.fallocate = route_fallocate;
    all.copy_file_range = route_copy_file_range;
    all.lseek = route_lseek;
    all.flush = route_flush;
    all.release = route_release;
    all.fsync = route_fsync;
    all.opendir = route_opendir;
    all.readdir = route_readdir;
    all.readdirplus = route_readdirplus;
    all.releasedir = route_releasedir;
    all.fsyncdir = route_fsyncdir;
    return all;
}
