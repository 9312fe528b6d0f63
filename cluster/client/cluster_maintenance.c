/* The calls by which a client has the nodes reshape regions, and the master give space back. */
#include "cluster/client/node_calls.h"
#include "cluster/storage/env_rados.h"
#include "region/catalog/schema.h"
#include "region/catalog/table_handle.h"
#include "region/set_state.h"
#include "table/gc.h"

int cluster_check_room(struct varve *db, vv_error *err) {
    return varve_check_room(system_store(db), err);
}

int cluster_flush(struct varve *db, vv_error *err) {
    return client_ask_all(client_of(db), WIRE_EMPTY_CALL(FLUSH), CALL_IDEMPOTENT_LONG, NULL, NULL,
                          err);
}

int cluster_compact(struct varve_table *table, vv_error *err) {
    const struct cluster_table *const t = cluster_table_of(table);
    Wire__Call *const call = WIRE_CALL(COMPACT, .compact = wire_empty(), .table = t->id);
    if (client_check_writable(t->client, err) < 0) return vv_error_code(err);
    /* The catalog has no owner. Whichever process changes it also compacts it. */
    if (t->id == CATALOG_TABLE) return 0;
    return client_ask_all(t->client, call, CALL_IDEMPOTENT_LONG, NULL, NULL, err);
}

static int check_boundary(const struct cluster_table *t, vv_slice row, vv_error *err) {
    if (client_check_writable(t->client, err) < 0 || db_refuse_system(t->mirrored->schema, err) < 0)
        return vv_error_code(err);
    return schema_check_key(row, "row key", err);
}

int cluster_split(struct varve_table *table, vv_slice row, vv_error *err) {
    const struct cluster_table *const t = cluster_table_of(table);
    if (check_boundary(t, row, err) < 0) return vv_error_code(err);
    Wire__Call *const call = WIRE_CALL(SPLIT, .split = wire_bytes(row), .table = t->id);
    struct retry retry = retry_begin(t->client);
    int status = 0;
    do {
        status = client_try_node(t->client, shared_owner_of(t->mirrored, row), call,
                                 CALL_IDEMPOTENT_LONG, err);
    } while (retry_again(&retry, &status, err));
    return status;
}

int cluster_merge(struct varve_table *table, vv_slice row, vv_error *err) {
    const struct cluster_table *const t = cluster_table_of(table);
    if (check_boundary(t, row, err) < 0) return vv_error_code(err);
    Wire__Call *const call = WIRE_CALL(MERGE, .merge = wire_bytes(row), .table = t->id);
    return client_ask_master(t->client, call, CALL_ONCE, NULL, err);
}

/* The pins are posted first, so that the master removes what this handle has unpinned, and keeps
 * what it has pinned. */
static int ask_to_collect(struct client *c, Wire__Call *call, Wire__Answer **answer,
                          vv_error *err) {
    if (client_check_writable(c, err) < 0 || pins_post(&c->pins, err) < 0)
        return vv_error_code(err);
    const int status = client_ask_master(c, call, CALL_IDEMPOTENT_LONG, answer, err);
    vv_error ignored; /* The next refresh tries again. */
    (void)client_refresh_rules(c, true, &ignored);
    return status;
}

int cluster_gc(struct varve *db, uint64_t *freed_bytes, vv_error *err) {
    Wire__Answer *answer = NULL;
    if (ask_to_collect(client_of(db), WIRE_EMPTY_CALL(GC), &answer, err) < 0)
        return vv_error_code(err);
    if (freed_bytes) *freed_bytes = answer->freed_bytes;
    wire_answer_free(answer);
    return 0;
}

static int number_place(struct client *c, struct varve_erasure place, uint32_t *table,
                        vv_error *err) {
    if (client_mirror_table(c, place.table, &place.table, err) < 0 ||
        gc_check_erasure(c->mirror.db, &place, err) < 0)
        return vv_error_code(err);
    *table = place.table->id;
    return 0;
}

int cluster_system_tables_erase(struct varve *db, const struct varve_erasure *places, size_t count,
                                vv_error *err) {
    struct client *const c = client_of(db);
    Wire__Erase *const erase =
        WIRE_NEW(erase, .places = wire_from_erasures(places, count), .n_places = count);
    int status = erase->places ? 0 : vv_fail_memory(err);
    for (size_t i = 0; status == 0 && i < count; i++)
        status = number_place(c, places[i], &erase->places[i]->table, err);
    if (status == 0) status = ask_to_collect(c, WIRE_CALL(ERASE, .erase = erase), NULL, err);
    free(erase->places);
    pool_drop_caches(c->cluster->pool);
    return status;
}

int cluster_system_follow_erasures(struct varve *db, uint64_t *last, vv_error *err) {
    struct pool *const pool = client_of(db)->cluster->pool;
    uint64_t latest = 0;
    if (metastore_get_number(pool, METASTORE_ERASED, &latest, err) < 0) return vv_error_code(err);
    if (latest == *last) return 0;
    *last = latest;
    pool_drop_caches(pool);
    return 1;
}

int cluster_system_list_remote_pins(struct varve *db, time_list *out, vv_error *err) {
    struct client *const c = client_of(db);
    if (pins_post(&c->pins, err) < 0) return vv_error_code(err);
    return pins_list_posted(&c->writer, out, err);
}

int cluster_erase(struct varve *db, const struct varve_erasure *places, size_t count,
                  vv_error *err) {
    for (size_t i = 0; i < count; i++)
        if (db_refuse_system(varve_table_schema(places[i].table), err) < 0)
            return vv_error_code(err);
    return cluster_system_tables_erase(db, places, count, err);
}
