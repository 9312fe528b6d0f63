#include "table/guarded_calls.h"

#include "region/catalog/history_lock.h"
#include "table/backend.h"
#include "table/inherited_erasure.h"

int guarded_change_secret(const struct authority *authority, struct varve *db, vv_slice secret,
                          vv_error *err) {
    if (authority_check(authority, "change the key", err) < 0) return vv_error_code(err);
    return backend_of(db)->change_secret(db, secret, err);
}

int guarded_snapshot_delete(const struct authority *authority, struct varve *db, const char *name,
                            vv_error *err) {
    if (authority_check(authority, "delete a snapshot", err) < 0) return vv_error_code(err);
    return backend_of(db)->snapshot_delete(db, name, err);
}

int guarded_gc(const struct authority *authority, struct varve *db, uint64_t *freed_bytes,
               vv_error *err) {
    if (authority_check(authority, "thin the history now", err) < 0) return vv_error_code(err);
    return backend_of(db)->gc(db, freed_bytes, err);
}

int guarded_erase(const struct authority *authority, struct varve *db,
                  const struct varve_erasure *places, size_t count, vv_error *err) {
    if (authority_check(authority, "erase", err) < 0 ||
        inherited_erasure_check(places, count, err) < 0)
        return vv_error_code(err);
    return backend_of(db)->erase(db, places, count, err);
}

int guarded_retention_set(const struct authority *authority, struct varve *db,
                          const struct varve_table *table, const struct varve_retention *policy,
                          const int64_t *lock_ns, vv_error *err) {
    if (lock_ns && *lock_ns < 0) return vv_fail(err, -EINVAL, "a lock's age cannot be negative");
    const int64_t next_ns = lock_ns ? *lock_ns : HISTORY_LOCK_UNCHANGED;
    if (authority_check_policy(authority, db, table, policy, next_ns, err) < 0)
        return vv_error_code(err);
    return backend_of(db)->retention_set(db, table, policy, next_ns, err);
}

int guarded_table_create_split(const struct authority *authority, struct varve *db,
                               const struct varve_schema *schema, const vv_slice *rows,
                               size_t count, struct varve_table **out, vv_error *err) {
    if (schema->no_history && authority_check(authority, "make a table without history", err) < 0)
        return vv_error_code(err);
    return backend_of(db)->table_create_split(db, schema, rows, count, out, err);
}

int guarded_table_alter(const struct authority *authority, struct varve_table *table,
                        const struct varve_family *families, size_t count, vv_error *err) {
    if (authority_check_alter(authority, table, families, count, err) < 0)
        return vv_error_code(err);
    return backend_of(table)->table_alter(table, families, count, err);
}

int guarded_table_truncate(const struct authority *authority, struct varve_table *table,
                           vv_error *err) {
    if (authority_check(authority, "truncate a table", err) < 0) return vv_error_code(err);
    return backend_of(table)->table_truncate(table, err);
}

int guarded_table_drop(const struct authority *authority, struct varve_table *table,
                       vv_error *err) {
    if (authority_check(authority, "drop a table", err) < 0) return vv_error_code(err);
    return backend_of(table)->table_drop(table, err);
}

/* ---- The public functions ---- */

int varve_change_secret(struct varve *db, vv_slice secret, vv_error *err) {
    return guarded_change_secret(authority_of_self(), db, secret, err);
}

int varve_snapshot_delete(struct varve *db, const char *name, vv_error *err) {
    return guarded_snapshot_delete(authority_of_self(), db, name, err);
}

int varve_gc(struct varve *db, uint64_t *freed_bytes, vv_error *err) {
    return guarded_gc(authority_of_self(), db, freed_bytes, err);
}

int varve_erase(struct varve *db, const struct varve_erasure *places, size_t count, vv_error *err) {
    return guarded_erase(authority_of_self(), db, places, count, err);
}

int varve_retention_set_tiers(struct varve *db, const struct varve_table *table,
                              const struct varve_retention *policy, int64_t lock_ns,
                              vv_error *err) {
    return guarded_retention_set(authority_of_self(), db, table, policy, &lock_ns, err);
}

int varve_table_create_split(struct varve *db, const struct varve_schema *schema,
                             const vv_slice *rows, size_t count, struct varve_table **out,
                             vv_error *err) {
    return guarded_table_create_split(authority_of_self(), db, schema, rows, count, out, err);
}

int varve_table_alter(struct varve_table *table, const struct varve_family *families, size_t count,
                      vv_error *err) {
    return guarded_table_alter(authority_of_self(), table, families, count, err);
}

int varve_table_truncate(struct varve_table *table, vv_error *err) {
    return guarded_table_truncate(authority_of_self(), table, err);
}

int varve_table_drop(struct varve_table *table, vv_error *err) {
    return guarded_table_drop(authority_of_self(), table, err);
}
