/* Turns requests about names and attributes into calls on fs/views/views.h and fs/core/fs.h. */
#include <stdio.h>
#include <unistd.h>

#include "fs/core/quotas.h"
#include "fs/core/rows.h"
#include "fs/history/history_mark.h"
#include "fs/views/instants.h"
#include "fuse/kernel/caller.h"
#include "fuse/kernel/handshake.h"
#include "fuse/kernel/loop.h"
#include "fuse/kernel/protocol.h"
#include "fuse/kernel/real_varve.h"
#include "fuse/kernel/replies.h"
#include "fuse/kernel/requests.h"
#include "fuse/kernel/system_call.h"

_Static_assert(FUSE_ROOT_ID == FS_ROOT_ID, "live node ids are inode ids");

/* ---- Nodes ---- */

/* `ls .snapshots/today` shows that day. But `mkdir` must hear that there is no such snapshot yet,
 * or the kernel would refuse it, and `mkdir -p` would seem to have made one. */
static bool is_free_snapshot_name(fuse_req_t req, fuse_ino_t dir, const char *name) {
    if (!views_is_snapshots_dir(views_of(req), dir) || time_is_reserved(name)) return false;
    struct parsed_time parsed;
    vv_error ignored;
    if (instant_parse(fs_rows(fs_of(req))->db, name, &parsed, &ignored) <= 0) return false;
    /* So would os.makedirs. In doubt Python gets only ages, which nobody takes for a name. */
    const pid_t thread = caller_of(req).thread;
    return system_call_is_mkdir_or_rmdir(thread) ||
           (parsed.kind != TIME_RELATIVE && system_call_is_hidden_in_python(thread));
}

static void on_lookup(fuse_req_t req, fuse_ino_t dir, const char *name) {
    struct node node;
    const int rc = is_free_snapshot_name(req, dir, name)
                       ? -ENOENT
                       : views_lookup(views_of(req), caller_of(req), dir, name, &node);
    if (rc == 0 && strcmp(name, "..") == 0 && views_is_unlisted(views_of(req), dir))
        parent_lookups_note(&context_of(req)->parent_lookups, caller_of(req).thread, node.attr.id,
                            dir);
    if (rc == -ENOENT && !views_has_uncacheable_names(views_of(req), dir))
        reply_missing(req);
    else if (rc == 0 && real_varve_is_being_made(req, dir, name, &node))
        reply_status(req, -ENOENT);
    else
        reply_entry(req, rc, &node);
}

static void on_getattr(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *file) {
    (void)file;
    struct node node;
    reply_attr(req, views_getattr_as(views_of(req), caller_of(req), id, &node), &node);
}

static unsigned fields_of(int to_set) {
    static const struct {
        int theirs;
        enum fs_field ours;
    } pairs[] = {{FUSE_SET_ATTR_MODE, FS_SET_MODE},   {FUSE_SET_ATTR_UID, FS_SET_UID},
                 {FUSE_SET_ATTR_GID, FS_SET_GID},     {FUSE_SET_ATTR_SIZE, FS_SET_SIZE},
                 {FUSE_SET_ATTR_ATIME, FS_SET_ATIME}, {FUSE_SET_ATTR_MTIME, FS_SET_MTIME}};
    unsigned fields = 0;
    for (size_t i = 0; i < VV_COUNT(pairs); i++)
        if (to_set & pairs[i].theirs) fields |= pairs[i].ours;
    return fields;
}

static int set_live_attr(fuse_req_t req, uint64_t id, unsigned fields, struct fs_attr *wanted,
                         struct fs_attr *out) {
    const int rc = privileges_before_setattr(req, id, &fields, &wanted->mode);
    return rc < 0 ? rc : fs_setattr(fs_of(req), id, fields, wanted, out);
}

static void on_setattr(fuse_req_t req, fuse_ino_t id, struct stat *attr, int to_set,
                       struct fuse_file_info *file) {
    unsigned fields = fields_of(to_set);
    if (fields & FS_SET_SIZE && !file) fields |= FS_SET_BY_NAME;
    struct fs_attr wanted = {.mode = attr->st_mode,
                             .uid = attr->st_uid,
                             .gid = attr->st_gid,
                             .size = (uint64_t)attr->st_size,
                             .atime = attr->st_atim,
                             .mtime = attr->st_mtim};
    if (to_set & FUSE_SET_ATTR_ATIME_NOW) wanted.atime.tv_nsec = UTIME_NOW;
    if (to_set & FUSE_SET_ATTR_MTIME_NOW) wanted.mtime.tv_nsec = UTIME_NOW;
    struct node node = {0};
    int rc = real_varve_prepare_change(req, id);
    if (rc == 0) rc = set_live_attr(req, id, fields, &wanted, &node.attr);
    reply_attr(req, rc, &node);
}

