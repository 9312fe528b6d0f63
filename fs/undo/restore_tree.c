#include "fs/undo/restore_tree.h"

#include "base/cancel.h"
#include "fs/core/staged_copy.h"
#include "fs/core/tree_walk.h"
#include "fs/core/xattr_list.h"
#include "fs/history/compare.h"
#include "fs/history/discarded.h"
#include "fs/history/links.h"
#include "fs/views/time_text.h"

enum {
    NO_COPY = FS_FIRST_ID - 1 /* The id of what a preview would have made. No inode has it. */
};

/* ---- Reporting ---- */

static int announce(const struct restore *r, struct restore_action action, vv_error *err) {
    return cancel_if_negative(
        r->request->visit ? r->request->visit(r->request->context, &action) : 0, err);
}

static int report(const struct restore *r, enum restore_action_kind kind, uint32_t mode,
                  vv_error *err) {
    return announce(r, (struct restore_action){kind, walk_path(&r->walk), mode & S_IFMT, NULL},
                    err);
}

static int skip_path(struct restore *r, const char *path, uint32_t mode, const char *reason,
                     vv_error *err) {
    r->result->counts[RESTORE_SKIPPED]++;
    return announce(r, (struct restore_action){RESTORE_SKIPPED, path, mode & S_IFMT, reason}, err);
}

static int skip(struct restore *r, uint32_t mode, const char *reason, vv_error *err) {
    return skip_path(r, walk_path(&r->walk), mode, reason, err);
}

static enum restore_action_kind action_of(const struct step *step) {
    if (step->kind == STEP_REMOVE) return RESTORE_REMOVED;
    if (step->kind == STEP_ATTRIBUTES) return RESTORE_ATTRIBUTES;
    return step_unlinks(step) ? RESTORE_REPLACED : RESTORE_CREATED;
}

static const char *reason_for(int outcome) {
    if (outcome == -EBUSY) return "it has become a mount point";
    return outcome == -ETXTBSY ? "another program has opened it for writing"
                               : "another program changed it meanwhile";
}

int restore_conclude(void *context, const struct step *step, vv_error *err) {
    struct restore *const r = context;
    r->has_met_obstacle |= step->outcome == -ETXTBSY || step->outcome == -EBUSY;
    if (step->outcome < 0)
        return skip_path(r, step->path, step->type, reason_for(step->outcome), err);
    r->result->counts[action_of(step)] += !step->is_incidental;
    r->result->counts[RESTORE_CREATED] += step->names_below;
    r->result->may_mislead_make |= step->goes_back_in_time;
    return 0;
}

/* ---- The two trees ---- */

/* A step for the walk's path. `now` is what the undo time has there, or NULL. */
static struct step step_at(const struct restore *r, enum step_kind kind, uint64_t dir,
                           const struct fs_attr *now) {
    struct step step = {.kind = kind,
                        .path = walk_path(&r->walk),
                        .dir = dir,
                        .expected.is_forced = r->request->is_forced};
    if (now) {
        step.type = now->mode & S_IFMT;
        step.expected.attr = *now;
        step.expected.may_be_relinked = now->nlink > 1 || id_map_get(&r->claimed, now->id);
    }
    return step;
}

static int get_at_start(const struct restore *r, uint64_t id, struct fs_attr *out, vv_error *err) {
    return history_get_attr(r->rows, (struct fs_ref){id, r->start.time}, out, err);
}

static int get_original(const struct restore *r, uint64_t id, struct inode_version *out,
                        vv_error *err) {
    out->as_of = r->then.time;
    return history_get_attr(r->rows, (struct fs_ref){id, out->as_of}, &out->attr, err);
}

static int walk_original(const struct restore *r, uint64_t dir, void *state,
                         const struct tree_visitor *visitor, void *context, vv_error *err) {
    return tree_walk(r->rows, (struct fs_ref){dir, r->then.time}, state, visitor, context, err);
}

static bool is_excluded(const struct restore *r) {
    if (r->walk.path.len <= r->top_len) return false;
    return excludes_match(&r->excludes, walk_path(&r->walk) + r->top_len + (r->top_len > 0));
}

/* ---- What directories do not keep ---- */

/* Returns whether the inode was a directory in that state at the time. */
static int is_in_state(const struct restore *r, uint32_t mode, struct fs_ref dir,
                       enum retained_state wanted, vv_error *err) {
    if (!S_ISDIR(mode)) return 0;
    const int state = retained_state_of(r->retained, dir, err);
    return state < 0 ? state : state == (int)wanted;
}

