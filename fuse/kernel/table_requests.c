/* Turns requests for nodes in .tables into calls on fs/tables/table_files.h. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "fuse/kernel/caller.h"
#include "fuse/kernel/loop.h"
#include "fuse/kernel/mount_context.h"
#include "fuse/kernel/replies.h"
#include "fuse/kernel/requests.h"
#include "fuse/kernel/system_call.h"

static struct tables *tables_of(fuse_req_t req) {
    return context_of(req)->tables;
}

/* ---- Nodes ---- */

bool table_requests_enter(fuse_req_t req, fuse_ino_t dir, const char *name) {
    return (dir == FS_ROOT_ID || dir == NODE_VERSIONS || node_is_view_root(dir)) &&
           strcmp(name, TABLES_NAME) == 0 && tables_of(req) && !tree_of(req)->is_branch;
}

static int enter(fuse_req_t req, uint64_t dir, struct node *out) {
    struct fs_ref root = fs_live(FS_ROOT_ID);
    int rc = views_check_access(views_of(req), caller_of(req), dir, F_OK);
    if (rc == 0 && dir != NODE_VERSIONS) rc = views_resolve(views_of(req), dir, &root);
    return rc < 0 ? rc : tables_enter(tables_of(req), dir, root.as_of, out);
}

static int get_node(fuse_req_t req, uint64_t id, struct node *out) {
    return node_is_in_tables(id) ? tables_getattr(tables_of(req), caller_of(req), id, out)
                                 : views_getattr(views_of(req), id, out);
}

/* A row without cells must be missing for mkdir and stat, but present on the way to a new cell. */
static int lookup(fuse_req_t req, struct fs_name name, struct node *out) {
    struct tables *const t = tables_of(req);
    const struct caller caller = caller_of(req);
    if (!node_is_in_tables(name.dir)) return enter(req, name.dir, out);
    if (strcmp(name.name, ".") == 0) return get_node(req, name.dir, out);
    if (strcmp(name.name, "..") == 0) {
        uint64_t parent;
        const int rc = tables_parent(t, name.dir, &parent);
        return rc < 0 ? rc : get_node(req, parent, out);
    }
    const int rc = tables_lookup(t, caller, name, false, out);
    if (rc != -ENOENT || !tables_can_grow(t, name.dir) ||
        !system_call_opens_to_create(caller.thread))
        return rc;
    return tables_lookup(t, caller, name, true, out);
}

static void on_lookup(fuse_req_t req, fuse_ino_t dir, const char *name) {
    struct node node;
    reply_entry(req, lookup(req, (struct fs_name){dir, name}, &node), &node);
}

static void on_getattr(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *file) {
    (void)file;
    struct node node;
    reply_attr(req, get_node(req, id, &node), &node);
}

/* A cell has no mode, owner or times of its own. Refusing them would fail cp -a and sed -i. */
static void on_setattr(fuse_req_t req, fuse_ino_t id, struct stat *attr, int to_set,
                       struct fuse_file_info *file) {
    struct tables *const t = tables_of(req);
    const uint64_t size = (uint64_t)attr->st_size;
    int rc;
    if (!(to_set & FUSE_SET_ATTR_SIZE))
        rc = tables_check_writable(t, caller_of(req), id);
    else if (file)
        rc = table_file_truncate(handle_of(file), size);
    else
        rc = tables_truncate(t, caller_of(req), id, size);
    struct node node;
    reply_attr(req, rc < 0 ? rc : get_node(req, id, &node), &node);
}

static void on_readlink(fuse_req_t req, fuse_ino_t id) {
    char target[FS_MAX_TARGET + 1];
    const int rc = tables_readlink(tables_of(req), id, target);
    reply_target(req, rc, target);
}

/* Answers a request for something that no table can hold. */
static void refuse(fuse_req_t req, uint64_t id, int code) {
    const int rc = tables_check_writable(tables_of(req), caller_of(req), id);
    reply_status(req, rc < 0 ? rc : code);
}

static void on_setxattr(fuse_req_t req, fuse_ino_t id, const char *name, const char *value,
                        size_t size, int flags) {
    (void)name, (void)value, (void)size, (void)flags;
    refuse(req, id, -EOPNOTSUPP);
}

static void on_removexattr(fuse_req_t req, fuse_ino_t id, const char *name) {
    (void)name;
    refuse(req, id, -ENODATA);
}

/* ---- Names ---- */

