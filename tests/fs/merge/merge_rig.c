#include "tests/fs/merge/merge_rig.h"

#include "fs/merge/branch_diff.h"

static int add_ignored(void *items, const char *path) {
    return items ? rig_add_item(items, "ignored ", path) : 0;
}

int rig_try_merge(struct fs_rig *branch, struct branch_merge_request request,
                  struct merge_result *out) {
    request.how.report = rig_merge_listener(request.how.report.context);
    request.ignored = add_ignored;
    return branch_merge(branch->fs, &request, out, &test_error);
}

struct merge_result rig_merge(struct fs_rig *branch, struct branch_merge_request request,
                              const char *wanted) {
    item_list items = {0};
    request.how.report.context = &items;
    struct merge_result result;
    const int rc = rig_try_merge(branch, request, &result);
    if (rc != MERGE_CONFLICTS) assert_ok(rc);
    rig_check_items(&items, wanted);
    assert_int_equal(rc == MERGE_CONFLICTS, result.conflicts > 0);
    return result;
}

bool rig_has_unmerged(struct fs_rig *branch) {
    struct unmerged unmerged;
    assert_ok(fs_commit(branch->fs, &test_error));
    assert_ok(branch_count_unmerged(rows_of(branch), &unmerged, &test_error));
    return unmerged_is_any(&unmerged);
}

static int add_line(void *text, const struct diff_entry *line) {
    text_add(text, "%c %s", diff_letter(line->kind), line->path);
    return 0;
}

void assert_unmerged(struct fs_rig *branch, const char *wanted) {
    struct buf text = {0};
    assert_int_equal(rig_has_unmerged(branch), *wanted != '\0');
    const struct diff_request request = {.path = "", .visit = add_line, .context = &text};
    assert_ok(branch_diff(rows_of(branch), &request, &test_error));
    assert_text(text, wanted);
}

void rig_save_by_rename(struct fs_rig *t, const char *path, const char *text) {
    rig_save(t, "tmp", text);
    rig_move(t, "tmp", path);
}
