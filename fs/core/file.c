/* Opening, reading, writing and closing regular files. */
#include "fs/core/file.h"

#include <time.h>

#include "fs/core/actors.h"
#include "fs/core/change.h"
#include "fs/core/fs_state.h"
#include "fs/core/inode.h"
#include "fs/core/orphans.h"
#include "fs/core/write_buffer.h"

#define MAX_BUFFERED_PER_FILE (4 * VV_MIB)

static int check_regular(const struct fs_attr *attr) {
    if (S_ISREG(attr->mode)) return 0;
    return S_ISDIR(attr->mode) ? -EISDIR : -EINVAL;
}

int file_getattr(struct fs *fs, struct fs_ref file, struct fs_attr *out) {
    const int rc = inode_get_attr(fs, file, out);
    return rc < 0 ? rc : check_regular(out);
}

int file_lock(struct fs *fs, uint64_t id, struct inode **out) {
    int rc = inode_lock(fs, id, out);
    if (rc < 0) return rc;
    rc = check_regular(&(*out)->attr);
    if (rc < 0) inode_unlock(fs, *out);
    return rc;
}

bool file_continues_save(const struct inode *inode, uint64_t offset) {
    return inode->is_being_saved && inode->attr.nlink > 0 && offset >= inode->attr.size;
}

int fs_open_file(struct fs *fs, uint64_t id) {
    struct inode *inode;
    int rc = file_lock(fs, id, &inode);
    if (rc < 0) return rc;
    /* An open file can take writes that no commit shows yet, in its buffer or a mapping. */
    if (fs->branch.name && (rc = fs_tree_begin_use(fs)) == 0) fs_tree_end_use(fs);
    if (rc == 0) {
        inode->opens++;
        inode_ref(fs, inode);
    }
    inode_unlock(fs, inode);
    return rc;
}

void fs_add_writer(struct fs *fs, uint64_t id) {
    struct inode *inode = inode_lock_if_cached(fs, id);
    if (!inode) return;
    inode->writers++;
    inode_unlock(fs, inode);
}

void fs_remove_writer(struct fs *fs, uint64_t id) {
    struct inode *inode = inode_lock_if_cached(fs, id);
    if (!inode) return;
    if (inode->writers > 0) inode->writers--;
    inode_unlock(fs, inode);
}

bool fs_has_writers(struct fs *fs, uint64_t id) {
    struct inode *inode = inode_lock_if_cached(fs, id);
    if (!inode) return false;
    const bool answer = inode->writers > 0;
    inode_unlock(fs, inode);
    return answer;
}

static uint32_t note_opener_locked(struct inode *inode, const struct actor *actor) {
    const uint64_t fingerprint = actor_fingerprint(actor);
    size_t place = inode->openers.len;
    for (size_t i = 0; i < inode->openers.len; i++) {
        struct opener *const known = &inode->openers.at[i];
        if (known->opens == 0) place = i;
        if (known->opens == 0 || known->fingerprint != fingerprint) continue;
        known->opens++;
        return (uint32_t)i + 1;
    }
    if ((place + 1) >> FS_OPENER_BITS) return 0;
    if (place == inode->openers.len && !VEC_PUSH(&inode->openers, (struct opener){0})) return 0;
    struct actor *const copy = malloc(sizeof *copy);
    if (!copy) return 0;
    actor_copy(copy, actor);
    inode->openers.at[place] = (struct opener){copy, fingerprint, 1};
    return (uint32_t)place + 1;
}

uint32_t fs_note_opener(struct fs *fs, uint64_t id) {
    const struct actor *const actor = actor_current();
    struct inode *const inode = actor ? inode_lock_if_cached(fs, id) : NULL;
    if (!inode) return 0;
    const uint32_t opener = note_opener_locked(inode, actor);
    inode_unlock(fs, inode);
    return opener;
}

void fs_act_as_opener(struct fs *fs, uint64_t id, uint32_t opener) {
    actor_set_current(NULL);
    struct inode *const inode = opener ? inode_lock_if_cached(fs, id) : NULL;
    if (!inode) return;
    if (opener <= inode->openers.len) actor_set_current(inode->openers.at[opener - 1].actor);
    inode_unlock(fs, inode);
}

