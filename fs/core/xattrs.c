#include "fs/core/xattrs.h"

#include "fs/core/acl.h"
#include "fs/core/fs_state.h"
#include "fs/core/inode.h"

/* The name's fs_known_xattr, or 0. */
static uint32_t known_bit(const char *name) {
    if (strcmp(name, ACL_ACCESS_NAME) == 0) return FS_HAS_ACCESS_ACL;
    if (strcmp(name, ACL_DEFAULT_NAME) == 0) return FS_HAS_DEFAULT_ACL;
    if (strcmp(name, FS_HISTORY_NAME) == 0) return FS_HAS_HISTORY_OFF;
    return strcmp(name, FS_CAPABILITY_NAME) == 0 ? FS_HAS_CAPABILITY : 0;
}

static bool is_acl(const char *name) {
    return known_bit(name) & (FS_HAS_ACCESS_ACL | FS_HAS_DEFAULT_ACL);
}

int xattrs_check_name(const char *name) {
    static const char *const namespaces[] = {"security.", "trusted.", "user."};
    if (strlen(name) > FS_MAX_NAME) return -ERANGE;
    for (size_t i = 0; i < VV_COUNT(namespaces); i++) {
        const size_t len = strlen(namespaces[i]);
        if (strncmp(name, namespaces[i], len) == 0) return name[len] ? 0 : -EINVAL;
    }
    return is_acl(name) ? 0 : -EOPNOTSUPP;
}

/* ---- Reading ---- */

/* Returns 1 and a cell to free, or 0. Most answers need only `attr`. */
static int find(struct fs *fs, const struct fs_attr *attr, int64_t as_of, const char *name,
                struct varve_cell **out) {
    if (attr->xattr_list_bytes == 0 || known_bit(name) & ~attr->known_xattrs) return 0;
    const struct fs_ref file = {attr->id, as_of};
    vv_error err;
    const int found = rows_get_xattr(&fs->rows, file, name, out, &err);
    return found < 0 ? fs_fault(fs, file, &err) : found;
}

static ssize_t copy_out(vv_slice bytes, void *out, size_t capacity) {
    if (bytes.len > capacity) return -ERANGE;
    if (bytes.len) memcpy(out, bytes.ptr, bytes.len);
    return (ssize_t)bytes.len;
}

ssize_t fs_get_xattr(struct fs *fs, struct fs_ref file, const char *name, void *out,
                     size_t capacity) {
    struct fs_attr attr;
    int rc = xattrs_check_name(name);
    if (rc >= 0) rc = inode_get_attr(fs, file, &attr);
    if (rc < 0) return rc;
    struct varve_cell *cell = NULL;
    rc = find(fs, &attr, file.as_of, name, &cell);
    if (!cell) return rc < 0 ? rc : -ENODATA;
    const ssize_t len = copy_out(cell->value, out, capacity);
    varve_cell_free(cell);
    return len;
}

ssize_t fs_list_xattrs(struct fs *fs, struct fs_ref file, char *out, size_t capacity) {
    struct fs_attr attr;
    const int rc = inode_get_attr(fs, file, &attr);
    if (rc < 0 || attr.xattr_list_bytes == 0) return rc;
    struct buf names = {0};
    vv_error err;
    const ssize_t len = rows_list_xattrs(&fs->rows, file, &names, &err) < 0
                            ? fs_fault(fs, file, &err)
                            : copy_out(buf_slice(&names), out, capacity);
    buf_free(&names);
    return len;
}

/* ---- Changing ---- */

static uint32_t listed_bytes(const char *name) {
    return (uint32_t)strlen(name) + 1;
}

void xattrs_count_in(struct fs_attr *attr, const char *name) {
    attr->xattr_list_bytes += listed_bytes(name);
    attr->known_xattrs |= known_bit(name);
}

static void count_out(struct fs_attr *attr, const char *name) {
    attr->xattr_list_bytes -= listed_bytes(name);
    attr->known_xattrs &= ~known_bit(name);
}

/* Only while it is empty, so that no inode need ever move between the tables. */
static int check_history_mark(const struct fs_attr *attr, const vv_slice *value, bool exists) {
    if (value && !slice_equal(*value, slice_of_string(FS_HISTORY_OFF))) return -EINVAL;
    if (!S_ISDIR(attr->mode)) return -ENOTDIR;
    if (attr->id == FS_ROOT_ID) return -EPERM;
    return attr->size > 0 && exists != (value != NULL) ? -ENOTEMPTY : 0;
}

static int check_change(const struct fs_attr *attr, const char *name, const vv_slice *value,
                        unsigned flags, bool exists) {
    if (exists && flags & FS_XATTR_CREATE) return -EEXIST;
    if (!exists && flags & FS_XATTR_REPLACE) return -ENODATA;
    if (value && value->len > FS_MAX_XATTR) return -E2BIG;
    /* A longer list could never be read. */
    if (value && !exists && attr->xattr_list_bytes + listed_bytes(name) > FS_MAX_XATTR)
        return -ENOSPC;
    if (known_bit(name) == FS_HAS_HISTORY_OFF) return check_history_mark(attr, value, exists);
    if (!value || !is_acl(name)) return 0;
    if (S_ISLNK(attr->mode)) return -EOPNOTSUPP;
    if (known_bit(name) == FS_HAS_DEFAULT_ACL && !S_ISDIR(attr->mode)) return -EACCES;
    return acl_is_valid(*value) ? 0 : -EINVAL;
}

