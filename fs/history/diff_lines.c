#include "fs/history/diff_lines.h"

#include "fs/history/discarded.h"

int diff_lines_open(const struct rows *rows, const struct diff_request *request,
                    struct diff_lines *out, vv_error *err) {
    *out = (struct diff_lines){.rows = rows, .request = request};
    return sorter_open(rows, &out->sorter, err);
}

void diff_lines_close(struct diff_lines *lines) {
    sorter_close(lines->sorter);
}

/* ---- Records ---- */

static void put_state(struct buf *record, const struct file_state *state) {
    buf_put_varint(record, state->file.id);
    if (state->file.id == 0) return;
    buf_put_varint(record, (uint64_t)state->file.as_of);
    buf_put_varint(record, state->mode);
    buf_put_u8(record, (uint8_t)state->hidden);
}

static struct file_state take_state(struct cursor *record) {
    struct file_state state = {.file.id = cursor_varint(record)};
    if (state.file.id == 0) return state;
    state.file.as_of = (int64_t)cursor_varint(record);
    state.mode = (uint32_t)cursor_varint(record);
    state.hidden = cursor_u8(record);
    return state;
}

void revisions_put(struct buf *record, const struct revision *revisions, size_t count) {
    for (size_t i = 0; i < count; i++) {
        put_state(record, &revisions[i].old);
        put_state(record, &revisions[i].new);
    }
}

struct revision revision_take(struct cursor *record) {
    const struct file_state old = take_state(record);
    return (struct revision){old, take_state(record)};
}

static uint32_t type_of(const struct path_change *change) {
    const struct file_state *const last = &change->revisions[change->count - 1].new;
    return (last->file.id ? last->mode : change->revisions[0].old.mode) & S_IFMT;
}

/* Fails, naming the path, if a content that the change compares is gone. */
static int refuse_discarded(const struct diff_lines *lines, const struct path_change *change,
                            vv_error *err) {
    for (const struct revision *r = change->revisions; r < change->revisions + change->count; r++)
        if (!r->old.hidden && !r->new.hidden &&
            (discarded_refuse(lines->rows, r->old.file, change->old_path, err) < 0 ||
             discarded_refuse(lines->rows, r->new.file, change->path, err) < 0))
            return vv_error_code(err);
    return 0;
}

static int add_record(struct diff_lines *lines, enum diff_kind kind,
                      const struct path_change *change, vv_error *err) {
    const struct diff_request *const request = lines->request;
    const bool has_old_path = request->visit_patch || kind == DIFF_RENAMED;
    const char *const old_path = has_old_path ? change->old_path : change->path;
    const bool has_moved_top =
        kind == DIFF_RENAMED && (fs_path_is_within(request->path, old_path) ||
                                 fs_path_is_within(request->path, change->path));
    if (!has_moved_top && excludes_hide(request->excludes, request->path, change->path) &&
        excludes_hide(request->excludes, request->path, old_path))
        return 0;
    if (request->visit_patch && refuse_discarded(lines, change, err) < 0) return vv_error_code(err);
    struct buf *const record = sorter_new_record(lines->sorter);
    sorter_put_string(record, change->path);
    buf_put_u8(record, (uint8_t)kind);
    buf_put_varint(record, type_of(change));
    sorter_put_string(record, strcmp(old_path, change->path) != 0 ? old_path : "");
    if (request->visit_patch) revisions_put(record, change->revisions, change->count);
    return sorter_add(lines->sorter, err);
}

static int visit_record(void *context, vv_slice record, vv_error *err) {
    const struct diff_lines *const lines = context;
    const struct diff_request *const request = lines->request;
    struct cursor c = cursor_over(record);
    struct diff_entry line = {.path = sorter_take_string(&c)};
    line.kind = (enum diff_kind)cursor_u8(&c);
    line.type = (uint32_t)cursor_varint(&c);
    const char *const other_path = sorter_take_string(&c);
    const char *const old_path = *other_path ? other_path : line.path;
    if (line.kind == DIFF_RENAMED) line.old_path = old_path;
    if (!request->visit_patch) return request->visit(request->context, &line);

    struct revision revisions[MAX_REVISIONS];
    struct path_change change = {.old_path = old_path, .path = line.path, .revisions = revisions};
    while (cursor_more(&c) && change.count < MAX_REVISIONS)
        revisions[change.count++] = revision_take(&c);
    return patch_make(lines->rows, &change, request->wants_hunks, request->visit_patch,
                      request->context, err);
}

