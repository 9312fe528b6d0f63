#include "fs/tables/cell_file.h"

#include <fcntl.h>
#include <stdlib.h>

#define MAX_BUFFER_BYTES (64 * VV_MIB) /* Of all files together. */
#define BULK_BYTES VV_MIB
#define SEVERAL_WRITERS UINT64_MAX

static struct tables *tables_of(const struct table_file *f) {
    return f->resolved.at.tables;
}

static void lock(struct table_file *f) {
    pthread_mutex_lock(&f->mu);
    f->is_opening = false;
}

/* Returns `rc`. */
static int unlock(struct table_file *f, int rc) {
    f->size = f->buffer.len + (f->kind == BUFFER_VALUE ? 0 : f->base.info.size);
    pthread_mutex_unlock(&f->mu);
    return rc;
}

/* ---- Access ---- */

static int rights_for(int flags) {
    const int mode = flags & O_ACCMODE;
    return (mode != O_WRONLY ? R_OK : 0) | (mode != O_RDONLY ? W_OK : 0);
}

static struct opener opener_of(const struct table_location *at, struct caller caller) {
    const gid_t group = location_family(at)->access.group;
    const bool may_matter = !access_is_unlimited(&at->tables->access, caller);
    return (struct opener){caller.uid, caller.thread, group,
                           may_matter ? caller.membership(caller.request, group)
                                      : MEMBERSHIP_UNKNOWN};
}

static enum membership recall_membership(void *context, gid_t group) {
    const struct opener *const opener = context;
    return group == opener->group ? opener->membership : MEMBERSHIP_UNKNOWN;
}

/* An open file follows its name, even into a family that has been made anew for someone else. So
 * the check at the opening does not do for later values. */
static int check_access(struct table_file *f) {
    const struct caller caller = {f->opener.uid, f->opener.thread, recall_membership, &f->opener};
    return location_check(&f->resolved.at, caller, rights_for(f->flags));
}

/* ---- The write buffer ---- */

static void drop_buffer(struct table_file *f) {
    tables_of(f)->buffer_bytes -= f->buffer.len;
    buf_free(&f->buffer);
    f->kind = BUFFER_NONE;
    f->is_changed = false;
}

/* New bytes are zeros. */
static int resize_buffer(struct table_file *f, uint64_t len) {
    if (len + (f->kind == BUFFER_SUFFIX ? f->base.info.size : 0) > VARVE_MAX_VALUE) return -EFBIG;
    _Atomic uint64_t *const total = &tables_of(f)->buffer_bytes;
    if (len < f->buffer.len) { /* By a copy, which gives the memory back. */
        struct buf shorter = {0};
        buf_put(&shorter, slice_of(f->buffer.ptr, len));
        if (shorter.failed) return -ENOMEM;
        *total -= f->buffer.len - len;
        buf_free(&f->buffer);
        f->buffer = shorter;
    }
    const size_t extra = len - f->buffer.len;
    if (extra == 0) return 0;
    const bool has_room = atomic_fetch_add(total, extra) + extra <= MAX_BUFFER_BYTES;
    uint8_t *const added = has_room ? buf_extend(&f->buffer, extra) : NULL;
    if (!added) {
        *total -= extra;
        return -ENOMEM;
    }
    memset(added, 0, extra);
    return 0;
}

/* A file that has lost its name keeps its value. */
static int refresh_base(struct table_file *f) {
    const int found = f->state == FILE_NAMED ? value_take(&f->base) : 1;
    /* Checked afterwards, so that the permissions are no older than the value. */
    const int rc = check_access(f);
    if (rc < 0 || (found == 0 && (f->flags & O_ACCMODE) != O_RDONLY)) value_drop(&f->base);
    return found < 0 ? found : rc;
}

/* Makes the buffer the whole value. */
static int buffer_whole_value(struct table_file *f) {
    if (f->kind == BUFFER_VALUE) return 0;
    int rc = refresh_base(f);
    const size_t suffix_len = f->buffer.len;
    const size_t base_len = f->base.info.size;
    f->kind = BUFFER_VALUE;
    if (rc == 0) rc = resize_buffer(f, base_len + suffix_len);
    if (rc < 0 || base_len == 0) return rc;
    memmove(f->buffer.ptr + base_len, f->buffer.ptr, suffix_len);
    const ssize_t len = value_read(&f->base, 0, base_len, f->buffer.ptr);
    return len < 0 ? (int)len : 0;
}

