#include "fs/undo/purge_set.h"

#include <xxhash.h>

#include "base/vec.h"

#define BACKUP_MAX_LIFE_NS (60 * VV_NS_PER_S)

typedef VEC(uint64_t) inode_list;

uint64_t purge_name_hash(struct fs_name name, uint64_t id) {
    const uint64_t ids[] = {name.dir, id};
    return XXH3_64bits_withSeed(name.name, strlen(name.name), XXH3_64bits(ids, sizeof ids)) | 1;
}

bool purge_set_erases_path_entry(const struct purge_set *set, struct fs_name name, uint64_t id) {
    return id_map_get(&set->path_entries, purge_name_hash(name, id)) == PURGE_INSIDE;
}

void purge_set_free(struct purge_set *set) {
    moment_unpin(&set->now);
    id_map_free(&set->inodes);
    id_map_free(&set->departures);
    id_map_free(&set->present_names);
    id_map_free(&set->open_pathless);
    id_map_free(&set->path_entries);
    buf_free(&set->path_entry_names);
}

static int add_bits(struct id_map *map, uint64_t key, uint64_t bits, vv_error *err) {
    return id_map_set(map, key, id_map_get(map, key) | bits, err);
}

static int add_inside(struct purge_set *set, uint64_t id, uint32_t mode, int64_t until,
                      vv_error *err) {
    if (set->is_dry_run && until == VARVE_FOREVER && id != FS_ROOT_ID &&
        id_map_set(&set->present_names, id, id_map_get(&set->present_names, id) + 1, err) < 0)
        return vv_error_code(err);
    if (until > purge_set_after_leaving(set, id).from &&
        id_map_set(&set->departures, id, (uint64_t)until, err) < 0)
        return vv_error_code(err);
    return add_bits(&set->inodes, id, PURGE_INSIDE | (S_ISDIR(mode) ? PURGE_DIRECTORY : 0), err);
}

int purge_set_add(struct purge_set *set, uint64_t id, uint32_t mode, vv_error *err) {
    return add_inside(set, id, mode, VARVE_FOREVER, err);
}

/* ---- Names through time ---- */

struct relay {
    binding_visitor *visit;
    void *context;
};

static int relay_cell(void *context, const struct varve_cell *cell, struct period period,
                      vv_error *err) {
    const struct relay *const relay = context;
    const uint64_t owner = rows_id_of(cell->column.row);
    char name[FS_MAX_NAME + 1];
    struct path_binding binding = {.name = {owner, name}, .id = owner, .period = period};
    struct fs_entry entry = {.id = owner};
    const int rc = cell->column.family == FAMILY_ENTRY
                       ? rows_decode_entry(cell, name, &entry, err)
                       : rows_decode_link(cell, &binding.name.dir, name, err);
    binding.id = entry.id;
    binding.type = entry.type;
    return rc < 0 ? rc : relay->visit(relay->context, &binding, err);
}

static int list_entries(const struct purge_set *set, uint64_t dir, bool with_purged,
                        struct relay relay, vv_error *err) {
    struct rows_key from;
    struct rows_key to;
    const struct history_query query = {
        .cells =
            rows_entries_query(&from, &to, (struct fs_ref){dir, set->now.time}, FS_COOKIE_START),
        .within = ALL_TIME,
        .with_purged = with_purged};
    return history_scan(set->rows, &query, relay_cell, &relay, err);
}

static int list_unpurged_entries(const struct purge_set *set, uint64_t dir, binding_visitor *visit,
                                 void *context, vv_error *err) {
    return list_entries(set, dir, false, (struct relay){visit, context}, err);
}

int purge_set_list_entries(const struct purge_set *set, uint64_t dir, binding_visitor *visit,
                           void *context, vv_error *err) {
    return list_entries(set, dir, true, (struct relay){visit, context}, err);
}

int purge_set_list_links(const struct purge_set *set, uint64_t id, struct period within,
                         binding_visitor *visit, void *context, vv_error *err) {
    return history_scan_inode(set->rows, (struct fs_ref){id, set->now.time},
                              FAMILY_BIT(FAMILY_LINK), within, relay_cell,
                              &(struct relay){visit, context}, err);
}

/* ---- What was inside ---- */

struct collector {
    struct purge_set *set;
    const char *path;
    struct id_map followed_back; /* Directories. */
    vv_error *err;
};

struct path_search {
    const struct purge_set *set;
    unsigned depth;
};

static int leads_to_root(void *context, const struct path_binding *link, vv_error *err) {
    const struct path_search *const below = context;
    if (link->name.dir == FS_ROOT_ID) return 1;
    struct path_search here = {below->set, below->depth + 1};
    if (fs_path_check_depth(here.depth, err) < 0) return vv_error_code(err);
    return purge_set_list_links(here.set, link->name.dir, link->period, leads_to_root, &here, err);
}

/* If this was the directory's last path, all that it held under earlier names counts as inside too.
 * That is not so for one that only passed through: its past belongs to where it went. */
