/* It goes in rounds. Each sorts by directory the bindings that the round before has put off. A
 * directory is then walked once, from the start of its first binding to the end of its last, and
 * what that finds in the gaps between them is dropped. */
#include "fs/history/merged_walk.h"

#include "base/vec.h"
#include "fs/core/tree_walk.h"
#include "fs/history/history.h"
#include "fs/history/id_set.h"
#include "fs/history/sorter.h"

struct merged_walk {
    const struct rows *rows;
    const struct merged_walk_request *request;
    vv_error *err;
    struct id_set entered;   /* The directories that the walk at hand has gone into. */
    struct sorter *deferred; /* For the next round. NULL while there are none. */
    struct buf path;

    /* The directory whose bindings are being taken together. It is 0 in the first round. */
    uint64_t top;
    VEC(struct period) periods; /* In order, and they do not overlap. */
    VEC(size_t) path_offsets;   /* For each of those, into `top_paths`. */
    struct buf top_paths;
};

/* ---- What is found below the top ---- */

static struct period_range periods_of_top_in(const struct merged_walk *w, struct period period) {
    return periods_overlapping(w->periods.at, w->periods.len, period);
}

static const char *path_of_top(const struct merged_walk *w, size_t index) {
    return (const char *)w->top_paths.ptr + w->path_offsets.at[index];
}

/* Gives a binding below the top its part of some of the top's, and its whole path in the last. */
static int put_below_top(struct merged_walk *w, struct period_range range,
                         struct path_binding *binding) {
    binding->period = periods_clip(w->periods.at, range, binding->period);
    buf_set(&w->path, slice_of_string(path_of_top(w, range.end - 1)));
    buf_put_u8(&w->path, '/');
    sorter_put_string(&w->path, binding->path);
    binding->path = (const char *)w->path.ptr;
    return buf_check(&w->path, w->err);
}

/* Returns whether the binding was ever below the request's path. */
static int put_below_top_at_any_time(struct merged_walk *w, struct path_binding *binding) {
    if (!w->top) return 1;
    const struct period_range range = periods_of_top_in(w, binding->period);
    if (range.first == range.end) return 0;
    if (binding->id == w->top) return tree_walk_fail_loop(w->err);
    return put_below_top(w, range, binding) < 0 ? vv_error_code(w->err) : 1;
}

static int visit_binding(void *context, const struct path_binding *found) {
    struct merged_walk *const w = context;
    struct path_binding binding = *found;
    const int is_below = put_below_top_at_any_time(w, &binding);
    return is_below > 0 ? w->request->visit(w->request->context, &binding) : is_below;
}

/* ---- Putting directories off ---- */

static int defer(struct merged_walk *w, const struct path_binding *dir) {
    if (!w->deferred && sorter_open(w->rows, &w->deferred, w->err) < 0)
        return vv_error_code(w->err);
    struct buf *const record = sorter_new_record(w->deferred);
    buf_put_u64(record, dir->id);
    sorter_put_string(record, w->request->visits_every_path ? dir->path : "");
    buf_put_u64(record, (uint64_t)dir->period.until);
    buf_put_u64(record, (uint64_t)dir->period.from);
    sorter_put_string(record, w->request->visits_every_path ? "" : dir->path);
    return sorter_add(w->deferred, w->err);
}

static int defer_for_each_period(struct merged_walk *w, const struct path_binding *found) {
    const struct period_range range = periods_of_top_in(w, found->period);
    for (size_t i = range.first; i < range.end; i++) {
        struct path_binding dir = *found;
        if (put_below_top(w, (struct period_range){i, i + 1}, &dir) < 0 || defer(w, &dir) < 0)
            return vv_error_code(w->err);
    }
    return 0;
}

