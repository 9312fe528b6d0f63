#include "fs/undo/likeness.h"

#include "fs/core/chunks.h"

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

/* Every change sets the ctime, to the nanosecond. This spares most of a large tree any scan. */
static bool is_untouched(const struct fs_attr *a, const struct fs_attr *b) {
    return a->id == b->id && same_timespec(a->ctime, b->ctime) && a->size == b->size &&
           same_timespec(a->mtime, b->mtime);
}

int history_similarity(const struct rows *rows, struct fs_ref inode,
                       const struct inode_version *original, vv_error *err) {
    struct inode_version other = {.as_of = inode.as_of};
    int rc = rows_get_attr(rows, inode, &other.attr, err);
    if (rc > 0 && is_untouched(&other.attr, &original->attr)) return SIMILAR_WHOLLY;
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
