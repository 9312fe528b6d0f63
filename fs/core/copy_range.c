/* Copies between files. Whole chunks are shared; only the ragged ends are read and written. Each
 * step returns how many bytes it copied. */
#include "fs/core/copy_range.h"

#include <stdlib.h>

#include "fs/core/change.h"
#include "fs/core/file.h"
#include "fs/core/fs_state.h"

enum {
    /* This many chunks fit in a batch even if they consist of nothing but page cells. */
    MAX_CHUNKS_PER_BATCH = 128
};

static int64_t copy_bytes(struct fs *source_tree, struct fs *fs, const struct fs_copy *copy) {
    const size_t wanted = VV_MIN(copy->len, FS_CHUNK_BYTES - copy->source_offset % FS_CHUNK_BYTES);
    uint8_t *const bytes = malloc(wanted);
    if (!bytes) return -ENOMEM;
    const ssize_t len = fs_read(source_tree, copy->source, copy->source_offset, wanted, bytes);
    const int rc =
        len > 0 ? fs_write(fs, copy->target, copy->target_offset, slice_of(bytes, (size_t)len)) : 0;
    free(bytes);
    return rc < 0 ? rc : len;
}

/* Returns how many bytes one batch can share: any length of hole, and then a limited number of
 * chunks. */
static int64_t sharable(struct fs *source_tree, const struct fs_copy *copy, uint64_t source_size,
                        uint64_t target_size) {
    const uint64_t from = copy->source_offset;
    if (from >= source_size) return 0;
    uint64_t len = VV_MIN(copy->len, source_size - from);
    /* A part of a chunk will do only if neither file has anything after it. */
    if (from + len < source_size || copy->target_offset + len < target_size)
        len -= len % FS_CHUNK_BYTES;
    if (chunks_for(len) <= MAX_CHUNKS_PER_BATCH) return (int64_t)len;

    uint64_t data;
    vv_error err;
    if (chunks_seek(&source_tree->rows, copy->source, (struct span){from, from + len}, FS_SEEK_DATA,
                    &data, &err) < 0)
        return fs_fault(source_tree, copy->source, &err);
    const uint64_t most = (chunks_for(data - from) + MAX_CHUNKS_PER_BATCH) * FS_CHUNK_BYTES;
    return (int64_t)VV_MIN(len, most);
}

static int commit_shared(struct fs *source_tree, struct fs *fs, const struct fs_copy *copy,
                         uint64_t len, struct inode *target) {
    struct change c;
    int rc = change_begin(fs, &c);
    if (rc < 0) return rc;
    struct fs_attr *const attr = change_edit(&c, target);
    attr->mtime = c.now;
    attr->size = VV_MAX(attr->size, copy->target_offset + len);

    const uint64_t first = copy->target_offset / FS_CHUNK_BYTES;
    const struct span replaced = {copy->target_offset, chunk_span(first + chunks_for(len)).from};
    const struct span shared = {copy->source_offset, copy->source_offset + len};
    const struct chunk_writer writer = {&fs->rows, c.batch, target->id, attr->size, NULL};
    vv_error err;
    rc = change_punch(&c, target, replaced);
    const uint64_t kept_pages = attr->pages;
    if (rc == 0 && chunks_share(&writer, first, &source_tree->rows, copy->source, shared,
                                &attr->pages, &err) < 0)
        rc = fs_fault(source_tree, copy->source, &err);
    if (!inode_is_live(target))
        change_add_to_history(&c, target, (attr->pages - kept_pages) * FS_PAGE_BYTES);
    if (rc == 0) rc = quotas_check_pages(fs, target, attr->pages);
    if (rc == 0) return change_commit_written(&c, target);
    change_abandon(&c);
    return rc;
}

