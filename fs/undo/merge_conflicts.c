/* Describes each conflict, with the paths and times from which a restore gets either side. */
#include "base/cancel.h"
#include "fs/history/links.h"
#include "fs/history/paths.h"
#include "fs/undo/merge_state.h"

static int add_conflict(struct merge *m, const struct merge_conflict *conflict, vv_error *err) {
    struct buf *const record = sorter_new_record(m->report);
    sorter_put_string(record, conflict->path);
    buf_put_u8(record, (uint8_t)conflict->kind);
    buf_put_u8(record, conflict->is_directory);
    buf_put_u8(record, conflict->is_ours_removal);
    buf_put_u64(record, (uint64_t)conflict->our_time);
    sorter_put_string(record, conflict->our_path);
    sorter_put_string(record, conflict->their_path);
    sorter_put_string(record, conflict->destination);
    return sorter_add(m->report, err);
}

static int report_conflict(void *context, vv_slice record, vv_error *err) {
    const struct merge_listener *const listener = context;
    struct cursor c = cursor_over(record);
    struct merge_conflict conflict = {.path = sorter_take_string(&c)};
    conflict.kind = (enum conflict)cursor_u8(&c);
    conflict.is_directory = cursor_u8(&c);
    conflict.is_ours_removal = cursor_u8(&c);
    conflict.our_time = (int64_t)cursor_u64(&c);
    conflict.our_path = sorter_take_string(&c);
    conflict.their_path = sorter_take_string(&c);
    conflict.destination = sorter_take_string(&c);
    return cancel_if_negative(listener->conflict(listener->context, &conflict), err);
}

int merge_report_conflicts(struct merge *m, const struct merge_listener *listener, vv_error *err) {
    struct merge_listener copy = *listener;
    return sorter_drain(m->report, report_conflict, &copy, err);
}

/* Returns whether the path led to something at that time. A time that retention has not kept
 * counts as yes. */
static int path_existed(const struct rows *rows, const char *path, int64_t time, vv_error *err) {
    struct fs_attr attr;
    const int found = history_path_resolve(rows, path, time, &attr, err);
    return found == -ERANGE ? 1 : found;
}

/* Sets `their_path` to where the position is now, and `path` to where it will be after the merge.
 * That is the destination too, unless its directory will be missing. */
static int set_present_paths(struct merge *m, struct position at, struct merge_conflict *conflict,
                             vv_error *err) {
    const bool is_partial = m->options.is_partial;
    if (tree_path(&m->tree, VIEW_PRESENT, at, &conflict->their_path, err) < 0 ||
        (is_partial && tree_path(&m->tree, VIEW_FINAL, at, &conflict->path, err) < 0))
        return vv_error_code(err);
    if (!conflict->path) conflict->path = conflict->their_path;
    if (at.parent && (is_partial ? at.parent->will_exist : !at.parent->is_gone))
        conflict->destination = conflict->path;
    return 0;
}

/* Our side is that nothing is there. A restore of the path removes it, unless something else was
 * there at that time. */
static int offer_removal(const struct merge *m, struct merge_conflict *conflict, vv_error *err) {
    const int existed =
        path_existed(merge_our_rows(m), conflict->destination, conflict->our_time, err);
    if (existed <= 0) return existed;
    conflict->our_time = 0;
    conflict->is_ours_removal = !conflict->is_directory;
    return 0;
}

/* Fills in the paths that are still NULL, and adds the conflict. An `our_time` without an
 * `our_path` says that the file did not exist then. */
