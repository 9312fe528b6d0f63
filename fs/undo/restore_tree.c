/* Walks the two trees together, and decides about each name. */
#include "fs/undo/restore_tree.h"

#include "base/cancel.h"
#include "fs/core/xattr_list.h"
#include "fs/undo/restore_state.h"
#include "fs/undo/user_attributes.h"

static int may_set_attributes(const struct restore *r, const struct fs_attr *now,
                              const struct inode_version *original, vv_error *err) {
    const int fit = user_owns(r->request->user, now) ? 0 : restore_fit(r, now, original, err);
    return fit < 0 ? fit : !(fit & FIT_FALLS_SHORT);
}

static int set_attributes(struct restore *r, uint64_t dir, const struct fs_attr *now,
                          const struct inode_version *original, bool is_reported, vv_error *err) {
    const int is_allowed = restore_allow(r, may_set_attributes(r, now, original, err), now->mode,
                                         DENIED_ATTRIBUTES, err);
    if (is_allowed <= 0) return is_allowed;
    struct step step = restore_step_at(r, STEP_ATTRIBUTES, dir, now);
    step.sets_times = !r->request->touches;
    step.is_incidental = !is_reported;
    if (is_reported && restore_report(r, RESTORE_ATTRIBUTES, now->mode, err) < 0)
        return vv_error_code(err);
    struct buf xattrs = {0};
    int rc = xattr_list_read(r->rows, &original->attr, original->as_of, &xattrs, err);
    step.attributes = undo_attributes_of(&original->attr, buf_slice(&xattrs));
    if (rc == 0) rc = plan_add(r->plan, &step, err);
    buf_free(&xattrs);
    return rc;
}

/* For a file that differs only in its attributes. Its other names are not ours to change. A user
 * gets back a file that was theirs by a copy, but takes none over for the sake of its mode. */
static int needs_copy(const struct restore *r, uint64_t dir, const struct fs_attr *file,
                      const struct fs_attr *original, vv_error *err) {
    const struct user_rights *const user = r->request->user;
    if (user_owns(user, file)) return file->nlink > 1;
    return user_owns(user, original) ? user_may_change_name(user, dir, file, err) : 0;
}

/* Returns whether the file can stay, with its attributes put right. */
static int keep_file(struct restore *r, uint64_t dir, const struct fs_attr *file,
                     const struct inode_version *original, vv_error *err) {
    if (id_map_get(&r->claimed, file->id)) return 0;
    const int similarity = restore_compare(r, file->id, original, err);
    if (similarity <= SIMILAR_NOTHING) return similarity;
    if (similarity != SIMILAR_WHOLLY) {
        int rc = needs_copy(r, dir, file, &original->attr, err);
        if (rc) return VV_MIN(rc, 0);
        rc = file->nlink > 1 ? restore_allow(r, 0, file->mode, DENIED_ATTRIBUTES, err)
                             : set_attributes(r, dir, file, original, true, err);
        if (rc < 0) return rc;
    }
    return restore_note_link_target(r, &original->attr, file, err) < 0 ? vv_error_code(err) : 1;
}

/* Returns whether the user may read both, without which not even a comparison is theirs to make. */
static int allow_both(struct restore *r, const struct fs_attr *now, const struct fs_attr *original,
                      vv_error *err) {
    const int rc = restore_allow_copy(r, original, DENIED_PAST, err);
    return rc > 0 && now ? restore_allow_copy(r, now, DENIED_PRESENT, err) : rc;
}

/* Returns whether to go on. That a file has not changed is no secret, since stat shows it. */
static int allow_replacing(struct restore *r, uint64_t dir, const struct fs_attr *now,
                           const struct inode_version *original, vv_error *err) {
    const struct user_rights *const user = r->request->user;
    if (!user) return 1;
    if (now && !S_ISDIR(now->mode) && history_is_untouched(now, &original->attr))
        return now->nlink > 1 ? user_may_copy(user, original, err) : 0;
    const int rc = allow_both(r, now, &original->attr, err);
    if (rc <= 0 || !now || !S_ISDIR(now->mode)) return rc;
    return restore_allow(r, user_may_change_name(user, dir, now, err), now->mode, DENIED_CHANGE,
                         err);
}

