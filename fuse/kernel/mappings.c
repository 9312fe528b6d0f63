#include "fuse/kernel/mappings.h"

#include <stdatomic.h>

#include "base/thread.h"
#include "fuse/kernel/mount_context.h"

enum {
    MAX_EVICTIONS_AT_ONCE = 16, /* A request adds at most one range, so this catches up. */
};

/* A file that is all hole counts a page from now on, or tar would take mapped data for zeros. The
 * kernel may have cached that it has none. */
void mappings_note_read(fuse_req_t req, uint64_t id) {
    if (is_live(req, id) && fs_note_cached(fs_of(req), id))
        (void)tree_invalidate(tree_of(req), id, TREE_NO_PAGES, 0);
}

static bool drop_pages(void *tree, uint64_t id, uint64_t offset, uint64_t len) {
    return tree_invalidate(tree, id, (int64_t)offset, (int64_t)len);
}

/* One thread at a time, because dropping a page may wait for a request that another must serve. */
void mappings_evict(struct tree *tree, uint64_t id) {
    struct mount_context *const mnt = tree->mnt;
    if (!fs_needs_eviction(tree->fs, id) || atomic_exchange(&mnt->is_evicting, true)) return;
    for (int i = 0; i < MAX_EVICTIONS_AT_ONCE; i++)
        if (!fs_evict_uncached(tree->fs, id, drop_pages, tree)) break;
    mnt->is_evicting = false;
}

void mappings_drop_refused(struct tree *tree, uint64_t id, uint64_t offset, uint64_t len) {
    struct mount_context *const mnt = tree->mnt;
    mnt->drops_under_way++;
    if (!mnt->has_stopped_dropping) (void)drop_pages(tree, id, offset, len);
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

void mappings_invalidate(const struct tree *tree, uint64_t id) {
    struct fs_attr attr;
    const bool keeps_pages = fs_getattr(tree->fs, fs_live(id), &attr) == 0
                                 ? S_ISREG(attr.mode)
                                 : fs_may_be_mapped(tree->fs, id);
    (void)tree_invalidate(tree, id, keeps_pages ? TREE_NO_PAGES : 0, 0);
}
