#include "tests/fs/undo/undo_rig.h"

#include <stdio.h>

#include "tests/support/rng.h"

int rig_add_item(item_list *items, const char *prefix, const char *path) {
    struct item item;
    (void)snprintf(item.text, sizeof item.text, "%s%s", prefix, path);
    return VEC_PUSH(items, item) ? 0 : -ENOMEM;
}

static int compare_items(const void *a, const void *b) {
    return strcmp(a, b);
}

void rig_check_items(item_list *items, const char *wanted) {
    struct buf text = {0};
    VEC_SORT(items, compare_items);
    for (size_t i = 0; wanted && i < items->len; i++) text_add(&text, "%s", items->at[i].text);
    VEC_FREE(items);
    if (wanted) assert_text(text, wanted);
}

static int add_action(void *context, const struct restore_action *action) {
    return rig_add_item(context, (char[]){"+-=m!"[action->kind], '\0'}, action->path);
}

struct restore_result rig_restore(struct fs_rig *t, struct restore_request request,
                                  const char *wanted) {
    item_list items = {0};
    request.visit = add_action;
    request.context = &items;
    struct restore_result result;
    assert_ok(restore_run(t->fs, &request, &result, &test_error));
    rig_check_items(&items, wanted);
    return result;
}

static int add_conflict(void *context, const struct merge_conflict *conflict) {
    static const char *const kinds[CONFLICT_KINDS] = {
        "none",    "lines",      "content",   "attribute", "deleted", "changed",
        "moved",   "name_taken", "no_parent", "loop",      "unit",    "meanwhile",
        "thinned", "purged",     "discarded", "damaged",   "denied",  "ignored"};
    char path[TREE_DUMP_MAX_PATH / 2];
    (void)snprintf(path, sizeof path, "%s:", conflict->path);
    return context ? rig_add_item(context, path, kinds[conflict->kind]) : 0;
}

static int add_planned(void *context, const struct diff_entry *line) {
    return rig_add_item(context, (char[]){diff_letter(line->kind), ' ', '\0'}, line->path);
}

static int ignore_notice(void *context, const char *path, const char *text) {
    (void)context, (void)path, (void)text;
    return 0;
}

static void ignore_progress(void *context, uint64_t names) {
    (void)context, (void)names;
}

struct merge_listener rig_merge_listener(item_list *items) {
    return (struct merge_listener){add_conflict, add_planned, ignore_notice, ignore_progress,
                                   items};
}

int rig_try_undo(struct fs_rig *t, struct undo_request request, struct undo_result *out) {
    request.how.report = rig_merge_listener(request.how.report.context);
    return undo_run(t->fs, &request, out, &test_error);
}

struct undo_result rig_undo(struct fs_rig *t, struct undo_request request, const char *wanted) {
    item_list items = {0};
    request.how.report.context = &items;
    struct undo_result result;
    const int rc = rig_try_undo(t, request, &result);
    if (rc != MERGE_CONFLICTS) assert_ok(rc);
    rig_check_items(&items, wanted);
    assert_int_equal(rc == MERGE_CONFLICTS, result.merged.conflicts > 0);
    return result;
}

uint32_t rig_begin_run(struct fs_rig *t) {
    struct run run = {0};
    fs_rig_act_as(1, "script", 0);
    assert_ok(actors_begin_run(t->fs, &run, &test_error));
    return run.number;
}

void rig_end_run(struct fs_rig *t, uint32_t run) {
    assert_ok(actors_end_run(t->fs, run, 0, &test_error));
    fs_rig_act_as(2, "editor", 0);
}

const char *rig_read(struct fs_rig *t, const char *path) {
    static char text[1 << 17];
    const ssize_t len = fs_read(t->fs, fs_live(rig_id(t, path)), 0, sizeof text - 1, text);
    if (len < 0) test_fail("cannot read /%s", path);
    text[len] = '\0';
    return text;
}

static int add_holder(void *context, const struct purge_holder *holder) {
    if (holder->kind == PURGE_FORMER_PATH) return rig_add_item(context, "was ", holder->path);
    if (holder->kind == PURGE_SAME_FILE && holder->time != VARVE_PRESENT)
        return rig_add_item(context, "old file ", holder->path);
    const char *const copy = holder->time == VARVE_PRESENT ? "copy " : "old copy ";
    return rig_add_item(context, holder->kind == PURGE_SAME_FILE ? "file " : copy, holder->path);
}

struct purge_result rig_purge(struct fs_rig *t, const char *path, const char *wanted) {
    item_list items = {0};
    const struct purge_request request = {.path = path, .visit = add_holder, .context = &items};
    struct purge_result result;
    assert_ok(purge_run(t->fs, &request, &result, &test_error));
    assert_int_equal(result.holders, items.len);
    rig_check_items(&items, wanted);
    return result;
}

static int add_loss(void *context, const char *path, bool is_directory) {
    (void)is_directory;
    return rig_add_item(context, "-", path);
}

struct purge_result rig_preview_purge(struct fs_rig *t, const char *path, const char *wanted) {
    item_list items = {0};
    const struct purge_request request = {
        .path = path, .visit = add_holder, .context = &items, .preview = add_loss};
    struct purge_result result;
    assert_ok(purge_run(t->fs, &request, &result, &test_error));
    rig_check_items(&items, wanted);
    return result;
}

void rig_set_xattr(struct fs_rig *t, const char *path, const char *name, const char *value) {
    assert_ok(fs_set_xattr(t->fs, rig_id(t, path), name, slice_of_string(value), 0));
}

void rig_mkdir_without_history(struct fs_rig *t, const char *path) {
    rig_mkdir(t, path);
    rig_set_xattr(t, path, FS_HISTORY_NAME, FS_HISTORY_OFF);
}

vv_slice rig_noise(uint64_t seed, size_t len) {
    static uint8_t bytes[VV_MIB];
    assert_true(len <= sizeof bytes);
    rng_fill(&(struct rng){seed}, bytes, len);
    return slice_of(bytes, len);
}

static size_t count_attrs(struct varve_table *table, bool keeps_history) {
    const struct varve_query query = {.families = FAMILY_BIT(FAMILY_META)};
    struct varve_scan *scan = NULL;
    assert_ok(varve_scan_open(table, &query, &scan, &test_error));
    size_t count = 0;
    for (struct varve_cell cell; assert_ok(varve_scan_next(scan, &cell, &test_error));)
        count += slice_equal(cell.column.qualifier, slice_of_string(ROWS_ATTR)) &&
                 fs_keeps_history(rows_id_of(cell.column.row)) == keeps_history;
    varve_scan_close(scan);
    return count;
}

size_t rig_count_inodes(struct fs_rig *t) {
    return count_attrs(rows_of(t)->table, true) + count_attrs(rows_of(t)->scratch, false);
}

uint64_t rig_blob_bytes(struct fs_rig *t) {
    struct varve_status status;
    assert_ok(varve_status(t->db, &status, &test_error));
    return status.blob_bytes;
}
