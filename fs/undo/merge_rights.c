/* Keeps an undo to what its user may know of and change. What they may not know of is no part of
 * it. What they may know of but not change is a conflict. */
#include <unistd.h>

#include "fs/core/xattr_list.h"
#include "fs/history/dir_links.h"
#include "fs/history/history.h"
#include "fs/undo/merge_state.h"
#include "fs/undo/units.h"
#include "fs/undo/user_attributes.h"

/* ---- Names ---- */

/* Paths that the user knows without listing a directory. Either may be NULL. */
struct familiar {
    const char *paths[2];
};

/* Whoever names a database has named its journals. */
static bool is_journal_of(const char *path, const char *database) {
    const size_t len = units_database_name_len(path);
    return len > 0 && len == strlen(database) && memcmp(path, database, len) == 0;
}

static bool is_familiar(const struct merge *m, struct familiar familiar, const char *path) {
    for (size_t i = 0; i < m->options.path_count; i++) {
        const char *const named = m->options.paths[i];
        if (fs_path_is_within(named, path) || is_journal_of(path, named)) return true;
    }
    for (size_t i = 0; m->options.is_users_own && i < VV_COUNT(familiar.paths); i++)
        if (familiar.paths[i] && fs_path_is_within(familiar.paths[i], path)) return true;
    return fs_path_is_within(m->options.user->top, path);
}

/* Each name on the way must be familiar, or in a directory that the user may list. */
static int knows_path(const struct merge *m, struct familiar familiar, const char *path,
                      int64_t as_of, vv_error *err) {
    const struct user_rights *const user = m->options.user;
    if (!fs_path_is_within(path, user->top)) return 0;
    char *const rest = strdup(path);
    if (!rest) return vv_fail_memory(err);
    int rc = 1;
    for (bool is_last = true; rc > 0 && strlen(rest) > strlen(user->top); is_last = false) {
        const bool is_known = is_familiar(m, familiar, rest);
        char *const slash = strrchr(rest, '/');
        *(slash ? slash : rest) = '\0';
        if (is_last || !is_known)
            rc = user_may_access(user, rest, as_of, is_known ? X_OK : R_OK | X_OK, err);
        if (is_known) break;
    }
    free(rest);
    return rc;
}

int merge_user_knows_path(const struct merge *m, const char *path, int64_t as_of, vv_error *err) {
    return m->options.user ? knows_path(m, (struct familiar){{path, NULL}}, path, as_of, err) : 1;
}

/* Sets *out to a string in `room`, or to NULL if the directory had no path at that time. */
static int find_path(const struct merge *m, struct fs_name place, int64_t as_of, struct buf *room,
                     const char **out, vv_error *err) {
    *out = NULL;
    const struct fs_ref dir = {place.dir, as_of};
    const int rc = as_of ? links_get_directory_path(m->rows, dir, room, err) : 0;
    if (rc <= 0) return rc == -ERANGE ? 0 : rc;
    room->len = room->len ? strlen((const char *)room->ptr) : 0;
    if (room->len && *place.name) buf_put_u8(room, '/');
    buf_put(room, slice_of(place.name, strlen(place.name) + 1));
    *out = (const char *)room->ptr;
    return buf_check(room, err);
}

struct paths {
    struct buf now;
    struct buf then;
};

/* A restore or an undo fills a tree before it gives it a name. Moves the directory's time on to
 * when it got a path, and returns whether it did. */
static int find_attached(const struct merge *m, struct fs_ref *dir, vv_error *err) {
    struct dir_links links = {.rows = m->rows, .as_of = m->options.present};
    const int rc = dir_links_find_attached(&links, dir, TIME_LATER, err);
    dir_links_free(&links);
    return rc;
}

static int find_given_path(const struct merge *m, const struct merge_entry *entry, struct buf *room,
                           const char **out, vv_error *err) {
    struct fs_ref dir = {entry->given.dir, entry->given_time};
    int rc = find_path(m, entry->given, dir.as_of, room, out, err);
    if (rc == 0 && dir.as_of && !*out) rc = find_attached(m, &dir, err);
    return rc > 0 ? find_path(m, entry->given, dir.as_of, room, out, err) : rc;
}

