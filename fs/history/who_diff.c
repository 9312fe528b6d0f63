/* The edits of who_edits.h are sorted by name and time, and those of one name are joined into a
 * chain of revisions. That is how saving by write-and-rename comes out as a change of content.
 * Chains that may be the halves of a rename are then sorted by inode, and joined in turn. */
#include "fs/history/who_diff.h"

#include "fs/history/message_paths.h"
#include "fs/history/retained.h"
#include "fs/history/who_edits.h"
#include "table/db.h"

struct chain {
    struct link_name old_name;
    struct link_name new_name;
    int64_t time;         /* Of its first edit. */
    uint64_t arrived_id;  /* If it starts with what may be a rename, that inode; else 0. */
    uint64_t departed_id; /* Likewise for its end. */
    size_t count;
    struct revision revisions[MAX_REVISIONS];
};

struct who_diff {
    struct who_locations locations;
    struct diff_lines lines;
    struct sorter *edits;
    struct sorter *halves;
    struct buf paths[2];
    struct retained retained;
    vv_error left_out; /* About the first edit whose time its directory has given up. */

    struct buf key; /* What the records of the chain at hand start with. */
    struct chain chain;
};

/* ---- Chains ---- */

static bool starts_with_file(const struct chain *chain) {
    return chain->revisions[0].old.file.id != 0;
}

static bool ends_with_file(const struct chain *chain) {
    return chain->revisions[chain->count - 1].new.file.id != 0;
}

static void append(struct chain *chain, const struct revision *revision) {
    if (chain->count > 0 && (revision->old.file.id == 0 || chain->count == MAX_REVISIONS))
        chain->revisions[chain->count - 1].new = revision->new;
    else
        chain->revisions[chain->count++] = *revision;
}

static void put_name(struct buf *record, struct fs_name name) {
    buf_put_varint(record, name.dir);
    sorter_put_string(record, name.name);
}

static struct fs_name take_name(struct cursor *record) {
    const uint64_t dir = cursor_varint(record);
    return (struct fs_name){dir, sorter_take_string(record)};
}

/* Returns whether the key is another than the last. */
static int change_key(struct who_diff *d, vv_slice key, vv_error *err) {
    if (slice_equal(key, buf_slice(&d->key))) return 0;
    buf_set(&d->key, key);
    return buf_check(&d->key, err) < 0 ? vv_error_code(err) : 1;
}

static int add_lines(struct who_diff *d, bool is_renamed, vv_error *err) {
    struct chain *const chain = &d->chain;
    const size_t count = chain->count;
    chain->count = 0;
    if (count == 0) return 0;
    int found = who_locations_get_path(&d->locations, PATH_OLD, link_name_of(&chain->old_name),
                                       &d->paths[0], err);
    if (found > 0)
        found = who_locations_get_path(&d->locations, PATH_NEW, link_name_of(&chain->new_name),
                                       &d->paths[1], err);
    if (found <= 0) return found;
    const struct path_change change = {(const char *)d->paths[0].ptr, (const char *)d->paths[1].ptr,
                                       is_renamed, chain->revisions, count};
    return diff_lines_add(&d->lines, &change, err);
}

/* ---- Joining the halves of renames ---- */

static int add_half(struct who_diff *d, uint64_t id, vv_error *err) {
    struct chain *const chain = &d->chain;
    struct buf *const record = sorter_new_record(d->halves);
    buf_put_u64(record, id);
    /* A link can be made before the old name goes. */
    buf_put_u64(record, starts_with_file(chain) ? 0 : (uint64_t)chain->time);
    put_name(record, link_name_of(&chain->old_name));
    put_name(record, link_name_of(&chain->new_name));
    revisions_put(record, chain->revisions, chain->count);
    chain->count = 0;
    return sorter_add(d->halves, err);
}

static int take_half(void *context, vv_slice record, vv_error *err) {
    struct who_diff *const d = context;
    struct chain *const chain = &d->chain;
    struct cursor c = cursor_over(record);
    const int is_other_inode = change_key(d, cursor_take(&c, sizeof(uint64_t)), err);
    if (is_other_inode < 0) return is_other_inode;
    const bool is_arrival = cursor_u64(&c) != 0;
    const bool continues =
        !is_other_inode && is_arrival && chain->count > 0 && !ends_with_file(chain);
    if (!continues && add_lines(d, true, err) < 0) return vv_error_code(err);

    const struct fs_name old_name = take_name(&c);
    if (!continues) link_name_set(&chain->old_name, old_name);
    link_name_set(&chain->new_name, take_name(&c));
    while (cursor_more(&c)) {
        const struct revision revision = revision_take(&c);
        append(chain, &revision);
    }
    return 0;
}

