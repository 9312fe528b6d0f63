#include "fs/undo/purge_set.h"

#include <xxhash.h>

#include "base/cancel.h"
#include "fs/history/merged_walk.h"

#define BACKUP_MAX_LIFE_NS (60 * VV_NS_PER_S)

struct purge_unrecorded {
    uint64_t id;
    uint32_t mode;
    uint32_t tree;
};

bool purge_set_select(struct purge_set *set, size_t place) {
    if (place >= set->trees->len) return false;
    set->selected = place;
    set->tree = &set->trees->at[place];
    set->rows = &set->tree->rows;
    return true;
}

uint64_t purge_name_hash(struct fs_name name, uint64_t id) {
    const uint64_t ids[] = {name.dir, id};
    return XXH3_64bits_withSeed(name.name, strlen(name.name), XXH3_64bits(ids, sizeof ids)) | 1;
}

bool purge_set_erases_path_entry(const struct purge_set *set, struct fs_name name, uint64_t id) {
    return id_map_get(&set->path_entries, purge_name_hash(name, id)) == PURGE_INSIDE;
}

static int compare_inodes(const void *left, const void *right) {
    return VV_ORDER(((const struct purge_inode *)left)->id,
                    ((const struct purge_inode *)right)->id);
}

static struct purge_inode *find_inode(const struct purge_set *set, uint64_t id) {
    if (set->sorted_len == 0) return NULL;
    return bsearch(&(struct purge_inode){.id = id}, set->inodes.at, set->sorted_len,
                   sizeof *set->inodes.at, compare_inodes);
}

unsigned purge_set_flags(const struct purge_set *set, uint64_t id) {
    const struct purge_inode *const inode = find_inode(set, id);
    return inode ? inode->flags : (unsigned)id_map_get(&set->pathless, id);
}

struct period purge_set_after_leaving(const struct purge_set *set, uint64_t id) {
    const struct purge_inode *const inode = find_inode(set, id);
    return (struct period){inode ? inode->departure : 0, VARVE_FOREVER};
}

static void sort_inodes(struct purge_set *set) {
    if (set->sorted_len < set->inodes.len) VEC_SORT(&set->inodes, compare_inodes);
    set->sorted_len = set->inodes.len;
}

void purge_set_free(struct purge_set *set) {
    moment_unpin(&set->now);
    VEC_FREE(&set->without_history);
    VEC_FREE(&set->inodes);
    id_map_free(&set->open_pathless);
    id_map_free(&set->path_entries);
    buf_free(&set->path_entry_names);
}

static int add_bits(struct id_map *map, uint64_t key, uint64_t bits, vv_error *err) {
    return id_map_set(map, key, id_map_get(map, key) | bits, err);
}

static int add_inside(struct purge_set *set, uint64_t name_hash, uint64_t id, uint32_t mode,
                      int64_t until, vv_error *err) {
    struct buf *const record = sorter_new_record(set->bindings);
    buf_put_u64(record, id);
    buf_put_u64(record, (uint64_t)until);
    buf_put_u8(record, S_ISDIR(mode));
    /* A dry run counts the names, so the sorter must not take two of them for one. */
    if (set->is_dry_run) buf_put_u64(record, name_hash);
    return sorter_add(set->bindings, err);
}

int purge_set_add(struct purge_set *set, const struct fs_attr *inode, vv_error *err) {
    const struct purge_unrecorded found = {inode->id, inode->mode, (uint32_t)set->selected};
    return VEC_PUSH(&set->without_history, found) ? 0 : vv_fail_memory(err);
}

/* Takes the records of add_inside. An inode's come together, the latest last. */
static int add_inode(void *context, vv_slice record, vv_error *err) {
    struct purge_set *const set = context;
    struct cursor c = cursor_over(record);
    const uint64_t id = cursor_u64(&c);
    struct purge_inode *inode = find_inode(set, id);
    if (!inode && (set->inodes.len == 0 || set->inodes.at[set->inodes.len - 1].id != id) &&
        !VEC_PUSH(&set->inodes, ((struct purge_inode){.id = id, .flags = PURGE_INSIDE})))
        return vv_fail_memory(err);
    if (!inode) inode = &set->inodes.at[set->inodes.len - 1];
    inode->departure = (int64_t)cursor_u64(&c);
    if (cursor_u8(&c)) inode->flags |= PURGE_DIRECTORY;
    inode->present_names +=
        set->is_dry_run && inode->departure == VARVE_FOREVER && id != FS_ROOT_ID;
    return 0;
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
    struct ancestry ancestry;
    struct id_map followed_back; /* Directories. */
    vv_error *err;
};