void fs_forget_opener(struct fs *fs, uint64_t id, uint32_t opener) {
    struct inode *const inode = opener ? inode_lock_if_cached(fs, id) : NULL;
    if (!inode) return;
    struct opener *const known =
        opener <= inode->openers.len ? &inode->openers.at[opener - 1] : NULL;
    if (known && known->opens > 0 && --known->opens == 0) {
        free(known->actor);
        known->actor = NULL;
    }
    inode_unlock(fs, inode);
}

/* ---- What the kernel's cache and mappings may hold ---- */

bool fs_allow_mapping(struct fs *fs, uint64_t id) {
    struct inode *inode = inode_lock_if_cached(fs, id);
    if (!inode) return false;
    /* A page that the kernel fetched during a write that bypassed its cache is stale until that
     * write returns. So every open has such pages dropped, since a second open may overtake the
     * first. */
    const bool drops_pages =
        inode->was_written_around || (!inode->may_be_mapped && file_has_holes(&inode->attr));
    inode->may_be_mapped = inode->opens > 0;
    inode_unlock(fs, inode);
    return drops_pages;
}

int fs_note_fetch(struct fs *fs, uint64_t id, uint64_t offset, size_t len) {
    struct inode *inode = inode_lock_if_cached(fs, id);
    if (!inode) return 0;
    const bool has_room = inode->uncached.spans.len == 0 || uncached_reserve(&inode->uncached);
    if (has_room) uncached_remove(&inode->uncached, (struct span){offset, offset + len});
    inode_unlock(fs, inode);
    return has_room ? 0 : -ENOMEM;
}

bool fs_needs_eviction(struct fs *fs, uint64_t id) {
    struct inode *inode = inode_lock_if_cached(fs, id);
    if (!inode) return false;
    const bool answer = uncached_has_too_many(&inode->uncached);
    inode_unlock(fs, inode);
    return answer;
}

bool fs_evict_uncached(struct fs *fs, uint64_t id, fs_page_dropper *drop, void *context) {
    struct inode *inode = inode_lock_if_cached(fs, id);
    if (!inode) return false;
    const struct span oldest = uncached_begin_eviction(&inode->uncached);
    inode_unlock(fs, inode);
    if (span_len(oldest) == 0 || !drop(context, id, oldest.from, span_len(oldest))) return false;
    inode = inode_lock_if_cached(fs, id);
    if (!inode) return false;
    uncached_end_eviction(&inode->uncached);
    inode_unlock(fs, inode);
    return true;
}

bool fs_note_cached(struct fs *fs, uint64_t id) {
    struct inode *inode = inode_lock_if_cached(fs, id);
    if (!inode) return false;
    const uint64_t pages = inode_shown_attr(inode).pages;
    inode->holes_may_be_mapped |= inode->may_be_mapped && file_has_holes(&inode->attr);
    const bool has_changed = inode_shown_attr(inode).pages != pages;
    inode_unlock(fs, inode);
    return has_changed;
}

bool fs_holes_may_be_mapped(struct fs *fs, uint64_t id) {
    struct inode *inode = inode_lock_if_cached(fs, id);
    if (!inode) return false;
    const bool answer = inode->holes_may_be_mapped;
    inode_unlock(fs, inode);
    return answer;
}

bool fs_may_be_mapped(struct fs *fs, uint64_t id) {
    struct inode *inode = inode_lock_if_cached(fs, id);
    if (!inode) return false;
    const bool answer = inode->may_be_mapped;
    inode_unlock(fs, inode);
    return answer;
}

/* ---- Reading ---- */

static struct span readable(uint64_t size, uint64_t offset, size_t len) {
    if (offset >= size) return (struct span){0, 0};
    return (struct span){offset, offset + VV_MIN(len, size - offset)};
}

