/* Puts the items that are taken in the order of their steps, and reports them. */
#include "base/cancel.h"
#include "fs/undo/merge_state.h"

/* ---- The order ---- */

struct scheduling {
    struct merge *merge;
    struct sorter *schedule;
    struct obstacles *obstacles;
    struct merge_summary summary;
};

/* Finds the top of each staged copy, and which nodes have a step to come. */
static void mark_nodes(struct merge_tree *t) {
    for (size_t i = 0; i < t->nodes.len; i++) {
        struct node *const n = t->nodes.at[i];
        if (n->is_gone && n->will_exist) {
            const struct node *const parent = n->at[VIEW_FINAL].parent;
            n->top = parent->is_gone ? parent->top : n;
        }
        n->is_pending = n->top == n || (!n->is_gone && (node_moves(n) || !n->will_exist));
    }
    for (size_t i = t->nodes.len; i-- > 0;) {
        const struct node *const n = t->nodes.at[i];
        if (n->has_mover && !n->will_exist) n->at[VIEW_PRESENT].parent->has_mover = true;
    }
}

/* In a staged copy the top comes first, and then the entries of each directory, from the top down.
 * `dir` is NULL for a directory that has a step of its own. */
static void put_directory_order(struct buf *record, const struct node *top,
                                const struct node *dir) {
    buf_put_u32(record, top->depth);
    buf_put_u64(record, top->key);
    buf_put_u32(record, dir ? dir->depth : 0);
    buf_put_u64(record, dir ? dir->key : 0);
}

static bool makes_copies(enum phase phase) {
    return phase == PHASE_PLACE_DIRECTORIES || phase == PHASE_INSTALL_FILES;
}

/* Each copy gets the time at which it is made, and `make` must still see which output is older than
 * its source. So they keep the order of their mtimes. What mixes both sides is newer than either.
 */
static void put_file_order(struct buf *record, const struct merge_item *item) {
    const struct timespec mtime = item->ours.attr.mtime;
    const uint64_t seconds = (uint64_t)mtime.tv_sec ^ (UINT64_C(1) << 63); /* It may be negative. */
    buf_put_u64(record, item->changes.len > 0 ? UINT64_MAX : seconds);
    buf_put_u32(record, (uint32_t)mtime.tv_nsec);
}

static int schedule(struct scheduling *s, const struct merge_item *item, enum phase phase,
                    vv_error *err) {
    const struct merge_tree *const t = &s->merge->tree;
    struct buf *const record = sorter_new_record(s->schedule);
    buf_put_u8(record, (uint8_t)phase);
    const struct node *const dir = tree_find(t, item_place(item).dir);
    /* An inode gets its attributes once. A name that is not `linked` has the longer past, since it
     * has been followed here from an earlier inode, so that comes first. */
    if (phase == PHASE_ATTRIBUTES && item->linked)
        buf_put_u64(record, UINT64_MAX);
    else if (phase == PHASE_INSTALL_FILES)
        buf_put_u64(record, 0);
    else if (phase != PHASE_PLACE_DIRECTORIES)
        buf_put_u64(record, dir->key);
    else if (dir->top && !item->from.dir)
        put_directory_order(record, dir->top, dir);
    else
        put_directory_order(record, tree_find(t, item->directory), NULL);
    if (makes_copies(phase)) put_file_order(record, item);
    buf_put_u64(record, item->ours.attr.id); /* Reading in this order is fastest. */
    item_put(record, item);
    return sorter_add(s->schedule, err);
}

enum phase merge_take_scheduled(vv_slice record, struct merge_item *out) {
    struct cursor c = cursor_over(record);
    const enum phase phase = (enum phase)cursor_u8(&c);
    const size_t node_bytes = sizeof(uint32_t) + sizeof(uint64_t);
    (void)cursor_take(&c, phase == PHASE_PLACE_DIRECTORIES ? 2 * node_bytes : sizeof(uint64_t));
    if (makes_copies(phase)) (void)cursor_take(&c, sizeof(uint64_t) + sizeof(uint32_t));
    (void)cursor_u64(&c);
    item_take(&c, out);
    return phase;
}

/* The phase of the step that puts it in its place, or takes it from there. */
static enum phase place_phase(const struct merge *m, const struct merge_item *item) {
    if (!item->to.dir) return item->directory ? PHASE_END : PHASE_REMOVE_FILES;
    if (item->directory) return PHASE_PLACE_DIRECTORIES;
    if (item->from.dir) return PHASE_MOVE_FILES;
    return tree_find(&m->tree, item->to.dir)->top ? PHASE_PLACE_DIRECTORIES : PHASE_INSTALL_FILES;
}

/* A file that is only renamed may stay open, but no mount point can be renamed. */
static int check_obstacles(struct scheduling *s, const struct merge_item *item, vv_error *err) {
    struct merge_tree *const t = &s->merge->tree;
    const bool is_unlinked = !item->to.dir || item_is_replaced(item);
    if (!item->from.dir || (!is_unlinked && !item_moves(item))) return 0;
    struct step step = {.kind = is_unlinked ? STEP_REMOVE : STEP_MOVE,
                        .expected.attr = item->present};
    if (tree_path(t, VIEW_PRESENT, tree_position_of(t, item->from), &step.path, err) < 0)
        return vv_error_code(err);
    step.old_path = step.path;
    return step.path ? obstacles_check(s->obstacles, &step, err) : 0;
}