static int complete_and_add(struct merge *m, struct merge_conflict *conflict, vv_error *err) {
    const int is_known = conflict->our_path
                             ? merge_user_knows_path(m, conflict->our_path, conflict->our_time, err)
                             : 1;
    if (is_known < 0) return is_known;
    if (!is_known) conflict->our_path = NULL;
    /* No restore by the same user would get any further. */
    if (!is_known || (conflict->kind == CONFLICT_DENIED && m->options.user)) conflict->our_time = 0;
    if (!conflict->path) conflict->path = conflict->our_path ? conflict->our_path : "";
    if (!conflict->destination) {
        conflict->destination = conflict->our_path ? conflict->our_path : conflict->path;
        conflict->their_path = NULL;
    }
    if (!conflict->our_path) {
        conflict->our_path = conflict->destination;
        if (!*conflict->path) conflict->our_time = 0;
        if (conflict->our_time && offer_removal(m, conflict, err) < 0) return vv_error_code(err);
    }
    /* `restore --to` refuses a source that did not exist, but a restore in place removes the file.
     */
    const int has_theirs =
        conflict->their_path ? path_existed(m->rows, conflict->their_path, m->options.present, err)
                             : 0;
    if (has_theirs < 0) return has_theirs;
    if (!has_theirs) conflict->their_path = conflict->destination;
    return add_conflict(m, conflict, err);
}

static bool is_about_its_place(const struct merge_item *item, enum conflict kind) {
    return item->from.dir && (kind == CONFLICT_MOVED || kind == CONFLICT_NAME_TAKEN ||
                              kind == CONFLICT_NO_PARENT || kind == CONFLICT_LOOP);
}

int merge_note_item_conflict(struct merge *m, const struct merge_item *item, enum conflict kind,
                             vv_error *err) {
    const struct fs_name place = item->from.dir ? item->from : item->to;
    struct merge_conflict conflict = {.kind = kind,
                                      .is_directory = item->directory || !*place.name,
                                      .our_time = item->our_side.as_of};
    if (set_present_paths(m, tree_position_of(&m->tree, place), &conflict, err) < 0 ||
        merge_past_path(m, item, &conflict.our_path, err) < 0)
        return vv_error_code(err);
    if (!conflict.our_path && (item->our_side.id || !item->from.dir)) conflict.our_time = 0;
    /* If the two sides disagree about where it belongs, ours has to go to its old path. */
    if (conflict.our_path && is_about_its_place(item, kind)) conflict.destination = NULL;
    return complete_and_add(m, &conflict, err);
}

/* Leaves *out alone if the unit did not exist yet. */
static int find_past_path(struct merge *m, const struct unit *unit, struct fs_ref dir,
                          const char **out, vv_error *err) {
    const struct rows *const rows = merge_our_rows(m);
    if (!unit->database && dir.id == FS_ROOT_ID) {
        *out = "";
        return 0;
    }
    struct link_name link = {0};
    struct fs_name place = {dir.id, unit->database};
    int rc = 1;
    if (!unit->database) {
        rc = rows_get_link(rows, dir, &link.dir, link.name, err);
        place = link_name_of(&link);
    }
    const struct subtree root = {{FS_ROOT_ID, dir.as_of}, ""};
    if (rc > 0) rc = links_get_path(rows, &root, place, &m->past_path, err);
    if (rc > 0) rc = path_existed(rows, (const char *)m->past_path.ptr, dir.as_of, err);
    if (rc > 0) *out = (const char *)m->past_path.ptr;
    return VV_MIN(rc, 0);
}

int merge_note_unit_conflict(struct merge *m, const struct unit *unit, vv_error *err) {
    struct merge_conflict conflict = {.kind = CONFLICT_UNIT, .is_directory = !unit->database};
    if (set_present_paths(m, unit_position(unit), &conflict, err) < 0) return vv_error_code(err);
    const struct merge_options *const o = &m->options;
    const struct fs_ref dir = o->our_rows ? o->find_ours(o->context, unit->dir->key)
                                          : (struct fs_ref){unit->dir->key, unit->since};
    if (dir.id && dir.as_of != VARVE_FOREVER) {
        const int rc = find_past_path(m, unit, dir, &conflict.our_path, err);
        if (rc < 0 && rc != -EBADMSG && rc != -ERANGE) return rc;
        if (rc == 0) conflict.our_time = dir.as_of;
    }
    return complete_and_add(m, &conflict, err);
}

/* It stands for all of them, under a path that the user has named. */
int merge_note_hidden_conflict(struct merge *m, vv_error *err) {
    const char *const path =
        m->options.path_count == 1 ? m->options.paths[0] : m->options.user->top;
    return complete_and_add(m, &(struct merge_conflict){.kind = CONFLICT_HIDDEN, .path = path},
                            err);
}