static void on_mknod(fuse_req_t req, fuse_ino_t dir, const char *name, mode_t mode, dev_t rdev) {
    (void)name, (void)mode, (void)rdev;
    refuse(req, dir, -EPERM);
}

static void on_symlink(fuse_req_t req, const char *target, fuse_ino_t dir, const char *name) {
    (void)target, (void)name;
    refuse(req, dir, -EPERM);
}

static void on_link(fuse_req_t req, fuse_ino_t id, fuse_ino_t dir, const char *name) {
    (void)id, (void)name;
    refuse(req, dir, -EPERM);
}

static void on_mkdir(fuse_req_t req, fuse_ino_t dir, const char *name, mode_t mode) {
    (void)mode;
    struct node node;
    reply_entry(req,
                tables_mkdir(tables_of(req), caller_of(req), (struct fs_name){dir, name}, &node),
                &node);
}

static void on_rmdir(fuse_req_t req, fuse_ino_t dir, const char *name) {
    reply_status(req, tables_rmdir(tables_of(req), caller_of(req), (struct fs_name){dir, name}));
}

static void on_unlink(fuse_req_t req, fuse_ino_t dir, const char *name) {
    const int rc = tables_unlink(tables_of(req), caller_of(req), (struct fs_name){dir, name});
    reply_status(req, sync_if_dirsync(req, rc));
}

/* After -EXDEV, mv copies and deletes. */
static void on_rename(fuse_req_t req, fuse_ino_t from_dir, const char *from_name, fuse_ino_t to_dir,
                      const char *to_name, unsigned flags) {
    int rc = flags & ~(unsigned)RENAME_NOREPLACE ? -EINVAL : 0;
    if (!node_is_in_tables(from_dir) || !node_is_in_tables(to_dir)) {
        rc = node_is_in_tables(from_dir)
                 ? tables_check_writable(tables_of(req), caller_of(req), from_dir)
                 : check_live(req, from_dir);
        if (rc == 0) rc = -EXDEV;
    }
    if (rc == 0)
        rc = tables_rename(tables_of(req), caller_of(req), (struct fs_name){from_dir, from_name},
                           (struct fs_name){to_dir, to_name}, flags == 0);
    reply_status(req, sync_if_dirsync(req, rc));
}

/* ---- Files ---- */

/* Each open file reads its own value of the cell, so none can use the inode's cached pages. */
static void finish_open(fuse_req_t req, int rc, struct table_file *opened,
                        const struct node *created, struct fuse_file_info *file) {
    if (rc < 0) {
        reply_status(req, rc);
        return;
    }
    file->fh = (uintptr_t)opened;
    file->direct_io = true;
    if (!reply_open(req, created, file)) table_file_close(opened);
}

static void on_create(fuse_req_t req, fuse_ino_t dir, const char *name, mode_t mode,
                      struct fuse_file_info *file) {
    (void)mode;
    struct node node;
    struct table_file *opened = NULL;
    const int rc = table_file_create(tables_of(req), caller_of(req), (struct fs_name){dir, name},
                                     file->flags, &node, &opened);
    finish_open(req, rc, opened, &node, file);
}

static void on_open(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *file) {
    struct table_file *opened = NULL;
    const int rc = table_file_open(tables_of(req), caller_of(req), id, file->flags, &opened);
    finish_open(req, rc, opened, NULL, file);
}

static void on_read(fuse_req_t req, fuse_ino_t id, size_t size, off_t offset,
                    struct fuse_file_info *file) {
    (void)id;
    char *const bytes = malloc(size);
    const ssize_t len =
        bytes ? table_file_read(handle_of(file), (uint64_t)offset, size, bytes) : -ENOMEM;
    reply_read(req, bytes, len);
    free(bytes);
}

static void on_write(fuse_req_t req, fuse_ino_t id, const char *bytes, size_t size, off_t offset,
                     struct fuse_file_info *file) {
    (void)id;
    const uint64_t at = file->flags & O_APPEND ? TABLE_FILE_END : (uint64_t)offset;
    int rc = table_file_write(handle_of(file), file->lock_owner, at, slice_of(bytes, size));
    if (rc == 0 && file->flags & O_DSYNC) {
        loop_hand_over();
        rc = table_file_sync(handle_of(file));
    }
    reply_written(req, rc < 0 ? rc : (int64_t)size);
}

