#include "fs/history/history_mark.h"

#include "fs/history/dir_policies.h"
#include "fs/history/retained.h"
#include "fs/history/trees.h"

bool history_mark_is_set(struct fs *fs, struct fs_ref dir) {
    return retained_is_marked(fs_rows(fs)->db, dir);
}

/* The rule holds in every tree, and nothing that is done in a branch may cost its parent history.
 */
static int refuse_if_inherited(const struct rows *rows, uint64_t id, vv_error *err) {
    const struct fs_ref at_fork = {id, tree_forked(rows)};
    const int found = at_fork.as_of ? rows_get_attr(rows, at_fork, &(struct fs_attr){0}, err) : 0;
    return found > 0 ? -EPERM : found;
}

static int change(struct fs *fs, uint64_t id, bool is_marked) {
    vv_error err;
    int rc = refuse_if_inherited(fs_rows(fs), id, &err);
    if (rc == 0) rc = ignore_rules_begin_change(fs, &err);
    if (rc == 0) rc = (is_marked ? ignore_rule_mark : ignore_rule_unmark)(fs_rows(fs), id, &err);
    if (rc == 0) ignore_rules_end_change(fs, id);
    if (rc == -ENOENT) return -ENODATA;
    return rc == 0 || rc == -EPERM ? rc : fs_fault(fs, fs_live(id), &err);
}

int history_mark_set(struct fs *fs, uint64_t id, vv_slice value, unsigned flags) {
    struct fs_attr attr;
    const int rc = fs_getattr(fs, fs_live(id), &attr);
    if (rc < 0) return rc;
    if (!fs_holds_history(&attr)) return fs_set_xattr(fs, id, FS_HISTORY_NAME, value, flags);
    const bool exists = history_mark_is_set(fs, fs_live(id));
    if (exists && flags & FS_XATTR_CREATE) return -EEXIST;
    if (!exists && flags & FS_XATTR_REPLACE) return -ENODATA;
    if (!slice_equal(value, slice_of_string(FS_HISTORY_OFF))) return -EINVAL;
    if (!S_ISDIR(attr.mode)) return -ENOTDIR;
    if (id == FS_ROOT_ID) return -EPERM;
    return exists ? 0 : change(fs, id, true);
}

int history_mark_remove(struct fs *fs, uint64_t id) {
    return history_mark_is_set(fs, fs_live(id)) ? change(fs, id, false)
                                                : fs_remove_xattr(fs, id, FS_HISTORY_NAME);
}
