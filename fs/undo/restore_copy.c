/* Stages the copies that a restore installs. */
#include "fs/undo/restore_state.h"
#include "fs/undo/user_attributes.h"

/* A directory's state in the walk is the attributes of its copy. */
struct copying {
    struct restore *restore;
    struct staged_copy *staged;
    uint64_t *names; /* Counts those below the top. */
    struct copy_destination destination;
};

/* Whether a name may lead to the target. A preview has made no copy, but that would be the user's.
 */
static int may_link(const struct restore *r, uint64_t target, uint64_t dir, vv_error *err) {
    if (target == NO_COPY) return 1;
    return user_may_link(r->request->user, target, dir == NO_COPY ? 0 : dir, err);
}

/* A copy that is made for want of the right to link does not take the target's place: the names
 * that still lead to that are to stay. */
static int note_copy(struct restore *r, const struct fs_attr *original, const struct fs_attr *copy,
                     vv_error *err) {
    if (r->request->user && id_map_get(&r->link_targets, original->id)) return 0;
    return restore_note_link_target(r, original, copy, err);
}

/* `dir` is the copy that is being filled, or NULL. Returns whether it has made a directory that is
 * to be filled. */
static int copy_inode(const struct copying *c, struct fs_attr *dir, const char *name,
                      const struct fs_attr *original, struct fs_attr *copy, vv_error *err) {
    struct restore *const r = c->restore;
    *copy = (struct fs_attr){.id = NO_COPY};
    const struct staged_original source = {.attr = original, .as_of = r->then.time};
    if (restore_refuse_discarded(r, original, err) < 0 ||
        (!r->is_preview && user_stage(r->request->user, &c->destination, c->staged, dir, name,
                                      &source, copy, err) < 0) ||
        note_copy(r, original, copy, err) < 0)
        return vv_error_code(err);
    const int ignored = restore_is_ignored(r, original, r->then.time, err);
    return ignored < 0 ? ignored : S_ISDIR(original->mode) && !ignored;
}

/* Waiting steps are taken before a link is made: they may install its target, or take the target's
 * last name. */
static int copy_or_link(const struct copying *c, const struct tree_position *at, vv_error *err) {
    const struct fs_entry *const entry = at->entry;
    struct restore *const r = c->restore;
    struct inode_version original;
    uint64_t target = 0;
    if (restore_get_original(r, entry->id, &original, err) < 0) return vv_error_code(err);
    const int is_readable = restore_allow_copy(r, &original.attr, DENIED_PAST, err);
    if (is_readable <= 0) return is_readable;
    if (restore_find_link_target(r, &original, &target, err) < 0 ||
        restore_report(r, RESTORE_CREATED, entry->type, err) < 0)
        return vv_error_code(err);
    ++*c->names;
    if (target && r->is_preview) return 0;
    if (target && plan_flush(r->plan, err) < 0) return vv_error_code(err);
    const bool is_in_copy = target >= c->staged->top; /* It may not have been committed yet. */
    int is_linked = !target ? 0 : is_in_copy ? 1 : may_link(r, target, 0, err);
    if (is_linked > 0)
        is_linked = staged_copy_link(c->staged, at->dir_state, entry->name, target, err);
    if (is_linked > 0 && !is_in_copy)
        undo_notify(&r->request->listener, UNDO_INODE_CHANGED, target, NULL);
    if (is_linked) return VV_MIN(is_linked, 0);
    return copy_inode(c, at->dir_state, entry->name, &original.attr, at->state, err);
}

static int copy_entries(struct copying *c, uint64_t original, struct fs_attr *copy, vv_error *err);

static int copy_nearest(struct copying *c, const struct tree_position *at, vv_error *err) {
    struct restore *const r = c->restore;
    struct nearest saved;
    int rc = restore_begin_nearest(r, at->entry->id, &saved, err);
    if (rc <= 0) return rc;
    rc = copy_or_link(c, at, err);
    if (rc > 0) rc = copy_entries(c, at->entry->id, at->state, err);
    restore_end_nearest(r, &saved);
    return rc;
}

static int copy_entry(struct copying *c, const struct tree_position *at, vv_error *err) {
    const int expired = restore_has_expired(c->restore, at->entry, err);
    if (expired < 0) return expired;
    return expired ? copy_nearest(c, at, err) : copy_or_link(c, at, err);
}

static int begin_copy(void *context, const struct tree_position *at, vv_error *err) {
    struct copying *const c = context;
    if (walk_down(&c->restore->walk, at->entry->name, err) < 0) return vv_error_code(err);
    const int is_directory = restore_is_excluded(c->restore) ? 0 : copy_entry(c, at, err);
    if (is_directory <= 0) walk_up(&c->restore->walk);
    return is_directory;
}

static int end_copy(void *context, const struct tree_position *at, vv_error *err) {
    (void)err;
    const struct copying *const c = context;
    if (!c->restore->is_preview) staged_copy_close_directory(c->staged, at->state);
    walk_up(&c->restore->walk);
    return 0;
}

static int copy_entries(struct copying *c, uint64_t original, struct fs_attr *copy, vv_error *err) {
    static const struct tree_visitor copying = {begin_copy, end_copy, sizeof(struct fs_attr)};
    const int rc = restore_walk_original(c->restore, original, copy, &copying, c, err);
    if (rc == 0 && !c->restore->is_preview) staged_copy_close_directory(c->staged, copy);
    return rc;
}