/* Gives the paths at which the user's own changes were made, before and after them. */
static int find_own_paths(struct merge *m, const struct merge_entry *entry,
                          const struct merge_item *item, struct buf *room, struct familiar *out,
                          vv_error *err) {
    *out = (struct familiar){{NULL, NULL}};
    if (!m->options.is_users_own) return 0;
    return merge_past_path(m, item, &out->paths[0], err) < 0
               ? vv_error_code(err)
               : find_given_path(m, entry, room, &out->paths[1], err);
}

/* A change to a file shows under all its names, of which the user need have known only one. */
static bool may_be_another_name(const struct merge_entry *entry) {
    return !entry->directory && entry->file.ours.attr.nlink > 1;
}

static int knows_present_place(struct merge *m, const struct merge_entry *entry,
                               const struct merge_item *item, struct paths *room, vv_error *err) {
    struct familiar familiar;
    const char *path;
    if (find_path(m, item->from, m->options.present, &room->now, &path, err) < 0 ||
        find_own_paths(m, entry, item, &room->then, &familiar, err) < 0)
        return vv_error_code(err);
    if (may_be_another_name(entry)) familiar.paths[0] = NULL;
    return path ? knows_path(m, familiar, path, m->options.present, err) : 0;
}

/* It must be known wherever its directory is now, and where it was at that time. */
static int knows_past_place(struct merge *m, const struct merge_item *item, struct fs_name place,
                            int64_t as_of, struct paths *room, vv_error *err) {
    const char *now;
    const char *then;
    if (find_path(m, place, m->options.present, &room->now, &now, err) < 0 ||
        find_path(m, place, as_of, &room->then, &then, err) < 0)
        return vv_error_code(err);
    if (!then) { /* The directory's key is that of a later copy. */
        if (merge_past_path(m, item, &then, err) < 0) return vv_error_code(err);
        if (then && strcmp(step_last_name(then), place.name) != 0) then = NULL;
    }
    const struct familiar familiar = {{then, NULL}};
    const int rc = then ? knows_path(m, familiar, then, as_of, err) : now != NULL;
    return rc > 0 && now ? knows_path(m, familiar, now, m->options.present, err) : rc;
}

int merge_user_may_list(const struct merge *m, uint64_t dir, vv_error *err) {
    if (!m->options.user || dir == FS_ROOT_ID) return 1;
    struct buf room = {0};
    const char *path;
    int rc = find_path(m, (struct fs_name){dir, ""}, m->options.present, &room, &path, err);
    if (rc == 0 && path) rc = knows_path(m, (struct familiar){0}, path, m->options.present, err);
    if (rc > 0) rc = user_may_access(m->options.user, path, m->options.present, R_OK | X_OK, err);
    buf_free(&room);
    return rc;
}

/* ---- Content ---- */

/* The time at which a restore or an undo made a file in a tree shows that nowhere. */
static int may_copy_once_attached(const struct merge *m, struct inode_version version,
                                  vv_error *err) {
    struct link_name link;
    int rc = rows_get_link(m->rows, (struct fs_ref){version.attr.id, version.as_of}, &link.dir,
                           link.name, err);
    if (rc <= 0) return rc;
    struct fs_ref dir = {link.dir, version.as_of};
    rc = find_attached(m, &dir, err);
    if (rc <= 0 || dir.as_of == version.as_of) return VV_MIN(rc, 0);
    struct moment attached = {0};
    version.as_of = dir.as_of;
    rc = moment_pin(m->rows, version.as_of, &attached, err);
    if (rc == 0) rc = user_may_copy(m->options.user, &version, err);
    moment_unpin(&attached);
    return rc == -ERANGE ? 0 : rc;
}

