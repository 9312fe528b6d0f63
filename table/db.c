#include "table/db.h"

#include "region/catalog/schema.h"
#include "region/catalog/table_handle.h"

#define LOG_WORTH_FLUSHING (64 * VV_KIB)

int db_check_table(const struct varve *db, const struct varve_table *table, vv_error *err) {
    if (!table || (backend_of(table) == db->backend && table->set == db->regions)) return 0;
    return vv_fail(err, -EINVAL, "table '%s' belongs to another store",
                   varve_table_schema(table)->name);
}

int db_refuse_system(const struct varve_schema *schema, vv_error *err) {
    if (!schema->name || !schema_is_system(schema)) return 0;
    return vv_fail(err, -EPERM, "only the store itself writes table '%s', or any \"varve.\" table",
                   schema->name);
}

int db_check_policy(const struct varve *db, const struct varve_table *table,
                    const struct varve_retention *policy, vv_error *err) {
    if (db_check_table(db, table, err) < 0) return vv_error_code(err);
    if (!policy_is_valid(policy))
        return vv_fail(err, -EINVAL, "a policy's durations cannot be negative");
    if (table && schema_is_system(table->schema))
        return vv_fail(err, -EPERM, "table '%s' follows the store's policy; set that instead",
                       table->schema->name);
    /* Once the root is dropped, its clones are the only way left to name its policy. */
    if (table && table->parent && !table_root(table)->schema_version->is_drop)
        return vv_fail(err, -EINVAL, "table '%s' is a clone, and follows the policy of table '%s'",
                       table->schema->name, table_root(table)->schema->name);
    if (table && policy->max_bytes > 0)
        return vv_fail(err, -EINVAL, "a max is for the whole store, and not for one table");
    return 0;
}

int db_open_system_table(struct varve *db, const char *name, const struct varve_family *family,
                         struct varve_table **out, vv_error *err) {
    if (region_set_ensure_table(db->regions, &(struct varve_schema){name, family, 1, true}, out,
                                err) < 0)
        return vv_error_code(err);
    (*out)->is_reserved = true;
    return 0;
}

uint64_t db_stored_bytes(struct varve *db) {
    struct varve_status s = {0};
    region_set_status(db->regions, &s);
    return s.live_bytes + s.history_bytes + s.log_bytes + packs_bytes(db->packs);
}

int db_check_room(struct varve *db, enum env_room needed, vv_error *err) {
    if (db->env->ops->room(db->env) >= needed) return 0;
    /* Sorted files are smaller than the log that they replace. */
    if (region_set_log_bytes(db->regions) > LOG_WORTH_FLUSHING &&
        region_set_flush(db->regions, err) == 0 && db->env->ops->room(db->env) >= needed)
        return 0;
    return vv_fail(err, -ENOSPC,
                   "the store's disk is full; free space on it, or see varve du, and run varve "
                   "purge --history-only or varve retain and varve gc");
}