int diff_lines_visit(struct diff_lines *lines, vv_error *err) {
    return sorter_drain(lines->sorter, visit_record, lines, err);
}

/* ---- Changes ---- */

static int add_deletion(struct diff_lines *lines, const struct path_change *change, vv_error *err) {
    const struct revision whole = {.old = change->revisions[0].old};
    if (whole.old.file.id == 0) return 0;
    const struct path_change deletion = {change->old_path, change->old_path, false, &whole, 1};
    return add_record(lines, DIFF_DELETED, &deletion, err);
}

static int add_addition(struct diff_lines *lines, const struct path_change *change, vv_error *err) {
    const struct revision whole = {.new = change->revisions[change->count - 1].new};
    struct path_change addition = {change->path, change->path, false, &whole, 1};
    if (change->revisions[0].old.file.id == 0) {
        addition.revisions = change->revisions;
        addition.count = change->count;
    }
    return add_record(lines, DIFF_ADDED, &addition, err);
}

static int add_differences(struct diff_lines *lines, const struct path_change *change,
                           vv_error *err) {
    bool has_new_content = false;
    bool has_new_attributes = false;
    bool is_touched = false;
    for (size_t i = 0; i < change->count; i++) {
        struct inode_version old;
        struct inode_version new;
        const struct revision *const revision = &change->revisions[i];
        if (revision_read(lines->rows, revision, &old, &new, err) < 0) return vv_error_code(err);
        const int same_content = revision_same_content(lines->rows, revision, &old, &new, err);
        if (same_content == -ENODATA) (void)refuse_discarded(lines, change, err);
        if (same_content < 0) return vv_error_code(err);
        const int same_attributes =
            revision_same_attributes(lines->rows, revision, &old, &new, err);
        if (same_attributes < 0) return same_attributes;
        has_new_content |= !same_content;
        has_new_attributes |= !same_attributes;
        is_touched |= !S_ISDIR(new.attr.mode) && !same_mtime(&old.attr, &new.attr);
    }
    if ((change->is_renamed && add_record(lines, DIFF_RENAMED, change, err) < 0) ||
        (has_new_content && add_record(lines, DIFF_CONTENT, change, err) < 0))
        return vv_error_code(err);
    return has_new_attributes || (is_touched && !has_new_content)
               ? add_record(lines, DIFF_ATTRIBUTES, change, err)
               : 0;
}

int diff_lines_add(struct diff_lines *lines, const struct path_change *change, vv_error *err) {
    const struct file_state *const old = &change->revisions[0].old;
    const struct file_state *const new = &change->revisions[change->count - 1].new;
    const bool wants_patch = lines->request->visit_patch != NULL;
    if (wants_patch && S_ISDIR(type_of(change))) return 0;
    if (new->file.id == 0) return add_deletion(lines, change, err);
    if (old->file.id == 0) return add_addition(lines, change, err);

    /* A file that moved into or out of the path was added or deleted. So is one of another type, to
     * git. */
    const bool was_inside = fs_path_is_within(change->old_path, lines->request->path);
    const bool is_inside = fs_path_is_within(change->path, lines->request->path);
    const bool has_new_type = (old->mode ^ new->mode) & S_IFMT;
    if (!S_ISDIR(new->mode) && (!was_inside || !is_inside || (wants_patch && has_new_type)))
        return add_deletion(lines, change, err) < 0 ? vv_error_code(err)
                                                    : add_addition(lines, change, err);
    return wants_patch ? add_record(lines, DIFF_CONTENT, change, err)
                       : add_differences(lines, change, err);
}
