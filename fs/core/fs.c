/* Opening and closing the filesystem. */
#include "fs/core/fs.h"

#include <stdlib.h>

#include "fs/core/actors_state.h"
#include "fs/core/fs_state.h"
#include "fs/core/orphans.h"
#include "fs/core/quota_state.h"
#include "table/fsck.h"
#include "table/system_tables.h"

int fs_format(struct varve *db, vv_error *err) {
    struct rows rows;
    return rows_open(db, &rows, err) < 0 ? vv_wrap(err, "make the filesystem") : 0;
}

struct fs *fs_tree_new(struct fs *main_tree) {
    struct fs *const tree = calloc(1, sizeof *tree);
    if (tree) tree->quotas = quotas_new();
    if (!tree || !tree->quotas) {
        free(tree);
        return NULL;
    }
    pthread_mutex_init(&tree->faults.mu, NULL);
    pthread_mutex_init(&tree->blocked.mu, NULL);
    pthread_cond_init(&tree->blocked.unblocked, NULL);
    pthread_mutex_init(&tree->undo_mu, NULL);
    pthread_mutex_init(&tree->move_mu, NULL);
    tree->commit_lock = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    tree->refs = 1;
    if (!main_tree) return tree;
    tree->shared = main_tree->shared;
    tree->inodes = main_tree->inodes;
    tree->actors = main_tree->actors;
    tree->is_follower = main_tree->is_follower;
    quotas_set_meter(tree, main_tree->quotas->meter);
    return tree;
}

void fs_tree_free(struct fs *tree) {
    quotas_free(tree->quotas);
    pthread_mutex_destroy(&tree->faults.mu);
    pthread_cond_destroy(&tree->blocked.unblocked);
    pthread_mutex_destroy(&tree->blocked.mu);
    pthread_mutex_destroy(&tree->undo_mu);
    pthread_mutex_destroy(&tree->move_mu);
    pthread_rwlock_destroy(&tree->commit_lock);
    free(tree);
}

static struct fs *fs_new(struct varve *db) {
    struct fs_shared *const shared = calloc(1, sizeof *shared);
    struct fs *const fs = shared ? fs_tree_new(NULL) : NULL;
    if (!fs) {
        free(shared);
        return NULL;
    }
    shared->main_tree = fs;
    dirty_list_init(&shared->dirty);
    read_ahead_init(&shared->read_ahead);
    pthread_mutex_init(&shared->ids.mu, NULL);
    pthread_mutex_init(&shared->branching_mu, NULL);
    pthread_mutex_init(&shared->opening_mu, NULL);
    pthread_mutex_init(&shared->branches_mu, NULL);
    fs->shared = shared;
    fs->is_follower = system_tables_are_remote(db);
    fs->inodes = inode_cache_new();
    fs->actors = actors_new(db);
    return fs;
}

static void fs_free(struct fs *fs) {
    struct fs_shared *const shared = fs->shared;
    read_ahead_destroy(&shared->read_ahead);
    inode_cache_free(fs->inodes);
    actors_free(fs->actors);
    for (size_t i = 0; i < shared->branches.len; i++) fs_tree_free(shared->branches.at[i]);
    VEC_FREE(&shared->branches);
    dirty_list_destroy(&shared->dirty);
    pthread_mutex_destroy(&shared->ids.mu);
    pthread_mutex_destroy(&shared->branching_mu);
    pthread_mutex_destroy(&shared->opening_mu);
    pthread_mutex_destroy(&shared->branches_mu);
    free(shared);
    fs_tree_free(fs);
}

static bool may_write(const struct fs *fs) {
    return !fs->is_follower && !system_is_read_only(fs->rows.db);
}

void fs_tree_collect_orphans(struct fs *tree) {
    if (may_write(tree)) orphans_collect_all(tree);
}

static void collect_orphans(void *context, struct fs *tree) {
    (void)context;
    fs_tree_collect_orphans(tree);
}

void fs_collect_orphans(struct fs *fs) {
    fs_branch_visit_open(fs, collect_orphans, NULL);
}

int fs_open(struct varve *db, struct fs **out, vv_error *err) {
    /* Until a repair has ended, a file that lost cells may read as older bytes. */
    if (fsck_require_finished(db, err) < 0) return vv_error_code(err);
    struct fs *const fs = fs_new(db);
    if (!fs) return vv_fail_memory(err);
    const int rc = fs->inodes && fs->actors ? rows_open(db, &fs->rows, err) : vv_fail_memory(err);
    if (rc < 0 || committer_start(fs, err) < 0) {
        fs_free(fs);
        return vv_wrap(err, "open the filesystem");
    }
    fs_collect_orphans(fs);
    if (may_write(fs)) fs_branches_collect(fs);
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
    *out = (struct statvfs){.f_bsize = FS_PAGE_BYTES,
                            .f_frsize = FS_PAGE_BYTES,
                            .f_blocks = status.disk_bytes / FS_PAGE_BYTES,
                            .f_bfree = (status.disk_bytes - status.disk_used_bytes) / FS_PAGE_BYTES,
                            .f_bavail = status.disk_free_bytes / FS_PAGE_BYTES,
                            .f_namemax = FS_MAX_NAME};
    return 0;
}
