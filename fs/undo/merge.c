/* Decides about each entry by itself. */
#include "fs/undo/merge_state.h"

#include "fs/history/discarded.h"
#include "fs/history/history.h"
#include "fs/undo/units.h"

int merge_open(const struct merge_options *options, struct merge **out, vv_error *err) {
    struct merge *const m = calloc(1, sizeof *m);
    if (!m) return vv_fail_memory(err);
    m->options = *options;
    m->rows = m->tree.rows = fs_rows(options->fs);
    m->tree.present = options->present;
    if (sorter_open(m->rows, &m->items, err) < 0 || sorter_open(m->rows, &m->report, err) < 0) {
        merge_close(m);
        return vv_error_code(err);
    }
    *out = m;
    return 0;
}

void merge_close(struct merge *merge) {
    if (!merge) return;
    tree_free(&merge->tree);
    merged_file_free(&merge->merged);
    buf_free(&merge->past_path);
    sorter_close(merge->items);
    sorter_close(merge->report);
    id_map_free(&merge->left);
    id_map_free(&merge->databases);
    id_map_free(&merge->sightings);
    VEC_FREE(&merge->units);
    free(merge);
}

/* ---- Records ---- */

int merge_file_item(struct sorter *items, const struct merge_item *item, enum role role,
                    vv_error *err) {
    const struct fs_name place = role == ROLE_LEAVES ? item->from : item_place(item);
    struct buf *const record = sorter_new_record(items);
    buf_put_u64(record, place.dir);
    sorter_put_string(record, place.name);
    buf_put_u8(record, (uint8_t)role);
    item_put(record, item);
    return sorter_add(items, err);
}

enum role merge_take_item(vv_slice record, struct merge_item *out) {
    struct cursor c = cursor_over(record);
    (void)cursor_u64(&c);
    (void)sorter_take_string(&c);
    const enum role role = (enum role)cursor_u8(&c);
    item_take(&c, out);
    return role;
}

static int add_item(struct merge *m, struct merge_item *item, vv_error *err) {
    item->serial = ++m->serials;
    struct node *node;
    if (item->directory && tree_add_item(&m->tree, item, &node, err) < 0) return vv_error_code(err);
    if ((item->from.dir && !tree_get(&m->tree, item->from.dir)) ||
        (item->to.dir && !tree_get(&m->tree, item->to.dir)))
        return vv_fail_memory(err);
    if (item->conflict || !item_changes_place(item))
        return merge_file_item(m->items, item, ROLE_STAYS, err);
    if (item->from.dir && merge_file_item(m->items, item, ROLE_LEAVES, err) < 0)
        return vv_error_code(err);
    return item->to.dir ? merge_file_item(m->items, item, ROLE_ARRIVES, err) : 0;
}

int merge_past_path(struct merge *m, const struct merge_item *item, const char **out,
                    vv_error *err) {
    const struct fs_ref file = item->our_side;
    *out = NULL;
    if (!file.id || !file.as_of) return 0;
    const struct rows *const rows = merge_our_rows(m);
    struct link_name link;
    const struct fs_name place = item_place(item);
    uint64_t id = 0;
    int rc = *place.name ? rows_get_entry(rows, (struct fs_ref){place.dir, file.as_of}, place.name,
                                          &id, err)
                         : 0;
    if (rc >= 0 && id != file.id) rc = rows_get_link(rows, file, &link.dir, link.name, err);
    if (rc > 0)
        rc = links_get_path(rows, &(struct subtree){{FS_ROOT_ID, file.as_of}, ""},
                            id == file.id ? place : link_name_of(&link), &m->past_path, err);
    if (rc > 0) *out = (const char *)m->past_path.ptr;
    return rc == -EBADMSG || rc == -ERANGE ? 0 : VV_MIN(rc, 0);
}

/* ---- Deciding ---- */

