#include "tools/extract/kept_walk.h"

#include <stdio.h>

#include "fs/history/retained_paths.h"
#include "fs/views/time_text.h"
#include "tools/common/output.h"

struct shown_path kept_walk_path(const struct kept_walk *w) {
    struct shown_path shown;
    const char *const below = walk_path(&w->path);
    const size_t len = w->path.path.len;
    const size_t room = sizeof shown.text - sizeof "...";
    const int whole =
        snprintf(shown.text, sizeof shown.text, "%s%s%s", w->shown_top, len ? "/" : "", below);
    if (whole >= SHOWN_PATH_BYTES && len > 0)
        snprintf(shown.text, sizeof shown.text, "...%s", below + (len > room ? len - room : 0));
    return shown;
}

int kept_walk_take_nearest(struct kept_walk *w, int64_t nearest, vv_error *err) {
    char time[TIME_TEXT_SIZE] = "";
    if (nearest) time_format(nearest, time);
    const char *const outcome = nearest ? "restored as of " : "left out, with no earlier time";
    if (!w->takes_nearest) {
        return vv_fail(err, -ERANGE,
                       "%s: the directory no longer keeps that time; with --nearest it is %s%s",
                       kept_walk_path(w).text, outcome, time);
    }
    progress_pause(&w->progress);
    output_notice("%s: the directory no longer keeps that time, and is %s%s",
                  kept_walk_path(w).text, outcome, time);
    progress_resume(&w->progress);
    return 0;
}

struct walking {
    struct kept_walk *w;
    const struct tree_visitor *visitor;
    void *context;
};

static int walk_below(struct walking *k, uint64_t dir, void *state, vv_error *err);

static int visit_as_empty(const struct walking *k, const struct tree_position *at, vv_error *err) {
    const int rc = k->visitor->enter(k->context, at, err);
    k->w->histories_off++;
    return rc > 0 ? k->visitor->leave(k->context, at, err) : rc;
}

static int visit_at_nearest(struct walking *k, const struct tree_position *at, vv_error *err) {
    struct kept_walk *const w = k->w;
    const int64_t asked = w->as_of;
    struct fs_ref dir = {at->entry->id, asked};
    uint64_t parent = 0;
    char name[FS_MAX_NAME + 1];
    int rc = retained_last_kept(w->retained, dir, &dir.as_of, err);
    if (rc == 0 && dir.as_of) rc = rows_get_link(w->rows, dir, &parent, name, err);
    if (rc < 0 || kept_walk_take_nearest(w, rc ? dir.as_of : 0, err) < 0) return vv_error_code(err);
    struct moment then = {0};
    if (rc == 0 || (rc = moment_pin(w->rows, dir.as_of, &then, err)) < 0) return rc;
    w->as_of = dir.as_of;
    const int state = retained_state_of(w->retained, dir, err);
    if (state == RETAINED_IGNORED) {
        rc = visit_as_empty(k, at, err);
    } else if ((rc = state < 0 ? state : k->visitor->enter(k->context, at, err)) > 0) {
        rc = walk_below(k, dir.id, at->state, err);
        if (rc == 0) rc = k->visitor->leave(k->context, at, err);
    }
    w->as_of = asked;
    moment_unpin(&then);
    return rc;
}

static int visit(struct walking *k, const struct tree_position *at, vv_error *err) {
    const struct kept_walk *const w = k->w;
    if (w->excludes && excludes_match(w->excludes, walk_path(&w->path))) return 0;
    const struct fs_ref dir = {at->entry->id, w->as_of};
    const int state = w->retained && S_ISDIR(at->entry->type)
                          ? retained_state_of(w->retained, dir, err)
                          : RETAINED_KEPT;
    if (state == RETAINED_IGNORED) return visit_as_empty(k, at, err);
    if (state == RETAINED_EXPIRED) return visit_at_nearest(k, at, err);
    return state < 0 ? state : k->visitor->enter(k->context, at, err);
}

static int enter(void *context, const struct tree_position *at, vv_error *err) {
    struct walking *const k = context;
    if (walk_down(&k->w->path, at->entry->name, err) < 0) return vv_error_code(err);
    const int rc = visit(k, at, err);
    if (rc == 0) walk_up(&k->w->path);
    return rc;
}

static int leave(void *context, const struct tree_position *at, vv_error *err) {
    const struct walking *const k = context;
    const int rc = k->visitor->leave(k->context, at, err);
    walk_up(&k->w->path);
    return rc;
}

static int walk_below(struct walking *k, uint64_t dir, void *state, vv_error *err) {
    const struct tree_visitor visitor = {enter, leave, k->visitor->state_size};
    return tree_walk(k->w->rows, (struct fs_ref){dir, k->w->as_of}, state, &visitor, k, err);
}

int kept_walk_run(struct kept_walk *w, uint64_t top, void *top_state,
                  const struct tree_visitor *visitor, void *context, vv_error *err) {
    const int rc = walk_below(&(struct walking){w, visitor, context}, top, top_state, err);
    buf_free(&w->path.path);
    w->path = (struct walk){0};
    return rc;
}