/* ---- Joining the edits of a name ---- */

/* Returns whether its directory has kept both sides of the edit, whose path is at hand. */
static int is_kept(struct who_diff *d, const struct name_edit *edit, vv_error *err) {
    const struct fs_ref sides[] = {edit->revision.old.file, edit->revision.new.file};
    const struct diff_request *const request = d->lines.request;
    const char *const path = (const char *)d->paths[0].ptr;
    for (size_t i = 0; i < VV_COUNT(sides); i++) {
        const struct fs_ref dir = {edit->name.dir, sides[i].as_of};
        const int state = sides[i].id ? retained_state_of(&d->retained, dir, err) : RETAINED_KEPT;
        if (state == RETAINED_EXPIRED && !d->left_out.code &&
            !excludes_hide(request->excludes, request->path, path))
            vv_error_set(&d->left_out, -ERANGE,
                         "the comparison is incomplete: %s no longer keeps that time",
                         message_path(path).text);
        d->locations.window->has_ignored |= state == RETAINED_IGNORED;
        if (state != RETAINED_KEPT) return VV_MIN(state, 0);
    }
    return 1;
}

/* A restore fills a tree before that has a path, and empties one after it has lost its path. Moves
 * the state to the nearest time that shows it in its place, and returns whether that is another. */
static int move_into_view(struct who_diff *d, struct fs_name name, enum time_direction direction,
                          struct file_state *state, vv_error *err) {
    struct fs_ref dir = {name.dir, state->file.as_of};
    int rc = dir_links_find_attached(&d->locations.links, &dir, direction, err);
    if (rc <= 0 || dir.as_of == state->file.as_of) return VV_MIN(rc, 0);
    uint64_t id = 0;
    rc = rows_get_entry(d->lines.rows, dir, name.name, &id, err);
    if (rc < 0 || id != state->file.id) return VV_MIN(rc, 0);
    state->file.as_of = dir.as_of;
    return 1;
}

/* Notes what is hidden of the state, and drops it if its name is. */
static int hide(struct who_diff *d, struct fs_name name, enum time_direction direction,
                struct file_state *state, vv_error *err) {
    if (state->file.id == 0) return 0;
    const struct visibility visibility = d->locations.visibility;
    int rc = visibility_shows_name(visibility, name, state->file.as_of, err);
    if (rc == 0) rc = move_into_view(d, name, direction, state, err);
    if (rc > 0) rc = visibility_ask(visibility, name, state->file, VISIBLE_NAME | FILE_PARTS, err);
    if (rc < 0) return rc;
    state->hidden = FILE_PARTS & ~(unsigned)rc;
    if (!(rc & VISIBLE_NAME)) *state = (struct file_state){0};
    return 0;
}

static int add_visible_edit(struct who_diff *d, const struct name_edit *edit, vv_error *err) {
    int found = who_locations_get_path(&d->locations, PATH_KEY, edit->name, &d->paths[0], err);
    if (found > 0) found = is_kept(d, edit, err);
    if (found <= 0) return found;
    const struct revision *const revision = &edit->revision;
    struct buf *const record = sorter_new_record(d->edits);
    buf_put(record, buf_slice(&d->paths[0]));
    buf_put_u8(record, S_ISDIR(revision->old.mode) || S_ISDIR(revision->new.mode));
    /* The older directory comes first: it may have been emptied after the newer took its name. */
    buf_put_u64(record, edit->name.dir);
    buf_put_u64(record, (uint64_t)edit->time);
    buf_put_u8(record, revision->new.file.id != 0); /* A file goes before another takes its name. */
    buf_put_u8(record, edit->may_be_rename);
    buf_put_u8(record, edit->is_carried);
    sorter_put_string(record, edit->name.name);
    revisions_put(record, revision, 1);
    return sorter_add(d->edits, err);
}

static int add_edit(void *context, const struct name_edit *edit, vv_error *err) {
    struct name_edit seen = *edit;
    if (hide(context, seen.name, TIME_EARLIER, &seen.revision.old, err) < 0 ||
        hide(context, seen.name, TIME_LATER, &seen.revision.new, err) < 0)
        return vv_error_code(err);
    const bool is_visible = seen.revision.old.file.id != 0 || seen.revision.new.file.id != 0;
    return is_visible ? add_visible_edit(context, &seen, err) : 0;
}

