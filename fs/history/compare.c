#include "fs/history/compare.h"

#include <stdlib.h>

#include "base/cancel.h"
#include "fs/core/chunks.h"
#include "fs/history/history.h"

struct pair {
    const struct rows *rows[2];
    struct fs_ref files[2];
    uint64_t size;
    uint8_t *chunks;     /* Room for one of each, once it is needed. */
    uint64_t next_chunk; /* Those before it are known to be alike. */
};

static struct pair pair_of(const struct rows *rows, const struct inode_version *a,
                           const struct inode_version *b) {
    return (struct pair){.rows = {rows, rows},
                         .files = {{a->attr.id, a->as_of}, {b->attr.id, b->as_of}},
                         .size = a->attr.size};
}

static bool same_value(const struct varve_cell *a, const struct varve_cell *b) {
    if (a->is_blob != b->is_blob) return false;
    return a->is_blob ? a->blob.pack == b->blob.pack && a->blob.record == b->blob.record
                      : slice_equal(a->value, b->value);
}

/* Called for a cell that the other inode lacks, or has with another value. Returns whether the two
 * inodes are alike regardless. */
typedef int mismatch_handler(struct pair *pair, const struct varve_cell *cell, vv_error *err);

static int merge(struct pair *pair, struct varve_scan *scans[2], mismatch_handler *on_mismatch,
                 vv_error *err) {
    struct varve_cell cells[2];
    int has[2] = {0};
    for (int order = 0;;) {
        if (cancel_check(err) < 0) return vv_error_code(err);
        if (order <= 0 && (has[0] = varve_scan_next(scans[0], &cells[0], err)) < 0) return has[0];
        if (order >= 0 && (has[1] = varve_scan_next(scans[1], &cells[1], err)) < 0) return has[1];
        if (!has[0] && !has[1]) return 1;
        order = has[0] && has[1]
                    ? slice_compare(cells[0].column.qualifier, cells[1].column.qualifier)
                    : has[1] - has[0];
        if (order == 0 && same_value(&cells[0], &cells[1])) continue;
        const int alike = on_mismatch ? on_mismatch(pair, &cells[order > 0], err) : 0;
        if (alike <= 0) return alike;
    }
}

/* Without a handler, any mismatch is a difference. */
static int same_family(struct pair *pair, enum rows_family family, mismatch_handler *on_mismatch,
                       vv_error *err) {
    if (pair->files[0].id == pair->files[1].id && pair->rows[0]->table == pair->rows[1]->table) {
        const int changed =
            history_has_changed(pair->rows[0], pair->files[0], pair->files[1].as_of, family, err);
        if (changed <= 0) return changed < 0 ? changed : 1;
    }
    struct varve_scan *scans[2] = {NULL, NULL};
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < VV_COUNT(scans); i++)
        rc = rows_scan_family(pair->rows[i], pair->files[i], family, &scans[i], err);
    if (rc == 0) rc = merge(pair, scans, on_mismatch, err);
    varve_scan_close(scans[0]);
    varve_scan_close(scans[1]);
    return rc;
}

/* The same bytes can be stored in many ways: whole, as pages over a blob, or as a hole. */
static int same_chunk(struct pair *pair, const struct varve_cell *cell, vv_error *err) {
    uint64_t index = 0;
    if (chunks_index_of(cell, &index, err) < 0) return vv_error_code(err);
    if (index < pair->next_chunk) return 1;
    pair->next_chunk = index + 1;
    if (!pair->chunks) pair->chunks = malloc(2 * (size_t)FS_CHUNK_BYTES);
    if (!pair->chunks) return vv_fail_memory(err);

    const struct span span = span_overlap(chunk_span(index), (struct span){0, pair->size});
    uint8_t *const other = pair->chunks + FS_CHUNK_BYTES;
    if (chunks_read(pair->rows[0], pair->files[0], span, pair->chunks, err) < 0 ||
        chunks_read(pair->rows[1], pair->files[1], span, other, err) < 0)
        return vv_error_code(err);
    return memcmp(pair->chunks, other, span_len(span)) == 0;
}