static int schedule_taken(struct scheduling *s, const struct merge_item *item, vv_error *err) {
    s->summary.changes++;
    int rc = check_obstacles(s, item, err);
    if (rc == 0 && item_changes_place(item))
        rc = schedule(s, item, place_phase(s->merge, item), err);
    if (rc == 0 && item_is_replaced(item)) rc = schedule(s, item, PHASE_INSTALL_FILES, err);
    if (rc == 0 && item->differs == DIFFERS_IN_ATTRIBUTES)
        rc = schedule(s, item, PHASE_ATTRIBUTES, err);
    return rc;
}

static int schedule_item(void *context, vv_slice record, vv_error *err) {
    struct scheduling *const s = context;
    struct merge *const m = s->merge;
    struct merge_item item;
    const enum role role = merge_take_item(record, &item);
    if (!is_main_role(&item, role)) return 0;

    const struct node *const n = item.directory ? tree_find_serial(&m->tree, item.serial) : NULL;
    if (n && n->is_active) {
        const bool is_spared = n->is_optional && n->will_exist != n->is_gone;
        return is_spared ? 0 : schedule_taken(s, &item, err);
    }
    const int is_in_scope = merge_is_in_scope(m, &item, err);
    const uint64_t reason = id_map_get(&m->left, item.serial);
    if (is_in_scope < 0 || reason >= LEFT_SILENTLY) return VV_MIN(is_in_scope, 0);
    if (!reason) return is_in_scope ? schedule_taken(s, &item, err) : 0;

    struct unit *units[2];
    merge_units_of(m, &item, units);
    const bool is_lost = reason >= CONFLICT_THINNED;
    /* A directory that the paths leave out has a conflict only if it was needed. */
    if ((!is_in_scope && !(n && n->is_gone)) || (is_in_scope && !is_lost && (units[0] || units[1])))
        return 0;
    if (item.is_waived) return 0;
    s->summary.conflicts++;
    return merge_note_item_conflict(m, &item, (enum conflict)reason, err);
}

int merge_plan(struct merge *merge, struct obstacles *obstacles, struct merge_summary *out,
               vv_error *err) {
    struct scheduling s = {.merge = merge, .obstacles = obstacles};
    if (merge_check(merge, err) < 0 || sorter_open(merge->rows, &s.schedule, err) < 0)
        return vv_error_code(err);
    mark_nodes(&merge->tree);
    int rc = sorter_drain(merge->items, schedule_item, &s, err);
    sorter_close(merge->items);
    merge->items = s.schedule;
    for (size_t i = 0; rc == 0 && i < merge->units.len; i++) {
        const struct unit *const unit = merge->units.at[i];
        /* If another directory stands in for this one, the unit there reports the conflict. */
        if (!unit->is_blocked || !unit->is_wanted || unit->dir->alias) continue;
        s.summary.conflicts++;
        rc = merge_note_unit_conflict(merge, unit, err);
    }
    if (rc == 0 && merge->hidden_changes > 0) {
        s.summary.conflicts++;
        rc = merge_note_hidden_conflict(merge, err);
    }
    for (uint64_t serial = 1; serial <= merge->serials; serial++)
        s.summary.done += merge_is_done(merge, serial);
    *out = s.summary;
    return rc;
}

/* ---- The report ---- */

struct reporting {
    struct merge *merge;
    const struct merge_listener *listener;
    struct sorter *lines;
};

static enum diff_kind kind_of(const struct merge_item *item, enum phase phase) {
    if (phase == PHASE_ATTRIBUTES) return DIFF_ATTRIBUTES;
    if (!item->to.dir) return DIFF_DELETED;
    if (!item->from.dir) return DIFF_ADDED;
    return phase == PHASE_INSTALL_FILES ? DIFF_CONTENT : DIFF_RENAMED;
}

static int add_line(void *context, vv_slice record, vv_error *err) {
    const struct reporting *const r = context;
    struct merge_tree *const t = &r->merge->tree;
    struct merge_item item;
    const enum phase phase = merge_take_scheduled(record, &item);
    const enum diff_kind kind = kind_of(&item, phase);
    const char *from = NULL;
    const char *to = NULL;
    if (tree_path(t, VIEW_PRESENT, tree_position_of(t, item.from), &from, err) < 0 ||
        tree_path(t, VIEW_FINAL, tree_position_of(t, item.to), &to, err) < 0)
        return vv_error_code(err);
    if (!to && !from) return 0;
    struct buf *const line = sorter_new_record(r->lines);
    sorter_put_string(line, to ? to : from);
    buf_put_u8(line, (uint8_t)kind);
    buf_put_u32(line, (item.to.dir ? item.ours.attr.mode : item.present.mode) & S_IFMT);
    if (kind == DIFF_RENAMED && from) sorter_put_string(line, from);
    return sorter_add(r->lines, err);
}

static int report_line(void *context, vv_slice record, vv_error *err) {
    const struct merge_listener *const listener = ((struct reporting *)context)->listener;
    struct cursor c = cursor_over(record);
    struct diff_entry line = {.path = sorter_take_string(&c)};
    line.kind = (enum diff_kind)cursor_u8(&c);
    line.type = cursor_u32(&c);
    if (cursor_more(&c)) line.old_path = sorter_take_string(&c);
    return cancel_if_negative(listener->planned(listener->context, &line), err);
}

int merge_report(struct merge *merge, bool with_plan, const struct merge_listener *listener,
                 vv_error *err) {
    struct reporting r = {merge, listener, NULL};
    int rc = with_plan ? sorter_open(merge->rows, &r.lines, err) : 0;
    if (rc == 0 && with_plan) rc = sorter_drain(merge->items, add_line, &r, err);
    if (rc == 0 && with_plan) rc = sorter_drain(r.lines, report_line, &r, err);
    sorter_close(r.lines);
    return rc < 0 ? rc : merge_report_conflicts(merge, listener, err);
}
