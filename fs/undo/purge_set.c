#include "fs/undo/purge_set.h"

#include <xxhash.h>

#include "base/vec.h"

#define BACKUP_MAX_LIFE_NS (60 * VV_NS_PER_S)

typedef VEC(uint64_t) inode_list;

uint64_t verdicts_hash(struct fs_name name, uint64_t id) {
    const uint64_t ids[] = {name.dir, id};
    return XXH3_64bits_withSeed(name.name, strlen(name.name), XXH3_64bits(ids, sizeof ids)) | 1;
}

bool verdicts_erase_top(const struct verdicts *v, struct fs_name name, uint64_t id) {
    return id_map_get(&v->tops, verdicts_hash(name, id)) == VERDICT_INSIDE;
}

void verdicts_free(struct verdicts *v) {
    moment_unpin(&v->now);
    id_map_free(&v->inodes);
    id_map_free(&v->departures);
    id_map_free(&v->present_names);
    id_map_free(&v->open_pathless);
    id_map_free(&v->tops);
    buf_free(&v->top_names);
}

static int add_bits(struct id_map *map, uint64_t key, uint64_t bits, vv_error *err) {
    return id_map_set(map, key, id_map_get(map, key) | bits, err);
}

static int add_inside(struct verdicts *v, uint64_t id, uint32_t mode, int64_t until,
                      vv_error *err) {
    if (v->is_dry_run && until == VARVE_FOREVER && id != FS_ROOT_ID &&
        id_map_set(&v->present_names, id, id_map_get(&v->present_names, id) + 1, err) < 0)
        return vv_error_code(err);
    if (until > verdicts_afterwards(v, id).from &&
        id_map_set(&v->departures, id, (uint64_t)until, err) < 0)
        return vv_error_code(err);
    return add_bits(&v->inodes, id, VERDICT_INSIDE | (S_ISDIR(mode) ? VERDICT_DIRECTORY : 0), err);
}

int verdicts_add(struct verdicts *v, uint64_t id, uint32_t mode, vv_error *err) {
    return add_inside(v, id, mode, VARVE_FOREVER, err);
}

/* ---- Names through time ---- */

struct relay {
    binding_visitor *visit;
    void *context;
};

static int relay_cell(void *context, const struct varve_cell *cell, struct past_period period,
                      vv_error *err) {
    const struct relay *const relay = context;
    const uint64_t owner = rows_id_of(cell->column.row);
    char name[FS_MAX_NAME + 1];
    struct past_binding binding = {.name = {owner, name}, .id = owner, .period = period};
    struct fs_entry entry = {.id = owner};
    const int rc = cell->column.family == FAMILY_ENTRY
                       ? rows_decode_entry(cell, name, &entry, err)
                       : rows_decode_link(cell, &binding.name.dir, name, err);
    binding.id = entry.id;
    binding.type = entry.type;
    return rc < 0 ? rc : relay->visit(relay->context, &binding, err);
}

static int list_entries(const struct verdicts *v, uint64_t dir, bool with_purged,
                        struct relay relay, vv_error *err) {
    struct rows_key from;
    struct rows_key to;
    const struct history_query query = {
        .cells = rows_entries_query(&from, &to, (struct fs_ref){dir, v->now.time}, FS_COOKIE_START),
        .within = ALL_TIME,
        .with_purged = with_purged};
    return history_scan(v->rows, &query, relay_cell, &relay, err);
}

static int list_unpurged_entries(const struct verdicts *v, uint64_t dir, binding_visitor *visit,
                                 void *context, vv_error *err) {
    return list_entries(v, dir, false, (struct relay){visit, context}, err);
}

int verdicts_list_stored_entries(const struct verdicts *v, uint64_t dir, binding_visitor *visit,
                                 void *context, vv_error *err) {
    return list_entries(v, dir, true, (struct relay){visit, context}, err);
}

int verdicts_list_links(const struct verdicts *v, uint64_t id, struct past_period within,
                        binding_visitor *visit, void *context, vv_error *err) {
    return history_scan_inode(v->rows, (struct fs_ref){id, v->now.time}, FAMILY_BIT(FAMILY_LINK),
                              within, relay_cell, &(struct relay){visit, context}, err);
}

/* ---- What was inside ---- */

struct survey {
    struct verdicts *verdicts;
    const char *path;
    struct id_map followed_back; /* Directories. */
    vv_error *err;
};

struct path_search {
    const struct verdicts *verdicts;
    unsigned depth;
};

static int leads_to_root(void *context, const struct past_binding *link, vv_error *err) {
    const struct path_search *const below = context;
    if (link->name.dir == FS_ROOT_ID) return 1;
    struct path_search here = {below->verdicts, below->depth + 1};
    if (past_check_depth(here.depth, err) < 0) return vv_error_code(err);
    return verdicts_list_links(here.verdicts, link->name.dir, link->period, leads_to_root, &here,
                               err);
}