/* A NULL value removes. */
static int change_locked(struct fs *fs, struct inode *inode, const char *name,
                         const vv_slice *value, unsigned flags) {
    struct varve_cell *old = NULL;
    const int exists = find(fs, &inode->attr, VARVE_PRESENT, name, &old);
    varve_cell_free(old);
    struct change c;
    int rc = exists < 0 ? exists : check_change(&inode->attr, name, value, flags, exists);
    if (rc >= 0) rc = change_begin(fs, &c);
    if (rc < 0) return rc;

    struct fs_attr *const attr = change_edit(&c, inode);
    if (flags & FS_XATTR_DROP_SETGID) attr->mode &= ~(uint32_t)S_ISGID;
    if (value && known_bit(name) == FS_HAS_ACCESS_ACL) {
        attr->mode = (attr->mode & ~(uint32_t)ACCESSPERMS) | acl_get_mode(*value);
        if (!acl_is_extended(*value)) value = NULL;
    }
    if (exists) count_out(attr, name);
    if (value) {
        xattrs_count_in(attr, name);
        rows_put_xattr(&fs->rows, c.batch, inode->id, name, *value);
        change_add_to_history(&c, inode, value->len);
    } else if (exists) {
        rows_delete_xattr(&fs->rows, c.batch, inode->id, name);
    }
    if (!fs_holds_history(&inode->attr) && fs_holds_history(attr))
        rows_delete_entry_counts(&fs->rows, c.batch, inode->id);
    return change_commit(&c);
}

static int change_xattr(struct fs *fs, uint64_t id, const char *name, const vv_slice *value,
                        unsigned flags) {
    struct inode *inode;
    int rc = xattrs_check_name(name);
    if (rc >= 0) rc = quotas_admit(fs, id, value ? GROWS_CONTENT : GROWS_METADATA);
    if (rc >= 0) rc = inode_lock(fs, id, &inode);
    if (rc < 0) return rc;
    rc = change_locked(fs, inode, name, value, flags);
    inode_unlock(fs, inode);
    return rc;
}

int fs_set_xattr(struct fs *fs, uint64_t id, const char *name, vv_slice value, unsigned flags) {
    return change_xattr(fs, id, name, &value, flags);
}

/* As on ext4, removing an ACL that is not there succeeds. */
int fs_remove_xattr(struct fs *fs, uint64_t id, const char *name) {
    return change_xattr(fs, id, name, NULL, is_acl(name) ? 0 : FS_XATTR_REPLACE);
}

/* ---- ACLs in other changes ---- */

/* Copies an ACL that the attributes say is there. The caller frees `out` in any case. */
static int load_acl(struct fs *fs, const struct fs_attr *attr, const char *name, struct buf *out) {
    struct varve_cell *cell = NULL;
    const int rc = find(fs, attr, VARVE_PRESENT, name, &cell);
    if (cell) buf_set(out, cell->value);
    varve_cell_free(cell);
    if (rc < 0) return rc;
    if (out->failed) return -ENOMEM;
    return acl_is_valid(buf_slice(out))
               ? 0
               : fault_inconsistent(fs, fs_live(attr->id), "its ACL is missing or malformed");
}

static void put_access_acl(struct change *c, const struct fs_attr *attr, struct buf *acl) {
    acl_set_mode(acl->ptr, acl->len, attr->mode);
    rows_put_xattr(&c->fs->rows, c->batch, attr->id, ACL_ACCESS_NAME, buf_slice(acl));
}

static void inherit_acl(struct change *c, struct fs_attr *attr, struct buf *acl) {
    if (S_ISDIR(attr->mode)) {
        xattrs_count_in(attr, ACL_DEFAULT_NAME);
        rows_put_xattr(&c->fs->rows, c->batch, attr->id, ACL_DEFAULT_NAME, buf_slice(acl));
    }
    attr->mode &= acl_get_mode(buf_slice(acl)) | ~(uint32_t)ACCESSPERMS;
    if (!acl_is_extended(buf_slice(acl))) return;
    xattrs_count_in(attr, ACL_ACCESS_NAME);
    put_access_acl(c, attr, acl);
}

int xattrs_inherit(struct change *c, const struct fs_attr *dir, uint32_t umask,
                   struct fs_attr *attr) {
    if (S_ISLNK(attr->mode)) return 0;
    if (!(dir->known_xattrs & FS_HAS_DEFAULT_ACL)) {
        attr->mode &= ~(umask & ACCESSPERMS);
        return 0;
    }
    struct buf acl = {0};
    const int rc = load_acl(c->fs, dir, ACL_DEFAULT_NAME, &acl);
    if (rc == 0) inherit_acl(c, attr, &acl);
    buf_free(&acl);
    return rc;
}

int xattrs_follow_mode(struct change *c, const struct fs_attr *attr) {
    if (!(attr->known_xattrs & FS_HAS_ACCESS_ACL)) return 0;
    struct buf acl = {0};
    const int rc = load_acl(c->fs, attr, ACL_ACCESS_NAME, &acl);
    if (rc == 0) put_access_acl(c, attr, &acl);
    buf_free(&acl);
    return rc;
}
