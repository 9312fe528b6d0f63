/* Finds the units that a merge concerns, and those of them that both sides have changed. */
#include <stdio.h>

#include "base/cancel.h"
#include "fs/history/history.h"
#include "fs/undo/merge_state.h"
#include "fs/undo/units.h"

static struct unit *add_unit(struct merge *m, struct node *dir, const char *database) {
    struct unit *const unit = arena_alloc(&m->tree.memory, sizeof *unit);
    if (!unit || !VEC_PUSH(&m->units, unit)) return NULL;
    *unit = (struct unit){.dir = dir, .database = database, .since = VARVE_FOREVER};
    return unit;
}

/* ---- Directories ---- */

struct question {
    const struct merge_options *options;
    uint64_t dir;
};

static int holds(void *context, const char *name, vv_error *err) {
    const struct question *const q = context;
    return q->options->has_held(q->options->context, (struct fs_name){q->dir, name}, err);
}

static int mark_if_unit(struct merge *m, struct node *n, vv_error *err) {
    int rc = strcmp(n->at[VIEW_PRESENT].name, GIT_DIRECTORY_NAME) == 0 ||
             strcmp(n->at[VIEW_WANTED].name, GIT_DIRECTORY_NAME) == 0;
    if (rc == 0) rc = units_is_directory(holds, &(struct question){&m->options, n->key}, err);
    if (rc <= 0) return rc < 0 ? rc : cancel_check(err);
    n->units[VIEW_PRESENT] = n->units[VIEW_WANTED] = add_unit(m, n, NULL);
    return n->units[VIEW_PRESENT] ? 0 : vv_fail_memory(err);
}

/* A unit within another, such as a submodule's repository, counts as a part of that. */
int merge_find_directory_units(struct merge *m, vv_error *err) {
    struct merge_tree *const t = &m->tree;
    for (size_t i = 0; i < t->nodes.len; i++)
        if (mark_if_unit(m, t->nodes.at[i], err) < 0) return vv_error_code(err);
    for (enum tree_view view = VIEW_PRESENT; m->units.len > 0 && view <= VIEW_WANTED; view++) {
        struct node *looped;
        if (tree_sort(t, view, &looped, err) < 0) return vv_error_code(err);
        for (size_t i = 0; i < t->nodes.len; i++) {
            struct node *const n = t->nodes.at[i];
            const struct node *const parent = n->at[view].parent;
            if (parent && parent->units[view]) n->units[view] = parent->units[view];
            if (!n->units[view]) continue;
            n->units[view]->since = VV_MIN(n->units[view]->since, n->first_change);
            n->units[view]->is_blocked |= n->has_hidden_change;
        }
    }
    return 0;
}

/* ---- Databases ---- */

static size_t database_len(const struct merge_item *item, const char *name) {
    const size_t len = item->is_journal ? units_database_name_len(name) : 0;
    return len ? len : strlen(name);
}

static uint64_t database_hash(const struct merge_item *item, struct fs_name place) {
    return id_map_hash(place.dir, slice_of(place.name, database_len(item, place.name)));
}

static int has_journal(const struct merge *m, struct fs_name place, vv_error *err) {
    if (tree_find(&m->tree, place.dir)->is_gone) return 0;
    for (const char *const *suffix = units_journal_suffixes; *suffix; suffix++) {
        char name[FS_MAX_NAME + 1];
        if (snprintf(name, sizeof name, "%s%s", place.name, *suffix) > FS_MAX_NAME ||
            units_is_incidental(name))
            continue;
        struct inode_version journal = {.as_of = m->options.present};
        const int found = history_look_up(m->rows, (struct fs_name){place.dir, name}, journal.as_of,
                                          &journal.attr, err);
        if (found < 0 || (found && units_may_be_journal(m->rows, &journal))) return found;
    }
    return 0;
}