static int is_ignored(const struct restore *r, const struct fs_attr *attr, int64_t time,
                      vv_error *err) {
    return is_in_state(r, attr->mode, (struct fs_ref){attr->id, time}, RETAINED_IGNORED, err);
}

static int has_expired(const struct restore *r, const struct fs_entry *original, vv_error *err) {
    const struct fs_ref dir = {original->id, r->then.time};
    return is_in_state(r, original->type, dir, RETAINED_EXPIRED, err);
}

int restore_allow_nearest(const struct restore *r, const char *path, int64_t nearest,
                          vv_error *err) {
    if (r->request->take_nearest) return 0;
    if (nearest == 0)
        return vv_fail(err, -ERANGE,
                       "/%s no longer keeps that time, or any before it; add --nearest to leave "
                       "that as it is",
                       path);
    char text[TIME_TEXT_SIZE];
    time_format(nearest, text);
    return vv_fail(err, -ERANGE,
                   "/%s no longer keeps that time, and the last before it that it does is %s; add "
                   "--nearest for that",
                   path, text);
}

/* What is set aside while one directory is restored to an earlier time than the rest. A file that
 * has names on both sides then differs between them, so those are not linked. */
struct nearest {
    struct moment then;
    struct id_map link_targets;
};

static void swap_times(struct restore *r, struct nearest *other) {
    const struct nearest own = {r->then, r->link_targets};
    r->then = other->then;
    r->link_targets = other->link_targets;
    *other = own;
}

/* The walk is at the directory. Returns 1, after which end_nearest is due, or 0 if it is skipped.
 */
static int begin_nearest(struct restore *r, uint64_t id, struct nearest *saved, vv_error *err) {
    const char *const path = walk_path(&r->walk);
    struct fs_ref dir = {id, r->then.time};
    struct link_name link;
    int rc = retained_last_kept(r->retained, dir, &dir.as_of, err);
    if (rc == 0 && dir.as_of) rc = rows_get_link(r->rows, dir, &link.dir, link.name, err);
    if (rc < 0 || restore_allow_nearest(r, path, rc ? dir.as_of : 0, err) < 0)
        return vv_error_code(err);
    if (rc == 0) return skip(r, S_IFDIR, "it keeps no time that early", err);
    const struct restore_request *const request = r->request;
    *saved = (struct nearest){0};
    if ((request->visit &&
         cancel_if_negative(request->take_nearest(request->context, path, dir.as_of), err) < 0) ||
        moment_pin(r->rows, dir.as_of, &saved->then, err) < 0)
        return vv_error_code(err);
    swap_times(r, saved);
    return 1;
}

static void end_nearest(struct restore *r, struct nearest *saved) {
    swap_times(r, saved);
    moment_unpin(&saved->then);
    id_map_free(&saved->link_targets);
}

/* ---- Removing ---- */

struct emptying {
    struct fs_attr now;
    bool keeps_entries;
    bool has_history; /* It is a directory whose entries an undo could bring back. */
};

static int find_history(const struct restore *r, struct emptying *e, vv_error *err) {
    const int ignored = is_ignored(r, &e->now, r->start.time, err);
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
        return skip(r, now->mode, "what it holds has no history, so nothing could bring it back",
                    err);
    const struct step step = step_at(r, STEP_REMOVE, dir, now);
    if (report(r, RESTORE_REMOVED, now->mode, err) < 0 || plan_add(r->plan, &step, err) < 0)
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
    e->keeps_entries = is_excluded(r);
    if (!e->keeps_entries &&
        (get_at_start(r, at->entry->id, &e->now, err) < 0 || find_history(r, e, err) < 0))
        return vv_error_code(err);
    return e->has_history ? 1 : end_removal(r, at, err);
}

/* Goes a name at a time, as rm -r would. Returns whether all of it is to go. */
static int remove_tree(struct restore *r, uint64_t dir, const struct fs_attr *now, vv_error *err) {
    static const struct tree_visitor removing = {begin_removal, end_removal,
                                                 sizeof(struct emptying)};
    struct emptying top = {.now = *now};
    if (find_history(r, &top, err) < 0) return vv_error_code(err);
    if (top.has_history &&
        tree_walk(r->rows, (struct fs_ref){now->id, r->start.time}, &top, &removing, r, err) < 0)
        return vv_error_code(err);
    return remove_name(r, dir, &top, err);
}

/* ---- Hard links ---- */