/* A directory that has had no path since this one brings along all that it held under earlier
 * names. One that only passed through does not: its past belongs to where it went. */
static int follow_back(void *context, const struct past_binding *dir, struct past_period *within) {
    struct survey *const s = context;
    if (dir->id == FS_ROOT_ID || id_map_get(&s->followed_back, dir->id)) return 0;
    const struct past_period later = {dir->period.until, VARVE_FOREVER};
    const int has_moved_on =
        later.from == VARVE_FOREVER
            ? 0
            : verdicts_list_links(s->verdicts, dir->id, later, leads_to_root,
                                  &(struct path_search){s->verdicts, 0}, s->err);
    if (has_moved_on) return VV_MIN(has_moved_on, 0);
    within->from = ALL_TIME.from;
    return id_map_set(&s->followed_back, dir->id, true, s->err);
}

static int add_binding(void *context, const struct past_binding *binding) {
    const struct survey *const s = context;
    struct verdicts *const v = s->verdicts;
    if (binding->id != FS_ROOT_ID && strcmp(binding->path, s->path) == 0) {
        buf_put_u64(&v->top_names, binding->name.dir);
        buf_put_sized(&v->top_names, slice_of(binding->name.name, strlen(binding->name.name) + 1));
        if (buf_check(&v->top_names, s->err) < 0 ||
            add_bits(&v->tops, verdicts_hash(binding->name, binding->id), VERDICT_INSIDE, s->err) <
                0)
            return vv_error_code(s->err);
    }
    return add_inside(v, binding->id, binding->type, binding->period.until, s->err);
}

/* An inode that has no name can never get one, so this cannot come to be wrong for the worse. */
static int note_if_alive(struct verdicts *v, uint64_t id, vv_error *err) {
    struct fs_attr attr;
    const int64_t as_of = fs_keeps_history(id) ? v->now.time : VARVE_PRESENT;
    const int found = rows_get_attr(v->rows, (struct fs_ref){id, as_of}, &attr, err);
    if (found <= 0) return found;
    const uint64_t names = S_ISDIR(attr.mode) ? attr.nlink > 0 : attr.nlink;
    return names > id_map_get(&v->present_names, id) ? add_bits(&v->inodes, id, VERDICT_ALIVE, err)
                                                     : 0;
}

/* ---- What other paths need ---- */

struct climb {
    struct verdicts *verdicts;
    unsigned depth;
    bool has_reached_root;
};

static int keep_way(struct verdicts *v, uint64_t dir, struct past_period within, unsigned depth,
                    vv_error *err);

static int keep_link(void *context, const struct past_binding *link, vv_error *err) {
    struct climb *const c = context;
    struct verdicts *const v = c->verdicts;
    const int is_kept = keep_way(v, link->name.dir, link->period, c->depth + 1, err);
    if (is_kept <= 0) return is_kept;
    c->has_reached_root = true;
    const uint64_t top = verdicts_hash(link->name, link->id);
    return id_map_get(&v->tops, top) ? add_bits(&v->tops, top, VERDICT_NEEDED, err) : 0;
}

/* Keeps the ways from the root to a directory in a period, and returns whether there were any. */
static int keep_way(struct verdicts *v, uint64_t dir, struct past_period within, unsigned depth,
                    vv_error *err) {
    if (dir == FS_ROOT_ID) return 1;
    if (past_check_depth(depth, err) < 0) return vv_error_code(err);
    struct climb climb = {v, depth, false};
    if (verdicts_list_links(v, dir, within, keep_link, &climb, err) < 0 ||
        (climb.has_reached_root && id_map_get(&v->inodes, dir) &&
         add_bits(&v->inodes, dir, VERDICT_NEEDED, err) < 0))
        return vv_error_code(err);
    return climb.has_reached_root;
}

/* A directory can have held such a thing only while it was itself elsewhere. */
static int keep_way_if_never_inside(void *context, const struct past_binding *entry,
                                    vv_error *err) {
    struct verdicts *const v = context;
    if (id_map_get(&v->inodes, entry->id)) return 0;
    const int rc = keep_way(v, entry->name.dir, entry->period, 0, err);
    return VV_MIN(rc, 0);
}

/* Whether the name is the path's own with a tilde, and went as soon as an editor's would. */
static bool is_editors_backup(const struct verdicts *v, const struct past_binding *link) {
    const size_t len = strlen(link->name.name) - 1;
    if (link->name.name[len] != '~' || id_map_get(&v->inodes, link->id) & VERDICT_DIRECTORY ||
        link->period.until - link->period.from > BACKUP_MAX_LIFE_NS)
        return false;
    char original[FS_MAX_NAME + 1];
    memcpy(original, link->name.name, len);
    original[len] = '\0';
    return id_map_get(&v->tops,
                      verdicts_hash((struct fs_name){link->name.dir, original}, link->id));
}

static int keep_later_link(void *context, const struct past_binding *link, vv_error *err) {
    const struct climb *const c = context;
    return is_editors_backup(c->verdicts, link) ? 0 : keep_link(context, link, err);
}