static void on_fallocate(fuse_req_t req, fuse_ino_t id, int mode, off_t offset, off_t len,
                         struct fuse_file_info *file) {
    (void)mode, (void)offset, (void)len, (void)file;
    refuse(req, id, -EOPNOTSUPP);
}

/* The kernel then copies the bytes itself. */
static void on_copy_file_range(fuse_req_t req, fuse_ino_t source, off_t source_offset,
                               struct fuse_file_info *source_file, fuse_ino_t target,
                               off_t target_offset, struct fuse_file_info *target_file, size_t len,
                               int flags) {
    (void)source, (void)source_offset, (void)source_file, (void)target, (void)target_offset;
    (void)target_file, (void)len, (void)flags;
    reply_status(req, -EOPNOTSUPP);
}

/* A cell has no holes. */
static void on_lseek(fuse_req_t req, fuse_ino_t id, off_t offset, int whence,
                     struct fuse_file_info *file) {
    (void)id;
    const off_t size = (off_t)table_file_size(handle_of(file));
    if (offset < 0 || offset >= size)
        reply_status(req, -ENXIO);
    else
        fuse_reply_lseek(req, whence == SEEK_DATA ? offset : size);
}

/* Not every close should put the value. To redirect, a shell opens the file, duplicates the
 * descriptor and closes the first, which must not put an empty value. Nor may a child's close put
 * what its parent has half written. If such a close was the last after all, the release puts. */
static void on_flush(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *file) {
    struct table_file *const f = handle_of(file);
    const bool is_early = table_file_is_blank(f) ? !caller_has_let_go(table_file_opener(f), id)
                                                 : table_file_is_anothers(f, file->lock_owner);
    reply_status(req, is_early ? 0 : sync_if_dirsync(req, table_file_put(f)));
}

static void on_release(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *file) {
    (void)id;
    table_file_close(handle_of(file));
    reply_status(req, 0);
}

static void on_fsync(fuse_req_t req, fuse_ino_t id, int data_only, struct fuse_file_info *file) {
    (void)id, (void)data_only;
    loop_hand_over();
    reply_status(req, table_file_sync(handle_of(file)));
}

/* ---- Directories ---- */

static void on_opendir(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *file) {
    struct table_listing *listing = NULL;
    const int rc = table_listing_open(tables_of(req), caller_of(req), id, &listing);
    file->fh = (uintptr_t)listing;
    if (rc < 0)
        reply_status(req, rc);
    else if (!reply_open(req, NULL, file))
        table_listing_close(listing);
}

static void on_readdir(fuse_req_t req, fuse_ino_t id, size_t size, off_t cookie,
                       struct fuse_file_info *file) {
    (void)id;
    reply_table_listing(req, handle_of(file), (uint64_t)cookie, size, LISTING_NAMES);
}

static void on_readdirplus(fuse_req_t req, fuse_ino_t id, size_t size, off_t cookie,
                           struct fuse_file_info *file) {
    (void)id;
    reply_table_listing(req, handle_of(file), (uint64_t)cookie, size, LISTING_ATTRIBUTES);
}

static void on_releasedir(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *file) {
    (void)id;
    table_listing_close(handle_of(file));
    reply_status(req, 0);
}

static void on_fsyncdir(fuse_req_t req, fuse_ino_t id, int data_only, struct fuse_file_info *file) {
    (void)id, (void)data_only, (void)file;
    loop_hand_over();
    reply_status(req, fs_sync(fs_of(req), FS_ROOT_ID));
}

const struct fuse_lowlevel_ops table_handlers = {
    .lookup = on_lookup,
    .getattr = on_getattr,
    .setattr = on_setattr,
    .readlink = on_readlink,
    .setxattr = on_setxattr,
    .removexattr = on_removexattr,
    .mknod = on_mknod,
    .symlink = on_symlink,
    .mkdir = on_mkdir,
    .rmdir = on_rmdir,
    .unlink = on_unlink,
    .link = on_link,
    .rename = on_rename,
    .create = on_create,
    .open = on_open,
    .read = on_read,
    .write = on_write,
    .fallocate = on_fallocate,
    .copy_file_range = on_copy_file_range,
    .lseek = on_lseek,
    .flush = on_flush,
    .release = on_release,
    .fsync = on_fsync,
    .opendir = on_opendir,
    .readdir = on_readdir,
    .readdirplus = on_readdirplus,
    .releasedir = on_releasedir,
    .fsyncdir = on_fsyncdir,
};