static int may_copy(const struct merge *m, struct fs_ref file, vv_error *err) {
    if (!file.id) return 1;
    struct inode_version version = {.as_of = file.as_of};
    int rc = rows_get_attr(m->rows, file, &version.attr, err);
    if (rc <= 0) return rc;
    rc = user_may_copy(m->options.user, &version, err);
    return rc != 0 ? rc : may_copy_once_attached(m, version, err);
}

/* Any version that a merge compares shows in its outcome, if only as a conflict or none. */
static int may_copy_all(const struct merge *m, const struct merge_entry *entry, vv_error *err) {
    const struct file_merge *const file = &entry->file;
    int rc = may_copy(m, (struct fs_ref){entry->present.id, m->options.present}, err);
    if (rc > 0) rc = may_copy(m, (struct fs_ref){file->ours.attr.id, file->ours.as_of}, err);
    for (size_t i = 0; rc > 0 && i < file->change_count; i++) {
        rc = may_copy(m, file->changes[i].base, err);
        if (rc > 0) rc = may_copy(m, file->changes[i].theirs, err);
    }
    return rc;
}

/* Whether stat would show that at most its name has to change, which takes no right to read. */
static bool stays_as_it_is(const struct merge_entry *entry, const struct merge_item *item) {
    const struct fs_attr *const ours = &entry->file.ours.attr;
    const struct fs_attr *const present = &entry->present;
    return !item->conflict && item->to.dir && !item->differs && !item->is_relinked &&
           ours->id == present->id &&
           (entry->directory || (same_mtime(ours, present) && ours->size == present->size));
}

/* ---- Changes ---- */

/* Drops a difference that the user's copy would have too. */
static int may_set_attributes(struct merge *m, struct merge_item *item, vv_error *err) {
    struct merged_file *const file = &m->merged;
    if (!file->has_xattrs &&
        xattr_list_read(m->rows, &file->version.attr, file->version.as_of, &file->xattrs, err) < 0)
        return vv_error_code(err);
    struct undo_attributes wanted =
        undo_attributes_of(&file->version.attr, buf_slice(&file->xattrs));
    struct buf room = {0};
    const int fit = user_fit_attributes(m->options.user, &item->present, &wanted, &room, err);
    buf_free(&room);
    if (fit == 0) item->differs = 0;
    return fit < 0 ? fit : !(fit & FIT_FALLS_SHORT);
}

/* Where it arrives is for merge_check.c to ask, since that may turn out to be another directory. */
static int may_change(struct merge *m, struct merge_item *item, vv_error *err) {
    const struct user_rights *const user = m->options.user;
    if (!item->from.dir) return 1;
    int rc = 1;
    if (!item->to.dir || item->is_relinked)
        rc = user_may_unlink(user, item->from.dir, &item->present, err);
    else if (item_changes_place(item))
        rc = user_may_change_name(user, item->from.dir, &item->present, err);
    if (rc > 0 && item->directory && item->to.dir && item->to.dir != item->from.dir)
        rc = user_may_write(user, &item->present, err);
    if (rc <= 0 || !item->to.dir || item->is_relinked || !item->differs) return rc;
    if (item->differs == DIFFERS_IN_ATTRIBUTES) return may_set_attributes(m, item, err);
    rc = user_choose_write(user, item->from.dir, &item->present, &m->merged.version.attr, err);
    return rc < 0 ? rc : rc != WRITE_DENIED;
}

/* ---- The whole ---- */

/* For what is neither there nor to come back, unless something belongs in it. */
static int limit_absent(struct merge *m, const struct merge_entry *entry,
                        const struct merge_item *item, struct paths *room, vv_error *err) {
    if (!entry->directory || !entry->last.attr.id) return 1;
    const int rc = user_may_copy(m->options.user, &entry->last, err);
    return rc > 0 ? knows_past_place(m, item, entry->last_place, entry->last.as_of, room, err) : rc;
}

static bool is_asked_for(const struct merge *m, const char *path) {
    for (size_t i = 0; path && i < m->options.path_count; i++)
        if (fs_path_is_within(path, m->options.paths[i])) return true;
    return m->options.path_count == 0;
}

