#include "fs/undo/expired_inodes.h"

#include "fs/history/history.h"
#include "fs/history/links.h"
#include "fs/history/sorter.h"
#include "fs/history/trees.h"
#include "table/discard.h"

/* ---- Finding them ---- */

struct search {
    const struct rows *rows;
    struct retained *retained;
    struct id_set examined;
    struct id_set lost;        /* Those whose whole life is. */
    struct id_set directories; /* Among those. */
    struct id_set needed;      /* Those directories that have held something which stays. */
    VEC(uint64_t) pending;

    /* Of the inode at hand. */
    period_list lost_times;
    struct period life;
    bool is_directory;
};

static struct fs_ref ref_of(const struct search *s, uint64_t id) {
    return (struct fs_ref){id, s->retained->links.as_of};
}

static int push_directory(void *context, const struct varve_cell *cell, struct period period,
                          vv_error *err) {
    (void)period;
    struct link_name link;
    if (rows_decode_link(cell, &link.dir, link.name, err) < 0) return vv_error_code(err);
    return VEC_PUSH(&((struct search *)context)->pending, link.dir) ? 0 : vv_fail_memory(err);
}

static int push_parents(struct search *s, uint64_t id, vv_error *err) {
    return history_scan_inode(s->rows, ref_of(s, id), FAMILY_BIT(FAMILY_LINK), ALL_TIME,
                              push_directory, s, err);
}

static int widen_life(void *context, const struct varve_cell *cell, struct period period,
                      vv_error *err) {
    struct search *const s = context;
    struct fs_attr attr;
    if (rows_decode_attr(cell, &attr, err) < 0) return vv_error_code(err);
    s->is_directory = S_ISDIR(attr.mode);
    s->life =
        (struct period){VV_MIN(s->life.from, period.from), VV_MAX(s->life.until, period.until)};
    return s->life.until == VARVE_FOREVER;
}

static bool contains(const period_list *list, struct period period) {
    const struct period_range range = periods_overlapping(list->at, list->len, period);
    return range.first < range.end && list->at[range.first].from <= period.from &&
           list->at[range.first].until >= period.until;
}

static int is_inherited_name(void *context, const struct varve_cell *cell, struct period period,
                             vv_error *err) {
    (void)period;
    const struct rows *const rows = ((struct search *)context)->rows;
    struct link_name link;
    if (rows_decode_link(cell, &link.dir, link.name, err) < 0) return vv_error_code(err);
    struct rows_key row;
    struct varve_cell *entry = NULL;
    const struct varve_column column = rows_entry_column(rows, &row, link_name_of(&link));
    const int found = varve_get(rows->table, &column, tree_forked(rows), &entry, err);
    varve_cell_free(entry);
    return found;
}

/* A branch cannot drop an entry that lies over an inherited one, which would show through. */
static int has_inherited_name(struct search *s, uint64_t id, vv_error *err) {
    if (!tree_forked(s->rows)) return 0;
    return history_scan_inode(s->rows, ref_of(s, id), FAMILY_BIT(FAMILY_LINK), ALL_TIME,
                              is_inherited_name, s, err);
}

static int is_life_lost(struct search *s, uint64_t id, vv_error *err) {
    s->life = (struct period){VARVE_FOREVER, 0};
    const int is_alive =
        history_scan_meta(s->rows, ref_of(s, id), ROWS_ATTR, ALL_TIME, widen_life, s, err);
    if (is_alive != 0 || s->life.until == 0) return VV_MIN(is_alive, 0);
    if (retained_lost_of_file(s->retained, id, &s->lost_times, err) < 0) return vv_error_code(err);
    if (!contains(&s->lost_times, s->life)) return 0;
    const int must_stay = has_inherited_name(s, id, err);
    if (must_stay) return VV_MIN(must_stay, 0);
    if (!s->is_directory) return 1;
    /* With a policy of its own it may have kept a time at which it was empty. */
    const period_list *below = NULL;
    if (retained_lost_below(s->retained, id, &below, err) < 0) return vv_error_code(err);
    return contains(below, s->life);
}

/* Its directories may have been waiting only for it, so they are examined too. */
static int examine(struct search *s, uint64_t id, vv_error *err) {
    int rc = id_set_add(&s->examined, id, err);
    if (rc > 0) rc = is_life_lost(s, id, err);
    if (rc <= 0) return rc == -EBADMSG ? 0 : rc;
    if (id_set_add(&s->lost, id, err) < 0 ||
        (s->is_directory && id_set_add(&s->directories, id, err) < 0))
        return vv_error_code(err);
    return push_parents(s, id, err);
}