/* If this was the directory's last path, all that it held under earlier names counts as inside too.
 * That is not so for one that only passed through: its past belongs to where it went. */
static int follow_back(void *context, const struct path_binding *dir, struct period *within) {
    struct collector *const s = context;
    if (dir->id == FS_ROOT_ID || id_map_get(&s->followed_back, dir->id)) return 0;
    const struct period later = {dir->period.until, VARVE_FOREVER};
    const int has_moved_on = ancestry_search(&s->ancestry, dir->id, later, s->err);
    if (has_moved_on) return VV_MIN(has_moved_on, 0);
    within->from = ALL_TIME.from;
    return id_map_set(&s->followed_back, dir->id, true, s->err);
}

static int add_binding(void *context, const struct path_binding *binding) {
    const struct collector *const s = context;
    struct purge_set *const set = s->set;
    const uint64_t hash = purge_name_hash(binding->name, binding->id);
    if (binding->id != FS_ROOT_ID && strcmp(binding->path, set->path) == 0 &&
        !id_map_get(&set->path_entries, hash)) {
        purge_names_put(&set->path_entry_names, binding->name);
        if (buf_check(&set->path_entry_names, s->err) < 0 ||
            add_bits(&set->path_entries, hash, PURGE_INSIDE, s->err) < 0)
            return vv_error_code(s->err);
    }
    return add_inside(set, hash, binding->id, binding->type, binding->period.until, s->err);
}

/* An inode that has lost its names can never get one. So a change that races with this can make us
 * keep too much, but never erase a live file. */
static int note_if_alive(const struct purge_set *set, struct purge_inode *inode, vv_error *err) {
    struct fs_attr attr;
    const int64_t as_of = fs_keeps_history(inode->id) ? set->now.time : VARVE_PRESENT;
    const int found = rows_get_attr(set->rows, (struct fs_ref){inode->id, as_of}, &attr, err);
    if (found <= 0) return found;
    const uint64_t names = S_ISDIR(attr.mode) ? attr.nlink > 0 : attr.nlink;
    if (names > inode->present_names) inode->flags |= PURGE_ALIVE;
    return 0;
}

/* ---- What other paths need ---- */

static int keep_path_entry(struct purge_set *set, struct fs_name name, uint64_t id, vv_error *err) {
    const uint64_t hash = purge_name_hash(name, id);
    return id_map_get(&set->path_entries, hash)
               ? add_bits(&set->path_entries, hash, PURGE_NEEDED, err)
               : 0;
}

static int keep_ancestor(void *set, uint64_t dir, struct fs_name link, vv_error *err) {
    struct purge_inode *const inode = find_inode(set, dir);
    if (inode) inode->flags |= PURGE_NEEDED;
    return keep_path_entry(set, link, dir, err);
}

/* Marks as needed the directories and path entries that led from the root to a name's directory
 * while it had that name. Returns whether any path did. */
static int keep_ancestors(struct purge_set *set, const struct path_binding *link, vv_error *err) {
    return ancestry_search(&set->needed, link->name.dir, link->period, err);
}

/* If a directory that was inside has held something that never was, it did so while it was itself
 * elsewhere. The path that it had then must stay, or that thing's history could not be reached. */
static int keep_ancestors_if_never_inside(void *context, const struct path_binding *entry,
                                          vv_error *err) {
    struct purge_set *const set = context;
    if (purge_set_flags(set, entry->id)) return 0;
    const int rc = keep_ancestors(set, entry, err);
    return VV_MIN(rc, 0);
}

/* Whether the name is the path's own with a tilde, and went as soon as an editor's would. */
static bool is_editors_backup(const struct purge_set *set, const struct path_binding *link) {
    const size_t len = strlen(link->name.name) - 1;
    if (link->name.name[len] != '~' || purge_set_flags(set, link->id) & PURGE_DIRECTORY ||
        link->period.until - link->period.from > BACKUP_MAX_LIFE_NS)
        return false;
    char original[FS_MAX_NAME + 1];
    memcpy(original, link->name.name, len);
    original[len] = '\0';
    return id_map_get(&set->path_entries,
                      purge_name_hash((struct fs_name){link->name.dir, original}, link->id));
}

static int keep_later_link(void *set, const struct path_binding *link, vv_error *err) {
    const int has_path = is_editors_backup(set, link) ? 0 : keep_ancestors(set, link, err);
    if (has_path <= 0) return has_path;
    find_inode(set, link->id)->flags |= PURGE_LEFT;
    return keep_path_entry(set, link->name, link->id, err);
}

/* An inode whose last name was outside the path is part of that other path's history, which nobody
 * has asked to lose. */