/* Returns whether there is no conflict. */
static bool merge_place(const struct place_merge *merge, struct fs_name *out) {
    *out = merge->ours;
    for (size_t i = 0; i < merge->change_count; i++) {
        const struct fs_name base = merge->changes[i].base;
        const struct fs_name theirs = merge->changes[i].theirs;
        if (same_name(theirs, base)) continue;
        if (theirs.dir && !same_name(*out, base) && !same_name(*out, theirs)) return false;
        *out = theirs;
    }
    return true;
}

/* A version that damage has taken must not replace one that can be read. */
static int check_readable(const struct merge *m, vv_error *err) {
    const struct inode_version *const file = &m->merged.version;
    if (m->merged.has_text || !S_ISREG(file->attr.mode)) return 0;
    struct varve_scan *scan = NULL;
    struct varve_cell cell;
    uint8_t byte;
    int rc = rows_scan_family(merged_file_rows(m->rows, &m->merged),
                              (struct fs_ref){file->attr.id, file->as_of}, FAMILY_DATA, &scan, err);
    while (rc >= 0 && (rc = varve_scan_next(scan, &cell, err)) > 0)
        if (cell.is_blob) rc = varve_blob_read(m->rows->db, &cell.blob, 0, 1, &byte, err);
    varve_scan_close(scan);
    return rc;
}

static int check_kept(const struct merge *m, vv_error *err) {
    const struct inode_version *const file = &m->merged.version;
    if (m->merged.has_text) return 0;
    return discarded_refuse(merged_file_rows(m->rows, &m->merged),
                            (struct fs_ref){file->attr.id, file->as_of}, NULL, err);
}

static int compare_with(const struct merge *m, const struct fs_attr *inode, bool is_git_index,
                        vv_error *err) {
    const struct merged_file there = {.version = {*inode, m->options.present}};
    const int differs = merged_file_compare(m->rows, &m->merged, &there, is_git_index, err);
    /* If it is the present that is damaged, check_readable lets it be replaced. */
    return differs == -EBADMSG ? DIFFERS_IN_CONTENT : differs;
}

/* Chooses between keeping an inode and making a new one. */
static int find_differences(const struct merge *m, struct merge_item *item, vv_error *err) {
    struct fs_attr kept = item->present;
    if (item->linked && item->linked != kept.id) {
        const struct fs_ref linked = {item->linked, m->options.present};
        const int found = rows_get_attr(m->rows, linked, &kept, err);
        if (found < 0) return found;
        if (!found || kept.nlink == 0) kept.id = 0;
    }
    const int differs = compare_with(m, &kept, item->is_git_index, err);
    if (differs < 0) return differs;
    item->differs = (unsigned)differs;
    if (differs & DIFFERS_IN_CONTENT)
        return item->present.id ? check_readable(m, err) : check_kept(m, err);
    item->is_relinked = kept.id != item->present.id;
    return 0;
}

static enum conflict place_conflict(const struct merge_entry *entry) {
    if (!entry->places.ours.dir) return CONFLICT_CHANGED;
    return entry->places.changes[0].base.dir ? CONFLICT_MOVED : CONFLICT_NAME_TAKEN;
}

/* A write-ahead log that they have emptied or deleted looks as if they had taken the chosen changes
 * back, although a checkpoint has moved those into the database. With two trees, the
 * check of the unit sees that. */
static int is_checkpointed(const struct merge *m, const struct merge_entry *entry, vv_error *err) {
    if (entry->directory || m->options.our_rows || !units_is_log_name(entry->last_place.name))
        return 0;
    const struct file_merge *const file = &entry->file;
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < file->change_count; i++) {
        const struct file_change change = file->changes[i];
        struct inode_version log = {.as_of = change.base.as_of};
        if (!change.base.id) continue;
        if (history_get_attr(m->rows, change.base, &log.attr, err) < 0) return vv_error_code(err);
        const int is_same =
            file->ours.attr.id ? history_same_content(m->rows, &file->ours, &log, err) : 0;
        const struct period within = {i ? file->changes[i - 1].theirs.as_of : file->ours.as_of,
                                      change.theirs.as_of};
        rc = is_same ? VV_MIN(is_same, 0)
                     : units_is_checkpointed(m->rows, &log, within, m->options.present, err);
    }
    return rc;
}