static int leads_to_what_stays(void *context, const struct varve_cell *cell, struct period period,
                               vv_error *err) {
    (void)period;
    char name[FS_MAX_NAME + 1];
    struct fs_entry entry;
    if (rows_decode_entry(cell, name, &entry, err) < 0) return vv_error_code(err);
    return !id_set_has(&((struct search *)context)->lost, entry.id);
}

static int keep_if_needed(struct search *s, uint64_t dir, vv_error *err) {
    struct rows_key from;
    struct rows_key to;
    const struct history_query query = {
        .cells = rows_entries_query(&from, &to, ref_of(s, dir), FS_COOKIE_START),
        .within = ALL_TIME};
    int rc = history_scan(s->rows, &query, leads_to_what_stays, s, err);
    if (rc <= 0 && rc != -EBADMSG) return rc;
    rc = VEC_PUSH(&s->pending, dir) ? 0 : vv_fail_memory(err);
    while (rc >= 0 && s->pending.len > 0) {
        const uint64_t id = s->pending.at[--s->pending.len];
        rc = id_set_has(&s->directories, id) ? id_set_add(&s->needed, id, err) : 0;
        if (rc > 0) rc = push_parents(s, id, err);
    }
    return VV_MIN(rc, 0);
}

int expired_inodes_find(const struct rows *rows, struct retained *retained,
                        const struct id_set *candidates, struct id_set *out, vv_error *err) {
    struct search s = {.rows = rows, .retained = retained};
    int rc = 0;
    for (uint64_t id = 0; rc == 0 && (id = id_set_next(candidates, id));) {
        rc = examine(&s, id, err);
        while (rc == 0 && s.pending.len > 0) rc = examine(&s, s.pending.at[--s.pending.len], err);
    }
    for (uint64_t id = 0; rc == 0 && (id = id_set_next(&s.directories, id));)
        if (!id_set_has(&s.needed, id)) rc = keep_if_needed(&s, id, err);
    for (uint64_t id = 0; rc >= 0 && (id = id_set_next(&s.lost, id));)
        if (!id_set_has(&s.needed, id)) rc = id_set_add(out, id, err);
    id_set_free(&s.examined);
    id_set_free(&s.lost);
    id_set_free(&s.directories);
    id_set_free(&s.needed);
    VEC_FREE(&s.pending);
    VEC_FREE(&s.lost_times);
    return VV_MIN(rc, 0);
}

/* ---- Dropping them ---- */

#define ALL_FAMILIES (FAMILY_BIT(FAMILY_DATA + 1) - 1)

struct dropping {
    const struct rows *rows;
    const struct id_set *expired;
    bool is_survey; /* It stops once the queue is full, and applies nothing. */
    struct discard *discard;
    struct buf entry;           /* The row at hand, with a NUL that makes it its own end; and */
    VEC(struct interval) lives; /* when it led to the expired inodes. */
};

static int add_rows(const struct dropping *d, const struct discarded_rows *rows, vv_error *err) {
    if (discard_is_full(d->discard)) {
        if (d->is_survey) return 0;
        if (discard_apply(d->discard, err) < 0) return vv_error_code(err);
    }
    return discard_add(d->discard, rows, NULL, err) < 0 ? vv_error_code(err) : 0;
}

/* An entry and its link are put together and deleted together, so the link tells which of the
 * entry's versions to take. */
static int list_entries_of(const struct rows *rows, uint64_t id, struct sorter *sorter,
                           vv_error *err) {
    struct rows_key row;
    struct varve_query query = rows_inode_query(&row, fs_live(id), FAMILY_BIT(FAMILY_LINK));
    query.kind = VARVE_SCAN_HISTORY;
    struct varve_scan *scan = NULL;
    struct varve_cell cell;
    int rc = varve_scan_open(rows->table, &query, &scan, err);
    while (rc == 0 && (rc = varve_scan_next(scan, &cell, err)) > 0) {
        struct link_name link;
        struct rows_key entry;
        rc = rows_decode_link(&cell, &link.dir, link.name, err);
        if (rc < 0) break;
        struct buf *const record = sorter_new_record(sorter);
        buf_put(record, rows_entry_key(rows, &entry, link_name_of(&link)));
        buf_put_u8(record, 0);
        buf_put_u64(record, (uint64_t)cell.committed);
        buf_put_u64(record, (uint64_t)cell.ended);
        rc = sorter_add(sorter, err);
    }
    varve_scan_close(scan);
    return rc;
}

static int list_entries(void *context, struct sorter *sorter, vv_error *err) {
    const struct dropping *const d = context;
    for (uint64_t id = 0; (id = id_set_next(d->expired, id));)
        if (list_entries_of(d->rows, id, sorter, err) < 0) return vv_error_code(err);
    return 0;
}

