#include "tools/mount/adopt/xattrs.h"

#include <sys/xattr.h>
#include <unistd.h>

#include "fs/core/xattrs.h"
#include "fs/history/history_mark.h"
#include "fs/history/retained.h"
#include "tools/extract/attributes.h"

/* Returns the length of the list. */
static int list_original(const struct original *file, char names[static FS_MAX_XATTR],
                         vv_error *err) {
    const ssize_t len = listxattr(original_path(file).text, names, FS_MAX_XATTR);
    if (len >= 0) return (int)len;
    return errno == ENOTSUP ? 0 : original_fail_errno(file, err, "list extended attributes");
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
    const ssize_t len = getxattr(original_path(file).text, name, pass->content, FS_MAX_XATTR);
    if (len < 0 && errno == ENODATA) return original_fail(file, err, -EAGAIN, "has lost %s", name);
    if (len < 0) return original_fail_errno(file, err, "read the attribute %s", name);
    *out = slice_of(pass->content, (size_t)len);
    return 0;
}

/* Returns whether the copy has the same value; or if it has none, whether that is harmless. Adds
 * the bytes that the name takes in the copy's list. */
static int is_same(struct pass *pass, const struct original *file, uint64_t id, const char *name,
                   size_t *list_bytes, vv_error *err) {
    struct varve_cell *cell = NULL;
    if (pass_check_rows(file, rows_get_xattr(pass->rows, fs_live(id), name, &cell, err), err) < 0)
        return vv_error_code(err);
    if (!cell && strcmp(name, FS_HISTORY_NAME) == 0)
        return retained_is_marked(pass->rows->db, fs_live(id));
    if (!cell) return pass->ignores_labels && attributes_is_label(name);
    *list_bytes += strlen(name) + 1;
    vv_slice value = SLICE_EMPTY;
    int rc = read_original(pass, file, name, &value, err);
    if (rc == 0) rc = slice_equal(value, cell->value);
    varve_cell_free(cell);
    return rc;
}

int xattrs_are_same(struct pass *pass, const struct original *file, const struct fs_attr *copy,
                    vv_error *err) {
    const char *const names = pass->xattr_names;
    const int len = list_original(file, pass->xattr_names, err);
    int rc = len < 0 ? len : 1;
    size_t list_bytes = 0;
    for (const char *name = names; rc > 0 && name < names + len; name = next_name(name))
        rc = is_same(pass, file, copy->id, name, &list_bytes, err);
    return rc > 0 ? list_bytes == copy->xattr_list_bytes : rc;
}

static int remove_all(struct pass *pass, const struct original *file, uint64_t id, vv_error *err) {
    const char *const names = pass->xattr_names;
    const ssize_t len = fs_list_xattrs(pass->fs, fs_live(id), pass->xattr_names, FS_MAX_XATTR);
    int rc = pass_check(file, len, err);
    if (rc == 0 && history_mark_is_set(pass->fs, fs_live(id)))
        rc = pass_check(file, history_mark_remove(pass->fs, id), err);
    for (const char *name = names; rc == 0 && name < names + len; name = next_name(name)) {
        rc = pass_check(file, fs_remove_xattr(pass->fs, id, name), err);
    }
    return rc;
}

int xattrs_copy(struct pass *pass, const struct original *file, uint64_t id, vv_error *err) {
    if (remove_all(pass, file, id, err) < 0) return vv_error_code(err);
    const int len = list_original(file, pass->xattr_names, err);
    if (len < 0) return len;
    const char *const names = pass->xattr_names;
    for (const char *name = names; name < names + len; name = next_name(name)) {
        vv_slice value = SLICE_EMPTY;
        if (read_original(pass, file, name, &value, err) < 0) return vv_error_code(err);
        const int rc = strcmp(name, FS_HISTORY_NAME) == 0
                           ? history_mark_set(pass->fs, id, value, 0)
                           : fs_set_xattr(pass->fs, id, name, value, 0);
        if (rc < 0) {
            return original_fail(file, err, rc, "cannot store the attribute %s: %s", name,
                                 strerror(-rc));
        }
    }
    return 0;
}
