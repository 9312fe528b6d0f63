#include "fs/core/undo_ops.h"

#include "fs/core/change.h"
#include "fs/core/directory.h"
#include "fs/core/fs_state.h"
#include "fs/core/inode.h"
#include "fs/core/names.h"
#include "fs/core/orphans.h"
#include "fs/core/xattr_list.h"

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

bool undo_ops_is_open(struct fs *fs, uint64_t id) {
    struct inode *const inode = inode_lock_if_cached(fs, id);
    const bool is_open = inode && inode->opens > 0;
    if (inode) inode_unlock(fs, inode);
    return is_open;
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
    if (inode && inode->opens > 0 && expected->must_be_closed) return -ETXTBSY;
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

int undo_ops_move(struct fs *fs, struct fs_name from, struct fs_name to, uint64_t id,
                  unsigned flags) {
    const int rc = names_rename(
        fs, &(struct renaming){from, to, FS_RENAME_NOREPLACE, id, flags & UNDO_MOVE_TOUCHES,
                               .passes_quotas = !(flags & UNDO_MOVE_WITHIN_QUOTAS)});
    /* Another program has taken the name, or has moved its directory into the one to be moved. */
    return rc == -EEXIST || rc == -EINVAL ? -ECANCELED : rc;
}

static int replace_xattrs(struct change *c, struct fs_attr *attr, vv_slice xattrs) {
    const struct rows *const rows = &c->fs->rows;
    const bool held_history = fs_holds_history(attr);
    struct rows_key key;
    if (attr->xattr_list_bytes)
        varve_delete_family(c->batch, rows->table, rows_id_key(&key, attr->id), FAMILY_XATTR);
    vv_error err;
    if (xattr_list_put(rows, c->batch, attr, xattrs, &err) < 0)
        return fs_fault(c->fs, fs_live(attr->id), &err);
    return fs_holds_history(attr) == held_history ? 0 : -ESTALE;
}

static int set_attributes_locked(struct fs *fs, struct inode *inode,
                                 const struct undo_attributes *wanted, bool with_times) {
    struct change c;
    int rc = change_begin(fs, &c);
    if (rc < 0) return rc;
    struct fs_attr *const attr = change_edit(&c, inode);
    attr->mode = (attr->mode & S_IFMT) | (wanted->mode & ALLPERMS);
    attr->uid = wanted->uid;
    attr->gid = wanted->gid;
    if (with_times) {
        attr->atime = wanted->atime;
        attr->mtime = wanted->mtime;
    }
    rc = replace_xattrs(&c, attr, wanted->xattrs);
    if (rc == 0) return change_commit(&c);
    change_abandon(&c);
    return rc;
}

int undo_ops_set_attributes(struct fs *fs, const struct undo_expectation *expected,
                            const struct undo_attributes *wanted, bool with_times) {
    struct inode *inode;
    int rc = inode_lock(fs, expected->attr.id, &inode);
    if (rc < 0) return rc;
    rc = is_as_expected(inode, expected) ? set_attributes_locked(fs, inode, wanted, with_times)
                                         : -ECANCELED;
    inode_unlock(fs, inode);
    return rc;
}
