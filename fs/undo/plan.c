#include "fs/undo/plan.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/arena.h"
#include "base/cancel.h"
#include "base/vec.h"
#include "fs/core/rows.h"
#include "fs/core/staged_copy.h"
#include "fs/history/message_paths.h"
#include "fs/undo/user_attributes.h"
#include "fs/undo/walk.h"

enum {
    MAX_STEPS = 256,
    MAX_SNAPSHOTS_PER_USER = 6,
    MAX_PATH_BYTES = 256 << 10, /* With one more path of any length, they still fit one message. */
};

struct plan {
    struct plan_options options;
    bool has_snapshot;
    bool has_changed;

    struct arena bytes; /* The paths and xattrs of the steps. */
    size_t next;        /* The steps before it have been concluded. */
    size_t count;
    struct step steps[MAX_STEPS];
};

struct plan_snapshot_name plan_snapshot_name(struct varve *db, const struct user_rights *user) {
    struct plan_snapshot_name name = {SNAPSHOTS_UNDO_PREFIX};
    time_format(varve_now(db), name.text + strlen(SNAPSHOTS_UNDO_PREFIX));
    const size_t len = strlen(name.text);
    if (user) (void)snprintf(name.text + len, sizeof name.text - len, ".%u", user->uid);
    return name;
}

struct trimming {
    struct plan_snapshot_name model;
    VEC(struct plan_snapshot_name) names; /* The oldest first. */
};

static int note_snapshot(void *context, const char *name, int64_t time) {
    (void)time;
    struct trimming *const t = context;
    const char *const model = t->model.text;
    const size_t prefix_len = strlen(SNAPSHOTS_UNDO_PREFIX);
    const size_t suffix_at = prefix_len + TIME_TEXT_SIZE - 1;
    if (strlen(name) != strlen(model) || strncmp(name, model, prefix_len) != 0 ||
        strcmp(name + suffix_at, model + suffix_at) != 0)
        return 0;
    struct plan_snapshot_name found;
    (void)snprintf(found.text, sizeof found.text, "%s", name);
    return !VEC_PUSH(&t->names, found);
}

/* What fails is left for the next time, and expires anyway. */
void plan_trim_snapshots(struct varve *db, const struct user_rights *user) {
    if (!user) return;
    struct trimming t = {.model = plan_snapshot_name(db, user)};
    vv_error ignored;
    (void)varve_snapshot_list(db, note_snapshot, &t, &ignored);
    for (size_t i = 0; i + MAX_SNAPSHOTS_PER_USER < t.names.len; i++)
        (void)varve_snapshot_delete(db, t.names.at[i].text, &ignored);
    VEC_FREE(&t.names);
}

int plan_open(const struct plan_options *options, struct plan **out, vv_error *err) {
    struct plan *const p = calloc(1, sizeof *p);
    if (!p) return vv_fail_memory(err);
    p->options = *options;
    *out = p;
    return 0;
}

static void discard(const struct plan *p, const struct step *step) {
    if (step->kind == STEP_INSTALL) staged_copy_delete(p->options.fs, step->source);
}

/* This comes before the first step. Otherwise a short retention policy, or a crash, could lose the
 * undo time after something had changed. */
static int keep_undo_time(struct plan *p, vv_error *err) {
    const struct plan_options *const o = &p->options;
    if (p->has_snapshot || !o->undo_name) return 0;
    if (varve_snapshot_create(fs_rows(o->fs)->db, o->undo_name, o->undo_time, NULL, err) < 0)
        return vv_wrap(err, "keep the present for an undo");
    p->has_snapshot = true;
    return 0;
}

/* Tells the kernel what a step has changed. If the step went through the mount, the kernel knows of
 * the name already, but not of new attributes or link counts. */
static void notify(const struct plan *p, const struct step *step, bool is_known_to_kernel) {
    const struct undo_listener *const listener = p->options.listener;
    const uint64_t old_id = step->expected.attr.id;
    if (step->kind == STEP_ATTRIBUTES) {
        undo_notify(listener, UNDO_INODE_CHANGED, old_id, NULL);
    } else if (!is_known_to_kernel) {
        undo_notify(listener, UNDO_NAME_CHANGED, step->dir, step_name(step).name);
        undo_notify(listener, UNDO_INODE_CHANGED, step->dir, NULL);
        if (step->kind == STEP_MOVE) {
            undo_notify(listener, UNDO_NAME_CHANGED, step->old_dir, step_old_name(step).name);
            undo_notify(listener, UNDO_INODE_CHANGED, step->old_dir, NULL);
        }
        if (old_id) {
            undo_notify(listener, UNDO_INODE_CHANGED, old_id, NULL);
            /* The kernel sends no FORGET for an inode that it has never looked up. */
            fs_forget(p->options.fs, old_id);
        }
    }
    if (step->kind == STEP_LINK || step->kind == STEP_MOVE)
        undo_notify(listener, UNDO_INODE_CHANGED, step->source, NULL);
}

