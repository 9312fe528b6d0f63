/* The static functions without a vv_error return as system calls do. */
#include "tools/extract/view_copy.h"

#include <fcntl.h>
#include <fts.h>
#include <inttypes.h>
#include <linux/xattr.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "fs/core/acl.h"
#include "fs/undo/excludes.h"
#include "tools/common/interruption.h"
#include "tools/common/output.h"
#include "tools/extract/extract.h"

enum {
    PIECE_BYTES = 4 << 20 /* Between two looks for a signal. */
};

/* ---- One file ---- */

static int copy_data(int from, int to, off_t size) {
    for (off_t at = 0, hole = 0; at < size;) {
        if (interruption_has_come()) return errno = ECANCELED, -1;
        if (at >= hole) {
            at = lseek(from, at, SEEK_DATA);
            if (at < 0 && errno == ENXIO) break;
            if (at < 0 || (hole = lseek(from, at, SEEK_HOLE)) < 0 || lseek(to, at, SEEK_SET) < 0)
                return -1;
        }
        const ssize_t sent = sendfile(to, from, &at, (size_t)VV_MIN(hole - at, PIECE_BYTES));
        if (sent <= 0) return errno = sent < 0 ? errno : EIO, -1;
    }
    return ftruncate(to, size);
}

static int make_regular(const FTSENT *file, const char *copy) {
    const int from = open(file->fts_path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (from < 0) return -1;
    const int to = open(copy, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    int rc = to < 0 ? -1 : copy_data(from, to, file->fts_statp->st_size);
    const int cause = errno;
    close(from);
    if (to >= 0 && close(to) < 0 && rc == 0)
        rc = -1;
    else if (rc < 0)
        errno = cause;
    return rc;
}

static int make(const FTSENT *file, const char *copy) {
    const struct stat *const st = file->fts_statp;
    if (S_ISDIR(st->st_mode)) return mkdir(copy, S_IRWXU);
    if (S_ISREG(st->st_mode)) return make_regular(file, copy);
    if (!S_ISLNK(st->st_mode))
        return mknod(copy, (st->st_mode & S_IFMT) | S_IRUSR | S_IWUSR, st->st_rdev);
    char target[FS_MAX_TARGET + 1] = "";
    return readlink(file->fts_path, target, FS_MAX_TARGET) < 0 ? -1 : symlink(target, copy);
}

/* A filesystem that cannot hold an attribute is no failure. Without its ACL a file is its owner's
 * alone, since that may have shut some users out. */
static int copy_xattr(const char *source, const char *copy, const char *name, bool has_group,
                      mode_t *mode) {
    uint8_t value[FS_MAX_XATTR];
    const ssize_t len = lgetxattr(source, name, value, sizeof value);
    if (len < 0) return -1;
    const vv_slice bytes = slice_of(value, (size_t)len);
    const bool is_acl = strncmp(name, XATTR_USER_PREFIX, XATTR_USER_PREFIX_LEN) != 0;
    if (is_acl && !acl_is_valid(bytes)) return errno = EIO, -1;
    if (is_acl && !has_group) acl_narrow_for_new_group(value, bytes.len);
    const bool is_set = lsetxattr(copy, name, value, bytes.len, 0) == 0;
    if (strcmp(name, ACL_ACCESS_NAME) == 0)
        *mode = (*mode & ~(mode_t)ACCESSPERMS) |
                (acl_get_mode(bytes) & (is_set ? ACCESSPERMS : S_IRWXU));
    return 0;
}

/* The access ACL goes last, since it may take away the right to set the others. */
static int copy_xattrs(const char *source, const char *copy, bool has_group, mode_t *mode) {
    char names[FS_MAX_XATTR];
    const ssize_t len = llistxattr(source, names, sizeof names);
    bool has_acl = false;
    for (const char *name = names; name - names < len; name += strlen(name) + 1) {
        has_acl |= strcmp(name, ACL_ACCESS_NAME) == 0;
        if ((strncmp(name, XATTR_USER_PREFIX, XATTR_USER_PREFIX_LEN) == 0 ||
             strcmp(name, ACL_DEFAULT_NAME) == 0) &&
            copy_xattr(source, copy, name, has_group, mode) < 0)
            return -1;
    }
    if (len < 0) return -1;
    return has_acl ? copy_xattr(source, copy, ACL_ACCESS_NAME, has_group, mode) : 0;
}

static int tolerate(int rc) {
    return rc < 0 && extraction_is_refusal(errno) ? 0 : rc;
}

static int set_attributes(const struct view_copy *c, const FTSENT *file, const char *copy) {
    const struct stat *const st = file->fts_statp;
    struct stat made;
    if (tolerate(lchown(copy, (uid_t)-1, st->st_gid)) < 0 || lstat(copy, &made) < 0) return -1;
    const bool has_group = made.st_gid == st->st_gid;
    mode_t mode = st->st_mode & (ACCESSPERMS | S_ISVTX);
    if (!has_group) mode = mode_narrow_for_new_group(mode);
    if (has_group && S_ISDIR(st->st_mode)) mode |= st->st_mode & S_ISGID;
    if (!S_ISLNK(st->st_mode) && (copy_xattrs(file->fts_path, copy, has_group, &mode) < 0 ||
                                  tolerate(chmod(copy, mode)) < 0))
        return -1;
    const struct timespec times[] = {st->st_atim, st->st_mtim};
    return c->touches ? 0 : tolerate(utimensat(AT_FDCWD, copy, times, AT_SYMLINK_NOFOLLOW));
}

/* As in files.c, the other names of a file find its first copy in the scratch directory. */
static int place_file(const struct view_copy *c, const FTSENT *file, const char *copy) {
    const bool has_links = file->fts_statp->st_nlink > 1;
    char id[sizeof "ffffffffffffffff"];
    snprintf(id, sizeof id, "%" PRIx64, (uint64_t)file->fts_statp->st_ino);
    if (has_links && linkat(c->staging->scratch_fd, id, AT_FDCWD, copy, 0) == 0) return 0;
    if (make(file, copy) < 0 || set_attributes(c, file, copy) < 0) {
        const int cause = errno;
        unlink(copy);
        return errno = cause, -1;
    }
    if (has_links) (void)linkat(AT_FDCWD, copy, c->staging->scratch_fd, id, 0);
    return 0;
}

/* ---- The walk ---- */

struct walker {
    struct view_copy *copy;
    const char *name;
    const char *shown;
    size_t top_len;
    FTS *tree;
};

/* It is empty, or starts with a slash. */
static const char *below_top(const struct walker *w, const FTSENT *file) {
    return file->fts_path + w->top_len;
}

typedef int file_visitor(struct walker *w, FTSENT *file, vv_error *err);

static int walk(struct walker *w, const char *source, file_visitor *visit, vv_error *err) {
    char top[PATH_MAX];
    w->top_len = (size_t)snprintf(top, sizeof top, "%s", source);
    w->tree = fts_open((char *[]){top, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    if (!w->tree) return vv_fail_errno(err, "open %s", source);
    int rc = 0;
    while (rc == 0) {
        errno = 0;
        FTSENT *const file = fts_read(w->tree);
        if (!file && errno) rc = vv_fail_errno(err, "read %s", source);
        if (!file) break;
        rc =
            interruption_has_come() ? vv_fail(err, -ECANCELED, "interrupted") : visit(w, file, err);
    }
    fts_close(w->tree);
    return rc;
}

static int mark_excluded(struct walker *w, FTSENT *file, vv_error *err) {
    (void)err;
    if (file->fts_level > 0 && !excludes_mark(w->copy->excludes, below_top(w, file) + 1))
        fts_set(w->tree, file, FTS_SKIP);
    return 0;
}

int view_copy_find_excluded(struct view_copy *c, const char *source, vv_error *err) {
    return walk(&(struct walker){.copy = c}, source, mark_excluded, err);
}

/* Returns an errno, or 0. */
static int check_readable(const FTSENT *file) {
    if (file->fts_info == FTS_NS || file->fts_info == FTS_ERR || file->fts_info == FTS_DNR)
        return file->fts_errno;
    const mode_t mode = file->fts_statp->st_mode;
    if (S_ISBLK(mode) || (S_ISCHR(mode) && file->fts_statp->st_rdev != 0)) return EACCES;
    if (!S_ISREG(mode) && !S_ISDIR(mode)) return 0;
    /* The kernel answers access() from the mode alone, but the daemon checks every open. */
    const int fd = open(file->fts_path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0) return errno;
    close(fd);
    return S_ISDIR(mode) && faccessat(AT_FDCWD, file->fts_path, X_OK, AT_EACCESS) < 0 ? errno : 0;
}

static int leave_out(struct walker *w, FTSENT *file, int cause, bool is_denied, vv_error *err) {
    struct view_copy *const c = w->copy;
    fts_set(w->tree, file, FTS_SKIP);
    file->fts_number = 0;
    errno = cause;
    const int rc = vv_fail_errno(err, "%s%s", w->shown, below_top(w, file));
    if (file->fts_level == 0 || cause == ECANCELED || cause == ENOSPC || cause == EDQUOT) return rc;
    c->can_be_partial = !is_denied && !c->is_partial;
    if (c->can_be_partial) return rc;
    output_notice("skipped %s", err->msg);
    ++*(is_denied ? &c->denied : &c->skipped);
    return 0;
}

static int list_file(const struct walker *w, const FTSENT *file, vv_error *err) {
    fputs("A\t", stdout);
    if (output_text(w->shown, err) < 0 || output_text(below_top(w, file), err) < 0)
        return vv_error_code(err);
    puts(file->fts_info == FTS_D ? "/" : "");
    return output_check(err);
}

/* A directory's fts_number says whether it has been made. */
static int copy_file(struct walker *w, FTSENT *file, vv_error *err) {
    struct view_copy *const c = w->copy;
    if (file->fts_level > 0 && excludes_match(c->excludes, below_top(w, file) + 1))
        return fts_set(w->tree, file, FTS_SKIP);
    const bool is_leaving = file->fts_info == FTS_DP;
    if (is_leaving && !file->fts_number) return 0;
    const int refusal = is_leaving ? 0 : check_readable(file);
    if (refusal) return leave_out(w, file, refusal, refusal == EACCES, err);
    if (!c->staging) return list_file(w, file, err);

    char copy[PATH_MAX];
    if (snprintf(copy, sizeof copy, "/proc/self/fd/%d/%s%s", c->staging->fd, w->name,
                 below_top(w, file)) >= PATH_MAX)
        return leave_out(w, file, ENAMETOOLONG, false, err);
    const int rc = is_leaving                ? set_attributes(c, file, copy)
                   : file->fts_info == FTS_D ? make(file, copy)
                                             : place_file(c, file, copy);
    if (rc < 0) return leave_out(w, file, errno, false, err);
    file->fts_number = 1;
    c->created += !is_leaving;
    if (file->fts_info == FTS_F) c->bytes += (uint64_t)file->fts_statp->st_size;
    return 0;
}

int view_copy_run(struct view_copy *c, const char *source, const char *name, const char *shown,
                  vv_error *err) {
    const int rc =
        walk(&(struct walker){.copy = c, .name = name, .shown = shown}, source, copy_file, err);
    return rc < 0 || !c->staging ? rc : staging_clear_scratch(c->staging, err);
}
