/* Every change writes the attributes of an inode, so only those are read. */
#include "fs/history/dir_moments.h"

#include <xxhash.h>

#include "base/age_buckets.h"
#include "base/cache.h"
#include "fs/history/history.h"
#include "fs/history/id_set.h"
#include "fs/history/links.h"
#include "fs/history/merged_walk.h"
#include "fs/history/retained.h"
#include "fs/history/sorter.h"

/* Nothing tells when a user joins a group, so a walk that hid something is repeated after this. */
#define HIDING_LASTS_NS (10 * VV_NS_PER_MINUTE)

enum {
    MAX_GATHERED = 1 << 16, /* Then they are thinned to half as many. */
    MAX_CACHED = 4096,
    MIN_COST_TO_CACHE = 256,
    OVER_BUDGET = 1, /* As a visitor's result. */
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

    struct id_set seen;
    struct sorter
        *repeats; /* The bindings of inodes that have been seen. NULL while there are none. */
    struct path_binding merged; /* The overlapping ones that have come out of that so far. */

    VEC(int64_t) moments;
    int64_t last_change;
    uint64_t cost;     /* How many inodes and versions of them a walk reads. */
    int64_t hidden_at; /* When the filter first hid something, or 0. */
};

struct cached_moments {
    struct cache_item item;
    int64_t as_of;
    uint64_t cost;
    int64_t hidden_at;
    size_t count;
    int64_t times[];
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

static void note_hidden(struct search *s) {
    if (!s->hidden_at) s->hidden_at = varve_now(s->rows->db);
}

/* Returns whether the user could see the inode after its change at that time. */
static int is_visible(struct search *s, uint64_t id, int64_t time) {
    const struct moment_filter *const filter = s->dir->filter;
    if (!filter) return 1;
    const bool is_listed = s->moments.len > 0 && time <= s->last_change &&
                           s->moments.at[s->moments.len - 1] == moment_round_up(time);
    if (is_listed) return 1;
    const int64_t shown = first_kept(s, time);
    if (shown > s->as_of) return 0;
    struct moment then = {0};
    int rc = moment_pin_nearest(s->rows, moment_from, shown, &then, s->err);
    if (rc > 0) rc = filter->shows(filter->context, (struct fs_ref){id, then.time}, s->err);
    moment_unpin(&then);
    if (rc == 0) note_hidden(s);
    return rc;
}

/* ---- The inodes ---- */

static int read_attr(void *context, const struct varve_cell *cell, struct period period,
                     vv_error *err) {
    (void)err;
    struct search *const s = context;
    s->cost++;
    if (!period_around(&s->periods, period.from)) return 0;
    const int rc = is_visible(s, rows_id_of(cell->column.row), period.from);
    return rc > 0 ? add_change(s, period.from) : rc;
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

/* A file with many names would be read once for each, so all but the first are put off. */
static int read_binding(void *context, const struct path_binding *binding) {
    struct search *const s = context;
    if (!is_in_span(s, binding->period) || !fs_keeps_history(binding->id)) return 0;
    const int is_new = id_set_add(&s->seen, binding->id, s->err);
    if (is_new != 0)
        return is_new < 0 ? is_new : read_inode(s, binding->id, binding->name.dir, binding->period);
    if (!s->repeats && sorter_open(s->rows, &s->repeats, s->err) < 0) return vv_error_code(s->err);
    struct buf *const record = sorter_new_record(s->repeats);
    buf_put_u64(record, binding->id);
    buf_put_u64(record, (uint64_t)binding->period.from);
    buf_put_u64(record, (uint64_t)binding->period.until);
    buf_put_u64(record, binding->name.dir);
    return sorter_add(s->repeats, s->err);
}

static int read_merged(struct search *s) {
    const struct path_binding *const m = &s->merged;
    return m->id ? read_inode(s, m->id, m->name.dir, m->period) : 0;
}

static int merge_repeat(void *context, vv_slice record, vv_error *err) {
    (void)err;
    struct search *const s = context;
    struct cursor c = cursor_over(record);
    struct path_binding next = {.id = cursor_u64(&c)};
    next.period.from = (int64_t)cursor_u64(&c);
    next.period.until = (int64_t)cursor_u64(&c);
    next.name.dir = cursor_u64(&c);
    if (next.id == s->merged.id && next.period.from <= s->merged.period.until) {
        s->merged.period.until = VV_MAX(s->merged.period.until, next.period.until);
        return 0;
    }
    const int rc = read_merged(s);
    s->merged = next;
    return rc;
}

static int choose_period(void *context, const struct path_binding *dir, struct period *within) {
    struct search *const s = context;
    const struct moment_filter *const filter = s->dir->filter;
    const int is_hidden = filter ? filter->hides_all_below(filter->context, dir->id, s->err) : 0;
    if (is_hidden > 0) note_hidden(s);
    if (is_hidden > 0 || !is_in_span(s, dir->period)) *within = (struct period){0};
    return VV_MIN(is_hidden, 0);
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
    if (rc == 0) rc = merged_walk_run(s->rows, &request, s->err);
    if (rc == 0 && s->repeats) rc = sorter_drain(s->repeats, merge_repeat, s, s->err);
    if (rc == 0) rc = read_merged(s);
    sorter_close(s->repeats);
    s->repeats = NULL;
    s->merged.id = 0;
    return rc;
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
    int rc = add_span(s, s->dir->id, (struct period){ALL_TIME.from, ALL_TIME.from});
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

/* ---- Catching up with the changes since a walk ---- */

struct catch_up {
    struct search *search;
    int64_t since;
    uint64_t budget;
    struct fs_ref file;
    int64_t known_second; /* The end of one that is known to have a change. */
};

static int is_below(void *context, struct fs_name name, vv_error *err) {
    const struct catch_up *const c = context;
    const struct fs_ref top = {c->search->dir->id, c->file.as_of};
    return links_lead_to(c->search->rows, top, name.dir, err);
}

static int read_new_attr(void *context, const struct varve_cell *cell, struct period period,
                         vv_error *err) {
    struct catch_up *const c = context;
    struct search *const s = c->search;
    if (cell->committed <= c->since) return 0;
    if (c->budget-- == 0) return OVER_BUDGET;
    if (moment_round_up(period.from) == c->known_second && period.from <= s->last_change) return 0;
    c->file.as_of = period.from;
    struct link_name link = {.dir = s->dir->id};
    const int found =
        c->file.id == link.dir ? 1 : links_find(s->rows, c->file, is_below, c, &link, err);
    if (found <= 0) return found == -ERANGE ? OVER_BUDGET : found; /* It has just been thinned. */
    if (retained_lost_below(&s->retained, link.dir, &s->lost, err) < 0) return vv_error_code(err);
    s->cost++;
    const int is_shown = is_visible(s, c->file.id, period.from);
    if (is_shown <= 0) return is_shown;
    if (s->lost->len == 0) c->known_second = moment_round_up(period.from);
    return add_change(s, period.from);
}

static int read_changed(void *context, const struct varve_column *changed, vv_error *err) {
    struct catch_up *const c = context;
    c->file = (struct fs_ref){rows_id_of(changed->row), c->search->as_of};
    const struct period within = {c->since + 1, VARVE_FOREVER};
    return history_scan_meta(c->search->rows, c->file, ROWS_ATTR, within, read_new_attr, c, err);
}

/* Returns OVER_BUDGET if it takes a walk. */
static int catch_up(struct search *s, const struct cached_moments *cached) {
    const struct span *const newest = s->spans.at;
    if (s->spans.len == 0 || newest->top != s->dir->id || newest->period.from > cached->as_of)
        return OVER_BUDGET;
    if (cached->hidden_at && varve_now(s->rows->db) - cached->hidden_at > HIDING_LASTS_NS)
        return OVER_BUDGET;
    s->hidden_at = cached->hidden_at;
    struct moment since = {0};
    int rc = moment_pin_nearest(s->rows, moment_before, cached->as_of + 1, &since, s->err);
    if (rc <= 0) return rc < 0 ? rc : OVER_BUDGET;
    rc = retained_lost_below(&s->retained, s->dir->id, &s->lost, s->err);
    for (size_t i = 0; rc == 0 && i < cached->count; i++) rc = add_change(s, cached->times[i]);
    struct catch_up c = {.search = s, .since = cached->as_of, .budget = cached->cost};
    if (rc == 0 && since.time < s->as_of)
        rc = history_list_changes(s->rows, FAMILY_BIT(FAMILY_META), since.time, s->as_of,
                                  read_changed, &c, s->err);
    moment_unpin(&since);
    s->cost = rc == 0 ? s->cost + cached->cost : 0;
    return rc;
}

static struct cache_key key_of(const struct dir_past *d) {
    const uint64_t seed = d->filter ? (uint64_t)d->filter->user + 1 : 0;
    return (struct cache_key){d->cache_object,
                              XXH3_64bits_withSeed(d->path.ptr, d->path.len, seed) | 1};
}

static void destroy_cached(struct cache_item *item) {
    free(VV_CONTAINER(item, struct cached_moments, item));
}

/* Without memory, the next listing takes longer. */
static void keep_in_cache(const struct search *s) {
    const size_t bytes = sizeof(struct cached_moments) + s->moments.len * sizeof(int64_t);
    struct cached_moments *const cached = malloc(bytes);
    if (!cached) return;
    *cached = (struct cached_moments){
        .item = {.bytes = bytes, .destroy = destroy_cached, .is_high_priority = true},
        .as_of = s->as_of,
        .cost = s->cost,
        .hidden_at = s->hidden_at,
        .count = s->moments.len};
    for (size_t i = 0; i < cached->count; i++) cached->times[i] = s->moments.at[i];
    cache_forget(s->dir->cache, key_of(s->dir));
    cache_release(s->dir->cache, cache_add(s->dir->cache, key_of(s->dir), &cached->item));
}

/* ---- Listing ---- */

static int gather(struct search *s) {
    struct cache *const cache = s->dir->cache;
    int rc = history_path_list(s->rows, dir_past_path(s->dir), s->as_of, note_binding, s, s->err);
    if (rc < 0) return rc;
    struct cache_item *const item = cache ? cache_find(cache, key_of(s->dir)) : NULL;
    rc = item ? catch_up(s, VV_CONTAINER(item, struct cached_moments, item)) : OVER_BUDGET;
    if (item) cache_release(cache, item);
    if (rc == OVER_BUDGET) {
        s->hidden_at = 0;
        rc = walk_spans(s);
    }
    if (rc < 0) return rc;
    for (size_t i = 0; i < s->moments.len; i++)
        if (s->moments.at[i] > s->as_of) s->moments.at[i] = s->last_change;
    thin(s, MAX_CACHED);
    if (cache && s->cost >= MIN_COST_TO_CACHE) keep_in_cache(s);
    return 0;
}

int dir_moments_list(const struct dir_past *d, uint32_t most, varve_moment_visitor *visit,
                     void *context, vv_error *err) {
    if (d->id == FS_ROOT_ID) return varve_moment_list(d->rows->db, most, visit, context, err);
    struct moment now = {0};
    if (moment_pin(d->rows, VARVE_PRESENT, &now, err) < 0) return vv_error_code(err);
    struct search s = {.dir = d, .rows = d->rows, .as_of = now.time, .err = err};
    int rc = retained_open(d->rows, now.time, &s.retained, err);
    retained_count_ignored(&s.retained, IGNORED_AS_LOST);
    if (rc == 0) rc = gather(&s);
    thin(&s, most);
    for (size_t i = 0; rc == 0 && i < s.moments.len; i++) rc = visit(context, s.moments.at[i]);
    retained_close(&s.retained);
    id_set_free(&s.seen);
    VEC_FREE(&s.spans);
    VEC_FREE(&s.periods);
    VEC_FREE(&s.moments);
    moment_unpin(&now);
    return rc;
}
