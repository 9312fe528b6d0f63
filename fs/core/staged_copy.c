#include "fs/core/staged_copy.h"

#include <time.h>

#include "fs/core/actors.h"
#include "fs/core/change.h"
#include "fs/core/chunks.h"
#include "fs/core/directory.h"
#include "fs/core/fs_state.h"
#include "fs/core/orphans.h"
#include "fs/core/xattr_list.h"
#include "table/system_tables.h"

enum {
    BATCH_BYTES = 1 << 20, /* Other writers wait for the whole of a commit. */
    BYTES_PER_CELL = 64,
    BYTES_PER_INODE = 1 << 9,
};

int staged_copy_commit(struct staged_copy *copy, vv_error *err) {
    copy->batch_bytes = 0;
    return varve_batch_commit(copy->batch, NULL, err);
}

static int count_bytes(struct staged_copy *copy, size_t bytes, vv_error *err) {
    copy->batch_bytes += bytes;
    return copy->batch_bytes < BATCH_BYTES ? 0 : staged_copy_commit(copy, err);
}

static const struct rows *rows_of(const struct staged_copy *copy,
                                  const struct staged_original *original) {
    return original->rows ? original->rows : &copy->fs->rows;
}

static int copy_family(struct staged_copy *copy, const struct staged_original *original,
                       uint64_t to, enum rows_family family, vv_error *err) {
    const struct rows *const rows = &copy->fs->rows;
    struct rows_key key;
    const vv_slice row = rows_id_key(&key, to);
    struct varve_scan *scan = NULL;
    struct varve_cell cell;
    const struct fs_ref from = {original->attr->id, original->as_of};
    int rc = rows_scan_family(rows_of(copy, original), from, family, &scan, err);
    while (rc >= 0 && (rc = varve_scan_next(scan, &cell, err)) > 0) {
        cell.column.row = row;
        rows_put_copy(copy->batch, rows->table, &cell.column, &cell);
        rc = count_bytes(copy, BYTES_PER_CELL + cell.column.qualifier.len + cell.value.len, err);
    }
    varve_scan_close(scan);
    return rc;
}

static int copy_target(struct staged_copy *copy, const struct staged_original *original,
                       uint64_t to, vv_error *err) {
    char target[FS_MAX_TARGET + 1];
    const struct fs_ref from = {original->attr->id, original->as_of};
    const int found = rows_get_target(rows_of(copy, original), from, target, err);
    if (found <= 0) return found < 0 ? found : vv_fail(err, -EBADMSG, "a symlink has no target");
    rows_put_target(&copy->fs->rows, copy->batch, to, target);
    return count_bytes(copy, strlen(target), err);
}

static int put_bytes(struct staged_copy *copy, uint64_t id, vv_slice bytes, vv_error *err) {
    const struct chunk_writer writer = {&copy->fs->rows, copy->batch, id, bytes.len, NULL};
    for (uint64_t index = 0; index < chunks_for(bytes.len); index++) {
        const struct span part = span_within_chunk((struct span){0, bytes.len}, index);
        chunks_rewrite(&writer, &(struct chunk_layout){.index = index}, pages_touched(0, part.to),
                       bytes.ptr + chunk_span(index).from);
    }
    return count_bytes(copy, bytes.len, err);
}

static int copy_content(struct staged_copy *copy, const struct staged_original *original,
                        uint64_t id, vv_error *err) {
    if (S_ISLNK(original->attr->mode)) return copy_target(copy, original, id, err);
    if (!S_ISREG(original->attr->mode)) return 0;
    int rc = 0;
    if (original->bytes)
        rc = put_bytes(copy, id, *original->bytes, err);
    else if (original->attr->pages > 0)
        rc = copy_family(copy, original, id, FAMILY_DATA, err);
    if (rc == 0) rows_put_saved(&copy->fs->rows, copy->batch, id);
    return rc;
}

static struct fs_attr first_attr(const struct staged_copy *copy, const struct fs_attr *original,
                                 uint64_t id, const struct fs_attr *dir) {
    struct fs_attr attr = *original;
    attr.id = id;
    attr.nlink = 1;
    attr.actor = actors_record(copy->fs, id);
    clock_gettime(CLOCK_REALTIME, &attr.ctime);
    if (copy->touches) attr.atime = attr.mtime = attr.ctime;
    if (S_ISDIR(attr.mode)) {
        attr.nlink = 2;
        attr.size = 0;
        attr.parent = dir ? dir->id : id;
    }
    return attr;
}

