/* Finds out which items can be taken together. Each pass reads them in order of name, so that it
 * sees at once who leaves a name and who wants it. Leaving one item out can take away what another
 * has counted on, so the passes are repeated until one changes nothing. Without a conflict, the
 * first usually does. */
#include "fs/history/history.h"
#include "fs/undo/merge_state.h"
#include "fs/undo/units.h"

struct pass {
    struct merge *merge;
    bool is_first;
    bool is_settled;       /* Nothing that an item may have counted on has changed. */
    struct sorter *items;  /* For the next pass. */
    struct id_map waiters; /* From each item that has a name to the one that waits for it. */

    /* About the items that are taken, by the inode that they are linked to. */
    struct id_map kept;    /* Whether one of them ends up with a name. */
    struct id_map removed; /* How many of those that have an edit take a name from that inode. */
    VEC(struct edited_link {
        uint64_t serial;
        uint64_t linked;
    })
    edited;

    /* The name at hand. */
    struct link_name name;
    uint64_t leaver; /* The item that frees it, or 0. */
    bool is_claimed;
    struct buf leaver_record; /* If that is a file which moves. */
};

/* ---- The user's paths ---- */

/* A path within a unit stands for all of it. */
static int is_named(struct merge *m, enum tree_view view, struct position at, bool is_unit,
                    vv_error *err) {
    const char *path;
    if (tree_path(&m->tree, view, at, &path, err) < 0) return vv_error_code(err);
    for (size_t i = 0; path && i < m->options.path_count; i++) {
        const char *const named = m->options.paths[i];
        if (fs_path_is_within(path, named) || (is_unit && fs_path_is_within(named, path))) return 1;
    }
    return 0;
}

static int is_named_either_way(struct merge *m, struct position at, bool is_unit, vv_error *err) {
    const int rc = is_named(m, VIEW_PRESENT, at, is_unit, err);
    return rc ? rc : is_named(m, VIEW_WANTED, at, is_unit, err);
}

int merge_is_in_scope(struct merge *m, const struct merge_item *item, vv_error *err) {
    if (m->options.path_count == 0) return 1;
    struct unit *units[2];
    merge_units_of(m, item, units);
    const struct fs_name places[] = {item->from, item->to};
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < VV_COUNT(places); i++) {
        if (!places[i].dir) continue;
        const struct position at =
            units[i] ? unit_position(units[i]) : tree_position_of(&m->tree, places[i]);
        rc = is_named_either_way(m, at, units[i] || !*places[i].name, err);
    }
    if (rc != 0 || item->from.dir || !tree_find(&m->tree, item->to.dir)->is_gone) return rc;

    const char *path;
    if (merge_past_path(m, item, &path, err) < 0) return vv_error_code(err);
    for (size_t i = 0; path && i < m->options.path_count; i++)
        if (fs_path_is_within(path, m->options.paths[i])) return 1;
    return 0;
}

/* ---- Leaving items out ---- */

/* Those that wait for its name, one after another, are left out with it. */
static int leave_out(struct pass *p, uint64_t serial, int reason, vv_error *err) {
    struct merge *const m = p->merge;
    for (; serial && !id_map_get(&m->left, serial); reason = CONFLICT_NAME_TAKEN) {
        if (id_map_set(&m->left, serial, (uint64_t)reason, err) < 0) return vv_error_code(err);
        struct node *const n = tree_find_serial(&m->tree, serial);
        if (n) n->is_active = n->is_optional = false;
        if (n && n->is_gone) n->will_exist = false;
        p->is_settled = false;
        serial = id_map_get(&p->waiters, serial);
    }
    return 0;
}