static int follow_back(void *context, const struct path_binding *dir, struct period *within) {
    struct collector *const s = context;
    if (dir->id == FS_ROOT_ID || id_map_get(&s->followed_back, dir->id)) return 0;
    const struct period later = {dir->period.until, VARVE_FOREVER};
    const int has_moved_on = later.from == VARVE_FOREVER
                                 ? 0
                                 : purge_set_list_links(s->set, dir->id, later, leads_to_root,
                                                        &(struct path_search){s->set, 0}, s->err);
    if (has_moved_on) return VV_MIN(has_moved_on, 0);
    within->from = ALL_TIME.from;
    return id_map_set(&s->followed_back, dir->id, true, s->err);
}

static int add_binding(void *context, const struct path_binding *binding) {
    const struct collector *const s = context;
    struct purge_set *const set = s->set;
    if (binding->id != FS_ROOT_ID && strcmp(binding->path, s->path) == 0) {
        buf_put_u64(&set->path_entry_names, binding->name.dir);
        buf_put_sized(&set->path_entry_names,
                      slice_of(binding->name.name, strlen(binding->name.name) + 1));
        if (buf_check(&set->path_entry_names, s->err) < 0 ||
            add_bits(&set->path_entries, purge_name_hash(binding->name, binding->id), PURGE_INSIDE,
                     s->err) < 0)
            return vv_error_code(s->err);
    }
    return add_inside(set, binding->id, binding->type, binding->period.until, s->err);
}

/* An inode without a name can never get one. So a change that races with this can make us keep too
 * much, but never erase a live file. */
static int note_if_alive(struct purge_set *set, uint64_t id, vv_error *err) {
    struct fs_attr attr;
    const int64_t as_of = fs_keeps_history(id) ? set->now.time : VARVE_PRESENT;
    const int found = rows_get_attr(set->rows, (struct fs_ref){id, as_of}, &attr, err);
    if (found <= 0) return found;
    const uint64_t names = S_ISDIR(attr.mode) ? attr.nlink > 0 : attr.nlink;
    return names > id_map_get(&set->present_names, id)
               ? add_bits(&set->inodes, id, PURGE_ALIVE, err)
               : 0;
}

/* ---- What other paths need ---- */

struct climb {
    struct purge_set *set;
    unsigned depth;
    bool has_reached_root;
};

static int keep_ancestors(struct purge_set *set, uint64_t dir, struct period within, unsigned depth,
                          vv_error *err);

static int keep_link(void *context, const struct path_binding *link, vv_error *err) {
    struct climb *const c = context;
    struct purge_set *const set = c->set;
    const int is_kept = keep_ancestors(set, link->name.dir, link->period, c->depth + 1, err);
    if (is_kept <= 0) return is_kept;
    c->has_reached_root = true;
    const uint64_t hash = purge_name_hash(link->name, link->id);
    return id_map_get(&set->path_entries, hash)
               ? add_bits(&set->path_entries, hash, PURGE_NEEDED, err)
               : 0;
}

/* Marks as needed the directories and path entries that led from the root to `dir` in a period.
 * Returns whether any path did. */
static int keep_ancestors(struct purge_set *set, uint64_t dir, struct period within, unsigned depth,
                          vv_error *err) {
    if (dir == FS_ROOT_ID) return 1;
    if (fs_path_check_depth(depth, err) < 0) return vv_error_code(err);
    struct climb climb = {set, depth, false};
    if (purge_set_list_links(set, dir, within, keep_link, &climb, err) < 0 ||
        (climb.has_reached_root && id_map_get(&set->inodes, dir) &&
         add_bits(&set->inodes, dir, PURGE_NEEDED, err) < 0))
        return vv_error_code(err);
    return climb.has_reached_root;
}

/* If a directory that was inside has held something that never was, it did so while it was itself
 * elsewhere. The path that it had then must stay, or that thing's history could not be reached. */
static int keep_ancestors_if_never_inside(void *context, const struct path_binding *entry,
                                          vv_error *err) {
    struct purge_set *const set = context;
    if (id_map_get(&set->inodes, entry->id)) return 0;
    const int rc = keep_ancestors(set, entry->name.dir, entry->period, 0, err);
    return VV_MIN(rc, 0);
}

/* Whether the name is the path's own with a tilde, and went as soon as an editor's would. */
static bool is_editors_backup(const struct purge_set *set, const struct path_binding *link) {
    const size_t len = strlen(link->name.name) - 1;
    if (link->name.name[len] != '~' || id_map_get(&set->inodes, link->id) & PURGE_DIRECTORY ||
        link->period.until - link->period.from > BACKUP_MAX_LIFE_NS)
        return false;
    char original[FS_MAX_NAME + 1];
    memcpy(original, link->name.name, len);
    original[len] = '\0';
    return id_map_get(&set->path_entries,
                      purge_name_hash((struct fs_name){link->name.dir, original}, link->id));
}

static int keep_later_link(void *context, const struct path_binding *link, vv_error *err) {
    const struct climb *const c = context;
    return is_editors_backup(c->set, link) ? 0 : keep_link(context, link, err);
}