static int conclude(struct plan *p, const struct step *step, bool is_known_to_kernel,
                    vv_error *err) {
    const int outcome = step->outcome;
    p->has_changed |= outcome == 0;
    if (outcome == 0)
        notify(p, step, is_known_to_kernel);
    else
        discard(p, step);
    if (outcome == 0 || outcome == -ETXTBSY || outcome == -EBUSY || walk_is_race(outcome) ||
        (outcome == -EACCES && step->user))
        return p->options.conclude(p->options.context, step, err);
    errno = -outcome;
    return vv_fail_errno(err, "%s", message_path(step->path).text);
}

static int take_some(struct plan *p, vv_error *err) {
    const struct plan_delegate delegate = p->options.delegate;
    struct step *const first = &p->steps[p->next];
    const int delegated =
        delegate.offer ? delegate.offer(delegate.context, first, p->count - p->next, err) : 0;
    if (delegated < 0) return delegated;
    if (delegated == 0) step_take(p->options.fs, first);

    /* A user's may have been taken without the call that tells the kernel; see delegation.h. */
    const bool is_known_to_kernel = delegated > 0 && !(first->user && first->kind == STEP_INSTALL);
    /* Conclude every step even after an error, since they have all been taken. */
    int rc = 0;
    vv_error later;
    for (int i = 0; i < VV_MAX(delegated, 1); i++, p->next++) {
        const int concluded = conclude(p, &first[i], is_known_to_kernel, rc < 0 ? &later : err);
        if (rc == 0) rc = concluded;
    }
    return rc;
}

int plan_flush(struct plan *p, vv_error *err) {
    if (p->count > 0) cancel_set_enabled(false); /* A plan that has begun is carried through. */
    if (p->count > 0 && keep_undo_time(p, err) < 0) return vv_error_code(err);
    while (p->next < p->count)
        if (take_some(p, err) < 0) return vv_error_code(err);
    p->next = p->count = 0;
    arena_free(&p->bytes);
    return 0;
}

/* Returns NULL if there is no memory. */
static const void *keep(struct plan *p, const void *bytes, size_t len) {
    void *const copy = arena_alloc(&p->bytes, len);
    return copy ? memcpy(copy, bytes, len) : NULL;
}

/* Makes the step independent of its planner's buffers. Returns false if there is no memory. */
static bool keep_bytes_of(struct plan *p, struct step *step) {
    vv_slice *const xattrs = &step->attributes.xattrs;
    step->path = keep(p, step->path, strlen(step->path) + 1);
    if (step->kind == STEP_MOVE)
        step->old_path = keep(p, step->old_path, strlen(step->old_path) + 1);
    if (xattrs->len > 0) xattrs->ptr = keep(p, xattrs->ptr, xattrs->len);
    return step->path && (step->kind != STEP_MOVE || step->old_path) &&
           (xattrs->len == 0 || xattrs->ptr);
}

static int add_waiting(struct plan *p, const struct step *step, vv_error *err) {
    p->steps[p->count] = *step;
    if (!keep_bytes_of(p, &p->steps[p->count])) {
        discard(p, step);
        return vv_fail_memory(err);
    }
    return ++p->count == MAX_STEPS || p->bytes.used_bytes >= MAX_PATH_BYTES ? plan_flush(p, err)
                                                                            : 0;
}

/* Those who have a file open would be left with the old inode, and their locks would exclude
 * nobody. Only a user who could replace the file by hand may do that to them. */
static int guard_readers(struct step *step, vv_error *err) {
    const int may_replace = user_may_change_name(step->user, step->dir, &step->expected.attr, err);
    if (may_replace) return VV_MIN(may_replace, 0);
    step->expected.must_be_closed = true;
    obstacles_await_readers(step->user->fs, step->expected.attr.id);
    return 0;
}

static int take_for_user(struct plan *p, struct step step, vv_error *err) {
    step.user = p->options.user;
    struct buf xattrs = {0};
    if (step.overwrites && guard_readers(&step, err) < 0) {
        discard(p, &step);
        return vv_error_code(err);
    }
    int rc = 0;
    if (step.kind == STEP_ATTRIBUTES) {
        step.sets_times &= user_owns(step.user, &step.expected.attr);
        rc = user_fit_attributes(step.user, &step.expected.attr, &step.attributes, &xattrs, err);
    }
    const bool is_idle =
        rc >= 0 && step.kind == STEP_ATTRIBUTES && !(rc & FIT_CHANGES) && !step.sets_times;
    if (rc >= 0 && !is_idle) rc = add_waiting(p, &step, err);
    buf_free(&xattrs);
    return rc < 0 ? rc : plan_flush(p, err);
}

int plan_add(struct plan *p, const struct step *step, vv_error *err) {
    if (p->options.preview) {
        return obstacles_check(p->options.preview, step, err) < 0
                   ? vv_error_code(err)
                   : p->options.conclude(p->options.context, step, err);
    }
    return p->options.user ? take_for_user(p, *step, err) : add_waiting(p, step, err);
}

void plan_close(struct plan *p) {
    if (!p) return;
    for (size_t i = p->next; i < p->count; i++) discard(p, &p->steps[i]);
    vv_error ignored; /* It expires anyway. */
    if (p->has_snapshot && !p->has_changed)
        (void)varve_snapshot_delete(fs_rows(p->options.fs)->db, p->options.undo_name, &ignored);
    if (p->has_snapshot) plan_trim_snapshots(fs_rows(p->options.fs)->db, p->options.user);
    arena_free(&p->bytes);
    free(p);
}
