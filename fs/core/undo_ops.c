#include "fs/core/undo_ops.h"

#include "fs/core/change.h"
#include "fs/core/directory.h"
#include "fs/core/fs_state.h"
#include "fs/core/inode.h"
#include "fs/core/orphans.h"

void undo_ops_begin(struct fs *fs) {
    pthread_mutex_lock(&fs->undo_mu);
}

void undo_ops_end(struct fs *fs) {
    pthread_mutex_unlock(&fs->undo_mu);
}

void undo_ops_wait_for(struct fs *fs, uint64_t id) {
    struct inode *const inode = inode_lock_if_cached(fs, id);
    if (inode) inode_unlock(fs, inode);
}

int undo_ops_evict(struct fs *fs, uint64_t id, vv_error *err) {
    struct inode *inode;
    int rc = inode_lock(fs, id, &inode);
    if (rc < 0) return rc == -ESTALE ? 0 : fault_describe(rc, "read an inode", err);
    rc = orphan_delete(fs, inode, err);
    inode_unlock(fs, inode);
    return rc < 0 ? rc : 1;
}

/* A directory's times move with its entries, and those have expectations of their own. */
static bool is_as_expected(const struct inode *inode, const struct undo_expectation *expected) {
    const struct fs_attr *const was = &expected->attr;
    if (!inode || inode->id != was->id) return !inode && was->id == 0;
    const struct fs_attr *const is = &inode->attr;
    if (expected->is_forced) return true;
    if (is->mode != was->mode || is->uid != was->uid || is->gid != was->gid ||
        is->xattr_list_bytes != was->xattr_list_bytes)
        return false;
    return S_ISDIR(is->mode) ||
           (is->size == was->size && same_timespec(is->mtime, was->mtime) &&
            (expected->may_be_relinked || same_timespec(is->ctime, was->ctime)));
}

static int check_victim(const struct inode *inode, const struct undo_expectation *expected) {
    if (!is_as_expected(inode, expected)) return -ECANCELED;
    return inode && inode->writers > 0 && !expected->is_forced ? -ETXTBSY : 0;
}

static int check_install(const struct locked_name *at, const struct fs_attr *inode,
                         enum undo_source source) {
    const struct fs_attr *const dir = &at->dir->attr;
    if (at->inode && S_ISDIR(at->inode->attr.mode)) return -EISDIR;
    if (source == UNDO_SOURCE_LINK) return directory_check_link(dir, inode);
    if (!fs_holds_history(dir)) return -EXDEV;
    return S_ISDIR(inode->mode) ? directory_check_subdirectory(dir) : 0;
}

static int install_locked(struct fs *fs, const struct locked_name *at, struct inode *inode,
                          enum undo_source source) {
    struct change c;
    int rc = check_install(at, &inode->attr, source);
    if (rc >= 0) rc = change_begin(fs, &c);
    if (rc < 0) return rc;
    if (source == UNDO_SOURCE_LINK)
        change_edit(&c, inode)->nlink++;
    else
        rows_adopt_orphan(&fs->rows, c.batch, inode->id);
    if (at->inode) {
        change_remove_name(&c, at->dir, at->name.name, at->inode);
        change_drop_link(&c, at->inode);
    }
    change_add_name(&c, at->dir, at->name.name, inode);
    return change_commit(&c);
}

int undo_ops_install(struct fs *fs, struct fs_name name, const struct undo_expectation *expected,
                     uint64_t id, enum undo_source source) {
    struct locked_name at = {.name = name};
    struct inode_set held;
    int rc = directory_lock_name_with(fs, &at, id, &held);
    if (rc < 0) return rc;
    rc = check_victim(at.inode, expected);
    if (rc == 0) rc = install_locked(fs, &at, inode_set_find(&held, id), source);
    inode_set_unlock(fs, &held);
    return rc;
}

int undo_ops_remove(struct fs *fs, struct fs_name name, const struct undo_expectation *expected) {
    struct locked_name at = {.name = name};
    struct inode_set held;
    int rc = directory_lock_names(fs, &at, 1, &held);
    if (rc < 0) return rc;
    rc = check_victim(at.inode, expected);
    if (rc == 0) rc = directory_remove_locked(fs, &at, S_ISDIR(expected->attr.mode));
    inode_set_unlock(fs, &held);
    return rc;
}

static int copy_xattrs(struct change *c, uint64_t id, struct fs_ref source) {
    const struct rows *const rows = &c->fs->rows;
    struct rows_key key;
    const vv_slice row = rows_id_key(&key, id);
    varve_delete_family(c->batch, rows->table, row, FAMILY_XATTR);
    struct varve_scan *scan = NULL;
    struct varve_cell cell;
    vv_error err;
    int rc = rows_scan_family(rows, source, FAMILY_XATTR, &scan, &err);
    while (rc >= 0 && (rc = varve_scan_next(scan, &cell, &err)) > 0) {
        cell.column.row = row;
        varve_put(c->batch, rows->table, &cell.column, VARVE_AUTO_VERSION, cell.value);
    }
    varve_scan_close(scan);
    return rc < 0 ? fs_fault(c->fs, source, &err) : 0;
}

static int set_attributes_locked(struct fs *fs, struct inode *inode, const struct fs_attr *wanted,
                                 int64_t as_of, bool with_times) {
    if (fs_holds_history(&inode->attr) != fs_holds_history(wanted)) return -ESTALE;
    struct change c;
    int rc = change_begin(fs, &c);
    if (rc < 0) return rc;
    struct fs_attr *const attr = change_edit(&c, inode);
    if (attr->xattr_list_bytes || wanted->xattr_list_bytes)
        rc = copy_xattrs(&c, inode->id, (struct fs_ref){wanted->id, as_of});
    if (rc < 0) {
        change_abandon(&c);
        return rc;
    }
    attr->mode = (attr->mode & S_IFMT) | (wanted->mode & ALLPERMS);
    attr->uid = wanted->uid;
    attr->gid = wanted->gid;
    attr->xattr_list_bytes = wanted->xattr_list_bytes;
    attr->known_xattrs = wanted->known_xattrs;
    if (with_times) {
        attr->atime = wanted->atime;
        attr->mtime = wanted->mtime;
    }
    return change_commit(&c);
}

int undo_ops_set_attributes(struct fs *fs, const struct undo_expectation *expected,
                            struct fs_ref source, bool with_times) {
    struct fs_attr wanted;
    struct inode *inode;
    int rc = inode_get_attr(fs, source, &wanted);
    if (rc >= 0) rc = inode_lock(fs, expected->attr.id, &inode);
    if (rc < 0) return rc;
    rc = is_as_expected(inode, expected)
             ? set_attributes_locked(fs, inode, &wanted, source.as_of, with_times)
             : -ECANCELED;
    inode_unlock(fs, inode);
    return rc;
}