/* Notes whether they have changed the content behind a link that is to go. If so, merge_check makes
 * sure that the file keeps a name. */
static int note_edit(const struct merge *m, const struct file_merge *file, struct merge_item *item,
                     vv_error *err) {
    for (size_t i = 0; !item->has_edit && i < file->change_count; i++) {
        const struct file_change change = file->changes[i];
        struct inode_version base = {.as_of = change.base.as_of};
        struct inode_version theirs = {.as_of = change.theirs.as_of};
        if (!change.base.id || !change.theirs.id) continue;
        int rc = history_get_attr(merge_our_rows(m), change.base, &base.attr, err);
        if (rc >= 0) rc = history_get_attr(m->rows, change.theirs, &theirs.attr, err);
        if (rc >= 0) rc = history_same_content_in(merge_our_rows(m), &base, m->rows, &theirs, err);
        if (rc < 0) return rc;
        item->has_edit = !rc;
    }
    return CONFLICT_NONE;
}

/* Returns a conflict, CONFLICT_NONE, or an error. */
static int decide(struct merge *m, const struct merge_entry *entry, struct merge_item *item,
                  vv_error *err) {
    int rc = is_checkpointed(m, entry, err);
    if (rc != 0) return rc < 0 ? rc : CONFLICT_UNIT;
    const bool is_placed = merge_place(&entry->places, &item->to);
    rc = merge_file(m->rows, &entry->file, &m->merged, err);
    item->last_agreed = m->merged.last_agreed;
    if (rc != CONFLICT_NONE) return rc;

    /* A directory that only they have, and have renamed or given attributes, is theirs to keep. */
    const bool has_file = m->merged.version.attr.id != 0;
    if (entry->directory && !entry->places.ours.dir &&
        (!is_placed || (has_file && !item->to.dir))) {
        item->to = item->from;
        return CONFLICT_NONE;
    }
    if (!is_placed) return (int)place_conflict(entry);
    if (!has_file) item->to = (struct fs_name){0, ""};
    if (!item->to.dir)
        return item->linked && item->from.dir ? note_edit(m, &entry->file, item, err)
                                              : CONFLICT_NONE;

    if (m->merged.has_xattrs) {
        item->ours = entry->file.ours;
        item->changes =
            slice_of(entry->file.changes, entry->file.change_count * sizeof *entry->file.changes);
    } else {
        item->ours = m->merged.version;
        item->is_in_our_rows = m->merged.our_rows != NULL;
    }
    if (item_moves(item)) item->last_agreed = VV_MIN(item->last_agreed, entry->file.ours.as_of);
    rc = merged_file_keep_history_mark(m->rows, &m->merged, &item->present, err);
    return rc < 0 ? rc : find_differences(m, item, err);
}

/* Overrides no more of their changes than it must. */
static int decide_for_us(struct merge *m, const struct merge_entry *entry, struct merge_item *item,
                         vv_error *err) {
    struct merge_entry forced = *entry;
    struct fs_name place;
    if (!merge_place(&entry->places, &place) || !place.dir) forced.places.change_count = 0;
    const int rc = merge_file(m->rows, &entry->file, &m->merged, err);
    if (rc < 0) return rc;
    if (rc != CONFLICT_NONE || !m->merged.version.attr.id) forced.file.change_count = 0;
    return decide(m, &forced, item, err);
}

static bool is_journal(const struct merge *m, const struct merge_entry *entry,
                       const struct merge_item *item) {
    if (entry->directory || !units_database_name_len(item_place(item).name)) return false;
    struct inode_version file = entry->file.ours;
    if (!file.attr.id && entry->present.id)
        return units_may_be_journal(m->rows,
                                    &(struct inode_version){entry->present, m->options.present});
    /* One that has come and gone is known only by the version that they found. */
    for (size_t i = 0; !file.attr.id && i < entry->file.change_count; i++) {
        const struct fs_ref base = entry->file.changes[i].base;
        vv_error ignored;
        file.as_of = base.as_of;
        if (base.id && history_get_attr(merge_our_rows(m), base, &file.attr, &ignored) < 0)
            return true;
    }
    return units_may_be_journal(merge_our_rows(m), &file);
}