static int same_target(const struct pair *pair, vv_error *err) {
    char targets[2][FS_MAX_TARGET + 1];
    for (size_t i = 0; i < VV_COUNT(targets); i++) {
        const int found = rows_get_target(pair->rows[i], pair->files[i], targets[i], err);
        if (found <= 0)
            return found < 0 ? found : vv_fail(err, -EBADMSG, "a symlink has no target");
    }
    return strcmp(targets[0], targets[1]) == 0;
}

int history_same_content(const struct rows *rows, const struct inode_version *a,
                         const struct inode_version *b, vv_error *err) {
    return history_same_content_in(rows, a, rows, b, err);
}

int history_same_content_in(const struct rows *a_rows, const struct inode_version *a,
                            const struct rows *b_rows, const struct inode_version *b,
                            vv_error *err) {
    if ((a->attr.mode ^ b->attr.mode) & S_IFMT) return 0;
    if (S_ISDIR(a->attr.mode)) return 1;
    if (a->attr.size != b->attr.size || a->attr.rdev != b->attr.rdev) return 0;
    struct pair pair = pair_of(a_rows, a, b);
    pair.rows[1] = b_rows;
    if (S_ISLNK(a->attr.mode)) return same_target(&pair, err);
    const int rc = same_family(&pair, FAMILY_DATA, same_chunk, err);
    free(pair.chunks);
    return rc;
}

int history_same_attributes(const struct rows *rows, const struct inode_version *a,
                            const struct inode_version *b, vv_error *err) {
    if (!same_mode_and_owner(&a->attr, &b->attr)) return 0;
    struct pair pair = pair_of(rows, a, b);
    return same_family(&pair, FAMILY_XATTR, NULL, err);
}

/* ---- Similarity ---- */

static int seek(const struct rows *rows, const struct inode_version *file, uint64_t from,
                enum fs_seek_goal goal, uint64_t *out, vv_error *err) {
    return chunks_seek(rows, (struct fs_ref){file->attr.id, file->as_of},
                       (struct span){from, file->attr.size}, goal, out, err);
}

/* Of two files of one size. */
static int same_holes(const struct rows *rows, const struct inode_version *a,
                      const struct inode_version *b, vv_error *err) {
    if (a->attr.pages != b->attr.pages) return 0;
    if (a->attr.pages == 0 || a->attr.pages == pages_for(a->attr.size)) return 1;
    enum fs_seek_goal goal = FS_SEEK_DATA;
    for (uint64_t at = 0, other = 0; at < a->attr.size;) {
        if (seek(rows, b, at, goal, &other, err) < 0 || seek(rows, a, at, goal, &at, err) < 0)
            return vv_error_code(err);
        if (at != other) return 0;
        goal = goal == FS_SEEK_DATA ? FS_SEEK_HOLE : FS_SEEK_DATA;
    }
    return 1;
}

int history_similarity(const struct rows *rows, struct fs_ref inode,
                       const struct inode_version *original, vv_error *err) {
    struct inode_version other = {.as_of = inode.as_of};
    int rc = rows_get_attr(rows, inode, &other.attr, err);
    if (rc > 0 && history_is_untouched(&other.attr, &original->attr)) return SIMILAR_WHOLLY;
    if (rc > 0) rc = history_same_content(rows, &other, original, err);
    if (rc > 0) rc = same_holes(rows, &other, original, err);
    if (rc <= 0) return rc < 0 ? rc : SIMILAR_NOTHING;
    rc = history_same_attributes(rows, &other, original, err);
    if (rc <= 0) return rc < 0 ? rc : SIMILAR_CONTENT;
    return same_timespec(other.attr.mtime, original->attr.mtime) &&
                   same_timespec(other.attr.atime, original->attr.atime)
               ? SIMILAR_WHOLLY
               : SIMILAR_BUT_FOR_TIMES;
}
