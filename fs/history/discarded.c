#include "fs/history/discarded.h"

#include "fs/history/history.h"
#include "fs/history/links.h"
#include "fs/history/message_paths.h"
#include "region/cell/discards.h"

void discarded_put_mark(const struct rows *rows, struct varve_batch *batch, uint64_t id) {
    rows_put_purge_mark(rows, batch, id);
}

void discarded_put_store_mark(const struct rows *rows, struct varve_batch *batch) {
    rows_put_purge_mark(rows, batch, FS_ROOT_ID);
}

int discarded_may_be_any(const struct rows *rows, int64_t time, vv_error *err) {
    return rows_has_purge_mark(rows, FS_ROOT_ID, time, err);
}

/* ---- One time ---- */

int discarded_at(const struct rows *rows, struct fs_ref file, vv_error *err) {
    if (file.as_of == VARVE_PRESENT || file.id == 0 || !fs_keeps_history(file.id)) return 0;
    const int is_marked = rows_has_purge_mark(rows, file.id, file.as_of, err);
    if (is_marked <= 0) return is_marked;
    struct rows_key row;
    struct varve_query query = rows_inode_query(&row, file, FAMILY_BIT(FAMILY_DATA));
    query.lengths_only = true;
    struct varve_scan *scan = NULL;
    struct varve_cell cell;
    int rc = varve_scan_open(rows->table, &query, &scan, err);
    while (rc == 0 && (rc = varve_scan_next(scan, &cell, err)) > 0) rc = is_discarded(&cell);
    varve_scan_close(scan);
    return rc;
}

/* Returns whether the file had a path at its time. */
static int find_path(const struct rows *rows, struct fs_ref file, struct buf *out, vv_error *err) {
    struct link_name link;
    const struct subtree tree = {{FS_ROOT_ID, file.as_of}, ""};
    int found = rows_get_link(rows, file, &link.dir, link.name, err);
    if (found > 0) found = links_get_path(rows, &tree, link_name_of(&link), out, err);
    return found;
}

int discarded_refuse(const struct rows *rows, struct fs_ref file, const char *path, vv_error *err) {
    struct buf found = {0};
    int rc = discarded_at(rows, file, err);
    if (rc <= 0) return rc;
    if (!path && (rc = find_path(rows, file, &found, err)) > 0) path = (const char *)found.ptr;
    if (rc >= 0)
        rc = vv_fail(err, -ENODATA, "what %s held at that time is gone: its history was purged",
                     path ? message_path(path).text : "the file");
    buf_free(&found);
    return rc;
}

/* ---- All times ---- */

static void merge_periods(struct discarded_times *d) {
    d->periods.len = periods_merge(d->periods.at, d->periods.len);
}

struct collecting {
    struct discarded_times *times;
    size_t merged_len; /* Merging whenever the list has doubled keeps it short. */
};

static int add_if_marker(void *context, const struct varve_cell *cell, struct period period,
                         vv_error *err) {
    struct collecting *const c = context;
    if (!is_discarded(cell)) return 0;
    if (!VEC_PUSH(&c->times->periods, period)) return vv_fail_memory(err);
    if (c->times->periods.len < 2 * c->merged_len) return 0;
    merge_periods(c->times);
    c->merged_len = c->times->periods.len;
    return 0;
}

static int load(struct discarded_times *d, uint64_t id, vv_error *err) {
    d->id = d->periods.len = 0;
    int rc = rows_has_purge_mark(d->rows, id, 0, err);
    if (rc > 0)
        rc = history_scan_inode(d->rows, (struct fs_ref){id, d->as_of}, FAMILY_BIT(FAMILY_DATA),
                                ALL_TIME, add_if_marker, &(struct collecting){.times = d}, err);
    if (rc < 0) return rc;
    merge_periods(d);
    d->id = id;
    return 0;
}

int discarded_times_have(struct discarded_times *d, struct fs_ref file, vv_error *err) {
    if (d->id != file.id && load(d, file.id, err) < 0) return vv_error_code(err);
    const struct period_range around = periods_overlapping(
        d->periods.at, d->periods.len, (struct period){file.as_of, file.as_of + 1});
    return around.first < around.end;
}

void discarded_times_free(struct discarded_times *d) {
    VEC_FREE(&d->periods);
}
