/* The calls that make clones, and tell where one comes from. */
#include "region/catalog/table_handle.h"
#include "region/set_state.h"
#include "table/db.h"

int embedded_system_tables_clone(struct varve_table *table, const char *name, int64_t as_of,
                                 struct varve_table **out, vv_error *err) {
    struct varve *const db = db_of(table);
    if (db->cluster_client)
        return backend_of(db->cluster_client)->system_tables_clone(table, name, as_of, out, err);
    if (db_check_room(db, ROOM_TO_GROW, err) < 0) return vv_error_code(err);
    const bool is_of_the_past = as_of != VARVE_PRESENT && as_of < varve_last_commit(db);
    if (region_set_clone(table, name, as_of, out, err) < 0) return vv_error_code(err);
    /* The blobs that it shows may be deltas, which are slower to read. */
    const struct features features = set_get_features(db->regions);
    if (is_of_the_past && features_have(&features, FEATURE_DELTAS))
        collector_request(&db->collector);
    return 0;
}

int embedded_table_clone(struct varve_table *table, const char *name, int64_t as_of,
                         struct varve_table **out, vv_error *err) {
    if (db_refuse_system(table->schema, err) < 0 ||
        db_refuse_system(&(struct varve_schema){.name = name}, err) < 0)
        return vv_error_code(err);
    return embedded_system_tables_clone(table, name, as_of, out, err);
}

bool embedded_table_origin(const struct varve_table *table, struct varve_table **parent,
                           int64_t *forked) {
    if (!table->parent) return false;
    if (parent) *parent = table->parent;
    if (forked) *forked = table->fork.time;
    return true;
}