/* One name that the user knows is enough to give a file its attributes back. */
enum sighting {
    SIGHTED_HIDDEN = 1,
    SIGHTED_KNOWN,
};

static int note_sighting(struct merge *m, const struct merge_item *item, enum sighting sighting,
                         vv_error *err) {
    const uint64_t before = id_map_get(&m->sightings, item->present.id);
    if (before >= sighting) return 0;
    if (before == SIGHTED_HIDDEN) m->hidden_changes--;
    if (sighting == SIGHTED_HIDDEN) m->hidden_changes++;
    return id_map_set(&m->sightings, item->present.id, sighting, err);
}

static bool changes_shared_attributes(const struct merge_item *item) {
    return !item->directory && item->present.nlink > 1 && item->differs == DIFFERS_IN_ATTRIBUTES;
}

/* A change that the user may not know of stays. A unit is not taken back without it, and if it is
 * their own they are told that much. Returns 0 or an error. */
static int leave_hidden(struct merge *m, const struct merge_entry *entry,
                        const struct merge_item *item, struct paths *room, vv_error *err) {
    struct node *const dir = tree_get(&m->tree, entry->last_place.dir);
    if (!dir) return vv_fail_memory(err);
    dir->has_hidden_change |= !units_is_incidental(entry->last_place.name);
    if (!m->options.is_users_own) return 0;
    struct familiar own;
    if (find_own_paths(m, entry, item, &room->then, &own, err) < 0) return vv_error_code(err);
    if (!is_asked_for(m, own.paths[0]) && !is_asked_for(m, own.paths[1])) return 0;
    if (changes_shared_attributes(item) && !item_changes_place(item))
        return note_sighting(m, item, SIGHTED_HIDDEN, err);
    m->hidden_changes++;
    return 0;
}

static int deny_unless(int is_allowed, struct merge_item *item) {
    if (is_allowed == 0) item->conflict = CONFLICT_DENIED;
    return is_allowed < 0 ? is_allowed : 1;
}

static int limit(struct merge *m, const struct merge_entry *entry, struct merge_item *item,
                 struct paths *room, vv_error *err) {
    const int64_t as_of = item->our_side.as_of;
    const bool is_unchanged = stays_as_it_is(entry, item);
    if (is_unchanged && !item_changes_place(item)) return 1;
    if (!item->conflict && !item->from.dir && !item->to.dir)
        return limit_absent(m, entry, item, room, err);
    const struct fs_name past_place = item->conflict ? entry->last_place : item->to;
    int rc = item->from.dir ? knows_present_place(m, entry, item, room, err)
                            : knows_past_place(m, item, past_place, as_of, room, err);
    if (rc <= 0) return rc < 0 ? rc : leave_hidden(m, entry, item, room, err);
    if (changes_shared_attributes(item) && note_sighting(m, item, SIGHTED_KNOWN, err) < 0)
        return vv_error_code(err);

    if (!is_unchanged && item->conflict < CONFLICT_THINNED)
        rc = deny_unless(may_copy_all(m, entry, err), item);
    if (rc > 0 && !item->conflict && item_moves(item))
        rc = deny_unless(knows_past_place(m, item, item->to, as_of, room, err), item);
    if (rc > 0 && !item->conflict) rc = deny_unless(may_change(m, item, err), item);
    /* A conflict is listed under the last place, which others may have chosen. */
    if (rc > 0 && item->conflict && !item->from.dir && !same_name(past_place, entry->last_place))
        rc = knows_past_place(m, item, entry->last_place, as_of, room, err);
    return rc;
}

int merge_limit_to_user(struct merge *m, const struct merge_entry *entry, struct merge_item *item,
                        vv_error *err) {
    if (!m->options.user) return 1;
    struct paths room = {0};
    const int rc = limit(m, entry, item, &room, err);
    buf_free(&room.now);
    buf_free(&room.then);
    return rc;
}
