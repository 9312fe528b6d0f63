#include "table/system_tables.h"

#include "table/batch.h"
#include "table/db.h"
#include "table/gc.h"

struct varve *system_store(struct varve *db) {
    return backend_of(db)->own ? backend_of(db)->own->store(db) : db;
}

bool system_is_read_only(struct varve *db) {
    return !backend_of(db)->own && db->is_read_only;
}

bool system_tables_are_remote(struct varve *db) {
    return backend_of(db)->own && backend_of(db)->own->are_remote(db);
}

int system_tables_ensure(struct varve *db, const struct varve_schema *schema,
                         struct varve_table **out, vv_error *err) {
    if (backend_of(db)->own) return backend_of(db)->own->ensure(db, schema, out, err);
    return region_set_ensure_table(db->regions, schema, out, err);
}

int system_tables_batch_new(struct varve *db, struct varve_batch **out, vv_error *err) {
    if (system_tables_are_remote(db))
        return vv_fail(err, -EROFS, "only the mount that has the lease writes the filesystem");
    return batch_new_reaching(system_store(db), BATCH_SYSTEM_TABLES, out, err);
}

int system_tables_erase(struct varve *db, const struct varve_erasure *places, size_t count,
                        vv_error *err) {
    return (backend_of(db)->own ? backend_of(db)->own->erase : gc_erase)(db, places, count, err);
}

int system_follow_erasures(struct varve *db, uint64_t *last, vv_error *err) {
    return backend_of(db)->own ? backend_of(db)->own->follow_erasures(db, last, err) : 0;
}

int64_t system_tables_last_commit(struct varve *db) {
    if (system_tables_are_remote(db)) return varve_last_commit(db);
    /* In a cluster, thinning may pass it for a commit made elsewhere, and the node hears last. */
    return varve_readable_after(db, NULL, varve_last_commit(system_store(db)));
}

int system_outline(struct varve *db, struct varve_status *out, vv_error *err) {
    return varve_status(system_store(db), out, err);
}

int system_view_open(struct varve *db, enum system_view_use use, struct system_view *out,
                     vv_error *err) {
    if (backend_of(db)->own) return backend_of(db)->own->view_open(db, use, out, err);
    *out = (struct system_view){.db = db};
    return 0;
}

int system_view_close(struct system_view *view, int status, vv_error *err) {
    return view->of_cluster ? view->close(view->of_cluster, status, err) : status;
}

int system_visit_logs(struct varve *db, system_log_visitor *visit, void *context, vv_error *err) {
    if (backend_of(db)->own) return backend_of(db)->own->visit_logs(db, visit, context, err);
    return visit(context, db->env, err);
}

int system_visit_nodes(struct varve *db, system_node_visitor *visit, void *context, vv_error *err) {
    if (backend_of(db)->own) return backend_of(db)->own->visit_nodes(db, visit, context, err);
    return vv_fail(err, -EINVAL, "only a cluster's store, zk://..., has servers");
}
