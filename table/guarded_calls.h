/* The library's calls that can destroy history. Each is as its namesake in varve.h, but for a given
 * caller. The public functions pass this process's authority, so whatever serves other processes
 * must use these. */
#pragma once

#include "table/authority.h"

int guarded_change_secret(const struct authority *authority, struct varve *db,
                          struct varve_slice secret, vv_error *err);
int guarded_snapshot_delete(const struct authority *authority, struct varve *db, const char *name,
                            vv_error *err);
int guarded_gc(const struct authority *authority, struct varve *db, uint64_t *freed_bytes,
               vv_error *err);
int guarded_erase(const struct authority *authority, struct varve *db,
                  const struct varve_erasure *places, size_t count, vv_error *err);

/* With `lock_ns` NULL, the lock stays as it is. */
int guarded_retention_set(const struct authority *authority, struct varve *db,
                          const struct varve_table *table, const struct varve_retention *policy,
                          const int64_t *lock_ns, vv_error *err);

int guarded_table_create_split(const struct authority *authority, struct varve *db,
                               const struct varve_schema *schema, const struct varve_slice *rows,
                               size_t count, struct varve_table **out, vv_error *err);
int guarded_table_alter(const struct authority *authority, struct varve_table *table,
                        const struct varve_family *families, size_t count, vv_error *err);
int guarded_table_truncate(const struct authority *authority, struct varve_table *table,
                           vv_error *err);
int guarded_table_drop(const struct authority *authority, struct varve_table *table, vv_error *err);