static int end_entry_row(struct dropping *d, vv_error *err) {
    if (d->lives.len == 0) return 0;
    const vv_slice end = buf_slice(&d->entry);
    const struct discarded_rows row = {
        slice_head(end, end.len - 1), end, {d->lives.at, d->lives.len}};
    d->lives.len = 0;
    return add_rows(d, &row, err);
}

static int take_entry(void *context, vv_slice record, vv_error *err) {
    struct dropping *const d = context;
    struct cursor c = cursor_over(record);
    const vv_slice end = cursor_take(&c, record.len - 2 * sizeof(uint64_t));
    struct interval life = {.from = (int64_t)cursor_u64(&c)};
    life.until = (int64_t)cursor_u64(&c);
    if (!slice_equal(end, buf_slice(&d->entry))) {
        if (end_entry_row(d, err) < 0) return vv_error_code(err);
        buf_set(&d->entry, end);
    }
    /* Over times that nobody can read, a death may be stored as later than it was. */
    if (d->lives.len > 0 && d->lives.at[d->lives.len - 1].until >= life.from) {
        struct interval *const last = &d->lives.at[d->lives.len - 1];
        last->until = VV_MAX(last->until, life.until);
        return 0;
    }
    return VEC_PUSH(&d->lives, life) ? buf_check(&d->entry, err) : vv_fail_memory(err);
}

static int add_entries(struct dropping *d, vv_error *err) {
    if (sorter_run(&(struct sorter_job){list_entries, take_entry, d, d->rows}, err) < 0)
        return vv_error_code(err);
    return end_entry_row(d, err);
}

typedef vv_slice key_maker(struct rows_key *key, uint64_t id);

/* Ids are handed out in order, so one range of rows often serves for a whole tree. */
static int add_ranges(const struct dropping *d, key_maker *make_key, vv_error *err) {
    static const struct interval always = {0, VARVE_FOREVER};
    for (uint64_t id = 0; (id = id_set_next(d->expired, id));) {
        struct rows_key first;
        struct rows_key end;
        struct discarded_rows range = {.first = make_key(&first, id), .lost = {&always, 1}};
        while (id_set_has(d->expired, id + 1)) id++;
        range.end = make_key(&end, id + 1);
        if (add_rows(d, &range, err) < 0) return vv_error_code(err);
    }
    return 0;
}

static int add_inodes(struct dropping *d, vv_error *err) {
    return add_ranges(d, rows_id_key, err);
}

static int add_orphans_and_inodes(struct dropping *d, vv_error *err) {
    return add_ranges(d, rows_orphan_key, err) < 0 ? vv_error_code(err) : add_inodes(d, err);
}

static int open_discard(struct dropping *d, uint64_t families, vv_error *err) {
    const struct discard_options options = {
        .table = d->rows->table, .families = families, .drops_cells = true, .is_exact = true};
    d->discard = NULL;
    return discard_open(d->rows->db, &options, &d->discard, err);
}

int expired_inodes_are_worthwhile(const struct rows *rows, const struct id_set *expired,
                                  vv_error *err) {
    struct dropping d = {.rows = rows, .expired = expired, .is_survey = true};
    if (id_set_next(expired, 0) == 0) return 0;
    int rc = open_discard(&d, ALL_FAMILIES, err);
    if (rc == 0) rc = add_inodes(&d, err);
    if (rc == 0) rc = discard_is_worthwhile(d.discard);
    discard_close(d.discard);
    return rc;
}

/* In this order, so that wherever a crash stops it, no entry leads to a missing link, and no link
 * belongs to an inode that lacks any of its cells. */
static const struct {
    uint64_t families;
    int (*add)(struct dropping *d, vv_error *err);
} steps[] = {
    {FAMILY_BIT(FAMILY_ENTRY), add_entries},
    {FAMILY_BIT(FAMILY_LINK), add_inodes},
    {FAMILY_BIT(FAMILY_DATA) | FAMILY_BIT(FAMILY_XATTR), add_inodes},
    {FAMILY_BIT(FAMILY_META), add_orphans_and_inodes},
};

int expired_inodes_drop(const struct rows *rows, const struct id_set *expired, vv_error *err) {
    struct dropping d = {.rows = rows, .expired = expired};
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < VV_COUNT(steps); i++) {
        rc = open_discard(&d, steps[i].families, err);
        if (rc == 0) rc = steps[i].add(&d, err);
        if (rc == 0) rc = discard_apply(d.discard, err);
        discard_close(d.discard);
    }
    buf_free(&d.entry);
    VEC_FREE(&d.lives);
    return rc;
}