static int copy_tree(struct copying *c, const struct fs_attr *original, bool with_entries,
                     vv_error *err) {
    struct fs_attr top;
    const int is_directory = copy_inode(c, NULL, NULL, original, &top, err);
    if (is_directory <= 0 || !with_entries) return VV_MIN(is_directory, 0);
    return copy_entries(c, original->id, &top, err);
}

/* Builds the copy out of sight, and gives it to a step. */
static int stage(struct restore *r, struct step *step, const struct fs_attr *original,
                 bool with_entries, vv_error *err) {
    const int is_readable =
        with_entries ? 1
                     : user_may_copy(r->request->user,
                                     &(struct inode_version){*original, r->then.time}, err);
    if (is_readable < 0) return is_readable;
    struct staged_copy staged = {.fs = r->walk.fs, .touches = r->request->touches};
    const struct fs_attr *const victim = step_unlinks(step) ? &step->expected.attr : NULL;
    struct copying c = {
        r, &staged, &step->names_below, {step->dir, victim, step->overwrites, !is_readable}};
    int rc = copy_tree(&c, original, with_entries, err);
    if (rc == 0 && !r->is_preview) rc = staged_copy_commit(&staged, err);
    staged_copy_end(&staged, rc == 0);
    step->source = r->is_preview ? NO_COPY : staged.top;
    step->type = original->mode & S_IFMT;
    step->path = walk_path(&r->walk); /* Going down may have moved it. */
    return rc;
}

/* Takes the steps that are waiting, and returns whether the link's target then has a name. */
static int can_link(struct restore *r, uint64_t target, uint64_t dir, vv_error *err) {
    const int is_allowed = target ? may_link(r, target, dir, err) : 0;
    if (is_allowed <= 0 || r->is_preview) return is_allowed;
    if (plan_flush(r->plan, err) < 0) return vv_error_code(err);
    struct fs_attr attr;
    return fs_getattr(r->walk.fs, fs_live(target), &attr) == 0 && attr.nlink > 0;
}

/* Whether the step may make a stale build look up to date. For a file that was missing, we can only
 * guess whether anything was built from a later version. */
static bool goes_back_in_time(const struct restore *r, const struct fs_attr *now,
                              const struct fs_attr *original) {
    if (r->request->touches || (!r->is_in_place && !now)) return false;
    if (!now) return r->is_below_makefile;
    const struct timespec from = now->mtime;
    const struct timespec to = original->mtime;
    return S_ISREG(original->mode) &&
           (to.tv_sec != from.tv_sec ? to.tv_sec < from.tv_sec : to.tv_nsec < from.tv_nsec);
}

/* A parent that a preview would have made would be the user's. */
static int choose_write(const struct restore *r, uint64_t dir, const struct fs_attr *now,
                        const struct fs_attr *original, vv_error *err) {
    return dir == NO_COPY ? WRITE_REPLACE
                          : user_choose_write(r->request->user, dir, now, original, err);
}

int restore_make(struct restore *r, uint64_t dir, const struct fs_attr *now,
                 const struct fs_attr *original, uint64_t target, vv_error *err) {
    const int method = restore_allow_change(r, choose_write(r, dir, now, original, err), dir, now,
                                            original->mode, err);
    if (method <= WRITE_DENIED) return method;
    const int is_whole = restore_allow_database(r, dir, original, err);
    if (is_whole <= 0) return is_whole;
    if (restore_report(r, now ? RESTORE_REPLACED : RESTORE_CREATED, original->mode, err) < 0)
        return vv_error_code(err);
    const int links = method == WRITE_REPLACE ? can_link(r, target, dir, err) : 0;
    if (links < 0) return links;
    struct step step = restore_step_at(r, links ? STEP_LINK : STEP_INSTALL, dir, now);
    step.type = original->mode & S_IFMT;
    step.source = target;
    step.overwrites = method == WRITE_OVERWRITE;
    step.goes_back_in_time = goes_back_in_time(r, now, original) &&
                             (!step.overwrites || user_owns(r->request->user, &step.expected.attr));
    if (!links && stage(r, &step, original, true, err) < 0) return vv_error_code(err);
    return plan_add(r->plan, &step, err) < 0 ? vv_error_code(err) : 1;
}

int restore_parent(struct restore *r, struct fs_name name, struct fs_attr *out, vv_error *err) {
    if (!r->is_in_place) return walk_fail(&r->walk, -ENOENT, err);
    if (r->undo_path_len) *r->undo_path_len = VV_MIN(*r->undo_path_len, (uint32_t)r->walk.path.len);
    if (history_path_resolve(r->rows, walk_path(&r->walk), r->then.time, out, err) < 0)
        return vv_error_code(err);
    const uint64_t hash = id_map_hash(0, buf_slice(&r->walk.path));
    if (!id_map_get(&r->made_parents, hash)) {
        const int method = choose_write(r, name.dir, NULL, out, err);
        if (method <= WRITE_DENIED) return method < 0 ? method : walk_fail(&r->walk, -EACCES, err);
        struct step step = restore_step_at(r, STEP_INSTALL, name.dir, NULL);
        if (restore_report(r, RESTORE_CREATED, out->mode, err) < 0 ||
            stage(r, &step, out, false, err) < 0 || plan_add(r->plan, &step, err) < 0 ||
            id_map_set(&r->made_parents, hash, step.source, err) < 0)
            return vv_error_code(err);
    }
    out->id = id_map_get(&r->made_parents, hash);
    return 0;
}