/* There is nothing to do about a file that neither side has any more. But the unit that it was in
 * differed from their side while it existed, and they may have built on that. */
static int note_passing(struct merge *m, const struct merge_entry *entry, vv_error *err) {
    if (entry->file.ours.attr.id || units_is_incidental(entry->last_place.name)) return 0;
    struct node *const dir = tree_get(&m->tree, entry->last_place.dir);
    if (!dir) return vv_fail_memory(err);
    dir->first_change = VV_MIN(dir->first_change, entry->file.ours.as_of);
    return 0;
}

int merge_add(struct merge *merge, const struct merge_entry *entry, struct merge_decision *out,
              vv_error *err) {
    if (out) *out = (struct merge_decision){0, entry->place};
    struct merge_item item = {.directory = entry->directory,
                              .from = entry->place,
                              .to = entry->place,
                              .present = entry->present,
                              .linked = entry->linked,
                              .is_git_index = entry->file.is_git_index,
                              .is_in_our_rows = true,
                              .is_waived = entry->is_waived,
                              .our_side = entry->our_side,
                              .last_agreed = entry->our_side.as_of};
    const int rc = entry->conflict    ? (int)entry->conflict
                   : entry->is_forced ? decide_for_us(merge, entry, &item, err)
                                      : decide(merge, entry, &item, err);
    if (rc < 0 && rc != -EBADMSG && rc != -ERANGE && rc != -ENODATA) return rc;
    item.conflict = rc >= 0          ? (enum conflict)rc
                    : rc == -ERANGE  ? CONFLICT_THINNED
                    : rc == -ENODATA ? CONFLICT_DISCARDED
                                     : CONFLICT_DAMAGED;
    const int is_known = merge_limit_to_user(merge, entry, &item, err);
    if (is_known <= 0) return is_known;
    const bool is_change = item_changes_place(&item) || item.differs || item.is_relinked;
    if (entry->veto && (item.conflict || is_change)) item.conflict = entry->veto;
    if (entry->agreed) item.last_agreed = entry->agreed;
    if (item.conflict) {
        item.to = item.from.dir ? item.from : entry->last_place;
    } else if (!item.from.dir && !item.to.dir) {
        if (!entry->directory || !entry->last.attr.id) return note_passing(merge, entry, err);
        item.to = entry->last_place;
        item.ours = entry->last;
        item.is_spare = true;
    } else if (!is_change) {
        return 0;
    }
    item.is_journal = is_journal(merge, entry, &item);
    if (add_item(merge, &item, err) < 0) return vv_error_code(err);
    if (out) *out = (struct merge_decision){item.serial, item.to};
    return 0;
}

int merge_add_conflict(struct merge *merge, uint64_t dir, enum conflict kind, vv_error *err) {
    const int is_known = merge_user_may_list(merge, dir, err);
    if (is_known <= 0) return is_known;
    struct merge_item item = {.from = {0, ""}, .to = {dir, ""}, .conflict = kind};
    return add_item(merge, &item, err);
}

bool merge_leaves_out(const struct merge *merge, uint64_t serial) {
    const uint64_t reason = id_map_get(&merge->left, serial);
    return reason && reason != LEFT_AS_DONE;
}

bool merge_is_done(const struct merge *merge, uint64_t serial) {
    return !serial || id_map_get(&merge->left, serial) == LEFT_AS_DONE;
}

uint64_t merge_directory_id(const struct merge *merge, uint64_t key) {
    const struct node *const n = tree_find(&merge->tree, key);
    if (!n) return key;
    return n->will_exist ? n->id : 0;
}
