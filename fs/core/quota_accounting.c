/* Finds the quotas over an inode, and keeps their counters up to date with each write and commit.
 */
#include "fs/core/change.h"
#include "fs/core/fs_state.h"
#include "fs/core/quota_state.h"
#include "fs/core/write_buffer.h"

enum {
    CELLS_PER_EDIT = 4 /* The attributes, a saved version's mark, a name, a target or xattr. */
};

static int compare_with_quota(const void *dir, const void *quota) {
    return VV_ORDER(*(const uint64_t *)dir, (*(struct quota *const *)quota)->dir);
}

struct quota *quota_find_locked(const struct quotas *quotas, uint64_t dir) {
    if (quotas->all.len == 0) return NULL;
    struct quota *const *const found =
        bsearch(&dir, quotas->all.at, quotas->all.len, sizeof(struct quota *), compare_with_quota);
    return found ? *found : NULL;
}

static struct quota *in_force_locked(const struct quotas *quotas, uint64_t dir) {
    struct quota *const quota = quota_find_locked(quotas, dir);
    return quota && quota->live_limit > 0 ? quota : NULL;
}

/* Climbs from a directory to the first quota at or above it. It reads the store, because locking
 * cached inodes would break the lock order. Returns false in a staged copy, which leads nowhere
 * yet, and where damage hides the way. */
static bool climb_locked(struct fs *fs, uint64_t dir, struct quota **out) {
    for (int depth = 0; depth < ROWS_MAX_CLIMB; depth++) {
        *out = in_force_locked(fs->quotas, dir);
        if (*out || dir == FS_ROOT_ID) return true;
        struct fs_attr attr;
        vv_error ignored;
        if (rows_get_attr(&fs->rows, fs_live(dir), &attr, &ignored) <= 0 || attr.parent == dir)
            break;
        dir = attr.parent;
    }
    return false;
}

static bool look_up_locked(struct fs *fs, const struct fs_attr *attr, struct quota **out) {
    *out = NULL;
    if (attr->id == FS_ROOT_ID) return true;
    uint64_t dir = attr->parent;
    char name[FS_MAX_NAME + 1];
    vv_error ignored;
    return (S_ISDIR(attr->mode) ||
            rows_get_link(&fs->rows, fs_live(attr->id), &dir, name, &ignored) > 0) &&
           climb_locked(fs, dir, out);
}

/* An orphan stays with the quota that it had, or an open file that is deleted could fill the disk.
 */
struct quota *quota_over_locked(struct fs *fs, struct inode *inode) {
    struct inode_quota *const known = &inode->quota;
    if (known->generation == fs->quotas->generation) return known->innermost;
    known->buffered_bytes = 0;
    if (inode->attr.nlink == 0 || look_up_locked(fs, &inode->attr, &known->innermost))
        known->generation = fs->quotas->generation;
    return known->innermost;
}

struct quota *quota_within_locked(struct fs *fs, struct inode *inode) {
    struct quota *const own =
        S_ISDIR(inode->attr.mode) ? in_force_locked(fs->quotas, inode->id) : NULL;
    return own ? own : quota_over_locked(fs, inode);
}

void quotas_rearrange_locked(struct fs *fs) {
    struct quotas *const quotas = fs->quotas;
    quotas->generation++;
    for (size_t i = 0; i < quotas->all.len; i++) {
        struct quota *const quota = quotas->all.at[i];
        struct quota *outer = NULL;
        struct fs_attr dir;
        vv_error ignored;
        if (rows_get_attr(&fs->rows, fs_live(quota->dir), &dir, &ignored) > 0)
            (void)look_up_locked(fs, &dir, &outer);
        quota->outer = outer;
        quota->buffered_bytes = 0;
    }
    /* Only a damaged tree has a loop, and no walk of the quotas may go round it for ever. */
    for (size_t i = 0; i < quotas->all.len; i++) {
        size_t depth = 0;
        for (struct quota *q = quotas->all.at[i]; q; q = q->outer)
            if (++depth > quotas->all.len) q->outer = NULL;
    }
}

/* ---- Charges ---- */

static uint64_t stored_pages(const struct inode *inode) {
    struct fs_attr stored = inode->attr;
    if (inode->write_buffer) write_buffer_leave_out(inode->write_buffer, &stored);
    return stored.pages;
}

static int64_t charge_of(const struct inode *inode, uint64_t pages) {
    return inode->attr.nlink > 0 ? (int64_t)quota_charge(pages) : 0;
}

static void charge_buffer_locked(struct inode *inode, int64_t bytes) {
    for (struct quota *q = inode->quota.innermost; q; q = q->outer)
        q->buffered_bytes += bytes - inode->quota.buffered_bytes;
    inode->quota.buffered_bytes = bytes;
}

/* No count of the tree finds a tmpfile, so all of it is charged as if it were buffered. */
static int64_t buffered_charge(const struct inode *inode) {
    if (inode->tmpfile_dir) return (int64_t)quota_charge(inode->attr.pages);
    return charge_of(inode, inode->attr.pages) - charge_of(inode, stored_pages(inode));
}

