/* Opening and closing the filesystem. */
#include "fs/core/fs.h"

#include <stdlib.h>

#include "fs/core/actors_state.h"
#include "fs/core/fs_state.h"
#include "fs/core/orphans.h"
#include "table/fsck.h"
#include "table/system_tables.h"

int fs_format(struct varve *db, vv_error *err) {
    struct rows rows;
    return rows_open(db, &rows, err) < 0 ? vv_wrap(err, "make the filesystem") : 0;
}

static void fs_free(struct fs *fs) {
    read_ahead_destroy(&fs->read_ahead);
    inode_cache_free(fs->inodes);
    actors_free(fs->actors);
    quotas_free(fs->quotas);
    dirty_list_destroy(&fs->dirty);
    pthread_mutex_destroy(&fs->ids.mu);
    pthread_mutex_destroy(&fs->faults.mu);
    pthread_cond_destroy(&fs->blocked.unblocked);
    pthread_mutex_destroy(&fs->blocked.mu);
    pthread_mutex_destroy(&fs->undo_mu);
    pthread_mutex_destroy(&fs->move_mu);
    free(fs);
}

void fs_collect_orphans(struct fs *fs) {
    if (!fs->is_follower && !system_is_read_only(fs->rows.db)) orphans_collect_all(fs);
}

int fs_open(struct varve *db, struct fs **out, vv_error *err) {
    /* Until a repair has ended, a file that lost cells may read as older bytes. */
    if (fsck_require_finished(db, err) < 0) return vv_error_code(err);
    struct fs *fs = calloc(1, sizeof *fs);
    if (!fs) return vv_fail_memory(err);
    dirty_list_init(&fs->dirty);
    read_ahead_init(&fs->read_ahead, &fs->rows);
    pthread_mutex_init(&fs->ids.mu, NULL);
    pthread_mutex_init(&fs->faults.mu, NULL);
    pthread_mutex_init(&fs->blocked.mu, NULL);
    pthread_cond_init(&fs->blocked.unblocked, NULL);
    pthread_mutex_init(&fs->undo_mu, NULL);
    pthread_mutex_init(&fs->move_mu, NULL);
    fs->is_follower = system_tables_are_remote(db);
    fs->inodes = inode_cache_new();
    fs->actors = actors_new(db);
    fs->quotas = quotas_new();

    const int rc = fs->inodes && fs->actors && fs->quotas ? rows_open(db, &fs->rows, err)
                                                          : vv_fail_memory(err);
    if (rc < 0 || committer_start(fs, err) < 0) {
        fs_free(fs);
        return vv_wrap(err, "open the filesystem");
    }
    fs_collect_orphans(fs);
    /* A follower hears of no commit, so its counts would go stale. */
    if (!fs->is_follower) quotas_load(fs);
    *out = fs;
    return 0;
}

int fs_commit(struct fs *fs, vv_error *err) {
    const int rc = committer_commit_all(fs);
    return rc < 0 ? fault_describe(rc, "commit the writes to open files", err) : 0;
}

static void release_wholly(struct fs *fs, uint64_t id) {
    struct inode *const inode = inode_lock_if_cached(fs, id);
    if (!inode) return;
    uint32_t opens = inode->opens;
    inode_unlock(fs, inode);
    while (opens-- > 0) fs_release(fs, id);
    fs_forget(fs, id);
}

int fs_release_all(struct fs *fs, vv_error *err) {
    inode_ids ids = {0};
    const bool has_all = inode_list_referenced(fs, &ids);
    for (size_t i = 0; i < ids.len; i++) release_wholly(fs, ids.at[i]);
    VEC_FREE(&ids);
    const int rc = fs_commit(fs, err);
    return rc < 0 || has_all ? rc : vv_fail_memory(err);
}

int fs_close(struct fs *fs, vv_error *err) {
    if (!fs) return 0;
    committer_stop(fs);
    const int rc = fs_commit(fs, err);
    fs_collect_orphans(fs);
    fs_free(fs);
    return rc;
}

const struct rows *fs_rows(const struct fs *fs) {
    return &fs->rows;
}

bool fs_is_follower(const struct fs *fs) {
    return fs->is_follower;
}

int fs_statfs(struct fs *fs, struct statvfs *out) {
    struct varve_status status;
    vv_error err;
    if (system_outline(fs->rows.db, &status, &err) < 0)
        return fs_fault(fs, fs_live(FS_ROOT_ID), &err);
    /* No count of inodes, which says that there is no fixed supply of them. */
    *out = (struct statvfs){.f_bsize = FS_PAGE_BYTES,
                            .f_frsize = FS_PAGE_BYTES,
                            .f_blocks = status.disk_bytes / FS_PAGE_BYTES,
                            .f_bfree = (status.disk_bytes - status.disk_used_bytes) / FS_PAGE_BYTES,
                            .f_bavail = status.disk_free_bytes / FS_PAGE_BYTES,
                            .f_namemax = FS_MAX_NAME};
    return 0;
}
