#include "fs/core/orphans.h"

#include "base/log.h"
#include "fs/core/change.h"
#include "fs/core/fs_state.h"
#include "fs/core/tree_walk.h"
#include "table/system_tables.h"

static int delete_rows(struct fs *fs, uint64_t id, uint64_t tmpfile_dir, vv_error *err) {
    const struct rows *const rows = &fs->rows;
    struct varve_batch *batch = NULL;
    if (system_tables_batch_new(rows->db, &batch, err) < 0) return vv_error_code(err);
    rows_delete_orphan(rows, batch, id);
    if (tmpfile_dir) rows_unindex_tmpfile(rows, batch, id, tmpfile_dir);
    if (!fs_keeps_history(id)) pthread_rwlock_rdlock(&fs->commit_lock);
    const int rc = varve_batch_commit(batch, NULL, err);
    if (!fs_keeps_history(id)) pthread_rwlock_unlock(&fs->commit_lock);
    varve_batch_free(batch);
    return rc;
}

static void unload(struct fs *fs, struct inode *inode) {
    dirty_list_remove(fs, inode);
    if (inode->tmpfile_dir) quotas_drop_tmpfile(fs, inode);
    inode->unsaved = UNSAVED_NOTHING;
    inode->is_loaded = false;
    if (inode->is_orphan) inode_unref(fs, inode);
    inode->is_orphan = false;
    inode->tmpfile_dir = 0;
}

bool orphan_collect_if_unused(struct fs *fs, struct inode *inode) {
    if (!inode->is_orphan || !inode->is_forgotten || inode->opens > 0) return false;
    vv_error err;
    if (delete_rows(fs, inode->id, inode->tmpfile_dir, &err) < 0)
        (void)fs_fault(fs, fs_live(inode->id), &err);
    unload(fs, inode);
    return true;
}

int orphan_delete(struct fs *fs, struct inode *inode, vv_error *err) {
    if (delete_rows(fs, inode->id, inode->tmpfile_dir, err) < 0) return vv_error_code(err);
    unload(fs, inode);
    return 0;
}

/* ---- Staged copies ---- */

/* The inode may have names outside the staged copy, so it loses this one in the usual way. */
static int drop_name(struct fs *fs, struct fs_name name, uint64_t id) {
    struct inode *inode;
    int rc = inode_lock(fs, id, &inode);
    if (rc < 0) return rc;
    struct change c;
    rc = change_begin(fs, &c);
    if (rc == 0) {
        rows_delete_name(&fs->rows, c.batch, name, id);
        change_drop_link(&c, inode);
        rc = change_commit(&c);
    }
    inode_unlock(fs, inode);
    fs_forget(fs, id);
    return rc;
}

static int drop_entry(void *fs, const struct tree_position *at, vv_error *err) {
    const int rc = drop_name(fs, (struct fs_name){at->dir, at->entry->name}, at->entry->id);
    return rc < 0 ? fault_describe(rc, "delete an unfinished restore", err) : 0;
}

/* From the bottom up, so that what a crash leaves can still be found from the top. */
static int drop_unless_directory(void *fs, const struct tree_position *at, vv_error *err) {
    return S_ISDIR(at->entry->type) ? 1 : drop_entry(fs, at, err);
}

int orphan_delete_tree(struct fs *fs, uint64_t id, vv_error *err) {
    static const struct tree_visitor dropping = {drop_unless_directory, drop_entry, 0};
    if (tree_walk(&fs->rows, fs_live(id), NULL, &dropping, fs, err) < 0) return vv_error_code(err);
    struct inode *const inode = inode_lock_if_cached(fs, id);
    if (!inode) return delete_rows(fs, id, 0, err);
    const int rc = orphan_delete(fs, inode, err);
    inode_unlock(fs, inode);
    return rc;
}

static int collect(void *context, uint64_t id, vv_error *err) {
    return orphan_delete_tree(context, id, err);
}

/* No tmpfile is open yet, so these are what a crash or the fork of a branch has left. */
static int empty_tmpfile_index(const struct rows *rows, vv_error *err) {
    struct rows_key from;
    struct rows_key to;
    const struct varve_query query = rows_tmpfiles_query(&from, &to, 0);
    struct varve_scan *scan = NULL;
    struct varve_batch *batch = NULL;
    struct varve_cell cell;
    int rc = varve_scan_open(rows->table, &query, &scan, err);
    while (rc >= 0 && (rc = varve_scan_next(scan, &cell, err)) > 0) {
        if (!batch) rc = system_tables_batch_new(rows->db, &batch, err);
        if (rc >= 0) varve_delete_column(batch, rows->table, &cell.column);
    }
    varve_scan_close(scan);
    if (rc == 0 && batch) rc = varve_batch_commit(batch, NULL, err);
    varve_batch_free(batch);
    return rc;
}

void orphans_collect_all(struct fs *fs) {
    vv_error err;
    if (rows_list_orphans(&fs->rows, collect, fs, &err) < 0 ||
        empty_tmpfile_index(&fs->rows, &err) < 0)
        vv_log(VV_LOG_WARNING, "deleted files keep their space until the next mount: %s", err.msg);
}

void fs_forget(struct fs *fs, uint64_t id) {
    struct inode *inode = inode_lock_if_cached(fs, id); /* Every orphan is cached. */
    if (!inode) return;
    inode->is_forgotten = inode->is_orphan;
    orphan_collect_if_unused(fs, inode);
    inode_unlock(fs, inode);
}
