/* Destroys a clone of one of the store's own tables. */
#include "table/destroy.h"

#include <stdio.h>

#include "region/catalog/history_lock.h"
#include "region/catalog/schema.h"
#include "region/catalog/table_handle.h"
#include "table/db.h"

#define BRANCH_PREFIX "varve.fs.branch."
#define UNFINISHED_PREFIX "varve.fs.unfinished."

/* Whether it is one of the tables without history that a branch may have beside its clone. */
static bool is_of_a_branch(const struct varve_schema *schema) {
    const vv_slice name = slice_of_string(schema->name);
    return schema->no_history && (slice_starts_with(name, slice_of_string("varve.fs.scratch.")) ||
                                  slice_starts_with(name, slice_of_string(UNFINISHED_PREFIX)));
}

/* Whether it is a branch that is still hidden, so that nobody can have written to it. */
static bool is_unfinished(struct varve *db, const struct varve_schema *schema) {
    if (!slice_starts_with(slice_of_string(schema->name), slice_of_string(BRANCH_PREFIX)))
        return false;
    char name[VARVE_MAX_NAME + sizeof UNFINISHED_PREFIX];
    snprintf(name, sizeof name, UNFINISHED_PREFIX "%s", schema->name + strlen(BRANCH_PREFIX));
    struct varve_table *marker = NULL;
    vv_error ignored;
    return varve_table_find(db, name, &marker, &ignored) == 0;
}

/* Returns whether the table was made or written after a time, or may have been. */
static int has_changed_since(struct varve *db, struct varve_table *table, int64_t time,
                             vv_error *err) {
    const struct varve_query query = {
        .kind = VARVE_SCAN_CHANGES, .since = time > 0 ? varve_readable_before(db, table, time) : 0};
    int64_t forked = 0;
    (void)varve_table_origin(table, NULL, &forked);
    if (query.since < forked || !varve_table_schema_at(table, time)) return 1;
    struct varve_scan *scan = NULL;
    struct varve_cell cell;
    int status = varve_scan_open(table, &query, &scan, err);
    if (status == 0) status = varve_scan_next(scan, &cell, err);
    varve_scan_close(scan);
    return status;
}

/* A clone that nobody has changed for the lock's age is like a snapshot of that age. */
static int check_lock(struct varve *db, struct varve_table *table, vv_error *err) {
    struct varve_lock lock;
    if (varve_lock_get(db, NULL, &lock, err) < 0) return vv_error_code(err);
    if (lock.age_ns == 0) return 0;
    const int64_t aged = lock.age_ns == VARVE_FOREVER ? 0 : system_aged(db, lock.age_ns);
    const int has_changed = has_changed_since(db, table, aged, err);
    if (has_changed <= 0) return has_changed;
    return history_lock_refuse("a branch stays until it has been unchanged for the lock's age",
                               err);
}

int destroy_check(struct varve *db, struct varve_table *table, vv_error *err) {
    const struct varve_schema *const schema = varve_table_schema(table);
    const bool is_clone = varve_table_origin(table, NULL, NULL);
    if (!schema_is_system(schema) || !(is_clone || is_of_a_branch(schema)))
        return vv_fail(err, -EINVAL, "table '%s' cannot be destroyed", schema->name);
    if (!varve_table_schema_at(table, VARVE_PRESENT))
        return vv_fail(err, -ENOENT, "table '%s' has been dropped", schema->name);
    return is_clone && !is_unfinished(db, schema) ? check_lock(db, table, err) : 0;
}

int embedded_system_tables_destroy(struct varve_table *table, vv_error *err) {
    struct varve *const db = db_of(table);
    if (db->cluster_client)
        return backend_of(db->cluster_client)->system_tables_destroy(table, err);
    if (destroy_check(db, table, err) < 0 || region_set_destroy(table, err) < 0)
        return vv_error_code(err);
    collector_free_destroyed(db, table);
    return 0;
}
