/* Finds the tree that each request is about. Then passes it to the handlers of trees or to those of
 * .tables, unless it is a step of a restore or purge. */
#include "fs/undo/delegation.h"
#include "fs/views/node.h"
#include "fuse/kernel/branch_trees.h"
#include "fuse/kernel/mount_context.h"
#include "fuse/kernel/protocol.h"
#include "fuse/kernel/replies.h"
#include "fuse/kernel/requests.h"

/* ---- Choosing the tree ---- */

_Thread_local struct tree *tree_of_request;
_Thread_local uint32_t opcode_of_request;

/* Returns the view number of the branch in .varve/branches that the node is in, or else 0. */
static uint32_t branch_of(struct mount_context *mnt, uint64_t id) {
    if (node_view(id) == VIEW_MOUNTED || !mnt->branches) return 0;
    return views_branch_of(mnt->root.views, id);
}

int dispatch_find_tree(struct mount_context *mnt, uint64_t id, struct tree **out) {
    const uint32_t branch = branch_of(mnt, id);
    *out = &mnt->root;
    return branch ? branch_trees_get_numbered(mnt->branches, branch, out) : 0;
}

/* libfuse has no way to answer a request that it has not been given. */
static void reply_directly(struct mount_context *mnt, const struct fuse_in_header *request,
                           int rc) {
    if (request->opcode == FUSE_RELEASE) prefill_release(mnt->prefill, request->nodeid);
    const struct fuse_out_header reply = {sizeof reply, rc, request->unique};
    if (write(fuse_session_fd(mnt->session), &reply, sizeof reply) < 0) return; /* It has gone. */
}

/* The branches share the main tree's list of buffered writes, and its log. */
static int sync_all(struct mount_context *mnt) {
    if (!views_is_live(mnt->root.views, FS_ROOT_ID)) return 0;
    loop_hand_over();
    vv_error logged;
    const int committed = fs_commit(mnt->root.fs, &logged);
    const int synced = fs_sync(mnt->root.fs, FS_ROOT_ID);
    return committed < 0 ? committed : synced;
}

/* A request that libfuse may not know goes to it as the older one that has the same arguments. */
static uint32_t opcode_for_libfuse(uint32_t opcode) {
    if (opcode == OPCODE_STATX) return FUSE_GETATTR;
    return opcode == OPCODE_TMPFILE ? FUSE_CREATE : opcode;
}

/* Requests are never spliced, so each is in memory. FORGET has no answer, and may name many nodes,
 * so route_forget places those. */
void dispatch_request(struct mount_context *mnt, struct fuse_buf *request) {
    struct fuse_in_header *const header = request->mem;
    if (header->opcode == OPCODE_SYNCFS) {
        reply_directly(mnt, header, sync_all(mnt));
        return;
    }
    struct tree *tree = &mnt->root;
    const int rc =
        header->opcode == FUSE_FORGET ? 0 : dispatch_find_tree(mnt, header->nodeid, &tree);
    if (rc < 0) {
        reply_directly(mnt, header, rc);
        return;
    }
    header->nodeid = tree_own_id(tree, header->nodeid);
    tree_of_request = tree;
    opcode_of_request = header->opcode;
    header->opcode = opcode_for_libfuse(header->opcode);
    fuse_session_process_buf(mnt->session, request);
    branch_trees_release(tree);
}

/* For a request's second node. Returns whether it is in the same tree as the first, and if so
 * converts its id. */
static bool is_in_same_tree(fuse_req_t req, fuse_ino_t *id) {
    if (branch_of(context_of(req), *id) != tree_of(req)->view.number) return false;
    *id = tree_own_id(tree_of(req), *id);
    return true;
}

static void route_forget(fuse_req_t req, fuse_ino_t id, uint64_t lookups) {
    (void)lookups;
    struct mount_context *const mnt = context_of(req);
    prefill_forget(mnt->prefill, id);
    struct tree *const tree = node_view(id) == VIEW_MOUNTED || !mnt->branches
                                  ? &mnt->root
                                  : branch_trees_find_numbered(mnt->branches, node_view(id));
    if (tree && views_is_live(tree->views, tree_own_id(tree, id)))
        fs_forget(tree->fs, tree_own_id(tree, id));
    branch_trees_release(tree);
    fuse_reply_none(req);
}

/* ---- The steps of a restore or purge ---- */

/* The requests by which a command takes the steps of a plan; see fs/undo/delegation.h. Each
 * function returns whether the request was one of those, and so has been answered. */

/* NULL in a mount of the past. */
static struct delegation *delegation_of(fuse_req_t req) {
    return tree_of(req)->delegation;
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
    if (step_on_lookup(req, (struct fs_name){id, name}) || branch_on_lookup(req, id, name)) return;
    handlers_if(node_is_in_tables(id) || table_requests_enter(req, id, name))
        ->lookup(req, id, name);
}

static void route_getattr(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *file) {
    if (branch_requests_have_link(req, id))
        branch_on_link_getattr(req, id);
    else if (!step_on_getattr(req, id))
        handlers_of(id)->getattr(req, id, file);
}

static void route_setattr(fuse_req_t req, fuse_ino_t id, struct stat *attr, int to_set,
                          struct fuse_file_info *file) {
    if (!step_on_setattr(req, id)) handlers_of(id)->setattr(req, id, attr, to_set, file);
}

static void route_readlink(fuse_req_t req, fuse_ino_t id) {
    if (branch_requests_have_link(req, id))
        branch_on_readlink(req, id);
    else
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
    if (is_in_same_tree(req, &source))
        handlers_of(id)->link(req, source, id, name);
    else
        reply_status(req, -EXDEV);
}

static void route_rename(fuse_req_t req, fuse_ino_t id, const char *name, fuse_ino_t to_dir,
                         const char *to_name, unsigned flags) {
    if (!is_in_same_tree(req, &to_dir)) {
        reply_status(req, -EXDEV);
        return;
    }
    if (step_on_rename(req, (struct fs_name){id, name}, (struct fs_name){to_dir, to_name})) return;
    handlers_if(node_is_in_tables(id) || node_is_in_tables(to_dir))
        ->rename(req, id, name, to_dir, to_name, flags);
}

static void route_create(fuse_req_t req, fuse_ino_t id, const char *name, mode_t mode,
                         struct fuse_file_info *file) {
    /* Not ENOSYS, which the kernel would take to hold for the whole mount. */
    if (opcode_of_request == OPCODE_TMPFILE && node_is_in_tables(id))
        reply_status(req, -EOPNOTSUPP);
    else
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
    const uint64_t source = tree_kernel_id(tree_of(req), id);
    struct tree *tree = NULL;
    const int rc = dispatch_find_tree(context_of(req), target, &tree);
    if (rc < 0) {
        reply_status(req, rc);
        return;
    }
    tree_of_request = tree;
    handlers_if(node_is_in_tables(id) || node_is_in_tables(target))
        ->copy_file_range(req, source, offset, file, tree_own_id(tree, target), target_offset,
                          target_file, len, flags);
    branch_trees_release(tree);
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
    all.forget = route_forget;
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
