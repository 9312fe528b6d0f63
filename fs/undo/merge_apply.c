/* Turns the schedule into steps. The tree's present view follows them, so that each has its path as
 * it will be when its turn comes. */
#include <inttypes.h>
#include <stdio.h>

#include "base/cancel.h"
#include "fs/core/xattr_list.h"
#include "fs/history/history.h"
#include "fs/undo/merge_state.h"
#include "fs/undo/user_attributes.h"

enum {
    NAMES_PER_REPORT = 1024
};

struct applying {
    struct merge *merge;
    struct merge_tree *tree;
    const struct merge_applying *how;
    uint64_t *counts;
    uint64_t names;
    struct plan *plan;
    enum phase phase;
    bool is_installing; /* A step that installs a directory may still be waiting. */

    struct id_map copies;   /* From each linked inode to the copy that stands for it. */
    struct id_map adjusted; /* The hard-linked inodes whose attributes have been set. */
    struct id_map relinked; /* The inodes that the plan has given another name. */
    VEC(struct node *) chain;
    struct buf bytes;                    /* The path that a rename starts from, or xattrs. */
    struct copy_destination destination; /* Of the copy at hand. */

    /* The tree that is being staged. */
    struct node *top;
    struct node *dir; /* Which is being filled. */
    struct staged_copy staged;
    struct arena attrs; /* Of its directories. */
    uint64_t names_below;
};

/* ---- Steps ---- */

static enum merge_action action_of(const struct step *step) {
    if (step->kind == STEP_REMOVE) return MERGE_REMOVED;
    if (step->kind == STEP_MOVE) return MERGE_MOVED;
    if (step->kind == STEP_ATTRIBUTES) return MERGE_ATTRIBUTES;
    return step_unlinks(step) ? MERGE_REPLACED : MERGE_CREATED;
}

static int notify(const struct applying *a, const char *path, const char *text, vv_error *err) {
    const struct merge_listener *const listener = a->how->listener;
    return cancel_if_negative(listener->notice(listener->context, path, text), err);
}

static int conclude(void *context, const struct step *step, vv_error *err) {
    struct applying *const a = context;
    if (step->outcome == 0) {
        a->counts[action_of(step)] += !step->is_incidental;
        a->counts[MERGE_CREATED] += step->names_below;
        return 0;
    }
    if (step->subject) ((struct node *)step->subject)->has_failed = true;
    a->counts[MERGE_SKIPPED]++;
    const struct merge_conflict conflict = {.kind = CONFLICT_MEANWHILE,
                                            .path = step->path,
                                            .is_directory = S_ISDIR(step->type),
                                            .destination = step->path,
                                            .our_path = step->path,
                                            .their_path = step->path};
    return cancel_if_negative(a->how->listener->conflict(a->how->listener->context, &conflict),
                              err);
}

/* `there` is what has the name now, or NULL. */
static int begin_step(struct applying *a, enum step_kind kind, struct position at,
                      const struct fs_attr *there, struct step *out, vv_error *err) {
    *out = (struct step){.kind = kind, .expected.is_forced = a->how->is_forced};
    out->dir = *at.name ? at.parent->id : 0;
    if (there) {
        out->type = there->mode & S_IFMT;
        out->expected.attr = *there;
    }
    if (tree_path(a->tree, VIEW_PRESENT, at, &out->path, err) < 0) return vv_error_code(err);
    return out->path ? 0 : vv_fail(err, -EBADMSG, "the root does not lead to '%s'", at.name);
}

static int begin_item_step(struct applying *a, enum step_kind kind, const struct merge_item *item,
                           struct step *out, vv_error *err) {
    const struct position at = tree_position_of(a->tree, item_place(item));
    const int rc = begin_step(a, kind, at, item->present.id ? &item->present : NULL, out, err);
    out->expected.may_be_relinked = item->linked || item->present.nlink > 1 || item_moves(item) ||
                                    id_map_get(&a->relinked, item->present.id);
    return rc;
}

/* ---- Moving ---- */