int staged_copy_add(struct staged_copy *copy, struct fs_attr *dir, const char *name,
                    const struct fs_attr *original, struct fs_attr *out, vv_error *err) {
    const struct staged_original unedited = {.attr = original, .as_of = copy->as_of};
    return staged_copy_add_edited(copy, dir, name, &unedited, out, err);
}

int staged_copy_add_edited(struct staged_copy *copy, struct fs_attr *dir, const char *name,
                           const struct staged_original *original, struct fs_attr *out,
                           vv_error *err) {
    const struct rows *const rows = &copy->fs->rows;
    uint64_t id;
    if ((!copy->batch && system_tables_batch_new(rows->db, &copy->batch, err) < 0) ||
        fs_tree_take_id(copy->fs, &id, err) < 0)
        return vv_error_code(err);

    /* The attributes and the name go first, and in one batch, so that every cell that follows can
     * be found from the top after a crash. */
    *out = first_attr(copy, original->attr, id, dir);
    if (original->bytes) {
        out->size = original->bytes->len;
        out->pages = pages_for(out->size);
    }
    if (original->xattrs && xattr_list_put(rows, copy->batch, out, *original->xattrs, err) < 0)
        return vv_error_code(err);
    rows_put_attr(rows, copy->batch, out);
    if (dir) {
        rows_put_name(rows, copy->batch, (struct fs_name){dir->id, name}, out);
        dir->size++;
        dir->nlink += S_ISDIR(out->mode);
    } else {
        rows_put_orphan(rows, copy->batch, id);
        copy->top = id;
    }
    const bool copies_xattrs = out->xattr_list_bytes && !original->xattrs;
    if ((copies_xattrs && copy_family(copy, original, id, FAMILY_XATTR, err) < 0) ||
        copy_content(copy, original, id, err) < 0)
        return vv_error_code(err);
    return count_bytes(copy, BYTES_PER_INODE + (original->xattrs ? original->xattrs->len : 0), err);
}

static int link_locked(struct fs *fs, const struct fs_attr *dir, const char *name,
                       struct inode *inode) {
    struct change c;
    int rc = directory_check_link(dir, &inode->attr);
    if (rc == 0) rc = change_begin(fs, &c);
    if (rc < 0) return rc;
    struct fs_attr *const attr = change_edit(&c, inode);
    attr->nlink++;
    rows_put_name(&fs->rows, c.batch, (struct fs_name){dir->id, name}, attr);
    return change_commit(&c);
}

int staged_copy_link(struct staged_copy *copy, struct fs_attr *dir, const char *name, uint64_t id,
                     vv_error *err) {
    if (staged_copy_commit(copy, err) < 0) return vv_error_code(err);
    struct inode *inode;
    int rc = inode_lock(copy->fs, id, &inode);
    if (rc == 0) {
        rc = link_locked(copy->fs, dir, name, inode);
        inode_unlock(copy->fs, inode);
    }
    if (rc == -ESTALE || rc == -ENOENT) return 0;
    if (rc < 0) return fault_describe(rc, "make a hard link", err);
    dir->size++;
    return 1;
}

void staged_copy_close_directory(struct staged_copy *copy, const struct fs_attr *dir) {
    if (dir->size > 0) rows_put_attr(&copy->fs->rows, copy->batch, dir);
}

void staged_copy_delete(struct fs *fs, uint64_t top) {
    vv_error err;
    if (orphan_delete_tree(fs, top, &err) < 0) (void)fs_fault(fs, fs_live(top), &err);
}

void staged_copy_end(struct staged_copy *copy, bool keeps_copies) {
    varve_batch_free(copy->batch);
    copy->batch = NULL;
    if (!keeps_copies && copy->top) staged_copy_delete(copy->fs, copy->top);
}

/* Only a staged copy is an orphan with a link count above 0. */
static int delete_if_staged(void *context, uint64_t id, vv_error *err) {
    struct fs *const fs = context;
    struct fs_attr attr;
    const int found = rows_get_attr(&fs->rows, fs_live(id), &attr, err);
    return found > 0 && attr.nlink > 0 ? orphan_delete_tree(fs, id, err) : found;
}

int staged_copy_delete_abandoned(struct fs *fs, vv_error *err) {
    return rows_list_orphans(&fs->rows, delete_if_staged, fs, err);
}