static ssize_t read_stored(struct fs *fs, struct fs_ref file, struct span span, void *out) {
    vv_error err;
    if (chunks_read(&fs->rows, file, span, out, &err) < 0) return fs_fault(fs, file, &err);
    return (ssize_t)span_len(span);
}

/* For a follower: the writer is another process and does not take our lock, so the size and the
 * content must both be read as of one instant. */
static bool read_followed(struct fs *fs, uint64_t id, struct span *span, void *out) {
    const struct fs_ref instant = {id, varve_now(fs->rows.db)};
    struct fs_attr attr;
    vv_error err;
    if (rows_get_attr(&fs->rows, instant, &attr, &err) <= 0) return false;
    *span = readable(attr.size, span->from, span_len(*span));
    return chunks_read(&fs->rows, instant, *span, out, &err) == 0;
}

static ssize_t read_present(struct fs *fs, uint64_t id, uint64_t offset, size_t len, void *out) {
    struct inode *inode;
    int rc = file_lock(fs, id, &inode);
    if (rc < 0) return rc;
    /* Without history there is no instant to read at, and an overwritten blob may go at once. */
    if (!inode->write_buffer && fs_keeps_history(id)) {
        /* The last commit agrees with the size that we hold now, whatever is written later. So the
         * read can go on without the lock, and readers of one file do not wait for each other. */
        const struct fs_ref instant = {id, varve_last_commit(system_store(fs->rows.db))};
        struct span span = readable(inode->attr.size, offset, len);
        inode_unlock(fs, inode);
        vv_error err;
        if (fs->is_follower ? read_followed(fs, id, &span, out)
                            : chunks_read(&fs->rows, instant, span, out, &err) == 0)
            return (ssize_t)span_len(span);
        /* Perhaps retention has just removed the instant. */
        rc = file_lock(fs, id, &inode);
        if (rc < 0) return rc;
    }
    const struct span span = readable(inode->attr.size, offset, len);
    const ssize_t count = read_stored(fs, fs_live(id), span, out);
    if (count > 0 && inode->write_buffer) write_buffer_overlay(inode->write_buffer, span, out);
    inode_unlock(fs, inode);
    return count;
}

ssize_t fs_read(struct fs *fs, struct fs_ref file, uint64_t offset, size_t len, void *out) {
    read_ahead_note(&fs->shared->read_ahead, &fs->rows, file, readable(FS_MAX_SIZE, offset, len));
    if (file.as_of == VARVE_PRESENT) return read_present(fs, file.id, offset, len, out);
    struct fs_attr attr;
    const int rc = file_getattr(fs, file, &attr);
    if (rc < 0) return rc;
    return read_stored(fs, file, readable(attr.size, offset, len), out);
}

void fs_lend_small_file(struct fs *fs, struct fs_ref file, fs_content_user *use, void *context) {
    struct inode *inode = NULL;
    struct fs_attr attr;
    if (file.as_of == VARVE_PRESENT ? file_lock(fs, file.id, &inode) < 0
                                    : file_getattr(fs, file, &attr) < 0)
        return;
    if (inode) attr = inode->attr;
    uint8_t bytes[FS_CHUNK_BYTES];
    vv_error left_to_a_read;
    if (attr.size > 0 && attr.size <= sizeof bytes && !file_has_holes(&attr) &&
        !(inode && inode->write_buffer) &&
        chunks_read(&fs->rows, file, (struct span){0, attr.size}, bytes, &left_to_a_read) == 0) {
        if (inode) uncached_clear(&inode->uncached);
        use(context, bytes, attr.size);
    }
    if (inode) inode_unlock(fs, inode);
}

/* ---- Writing ---- */

enum write_source {
    FROM_CALL,
    FROM_UNCACHED_CALL,
    FROM_MAPPING,
};