/* Nothing may move into a staged copy before that has a name: it would be deleted with the copy. */
static int is_in_failed_copy(struct applying *a, const struct node *dir, vv_error *err) {
    if (!dir->top) return 0;
    if (a->is_installing && plan_flush(a->plan, err) < 0) return vv_error_code(err);
    a->is_installing = false;
    return dir->top->has_failed;
}

/* Completes a step that says what to move. */
static int move(struct applying *a, const struct step *what, struct position from,
                struct position to, vv_error *err) {
    struct step step;
    if (begin_step(a, STEP_MOVE, from, NULL, &step, err) < 0) return vv_error_code(err);
    buf_set(&a->bytes, slice_of(step.path, strlen(step.path) + 1));
    const int has_failed = is_in_failed_copy(a, to.parent, err);
    if (has_failed < 0 || buf_check(&a->bytes, err) < 0 ||
        begin_step(a, STEP_MOVE, to, NULL, &step, err) < 0)
        return vv_error_code(err);
    step.source = what->source;
    step.sets_times = what->sets_times;
    step.is_incidental = what->is_incidental;
    step.old_dir = from.parent->id;
    step.old_path = (const char *)a->bytes.ptr;
    step.outcome = has_failed ? -ENOENT : 0;
    return has_failed ? conclude(a, &step, err) : plan_add(a->plan, &step, err);
}

static int move_node(struct applying *a, struct node *n, struct position to, bool is_parking,
                     vv_error *err) {
    const struct step what = {
        .source = n->id, .sets_times = n->touches && !is_parking, .is_incidental = is_parking};
    if (move(a, &what, n->at[VIEW_PRESENT], to, err) < 0) return vv_error_code(err);
    tree_place(a->tree, VIEW_PRESENT, n, to);
    n->is_pending = is_parking;
    n->is_awaited = false;
    return 0;
}

static int park(struct applying *a, struct node *n, vv_error *err) {
    char name[FS_MAX_NAME + 1];
    const int len = snprintf(name, sizeof name, MERGE_PARKING_PREFIX "%" PRIu64 "-%" PRId64,
                             n->serial, a->merge->options.present);
    const struct position aside = {n->at[VIEW_PRESENT].parent,
                                   tree_copy_name(a->tree, name, (size_t)len)};
    return aside.name ? move_node(a, n, aside, true, err) : vv_fail_memory(err);
}

/* Whether it can go to its place as soon as that is free. The directories above that must be where
 * they belong, or one could be moved into itself. */
static bool can_move(const struct node *n) {
    if (!n->will_exist || n->is_in_chain) return false;
    for (const struct node *dir = n->at[VIEW_FINAL].parent; dir; dir = dir->at[VIEW_FINAL].parent)
        if (dir->is_pending) return false;
    return true;
}

static struct node *occupant_of(const struct applying *a, const struct node *n) {
    struct node *const occupant = tree_find_serial(a->tree, n->awaits);
    return occupant && occupant->is_pending && occupant->is_awaited ? occupant : NULL;
}

/* Moves whatever has the node's name, and first whatever has the name that that needs. If the last
 * cannot go to its place yet, as in a swap, it is parked. */
static int make_way_for(struct applying *a, struct node *first, vv_error *err) {
    int rc = 0;
    first->is_in_chain = true;
    for (struct node *n = occupant_of(a, first); rc == 0 && n; n = occupant_of(a, n)) {
        if (!can_move(n)) {
            rc = park(a, n, err);
            break;
        }
        n->is_in_chain = true;
        if (!VEC_PUSH(&a->chain, n)) rc = vv_fail_memory(err);
    }
    while (rc == 0 && a->chain.len > 0) {
        struct node *const n = a->chain.at[--a->chain.len];
        rc = move_node(a, n, n->at[VIEW_FINAL], false, err);
    }
    return rc;
}

static int place_node(struct applying *a, struct node *n, vv_error *err) {
    if (!n->is_pending) return 0;
    return make_way_for(a, n, err) < 0 ? vv_error_code(err)
                                       : move_node(a, n, n->at[VIEW_FINAL], false, err);
}