/* An inode whose last name was outside the path is part of that other path's history, which nobody
 * has asked to lose. */
static int keep_if_left(struct purge_set *set, uint64_t id, vv_error *err) {
    const struct period afterwards = purge_set_after_leaving(set, id);
    if (afterwards.from == VARVE_FOREVER) return 0;
    struct climb climb = {set, 0, false};
    if (purge_set_list_links(set, id, afterwards, keep_later_link, &climb, err) < 0)
        return vv_error_code(err);
    return climb.has_reached_root ? add_bits(&set->inodes, id, PURGE_LEFT, err) : 0;
}

/* ---- What has no path ---- */

/* No path leads to what an interrupted restore had copied, or to a file that retention has kept
 * only as it was after its removal. Nobody could ask to have those purged, so every purge does. */

static int is_in_kept_directory(void *context, const struct path_binding *link, vv_error *err) {
    (void)err;
    return !purge_set_erases_inode(context, link->name.dir);
}

static int erase_if_pathless(struct purge_set *set, uint64_t id, vv_error *err);

static int erase_entry_if_pathless(void *context, const struct path_binding *entry, vv_error *err) {
    return erase_if_pathless(context, entry->id, err);
}

static int erase_if_pathless(struct purge_set *set, uint64_t id, vv_error *err) {
    if (id_map_get(&set->inodes, id)) return 0;
    const int has_path = purge_set_list_links(set, id, ALL_TIME, is_in_kept_directory, set, err);
    if (has_path) return VV_MIN(has_path, 0);
    struct fs_attr attr;
    const int is_open = rows_get_attr(set->rows, (struct fs_ref){id, set->now.time}, &attr, err);
    if (is_open) return is_open < 0 ? is_open : id_map_set(&set->open_pathless, id, true, err);
    /* Its type is not known here. Treating a file as a directory without entries does no harm. */
    if (id_map_set(&set->inodes, id, PURGE_ERASED | PURGE_DIRECTORY, err) < 0)
        return vv_error_code(err);
    return list_unpurged_entries(set, id, erase_entry_if_pathless, set, err);
}

static int erase_orphan_if_pathless(void *context, const struct varve_cell *cell,
                                    struct period period, vv_error *err) {
    (void)period;
    uint64_t id;
    const int found = rows_decode_orphan(cell, &id, err);
    return found <= 0 ? found : erase_if_pathless(context, id, err);
}

static int note_open_without_history(void *context, uint64_t id, vv_error *err) {
    struct purge_set *const set = context;
    if (fs_keeps_history(id) || id_map_get(&set->inodes, id)) return 0;
    return id_map_set(&set->open_pathless, id, true, err);
}

static int erase_the_pathless(struct purge_set *set, const inode_list *erased_dirs, vv_error *err) {
    for (size_t i = 0; i < erased_dirs->len; i++)
        if (list_unpurged_entries(set, erased_dirs->at[i], erase_entry_if_pathless, set, err) < 0)
            return vv_error_code(err);
    struct rows_key from;
    struct rows_key to;
    struct history_query query = {.cells = rows_orphans_query(&from, &to), .within = ALL_TIME};
    query.cells.as_of = set->now.time;
    if (history_scan(set->rows, &query, erase_orphan_if_pathless, set, err) < 0)
        return vv_error_code(err);
    return rows_list_orphans(set->rows, note_open_without_history, set, err);
}

int purge_set_build(struct purge_set *set, const char *path, vv_error *err) {
    int rc = moment_pin(set->rows, VARVE_PRESENT, &set->now, err);
    struct collector collector = {.set = set, .path = path, .err = err};
    if (rc == 0)
        rc = history_path_walk_choosing(set->rows, path, set->now.time, follow_back, add_binding,
                                        &collector, err);
    id_map_free(&collector.followed_back);
    for (const struct id_pair *at = NULL; rc >= 0 && (at = id_map_next(&set->inodes, at));) {
        rc = note_if_alive(set, at->key, err);
        if (rc >= 0 && !(at->value & PURGE_ALIVE)) rc = keep_if_left(set, at->key, err);
        if (rc >= 0 && at->value & PURGE_DIRECTORY)
            rc = list_unpurged_entries(set, at->key, keep_ancestors_if_never_inside, set, err);
    }
    inode_list erased_dirs = {0};
    for (const struct id_pair *at = NULL; rc >= 0 && (at = id_map_next(&set->inodes, at));) {
        if (at->value & (PURGE_ALIVE | PURGE_LEFT | PURGE_NEEDED)) continue;
        rc = add_bits(&set->inodes, at->key, PURGE_ERASED, err);
        if (at->value & PURGE_DIRECTORY && !VEC_PUSH(&erased_dirs, at->key))
            rc = vv_fail_memory(err);
    }
    if (rc >= 0) rc = erase_the_pathless(set, &erased_dirs, err);
    VEC_FREE(&erased_dirs);
    return rc;
}
