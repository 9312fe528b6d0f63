/* A path may have led to any number of directories, so their names are merged a page at a time. */
#include "fs/history/held_names.h"

#include <stdlib.h>

#include "base/vec.h"
#include "fs/history/history.h"
#include "fs/history/retained.h"

enum {
    PAGE_NAMES = 256
};

struct page_name {
    struct held_name info;
    int64_t until; /* The end of its last binding. */
    char text[FS_MAX_NAME + 1];
};

struct binding {
    uint64_t dir;
    struct period period;
};

/* A directory that the path has led to, however often. */
struct source {
    uint64_t dir;
    size_t first_period;
    size_t period_count;
    uint64_t next_cookie; /* None of its names that are still to come has a lower one. */
};

struct listing {
    const struct rows *rows;
    int64_t as_of;
    vv_error *err;
    struct retained retained;
    VEC(struct binding) bindings;
    VEC(struct source) sources;
    VEC(struct period) periods; /* Each source's are together, and in order. */
    struct source *source;      /* The one that is being read. */

    /* A page: the first names after a cookie, in order. */
    uint64_t after;
    size_t len;
    struct page_name names[PAGE_NAMES];
};

/* ---- The directories ---- */

static int add_binding(void *context, const struct path_binding *binding) {
    struct listing *const l = context;
    if (!S_ISDIR(binding->type) || !fs_keeps_history(binding->id)) return 0;
    const struct binding added = {binding->id, binding->period};
    return VEC_PUSH(&l->bindings, added) ? 0 : vv_fail_memory(l->err);
}

static int compare_bindings(const void *left, const void *right) {
    const struct binding *const a = left;
    const struct binding *const b = right;
    return a->dir != b->dir ? VV_ORDER(a->dir, b->dir) : VV_ORDER(a->period.from, b->period.from);
}

static int find_sources(struct listing *l, const char *path) {
    if (history_path_list(l->rows, path, l->as_of, add_binding, l, l->err) < 0)
        return vv_error_code(l->err);
    VEC_SORT(&l->bindings, compare_bindings);
    for (size_t i = 0; i < l->bindings.len; i++) {
        const struct binding *const binding = &l->bindings.at[i];
        const bool is_new = i == 0 || binding->dir != binding[-1].dir;
        if (!VEC_PUSH(&l->periods, binding->period) ||
            (is_new && !VEC_PUSH(&l->sources, ((struct source){binding->dir, i, 0, 0}))))
            return vv_fail_memory(l->err);
        l->sources.at[l->sources.len - 1].period_count++;
    }
    return 0;
}

/* ---- Pages ---- */

static size_t seek(const struct listing *l, uint64_t cookie) {
    size_t at = l->len; /* From the end, where the first directory's all go. */
    while (at > 0 && l->names[at - 1].info.cookie >= cookie) at--;
    return at;
}

/* Returns whether the directory has kept some time at which it held the entry. A subdirectory may
 * have a longer policy, so only an ignore rule hides that. */
static int is_kept(struct listing *l, const struct fs_entry *entry, struct period period,
                   vv_error *err) {
    const period_list *lost = NULL;
    if (retained_lost_below(&l->retained, l->source->dir, &lost, err) < 0)
        return vv_error_code(err);
    const int64_t first = moment_outside_from(lost, period.from);
    if (lost->len == 0 || (first < period.until && first <= l->as_of)) return 1;
    if (!S_ISDIR(entry->type)) return 0;
    const int state =
        retained_state_of(&l->retained, (struct fs_ref){l->source->dir, period.from}, err);
    return state < 0 ? state : state != RETAINED_IGNORED;
}

static int add_entry(void *context, const struct varve_cell *cell, struct period period,
                     vv_error *err) {
    struct listing *const l = context;
    struct page_name found = {0};
    struct fs_entry entry;
    if (rows_decode_entry(cell, found.text, &entry, err) < 0) return vv_error_code(err);
    l->source->next_cookie = VV_MIN(l->source->next_cookie, entry.cookie);
    const size_t at = seek(l, entry.cookie);
    if (at == PAGE_NAMES) return 1;
    const struct period *const periods = &l->periods.at[l->source->first_period];
    const struct period_range range = periods_overlapping(periods, l->source->period_count, period);
    if (range.first == range.end) return 0;
    period = periods_clip(periods, range, period);
    const int is_shown = is_kept(l, &entry, period, err);
    if (is_shown <= 0) return is_shown;

    struct page_name *const slot = &l->names[at];
    if (at == l->len || slot->info.cookie != entry.cookie) {
        if (l->len < PAGE_NAMES) l->len++;
        memmove(slot + 1, slot, (l->len - at - 1) * sizeof *slot);
        found.info.cookie = entry.cookie;
        *slot = found;
    }
    slot->info.kinds |= path_kind_of(entry.type);
    if (period.until <= slot->until) return 0;
    slot->until = period.until;
    slot->info.is_live = period.until == VARVE_FOREVER;
    slot->info.last =
        (struct fs_ref){entry.id, VV_MAX(period_last(l->rows, period, l->as_of), period.from)};
    return 0;
}

static int add_source(struct listing *l, struct source *source) {
    const uint64_t last_wanted =
        l->len == PAGE_NAMES ? l->names[l->len - 1].info.cookie : INT64_MAX;
    if (source->next_cookie > last_wanted) return 0;
    source->next_cookie = UINT64_MAX;
    l->source = source;
    const struct period *const periods = &l->periods.at[source->first_period];
    struct rows_key from;
    struct rows_key to;
    const struct history_query query = {
        .cells = rows_entries_query(&from, &to, (struct fs_ref){source->dir, l->as_of}, l->after),
        .within = {periods[0].from, periods[source->period_count - 1].until}};
    const int rc = history_scan(l->rows, &query, add_entry, l, l->err);
    return VV_MIN(rc, 0);
}

static int list_pages(struct listing *l, held_name_visitor *visit, void *context) {
    int rc = 0;
    do {
        l->len = 0;
        for (size_t i = 0; rc == 0 && i < l->sources.len; i++)
            rc = add_source(l, &l->sources.at[i]);
        for (size_t i = 0; rc == 0 && i < l->len; i++) {
            struct page_name *const name = &l->names[i];
            name->info.name = name->text;
            l->after = name->info.cookie;
            rc = visit(context, &name->info);
        }
    } while (rc == 0 && l->len == PAGE_NAMES);
    return rc;
}

int history_list_names(const struct rows *rows, const char *path, uint64_t cookie,
                       held_name_visitor *visit, void *context, vv_error *err) {
    struct listing *const l = calloc(1, sizeof *l);
    if (!l) return vv_fail_memory(err);
    struct moment now = {0};
    int rc = moment_pin(rows, VARVE_PRESENT, &now, err);
    l->rows = rows;
    l->as_of = now.time;
    l->after = cookie;
    l->err = err;
    if (rc == 0) rc = retained_open(rows, now.time, &l->retained, err);
    retained_count_ignored(&l->retained, IGNORED_AS_LOST);
    if (rc == 0) rc = find_sources(l, path);
    VEC_FREE(&l->bindings);
    if (rc == 0) rc = list_pages(l, visit, context);
    retained_close(&l->retained);
    moment_unpin(&now);
    VEC_FREE(&l->sources);
    VEC_FREE(&l->periods);
    free(l);
    return rc;
}