void quotas_note_write(struct fs *fs, struct inode *file) {
    if (!fs->quotas->has_any) return;
    pthread_rwlock_rdlock(&fs->quotas->lock);
    if (quota_over_locked(fs, file)) charge_buffer_locked(file, buffered_charge(file));
    pthread_rwlock_unlock(&fs->quotas->lock);
}

/* ---- Commits ---- */

/* All that the edit stores and does not add to the file's live pages replaces something. */
static uint64_t content_into_history(const struct edit *edit) {
    const struct inode *const inode = edit->inode;
    const uint64_t before = stored_pages(inode);
    uint64_t pages = 0;
    if (inode->write_buffer && !edit->keeps_buffer) {
        const uint64_t staged = write_buffer_staged_pages(inode->write_buffer);
        const uint64_t added = inode_is_live(inode) ? inode->attr.pages - before : 0;
        pages = staged - VV_MIN(staged, added);
    }
    if (inode->attr.nlink > 0 && edit->attr.nlink == 0) pages += before;
    return pages * FS_PAGE_BYTES + edit->replaced_bytes;
}

void quotas_begin_commit(struct change *c) {
    pthread_rwlock_rdlock(&c->fs->quotas->lock);
    if (!c->fs->quotas->has_any) return;
    for (struct edit *edit = c->edits; edit < c->edits + c->edit_count; edit++) {
        edit->before.quota = quota_over_locked(c->fs, edit->inode);
        edit->before.nlink = edit->inode->attr.nlink;
        edit->before.charge = charge_of(edit->inode, stored_pages(edit->inode));
        edit->history_bytes = content_into_history(edit);
    }
}

static void follow_names_locked(struct fs *fs, const struct edit *edit) {
    struct inode *const inode = edit->inode;
    const bool is_dir = S_ISDIR(inode->attr.mode);
    if (edit->new_dir && (is_dir || inode->attr.nlink <= 1)) {
        inode->quota.innermost = quota_within_locked(fs, edit->new_dir);
        inode->quota.generation = fs->quotas->generation;
    } else if (edit->new_dir || (!is_dir && inode->attr.nlink != edit->before.nlink)) {
        inode->quota.generation = 0;
    }
}

/* A page may be stored twice: in its chunk's base cell, and in a page cell over that. */
static void add_growth_locked(struct quota *innermost, const struct edit *edit) {
    const uint64_t content_bytes = 2 * edit->history_bytes;
    const uint64_t metadata_bytes =
        (CELLS_PER_EDIT + edit->extra_cells + pages_for(content_bytes)) * QUOTA_CELL_BYTES;
    for (struct quota *q = innermost; q; q = q->outer) {
        q->growth[GROWS_CONTENT].at_most += content_bytes + metadata_bytes;
        q->growth[GROWS_METADATA].at_most += metadata_bytes;
    }
}

void quotas_drop_tmpfile(struct fs *fs, struct inode *file) {
    if (!fs->quotas->has_any) return;
    pthread_rwlock_rdlock(&fs->quotas->lock);
    struct quota *const quota = quota_over_locked(fs, file);
    charge_buffer_locked(file, 0);
    add_growth_locked(quota, &(struct edit){.history_bytes = file->attr.pages * FS_PAGE_BYTES});
    pthread_rwlock_unlock(&fs->quotas->lock);
}

static void account_locked(struct fs *fs, const struct edit *edit) {
    struct inode *const inode = edit->inode;
    charge_buffer_locked(inode, 0);
    follow_names_locked(fs, edit);
    struct quota *const after = quota_over_locked(fs, inode);
    const int64_t charge = charge_of(inode, stored_pages(inode));
    /* Adding first keeps another thread from seeing room that is not there. */
    for (struct quota *q = after; q; q = q->outer) q->committed_bytes += charge;
    for (struct quota *q = edit->before.quota; q; q = q->outer)
        q->committed_bytes -= edit->before.charge;
    charge_buffer_locked(inode, buffered_charge(inode));
    add_growth_locked(quota_within_locked(fs, inode), edit);
}

/* Only a restore or an undo takes a directory into or out of a quota. What is below it has not been
 * accounted for, and may hold other quotas. */
static void recount_after_move(struct fs *fs, struct quota *from, struct quota *to) {
    pthread_rwlock_wrlock(&fs->quotas->lock);
    for (struct quota *q = from; q; q = q->outer) q->count_state = COUNT_NEEDED;
    for (struct quota *q = to; q; q = q->outer) q->count_state = COUNT_NEEDED;
    quotas_rearrange_locked(fs);
    pthread_rwlock_unlock(&fs->quotas->lock);
}

void quotas_end_commit(struct change *c, bool has_committed) {
    const struct edit *moved = NULL;
    const size_t count = has_committed && c->fs->quotas->has_any ? c->edit_count : 0;
    for (const struct edit *edit = c->edits; edit < c->edits + count; edit++) {
        account_locked(c->fs, edit);
        if (S_ISDIR(edit->attr.mode) && edit->before.nlink > 0 &&
            edit->inode->quota.innermost != edit->before.quota)
            moved = edit;
    }
    pthread_rwlock_unlock(&c->fs->quotas->lock);
    if (moved) recount_after_move(c->fs, moved->before.quota, moved->inode->quota.innermost);
}
