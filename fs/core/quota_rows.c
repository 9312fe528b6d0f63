#include "fs/core/quota_rows.h"

#include "base/cancel.h"
#include "fs/core/rows_codec.h"
#include "fs/core/tree_walk.h"
#include "table/system_tables.h"

static const struct varve_family family = {.name = "limits", .version_unit = VARVE_UNIT_NS};
static const struct varve_schema schema = {
    .name = "varve.quotas", .families = &family, .family_count = 1, .no_history = true};

static int load_one(const struct rows *rows, int64_t as_of, const struct varve_cell *cell,
                    quota_list *out, vv_error *err) {
    struct cursor c = cursor_over(cell->value);
    struct quota_limits limits = {.dir = rows_id_of(cell->column.row)};
    limits.live_bytes = cursor_varint(&c);
    limits.history_bytes = cursor_varint(&c);
    c.bad |= limits.live_bytes == 0 || (limits.live_bytes | limits.history_bytes) > FS_MAX_SIZE;
    struct fs_attr dir;
    int rc = finish(&c, "quota", err);
    if (rc > 0) rc = rows_get_attr(rows, (struct fs_ref){limits.dir, as_of}, &dir, err);
    if (rc <= 0 || dir.nlink == 0) return VV_MIN(rc, 0);
    return VEC_PUSH(out, limits) ? 0 : vv_fail_memory(err);
}

int quota_rows_load(const struct rows *rows, int64_t as_of, quota_list *out, vv_error *err) {
    struct varve_table *table = NULL;
    int rc = varve_table_find(rows->db, schema.name, &table, err);
    if (rc < 0) return rc == -ENOENT ? 0 : rc;
    struct varve_scan *scan = NULL;
    struct varve_cell cell;
    rc = varve_scan_open(table, &(struct varve_query){0}, &scan, err);
    while (rc == 0 && (rc = varve_scan_next(scan, &cell, err)) > 0)
        rc = load_one(rows, as_of, &cell, out, err);
    varve_scan_close(scan);
    return rc < 0 ? vv_wrap(err, "read the quotas") : 0;
}

int quota_rows_store(const struct rows *rows, const struct quota_limits *limits, vv_error *err) {
    struct varve_table *table = NULL;
    struct varve_batch *batch = NULL;
    if (system_add_feature(rows->db, FEATURE_QUOTAS, err) < 0 ||
        system_tables_ensure(rows->db, &schema, &table, err) < 0 ||
        system_tables_batch_new(rows->db, &batch, err) < 0)
        return vv_error_code(err);
    /* A full disk is a likely moment to set one. */
    varve_batch_allow_reserve(batch);
    struct rows_key row;
    struct rows_key value = {0};
    const struct varve_column column = {.row = rows_id_key(&row, limits->dir)};
    add_varint(&value, limits->live_bytes);
    add_varint(&value, limits->history_bytes);
    if (limits->live_bytes > 0)
        varve_put(batch, table, &column, VARVE_AUTO_VERSION, bytes_of(&value));
    else
        varve_delete_column(batch, table, &column);
    const int rc = varve_batch_commit(batch, NULL, err);
    varve_batch_free(batch);
    return rc < 0 ? rc : varve_sync(rows->db, err);
}

/* ---- Counting ---- */

struct live_count {
    const struct rows *rows;
    int64_t as_of;
    uint64_t bytes;
};

static int is_first_name(const struct rows *rows, struct fs_ref file,
                         const struct tree_position *at, vv_error *err) {
    uint64_t dir = 0;
    char name[FS_MAX_NAME + 1];
    const int found = rows_get_link(rows, file, &dir, name, err);
    return found > 0 ? dir == at->dir && strcmp(name, at->entry->name) == 0 : found;
}

static int count_entry(void *context, const struct tree_position *at, vv_error *err) {
    struct live_count *const count = context;
    if (cancel_check(err) < 0) return vv_error_code(err);
    const struct fs_ref file = {at->entry->id, count->as_of};
    struct fs_attr attr = {.nlink = 1};
    int rc = S_ISDIR(at->entry->type) ? 1 : rows_get_attr(count->rows, file, &attr, err);
    if (rc > 0 && attr.nlink > 1) rc = is_first_name(count->rows, file, at, err);
    if (rc > 0) count->bytes += quota_charge(attr.pages);
    return rc < 0 ? rc : S_ISDIR(at->entry->type);
}

static int leave_directory(void *context, const struct tree_position *at, vv_error *err) {
    (void)context, (void)at, (void)err;
    return 0;
}

int quota_count_live(const struct rows *rows, struct fs_ref dir, uint64_t *bytes, vv_error *err) {
    static const struct tree_visitor counting = {count_entry, leave_directory, 0};
    struct live_count count = {rows, dir.as_of, 0};
    const int rc = tree_walk(rows, dir, NULL, &counting, &count, err);
    *bytes = count.bytes;
    return rc;
}
