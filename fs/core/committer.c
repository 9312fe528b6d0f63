#include "fs/core/committer.h"

#include "base/thread.h"
#include "base/vec.h"
#include "fs/core/change.h"
#include "fs/core/fs_state.h"
#include "table/system_tables.h"

/* A write must be committed within a second. That allows for the wait for the alarm, for this much
 * work to pile up, and for a margin. */
#define MAX_BACKLOG_NS (200 * VV_NS_PER_MS)
#define OVERDUE_NS (DIRTY_ALARM_NS + MAX_BACKLOG_NS)
#define MAX_BUFFERED_BYTES (64 * VV_MIB)

enum {
    MIN_BACKLOG_PAGES = 2 * CHUNK_PAGES,
    /* Writes that have been accepted must fit in half of a full disk's reserve, which is an eighth
     * of the disk. So the buffers get at most this fraction of it. */
    DISK_SHARE_IN = 32,
};

/* After a failure it sets the alarm itself, to try again. */
static void *run(void *argument) {
    struct fs *const fs = argument;
    for (int rc = 0; dirty_list_await_alarm(&fs->shared->dirty, rc < 0);)
        rc = committer_commit_all(fs);
    return NULL;
}

int committer_start(struct fs *fs, vv_error *err) {
    struct varve_status status;
    if (system_outline(fs->rows.db, &status, err) < 0) return vv_error_code(err);
    const uint64_t share = status.disk_bytes ? status.disk_bytes / DISK_SHARE_IN : UINT64_MAX;
    fs->shared->committer.max_bytes = VV_MIN(VV_MAX(share, FS_CHUNK_BYTES), MAX_BUFFERED_BYTES);
    const int rc = thread_start(&fs->shared->committer.thread, "varve-commit", run, fs, err);
    fs->shared->committer.is_running = rc == 0;
    return rc;
}

void committer_stop(struct fs *fs) {
    if (!fs->shared->committer.is_running) return;
    dirty_list_cancel_alarm(&fs->shared->dirty);
    pthread_join(fs->shared->committer.thread, NULL);
    fs->shared->committer.is_running = false;
}

static int commit_one(struct listed_inode file, size_t max_pages) {
    struct inode *inode = inode_lock_if_cached(file.tree, file.id);
    if (!inode) return 0;
    const bool is_chosen =
        inode->write_buffer && write_buffer_dirty_pages(inode->write_buffer) <= max_pages;
    const int rc = is_chosen ? change_commit_writes(file.tree, inode) : 0;
    inode_unlock(file.tree, inode);
    return rc == -ESTALE && file.tree->state != TREE_EXISTS ? 0 : rc;
}

static int commit_listed(struct dirty_list *dirty, const struct fs *tree) {
    inode_list files = {0};
    int rc = dirty_list_get(dirty, tree, &files) ? 0 : -ENOMEM;

    /* Small files first, so that they do not wait for large ones, which they hardly delay. */
    for (size_t i = 0; i < files.len; i++) (void)commit_one(files.at[i], CHUNK_PAGES);
    for (size_t i = 0; i < files.len; i++) {
        const int result = commit_one(files.at[i], SIZE_MAX);
        if (rc == 0) rc = result;
    }
    inode_list_free(&files);
    return rc;
}

int committer_commit_all(struct fs *fs) {
    return commit_listed(&fs->shared->dirty, NULL);
}

int committer_commit_tree(struct fs *fs) {
    return commit_listed(&fs->shared->dirty, fs);
}

static bool is_full(const struct fs *fs) {
    return fs->shared->dirty.totals.bytes >= fs->shared->committer.max_bytes ||
           thread_now_ns() - OVERDUE_NS >= fs->shared->dirty.oldest_ns;
}

int committer_make_room(struct fs *fs) {
    if (!is_full(fs)) return 0;
    const int rc = committer_commit_all(fs);
    return is_full(fs) ? rc : 0;
}

void committer_throttle(struct fs *fs) {
    const int64_t pages = (int64_t)fs->shared->dirty.totals.dirty_pages;
    if (pages >= MIN_BACKLOG_PAGES && pages * fs->shared->dirty.ns_per_page >= MAX_BACKLOG_NS)
        (void)committer_commit_all(fs);
}