/* Leaves the inode with a write buffer that has room, and holds no other actor's writes. */
static int prepare_buffer(struct fs *fs, struct inode *inode) {
    const uint64_t fingerprint = actor_fingerprint(actor_current());
    if (inode->write_buffer && inode->buffer_fingerprint == fingerprint &&
        write_buffer_bytes(inode->write_buffer) < MAX_BUFFERED_PER_FILE)
        return 0;
    const int rc = change_commit_writes(fs, inode);
    if (rc < 0) return rc;
    inode->buffer_actor = actors_record(fs, inode->id);
    inode->buffer_fingerprint = fingerprint;
    return dirty_list_add(fs, inode);
}

static int check_quota(struct fs *fs, struct inode *inode, struct span span,
                       enum write_source source) {
    if (!quotas_apply_to(fs, inode)) return 0;
    uint64_t added = 0;
    vv_error err;
    if (write_buffer_count_holes(inode->write_buffer, span, &added, &err) < 0)
        return fs_fault(fs, fs_live(inode->id), &err);
    const uint64_t pages = inode->attr.pages + added;
    const int rc = quotas_check_pages(fs, inode, pages);
    if (source != FROM_MAPPING) return rc;
    inode->has_passed_quota |= rc < 0;
    if (quotas_check_grace(fs, inode, pages) == 0) return 0;
    vv_error_set(&err, -EDQUOT, "stores through a mapping are lost, being far over a quota");
    (void)fs_fault(fs, fs_live(inode->id), &err);
    return -EDQUOT;
}

/* Copies the data into the inode's write buffer. Nothing is stored until a change commits that. */
static int write_locked(struct fs *fs, struct inode *inode, uint64_t offset, vv_slice data,
                        enum write_source source) {
    /* What can fail comes before the write, so that a failure refuses the whole of it. */
    const bool is_tracked =
        inode->may_be_mapped && (source == FROM_UNCACHED_CALL || inode->uncached.spans.len > 0);
    if (is_tracked && !uncached_reserve(&inode->uncached)) return -ENOMEM;
    const struct span span = {offset, offset + data.len};
    int rc = prepare_buffer(fs, inode);
    if (rc == 0) rc = check_quota(fs, inode, span, source);
    if (rc < 0) return rc;

    vv_error err;
    if (write_buffer_write(inode->write_buffer, offset, data, &inode->attr, &err) < 0)
        return fs_fault(fs, fs_live(inode->id), &err);
    quotas_note_write(fs, inode);
    if (source != FROM_MAPPING) inode->has_chosen_mtime = false;
    clock_gettime(CLOCK_REALTIME, &inode->attr.ctime);
    if (!inode->has_chosen_mtime) inode->attr.mtime = inode->attr.ctime;
    inode->unsaved = UNSAVED_WRITES;
    if (is_tracked && source == FROM_CALL) uncached_remove(&inode->uncached, span);
    if (is_tracked && source == FROM_UNCACHED_CALL) uncached_add(&inode->uncached, span);
    inode->was_written_around |= !is_tracked && source == FROM_UNCACHED_CALL;
    return 0;
}

/* Writes pages of a mapping, but for the bytes that uncached.h says they may have missed. */
static int write_back_locked(struct fs *fs, struct inode *inode, uint64_t offset, vv_slice data) {
    for (struct span rest = {offset, offset + data.len};;) {
        const struct span part = uncached_first_outside(&inode->uncached, rest);
        if (span_len(part) == 0) return 0;
        const vv_slice bytes = slice_of(data.ptr + (part.from - offset), span_len(part));
        const int rc = write_locked(fs, inode, part.from, bytes, FROM_MAPPING);
        if (rc < 0) return rc;
        rest.from = part.to;
    }
}

static int write_from(struct fs *fs, uint64_t id, uint64_t offset, vv_slice data,
                      enum write_source source) {
    if (!file_can_hold(offset, data.len)) return -EFBIG;
    /* Check for space now, while the writer can still be given the error. Once accepted, a write
     * may use the disk's reserve. */
    vv_error err;
    if (data.len > 0 && varve_check_room(fs->rows.db, &err) < 0)
        return fs_fault(fs, fs_live(id), &err);
    int rc = committer_make_room(fs);
    if (rc < 0) return rc;
    const int admission = quotas_admit(fs, id, GROWS_CONTENT);
    struct inode *inode;
    rc = file_lock(fs, id, &inode);
    if (rc < 0) return rc;
    inode->has_passed_quota |= source == FROM_MAPPING && admission < 0;
    if (source == FROM_MAPPING)
        rc = write_back_locked(fs, inode, offset, data);
    else if (admission < 0 && !file_continues_save(inode, offset))
        rc = admission;
    else if (data.len > 0)
        rc = write_locked(fs, inode, offset, data, source);
    inode_unlock(fs, inode);
    if (rc == 0) committer_throttle(fs);
    return rc;
}