/* A file counts as renamed only if its old name now has no file, and its new name had none. */
static int end_chain(struct who_diff *d, vv_error *err) {
    const struct chain *const chain = &d->chain;
    const uint64_t id = chain->arrived_id ? chain->arrived_id : chain->departed_id;
    return chain->count > 0 && id != 0 ? add_half(d, id, err) : add_lines(d, false, err);
}

static int take_edit(void *context, vv_slice record, vv_error *err) {
    struct who_diff *const d = context;
    struct chain *const chain = &d->chain;
    struct cursor c = cursor_over(record);
    const size_t key_len = strlen((const char *)record.ptr) + 2;
    const int is_other_name = change_key(d, cursor_take(&c, key_len), err);
    if (is_other_name < 0) return is_other_name;
    struct name_edit edit = {.name.dir = cursor_u64(&c)};
    edit.time = (int64_t)cursor_u64(&c);
    (void)cursor_u8(&c);
    edit.may_be_rename = cursor_u8(&c);
    edit.is_carried = cursor_u8(&c);
    edit.name.name = sorter_take_string(&c);
    edit.revision = revision_take(&c);
    if (edit.is_carried && !is_other_name) return 0;

    /* Somebody else may have put a file at a name that the chosen changes had left free. */
    const bool is_broken = chain->count > 0 && !ends_with_file(chain) && edit.revision.old.file.id;
    if ((is_other_name || is_broken) && end_chain(d, err) < 0) return vv_error_code(err);
    if (chain->count == 0) {
        link_name_set(&chain->old_name, edit.name);
        chain->time = edit.time;
        chain->arrived_id = edit.may_be_rename ? edit.revision.new.file.id : 0;
    }
    link_name_set(&chain->new_name, edit.name);
    chain->departed_id = edit.may_be_rename ? edit.revision.old.file.id : 0;
    append(chain, &edit.revision);
    return 0;
}

static int add_all(struct who_diff *d, vv_error *err) {
    if (retained_open(d->lines.rows, d->locations.links.as_of, &d->retained, err) < 0 ||
        sorter_open(d->lines.rows, &d->edits, err) < 0 ||
        sorter_open(d->lines.rows, &d->halves, err) < 0 ||
        who_edits_list(&d->locations, &d->retained, &d->lines, add_edit, d, err) < 0 ||
        sorter_drain(d->edits, take_edit, d, err) < 0 || end_chain(d, err) < 0 ||
        sorter_drain(d->halves, take_half, d, err) < 0)
        return vv_error_code(err);
    return add_lines(d, true, err);
}

int history_diff_who(const struct rows *rows, const struct diff_request *request,
                     const struct who *who, struct who_diff_notes *notes, vv_error *err) {
    struct who_window window = {0};
    struct who_diff d = {
        .locations = {.window = &window, .links.rows = rows, .visibility = request->visibility}};
    int rc = diff_lines_open(rows, request, &d.lines, err);
    if (rc == 0) rc = who_window_open(rows, who, &window, err);
    d.locations.links.as_of = window.end.time;
    if (rc > 0) rc = add_all(&d, err);
    if (notes) *notes = (struct who_diff_notes){window.has_after_exit, window.has_ignored};
    sorter_close(d.edits);
    sorter_close(d.halves);
    who_locations_free(&d.locations);
    retained_close(&d.retained);
    if (rc == 0) rc = diff_lines_visit(&d.lines, err);
    if (rc == 0 && d.left_out.code) rc = vv_fail_as(err, &d.left_out);
    diff_lines_close(&d.lines);
    who_window_close(&window);
    buf_free(&d.key);
    for (size_t i = 0; i < VV_COUNT(d.paths); i++) buf_free(&d.paths[i]);
    return rc;
}

/* Retention thins the oldest times first, so it is enough to look at the first. */
int history_diff_is_partial(const struct rows *rows, const struct who *who, vv_error *err) {
    struct varve_status status;
    struct who_matcher *matcher = NULL;
    if (system_outline(rows->db, &status, err) < 0 || who_open(rows, who, &matcher, err) < 0)
        return vv_error_code(err);
    const int64_t first = VV_MAX(who_since(matcher), status.created) + 1;
    who_close(matcher);
    return moment_from(rows, first) != first || moment_before(rows, first) != first - 1;
}