/* Enters the item in its units, and leaves it out if it or they have a conflict. */
static int check_conflicts(struct pass *p, const struct merge_item *item, vv_error *err) {
    struct merge *const m = p->merge;
    struct unit *units[2];
    merge_units_of(m, item, units);
    const int own_reason = merge_can_omit(m, item) ? LEFT_AS_DONE : (int)item->conflict;
    if (own_reason && leave_out(p, item->serial, own_reason, err) < 0) return vv_error_code(err);
    for (size_t i = 0; i < VV_COUNT(units); i++) {
        if (!units[i] || !units[i]->is_blocked) continue;
        if (leave_out(p, item->serial, LEFT_SILENTLY, err) < 0) return vv_error_code(err);
    }
    const uint64_t reason = id_map_get(&m->left, item->serial);
    for (size_t i = 0; i < VV_COUNT(units); i++) {
        struct unit *const unit = units[i];
        if (!unit || reason == LEFT_AS_DONE || item->is_spare) continue;
        if (item->last_agreed && item->last_agreed < unit->since) {
            unit->since = item->last_agreed;
            unit->is_checked = false;
        }
        if (reason && !unit->is_blocked) p->is_settled = false;
        unit->is_blocked |= reason != 0;
        unit->has_changes = true;
        unit->is_wanted |= !item->is_waived;
    }
    return 0;
}

/* Returns whether the item is taken, for all that is known so far. */
static int is_taken(struct pass *p, const struct merge_item *item, vv_error *err) {
    struct merge *const m = p->merge;
    const int is_in_scope = merge_is_in_scope(m, item, err);
    if (is_in_scope < 0 || (is_in_scope && check_conflicts(p, item, err) < 0))
        return vv_error_code(err);
    const bool is_left = item->conflict || id_map_get(&m->left, item->serial);
    if (!item->directory) return is_in_scope && !is_left;

    /* A directory that the paths leave out still comes back for what they take in. */
    struct node *const n = tree_find_serial(&m->tree, item->serial);
    n->is_active = !is_left && (is_in_scope || n->is_gone);
    if (p->is_first) {
        n->is_optional = n->is_active && (n->is_optional || !is_in_scope);
        n->will_exist = n->is_active ? !n->is_optional : !n->is_gone;
    }
    return n->is_active &&
           (!item_changes_place(item) || item_moves(item) || n->will_exist == n->is_gone);
}

/* ---- Hard links ---- */

static int note_link(struct pass *p, const struct merge_item *item, vv_error *err) {
    if (item->to.dir) return id_map_set(&p->kept, item->linked, true, err);
    if (!item->has_edit) return 0;
    const struct edited_link link = {item->serial, item->linked};
    if (!VEC_PUSH(&p->edited, link)) return vv_fail_memory(err);
    if (item->present.id != link.linked) return 0; /* The name has passed to a newer inode. */
    return id_map_set(&p->removed, link.linked, id_map_get(&p->removed, link.linked) + 1, err);
}

/* The links to a file that they have edited stay, if it would be left without a name. */
static int keep_edits(struct pass *p, vv_error *err) {
    const struct merge *const m = p->merge;
    for (size_t i = 0; i < p->edited.len; i++) {
        const struct edited_link link = p->edited.at[i];
        if (id_map_get(&p->kept, link.linked)) continue;
        struct fs_attr attr = {0};
        const int found =
            rows_get_attr(m->rows, (struct fs_ref){link.linked, m->options.present}, &attr, err);
        if (found < 0) return found;
        if (found && attr.nlink > id_map_get(&p->removed, link.linked)) continue;
        if (leave_out(p, link.serial, CONFLICT_CHANGED, err) < 0) return vv_error_code(err);
    }
    return 0;
}

/* ---- Names ---- */

/* Returns the file's node, or NULL and an error. */
static struct node *hold(struct merge *m, const struct merge_item *item, vv_error *err) {
    struct node *n = tree_find_serial(&m->tree, item->serial);
    if (n || tree_add_item(&m->tree, item, &n, err) < 0) return n;
    n->is_active = true;
    n->touches = item_is_touched(item);
    return n;
}