static int find_database_at(struct merge *m, const struct merge_item *item, struct fs_name place,
                            vv_error *err) {
    if (!place.dir || !*place.name) return 0;
    const int rc = item->is_journal ? 1 : has_journal(m, place, err);
    if (rc <= 0 || id_map_get(&m->databases, database_hash(item, place))) return VV_MIN(rc, 0);
    const char *const name = tree_copy_name(&m->tree, place.name, database_len(item, place.name));
    struct unit *const unit = name ? add_unit(m, tree_find(&m->tree, place.dir), name) : NULL;
    if (!unit) return vv_fail_memory(err);
    return id_map_set_pointer(&m->databases, database_hash(item, place), unit, err) < 0
               ? vv_error_code(err)
               : 1;
}

int merge_find_database(struct merge *m, const struct merge_item *item, vv_error *err) {
    if (item->directory) return 0;
    const int is_new = find_database_at(m, item, item->from, err);
    if (is_new < 0 || !item_changes_place(item)) return is_new;
    const int rc = find_database_at(m, item, item->to, err);
    return rc ? rc : is_new;
}

/* ---- Both ---- */

static struct unit *unit_at(const struct merge *m, const struct merge_item *item,
                            struct fs_name place, enum tree_view view) {
    if (!place.dir) return NULL;
    struct unit *const around = tree_find(&m->tree, place.dir)->units[view];
    if (around) return around;
    if (!item->directory) return id_map_get_pointer(&m->databases, database_hash(item, place));
    /* Moving a unit's own directory leaves it whole. */
    return item->from.dir && item->to.dir ? NULL
                                          : tree_find(&m->tree, item->directory)->units[view];
}

void merge_units_of(const struct merge *m, const struct merge_item *item, struct unit *out[2]) {
    out[0] = m->units.len ? unit_at(m, item, item->from, VIEW_PRESENT) : NULL;
    out[1] = m->units.len ? unit_at(m, item, item->to, VIEW_WANTED) : NULL;
}

static bool holds_git_locks(const struct unit *unit, const struct node *dir, enum tree_view view) {
    for (; dir && dir != unit->dir; dir = dir->at[view].parent)
        if (dir->at[view].parent == unit->dir) return units_holds_git_locks(dir->at[view].name);
    return dir != NULL;
}

bool merge_can_omit(const struct merge *m, const struct merge_item *item) {
    const struct fs_name place = item_place(item);
    if (m->units.len == 0 || item->directory || !units_is_incidental(place.name)) return false;
    const enum tree_view view = item->to.dir ? VIEW_WANTED : VIEW_PRESENT;
    const struct unit *const unit = unit_at(m, item, place, view);
    if (!unit) return false;
    /* A unit is whole with either side of what a mere reader may have written. */
    if (!units_is_lock_name(place.name)) return item->conflict;
    if (unit->database || !holds_git_locks(unit, tree_find(&m->tree, place.dir), view))
        return false;
    /* No program would ever release a lock that has been copied from another tree. */
    return item->conflict || (m->options.our_rows && !item->from.dir);
}

static int have_they_changed(const struct merge *m, const struct unit *unit, vv_error *err) {
    const struct merge_options *const o = &m->options;
    int rc = o->have_changed(o->context, (struct fs_name){unit->dir->key, unit->database},
                             unit->since, err);
    for (const char *const *suffix = units_journal_suffixes; rc == 0 && unit->database && *suffix;
         suffix++) {
        char name[FS_MAX_NAME + 1];
        if (snprintf(name, sizeof name, "%s%s", unit->database, *suffix) <= FS_MAX_NAME)
            rc = o->have_changed(o->context, (struct fs_name){unit->dir->key, name}, unit->since,
                                 err);
    }
    return rc == -EBADMSG ? 1 : rc;
}

int merge_check_units(struct merge *m, vv_error *err) {
    bool has_blocked = false;
    for (size_t i = 0; i < m->units.len; i++) {
        struct unit *const unit = m->units.at[i];
        if (!unit->has_changes || unit->is_checked || unit->is_blocked) continue;
        const int changed = have_they_changed(m, unit, err);
        if (changed < 0) return changed;
        unit->is_checked = true;
        unit->is_blocked = changed;
        has_blocked |= unit->is_blocked;
    }
    return has_blocked;
}
