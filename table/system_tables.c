#include "table/system_tables.h"

#include "base/env/local.h"
#include "region/catalog/history_lock.h"
#include "region/catalog/table_handle.h"
#include "region/set_state.h"
#include "table/batch.h"
#include "table/db.h"

/* ---- For any handle ---- */

bool system_is_read_only(struct varve *db) {
    return backend_of(db) == &embedded_backend && db->is_read_only;
}

int system_check_unlocked(struct varve *db, const char *consequence, vv_error *err) {
    struct varve_lock lock;
    if (varve_lock_get(db, NULL, &lock, err) < 0) return vv_error_code(err);
    return lock.age_ns > 0 ? history_lock_refuse(consequence, err) : 0;
}

int system_directory(struct varve *db) {
    struct env *const local = system_store(db)->local_env;
    return local ? env_local_directory(local) : -1;
}

int system_tables_batch_new(struct varve *db, struct varve_batch **out, vv_error *err) {
    if (system_tables_are_remote(db))
        return vv_fail(err, -EROFS, "only the mount that has the lease writes the filesystem");
    return batch_new_reaching(system_store(db), BATCH_SYSTEM_TABLES, out, err);
}

int system_table_id(struct varve *db, const struct varve_table *table, uint32_t *out,
                    vv_error *err) {
    struct varve_table *embedded = NULL;
    if (varve_table_find(system_store(db), varve_table_schema(table)->name, &embedded, err) < 0)
        return vv_error_code(err);
    *out = embedded->id;
    return 0;
}

int system_add_feature(struct varve *db, enum feature feature, vv_error *err) {
    if (system_tables_are_remote(db))
        return vv_fail(err, -EROFS, "only the mount that has the lease changes the format");
    return region_set_add_feature(system_store(db)->regions, feature, err);
}

int64_t system_tables_last_commit(struct varve *db) {
    if (system_tables_are_remote(db)) return varve_last_commit(db);
    /* In a cluster, a commit on another node may let retention remove the time of this node's last
     * commit. The next readable time shows the same cells. */
    return varve_readable_after(db, NULL, varve_last_commit(system_store(db)));
}

int64_t system_aged(struct varve *db, int64_t age_ns) {
    return clock_aged(&system_store(db)->regions->clock, age_ns);
}

int system_outline(struct varve *db, struct varve_status *out, vv_error *err) {
    struct varve *const store = system_store(db);
    return backend_of(store) == &embedded_backend ? db_outline(store, out, err)
                                                  : varve_status(store, out, err);
}

int system_view_close(struct system_view *view, int status, vv_error *err) {
    return view->of_cluster ? view->close(view->of_cluster, status, err) : status;
}

/* ---- The embedded back end ---- */

struct varve *embedded_system_store(struct varve *db) {
    return db;
}

bool embedded_system_tables_are_remote(struct varve *db) {
    (void)db;
    return false;
}

int embedded_system_tables_ensure(struct varve *db, const struct varve_schema *schema,
                                  struct varve_table **out, vv_error *err) {
    return region_set_ensure_table(db->regions, schema, out, err);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the signature is every back end's. */
int embedded_system_follow_erasures(struct varve *db, uint64_t *last, vv_error *err) {
    (void)db, (void)last, (void)err;
    return 0;
}

int embedded_system_list_remote_pins(struct varve *db, time_list *out, vv_error *err) {
    (void)db, (void)out, (void)err;
    return 0;
}

int embedded_system_view_open(struct varve *db, enum system_view_use use, struct system_view *out,
                              vv_error *err) {
    (void)use, (void)err;
    *out = (struct system_view){.db = db};
    return 0;
}

int embedded_system_visit_logs(struct varve *db, system_log_visitor *visit, void *context,
                               vv_error *err) {
    return visit(context, db->env, err);
}

int embedded_system_visit_nodes(struct varve *db, system_node_visitor *visit, void *context,
                                vv_error *err) {
    (void)db, (void)visit, (void)context;
    return vv_fail(err, -EINVAL, "only a cluster's store, zk://..., has servers");
}
