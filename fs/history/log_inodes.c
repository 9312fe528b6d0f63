/* The inodes can be found by walking the tree, or in an index of changes. Nothing says beforehand
 * which is the smaller, so each is tried in turn with a growing limit. */
#include "fs/history/log_inodes.h"

enum {
    FIRST_LIMIT = 16,
    LIMIT_GROWTH = 8,
    OVER_LIMIT = 1, /* As a visitor's result. */
};

struct visit {
    uint64_t dir;
    struct period period;
};

struct attempt {
    const struct rows *rows;
    const char *path;
    const struct who_window *window;
    vv_error *err;

    uint64_t steps_left;
    struct id_set inodes;
    struct id_set revisited;  /* Directories that have been found more than once. */
    VEC(struct visit) visits; /* Those whose entries are still to be read. */
};

/* A directory is read for the period in which it was found. If it is found again it is read for all
 * time, and then never again, however often it was renamed. */
static int note_inode(struct attempt *a, uint64_t id, uint32_t type, struct period period) {
    if (a->steps_left-- == 0) return OVER_LIMIT;
    if (!fs_keeps_history(id)) return 0;
    int rc = id_set_add(&a->inodes, id, a->err);
    if (!S_ISDIR(type)) return VV_MIN(rc, 0);
    if (rc == 0) {
        rc = id_set_add(&a->revisited, id, a->err);
        period = ALL_TIME;
    }
    if (rc <= 0) return rc;
    period.from = VV_MAX(period.from, a->window->start.time);
    return VEC_PUSH(&a->visits, ((struct visit){id, period})) ? 0 : vv_fail_memory(a->err);
}

static int note_top(void *attempt, const struct path_binding *binding) {
    struct attempt *const a = attempt;
    if (binding->period.until <= a->window->start.time) return 0;
    return note_inode(a, binding->id, binding->type, binding->period);
}

static int note_entry(void *attempt, const struct varve_cell *cell, struct period period,
                      vv_error *err) {
    char name[FS_MAX_NAME + 1];
    struct fs_entry entry;
    if (rows_decode_entry(cell, name, &entry, err) < 0) return vv_error_code(err);
    return note_inode(attempt, entry.id, entry.type, period);
}

static int walk_tree(struct attempt *a) {
    const int64_t as_of = a->window->last.time;
    int rc = history_path_list(a->rows, a->path, as_of, note_top, a, a->err);
    while (rc == 0 && a->visits.len > 0) {
        const struct visit visit = a->visits.at[--a->visits.len];
        struct rows_key from;
        struct rows_key to;
        const struct history_query query = {
            .cells =
                rows_entries_query(&from, &to, (struct fs_ref){visit.dir, as_of}, FS_COOKIE_START),
            .within = visit.period};
        rc = history_scan(a->rows, &query, note_entry, a, a->err);
    }
    return rc;
}

static int note_changed(void *attempt, uint64_t id, vv_error *err) {
    (void)err;
    return note_inode(attempt, id, 0, ALL_TIME);
}

static int read_index(struct attempt *a) {
    return who_list_inodes(a->window->matcher, a->window->last.time, note_changed, a, a->err);
}

static int try_within(const struct attempt *blank, int (*method)(struct attempt *), uint64_t limit,
                      struct id_set *out) {
    struct attempt a = *blank;
    a.steps_left = limit;
    const int rc = method(&a);
    if (rc == 0)
        *out = a.inodes;
    else
        id_set_free(&a.inodes);
    id_set_free(&a.revisited);
    VEC_FREE(&a.visits);
    return rc;
}

int log_find_inodes(const struct rows *rows, const char *path, const struct who_window *window,
                    struct id_set *out, vv_error *err) {
    const struct attempt blank = {.rows = rows, .path = path, .window = window, .err = err};
    /* Without a start, the index would hold the whole store. */
    if (who_since(window->matcher) == 0) return try_within(&blank, walk_tree, UINT64_MAX, out);
    int rc = OVER_LIMIT;
    for (uint64_t limit = FIRST_LIMIT; rc == OVER_LIMIT; limit *= LIMIT_GROWTH) {
        rc = try_within(&blank, walk_tree, limit, out);
        if (rc == OVER_LIMIT) rc = try_within(&blank, read_index, limit, out);
    }
    return rc;
}
