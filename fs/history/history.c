#include "fs/history/history.h"

#include <inttypes.h>

#include "base/bisect.h"
#include "base/cancel.h"
#include "fs/history/discarded.h"
#include "table/system_tables.h"

int64_t moment_from(const struct rows *rows, int64_t time) {
    return varve_readable_after(rows->db, rows->table, time);
}

int64_t moment_before(const struct rows *rows, int64_t time) {
    return time > 1 ? varve_readable_before(rows->db, rows->table, time - 1) : 0;
}

static int64_t last_commit(const struct rows *rows, int64_t ignored) {
    (void)ignored;
    return system_tables_last_commit(rows->db);
}

int moment_pin_nearest(const struct rows *rows, int64_t (*nearest)(const struct rows *, int64_t),
                       int64_t time, struct moment *out, vv_error *err) {
    int rc = -ERANGE;
    /* Retention may remove the time between the two steps. */
    for (int64_t failed = 0; rc == -ERANGE; failed = out->time) {
        out->time = nearest(rows, time);
        if (out->time == 0) return 0;
        if (out->time == failed) break;
        rc = varve_pin(rows->db, rows->table, out->time, &out->pin, err);
    }
    return rc < 0 ? rc : 1;
}

int moment_pin(const struct rows *rows, int64_t time, struct moment *out, vv_error *err) {
    if (time == VARVE_PRESENT) {
        const int rc = moment_pin_nearest(rows, last_commit, time, out, err);
        return VV_MIN(rc, 0);
    }
    out->time = time;
    return varve_pin(rows->db, rows->table, time, &out->pin, err);
}

void moment_unpin(struct moment *moment) {
    varve_unpin(moment->pin);
    moment->pin = NULL;
}

static size_t count_begun_before(const struct period *periods, size_t count, int64_t time) {
    size_t i;
    BISECT(i, count, periods[i].from < time);
    return i;
}

struct period_range periods_overlapping(const struct period *periods, size_t count,
                                        struct period period) {
    struct period_range range = {count_begun_before(periods, count, period.from),
                                 count_begun_before(periods, count, period.until)};
    if (range.first > 0 && periods[range.first - 1].until > period.from) range.first--;
    return range;
}

static int compare_starts(const void *left, const void *right) {
    return VV_ORDER(((const struct period *)left)->from, ((const struct period *)right)->from);
}

size_t periods_merge(struct period *periods, size_t count) {
    if (count > 1) qsort(periods, count, sizeof *periods, compare_starts);
    size_t len = 0;
    for (size_t i = 0; i < count; i++) {
        if (len > 0 && periods[i].from <= periods[len - 1].until)
            periods[len - 1].until = VV_MAX(periods[len - 1].until, periods[i].until);
        else
            periods[len++] = periods[i];
    }
    return len;
}

/* ---- Scans ---- */

int history_cursor_open(const struct rows *rows, const struct history_query *query,
                        struct history_cursor *out, vv_error *err) {
    *out = (struct history_cursor){.rows = rows,
                                   .within = query->within,
                                   .one_column = query->one_column,
                                   .with_purged = query->with_purged,
                                   .last.time = query->cells.as_of};
    const int found =
        query->within.until > out->last.time
            ? 1
            : moment_pin_nearest(rows, moment_before, query->within.until, &out->last, err);
    if (found <= 0 || out->last.time < query->within.from) return VV_MIN(found, 0);
    struct varve_query cells = query->cells;
    cells.kind = VARVE_SCAN_HISTORY;
    cells.as_of = out->last.time;
    return varve_scan_open(rows->table, &cells, &out->scan, err);
}

static struct period period_of(const struct history_cursor *c, const struct varve_cell *cell) {
    return (struct period){
        .from = moment_from(c->rows, VV_MAX(cell->committed, c->within.from)),
        .until = cell->ended > c->last.time ? c->within.until : moment_from(c->rows, cell->ended),
    };
}

int history_cursor_next(struct history_cursor *c, struct varve_cell *cell, struct period *period,
                        vv_error *err) {
    while (c->scan) {
        if (cancel_check(err) < 0) return vv_error_code(err);
        const int found = varve_scan_next(c->scan, cell, err);
        if (found <= 0) return found;
        if (c->one_column && cell->ended <= c->within.from) break;
        *period = period_of(c, cell);
        if (period->from >= period->until) continue;
        const int is_purged = c->with_purged ? 0 : rows_is_purged(c->rows, cell, err);
        if (is_purged <= 0) return is_purged < 0 ? is_purged : 1;
    }
    history_cursor_close(c);
    return 0;
}