static int keep_if_left(struct purge_set *set, const struct purge_inode *inode, vv_error *err) {
    if (inode->departure == VARVE_FOREVER) return 0;
    const struct period afterwards = {inode->departure, VARVE_FOREVER};
    return purge_set_list_links(set, inode->id, afterwards, keep_later_link, set, err);
}

static int keep_what_is_needed(struct purge_set *set, struct purge_inode *inode, vv_error *err) {
    if (inode->flags & PURGE_ERASED || !purge_set_may_have(set, inode->id)) return 0;
    if (cancel_check(err) < 0 || note_if_alive(set, inode, err) < 0 ||
        (!(inode->flags & PURGE_ALIVE) && keep_if_left(set, inode, err) < 0))
        return vv_error_code(err);
    if (inode->flags & (PURGE_ALIVE | PURGE_LEFT)) inode->flags |= PURGE_NEEDED;
    if (!(inode->flags & PURGE_DIRECTORY)) return 0;
    return list_unpurged_entries(set, inode->id, keep_ancestors_if_never_inside, set, err);
}

/* An entry is still there under another path if a directory above it was renamed. */
static int keep_live_path_entries(struct purge_set *set, vv_error *err) {
    for (struct cursor c = cursor_over(buf_slice(&set->path_entry_names)); cursor_more(&c);) {
        const struct fs_name name = purge_names_take(&c);
        uint64_t id = 0;
        if (rows_get_entry(set->rows, (struct fs_ref){name.dir, set->now.time}, name.name, &id,
                           err) < 0 ||
            (id && purge_set_after_leaving(set, id).from != VARVE_FOREVER &&
             keep_path_entry(set, name, id, err) < 0))
            return vv_error_code(err);
    }
    return 0;
}

/* ---- What has no path ---- */

/* No path leads to what an interrupted restore had copied, or to a file that retention has kept
 * only as it was after its removal. Nobody could ask to have those purged, so every purge does. */

static int is_in_kept_directory(void *context, const struct path_binding *link, vv_error *err) {
    (void)err;
    return !purge_set_erases_inode(context, link->name.dir);
}

struct pathless_search {
    struct purge_set *set;
    VEC(uint64_t) unlisted; /* Erased directories whose entries have yet to be looked at. */
};

/* Returns whether the selected tree has a use for the inode. */
static int has_path_or_is_open(struct purge_set *set, uint64_t id, vv_error *err) {
    const int has_path = purge_set_list_links(set, id, ALL_TIME, is_in_kept_directory, set, err);
    if (has_path) return has_path;
    struct fs_attr attr;
    const int is_open = rows_get_attr(set->rows, (struct fs_ref){id, set->now.time}, &attr, err);
    return is_open > 0 && id_map_set(&set->open_pathless, id, true, err) < 0 ? vv_error_code(err)
                                                                             : is_open;
}

static int erase_if_pathless(struct pathless_search *s, uint64_t id, vv_error *err) {
    struct purge_set *const set = s->set;
    if (purge_set_flags(set, id)) return 0;
    const size_t first = set->selected;
    int is_used = 0;
    for (size_t i = 0; is_used == 0 && i < set->trees->len; i++) {
        purge_set_select(set, (first + i) % set->trees->len);
        is_used = has_path_or_is_open(set, id, err);
    }
    purge_set_select(set, first);
    if (is_used) return VV_MIN(is_used, 0);
    /* Its type is not known here. Treating a file as a directory without entries does no harm. */
    if (!VEC_PUSH(&s->unlisted, id)) return vv_fail_memory(err);
    return id_map_set(&set->pathless, id, PURGE_ERASED | PURGE_DIRECTORY, err);
}

static int erase_entry_if_pathless(void *context, const struct path_binding *entry, vv_error *err) {
    return erase_if_pathless(context, entry->id, err);
}

static int erase_pathless_below(struct pathless_search *s, vv_error *err) {
    int rc = 0;
    while (rc == 0 && s->unlisted.len > 0)
        rc = list_unpurged_entries(s->set, s->unlisted.at[--s->unlisted.len],
                                   erase_entry_if_pathless, s, err);
    return rc;
}

static int erase_orphan_if_pathless(void *context, const struct varve_cell *cell,
                                    struct period period, vv_error *err) {
    (void)period;
    uint64_t id;
    int rc = rows_decode_orphan(cell, &id, err);
    if (rc > 0) rc = erase_if_pathless(context, id, err);
    return rc < 0 ? rc : erase_pathless_below(context, err);
}

static int note_open_without_history(void *context, uint64_t id, vv_error *err) {
    struct purge_set *const set = context;
    if (fs_keeps_history(id) || purge_set_flags(set, id)) return 0;
    return id_map_set(&set->open_pathless, id, true, err);
}

