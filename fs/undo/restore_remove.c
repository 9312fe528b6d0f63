/* Plans the removal of what is newer than the time to restore. */
#include "fs/undo/restore_state.h"

struct emptying {
    struct fs_attr now;
    bool keeps_entries;
    bool has_history; /* It is a directory whose entries an undo could bring back. */
};

/* What the user cannot read stays whole, since no undo of theirs could bring it back. */
static int find_history(struct restore *r, struct emptying *e, vv_error *err) {
    const int is_readable = restore_allow_copy(r, &e->now, DENIED_PRESENT, err);
    e->keeps_entries = is_readable == 0;
    if (is_readable <= 0) return is_readable;
    const int ignored = restore_is_ignored(r, &e->now, r->start.time, err);
    e->has_history = ignored == 0 && S_ISDIR(e->now.mode) && fs_holds_history(&e->now);
    return ignored;
}

/* Call it after the entries that it shows. Returns whether it is to go. */
static int remove_name(struct restore *r, uint64_t dir, const struct emptying *e, vv_error *err) {
    const struct fs_attr *const now = &e->now;
    struct fs_attr live;
    if (e->keeps_entries) return 0;
    if (S_ISDIR(now->mode) && !e->has_history &&
        fs_getattr(r->walk.fs, fs_live(now->id), &live) == 0 && live.size > 0)
        return restore_skip(r, now->mode,
                            "what it holds has no history, so nothing could bring it back", err);
    int is_allowed = restore_allow_change(r, user_may_unlink(r->request->user, dir, now, err), dir,
                                          now, now->mode, err);
    if (is_allowed > 0 && S_ISREG(now->mode))
        is_allowed = restore_allow_database(r, dir, NULL, err);
    if (is_allowed <= 0) return is_allowed;
    const struct step step = restore_step_at(r, STEP_REMOVE, dir, now);
    if (restore_report(r, RESTORE_REMOVED, now->mode, err) < 0 || plan_add(r->plan, &step, err) < 0)
        return vv_error_code(err);
    return 1;
}

static int end_removal(void *context, const struct tree_position *at, vv_error *err) {
    struct restore *const r = context;
    const int goes = remove_name(r, at->dir, at->state, err);
    ((struct emptying *)at->dir_state)->keeps_entries |= goes == 0;
    walk_up(&r->walk);
    return VV_MIN(goes, 0);
}

static int begin_removal(void *context, const struct tree_position *at, vv_error *err) {
    struct restore *const r = context;
    struct emptying *const e = at->state;
    if (walk_down(&r->walk, at->entry->name, err) < 0) return vv_error_code(err);
    e->keeps_entries = restore_is_excluded(r);
    if (!e->keeps_entries &&
        (restore_get_at_start(r, at->entry->id, &e->now, err) < 0 || find_history(r, e, err) < 0))
        return vv_error_code(err);
    return e->has_history ? 1 : end_removal(r, at, err);
}

int restore_remove_tree(struct restore *r, uint64_t dir, const struct fs_attr *now, vv_error *err) {
    static const struct tree_visitor removing = {begin_removal, end_removal,
                                                 sizeof(struct emptying)};
    struct emptying top = {.now = *now};
    if (find_history(r, &top, err) < 0) return vv_error_code(err);
    if (top.has_history &&
        tree_walk(r->rows, (struct fs_ref){now->id, r->start.time}, &top, &removing, r, err) < 0)
        return vv_error_code(err);
    return remove_name(r, dir, &top, err);
}