static int wait_for_leaver(struct pass *p, const struct merge_item *item, vv_error *err) {
    struct merge *const m = p->merge;
    struct node *leaver = tree_find_serial(&m->tree, p->leaver);
    if (leaver) leaver->is_awaited = true;
    if (id_map_set(&p->waiters, p->leaver, item->serial, err) < 0) return vv_error_code(err);
    /* Files are removed before anything arrives, and installed after everything has left. */
    if ((!leaver && p->leaver_record.len == 0) || (!item->directory && !item->from.dir)) return 0;
    if (!leaver) {
        struct merge_item mover;
        (void)merge_take_item(buf_slice(&p->leaver_record), &mover);
        leaver = hold(m, &mover, err);
        if (!leaver) return vv_error_code(err);
        leaver->is_awaited = true;
    }
    struct node *const n = hold(m, item, err);
    if (!n) return vv_error_code(err);
    n->awaits = p->leaver;
    return 0;
}

/* Something that is to come back finds its name taken by what stays. Returns why it is left out. */
static int meet_occupant(struct merge *m, const struct merge_item *item,
                         const struct fs_attr *occupant, vv_error *err) {
    if (item->from.dir || S_ISDIR(occupant->mode) != (item->directory != 0))
        return CONFLICT_NAME_TAKEN;
    const struct merged_file there = {.version = {*occupant, m->options.present}};
    int rc = user_may_copy(m->options.user, &there.version, err);
    if (rc <= 0) return rc < 0 ? rc : CONFLICT_NAME_TAKEN;
    if (item->directory) {
        struct node *const n = tree_find_serial(&m->tree, item->serial);
        if (!fs_holds_history(occupant) && fs_holds_history(&item->ours.attr))
            return CONFLICT_NAME_TAKEN;
        /* Filling their directory would mix two repositories. */
        if (n->units[VIEW_WANTED]) return CONFLICT_NAME_TAKEN;
        struct node *const alias = tree_get(&m->tree, occupant->id);
        if (!alias) return vv_fail_memory(err);
        n->alias = alias;
        return tree_add_ancestors(&m->tree, err) < 0 ? vv_error_code(err) : LEFT_AS_DONE;
    }
    rc = item_merge_file(m->rows, m->options.our_rows, item, &m->merged, err);
    if (rc == 0) rc = merged_file_compare(m->rows, &m->merged, &there, item->is_git_index, err);
    if (rc < 0) return rc == -EBADMSG ? CONFLICT_DAMAGED : rc;
    if (rc & DIFFERS_IN_CONTENT) return CONFLICT_NAME_TAKEN;
    /* In an undo their attributes are the later ones. Between two trees neither side's are. */
    return rc && m->options.our_rows ? CONFLICT_ATTRIBUTE : LEFT_AS_DONE;
}

/* Returns why the item cannot have its name, or 0, or an error. */
static int find_hindrance(const struct pass *p, const struct merge_item *item,
                          const struct node *dir, vv_error *err) {
    struct merge *const m = p->merge;
    if (dir->is_gone && !dir->serial) return CONFLICT_NO_PARENT;
    if (dir->is_gone && id_map_get(&m->left, dir->serial))
        return item->from.dir ? CONFLICT_NO_PARENT : LEFT_SILENTLY;
    if (p->is_claimed || (dir->key == FS_ROOT_ID && fs_name_is_reserved(item->to.name)))
        return CONFLICT_NAME_TAKEN;
    if (p->leaver || dir->is_gone) return 0;
    struct fs_attr attr;
    int found =
        history_get_attr(m->rows, (struct fs_ref){dir->key, m->options.present}, &attr, err);
    if (found > 0 && !fs_holds_history(&attr)) return CONFLICT_NO_PARENT;
    if (found > 0) found = history_look_up(m->rows, item->to, m->options.present, &attr, err);
    return found <= 0 ? found : meet_occupant(m, item, &attr, err);
}