static int move_file(struct applying *a, const struct merge_item *item, vv_error *err) {
    struct node *const n = tree_find_serial(a->tree, item->serial);
    if (n) return place_node(a, n, err);
    const struct step what = {.source = item->present.id, .sets_times = item_is_touched(item)};
    return move(a, &what, tree_position_of(a->tree, item->from),
                tree_position_of(a->tree, item->to), err);
}

/* ---- Removing ---- */

static int remove_file(struct applying *a, const struct merge_item *item, vv_error *err) {
    struct step step;
    if (begin_item_step(a, STEP_REMOVE, item, &step, err) < 0) return vv_error_code(err);
    return plan_add(a->plan, &step, err);
}

/* From the bottom up. Until files have been moved, only those that none is moved out of can go. */
static int remove_directories(struct applying *a, bool is_after_moves, vv_error *err) {
    for (size_t i = a->tree->nodes.len; i-- > 0;) {
        struct node *const n = a->tree->nodes.at[i];
        if (!n->is_pending || n->will_exist || (n->has_mover && !is_after_moves)) continue;
        struct fs_attr attr;
        struct step step;
        if (history_get_attr(a->merge->rows, (struct fs_ref){n->id, a->merge->options.present},
                             &attr, err) < 0 ||
            begin_step(a, STEP_REMOVE, n->at[VIEW_PRESENT], &attr, &step, err) < 0 ||
            plan_add(a->plan, &step, err) < 0)
            return vv_error_code(err);
        n->is_pending = false;
    }
    return 0;
}

/* ---- Copying ---- */

static int add_copy(struct applying *a, struct staged_copy *staged, struct fs_attr *dir,
                    const struct merge_item *item, struct fs_attr *out, vv_error *err) {
    struct merged_file *const file = &a->merge->merged;
    if (item_merge_file(a->merge->rows, a->merge->options.our_rows, item, file, err) < 0)
        return vv_error_code(err);
    const vv_slice text = buf_slice(&file->text);
    const vv_slice xattrs = buf_slice(&file->xattrs);
    const struct staged_original original = {&file->version.attr, file->version.as_of,
                                             file->has_text ? &text : NULL,
                                             file->has_xattrs ? &xattrs : NULL, file->our_rows};
    if (user_stage(a->merge->options.user, &a->destination, staged, dir, item->to.name, &original,
                   out, err) < 0)
        return vv_error_code(err);
    return item->linked ? id_map_set(&a->copies, item->linked, out->id, err) : 0;
}

/* Sets *out to the inode that the item is to be another name of, or to 0. Waiting steps are taken
 * first: they may install that inode, or take its last name. */
static int find_link_target(struct applying *a, const struct merge_item *item, uint64_t *out,
                            vv_error *err) {
    *out = id_map_get(&a->copies, item->linked);
    if (!*out && item->is_relinked) {
        int rc = user_may_reach(a->merge->options.user, item->linked, err);
        const uint64_t dir = a->top ? 0 : tree_find(a->tree, item->to.dir)->id;
        if (rc > 0) rc = user_may_link(a->merge->options.user, item->linked, dir, err);
        if (rc <= 0) return rc;
        *out = item->linked;
        if (id_map_set(&a->relinked, *out, true, err) < 0) return vv_error_code(err);
    }
    return *out ? plan_flush(a->plan, err) : 0;
}

/* If it is not allowed any more, the step will say so. */
static int choose_destination(struct applying *a, const struct merge_item *item, vv_error *err) {
    const struct user_rights *const user = a->merge->options.user;
    const struct fs_attr *const victim = item->present.id ? &item->present : NULL;
    a->destination = (struct copy_destination){.dir = tree_find(&a->merge->tree, item->to.dir)->id,
                                               .victim = victim};
    if (!user || !victim) return 0;
    struct merged_file *const file = &a->merge->merged;
    if (item_merge_file(a->merge->rows, NULL, item, file, err) < 0) return vv_error_code(err);
    const int method =
        user_choose_write(user, a->destination.dir, victim, &file->version.attr, err);
    a->destination.overwrites = method == WRITE_OVERWRITE;
    return VV_MIN(method, 0);
}

