#include "fs/core/change.h"

#include <time.h>

#include "base/thread.h"
#include "fs/core/actors.h"
#include "fs/core/fs_state.h"
#include "fs/core/write_buffer.h"
#include "table/system_tables.h"

int change_begin(struct fs *fs, struct change *c) {
    c->fs = fs;
    c->edit_count = 0;
    clock_gettime(CLOCK_REALTIME, &c->now);
    vv_error err;
    return system_tables_batch_new(fs->rows.db, &c->batch, &err) < 0
               ? fs_fault(fs, fs_live(FS_ROOT_ID), &err)
               : 0;
}

void change_abandon(struct change *c) {
    varve_batch_free(c->batch);
    c->batch = NULL;
}

static struct edit *edit_of(struct change *c, struct inode *inode) {
    for (size_t i = 0; i < c->edit_count; i++)
        if (c->edits[i].inode == inode) return &c->edits[i];
    VV_ASSERT(c->edit_count < VV_COUNT(c->edits));
    c->edits[c->edit_count] =
        (struct edit){.inode = inode, .attr = inode->attr, .actor = inode->buffer_actor};
    return &c->edits[c->edit_count++];
}

struct fs_attr *change_edit(struct change *c, struct inode *inode) {
    struct edit *const edit = edit_of(c, inode);
    if (!edit->changes_inode) {
        edit->actor = actors_record(c->fs, inode->id);
        /* If this fails, so will a change that takes the writes along. */
        if (inode->buffer_actor != edit->actor) (void)change_commit_writes(c->fs, inode);
    }
    edit->changes_inode = true;
    edit->attr.ctime = c->now;
    return &edit->attr;
}

struct fs_attr *change_edit_entries(struct change *c, struct inode *dir) {
    const size_t count = c->edit_count;
    struct edit *const edit = edit_of(c, dir);
    if (c->edit_count > count && fs_holds_history(&dir->attr))
        edit->actor = actors_record(c->fs, dir->id);
    edit->attr.mtime = edit->attr.ctime = c->now;
    return &edit->attr;
}

void change_allow_reserve(struct change *c) {
    varve_batch_allow_reserve(c->batch);
}

void change_add_to_history(struct change *c, struct inode *inode, uint64_t bytes) {
    edit_of(c, inode)->replaced_bytes += bytes;
}

void change_add_name(struct change *c, struct inode *dir, const char *name, struct inode *inode) {
    struct fs_attr *child = change_edit(c, inode);
    struct fs_attr *parent = change_edit_entries(c, dir);
    edit_of(c, inode)->new_dir = dir;
    edit_of(c, dir)->extra_cells += quota_cells_of_name(name);
    parent->size++;
    if (S_ISDIR(child->mode)) {
        parent->nlink++;
        child->parent = dir->id;
    }
    rows_put_name(&c->fs->rows, c->batch, (struct fs_name){dir->id, name}, child);
}

void change_remove_name(struct change *c, struct inode *dir, const char *name,
                        struct inode *inode) {
    const struct fs_attr *child = change_edit(c, inode);
    struct fs_attr *parent = change_edit_entries(c, dir);
    edit_of(c, dir)->extra_cells += quota_cells_of_name(name);
    parent->size--;
    if (S_ISDIR(child->mode)) parent->nlink--;
    rows_delete_name(&c->fs->rows, c->batch, (struct fs_name){dir->id, name}, inode->id);
}

void change_add_tmpfile(struct change *c, struct inode *dir, struct inode *inode) {
    change_edit(c, inode)->nlink = 0;
    edit_of(c, inode)->new_dir = dir;
    edit_of(c, inode)->is_new_tmpfile = true;
    rows_put_tmpfile(&c->fs->rows, c->batch, inode->id, dir->id);
}

void change_drop_link(struct change *c, struct inode *inode) {
    /* Buffered writes are committed first, so that history shows them while the file still has its
     * name. If there is no room for them they stay buffered, because deleting must work on a full
     * disk. */
    (void)change_commit_writes(c->fs, inode);
    edit_of(c, inode)->keeps_buffer = true;
    change_allow_reserve(c);

    struct fs_attr *attr = change_edit(c, inode);
    attr->nlink = S_ISDIR(attr->mode) ? 0 : attr->nlink - 1;
    if (S_ISLNK(attr->mode)) edit_of(c, inode)->extra_cells += quota_cells_of_target(attr->size);
    if (attr->nlink == 0) rows_put_orphan(&c->fs->rows, c->batch, inode->id);
}

/* A chunk in which a hole begins or ends is stored anew. */
static uint64_t cut_bytes(const struct fs_attr *file, uint64_t offset) {
    return offset % FS_CHUNK_BYTES != 0 && offset < file->size ? FS_CHUNK_BYTES : 0;
}

int change_punch(struct change *c, struct inode *inode, struct span span) {
    VV_ASSERT(!inode->write_buffer);
    if (span.from < inode->attr.size) inode->is_being_saved = false;
    struct fs_attr *const attr = change_edit(c, inode);
    const struct chunk_writer writer = {&c->fs->rows, c->batch, inode->id, attr->size, NULL};
    vv_error err;
    if (chunks_punch(&writer, &inode->attr, span, &attr->pages, &err) < 0)
        return fs_fault(c->fs, fs_live(inode->id), &err);
    change_add_to_history(c, inode,
                          (inode->attr.pages - attr->pages) * FS_PAGE_BYTES +
                              cut_bytes(&inode->attr, span.from) +
                              cut_bytes(&inode->attr, span.to));
    return 0;
}