static void on_readlink(fuse_req_t req, fuse_ino_t id) {
    char target[FS_MAX_TARGET + 1];
    int rc = views_check_access(views_of(req), caller_of(req), id, F_OK);
    if (rc == 0) rc = views_readlink(views_of(req), id, target);
    reply_target(req, rc, target);
}

/* There is no fixed supply of inodes, but some programs refuse to write where none is free. So each
 * block counts as one, as it does for a quota, up to what a 32-bit program can take. */
static void count_inodes(struct statvfs *space) {
    const fsfilcnt_t most = INT32_MAX;
    const bool is_space_known = space->f_blocks > 0;
    space->f_files = is_space_known ? VV_MIN(space->f_blocks, most) : most;
    space->f_ffree = space->f_favail = is_space_known ? VV_MIN(space->f_bavail, most) : most;
}

static void on_statfs(fuse_req_t req, fuse_ino_t id) {
    struct statvfs space;
    const int rc = fs_statfs(fs_of(req), &space);
    if (rc < 0) {
        reply_status(req, rc);
        return;
    }
    if (is_live(req, id)) quotas_limit_space(fs_of(req), id, &space);
    count_inodes(&space);
    fuse_reply_statfs(req, &space);
}

/* ---- Names ---- */

static int make(fuse_req_t req, fuse_ino_t dir, const char *name, struct fs_new what,
                struct node *out) {
    what.umask = fuse_req_ctx(req)->umask;
    what.uid = fuse_req_ctx(req)->uid;
    what.gid = fuse_req_ctx(req)->gid;
    *out = (struct node){0};
    const int rc = real_varve_prepare_change(req, dir);
    if (rc < 0) return rc;
    if (opcode_of_request == OPCODE_TMPFILE)
        return fs_create_tmpfile(fs_of(req), dir, &what, &out->attr);
    return fs_create(fs_of(req), (struct fs_name){dir, name}, &what, &out->attr);
}

static void make_and_reply(fuse_req_t req, fuse_ino_t dir, const char *name, struct fs_new what) {
    struct node node;
    reply_entry(req, sync_if_dirsync(req, make(req, dir, name, what, &node)), &node);
}

static void on_mknod(fuse_req_t req, fuse_ino_t dir, const char *name, mode_t mode, dev_t rdev) {
    make_and_reply(req, dir, name, (struct fs_new){.mode = mode, .rdev = (uint32_t)rdev});
}

static void on_symlink(fuse_req_t req, const char *target, fuse_ino_t dir, const char *name) {
    make_and_reply(req, dir, name,
                   (struct fs_new){.mode = S_IFLNK | ACCESSPERMS, .target = target});
}

static void on_mkdir(fuse_req_t req, fuse_ino_t dir, const char *name, mode_t mode) {
    if (!views_names_snapshots(views_of(req), dir)) {
        make_and_reply(req, dir, name, (struct fs_new){.mode = S_IFDIR | mode});
        return;
    }
    loop_hand_over();
    struct node node;
    reply_entry(req, views_mkdir(views_of(req), caller_of(req), dir, name, &node), &node);
}

static void on_rmdir(fuse_req_t req, fuse_ino_t dir, const char *name) {
    if (is_live(req, dir)) {
        int rc = prepare_change(req, dir);
        if (rc == 0) rc = fs_rmdir(fs_of(req), (struct fs_name){dir, name});
        reply_status(req, sync_if_dirsync(req, rc));
        return;
    }
    loop_hand_over();
    const bool is_refused = views_names_snapshots(views_of(req), dir) &&
                            views_is_owner(views_of(req), caller_of(req)) &&
                            !caller_may_destroy_history(req, "delete a snapshot");
    reply_status(req, is_refused ? -EPERM : views_rmdir(views_of(req), caller_of(req), dir, name));
}

static void on_unlink(fuse_req_t req, fuse_ino_t dir, const char *name) {
    const int rc = prepare_change(req, dir);
    reply_status(req,
                 rc < 0 ? rc
                        : sync_if_dirsync(req, fs_unlink(fs_of(req), (struct fs_name){dir, name})));
}

static void on_link(fuse_req_t req, fuse_ino_t id, fuse_ino_t dir, const char *name) {
    struct node node = {0};
    int rc = real_varve_prepare_change(req, dir);
    if (rc == 0 && !is_live(req, id)) rc = -EXDEV;
    if (rc == 0) rc = fs_link(fs_of(req), id, (struct fs_name){dir, name}, &node.attr);
    reply_entry(req, sync_if_dirsync(req, rc), &node);
}