static int install_file(struct applying *a, const struct merge_item *item, vv_error *err) {
    struct fs *const fs = a->merge->options.fs;
    uint64_t target;
    struct fs_attr attr;
    struct step step;
    if (find_link_target(a, item, &target, err) < 0 || choose_destination(a, item, err) < 0)
        return vv_error_code(err);
    const bool links = target && !a->destination.overwrites &&
                       fs_getattr(fs, fs_live(target), &attr) == 0 && attr.nlink > 0;
    if (begin_item_step(a, links ? STEP_LINK : STEP_INSTALL, item, &step, err) < 0)
        return vv_error_code(err);
    if (!links) {
        struct staged_copy staged = {.fs = fs, .touches = true};
        int rc = add_copy(a, &staged, NULL, item, &attr, err);
        if (rc == 0) rc = staged_copy_commit(&staged, err);
        staged_copy_end(&staged, rc == 0);
        if (rc < 0) return rc;
    }
    step.source = attr.id;
    step.overwrites = a->destination.overwrites;
    step.type = attr.mode & S_IFMT;
    return plan_add(a->plan, &step, err);
}

static void turn_to_directory(struct applying *a, struct node *dir) {
    if (a->dir && a->dir != dir) staged_copy_close_directory(&a->staged, a->dir->copy);
    a->dir = dir;
}

static int stage_directory(struct applying *a, const struct merge_item *item, vv_error *err) {
    struct node *const n = tree_find(a->tree, item->directory);
    n->copy = arena_alloc(&a->attrs, sizeof *n->copy);
    if (!n->copy) return vv_fail_memory(err);
    if (add_copy(a, &a->staged, a->dir ? a->dir->copy : NULL, item, n->copy, err) < 0)
        return vv_error_code(err);
    n->id = n->copy->id;
    if (fs_holds_history(n->copy)) return 0;
    const char *path;
    if (tree_path(a->tree, VIEW_FINAL, n->at[VIEW_FINAL], &path, err) < 0)
        return vv_error_code(err);
    return notify(a, path, "it comes back empty, since what it held had no history", err);
}

static int stage_entry(struct applying *a, const struct merge_item *item, vv_error *err) {
    turn_to_directory(a, tree_find(a->tree, item->to.dir));
    a->names_below++;
    if (item->directory) return stage_directory(a, item, err);
    uint64_t target;
    if (find_link_target(a, item, &target, err) < 0) return vv_error_code(err);
    const int is_linked =
        target ? staged_copy_link(&a->staged, a->dir->copy, item->to.name, target, err) : 0;
    if (is_linked > 0 && target < a->staged.top)
        undo_notify(a->how->plan.listener, UNDO_INODE_CHANGED, target, NULL);
    struct fs_attr copy;
    return is_linked ? VV_MIN(is_linked, 0)
                     : add_copy(a, &a->staged, a->dir->copy, item, &copy, err);
}

static int install_tree(struct applying *a, vv_error *err) {
    struct node *const top = a->top;
    if (!top) return 0;
    turn_to_directory(a, NULL);
    struct step step;
    if (staged_copy_commit(&a->staged, err) < 0 || make_way_for(a, top, err) < 0 ||
        begin_step(a, STEP_INSTALL, top->at[VIEW_FINAL], NULL, &step, err) < 0)
        return vv_error_code(err);
    staged_copy_end(&a->staged, true);
    arena_free(&a->attrs);
    step.source = top->id;
    step.type = S_IFDIR;
    step.names_below = a->names_below;
    step.subject = top;
    a->top = NULL;
    top->is_pending = false;
    a->is_installing = true;
    return plan_add(a->plan, &step, err);
}

static int place_directory(struct applying *a, const struct merge_item *item, vv_error *err) {
    if (!item->from.dir && tree_find(a->tree, item->to.dir)->top) return stage_entry(a, item, err);
    if (install_tree(a, err) < 0) return vv_error_code(err);
    struct node *const n = tree_find(a->tree, item->directory);
    if (item->from.dir) return place_node(a, n, err);
    a->top = n;
    a->names_below = 0;
    a->staged = (struct staged_copy){.fs = a->merge->options.fs, .touches = true};
    return choose_destination(a, item, err) < 0 ? vv_error_code(err)
                                                : stage_directory(a, item, err);
}