/* Adds an inode's attributes and buffered writes to the batch. Returns how many pages that is. */
static size_t stage(struct change *c, const struct edit *edit) {
    struct inode *inode = edit->inode;
    struct fs_attr stored = edit->attr;
    stored.actor = edit->actor;
    if (inode->write_buffer && edit->keeps_buffer)
        write_buffer_leave_out(inode->write_buffer, &stored);
    else if (inode->write_buffer &&
             write_buffer_stage(inode->write_buffer, c->batch, inode->attr.size))
        inode->took_page_cells = true;
    if (S_ISDIR(stored.mode) && !edit->changes_inode)
        rows_put_entry_counts(&c->fs->rows, c->batch, &stored);
    else
        rows_put_attr(&c->fs->rows, c->batch, &stored);
    return inode->write_buffer && !edit->keeps_buffer
               ? write_buffer_dirty_pages(inode->write_buffer)
               : 0;
}

/* Brings an inode in memory up to date with a change that has been committed. */
static void apply(struct fs *fs, const struct edit *edit) {
    struct inode *inode = edit->inode;
    if (edit->is_new_tmpfile || (inode->attr.nlink > 0 && edit->attr.nlink == 0)) {
        inode->is_orphan = true;
        inode->tmpfile_dir = edit->is_new_tmpfile ? edit->new_dir->id : 0;
        inode_ref(fs, inode);
    } else if (inode->tmpfile_dir && edit->attr.nlink > 0) {
        inode->is_orphan = inode->is_forgotten = false;
        inode->tmpfile_dir = 0;
        inode_unref(fs, inode);
    }
    inode->attr = edit->attr;
    inode->attr.actor = edit->actor;
    inode->is_loaded = true;
    if (!edit->keeps_buffer) dirty_list_remove(fs, inode);
}

static int commit_for(struct change *c, uint64_t id) {
    const int64_t start_ns = thread_now_ns();
    size_t pages = 0;
    bool writes_scratch = false;
    for (size_t i = 0; i < c->edit_count; i++) {
        pages += stage(c, &c->edits[i]);
        writes_scratch |= !fs_holds_history(&c->edits[i].attr);
    }
    const bool takes_lock = writes_scratch || c->fs->branch.name;
    if (takes_lock && fs_tree_begin_use(c->fs) < 0) {
        change_abandon(c);
        return -ESTALE;
    }
    vv_error err;
    quotas_begin_commit(c);
    const int rc = varve_batch_commit(c->batch, NULL, &err);
    for (size_t i = 0; rc == 0 && i < c->edit_count; i++) apply(c->fs, &c->edits[i]);
    quotas_end_commit(c, rc == 0);
    if (takes_lock) fs_tree_end_use(c->fs);
    change_abandon(c);
    if (rc < 0) return fs_fault(c->fs, fs_live(id), &err);
    dirty_list_note_cost(&c->fs->shared->dirty, pages, thread_now_ns() - start_ns);
    return 0;
}

int change_commit(struct change *c) {
    VV_ASSERT(c->edit_count > 0);
    return commit_for(c, c->edits[0].inode->id);
}

int change_commit_writes(struct fs *fs, struct inode *inode) {
    if (!inode->write_buffer) return 0;
    struct change c;
    const int rc = change_begin(fs, &c);
    if (rc < 0) return rc;
    change_allow_reserve(&c);
    edit_of(&c, inode);
    return change_commit(&c);
}

static int commit_as_version(struct change *c, struct inode *inode) {
    rows_put_saved(&c->fs->rows, c->batch, inode->id);
    const int rc = commit_for(c, inode->id);
    if (rc < 0) return rc;
    inode->unsaved = UNSAVED_NOTHING;
    inode->saved_size = inode->attr.size;
    inode->took_page_cells = false;
    return 0;
}

/* An earlier commit may have stored the file's last chunk when it was half written. If all of that
 * chunk is new since the last version, store it again as one cell, so that equal files share their
 * blobs however they were written. An older chunk is left alone, or each line added to a log would
 * cost a whole chunk. A failure here costs only space. */
static void coalesce_new_tail(struct fs *fs, struct inode *inode) {
    if (inode->attr.size == 0 || !(inode->write_buffer || inode->took_page_cells)) return;
    /* It would look like a write: by one who made none, or on top of another actor's change. */
    if (!inode->write_buffer && inode->buffer_actor != inode->attr.actor) return;
    const uint64_t tail = chunks_for(inode->attr.size) - 1;
    vv_error ignored;
    if (chunk_span(tail).from >= inode->saved_size && dirty_list_add(fs, inode) == 0)
        (void)write_buffer_coalesce(inode->write_buffer, tail, &ignored);
}

int change_save(struct fs *fs, struct inode *inode) {
    if (inode->unsaved == UNSAVED_NOTHING) return 0;
    struct change c;
    const int rc = change_begin(fs, &c);
    if (rc < 0) return rc;
    change_allow_reserve(&c);
    coalesce_new_tail(fs, inode);
    if (inode->write_buffer) edit_of(&c, inode);
    return commit_as_version(&c, inode);
}

int change_commit_resized(struct change *c, struct inode *inode) {
    if (inode->opens == 0) return commit_as_version(c, inode);
    const int rc = change_commit(c);
    if (rc < 0) return rc;
    if (inode->unsaved == UNSAVED_NOTHING) inode->unsaved = UNSAVED_SIZE;
    inode->saved_size = VV_MIN(inode->saved_size, inode->attr.size);
    return 0;
}

int change_commit_written(struct change *c, struct inode *inode) {
    const int rc = change_commit_resized(c, inode);
    if (rc == 0 && inode->opens > 0) inode->unsaved = UNSAVED_WRITES;
    return rc;
}
