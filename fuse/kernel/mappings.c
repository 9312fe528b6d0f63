#include "fuse/kernel/mappings.h"

#include <stdatomic.h>

#include "base/thread.h"
#include "fuse/kernel/mount_context.h"

enum {
    /* As the offset of an invalidation: attributes only. Dropping a dirty page would wait for its
     * write. */
    NO_PAGES = -1,
    MAX_EVICTIONS_AT_ONCE = 16, /* A request adds at most one range, so this catches up. */
};

/* A file that is all hole counts a page from now on, or tar would take mapped data for zeros. The
 * kernel may have cached that it has none. */
void mappings_note_read(fuse_req_t req, uint64_t id) {
    if (is_live(req, id) && fs_note_cached(fs_of(req), id))
        (void)fuse_lowlevel_notify_inval_inode(context_of(req)->session, id, NO_PAGES, 0);
}

static bool drop_pages(void *session, uint64_t id, uint64_t offset, uint64_t len) {
    return fuse_lowlevel_notify_inval_inode(session, id, (off_t)offset, (off_t)len) == 0;
}

/* One thread at a time, because dropping a page may wait for a request that another must serve. */
void mappings_evict(struct mount_context *mnt, uint64_t id) {
    if (!fs_needs_eviction(mnt->fs, id) || atomic_exchange(&mnt->is_evicting, true)) return;
    for (int i = 0; i < MAX_EVICTIONS_AT_ONCE; i++)
        if (!fs_evict_uncached(mnt->fs, id, drop_pages, mnt->session)) break;
    mnt->is_evicting = false;
}

void mappings_drop_refused(struct mount_context *mnt, uint64_t id, uint64_t offset, uint64_t len) {
    mnt->drops_under_way++;
    if (!mnt->has_stopped_dropping) (void)drop_pages(mnt->session, id, offset, len);
    mnt->drops_under_way--;
}

void mappings_stop_evicting(struct mount_context *mnt) {
    mnt->has_stopped_dropping = true;
    while (mnt->drops_under_way > 0) thread_sleep_ms(1);
    while (atomic_exchange(&mnt->is_evicting, true)) thread_sleep_ms(1);
}

int64_t mappings_seek(fuse_req_t req, uint64_t id, int64_t offset, enum fs_seek_goal goal) {
    struct fs_ref file;
    int rc = views_resolve(views_of(req), id, &file);
    if (rc < 0) return rc;
    if (!is_live(req, id) || !fs_holes_may_be_mapped(fs_of(req), id))
        return fs_seek(fs_of(req), file, (uint64_t)offset, goal);
    struct fs_attr attr;
    rc = fs_getattr(fs_of(req), file, &attr);
    if (rc < 0) return rc;
    if ((uint64_t)offset >= attr.size) return -ENXIO;
    return goal == FS_SEEK_DATA ? offset : (int64_t)attr.size;
}

void mappings_invalidate(const struct mount_context *mnt, uint64_t id) {
    struct fs_attr attr;
    const bool keeps_pages = fs_getattr(mnt->fs, fs_live(id), &attr) == 0
                                 ? S_ISREG(attr.mode)
                                 : fs_may_be_mapped(mnt->fs, id);
    (void)fuse_lowlevel_notify_inval_inode(mnt->session, id, keeps_pages ? NO_PAGES : 0, 0);
}