int fs_write(struct fs *fs, uint64_t id, uint64_t offset, vv_slice data) {
    return write_from(fs, id, offset, data, FROM_CALL);
}

int fs_write_around(struct fs *fs, uint64_t id, uint64_t offset, vv_slice data) {
    return write_from(fs, id, offset, data, FROM_UNCACHED_CALL);
}

int fs_write_back(struct fs *fs, uint64_t id, uint64_t offset, vv_slice data) {
    return write_from(fs, id, offset, data, FROM_MAPPING);
}

void fs_commit_large_writes(struct fs *fs, uint64_t id) {
    struct inode *const inode = inode_lock_if_cached(fs, id);
    if (!inode) return;
    if (inode->write_buffer &&
        write_buffer_dirty_pages(inode->write_buffer) >= FS_LARGE_WRITE_BYTES / FS_PAGE_BYTES)
        (void)change_commit_writes(fs, inode);
    inode_unlock(fs, inode);
}

/* The pages have been kept, but a program that asks is told to stop. */
static int take_quota_error(struct inode *inode) {
    const bool has_passed = inode->has_passed_quota;
    inode->has_passed_quota = false;
    return has_passed ? -EDQUOT : 0;
}

/* Most tmpfiles never get a name, and no view could show what history kept of those. So a close
 * leaves their writes in the buffer, to be committed with a link or dropped with the file. */
static int save_at_close(struct fs *fs, struct inode *inode) {
    return inode->tmpfile_dir ? 0 : change_save(fs, inode);
}

int fs_flush(struct fs *fs, uint64_t id) {
    struct inode *inode;
    int rc = inode_lock(fs, id, &inode);
    if (rc < 0) return rc;
    /* A file that was only created or truncated is not saved yet: a shell closes a copy of the
     * descriptor between emptying a file and writing to it. */
    if (inode->unsaved == UNSAVED_WRITES) rc = save_at_close(fs, inode);
    if (rc == 0) rc = take_quota_error(inode);
    inode_unlock(fs, inode);
    return rc;
}

int fs_sync(struct fs *fs, uint64_t id) {
    struct inode *inode;
    int rc = inode_lock(fs, id, &inode);
    if (rc < 0) return rc;
    inode->has_chosen_mtime = false; /* The kernel has sent the dirty pages first. */
    rc = change_save(fs, inode);
    const int quota_error = take_quota_error(inode);
    inode_unlock(fs, inode);
    vv_error err;
    if (rc == 0 && varve_sync(fs->rows.db, &err) < 0) rc = fs_fault(fs, fs_live(id), &err);
    return rc < 0 ? rc : quota_error;
}

void fs_release(struct fs *fs, uint64_t id) {
    struct inode *inode = inode_lock_if_cached(fs, id); /* Every open file is cached. */
    if (!inode) return;
    if (inode->opens > 0) {
        if (--inode->opens == 0) {
            inode->writers = 0;
            inode->may_be_mapped = inode->holes_may_be_mapped = inode->has_chosen_mtime = false;
            inode->was_written_around = inode->is_being_saved = inode->has_passed_quota = false;
            inode_forget_openers(inode);
            uncached_clear(&inode->uncached);
        }
        inode_unref(fs, inode);
        /* Nobody is left to hear of a failure, but it is logged and the committer tries again. */
        if (inode->opens == 0) (void)save_at_close(fs, inode);
        orphan_collect_if_unused(fs, inode);
    }
    inode_unlock(fs, inode);
}
