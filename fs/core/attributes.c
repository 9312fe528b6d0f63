/* Reading and setting an inode's attributes, its size among them. */
#include "fs/core/change.h"
#include "fs/core/chunks.h"
#include "fs/core/fs_state.h"
#include "fs/core/inode.h"
#include "fs/core/xattrs.h"

int fs_getattr(struct fs *fs, struct fs_ref file, struct fs_attr *out) {
    const int rc = inode_get_attr(fs, file, out);
    if (rc < 0 || file.as_of == VARVE_PRESENT) return rc;
    vv_error err;
    return rows_discount_purged(&fs->rows, file.as_of, out, &err) < 0 ? fs_fault(fs, file, &err)
                                                                      : 0;
}

int fs_readlink(struct fs *fs, struct fs_ref link, char out[static FS_MAX_TARGET + 1]) {
    vv_error err;
    const int found = rows_get_target(&fs->rows, link, out, &err);
    if (found < 0) return fs_fault(fs, link, &err);
    if (found) return 0;

    struct fs_attr attr;
    const int rc = fs_getattr(fs, link, &attr);
    if (rc < 0) return rc;
    return S_ISLNK(attr.mode) ? fault_inconsistent(fs, link, "its target is missing") : -EINVAL;
}

static bool is_valid_time(struct timespec time) {
    return time.tv_nsec == UTIME_NOW || (time.tv_nsec >= 0 && time.tv_nsec < VV_NS_PER_S);
}

static int check_wanted(const struct fs_attr *attr, unsigned fields, const struct fs_attr *wanted) {
    if (fields & FS_SET_ATIME && !is_valid_time(wanted->atime)) return -EINVAL;
    if (fields & FS_SET_MTIME && !is_valid_time(wanted->mtime)) return -EINVAL;
    if (!(fields & FS_SET_SIZE)) return 0;
    if (!S_ISREG(attr->mode)) return S_ISDIR(attr->mode) ? -EISDIR : -EINVAL;
    return wanted->size > FS_MAX_SIZE ? -EFBIG : 0;
}

static void set_fields(struct fs_attr *attr, unsigned fields, const struct fs_attr *wanted,
                       struct timespec now) {
    if (fields & FS_SET_MODE) attr->mode = (attr->mode & S_IFMT) | (wanted->mode & ALLPERMS);
    if (fields & FS_SET_UID) attr->uid = wanted->uid;
    if (fields & FS_SET_GID) attr->gid = wanted->gid;
    if (fields & FS_SET_SIZE) {
        attr->size = wanted->size;
        attr->mtime = now;
    }
    if (fields & FS_SET_ATIME)
        attr->atime = wanted->atime.tv_nsec == UTIME_NOW ? now : wanted->atime;
    if (fields & FS_SET_MTIME)
        attr->mtime = wanted->mtime.tv_nsec == UTIME_NOW ? now : wanted->mtime;
}

static int setattr_locked(struct fs *fs, struct inode *inode, unsigned fields,
                          const struct fs_attr *wanted) {
    int rc = check_wanted(&inode->attr, fields, wanted);
    /* Truncation deletes stored cells, so buffered writes must be stored first. */
    if (rc == 0 && fields & FS_SET_SIZE && wanted->size < inode->attr.size)
        rc = change_commit_writes(fs, inode);
    struct change c;
    if (rc == 0) rc = change_begin(fs, &c);
    if (rc < 0) return rc;

    if (fields & FS_SET_SIZE && wanted->size < inode->attr.size) change_allow_reserve(&c);
    struct fs_attr *attr = change_edit(&c, inode);
    set_fields(attr, fields, wanted, c.now);
    if (fields & FS_SET_MODE) rc = xattrs_follow_mode(&c, attr);
    if (rc == 0 && attr->size < inode->attr.size)
        rc = change_punch(&c, inode, (struct span){attr->size, UINT64_MAX});
    if (rc < 0) {
        change_abandon(&c);
        return rc;
    }
    return attr->size == inode->attr.size ? change_commit(&c) : change_commit_resized(&c, inode);
}

#define MIN_EMPTIED_BYTES VV_MIB

/* Truncating is deleting, which always works, unless it frees less than the chunk that it stores
 * anew. But a program that opens a file to save it is better refused before it has emptied it.
 * vim does that with ftruncate, as truncate(1) does, so only the size can tell the two apart. */
static bool passes_full_history(const struct inode *inode, unsigned fields, uint64_t size) {
    if (!(fields & FS_SET_SIZE) || size >= inode->attr.size) return false;
    if (size > 0) return inode->attr.size - size >= FS_CHUNK_BYTES;
    if (fields & FS_SET_BY_NAME) return inode->writers == 0;
    return inode->attr.size >= MIN_EMPTIED_BYTES;
}

int fs_setattr(struct fs *fs, uint64_t id, unsigned fields, const struct fs_attr *wanted,
               struct fs_attr *out) {
    const bool resizes = fields & FS_SET_SIZE;
    const int admission = quotas_admit(fs, id, resizes ? GROWS_CONTENT : GROWS_METADATA);
    struct inode *inode;
    int rc = inode_lock(fs, id, &inode);
    if (rc < 0) return rc;
    rc = admission < 0 && !passes_full_history(inode, fields, wanted->size)
             ? admission
             : setattr_locked(fs, inode, fields, wanted);
    if (rc == 0 && resizes && wanted->size == 0)
        inode->is_being_saved = admission == 0 && inode->opens > 0;
    if (rc == 0 && fields & (FS_SET_MTIME | FS_SET_SIZE))
        inode->has_chosen_mtime =
            inode->may_be_mapped && fields & FS_SET_MTIME && wanted->mtime.tv_nsec != UTIME_NOW;
    if (rc == 0) *out = inode_shown_attr(inode);
    inode_unlock(fs, inode);
    return rc;
}