/* Moving such a directory would turn history off at the new path, as marking one there would. */
static bool would_turn_history_off(fuse_req_t req, struct fs_name moved) {
    struct fs_attr attr;
    return fs_lookup(fs_of(req), fs_live(moved.dir), moved.name, &attr) == 0 &&
           S_ISDIR(attr.mode) && fs_keeps_history(attr.id) &&
           (!fs_holds_history(&attr) || history_mark_is_set(fs_of(req), fs_live(attr.id)));
}

static int rename_with(fuse_req_t req, struct fs_name from, struct fs_name to, unsigned flags) {
    struct fs *const fs = fs_of(req);
    int rc = prepare_change(req, from.dir);
    if (rc == 0)
        rc = is_live(req, to.dir) ? check_inherited(req, to.dir, F_OK)
                                  : real_varve_prepare_change(req, to.dir);
    if (rc < 0) return rc;
    /* This error makes mv copy, into a directory that does keep history. */
    if ((would_turn_history_off(req, from) ||
         (flags == RENAME_EXCHANGE && would_turn_history_off(req, to))) &&
        !caller_may_turn_history_off(req))
        return -EXDEV;
    if (flags == RENAME_EXCHANGE) return fs_rename(fs, from, to, FS_RENAME_EXCHANGE);
    if (flags & ~(unsigned)(RENAME_NOREPLACE | RENAME_WHITEOUT)) return -EINVAL;
    const enum fs_rename_mode mode =
        flags & RENAME_NOREPLACE ? FS_RENAME_NOREPLACE : FS_RENAME_REPLACE;
    const struct fuse_ctx *const sender = fuse_req_ctx(req);
    return flags & RENAME_WHITEOUT
               ? fs_rename_with_whiteout(fs, from, to, mode, sender->uid, sender->gid)
               : fs_rename(fs, from, to, mode);
}

/* The kernel's cached listing of a directory that has moved names the old parent as "..". */
static void drop_listing(fuse_req_t req, struct fs_name name) {
    struct fs_attr attr;
    if (fs_lookup(fs_of(req), fs_live(name.dir), name.name, &attr) == 0 && S_ISDIR(attr.mode))
        (void)tree_invalidate(tree_of(req), attr.id, 0, 0);
}

static void on_rename(fuse_req_t req, fuse_ino_t from_dir, const char *from_name, fuse_ino_t to_dir,
                      const char *to_name, unsigned flags) {
    const struct fs_name from = {from_dir, from_name};
    const struct fs_name to = {to_dir, to_name};
    const int rc = rename_with(req, from, to, flags);
    if (rc == 0 && from_dir != to_dir) {
        drop_listing(req, to);
        if (flags == RENAME_EXCHANGE) drop_listing(req, from);
    }
    reply_status(req, sync_if_dirsync(req, rc));
}

static void on_create(fuse_req_t req, fuse_ino_t dir, const char *name, mode_t mode,
                      struct fuse_file_info *file) {
    struct node node;
    const int made = make(req, dir, name, (struct fs_new){.mode = mode, .open = true}, &node);
    const int rc = sync_if_dirsync(req, made);
    if (made == 0 && rc < 0) {
        fs_forget(fs_of(req), node.attr.id);
        fs_release(fs_of(req), node.attr.id);
    }
    if (rc < 0)
        reply_status(req, rc);
    else
        file_reply_live_open(req, node.attr.id, &node, file);
}

const struct fuse_lowlevel_ops tree_handlers = {
    .init = handshake_answer,
    .lookup = on_lookup,
    .getattr = on_getattr,
    .setattr = on_setattr,
    .readlink = on_readlink,
    .getxattr = xattr_on_get,
    .listxattr = xattr_on_list,
    .setxattr = xattr_on_set,
    .removexattr = xattr_on_remove,
    .statfs = on_statfs,
    .mknod = on_mknod,
    .symlink = on_symlink,
    .mkdir = on_mkdir,
    .rmdir = on_rmdir,
    .unlink = on_unlink,
    .link = on_link,
    .rename = on_rename,
    .create = on_create,
    .open = file_on_open,
    .read = file_on_read,
    .write = file_on_write,
    .fallocate = file_on_fallocate,
    .copy_file_range = file_on_copy_file_range,
    .lseek = file_on_lseek,
    .flush = file_on_flush,
    .release = file_on_release,
    .fsync = file_on_fsync,
    .opendir = file_on_opendir,
    .readdir = file_on_readdir,
    .readdirplus = file_on_readdirplus,
    .releasedir = file_on_releasedir,
    .fsyncdir = file_on_fsync,
    .ioctl = run_on_ioctl,
};
