#include "tools/mount/adopt/pass.h"

#include <unistd.h>

#include "fs/core/file.h"
#include "tools/mount/adopt/xattrs.h"

/* The copy trusted SEEK_HOLE, which some filesystems get wrong. So holes are read too, wherever
 * that is cheap or the file has more blocks than its data explains. */
#define SMALL_FILE_BYTES (16 * VV_MIB)
#define SMALL_HOLE_BYTES VV_MIB
#define OVERHEAD_BYTES (64 * VV_KIB) /* Blocks hold attributes too, */
#define OVERHEAD_PART 128            /* and an index of the data. */

static int differs(const struct original *file, const char *what, vv_error *err) {
    return original_fail(file, err, -EAGAIN, "differs from its copy in %s", what);
}

/* NULL if there is none. */
static const char *difference_in_attributes(const struct stat *st, const struct fs_attr *copy) {
    if (st->st_mode != copy->mode) return "type or mode";
    if (st->st_uid != copy->uid || st->st_gid != copy->gid) return "owner";
    if (S_ISREG(st->st_mode) && (uint64_t)st->st_size != copy->size) return "size";
    if (st->st_mtim.tv_sec != copy->mtime.tv_sec || st->st_mtim.tv_nsec != copy->mtime.tv_nsec) {
        return "modification time";
    }
    const bool is_device = S_ISCHR(st->st_mode) || S_ISBLK(st->st_mode);
    return is_device && st->st_rdev != copy->rdev ? "device number" : NULL;
}

/* Returns 1 or 0. */
static int has_credible_holes(const struct original *file, vv_error *err) {
    const uint64_t size = (uint64_t)file->st.st_size;
    if (size <= SMALL_FILE_BYTES) return 0;
    uint64_t found = 0;
    for (uint64_t data = 0, hole = 0; hole < size; found += hole - data) {
        if (original_seek(file, hole, SEEK_DATA, &data, err) < 0 ||
            original_seek(file, data, SEEK_HOLE, &hole, err) < 0) {
            return vv_error_code(err);
        }
    }
    const uint64_t overhead =
        found ? OVERHEAD_BYTES + found / OVERHEAD_PART : (uint64_t)file->st.st_blksize;
    return original_bytes(file) <= found + overhead;
}

/* Moves *offset past what is a large hole on both sides. */
static int skip_holes(struct pass *pass, const struct original *file, uint64_t id, uint64_t *offset,
                      vv_error *err) {
    uint64_t in_original = 0;
    if (original_seek(file, *offset, SEEK_DATA, &in_original, err) < 0) return vv_error_code(err);
    if (in_original <= *offset + SMALL_HOLE_BYTES) return 0;
    const struct span hole = {*offset, in_original};
    return pass_check_rows(
        file, chunks_seek(pass->rows, fs_live(id), hole, FS_SEEK_DATA, offset, err), err);
}

struct comparison {
    struct pass *pass;
    const struct original *file;
    bool has_failed; /* Here, and not in the store. */
};

static int compare_piece(void *context, uint64_t offset, vv_slice piece, vv_error *err) {
    struct comparison *const c = context;
    int rc = original_read(c->file, offset, piece.len, c->pass->content, err);
    if (rc == 0 && memcmp(c->pass->content, piece.ptr, piece.len) != 0)
        rc = differs(c->file, "content", err);
    progress_within_item(&c->pass->progress, piece.len);
    c->has_failed = rc < 0;
    return rc;
}

static int verify_content(struct pass *pass, const struct original *file,
                          const struct fs_attr *copy, vv_error *err) {
    const int may_skip = has_credible_holes(file, err);
    if (may_skip < 0) return may_skip;
    const uint64_t step = may_skip && file_has_holes(copy) ? SMALL_HOLE_BYTES : CONTENT_MAX_BYTES;
    struct comparison c = {pass, file, false};
    for (uint64_t offset = 0; offset < copy->size; offset += step) {
        if (may_skip && skip_holes(pass, file, copy->id, &offset, err) < 0) {
            return vv_error_code(err);
        }
        const struct span span = {offset, VV_MIN(copy->size, offset + step)};
        if (content_read(pass->reader, fs_live(copy->id), span, compare_piece, &c, err) < 0) {
            if (!c.has_failed) original_prefix_error(file, err);
            return vv_error_code(err);
        }
    }
    return 0;
}

static int verify_target(struct pass *pass, const struct original *file, uint64_t id,
                         vv_error *err) {
    char target[FS_MAX_TARGET + 1] = "";
    if (original_read_link(file, pass->content, sizeof target, err) < 0 ||
        pass_check_rows(file, rows_get_target(pass->rows, fs_live(id), target, err), err) < 0) {
        return vv_error_code(err);
    }
    return strcmp(pass->content, target) == 0 ? 0 : differs(file, "target", err);
}

static int verify(struct pass *pass, const struct original *file, const struct fs_attr *copy,
                  bool reads_content, vv_error *err) {
    if (!links_allow(&pass->links, &file->st, copy)) return differs(file, "hard links", err);
    if (links_copy_of(&pass->links, &file->st)) return 0; /* Done under another name. */
    const char *const difference = difference_in_attributes(&file->st, copy);
    if (difference) return differs(file, difference, err);
    const int same = xattrs_are_same(pass, file, copy, err);
    if (same <= 0) return same < 0 ? same : differs(file, "extended attributes", err);
    if ((S_ISREG(copy->mode) && reads_content && verify_content(pass, file, copy, err) < 0) ||
        (S_ISLNK(copy->mode) && verify_target(pass, file, copy->id, err) < 0)) {
        return vv_error_code(err);
    }
    return links_pair(&pass->links, &file->st, copy->id, err);
}

int verify_file(struct pass *pass, const struct original *file, const struct fs_attr *copy,
                vv_error *err) {
    return verify(pass, file, copy, true, err);
}

int verify_all_but_content(struct pass *pass, const struct original *file,
                           const struct fs_attr *copy, vv_error *err) {
    return verify(pass, file, copy, false, err);
}

static int verify_tree(void *context, const struct original *file, vv_error *err) {
    struct pass_dir *const dir = context;
    struct fs_attr copy;
    const int found = pass_find_copy(dir, file, &copy, err);
    if (found <= 0) return found < 0 ? found : original_fail(file, err, -EAGAIN, "has no copy");
    if (verify_file(dir->pass, file, &copy, err) < 0) return vv_error_code(err);
    dir->visited++;
    progress_finish_item(&dir->pass->progress, original_bytes(file));
    if (!S_ISDIR(copy.mode)) return 0;
    struct pass_dir below = {.pass = dir->pass, .id = copy.id};
    if (original_visit_children(file, verify_tree, &below, err) < 0) return vv_error_code(err);
    return below.visited == copy.size ? 0 : differs(file, "the names that it holds", err);
}

int verify_folder(struct fs *fs, const char *path, struct amount total, vv_error *err) {
    return pass_run(fs, path, "verifying", total, verify_tree, err);
}
