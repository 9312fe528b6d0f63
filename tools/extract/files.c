/* Copies one file that is no directory. The first copy of an inode with several names is linked
 * into the scratch directory under the inode's id and time, where its other names find it. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "fs/core/file.h"
#include "tools/extract/attributes.h"

/* ---- Content ---- */

struct writing {
    struct extraction *x;
    int fd;
    uint64_t end;
};

static int write_piece(void *context, uint64_t offset, vv_slice piece, vv_error *err) {
    struct writing *const w = context;
    for (w->end = offset; w->end < offset + piece.len;) {
        const vv_slice rest = slice_from(piece, w->end - offset);
        const ssize_t written = pwrite(w->fd, rest.ptr, rest.len, (off_t)w->end);
        if (written < 0) return vv_fail_errno(err, "write");
        w->end += (uint64_t)written;
    }
    progress_within_item(&w->x->source.progress, piece.len);
    return piece.len == CONTENT_PIECE_BYTES ? extraction_check_going(w->x, err) : 0;
}

static int write_content(struct extraction *x, const struct extracted *file, int fd,
                         vv_error *err) {
    const struct fs_ref ref = extraction_ref(x, file);
    const uint64_t size = file->attr.size;
    struct writing w = {x, fd, 0};
    for (struct span data = {0}; data.to < size;) {
        data = (struct span){data.to, size};
        if (file_has_holes(&file->attr) &&
            (chunks_seek(x->source.rows, ref, data, FS_SEEK_DATA, &data.from, err) < 0 ||
             chunks_seek(x->source.rows, ref, data, FS_SEEK_HOLE, &data.to, err) < 0))
            return vv_wrap(err, "in the store");
        if (content_read(x->reader, ref, data, write_piece, &w, err) < 0) return vv_error_code(err);
    }
    return w.end < size && ftruncate(fd, (off_t)size) < 0 ? vv_fail_errno(err, "set its size") : 0;
}

/* ---- Making ---- */

static int make_regular(struct extraction *x, const struct extracted *file, bool *is_made,
                        vv_error *err) {
    const int fd = openat(file->dir_fd, file->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                          S_IRUSR | S_IWUSR);
    if (fd < 0) return vv_fail_errno(err, "make it");
    *is_made = true;
    int rc = write_content(x, file, fd, err);
    /* NFS writes at the latest when a file is closed, and that would move its time. */
    if (rc == 0 && close(dup(fd)) < 0) rc = vv_fail_errno(err, "write");
    if (rc == 0) rc = attributes_set(x, file, err);
    if (rc == 0 && x->source.path.depth == 0 && fsync(fd) < 0) rc = vv_fail_errno(err, "sync");
    close(fd);
    return rc;
}

static int make_special(struct extraction *x, const struct extracted *file, vv_error *err) {
    const mode_t type = file->attr.mode & S_IFMT;
    if (S_ISLNK(type)) {
        char target[FS_MAX_TARGET + 1];
        const int found = rows_get_target(x->source.rows, extraction_ref(x, file), target, err);
        if (found <= 0) return found ? found : vv_fail(err, -EBADMSG, "its target is missing");
        if (symlinkat(target, file->dir_fd, file->name) == 0) return 0;
        return vv_fail_errno(err, "make a symlink");
    }
    const bool is_device = S_ISCHR(type) || S_ISBLK(type);
    if (is_device && x->drops_privileges)
        return vv_fail(err, -EPERM, "a device is not copied from another user's store");
    if (mknodat(file->dir_fd, file->name, type | S_IRUSR | S_IWUSR, file->attr.rdev) == 0) return 0;
    return vv_fail_errno(err, "make a %s", is_device ? "device" : "FIFO or socket");
}

static int make(struct extraction *x, const struct extracted *file, vv_error *err) {
    bool is_made = false;
    int rc = extraction_check_going(x, err);
    if (rc == 0 && S_ISREG(file->attr.mode)) {
        rc = make_regular(x, file, &is_made, err);
    } else if (rc == 0) {
        rc = make_special(x, file, err);
        is_made = rc != -EEXIST; /* exFAT makes a regular file, and then fails. */
        if (rc == 0) rc = attributes_set(x, file, err);
    }
    if (rc == 0 || !is_made || unlinkat(file->dir_fd, file->name, 0) == 0 ||
        faccessat(file->dir_fd, file->name, F_OK, AT_SYMLINK_NOFOLLOW) < 0)
        return rc;
    return vv_fail(err, -ECANCELED, "cannot delete a copy that is incomplete");
}

static int clear_name(struct extraction *x, const struct extracted *file, vv_error *err) {
    if (!x->check) return 0;
    x->changes++;
    return staging_remove(x->staging, file->dir_fd, file->name, err);
}

static int keep_or_make(struct extraction *x, const struct extracted *file, vv_error *err) {
    const int is_right = x->check ? x->check(x->context, file, err) : 0;
    if (is_right != 0) return VV_MIN(is_right, 0);
    return clear_name(x, file, err) < 0 ? vv_error_code(err) : make(x, file, err);
}

/* ---- Hard links ---- */

static bool cannot_link(int number) {
    return extraction_is_refusal(number) || number == EMLINK;
}

/* Returns 1, or 0 if the file needs a copy of its own. */
static int link_to_first(struct extraction *x, const struct extracted *file, const char *id,
                         vv_error *err) {
    const int scratch_fd = x->staging->scratch_fd;
    struct stat first;
    struct stat st;
    if (fstatat(scratch_fd, id, &first, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? 0 : vv_fail_errno(err, "find its other names");
    if (x->check && fstatat(file->dir_fd, file->name, &st, AT_SYMLINK_NOFOLLOW) == 0 &&
        st.st_ino == first.st_ino)
        return 1;
    if (clear_name(x, file, err) < 0) return vv_error_code(err);
    if (linkat(scratch_fd, id, file->dir_fd, file->name, 0) == 0) return 1;
    if (!cannot_link(errno) || unlinkat(scratch_fd, id, 0) < 0)
        return vv_fail_errno(err, "link it");
    return extraction_note_loss(x, LOSS_LINKS, err);
}

int extraction_place_file(struct extraction *x, const struct extracted *file, vv_error *err) {
    if (file->attr.nlink <= 1 || x->source.path.depth == 0) return keep_or_make(x, file, err);
    char id[sizeof "ffffffffffffffff@ffffffffffffffff"];
    snprintf(id, sizeof id, "%" PRIx64 "@%" PRIx64, file->attr.id, (uint64_t)x->source.as_of);
    const int is_linked = link_to_first(x, file, id, err);
    if (is_linked != 0) return VV_MIN(is_linked, 0);
    if (keep_or_make(x, file, err) < 0) return vv_error_code(err);
    if (linkat(file->dir_fd, file->name, x->staging->scratch_fd, id, 0) == 0) return 0;
    return cannot_link(errno) ? extraction_note_loss(x, LOSS_LINKS, err)
                              : vv_fail_errno(err, "link it");
}