static int check_change(struct table_file *f) {
    if (f->failure != 0) return f->failure;
    return f->state == FILE_MOVED ? -ESTALE : check_access(f);
}

/* Takes and returns the outcome of a change. After a failure the buffer is dropped and the file
 * stays failed, because part of a value must never replace the old one. */
static int conclude(struct table_file *f, int rc) {
    f->is_changed = true;
    f->is_tried = false;
    if (rc < 0) {
        f->failure = rc;
        drop_buffer(f);
    }
    return rc;
}

static int write_locked(struct table_file *f, uint64_t offset, vv_slice data) {
    vv_error err;
    /* Shells ignore what close says, so a full disk has to show here. */
    if (varve_check_room(tables_of(f)->db, &err) < 0) return location_fault(&f->resolved.at, &err);
    int rc = 0;
    if (offset != TABLE_FILE_END) {
        rc = offset > VARVE_MAX_VALUE ? -EFBIG : buffer_whole_value(f);
    } else if (f->kind == BUFFER_NONE) {
        rc = refresh_base(f);
        f->kind = BUFFER_SUFFIX;
    }
    if (offset == TABLE_FILE_END) offset = f->buffer.len;
    if (rc == 0) rc = resize_buffer(f, VV_MAX(f->buffer.len, offset + data.len));
    if (rc == 0 && data.len > 0) memcpy(f->buffer.ptr + offset, data.ptr, data.len);
    f->is_written = true;
    return rc;
}

int table_file_write(struct table_file *f, uint64_t writer, uint64_t offset, vv_slice data) {
    lock(f);
    f->writer = writer != 0 && (f->writer == 0 || f->writer == writer) ? writer : SEVERAL_WRITERS;
    const int rc = check_change(f);
    return unlock(f, conclude(f, rc < 0 ? rc : write_locked(f, offset, data)));
}

static int truncate_locked(struct table_file *f, uint64_t size) {
    int rc = size > VARVE_MAX_VALUE ? -EFBIG : check_change(f);
    if (rc == 0 && size > 0) rc = buffer_whole_value(f);
    f->kind = BUFFER_VALUE;
    f->is_written |= size > 0;
    return conclude(f, rc < 0 ? rc : resize_buffer(f, size));
}

int table_file_truncate(struct table_file *f, uint64_t size) {
    lock(f);
    return unlock(f, truncate_locked(f, size));
}

/* ---- Putting ---- */

static int store(struct table_file *f, vv_error *err) {
    const struct table_location *const at = &f->resolved.at;
    const vv_slice bytes = buf_slice(&f->buffer);
    if (f->kind == BUFFER_VALUE) return varve_set(at->table, &at->column, bytes, err);
    if (f->kind == BUFFER_SUFFIX) return varve_append(at->table, &at->column, bytes, err);
    /* It was created, but not written. */
    return varve_compare_and_set(at->table, &at->column, NULL, bytes, err);
}

/* After a failure the buffer stays, for another try. */
static int put_locked(struct table_file *f) {
    if (f->failure != 0 || !f->is_changed || f->state == FILE_UNLINKED) return f->failure;
    struct tables *const t = tables_of(f);
    f->is_tried = true;
    f->writer = 0;
    if (check_access(f) < 0) return -EACCES;
    const bool is_bulky = f->size >= BULK_BYTES;
    vv_error err;
    if (is_bulky) pthread_mutex_lock(&t->bulk_mu);
    const int rc = store(f, &err);
    if (is_bulky) pthread_mutex_unlock(&t->bulk_mu);
    if (rc < 0)
        return rc == -E2BIG || rc == -EFBIG ? -EFBIG : location_fault(&f->resolved.at, &err);
    resolved_path_keep_parents(&f->resolved, false);
    f->is_changed = false;
    if (f->kind == BUFFER_VALUE && !(f->flags & O_APPEND)) return 0;
    drop_buffer(f);
    (void)refresh_base(f); /* The next read or write does so again. */
    return 0;
}

int table_file_put(struct table_file *f) {
    lock(f);
    return unlock(f, put_locked(f));
}

int table_file_sync(struct table_file *f) {
    const int rc = table_file_put(f);
    vv_error err;
    return rc == 0 && varve_sync(tables_of(f)->db, &err) < 0 ? location_fault(&f->resolved.at, &err)
                                                             : rc;
}