/* What ended its days elsewhere is that path's history, which nobody has asked to lose. */
static int keep_if_left(struct verdicts *v, uint64_t id, vv_error *err) {
    const struct past_period afterwards = verdicts_afterwards(v, id);
    if (afterwards.from == VARVE_FOREVER) return 0;
    struct climb climb = {v, 0, false};
    if (verdicts_list_links(v, id, afterwards, keep_later_link, &climb, err) < 0)
        return vv_error_code(err);
    return climb.has_reached_root ? add_bits(&v->inodes, id, VERDICT_LEFT, err) : 0;
}

/* ---- What has no path ---- */

/* No path leads to what an interrupted restore had copied, or to a file that retention has kept
 * only as it was after its removal. Nobody could ask to have those purged, so every purge does. */

static int is_in_kept_directory(void *context, const struct past_binding *link, vv_error *err) {
    (void)err;
    return !verdicts_erase_inode(context, link->name.dir);
}

static int erase_if_pathless(struct verdicts *v, uint64_t id, vv_error *err);

static int erase_entry_if_pathless(void *context, const struct past_binding *entry, vv_error *err) {
    return erase_if_pathless(context, entry->id, err);
}

static int erase_if_pathless(struct verdicts *v, uint64_t id, vv_error *err) {
    if (id_map_get(&v->inodes, id)) return 0;
    const int has_path = verdicts_list_links(v, id, ALL_TIME, is_in_kept_directory, v, err);
    if (has_path) return VV_MIN(has_path, 0);
    struct fs_attr attr;
    const int is_open = rows_get_attr(v->rows, (struct fs_ref){id, v->now.time}, &attr, err);
    if (is_open) return is_open < 0 ? is_open : id_map_set(&v->open_pathless, id, true, err);
    /* It costs nothing to take a file for a directory without entries. */
    if (id_map_set(&v->inodes, id, VERDICT_ERASED | VERDICT_DIRECTORY, err) < 0)
        return vv_error_code(err);
    return list_unpurged_entries(v, id, erase_entry_if_pathless, v, err);
}

static int erase_orphan_if_pathless(void *context, const struct varve_cell *cell,
                                    struct past_period period, vv_error *err) {
    (void)period;
    uint64_t id;
    const int found = rows_decode_orphan(cell, &id, err);
    return found <= 0 ? found : erase_if_pathless(context, id, err);
}

static int note_open_without_history(void *context, uint64_t id, vv_error *err) {
    struct verdicts *const v = context;
    if (fs_keeps_history(id) || id_map_get(&v->inodes, id)) return 0;
    return id_map_set(&v->open_pathless, id, true, err);
}

static int erase_the_pathless(struct verdicts *v, const inode_list *erased_dirs, vv_error *err) {
    for (size_t i = 0; i < erased_dirs->len; i++)
        if (list_unpurged_entries(v, erased_dirs->at[i], erase_entry_if_pathless, v, err) < 0)
            return vv_error_code(err);
    struct rows_key from;
    struct rows_key to;
    struct history_query query = {.cells = rows_orphans_query(&from, &to), .within = ALL_TIME};
    query.cells.as_of = v->now.time;
    if (history_scan(v->rows, &query, erase_orphan_if_pathless, v, err) < 0)
        return vv_error_code(err);
    return rows_list_orphans(v->rows, note_open_without_history, v, err);
}

int verdicts_reach(struct verdicts *v, const char *path, vv_error *err) {
    int rc = moment_pin(v->rows, VARVE_PRESENT, &v->now, err);
    struct survey survey = {.verdicts = v, .path = path, .err = err};
    if (rc == 0)
        rc = past_path_walk_choosing(v->rows, path, v->now.time, follow_back, add_binding, &survey,
                                     err);
    id_map_free(&survey.followed_back);
    for (const struct id_pair *at = NULL; rc >= 0 && (at = id_map_next(&v->inodes, at));) {
        rc = note_if_alive(v, at->key, err);
        if (rc >= 0 && !(at->value & VERDICT_ALIVE)) rc = keep_if_left(v, at->key, err);
        if (rc >= 0 && at->value & VERDICT_DIRECTORY)
            rc = list_unpurged_entries(v, at->key, keep_way_if_never_inside, v, err);
    }
    inode_list erased_dirs = {0};
    for (const struct id_pair *at = NULL; rc >= 0 && (at = id_map_next(&v->inodes, at));) {
        if (at->value & (VERDICT_ALIVE | VERDICT_LEFT | VERDICT_NEEDED)) continue;
        rc = add_bits(&v->inodes, at->key, VERDICT_ERASED, err);
        if (at->value & VERDICT_DIRECTORY && !VEC_PUSH(&erased_dirs, at->key))
            rc = vv_fail_memory(err);
    }
    if (rc >= 0) rc = erase_the_pathless(v, &erased_dirs, err);
    VEC_FREE(&erased_dirs);
    return rc;
}
