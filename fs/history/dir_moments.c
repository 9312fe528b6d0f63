/* Every change writes the attributes of an inode, so only those are read. */
#include "fs/history/dir_moments.h"

#include "base/age_buckets.h"
#include "fs/history/history.h"
#include "fs/history/merged_walk.h"
#include "fs/history/retained.h"

enum {
    MAX_GATHERED = 1 << 16 /* Then they are thinned to half as many. */
};

/* A period in which one inode stands for the directory. */
struct span {
    uint64_t top;
    struct period period;
};

struct search {
    const struct dir_past *dir;
    const struct rows *rows;
    int64_t as_of;
    struct retained retained;
    vv_error *err;

    VEC(struct span) spans;
    period_list periods;     /* Those of the top that is being walked. */
    const period_list *lost; /* By the directory of the inode that is being read. */

    VEC(int64_t) moments;
    int64_t last_change;
};

/* ---- The moments ---- */

static int compare_times(const void *a, const void *b) {
    return VV_ORDER(*(const int64_t *)a, *(const int64_t *)b);
}

static void thin(struct search *s, size_t most) {
    VEC_SORT(&s->moments, compare_times);
    s->moments.len = age_thin(s->moments.at, s->moments.len, most);
}

static int add_moment(struct search *s, int64_t time) {
    if (s->moments.len > 0 && s->moments.at[s->moments.len - 1] == time) return 0;
    if (s->moments.len == MAX_GATHERED) thin(s, MAX_GATHERED / 2);
    return VEC_PUSH(&s->moments, time) ? 0 : vv_fail_memory(s->err);
}

/* The first time from `time` on that both the table and the directory have kept. */
static int64_t first_kept(const struct search *s, int64_t time) {
    for (int64_t tried = 0; time != tried && time <= s->as_of;) {
        tried = time;
        time = moment_outside_from(s->lost, moment_from(s->rows, time));
    }
    return time;
}

static int add_change(struct search *s, int64_t time) {
    const int64_t shown = first_kept(s, time);
    if (shown > s->as_of) return 0;
    s->last_change = VV_MAX(s->last_change, shown);
    return add_moment(s, first_kept(s, moment_round_up(shown)));
}

/* ---- The inodes ---- */

static int read_attr(void *context, const struct varve_cell *cell, struct period period,
                     vv_error *err) {
    (void)cell;
    (void)err;
    struct search *const s = context;
    return period_around(&s->periods, period.from) ? add_change(s, period.from) : 0;
}

static int read_inode(struct search *s, uint64_t id, uint64_t dir, struct period within) {
    if (!fs_keeps_history(id)) return 0;
    if (retained_lost_below(&s->retained, dir, &s->lost, s->err) < 0) return vv_error_code(s->err);
    return history_scan_meta(s->rows, (struct fs_ref){id, s->as_of}, ROWS_ATTR, within, read_attr,
                             s, s->err);
}

static bool is_in_span(const struct search *s, struct period period) {
    const struct period_range range = periods_overlapping(s->periods.at, s->periods.len, period);
    return range.first < range.end;
}

static int read_binding(void *context, const struct path_binding *binding) {
    struct search *const s = context;
    if (!is_in_span(s, binding->period)) return 0;
    return read_inode(s, binding->id, binding->name.dir, binding->period);
}

static int choose_period(void *context, const struct path_binding *dir, struct period *within) {
    if (!is_in_span(context, dir->period)) *within = (struct period){0};
    return 0;
}

static int walk_top(struct search *s, uint64_t top) {
    if (!fs_keeps_history(top)) return 0;
    int rc = read_inode(s, top, top, ALL_TIME);
    /* It may have come to the path unchanged, with a directory above it. */
    for (size_t i = 0; rc == 0 && i < s->periods.len; i++)
        if (s->periods.at[i].from > ALL_TIME.from) rc = add_change(s, s->periods.at[i].from);
    const struct merged_walk_request request = {.dir = top,
                                                .as_of = s->as_of,
                                                .choose = choose_period,
                                                .visit = read_binding,
                                                .context = s};
    return rc < 0 ? rc : merged_walk_run(s->rows, &request, s->err);
}

/* ---- The spans ---- */

/* They come newest first. The directory itself fills the gaps. */
static int add_span(struct search *s, uint64_t top, struct period period) {
    const int64_t next = s->spans.len ? s->spans.at[s->spans.len - 1].period.from : VARVE_FOREVER;
    const struct span both[] = {{s->dir->id, {period.until, next}}, {top, period}};
    for (size_t i = 0; i < VV_COUNT(both); i++)
        if (both[i].period.from < both[i].period.until && !VEC_PUSH(&s->spans, both[i]))
            return vv_fail_memory(s->err);
    return 0;
}

static int note_binding(void *context, const struct path_binding *binding) {
    struct search *const s = context;
    if (!S_ISDIR(binding->type)) return 0;
    const int is_above = dir_past_is_above(s->dir, binding->id, s->err);
    return is_above != 0 ? VV_MIN(is_above, 0) : add_span(s, binding->id, binding->period);
}

static int compare_tops(const void *a, const void *b) {
    return VV_ORDER(((const struct span *)a)->top, ((const struct span *)b)->top);
}

/* Each top is walked once, however often it has come and gone. */
static int walk_spans(struct search *s) {
    int rc = history_path_list(s->rows, dir_past_path(s->dir), s->as_of, note_binding, s, s->err);
    if (rc == 0) rc = add_span(s, s->dir->id, (struct period){ALL_TIME.from, ALL_TIME.from});
    VEC_SORT(&s->spans, compare_tops);
    for (size_t i = 0; rc == 0 && i < s->spans.len; i++) {
        const struct span span = s->spans.at[i];
        if (!VEC_PUSH(&s->periods, span.period)) return vv_fail_memory(s->err);
        if (i + 1 < s->spans.len && s->spans.at[i + 1].top == span.top) continue;
        s->periods.len = periods_merge(s->periods.at, s->periods.len);
        rc = walk_top(s, span.top);
        s->periods.len = 0;
    }
    return rc;
}

/* ---- Listing ---- */

static int visit_moments(struct search *s, uint32_t most, varve_moment_visitor *visit,
                         void *context) {
    for (size_t i = 0; i < s->moments.len; i++)
        if (s->moments.at[i] > s->as_of) s->moments.at[i] = s->last_change;
    thin(s, most);
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < s->moments.len; i++) rc = visit(context, s->moments.at[i]);
    return rc;
}

int dir_moments_list(const struct dir_past *d, uint32_t most, varve_moment_visitor *visit,
                     void *context, vv_error *err) {
    if (d->id == FS_ROOT_ID) return varve_moment_list(d->rows->db, most, visit, context, err);
    struct moment now = {0};
    if (moment_pin(d->rows, VARVE_PRESENT, &now, err) < 0) return vv_error_code(err);
    struct search s = {.dir = d, .rows = d->rows, .as_of = now.time, .err = err};
    int rc = retained_open(d->rows, now.time, &s.retained, err);
    retained_count_ignored(&s.retained, IGNORED_AS_LOST);
    if (rc == 0) rc = walk_spans(&s);
    if (rc == 0) rc = visit_moments(&s, most, visit, context);
    retained_close(&s.retained);
    VEC_FREE(&s.spans);
    VEC_FREE(&s.periods);
    VEC_FREE(&s.moments);
    moment_unpin(&now);
    return rc;
}
