#include "table/snapshots.h"

#include "base/endian.h"
#include "region/catalog/table_handle.h"
#include "region/commit.h"
#include "region/lock_checks.h"
#include "region/set_state.h"
#include "table/db.h"
#include "table/guarded_calls.h"

int snapshots_open(struct varve *db, vv_error *err) {
    static const struct varve_family family = {.name = "time", .version_unit = VARVE_UNIT_NS};
    return db_open_system_table(db, SNAPSHOTS_TABLE, &family, &db->snapshots, err);
}

static int time_of(const struct varve_cell *cell, int64_t *time, vv_error *err) {
    if (cell->value.len != sizeof *time || cell->column.row.len > VARVE_MAX_NAME)
        return vv_fail(err, -EBADMSG, "malformed snapshot");
    *time = (int64_t)load_u64(cell->value.ptr);
    return 0;
}

int embedded_snapshot_find(struct varve *db, const char *name, int64_t *time, vv_error *err) {
    return snapshots_find(db->snapshots, name, time, err);
}

int snapshots_find(struct varve_table *table, const char *name, int64_t *time, vv_error *err) {
    const struct varve_column column = {.row = slice_of_string(name)};
    struct varve_cell *cell = NULL;
    int found = varve_get(table, &column, VARVE_PRESENT, &cell, err);
    if (found > 0 && time_of(cell, time, err) < 0) found = vv_error_code(err);
    varve_cell_free(cell);
    return found;
}

static int commit(struct varve *db, enum cell_kind kind, const char *name, vv_slice value,
                  vv_error *err) {
    const struct mutation m = {kind, db->snapshots->id, {.row = slice_of_string(name)}, 0, value};
    struct system_batch batch = {.set = db->regions};
    const int status = system_batch_end(&batch, system_batch_add(&batch, &m, err), err);
    return status < 0 ? status : varve_sync(db, err);
}

static int create_locked(struct varve *db, const char *name, int64_t time, vv_error *err) {
    int64_t existing = 0;
    const int found = varve_snapshot_find(db, name, &existing, err);
    if (found < 0) return found;
    if (found) return vv_fail(err, -EEXIST, "there is a snapshot '%s' already", name);
    if (varve_fix_past(db, time, err) < 0) return vv_error_code(err);
    if (varve_readable_after(db, NULL, time) != time)
        return vv_fail(err, -ERANGE, "retention has removed that time");
    uint8_t value[sizeof time];
    store_u64(value, (uint64_t)time);
    return commit(db, CELL_VALUE, name, slice_of(value, sizeof value), err);
}

int snapshots_check_name(const char *name, vv_error *err) {
    if (!*name) return vv_fail(err, -EINVAL, "a snapshot needs a name");
    if (strlen(name) <= VARVE_MAX_NAME) return 0;
    return vv_fail(err, -ENAMETOOLONG, "a snapshot's name has at most %d bytes", VARVE_MAX_NAME);
}

int embedded_snapshot_create(struct varve *db, const char *name, int64_t time, int64_t *fixed,
                             vv_error *err) {
    if (snapshots_check_name(name, err) < 0) return vv_error_code(err);
    pthread_mutex_lock(&db->snapshots_mu);
    if (time == VARVE_PRESENT) time = varve_now(db);
    const int status = create_locked(db, name, time, err);
    pthread_mutex_unlock(&db->snapshots_mu);
    if (status == 0 && fixed) *fixed = time;
    return status;
}

int snapshots_check_deletion(struct varve_table *table, struct region_set *set, const char *name,
                             int64_t *made, vv_error *err) {
    const struct varve_column column = {.row = slice_of_string(name)};
    struct varve_cell *cell = NULL;
    const int found = varve_get(table, &column, VARVE_PRESENT, &cell, err);
    if (found < 0) return found;
    if (!found) return vv_fail(err, -ENOENT, "there is no snapshot '%s'", name);
    *made = cell->committed;
    varve_cell_free(cell);
    /* Those for an undo come and go by themselves, and a lock keeps their times without them. */
    if (strncmp(name, SNAPSHOTS_UNDO_PREFIX, strlen(SNAPSHOTS_UNDO_PREFIX)) == 0) return 0;
    const int64_t locked_ns = locks_longest_ns(set);
    if (locked_ns == 0 || clock_age_of(&set->clock, *made) >= locked_ns) return 0;
    return history_lock_refuse("a snapshot stays until it is as old as the lock's age", err);
}

int embedded_snapshot_delete(struct varve *db, const char *name, vv_error *err) {
    pthread_mutex_lock(&db->snapshots_mu);
    int status = snapshots_check_deletion(db->snapshots, db->regions, name, &(int64_t){0}, err);
    if (status == 0) status = commit(db, CELL_DELETE_COLUMN, name, SLICE_EMPTY, err);
    pthread_mutex_unlock(&db->snapshots_mu);
    return status;
}

int embedded_snapshot_list(struct varve *db, varve_snapshot_visitor *visit, void *context,
                           vv_error *err) {
    return snapshots_visit(db->snapshots, visit, context, err);
}

int snapshots_visit(struct varve_table *table, varve_snapshot_visitor *visit, void *context,
                    vv_error *err) {
    struct varve_scan *scan = NULL;
    struct varve_cell cell;
    int status = varve_scan_open(table, &(struct varve_query){0}, &scan, err);
    while (status == 0 && (status = varve_scan_next(scan, &cell, err)) > 0) {
        int64_t time = 0;
        char name[VARVE_MAX_NAME + 1] = {0};
        status = time_of(&cell, &time, err);
        if (status < 0) break;
        memcpy(name, cell.column.row.ptr, cell.column.row.len);
        status = visit(context, name, time);
    }
    varve_scan_close(scan);
    return status;
}

static int add_time(void *context, const char *name, int64_t time) {
    (void)name;
    return !VEC_PUSH((time_list *)context, time);
}

int snapshots_get_times(struct varve *db, time_list *times, vv_error *err) {
    const int status = varve_snapshot_list(db, add_time, times, err);
    time_list_sort(times);
    return status > 0 ? vv_fail_memory(err) : status;
}

void snapshots_expire(struct varve *db, struct varve_table *table, struct region_set *set) {
    const int64_t aged = clock_aged(&set->clock, SNAPSHOTS_UNDO_LIFETIME_NS);
    const struct varve_query query = {.prefix = slice_of_string(SNAPSHOTS_UNDO_PREFIX)};
    struct varve_scan *scan = NULL;
    vv_error ignored;
    if (varve_scan_open(table, &query, &scan, &ignored) < 0) return;
    for (struct varve_cell cell; varve_scan_next(scan, &cell, &ignored) > 0;) {
        char name[VARVE_MAX_NAME + 1] = {0};
        memcpy(name, cell.column.row.ptr, VV_MIN(cell.column.row.len, VARVE_MAX_NAME));
        if (cell.committed < aged)
            (void)guarded_snapshot_delete(&authority_full, db, name, &ignored);
    }
    varve_scan_close(scan);
}

static int is_any(void *context, const char *name, int64_t time) {
    (void)context, (void)name, (void)time;
    return 1;
}

int snapshots_exist(struct varve *db, vv_error *err) {
    return varve_snapshot_list(db, is_any, NULL, err);
}
