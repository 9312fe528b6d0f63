/* Finding and making holes. */
#include "fs/core/change.h"
#include "fs/core/file.h"
#include "fs/core/fs_state.h"

static int64_t seek(struct fs *fs, struct fs_ref file, uint64_t size, bool is_all_data,
                    uint64_t offset, enum fs_seek_goal goal) {
    if (offset >= size) return -ENXIO;
    if (is_all_data) return (int64_t)(goal == FS_SEEK_DATA ? offset : size);
    uint64_t found;
    vv_error err;
    if (chunks_seek(&fs->rows, file, (struct span){offset, size}, goal, &found, &err) < 0)
        return fs_fault(fs, file, &err);
    return goal == FS_SEEK_DATA && found == size ? -ENXIO : (int64_t)found;
}

int64_t fs_seek(struct fs *fs, struct fs_ref file, uint64_t offset, enum fs_seek_goal goal) {
    if (file.as_of != VARVE_PRESENT) {
        struct fs_attr attr;
        const int rc = file_getattr(fs, file, &attr);
        return rc < 0 ? rc : seek(fs, file, attr.size, !file_has_holes(&attr), offset, goal);
    }
    struct inode *inode;
    const int rc = file_lock(fs, file.id, &inode);
    if (rc < 0) return rc;
    /* Calling a hole data is always safe, so a full disk does not stop a backup. */
    const bool is_all_data = !file_has_holes(&inode->attr) || change_commit_writes(fs, inode) < 0;
    const int64_t found = seek(fs, file, inode->attr.size, is_all_data, offset, goal);
    inode_unlock(fs, inode);
    return found;
}

static int check_room_for(struct fs *fs, struct inode *inode, uint64_t pages, uint64_t free_pages) {
    const int rc = quotas_check_pages(fs, inode, inode->attr.pages + pages);
    return rc == 0 && pages > free_pages ? -ENOSPC : rc;
}

/* Adds up the stored pages that the span touches. */
static int count_data(struct fs *fs, const struct fs_attr *file, struct span span,
                      uint64_t *pages) {
    const struct fs_ref ref = fs_live(file->id);
    vv_error err;
    span.to = VV_MIN(span.to, file->size);
    while (span.from < span.to) {
        if (chunks_seek(&fs->rows, ref, span, FS_SEEK_DATA, &span.from, &err) < 0)
            return fs_fault(fs, ref, &err);
        if (span.from == span.to) break;
        uint64_t hole;
        if (chunks_seek(&fs->rows, ref, span, FS_SEEK_HOLE, &hole, &err) < 0)
            return fs_fault(fs, ref, &err);
        *pages += pages_for(hole) - span.from / FS_PAGE_BYTES;
        span.from = hole;
    }
    return 0;
}

/* Finding the holes takes a scan. That is done only if neither the whole range would fit, nor all
 * the holes that the file would have. */
static int check_room(struct fs *fs, struct inode *inode, struct span span, uint64_t free_pages) {
    const uint64_t pages = pages_for(span.to) - span.from / FS_PAGE_BYTES;
    const uint64_t holes = pages_for(VV_MAX(span.to, inode->attr.size)) - inode->attr.pages;
    if (check_room_for(fs, inode, VV_MIN(pages, holes), free_pages) == 0) return 0;
    uint64_t filled = 0;
    int rc = change_commit_writes(fs, inode);
    if (rc == 0) rc = count_data(fs, &inode->attr, span, &filled);
    return rc < 0 ? rc : check_room_for(fs, inode, pages - filled, free_pages);
}

static int allocate_locked(struct fs *fs, struct inode *inode, struct span span, unsigned flags) {
    const bool punches = flags & FS_ALLOCATE_PUNCH;
    const bool grows = flags & FS_ALLOCATE_EXTEND && span.to > inode->attr.size;
    struct change c;
    int rc = punches ? change_commit_writes(fs, inode) : 0;
    if (rc >= 0) rc = change_begin(fs, &c);
    if (rc < 0) return rc;

    struct fs_attr *const attr = change_edit(&c, inode);
    attr->mtime = c.now;
    if (grows) attr->size = span.to;
    if (!punches) return grows ? change_commit_resized(&c, inode) : change_commit(&c);
    if (!grows) change_allow_reserve(&c);
    rc = change_punch(&c, inode, span);
    if (rc == 0) return change_commit_written(&c, inode);
    change_abandon(&c);
    return rc;
}

int fs_allocate(struct fs *fs, uint64_t id, uint64_t offset, uint64_t len, unsigned flags) {
    if (len == 0) return -EINVAL;
    if (!file_can_hold(offset, len)) return -EFBIG;
    const int admission = quotas_admit(fs, id, GROWS_CONTENT);
    struct statvfs space = {0};
    struct inode *inode;
    int rc = flags & FS_ALLOCATE_CHECK ? fs_statfs(fs, &space) : 0;
    if (rc >= 0) rc = file_lock(fs, id, &inode);
    if (rc < 0) return rc;
    /* Ceph does not always tell its space. */
    const uint64_t free_pages = space.f_blocks > 0 ? space.f_bavail : UINT64_MAX;
    const struct span span = {offset, offset + len};
    /* A hole is no deletion here: punching small ones stores the chunk around each anew. */
    if (flags & FS_ALLOCATE_PUNCH || !file_continues_save(inode, offset)) rc = admission;
    if (rc == 0 && flags & FS_ALLOCATE_CHECK) rc = check_room(fs, inode, span, free_pages);
    if (rc == 0) rc = allocate_locked(fs, inode, span, flags);
    inode_unlock(fs, inode);
    return rc;
}
