#include "tools/extract/attributes.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "fs/core/acl.h"
#include "fs/core/xattrs.h"

/* The calls for extended attributes take no directory, and the whole path may be too long. */
struct short_path {
    char text[sizeof "/proc/self/fd/2147483647/" + FS_MAX_NAME];
};

static struct short_path short_path_of(const struct extracted *file) {
    struct short_path path;
    snprintf(path.text, sizeof path.text, "/proc/self/fd/%d/%s", file->dir_fd, file->name);
    return path;
}

static bool has_prefix(const char *name, const char *prefix) {
    return strncmp(name, prefix, strlen(prefix)) == 0;
}

bool attributes_is_label(const char *name) {
    return xattrs_check_name(name) < 0 ||
           (has_prefix(name, "security.") && strcmp(name, FS_CAPABILITY_NAME) != 0);
}

/* ---- Extended attributes ---- */

/* ext4 says ENOSPC of a value that is too large for it, too. */
static bool has_run_out_of_space(const struct extracted *file) {
    struct statvfs disk;
    return errno == ENOSPC && fstatvfs(file->dir_fd, &disk) == 0 && disk.f_bavail == 0;
}

static int put_xattr(struct extraction *x, const struct extracted *file, const char *name,
                     vv_slice value, mode_t *mode, vv_error *err) {
    if (lsetxattr(short_path_of(file).text, name, value.ptr, value.len, 0) == 0) return 0;
    const int cause = errno;
    if (has_run_out_of_space(file) ||
        !(extraction_is_refusal(cause) || cause == ENOSPC || cause == E2BIG || cause == ERANGE))
        return vv_fail_errno(err, "set the attribute %s", name);
    /* With an ACL these bits are only a mask. Without it they would be the group's rights. */
    if (strcmp(name, ACL_ACCESS_NAME) == 0) *mode &= ~(mode_t)S_IRWXG;
    return extraction_note_loss(x, LOSS_XATTRS, err);
}

static int set_xattr(struct extraction *x, const struct extracted *file, const char *name,
                     mode_t *mode, vv_error *err) {
    if (x->drops_privileges && (has_prefix(name, "security.") || has_prefix(name, "trusted.")))
        return extraction_note_loss(x, LOSS_PRIVILEGES, err);
    struct varve_cell *cell = NULL;
    int rc = rows_get_xattr(x->source.rows, extraction_ref(x, file), name, &cell, err);
    if (rc > 0) rc = put_xattr(x, file, name, cell->value, mode, err);
    varve_cell_free(cell);
    return rc;
}

/* A mount shows it as an extended attribute, but it is stored as an ignore rule. */
static int set_history_mark(struct extraction *x, const struct extracted *file, mode_t *mode,
                            vv_error *err) {
    if (!S_ISDIR(file->attr.mode) ||
        !retained_is_marked(x->source.rows->db, extraction_ref(x, file)))
        return 0;
    return put_xattr(x, file, FS_HISTORY_NAME, slice_of_string(FS_HISTORY_OFF), mode, err);
}

static int set_xattrs(struct extraction *x, const struct extracted *file, mode_t *mode,
                      vv_error *err) {
    struct buf names = {0};
    int rc = rows_list_xattrs(x->source.rows, extraction_ref(x, file), &names, err);
    bool has_acl = false;
    for (size_t at = 0; rc >= 0 && at < names.len; at += strlen((char *)names.ptr + at) + 1) {
        const char *const name = (char *)names.ptr + at;
        if (strcmp(name, ACL_ACCESS_NAME) == 0)
            has_acl = true;
        else
            rc = set_xattr(x, file, name, mode, err);
    }
    buf_free(&names);
    /* Last, since it sets the mode, which may take away the right to set the others. */
    return rc >= 0 && has_acl ? set_xattr(x, file, ACL_ACCESS_NAME, mode, err) : rc;
}

