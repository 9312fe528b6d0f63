/* Reads the two trees of a restore, and minds the times that directories have not kept. */
#include "base/cancel.h"
#include "fs/history/links.h"
#include "fs/history/message_paths.h"
#include "fs/undo/restore_state.h"
#include "fs/views/time_text.h"

/* ---- The two trees ---- */

struct step restore_step_at(const struct restore *r, enum step_kind kind, uint64_t dir,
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

int restore_get_at_start(const struct restore *r, uint64_t id, struct fs_attr *out, vv_error *err) {
    return history_get_attr(r->rows, (struct fs_ref){id, r->start.time}, out, err);
}

int restore_get_original(const struct restore *r, uint64_t id, struct inode_version *out,
                         vv_error *err) {
    out->as_of = r->then.time;
    return history_get_attr(r->rows, (struct fs_ref){id, out->as_of}, &out->attr, err);
}

int restore_walk_original(const struct restore *r, uint64_t dir, void *state,
                          const struct tree_visitor *visitor, void *context, vv_error *err) {
    return tree_walk(r->rows, (struct fs_ref){dir, r->then.time}, state, visitor, context, err);
}

int restore_allow_copy(struct restore *r, const struct fs_attr *attr, enum denial tree,
                       vv_error *err) {
    if (!r->request->user) return 1;
    const struct inode_version inode = {*attr, tree == DENIED_PAST ? r->then.time : r->start.time};
    return restore_allow(r, user_may_copy(r->request->user, &inode, err), attr->mode, tree, err);
}

bool restore_is_excluded(const struct restore *r) {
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

int restore_is_ignored(const struct restore *r, const struct fs_attr *attr, int64_t time,
                       vv_error *err) {
    return is_in_state(r, attr->mode, (struct fs_ref){attr->id, time}, RETAINED_IGNORED, err);
}

int restore_has_expired(const struct restore *r, const struct fs_entry *original, vv_error *err) {
    const struct fs_ref dir = {original->id, r->then.time};
    return is_in_state(r, original->type, dir, RETAINED_EXPIRED, err);
}

int restore_allow_nearest(const struct restore *r, const char *path, int64_t nearest,
                          vv_error *err) {
    if (r->request->take_nearest) return 0;
    if (nearest == 0)
        return vv_fail(err, -ERANGE,
                       "%s no longer keeps that time, or any before it; add --nearest to leave "
                       "that as it is",
                       message_path(path).text);
    char text[TIME_TEXT_SIZE];
    time_format(nearest, text);
    return vv_fail(err, -ERANGE,
                   "%s no longer keeps that time, and the last before it that it does is %s; add "
                   "--nearest for that",
                   message_path(path).text, text);
}

static void swap_times(struct restore *r, struct nearest *other) {
    const struct nearest own = {r->then, r->link_targets};
    r->then = other->then;
    r->link_targets = other->link_targets;
    *other = own;
}

/* A directory that is closed to the user neither stops the restore nor tells which times it keeps.
 */
static int allow_at(struct restore *r, struct fs_ref dir, vv_error *err) {
    if (!r->request->user) return 1;
    struct moment at = {0};
    int rc = moment_pin(r->rows, dir.as_of, &at, err);
    const struct inode_version version = {{.id = dir.id, .mode = S_IFDIR}, dir.as_of};
    if (rc == 0) rc = user_may_copy(r->request->user, &version, err);
    moment_unpin(&at);
    return restore_allow(r, rc, S_IFDIR, DENIED_PAST, err);
}

int restore_begin_nearest(struct restore *r, uint64_t id, struct nearest *saved, vv_error *err) {
    const char *const path = walk_path(&r->walk);
    struct fs_ref dir = {id, r->then.time};
    struct link_name link;
    int rc = retained_last_kept(r->retained, dir, &dir.as_of, err);
    if (rc == 0 && dir.as_of) rc = rows_get_link(r->rows, dir, &link.dir, link.name, err);
    const int is_allowed =
        rc < 0 ? rc : allow_at(r, rc ? dir : (struct fs_ref){id, r->start.time}, err);
    if (is_allowed <= 0) return is_allowed;
    if (restore_allow_nearest(r, path, rc ? dir.as_of : 0, err) < 0) return vv_error_code(err);
    if (rc == 0) return restore_skip(r, S_IFDIR, "it keeps no time that early", err);
    const struct restore_request *const request = r->request;
    *saved = (struct nearest){0};
    if ((request->visit &&
         cancel_if_negative(request->take_nearest(request->context, path, dir.as_of), err) < 0) ||
        moment_pin(r->rows, dir.as_of, &saved->then, err) < 0)
        return vv_error_code(err);
    swap_times(r, saved);
    return 1;
}

void restore_end_nearest(struct restore *r, struct nearest *saved) {
    swap_times(r, saved);
    moment_unpin(&saved->then);
    id_map_free(&saved->link_targets);
}