void history_cursor_close(struct history_cursor *c) {
    varve_scan_close(c->scan);
    c->scan = NULL;
    moment_unpin(&c->last);
}

int history_scan(const struct rows *rows, const struct history_query *query, history_visitor *visit,
                 void *context, vv_error *err) {
    struct history_cursor cursor;
    struct varve_cell cell;
    struct period period;
    int rc = history_cursor_open(rows, query, &cursor, err);
    while (rc == 0 && (rc = history_cursor_next(&cursor, &cell, &period, err)) > 0)
        rc = visit(context, &cell, period, err);
    history_cursor_close(&cursor);
    return rc;
}

int history_scan_inode(const struct rows *rows, struct fs_ref file, uint64_t families,
                       struct period within, history_visitor *visit, void *context, vv_error *err) {
    struct rows_key row;
    const struct history_query query = {.cells = rows_inode_query(&row, file, families),
                                        .within = within};
    return history_scan(rows, &query, visit, context, err);
}

int history_scan_meta(const struct rows *rows, struct fs_ref file, const char *qualifier,
                      struct period within, history_visitor *visit, void *context, vv_error *err) {
    struct rows_key row;
    struct history_query query = {.cells = rows_inode_query(&row, file, FAMILY_BIT(FAMILY_META)),
                                  .one_column = true,
                                  .within = within};
    query.cells.from_qualifier = slice_of_string(qualifier);
    query.cells.to_qualifier = slice_of(qualifier, strlen(qualifier) + 1); /* The next possible. */
    return history_scan(rows, &query, visit, context, err);
}

static int open_changes(const struct rows *rows, struct varve_query query, int64_t other_time,
                        struct varve_scan **out, vv_error *err) {
    query.kind = VARVE_SCAN_CHANGES;
    query.since = VV_MIN(query.as_of, other_time);
    query.as_of = VV_MAX(query.as_of, other_time);
    return varve_scan_open(rows->table, &query, out, err);
}

int history_list_changes(const struct rows *rows, uint64_t families, int64_t since, int64_t as_of,
                         history_row_visitor *visit, void *context, vv_error *err) {
    struct varve_scan *scan = NULL;
    const struct varve_query query = {.families = families, .as_of = as_of};
    int rc = open_changes(rows, query, since, &scan, err);
    for (struct varve_cell cell; rc == 0 && (rc = varve_scan_next(scan, &cell, err)) > 0;) {
        rc = cancel_check(err);
        if (rc == 0 && rows_id_of(cell.column.row)) rc = visit(context, &cell.column, err);
    }
    varve_scan_close(scan);
    return rc;
}

int history_has_changed(const struct rows *rows, struct fs_ref file, int64_t other_time,
                        enum rows_family family, vv_error *err) {
    struct rows_key row;
    struct varve_scan *scan = NULL;
    struct varve_cell cell;
    struct moment earlier = {0}; /* The scan pins only the later. */
    int rc = moment_pin(rows, VV_MIN(file.as_of, other_time), &earlier, err);
    if (rc == 0)
        rc = open_changes(rows, rows_inode_query(&row, file, FAMILY_BIT(family)), other_time, &scan,
                          err);
    if (rc == 0) rc = varve_scan_next(scan, &cell, err);
    varve_scan_close(scan);
    /* One marker may stand for several versions. */
    if (rc == 0 && family == FAMILY_DATA) rc = discarded_at(rows, file, err);
    moment_unpin(&earlier);
    return rc;
}

/* ---- One time ---- */

int history_get_attr(const struct rows *rows, struct fs_ref file, struct fs_attr *out,
                     vv_error *err) {
    *out = (struct fs_attr){.id = file.id, .mode = S_IFDIR, .nlink = 2};
    if (cancel_check(err) < 0) return vv_error_code(err);
    if (!fs_keeps_history(file.id)) return 1;
    const int found = rows_get_attr(rows, file, out, err);
    if (found != 0) return found;
    return vv_fail(err, -EBADMSG, "inode %" PRIu64 " has a name but no attributes", file.id);
}

int history_look_up(const struct rows *rows, struct fs_name name, int64_t as_of,
                    struct fs_attr *out, vv_error *err) {
    if (name.dir == 0 || !fs_keeps_history(name.dir)) return 0;
    struct fs_ref file = {.as_of = as_of};
    const int found =
        rows_get_entry(rows, (struct fs_ref){name.dir, as_of}, name.name, &file.id, err);
    return found <= 0 ? found : history_get_attr(rows, file, out, err);
}