/* The original is no directory, or `now` is none that can be merged with it. It may be NULL. */
static int replace(struct restore *r, struct fs_name name, const struct fs_attr *now,
                   const struct inode_version *original, vv_error *err) {
    const uint32_t mode = original->attr.mode;
    if (name.dir == FS_ROOT_ID && fs_name_is_reserved(name.name))
        return restore_skip(r, mode, "the root reserves that name", err);
    const int goes_on = allow_replacing(r, name.dir, now, original, err);
    if (goes_on <= 0) return goes_on;
    if (now && S_ISDIR(now->mode)) {
        const int goes = restore_remove_tree(r, name.dir, now, err);
        if (goes <= 0)
            return goes < 0 ? goes : restore_skip(r, mode, "a directory stays in its place", err);
        now = NULL;
    }
    uint64_t target = 0;
    if (restore_find_link_target(r, original, &target, err) < 0) return vv_error_code(err);
    if (now) {
        const int stays = target ? target == now->id : keep_file(r, name.dir, now, original, err);
        if (stays) return VV_MIN(stays, 0);
    }
    return restore_make(r, name.dir, now, &original->attr, target, err);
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
    bool is_denied;   /* The user may not read it at either time, so all of it stays. */
};

static int find_both(struct restore *r, struct fs_name name, uint64_t original_id,
                     struct merging *out, vv_error *err) {
    *out = (struct merging){.restore = r};
    if (history_look_up(r->rows, name, r->start.time, &out->now, err) < 0 ||
        (original_id && restore_get_original(r, original_id, &out->original, err) < 0))
        return vv_error_code(err);
    return 0;
}

/* For two that cannot be merged. Returns as restore_name does. */
static int remove_or_replace(const struct merging *m, struct fs_name name, vv_error *err) {
    const struct fs_attr *const now = m->now.id ? &m->now : NULL;
    if (m->original.attr.id) return replace(m->restore, name, now, &m->original, err);
    return now ? restore_remove_tree(m->restore, name.dir, now, err) : 0;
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
    int rc = restore_is_excluded(r) ? 0 : restore_get_at_start(r, entry->id, &now, err);
    if (rc > 0) rc = restore_remove_tree(r, m->now.id, &now, err);
    m->has_changed |= rc > 0;
    walk_up(&r->walk);
    return rc;
}

/* Returns whether an ignore rule keeps the entries from being restored. */
static int check_ignored(struct merging *m, vv_error *err) {
    struct restore *const r = m->restore;
    const int was = restore_is_ignored(r, &m->original.attr, r->then.time, err);
    const int is = was < 0 ? was : restore_is_ignored(r, &m->now, r->start.time, err);
    if (is < 0) return is;
    m->is_ignored = was || (is && m->now.size > 0);
    if (!m->is_ignored || was == is) return m->is_ignored;
    const char *const reason =
        was ? "it was ignored at that time, so what it held is not known"
            : "what it holds now has no history, so nothing could bring it back";
    return restore_skip(r, S_IFDIR, reason, err) < 0 ? vv_error_code(err) : 1;
}

/* Before the original's entries. Returns whether those are to be gone through. */
static int open_merge(struct merging *m, vv_error *err) {
    const struct fs_ref dir = {m->now.id, m->restore->start.time};
    const int is_readable = allow_both(m->restore, &m->now, &m->original.attr, err);
    m->is_denied = is_readable == 0;
    if (is_readable <= 0) return is_readable;
    const int stays = fs_holds_history(&m->now) ? check_ignored(m, err) : 1;
    if (stays) return VV_MIN(stays, 0);
    return rows_walk_entries(m->restore->rows, dir, remove_if_newer, m, err) < 0
               ? vv_error_code(err)
               : 1;
}

static int close_merge(const struct merging *m, uint64_t parent, vv_error *err) {
    struct restore *const r = m->restore;
    if (m->is_denied) return 0;
    const int similarity = restore_compare(r, m->now.id, &m->original, err);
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
    int rc = restore_begin_nearest(r, original_id, &saved, err);
    if (rc <= 0) return rc;
    rc = restore_name(r, name, original_id, err);
    restore_end_nearest(r, &saved);
    return rc;
}

static int begin_merge(void *context, const struct tree_position *at, vv_error *err) {
    struct restore *const r = context;
    struct merging *const dir = at->dir_state;
    struct merging *const m = at->state;
    const struct fs_name name = {dir->now.id, at->entry->name};
    if (walk_down(&r->walk, name.name, err) < 0) return vv_error_code(err);
    const int expired = restore_is_excluded(r) ? 0 : restore_has_expired(r, at->entry, err);
    if (expired < 0 ||
        (!expired && !restore_is_excluded(r) && find_both(r, name, at->entry->id, m, err) < 0))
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
    if (rc > 0)
        rc = restore_walk_original(m->restore, m->original.attr.id, m, &merging, m->restore, err);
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
    return merge_directory(&(struct merging){.restore = r, .now = *root, .original = *original}, 0,
                           err);
}