int attributes_strip(const struct extracted *dir, vv_error *err) {
    (void)fchmodat(dir->dir_fd, dir->name, S_IRWXU, 0);
    char names[FS_MAX_XATTR];
    const struct short_path path = short_path_of(dir);
    const ssize_t len = llistxattr(path.text, names, sizeof names);
    if (len < 0 && errno != ENOTSUP) return vv_fail_errno(err, "list extended attributes");
    for (const char *name = names; name - names < len; name += strlen(name) + 1) {
        if (!attributes_is_label(name) && lremovexattr(path.text, name) < 0)
            return vv_fail_errno(err, "remove the attribute %s", name);
    }
    return 0;
}

/* ---- The rest ---- */

/* What a filesystem refuses, or silently ignores, shows in the end. */
static int tolerate(int result, const char *what, vv_error *err) {
    return result == 0 || extraction_is_refusal(errno) ? 0 : vv_fail_errno(err, "set its %s", what);
}

static int set_owner(const struct extracted *file, vv_error *err) {
    const struct fs_attr *const attr = &file->attr;
    int rc = fchownat(file->dir_fd, file->name, attr->uid, attr->gid, AT_SYMLINK_NOFOLLOW);
    if (rc < 0 && extraction_is_refusal(errno))
        rc = fchownat(file->dir_fd, file->name, (uid_t)-1, attr->gid, AT_SYMLINK_NOFOLLOW);
    return tolerate(rc, "owner", err);
}

static int look_at(const struct extracted *file, struct stat *out, vv_error *err) {
    if (fstatat(file->dir_fd, file->name, out, AT_SYMLINK_NOFOLLOW) == 0) return 0;
    return vv_fail_errno(err, "stat");
}

static bool has_owner(const struct stat *st, const struct fs_attr *attr) {
    return st->st_uid == attr->uid && st->st_gid == attr->gid;
}

/* A program that could not get its owner must not run as the caller instead. */
static int limit_privileges(struct extraction *x, const struct extracted *file, mode_t *mode,
                            vv_error *err) {
    if (!S_ISREG(file->attr.mode) || !(*mode & (S_ISUID | S_ISGID))) return 0;
    struct stat st;
    if (look_at(file, &st, err) < 0) return vv_error_code(err);
    if (has_owner(&st, &file->attr) && !x->drops_privileges) return 0;
    *mode &= ~(mode_t)(S_ISUID | S_ISGID);
    return extraction_note_loss(x, x->drops_privileges ? LOSS_PRIVILEGES : LOSS_MODE, err);
}

int attributes_set_times(const struct extracted *file) {
    const struct timespec times[] = {file->attr.atime, file->attr.mtime};
    return utimensat(file->dir_fd, file->name, times, AT_SYMLINK_NOFOLLOW);
}

static int note_losses(struct extraction *x, const struct extracted *file, mode_t mode,
                       vv_error *err) {
    struct stat st;
    int rc = look_at(file, &st, err);
    if (rc == 0 && !has_owner(&st, &file->attr)) rc = extraction_note_loss(x, LOSS_OWNER, err);
    if (rc == 0 && !S_ISLNK(st.st_mode) && (st.st_mode & ALLPERMS) != mode)
        rc = extraction_note_loss(x, LOSS_MODE, err);
    if (rc == 0 && !x->touches && !same_timespec(st.st_mtim, file->attr.mtime))
        rc = extraction_note_loss(x, LOSS_TIME, err);
    return rc;
}

/* In this order, since a new owner drops capabilities, and an ACL changes the mode. */
int attributes_set(struct extraction *x, const struct extracted *file, vv_error *err) {
    mode_t mode = file->attr.mode & ALLPERMS;
    if (set_owner(file, err) < 0 || limit_privileges(x, file, &mode, err) < 0 ||
        set_history_mark(x, file, &mode, err) < 0 ||
        (file->attr.xattr_list_bytes && set_xattrs(x, file, &mode, err) < 0) ||
        (!S_ISLNK(file->attr.mode) &&
         tolerate(fchmodat(file->dir_fd, file->name, mode, 0), "mode", err) < 0) ||
        (!x->touches && tolerate(attributes_set_times(file), "times", err) < 0))
        return vv_error_code(err);
    return note_losses(x, file, mode, err);
}