static int find_pathless(struct pathless_search *s, vv_error *err) {
    struct purge_set *const set = s->set;
    for (size_t i = 0; i < set->inodes.len; i++) {
        const struct purge_inode *const inode = &set->inodes.at[i];
        if (inode->flags & PURGE_ERASED && inode->flags & PURGE_DIRECTORY &&
            !VEC_PUSH(&s->unlisted, inode->id))
            return vv_fail_memory(err);
        if (erase_pathless_below(s, err) < 0) return vv_error_code(err);
    }
    struct rows_key from;
    struct rows_key to;
    struct history_query query = {.cells = rows_orphans_query(&from, &to),
                                  .within = tree_own_times(set->tree)};
    query.cells.as_of = set->now.time;
    if (history_scan(set->rows, &query, erase_orphan_if_pathless, s, err) < 0)
        return vv_error_code(err);
    return rows_list_orphans(set->rows, note_open_without_history, set, err);
}

static int erase_the_pathless(struct purge_set *set, vv_error *err) {
    struct pathless_search search = {.set = set};
    int rc = 0;
    for (size_t i = 0; rc >= 0 && purge_set_select(set, i); i++) rc = find_pathless(&search, err);
    VEC_FREE(&search.unlisted);
    for (const struct id_pair *at = NULL; rc >= 0 && (at = id_map_next(&set->pathless, at));)
        if (!VEC_PUSH(&set->inodes,
                      ((struct purge_inode){.id = at->key, .flags = (uint32_t)at->value})))
            rc = vv_fail_memory(err);
    id_map_free(&set->pathless);
    sort_inodes(set);
    return rc;
}

/* ---- The whole ---- */

static int walk_inside(void *context, struct sorter *sorter, vv_error *err) {
    struct purge_set *const set = context;
    set->bindings = sorter;
    for (size_t i = 0; i < set->without_history.len; i++) {
        const struct purge_unrecorded *const inode = &set->without_history.at[i];
        if (inode->tree == set->selected &&
            add_inside(set, i, inode->id, inode->mode, VARVE_FOREVER, err) < 0)
            return vv_error_code(err);
    }
    struct collector collector = {
        .set = set, .ancestry.links = {.rows = set->rows, .as_of = set->now.time}, .err = err};
    const struct merged_walk_request walk = {.path = set->path,
                                             .as_of = set->now.time,
                                             .choose = follow_back,
                                             .visit = add_binding,
                                             .context = &collector};
    const int rc = merged_walk_run(set->rows, &walk, err);
    ancestry_free(&collector.ancestry);
    id_map_free(&collector.followed_back);
    return rc;
}

/* An inode that was never inside in this tree counts as having left before all its names. */
static int find_inside(struct purge_set *set, vv_error *err) {
    for (size_t i = 0; i < set->inodes.len; i++) {
        struct purge_inode *const inode = &set->inodes.at[i];
        *inode = (struct purge_inode){inode->id, ALL_TIME.from, 0,
                                      inode->flags & ~(uint32_t)(PURGE_ALIVE | PURGE_LEFT)};
    }
    const int rc = sorter_run(&(struct sorter_job){walk_inside, add_inode, set, set->rows}, err);
    sort_inodes(set);
    return rc;
}

int purge_set_judge(struct purge_set *set, vv_error *err) {
    if (set->judged == set->tree) return 0;
    set->judged = set->tree;
    set->needed = (struct ancestry){.links = {.rows = set->rows, .as_of = set->now.time},
                                    .visit = keep_ancestor,
                                    .context = set};
    int rc = find_inside(set, err);
    for (size_t i = 0; rc == 0 && i < set->inodes.len; i++)
        rc = keep_what_is_needed(set, &set->inodes.at[i], err);
    ancestry_free(&set->needed);
    return rc < 0 ? rc : keep_live_path_entries(set, err);
}

int purge_set_build(struct purge_set *set, vv_error *err) {
    int rc = moment_pin(&set->trees->at[0].rows, VARVE_PRESENT, &set->now, err);
    /* Judging the first tree finds what was inside there, and needs that of all the others. */
    for (size_t i = 1; rc == 0 && purge_set_select(set, i); i++) rc = find_inside(set, err);
    for (size_t i = 0; rc == 0 && purge_set_select(set, i); i++) rc = purge_set_judge(set, err);
    for (size_t i = 0; rc == 0 && i < set->inodes.len; i++)
        if (!(set->inodes.at[i].flags & PURGE_NEEDED)) set->inodes.at[i].flags |= PURGE_ERASED;
    return rc < 0 ? rc : erase_the_pathless(set, err);
}