static int arrive(struct pass *p, const struct merge_item *item, vv_error *err) {
    struct node *const dir = tree_find(&p->merge->tree, item->to.dir);
    int reason = find_hindrance(p, item, dir, err);
    if (reason == 0 && !dir->is_gone) {
        /* What a user moves into a sticky directory they must be able to move out again. */
        const struct fs_attr *const moved = item->from.dir ? &item->present : NULL;
        const int is_allowed = user_may_change_name(p->merge->options.user, dir->key, moved, err);
        reason = is_allowed ? VV_MIN(is_allowed, 0) : CONFLICT_DENIED;
    }
    if (reason) return reason < 0 ? reason : leave_out(p, item->serial, reason, err);
    p->is_claimed = true;
    if (!item->directory) dir->growth++;
    return p->leaver ? wait_for_leaver(p, item, err) : 0;
}

static int leave(struct pass *p, const struct merge_item *item, vv_slice record, vv_error *err) {
    struct node *const dir = tree_find(&p->merge->tree, item->from.dir);
    p->leaver = item->serial;
    dir->has_mover |= item_moves(item);
    if (item->directory) return 0;
    dir->growth--;
    if (item_moves(item)) buf_set(&p->leaver_record, record);
    return buf_check(&p->leaver_record, err);
}

static void turn_to(struct pass *p, struct fs_name name) {
    if (same_name(name, link_name_of(&p->name))) return;
    p->name.dir = name.dir;
    memcpy(p->name.name, name.name, strlen(name.name) + 1);
    p->leaver = 0;
    p->is_claimed = false;
    buf_clear(&p->leaver_record);
}

/* What belongs in a directory for which another now serves is filed under that for the next pass.
 * Returns whether that is so. */
static bool follow_alias(struct pass *p, struct merge_item *item) {
    struct merge_tree *const t = &p->merge->tree;
    struct node *const dir = tree_find(t, item->to.dir);
    if (!dir || dir->key == item->to.dir) return false;
    item->to.dir = dir->key;
    struct node *const n = tree_find_serial(t, item->serial);
    for (enum tree_view view = n && n->is_gone ? VIEW_PRESENT : VIEW_WANTED; n && view < VIEWS;
         view++)
        tree_place(t, view, n, (struct position){dir, n->at[VIEW_WANTED].name});
    p->is_settled = false;
    return true;
}

static int check_item(void *context, vv_slice record, vv_error *err) {
    struct pass *const p = context;
    struct merge_item item;
    const enum role role = merge_take_item(record, &item);
    const bool is_refiled = follow_alias(p, &item);
    if (merge_file_item(p->items, &item, role, err) < 0) return vv_error_code(err);
    if ((p->is_first || is_refiled) && is_main_role(&item, role)) {
        const int is_new = merge_find_database(p->merge, &item, err);
        if (is_new < 0) return is_new;
        if (is_new) p->is_settled = false;
    }
    turn_to(p, role == ROLE_LEAVES ? item.from : item_place(&item));
    const int rc = is_taken(p, &item, err);
    if (rc <= 0) return rc;
    if (item.linked && is_main_role(&item, role) && note_link(p, &item, err) < 0)
        return vv_error_code(err);
    if (role == ROLE_STAYS || is_refiled) return 0;
    return role == ROLE_LEAVES ? leave(p, &item, record, err) : arrive(p, &item, err);
}

/* ---- Directories ---- */

static void stay(struct merge_tree *t, enum tree_view view, struct node *n) {
    tree_place(t, view, n, n->is_gone ? (struct position){NULL, ""} : n->at[VIEW_PRESENT]);
}

static int sort_without_loops(struct pass *p, enum tree_view view, vv_error *err) {
    struct merge_tree *const t = &p->merge->tree;
    for (struct node *looped; tree_sort(t, view, &looped, err) == 0;) {
        if (!looped) return 0;
        if (leave_out(p, looped->serial, CONFLICT_LOOP, err) < 0) break;
        stay(t, view, looped);
        if (looped->is_gone) stay(t, VIEW_PRESENT, looped);
    }
    return vv_error_code(err);
}