static int choose_or_defer(void *context, const struct path_binding *found, struct period *within) {
    struct merged_walk *const w = context;
    const struct merged_walk_request *const request = w->request;
    struct path_binding dir = *found;
    *within = (struct period){0};
    int rc = put_below_top_at_any_time(w, &dir);
    if (rc <= 0) return rc;
    const struct period offered = dir.period;
    struct period chosen = offered;
    rc = request->choose ? request->choose(request->context, &dir, &chosen) : 0;
    if (rc != 0 || chosen.from >= chosen.until) return rc;
    dir.period = chosen;
    /* The top's gaps do not apply to a period that the caller has chosen. */
    if (w->top && (chosen.from != offered.from || chosen.until != offered.until))
        return defer(w, &dir);

    const int is_first = dir.path ? id_set_add(&w->entered, dir.id, w->err) : 1;
    if (is_first == 0) return w->top ? defer_for_each_period(w, found) : defer(w, &dir);
    *within = chosen;
    return VV_MIN(is_first, 0);
}

/* ---- Taking them together ---- */

static int walk_top(struct merged_walk *w, vv_error *err) {
    if (w->periods.len == 0) return 0;
    id_set_free(&w->entered);
    const struct period all = {w->periods.at[0].from, w->periods.at[w->periods.len - 1].until};
    const int rc = history_walk_directory(w->rows, (struct fs_ref){w->top, w->request->as_of}, all,
                                          choose_or_defer, visit_binding, w, err);
    w->periods.len = w->path_offsets.len = w->top_paths.len = 0;
    return rc;
}

/* They come in the order of their ends. Only one that the caller has chosen can overlap others. */
static int add_period(struct merged_walk *w, struct period period, const char *path,
                      vv_error *err) {
    while (w->periods.len > 0 && w->periods.at[w->periods.len - 1].until > period.from) {
        w->path_offsets.len = --w->periods.len;
        period.from = VV_MIN(period.from, w->periods.at[w->periods.len].from);
    }
    if (!VEC_PUSH(&w->periods, period) || !VEC_PUSH(&w->path_offsets, w->top_paths.len))
        return vv_fail_memory(err);
    sorter_put_string(&w->top_paths, path);
    return buf_check(&w->top_paths, err);
}

static int take_deferred(void *context, vv_slice record, vv_error *err) {
    struct merged_walk *const w = context;
    struct cursor c = cursor_over(record);
    const uint64_t dir = cursor_u64(&c);
    const char *const own_path = sorter_take_string(&c); /* Empty unless paths are kept apart. */
    const bool is_same_top = w->periods.len > 0 && dir == w->top &&
                             (!*own_path || strcmp(own_path, path_of_top(w, 0)) == 0);
    const int rc = is_same_top ? 0 : walk_top(w, err);
    if (rc != 0) return rc;
    w->top = dir;
    struct period period = {.until = (int64_t)cursor_u64(&c)};
    period.from = (int64_t)cursor_u64(&c);
    return add_period(w, period, *own_path ? own_path : sorter_take_string(&c), err);
}

int merged_walk_run(const struct rows *rows, const struct merged_walk_request *request,
                    vv_error *err) {
    struct merged_walk w = {.rows = rows, .request = request, .err = err};
    int rc = request->dir
                 ? history_walk_directory(rows, (struct fs_ref){request->dir, request->as_of},
                                          ALL_TIME, choose_or_defer, visit_binding, &w, err)
                 : history_path_walk(rows, request->path, request->as_of, choose_or_defer,
                                     visit_binding, &w, err);
    while (rc == 0 && w.deferred) {
        struct sorter *const round = w.deferred;
        w.deferred = NULL;
        rc = sorter_drain(round, take_deferred, &w, err);
        if (rc == 0) rc = walk_top(&w, err);
        sorter_close(round);
    }
    sorter_close(w.deferred);
    id_set_free(&w.entered);
    buf_free(&w.path);
    VEC_FREE(&w.periods);
    VEC_FREE(&w.path_offsets);
    buf_free(&w.top_paths);
    return rc;
}
