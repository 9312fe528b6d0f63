#include "fs/merge/branch_diff.h"

#include "fs/core/branch_scratch.h"
#include "fs/history/diff_lines.h"
#include "fs/merge/branch_changes.h"

/* ---- Counting ---- */

static int count(void *context, const struct branch_change *change, vv_error *err) {
    (void)err;
    struct unmerged *const u = context;
    const struct fs_attr *const now = &change->now.version.attr;
    u->has_ignored |= change_leaves_ignored_files(change);
    if (!change_is_real(change)) return 0;
    if (!now->id)
        u->deleted++;
    else if (!change->base.version.attr.id)
        u->added++;
    else
        u->changed++;
    return 0;
}

int branch_count_unmerged(const struct rows *branch, struct unmerged *out, vv_error *err) {
    *out = (struct unmerged){0};
    struct branch_changes *changes = NULL;
    int rc = branch_changes_open(branch, VARVE_PRESENT, &changes, err);
    if (rc == 0) rc = branch_changes_list(changes, count, out, err);
    branch_changes_close(changes);
    if (rc < 0 || out->has_ignored) return rc;
    rc = branch_scratch_has_changed(branch, err);
    out->has_ignored = rc > 0;
    return VV_MIN(rc, 0);
}

/* ---- Listing ---- */

struct comparing {
    struct diff_lines lines;
    struct buf old_path;
    struct buf new_path;
};

static int find_state(const struct rows *rows, const struct branch_link *link,
                      struct file_state *out, struct buf *path, vv_error *err) {
    *out = (struct file_state){branch_link_inode(link), .mode = link->version.attr.mode};
    if (!out->file.id) return 0;
    const struct subtree root = {{FS_ROOT_ID, out->file.as_of}, ""};
    const struct fs_name name = {out->file.id == FS_ROOT_ID ? 0 : link->name.dir, link->name.name};
    const int found = links_get_path(rows, &root, name, path, err);
    return found ? found : vv_fail(err, -EBADMSG, "a directory's links and entries disagree");
}

static int add_change(void *context, const struct branch_change *change, vv_error *err) {
    struct comparing *const c = context;
    const bool is_real = change_is_real(change);
    if (change->is_ignored || (!is_real && !c->lines.request->visit_patch)) return 0;
    struct revision revision;
    if (find_state(c->lines.rows, &change->base, &revision.old, &c->old_path, err) < 0 ||
        find_state(c->lines.rows, &change->now, &revision.new, &c->new_path, err) < 0)
        return vv_error_code(err);
    const struct path_change line = {
        (const char *)(revision.old.file.id ? c->old_path : c->new_path).ptr,
        (const char *)(revision.new.file.id ? c->new_path : c->old_path).ptr, change->is_moved,
        &revision, 1};
    if (!is_real && strcmp(line.old_path, line.path) == 0) return 0;
    return diff_lines_add(&c->lines, &line, err);
}

int branch_diff(const struct rows *branch, const struct diff_request *request, vv_error *err) {
    struct comparing c = {0};
    struct branch_changes *changes = NULL;
    int rc = branch_changes_open(branch, VARVE_PRESENT, &changes, err);
    /* A patch has to rename each file in a directory whose path has changed. */
    if (rc == 0 && request->visit_patch) branch_changes_include_moved(changes);
    if (rc == 0) rc = diff_lines_open(branch, request, &c.lines, err);
    if (rc == 0) rc = branch_changes_list(changes, add_change, &c, err);
    if (rc == 0) rc = diff_lines_visit(&c.lines, err);
    diff_lines_close(&c.lines);
    branch_changes_close(changes);
    buf_free(&c.old_path);
    buf_free(&c.new_path);
    return rc;
}