/* The walk is at the original's name. */
static int refuse_discarded(const struct restore *r, const struct fs_attr *original,
                            vv_error *err) {
    if (!r->is_preview || !r->may_meet_discarded || !S_ISREG(original->mode)) return 0;
    return discarded_refuse(r->rows, (struct fs_ref){original->id, r->then.time},
                            r->is_in_place ? walk_path(&r->walk) : NULL, err);
}

static int compare(const struct restore *r, uint64_t id, const struct inode_version *original,
                   vv_error *err) {
    if (refuse_discarded(r, &original->attr, err) < 0) return vv_error_code(err);
    const int similarity =
        history_similarity(r->rows, (struct fs_ref){id, r->start.time}, original, err);
    return similarity == SIMILAR_BUT_FOR_TIMES && r->request->touches ? SIMILAR_WHOLLY : similarity;
}

static int note_link_target(struct restore *r, const struct fs_attr *original,
                            const struct fs_attr *target, vv_error *err) {
    if (S_ISDIR(original->mode) || (original->nlink <= 1 && target->nlink <= 1)) return 0;
    if (original->nlink > 1 && id_map_set(&r->link_targets, original->id, target->id, err) < 0)
        return vv_error_code(err);
    return id_map_set(&r->claimed, target->id, true, err);
}

struct old_name_search {
    const struct rows *rows;
    struct fs_ref file;
};

static int still_leads_there(void *context, struct fs_name name, vv_error *err) {
    const struct old_name_search *const s = context;
    uint64_t id;
    const int found =
        rows_get_entry(s->rows, (struct fs_ref){name.dir, s->file.as_of}, name.name, &id, err);
    return found <= 0 ? found : id == s->file.id;
}

/* Sets *target to the file that the original's names are to lead to, or to 0 if none has been
 * chosen yet. The original itself serves if it is unchanged and has kept one of those names. */
static int find_link_target(struct restore *r, const struct inode_version *original,
                            uint64_t *target, vv_error *err) {
    const uint64_t id = original->attr.id;
    *target = id_map_get(&r->link_targets, id);
    if (*target || !r->is_in_place || S_ISDIR(original->attr.mode) || original->attr.nlink <= 1 ||
        id_map_get(&r->claimed, id))
        return 0;
    struct link_name kept;
    int rc = links_find(r->rows, (struct fs_ref){id, original->as_of}, still_leads_there,
                        &(struct old_name_search){r->rows, {id, r->start.time}}, &kept, err);
    if (rc > 0) rc = compare(r, id, original, err);
    if (rc != SIMILAR_WHOLLY) return VV_MIN(rc, 0);
    *target = id;
    return note_link_target(r, &original->attr, &original->attr, err);
}

/* ---- Making ---- */

/* A directory's state in the walk is the attributes of its copy. */
struct copying {
    struct restore *restore;
    struct staged_copy *staged;
    uint64_t *names; /* Counts those below the top. */
};

/* `dir` is the copy that is being filled, or NULL. Returns whether it has made a directory that is
 * to be filled. */
static int copy_inode(const struct copying *c, struct fs_attr *dir, const char *name,
                      const struct fs_attr *original, struct fs_attr *copy, vv_error *err) {
    struct restore *const r = c->restore;
    *copy = (struct fs_attr){.id = NO_COPY};
    if (refuse_discarded(r, original, err) < 0 ||
        (!r->is_preview && staged_copy_add(c->staged, dir, name, original, copy, err) < 0) ||
        note_link_target(r, original, copy, err) < 0)
        return vv_error_code(err);
    const int ignored = is_ignored(r, original, r->then.time, err);
    return ignored < 0 ? ignored : S_ISDIR(original->mode) && !ignored;
}

/* Waiting steps are taken before a link is made: they may install its target, or take the target's
 * last name. */
static int copy_or_link(const struct copying *c, const struct tree_position *at, vv_error *err) {
    const struct fs_entry *const entry = at->entry;
    struct restore *const r = c->restore;
    struct inode_version original;
    uint64_t target = 0;
    if (get_original(r, entry->id, &original, err) < 0 ||
        find_link_target(r, &original, &target, err) < 0 ||
        report(r, RESTORE_CREATED, entry->type, err) < 0)
        return vv_error_code(err);
    ++*c->names;
    if (target && r->is_preview) return 0;
    if (target && plan_flush(r->plan, err) < 0) return vv_error_code(err);
    const int is_linked =
        target ? staged_copy_link(c->staged, at->dir_state, entry->name, target, err) : 0;
    if (is_linked > 0 && target < c->staged->top)
        undo_notify(&r->request->listener, UNDO_INODE_CHANGED, target, NULL);
    if (is_linked) return VV_MIN(is_linked, 0);
    return copy_inode(c, at->dir_state, entry->name, &original.attr, at->state, err);
}

