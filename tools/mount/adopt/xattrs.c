#include "tools/mount/adopt/xattrs.h"

#include <sys/xattr.h>
#include <unistd.h>

#include "fs/core/xattrs.h"

/* Both return the length of the list. */
static int list_original(const struct original *file, char names[static FS_MAX_XATTR],
                         vv_error *err) {
    const ssize_t len = listxattr(original_path(file).text, names, FS_MAX_XATTR);
    if (len >= 0) return (int)len;
    return errno == ENOTSUP ? 0 : original_fail_errno(file, err, "list extended attributes");
}

static int list_copy(struct pass *pass, const struct original *file, uint64_t id, vv_error *err) {
    const ssize_t len = fs_list_xattrs(pass->fs, fs_live(id), pass->copy.xattr_names, FS_MAX_XATTR);
    return len >= 0 ? (int)len : pass_check(file, len, err);
}

static const char *next_name(const char *name) {
    return name + strlen(name) + 1;
}

int xattrs_survey(const struct original *file, vv_error *err) {
    char names[FS_MAX_XATTR];
    const int len = list_original(file, names, err);
    if (len < 0) return len;
    for (const char *name = names; name < names + len; name = next_name(name)) {
        /* Elsewhere the name means nothing, so its owner was free to set it. */
        if (strcmp(name, FS_HISTORY_NAME) == 0 && file->st.st_uid != geteuid()) {
            return original_fail(file, err, -EPERM,
                                 "belongs to another user, whose attribute %s would turn history "
                                 "off; remove it with 'setfattr -x'",
                                 name);
        }
        if (xattrs_check_name(name) == 0) continue;
        return original_fail(file, err, -EOPNOTSUPP,
                             "varve cannot store the attribute %s; remove it with 'setfattr -x', "
                             "or move the file out",
                             name);
    }
    return 0;
}

static int read_original(struct pass *pass, const struct original *file, const char *name,
                         vv_slice *out, vv_error *err) {
    const ssize_t len =
        getxattr(original_path(file).text, name, pass->original.content, FS_MAX_XATTR);
    if (len < 0 && errno == ENODATA) return original_fail(file, err, -EAGAIN, "has lost %s", name);
    if (len < 0) return original_fail_errno(file, err, "read the attribute %s", name);
    *out = slice_of(pass->original.content, (size_t)len);
    return 0;
}

int xattrs_are_same(struct pass *pass, const struct original *file, uint64_t id, vv_error *err) {
    const int len = list_original(file, pass->original.xattr_names, err);
    const int copy_len = len < 0 ? len : list_copy(pass, file, id, err);
    if (copy_len < 0 || copy_len != len) return VV_MIN(copy_len, 0);
    const char *const names = pass->original.xattr_names;
    for (const char *name = names; name < names + len; name = next_name(name)) {
        vv_slice value = SLICE_EMPTY;
        if (read_original(pass, file, name, &value, err) < 0) return vv_error_code(err);
        const ssize_t got =
            fs_get_xattr(pass->fs, fs_live(id), name, pass->copy.content, FS_MAX_XATTR);
        if (got < 0) return got == -ENODATA ? 0 : pass_check(file, got, err);
        if (!slice_equal(value, slice_of(pass->copy.content, (size_t)got))) return 0;
    }
    return 1;
}

static int remove_all(struct pass *pass, const struct original *file, uint64_t id, vv_error *err) {
    const int len = list_copy(pass, file, id, err);
    int rc = VV_MIN(len, 0);
    const char *const names = pass->copy.xattr_names;
    for (const char *name = names; rc == 0 && name < names + len; name = next_name(name)) {
        rc = pass_check(file, fs_remove_xattr(pass->fs, id, name), err);
    }
    return rc;
}

int xattrs_copy(struct pass *pass, const struct original *file, uint64_t id, vv_error *err) {
    if (remove_all(pass, file, id, err) < 0) return vv_error_code(err);
    const int len = list_original(file, pass->original.xattr_names, err);
    if (len < 0) return len;
    const char *const names = pass->original.xattr_names;
    for (const char *name = names; name < names + len; name = next_name(name)) {
        vv_slice value = SLICE_EMPTY;
        if (read_original(pass, file, name, &value, err) < 0) return vv_error_code(err);
        const int rc = fs_set_xattr(pass->fs, id, name, value, 0);
        if (rc < 0) {
            return original_fail(file, err, rc, "cannot store the attribute %s: %s", name,
                                 strerror(-rc));
        }
    }
    return 0;
}