/* Its subdirectories have been counted. */
static int holds_anything(const struct merge *m, const struct node *n, vv_error *err) {
    if (n->is_gone) return n->growth > 0;
    struct fs_attr attr;
    if (history_get_attr(m->rows, (struct fs_ref){n->key, m->options.present}, &attr, err) < 0)
        return vv_error_code(err);
    /* One without history looks empty at any time but the very present. */
    if (!fs_holds_history(&attr) && fs_getattr(m->options.fs, fs_live(n->key), &attr) < 0) return 0;
    return (int64_t)attr.size + n->growth > 0;
}

static int settle_directory(struct pass *p, struct node *n, vv_error *err) {
    const int exists =
        n->is_optional ? holds_anything(p->merge, n, err) : n->is_active || !n->is_gone;
    if (exists < 0) return exists;
    if (exists != n->will_exist && (n->is_gone || n->is_awaited)) p->is_settled = false;
    n->will_exist = exists;
    if (n->at[VIEW_FINAL].parent && exists == n->is_gone)
        n->at[VIEW_FINAL].parent->growth += exists ? 1 : -1;
    return 0;
}

/* Decides, from the bottom up, which of the optional directories will exist. */
static int settle_directories(struct pass *p, vv_error *err) {
    struct merge_tree *const t = &p->merge->tree;
    for (size_t i = 0; i < t->nodes.len; i++) {
        struct node *const n = t->nodes.at[i];
        if (n->is_active)
            tree_place(t, VIEW_FINAL, n, n->at[VIEW_WANTED]);
        else
            stay(t, VIEW_FINAL, n);
    }
    if (sort_without_loops(p, VIEW_FINAL, err) < 0) return vv_error_code(err);
    for (size_t i = 0; i < t->nodes.len; i++) {
        const struct node *const n = t->nodes.at[i];
        if (!n->key || !node_moves(n)) continue;
        n->at[VIEW_PRESENT].parent->growth--;
        n->at[VIEW_FINAL].parent->growth++;
    }
    for (size_t i = t->nodes.len; i-- > 0;)
        if (t->nodes.at[i]->key && settle_directory(p, t->nodes.at[i], err) < 0)
            return vv_error_code(err);
    return 0;
}

/* ---- The passes ---- */

static int run_pass(struct pass *p, vv_error *err) {
    struct merge *const m = p->merge;
    for (size_t i = 0; i < m->tree.nodes.len; i++) {
        struct node *const n = m->tree.nodes.at[i];
        n->growth = 0;
        n->awaits = 0;
        n->has_mover = n->is_awaited = false;
    }
    p->is_settled = true;
    p->name.dir = 0;
    int rc = sorter_open(m->rows, &p->items, err);
    if (rc < 0) return rc;
    rc = sorter_drain(m->items, check_item, p, err);
    sorter_close(m->items);
    m->items = p->items;
    if (rc == 0) rc = keep_edits(p, err);
    if (rc == 0) rc = settle_directories(p, err);
    id_map_free(&p->waiters);
    id_map_free(&p->kept);
    id_map_free(&p->removed);
    VEC_FREE(&p->edited);
    if (rc == 0) rc = merge_check_units(m, err);
    if (rc > 0) p->is_settled = false;
    return VV_MIN(rc, 0);
}

int merge_check(struct merge *m, vv_error *err) {
    struct pass p = {.merge = m, .is_first = true};
    int rc = tree_add_ancestors(&m->tree, err);
    if (rc == 0) rc = sort_without_loops(&p, VIEW_WANTED, err);
    if (rc == 0) rc = merge_find_directory_units(m, err);
    for (p.is_settled = false; rc == 0 && !p.is_settled; p.is_first = false) rc = run_pass(&p, err);
    buf_free(&p.leaver_record);
    return rc;
}