static int copy_entries(struct copying *c, uint64_t original, struct fs_attr *copy, vv_error *err);

static int copy_nearest(struct copying *c, const struct tree_position *at, vv_error *err) {
    struct restore *const r = c->restore;
    struct nearest saved;
    int rc = begin_nearest(r, at->entry->id, &saved, err);
    if (rc <= 0) return rc;
    c->staged->as_of = r->then.time;
    rc = copy_or_link(c, at, err);
    if (rc > 0) rc = copy_entries(c, at->entry->id, at->state, err);
    end_nearest(r, &saved);
    c->staged->as_of = r->then.time;
    return rc;
}

static int copy_entry(struct copying *c, const struct tree_position *at, vv_error *err) {
    const int expired = has_expired(c->restore, at->entry, err);
    if (expired < 0) return expired;
    return expired ? copy_nearest(c, at, err) : copy_or_link(c, at, err);
}

static int begin_copy(void *context, const struct tree_position *at, vv_error *err) {
    struct copying *const c = context;
    if (walk_down(&c->restore->walk, at->entry->name, err) < 0) return vv_error_code(err);
    const int is_directory = is_excluded(c->restore) ? 0 : copy_entry(c, at, err);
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
    const int rc = walk_original(c->restore, original, copy, &copying, c, err);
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
    struct staged_copy staged = {
        .fs = r->walk.fs, .as_of = r->then.time, .touches = r->request->touches};
    int rc =
        copy_tree(&(struct copying){r, &staged, &step->names_below}, original, with_entries, err);
    if (rc == 0 && !r->is_preview) rc = staged_copy_commit(&staged, err);
    staged_copy_end(&staged, rc == 0);
    step->source = r->is_preview ? NO_COPY : staged.top;
    step->type = original->mode & S_IFMT;
    step->path = walk_path(&r->walk); /* Going down may have moved it. */
    return rc;
}