/* ---- Attributes ---- */

/* Returns whether the inode is still to be given its attributes. A copy has them already. */
static int find_linked(struct applying *a, const struct merge_item *item, struct step *step,
                       vv_error *err) {
    const uint64_t id = item->linked ? item->linked : item->present.id;
    if (id_map_get(&a->adjusted, id) || id_map_get(&a->copies, item->linked)) return 0;
    if (id_map_set(&a->adjusted, id, true, err) < 0) return vv_error_code(err);
    return history_get_attr(a->merge->rows, (struct fs_ref){id, a->merge->options.present},
                            &step->expected.attr, err);
}

static int set_attributes(struct applying *a, const struct merge_item *item, vv_error *err) {
    struct merged_file *const file = &a->merge->merged;
    const struct fs_attr *const wanted = &file->version.attr;
    struct step step;
    if (begin_item_step(a, STEP_ATTRIBUTES, item, &step, err) < 0) return vv_error_code(err);
    const bool has_links = item->linked || (!item->directory && item->present.nlink > 1) ||
                           id_map_get(&a->relinked, item->present.id);
    const int is_due = has_links ? find_linked(a, item, &step, err) : 1;
    if (is_due <= 0) return is_due;
    if (item_merge_file(a->merge->rows, a->merge->options.our_rows, item, file, err) < 0 ||
        (!file->has_xattrs && xattr_list_read(merged_file_rows(a->merge->rows, file), wanted,
                                              file->version.as_of, &file->xattrs, err) < 0))
        return vv_error_code(err);
    step.attributes = undo_attributes_of(wanted, buf_slice(&file->xattrs));
    return plan_add(a->plan, &step, err);
}

/* ---- The whole ---- */

static int advance_to(struct applying *a, enum phase phase, vv_error *err) {
    int rc = 0;
    for (; rc == 0 && a->phase < phase; a->phase++) {
        if (a->phase == PHASE_REMOVE_FILES) rc = remove_directories(a, false, err);
        if (a->phase == PHASE_PLACE_DIRECTORIES) rc = install_tree(a, err);
        if (a->phase == PHASE_MOVE_FILES) rc = remove_directories(a, true, err);
    }
    return rc;
}

static int apply_item(void *context, vv_slice record, vv_error *err) {
    static int (*const appliers[PHASE_END])(struct applying *, const struct merge_item *,
                                            vv_error *) = {
        [PHASE_REMOVE_FILES] = remove_file,  [PHASE_PLACE_DIRECTORIES] = place_directory,
        [PHASE_MOVE_FILES] = move_file,      [PHASE_INSTALL_FILES] = install_file,
        [PHASE_ATTRIBUTES] = set_attributes,
    };
    struct applying *const a = context;
    struct merge_item item;
    const enum phase phase = merge_take_scheduled(record, &item);
    if (advance_to(a, phase, err) < 0) return vv_error_code(err);
    if (++a->names % NAMES_PER_REPORT == 0)
        a->how->listener->progress(a->how->listener->context, a->names);
    return phase < PHASE_END ? appliers[phase](a, &item, err) : 0;
}

int merge_apply(struct merge *merge, const struct merge_applying *how,
                uint64_t counts[static MERGE_ACTIONS], vv_error *err) {
    struct applying a = {.merge = merge, .tree = &merge->tree, .how = how};
    a.counts = counts;
    struct plan_options options = how->plan;
    options.user = merge->options.user;
    options.conclude = conclude;
    options.context = &a;
    int rc = plan_open(&options, &a.plan, err);
    if (rc == 0) rc = sorter_drain(merge->items, apply_item, &a, err);
    if (rc == 0) rc = advance_to(&a, PHASE_END, err);
    if (rc == 0) rc = plan_flush(a.plan, err);
    if (a.top) staged_copy_end(&a.staged, false);
    plan_close(a.plan);
    arena_free(&a.attrs);
    id_map_free(&a.copies);
    id_map_free(&a.adjusted);
    id_map_free(&a.relinked);
    VEC_FREE(&a.chain);
    buf_free(&a.bytes);
    return rc;
}