/* `live_source` is NULL for a file of the past, which has `source_size`. */
static int64_t share_locked(struct fs *source_tree, struct fs *fs, const struct fs_copy *copy,
                            struct inode *live_source, uint64_t source_size, struct inode *target) {
    int rc = change_commit_writes(fs, target);
    if (rc == 0 && live_source) {
        rc = change_commit_writes(source_tree, live_source);
        source_size = live_source->attr.size;
    }
    const int64_t len = rc < 0 ? rc : sharable(source_tree, copy, source_size, target->attr.size);
    if (len > 0) rc = commit_shared(source_tree, fs, copy, (uint64_t)len, target);
    return rc < 0 ? rc : len;
}

/* The inodes that a step has locked in one tree. */
struct side {
    struct fs *tree;
    uint64_t ids[INODE_SET_MAX];
    struct inode_set held;
};

/* Two copies may go in opposite directions, so trees are locked in the order of their addresses. */
static int lock_sides(struct side *a, struct side *b) {
    if ((uintptr_t)a->tree > (uintptr_t)b->tree) return lock_sides(b, a);
    int rc = inode_set_lock(a->tree, a->ids, &a->held);
    if (rc < 0) return rc;
    rc = inode_set_lock(b->tree, b->ids, &b->held);
    if (rc < 0) inode_set_unlock(a->tree, &a->held);
    return rc;
}

static int64_t copy_step(struct fs *source_tree, struct fs *fs, const struct fs_copy *copy,
                         uint64_t source_size) {
    if (copy->source_offset % FS_CHUNK_BYTES) return copy_bytes(source_tree, fs, copy);
    const uint64_t live_source = copy->source.as_of == VARVE_PRESENT ? copy->source.id : 0;
    const int admission = quotas_admit(fs, copy->target, GROWS_CONTENT);
    struct side ours = {.tree = fs, .ids = {copy->target}};
    struct side other = {.tree = source_tree};
    struct side *const from = source_tree == fs ? &ours : &other;
    from->ids[1] = live_source;
    const int rc = lock_sides(&ours, &other);
    if (rc < 0) return rc;
    struct inode *const target = inode_set_find(&ours.held, copy->target);
    const int64_t len =
        admission < 0 && !file_continues_save(target, copy->target_offset)
            ? admission
            : share_locked(source_tree, fs, copy, inode_set_find(&from->held, live_source),
                           source_size, target);
    inode_set_unlock(source_tree, &other.held);
    inode_set_unlock(fs, &ours.held);
    return len ? len : copy_bytes(source_tree, fs, copy);
}

static int check_ranges(const struct fs_copy *copy, bool is_one_tree) {
    if (!file_can_hold(copy->target_offset, copy->len)) return -EFBIG;
    const uint64_t apart = VV_MAX(copy->source_offset, copy->target_offset) -
                           VV_MIN(copy->source_offset, copy->target_offset);
    if (is_one_tree && copy->source.as_of == VARVE_PRESENT && copy->source.id == copy->target &&
        apart < copy->len)
        return -EINVAL;
    return apart % FS_CHUNK_BYTES ? -EOPNOTSUPP : 0;
}

int64_t fs_copy(struct fs *fs, struct fs_copy copy) {
    return fs_copy_from(fs, fs, copy);
}

int64_t fs_copy_from(struct fs *source_tree, struct fs *fs, struct fs_copy copy) {
    struct fs_attr source;
    struct fs_attr target;
    int rc = file_getattr(source_tree, copy.source, &source);
    if (rc >= 0) rc = file_getattr(fs, fs_live(copy.target), &target);
    if (rc < 0 || copy.source_offset >= source.size) return rc;
    copy.len = VV_MIN(copy.len, source.size - copy.source_offset);
    rc = check_ranges(&copy, source_tree == fs);
    if (rc < 0) return rc;

    int64_t copied = 0;
    while (copy.len > 0) {
        const int64_t step = copy_step(source_tree, fs, &copy, source.size);
        if (step <= 0) return copied ? copied : step;
        copy.source_offset += (uint64_t)step;
        copy.target_offset += (uint64_t)step;
        copy.len -= (uint64_t)step;
        copied += step;
    }
    return copied;
}