bool table_file_is_blank(struct table_file *f) {
    lock(f);
    return unlock(f, f->is_changed && !f->is_written);
}

bool table_file_is_anothers(struct table_file *f, uint64_t closer) {
    lock(f);
    return unlock(f, f->failure == 0 && f->writer != 0 && f->writer != SEVERAL_WRITERS &&
                         f->writer != closer);
}

pid_t table_file_opener(const struct table_file *f) {
    return f->opener.thread;
}

/* ---- Reading ---- */

static ssize_t read_locked(struct table_file *f, uint64_t offset, size_t len, void *out) {
    if (f->failure != 0) return f->failure;
    if (offset == 0 && !f->is_changed && f->state == FILE_NAMED) drop_buffer(f);
    const int rc = offset == 0 && f->kind != BUFFER_VALUE ? refresh_base(f) : 0;
    if (rc < 0) return rc;
    const size_t base_len = f->kind == BUFFER_VALUE ? 0 : f->base.info.size;
    const ssize_t got = offset < base_len ? value_read(&f->base, offset, len, out) : 0;
    if (got < 0 || offset + (size_t)got < base_len) return got;
    const vv_slice rest = slice_from(buf_slice(&f->buffer), offset + (size_t)got - base_len);
    const size_t more = VV_MIN(rest.len, len - (size_t)got);
    if (more > 0) memcpy((char *)out + got, rest.ptr, more);
    return got + (ssize_t)more;
}

ssize_t table_file_read(struct table_file *f, uint64_t offset, size_t len, void *out) {
    lock(f);
    return unlock(f, (int)read_locked(f, offset, VV_MIN(len, VARVE_MAX_VALUE), out));
}

uint64_t table_file_size(const struct table_file *f) {
    return f->size;
}

/* ---- Opening and closing ---- */

void table_file_free(struct table_file *f) {
    drop_buffer(f);
    value_drop(&f->base);
    path_release(f->resolved.path);
    pthread_mutex_destroy(&f->mu);
    free(f);
}

/* This runs at the release, long after close has returned. If the file was only created or emptied,
 * a value that has been put since then is the later change, and stays. */
void table_file_put_last(struct table_file *f) {
    lock(f);
    struct cell_info now = {0};
    if (f->is_changed && !f->is_tried &&
        (f->is_written || (value_describe(&f->resolved.at, &now) >= 0 &&
                           now.put_id.committed == f->base.info.put_id.committed)))
        (void)put_locked(f);
    (void)unlock(f, 0);
}

/* Decides what there is to open, and what opening does to it. */
static int begin(struct table_file *f, struct caller caller, bool has_buffer) {
    const int found = value_take(&f->base);
    if (found < 0) return found;
    if (location_check_put(&f->resolved.at, caller, f->base.info.put_id.committed) < 0)
        return -EACCES;
    f->size = f->base.info.size;
    if (!(f->flags & O_CREAT)) return found || has_buffer ? 0 : -ESTALE;
    if (f->flags & O_EXCL && (found || has_buffer)) return -EEXIST;
    f->is_changed = !found;
    if (!found) resolved_path_keep_parents(&f->resolved, true);
    if (f->flags & O_TRUNC) f->size = 0;
    return f->flags & O_TRUNC ? truncate_locked(f, 0) : 0;
}

int table_file_new(struct resolved_path s, struct caller caller, int flags, bool has_buffer,
                   struct table_file **out) {
    int rc = location_check(&s.at, caller, rights_for(flags));
    if (rc == 0 && level_type(s.at.level) != S_IFREG) rc = -EISDIR;
    struct table_file *const f = rc == 0 ? calloc(1, sizeof *f) : NULL;
    if (!f) {
        path_release(s.path);
        return rc < 0 ? rc : -ENOMEM;
    }
    f->resolved = s;
    f->opener = opener_of(&s.at, caller);
    f->flags = flags;
    f->is_opening = !(flags & O_CREAT) && rights_for(flags) & W_OK;
    f->base = (struct value){.at = s.at, .id = s.path->id};
    pthread_mutex_init(&f->mu, NULL);
    if ((rc = begin(f, caller, has_buffer)) < 0) {
        table_file_free(f);
        return rc;
    }
    *out = f;
    return 0;
}