/* Takes the steps that are waiting, and returns whether the link's target then has a name. */
static int can_link(struct restore *r, uint64_t target, vv_error *err) {
    if (!target || r->is_preview) return target != 0;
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

static int make(struct restore *r, uint64_t dir, const struct fs_attr *now,
                const struct fs_attr *original, uint64_t target, vv_error *err) {
    const int links = can_link(r, target, err);
    if (links < 0) return links;
    struct step step = step_at(r, links ? STEP_LINK : STEP_INSTALL, dir, now);
    step.type = original->mode & S_IFMT;
    step.source = target;
    step.goes_back_in_time = goes_back_in_time(r, now, original);
    if (!links && stage(r, &step, original, true, err) < 0) return vv_error_code(err);
    return plan_add(r->plan, &step, err);
}

/* ---- Merging ---- */

static int set_attributes(struct restore *r, uint64_t dir, const struct fs_attr *now,
                          const struct inode_version *original, bool is_reported, vv_error *err) {
    struct step step = step_at(r, STEP_ATTRIBUTES, dir, now);
    step.sets_times = !r->request->touches;
    step.is_incidental = !is_reported;
    if (is_reported && report(r, RESTORE_ATTRIBUTES, now->mode, err) < 0) return vv_error_code(err);
    struct buf xattrs = {0};
    int rc = xattr_list_read(r->rows, &original->attr, original->as_of, &xattrs, err);
    step.attributes = undo_attributes_of(&original->attr, buf_slice(&xattrs));
    if (rc == 0) rc = plan_add(r->plan, &step, err);
    buf_free(&xattrs);
    return rc;
}

/* Returns whether the file can stay, with its attributes put right. */
static int keep_file(struct restore *r, uint64_t dir, const struct fs_attr *file,
                     const struct inode_version *original, vv_error *err) {
    if (id_map_get(&r->claimed, file->id)) return 0;
    const int similarity = compare(r, file->id, original, err);
    if (similarity <= SIMILAR_NOTHING) return similarity;
    if (similarity != SIMILAR_WHOLLY) {
        if (file->nlink > 1) return 0; /* Its other names are not ours to change. */
        if (set_attributes(r, dir, file, original, true, err) < 0) return vv_error_code(err);
    }
    return note_link_target(r, &original->attr, file, err) < 0 ? vv_error_code(err) : 1;
}

/* The original is no directory, or `now` is none that can be merged with it. It may be NULL. */
static int replace(struct restore *r, struct fs_name name, const struct fs_attr *now,
                   const struct inode_version *original, vv_error *err) {
    const uint32_t mode = original->attr.mode;
    if (name.dir == FS_ROOT_ID && fs_name_is_reserved(name.name))
        return skip(r, mode, "the root reserves that name", err);
    if (now && S_ISDIR(now->mode)) {
        const int goes = remove_tree(r, name.dir, now, err);
        if (goes <= 0)
            return goes < 0 ? goes : skip(r, mode, "a directory stays in its place", err);
        now = NULL;
    }
    uint64_t target = 0;
    if (find_link_target(r, original, &target, err) < 0) return vv_error_code(err);
    if (now) {
        const int stays = target ? target == now->id : keep_file(r, name.dir, now, original, err);
        if (stays) return VV_MIN(stays, 0);
    }
    if (report(r, now ? RESTORE_REPLACED : RESTORE_CREATED, mode, err) < 0 ||
        make(r, name.dir, now, &original->attr, target, err) < 0)
        return vv_error_code(err);
    return 1;
}

static bool can_merge(const struct fs_attr *a, const struct fs_attr *b) {
    return S_ISDIR(a->mode) && S_ISDIR(b->mode) && fs_holds_history(a) == fs_holds_history(b);
}

/* A name, with what it leads to in both trees. An id is 0 where there is nothing. */
struct merging {
    struct restore *restore;
    struct fs_attr now;
    struct inode_version original;
    bool has_changed; /* One of its entries has. */
    bool is_ignored;  /* At either time, so its entries stay as they are. */
};

static int find_both(struct restore *r, struct fs_name name, uint64_t original_id,
                     struct merging *out, vv_error *err) {
    *out = (struct merging){.restore = r};
    if (history_look_up(r->rows, name, r->start.time, &out->now, err) < 0 ||
        (original_id && get_original(r, original_id, &out->original, err) < 0))
        return vv_error_code(err);
    return 0;
}

/* For two that cannot be merged. Returns as restore_name does. */
static int remove_or_replace(const struct merging *m, struct fs_name name, vv_error *err) {
    const struct fs_attr *const now = m->now.id ? &m->now : NULL;
    if (m->original.attr.id) return replace(m->restore, name, now, &m->original, err);
    return now ? remove_tree(m->restore, name.dir, now, err) : 0;
}

static int remove_if_newer(void *context, const struct fs_entry *entry, vv_error *err) {
    struct merging *const m = context;
    struct restore *const r = m->restore;
    const struct fs_ref original = {m->original.attr.id, r->then.time};
    uint64_t id;
    const int found = rows_get_entry(r->rows, original, entry->name, &id, err);
    if (found) return found < 0 ? found : cancel_check(err);
    if (walk_down(&r->walk, entry->name, err) < 0) return vv_error_code(err);
    struct fs_attr now;
    int rc = is_excluded(r) ? 0 : get_at_start(r, entry->id, &now, err);
    if (rc > 0) rc = remove_tree(r, m->now.id, &now, err);
    m->has_changed |= rc > 0;
    walk_up(&r->walk);
    return rc;
}

/* Returns whether an ignore rule keeps the entries from being restored. */
static int check_ignored(struct merging *m, vv_error *err) {
    struct restore *const r = m->restore;
    const int was = is_ignored(r, &m->original.attr, r->then.time, err);
    const int is = was < 0 ? was : is_ignored(r, &m->now, r->start.time, err);
    if (is < 0) return is;
    m->is_ignored = was || (is && m->now.size > 0);
    if (!m->is_ignored || was == is) return m->is_ignored;
    const char *const reason =
        was ? "it was ignored at that time, so what it held is not known"
            : "what it holds now has no history, so nothing could bring it back";
    return skip(r, S_IFDIR, reason, err) < 0 ? vv_error_code(err) : 1;
}

/* Before the original's entries. Returns whether those are to be gone through. */
static int open_merge(struct merging *m, vv_error *err) {
    const struct fs_ref dir = {m->now.id, m->restore->start.time};
    const int stays = fs_holds_history(&m->now) ? check_ignored(m, err) : 1;
    if (stays) return VV_MIN(stays, 0);
    return rows_walk_entries(m->restore->rows, dir, remove_if_newer, m, err) < 0
               ? vv_error_code(err)
               : 1;
}

static int close_merge(const struct merging *m, uint64_t parent, vv_error *err) {
    struct restore *const r = m->restore;
    const int similarity = compare(r, m->now.id, &m->original, err);
    if (similarity < 0) return similarity;
    /* If entries have changed, putting the directory's time back is not worth reporting. */
    const bool is_reported =
        similarity < (m->has_changed || m->is_ignored ? SIMILAR_BUT_FOR_TIMES : SIMILAR_WHOLLY);
    return is_reported || (m->has_changed && !r->request->touches)
               ? set_attributes(r, parent, &m->now, &m->original, is_reported, err)
               : 0;
}

static int end_merge(void *context, const struct tree_position *at, vv_error *err) {
    const int rc = close_merge(at->state, ((struct merging *)at->dir_state)->now.id, err);
    walk_up(&((struct restore *)context)->walk);
    return VV_MIN(rc, 0);
}

static int restore_nearest(struct restore *r, struct fs_name name, uint64_t original_id,
                           vv_error *err) {
    struct nearest saved;
    int rc = begin_nearest(r, original_id, &saved, err);
    if (rc <= 0) return rc;
    rc = restore_name(r, name, original_id, err);
    end_nearest(r, &saved);
    return rc;
}

static int begin_merge(void *context, const struct tree_position *at, vv_error *err) {
    struct restore *const r = context;
    struct merging *const dir = at->dir_state;
    struct merging *const m = at->state;
    const struct fs_name name = {dir->now.id, at->entry->name};
    if (walk_down(&r->walk, name.name, err) < 0) return vv_error_code(err);
    const int expired = is_excluded(r) ? 0 : has_expired(r, at->entry, err);
    if (expired < 0 ||
        (!expired && !is_excluded(r) && find_both(r, name, at->entry->id, m, err) < 0))
        return vv_error_code(err);
    if (can_merge(&m->now, &m->original.attr)) {
        const int has_entries = open_merge(m, err);
        return has_entries ? has_entries : end_merge(r, at, err);
    }
    const int rc =
        expired ? restore_nearest(r, name, at->entry->id, err) : remove_or_replace(m, name, err);
    dir->has_changed |= rc > 0;
    walk_up(&r->walk);
    return VV_MIN(rc, 0);
}

static int merge_directory(struct merging *m, uint64_t parent, vv_error *err) {
    static const struct tree_visitor merging = {begin_merge, end_merge, sizeof(struct merging)};
    int rc = open_merge(m, err);
    if (rc > 0) rc = walk_original(m->restore, m->original.attr.id, m, &merging, m->restore, err);
    return rc < 0 ? rc : close_merge(m, parent, err);
}

int restore_name(struct restore *r, struct fs_name name, uint64_t original_id, vv_error *err) {
    struct merging m;
    if (find_both(r, name, original_id, &m, err) < 0) return vv_error_code(err);
    return can_merge(&m.now, &m.original.attr) ? merge_directory(&m, name.dir, err)
                                               : remove_or_replace(&m, name, err);
}

int restore_root(struct restore *r, const struct fs_attr *root,
                 const struct inode_version *original, vv_error *err) {
    if (!can_merge(root, &original->attr))
        return vv_fail(err, -EXDEV, "it kept no history, so it cannot replace the root");
    return merge_directory(&(struct merging){r, *root, *original, false, false}, 0, err);
}

int restore_parent(struct restore *r, struct fs_name name, struct fs_attr *out, vv_error *err) {
    if (!r->is_in_place) return walk_fail(&r->walk, -ENOENT, err);
    if (r->undo_path_len) *r->undo_path_len = VV_MIN(*r->undo_path_len, (uint32_t)r->walk.path.len);
    if (history_path_resolve(r->rows, walk_path(&r->walk), r->then.time, out, err) < 0)
        return vv_error_code(err);
    const uint64_t hash = id_map_hash(0, buf_slice(&r->walk.path));
    if (!id_map_get(&r->made_parents, hash)) {
        struct step step = step_at(r, STEP_INSTALL, name.dir, NULL);
        if (report(r, RESTORE_CREATED, out->mode, err) < 0 ||
            stage(r, &step, out, false, err) < 0 || plan_add(r->plan, &step, err) < 0 ||
            id_map_set(&r->made_parents, hash, step.source, err) < 0)
            return vv_error_code(err);
    }
    out->id = id_map_get(&r->made_parents, hash);
    return 0;
}
