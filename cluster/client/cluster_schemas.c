/* A client's handles for tables. It reads schemas from the catalog, and has the master change
 * them. */
#include "cluster/client/node_calls.h"
#include "cluster/client/read_time.h"
#include "region/catalog/table_handle.h"
#include "table/destroy.h"

int client_mirror_table(struct client *c, const struct varve_table *table, struct varve_table **out,
                        vv_error *err) {
    *out = NULL;
    if (!table) return 0;
    if (backend_of(table) == &cluster_backend && cluster_table_of(table)->client == c) {
        *out = cluster_table_of(table)->mirrored;
        return 0;
    }
    /* A mount that writes gets the filesystem's tables from its node's store. */
    if (db_check_table(system_store(client_handle(c)), table, err) < 0) return vv_error_code(err);
    return shared_store_find_table(&c->mirror, table->id, out, err);
}

/* A clone's ancestors get their handles too, since varve_table_origin cannot fail. */
static struct cluster_table *wrap_locked(struct client *c, struct varve_table *mirrored) {
    const uint32_t id = mirrored->id;
    while (c->tables.len <= id)
        if (!VEC_PUSH(&c->tables, NULL)) return NULL;
    if (c->tables.at[id]) return c->tables.at[id];
    struct cluster_table *const parent = mirrored->parent ? wrap_locked(c, mirrored->parent) : NULL;
    struct cluster_table *const t = parent || !mirrored->parent ? malloc(sizeof *t) : NULL;
    if (t) *t = (struct cluster_table){&cluster_backend, c, mirrored, id, parent};
    return c->tables.at[id] = t;
}

int client_wrap_table(struct client *c, struct varve_table *mirrored, struct varve_table **out,
                      vv_error *err) {
    pthread_mutex_lock(&c->mu);
    struct cluster_table *const found = wrap_locked(c, mirrored);
    pthread_mutex_unlock(&c->mu);
    if (!found) return vv_fail_memory(err);
    *out = (struct varve_table *)found;
    return 0;
}

int client_check_not_destroyed(const struct cluster_table *t, vv_error *err) {
    return table_is_destroyed(t->mirrored) ? table_check_exists(t->mirrored, err) : 0;
}

int client_system_table(struct client *c, const char *name, struct varve_table **out,
                        vv_error *err) {
    struct varve_table *const mirrored = region_set_find_table(mirror_of(c), name);
    VV_ASSERT(mirrored); /* Without it, the mirror would not have opened. */
    return client_wrap_table(c, mirrored, out, err);
}

/* ---- Finding ---- */

static int catch_up(struct client *c, int64_t as_of, vv_error *err) {
    if (client_check_not_future(c, as_of, err) < 0) return vv_error_code(err);
    return shared_refresh(mirror_of(c), REFRESH_TABLES, err);
}

int cluster_table_find_at(struct varve *db, const char *name, int64_t as_of,
                          struct varve_table **out, vv_error *err) {
    struct client *const c = client_of(db);
    struct varve_table *mirrored = NULL;
    if (catch_up(c, as_of, err) < 0 ||
        varve_table_find_at(c->mirror.db, name, as_of, &mirrored, err) < 0)
        return vv_error_code(err);
    return client_wrap_table(c, mirrored, out, err);
}

struct listing {
    struct client *client;
    varve_table_visitor *visit;
    void *context;
    vv_error *err;
};

static int pass_table(void *context, struct varve_table *mirrored) {
    const struct listing *const l = context;
    struct varve_table *table = NULL;
    if (client_wrap_table(l->client, mirrored, &table, l->err) < 0) return vv_error_code(l->err);
    return l->visit(l->context, table);
}

int cluster_table_list(struct varve *db, int64_t as_of, varve_table_visitor *visit, void *context,
                       vv_error *err) {
    struct client *const c = client_of(db);
    if (catch_up(c, as_of, err) < 0) return vv_error_code(err);
    return varve_table_list(c->mirror.db, as_of, pass_table,
                            &(struct listing){c, visit, context, err}, err);
}

const struct varve_schema *cluster_table_schema(const struct varve_table *table) {
    return varve_table_schema(cluster_table_of(table)->mirrored);
}

const struct varve_schema *cluster_table_schema_at(const struct varve_table *table, int64_t as_of) {
    const struct cluster_table *const t = cluster_table_of(table);
    vv_error ignored; /* This call cannot fail, so it then goes by what was last known. */
    (void)shared_refresh(mirror_of(t->client), REFRESH_TABLES, &ignored);
    return varve_table_schema_at(t->mirrored, as_of);
}

/* ---- Changing ---- */

/* `created` may be NULL. */
static int ask_master(struct client *c, Wire__Call *call, struct varve_table **created,
                      vv_error *err) {
    Wire__Answer *answer = NULL;
    if (client_check_writable(c, err) < 0 ||
        read_time_note_outcome(c, client_ask_master(c, call, CALL_ONCE, &answer, err)) < 0)
        return vv_error_code(err);
    const uint32_t id = answer->table_id;
    wire_answer_free(answer);
    if (shared_refresh(mirror_of(c), REFRESH_REGIONS, err) < 0) return vv_error_code(err);
    return created ? shared_store_find_table(&c->mirror, id, created, err) : 0;
}

static int create(struct client *c, const struct varve_schema *schema, const vv_slice *rows,
                  size_t count, bool is_system_table, struct varve_table **mirrored,
                  vv_error *err) {
    struct wire_create_table space;
    Wire__CreateTable *const message = wire_from_create_table(schema, rows, count, &space);
    message->is_system_table = is_system_table;
    return ask_master(c, WIRE_CALL(TABLE_CREATE, .table_create = message), mirrored, err);
}

int cluster_table_create_split(struct varve *db, const struct varve_schema *schema,
                               const vv_slice *rows, size_t count, struct varve_table **out,
                               vv_error *err) {
    struct varve_table *mirrored = NULL;
    if (create(client_of(db), schema, rows, count, false, &mirrored, err) < 0)
        return vv_error_code(err);
    return client_wrap_table(client_of(db), mirrored, out, err);
}

int cluster_system_tables_ensure(struct varve *db, const struct varve_schema *schema,
                                 struct varve_table **out, vv_error *err) {
    struct client *const c = client_of(db);
    const int found = cluster_table_find_at(db, schema->name, VARVE_PRESENT, out, err);
    if (found == -ENOENT && !c->node)
        return vv_fail(err, -EROFS, "there is no table '%s' until a mount that writes has made it",
                       schema->name);
    if (!c->node || (found < 0 && found != -ENOENT)) return found;
    struct varve_table *mirrored = NULL;
    if (found < 0 && (create(c, schema, NULL, 0, true, &mirrored, err) < 0 ||
                      client_await_filesystem(c, err) < 0))
        return vv_error_code(err);
    return varve_table_find(node_store(c->node), schema->name, out, err);
}

static int change_schema(struct varve_table *table, Wire__Call *call, vv_error *err) {
    call->table = cluster_table_of(table)->id;
    return ask_master(cluster_table_of(table)->client, call, NULL, err);
}

int cluster_table_alter(struct varve_table *table, const struct varve_family *families,
                        size_t count, vv_error *err) {
    struct wire_schema space;
    Wire__Schema *const changes = wire_from_families(families, count, &space);
    return change_schema(table, WIRE_CALL(TABLE_ALTER, .table_alter = changes), err);
}

int cluster_table_truncate(struct varve_table *table, vv_error *err) {
    return change_schema(table, WIRE_EMPTY_CALL(TABLE_TRUNCATE), err);
}

int cluster_table_drop(struct varve_table *table, vv_error *err) {
    return change_schema(table, WIRE_EMPTY_CALL(TABLE_DROP), err);
}

/* ---- Clones ---- */

int cluster_table_clone(struct varve_table *table, const char *name, int64_t as_of,
                        struct varve_table **out, vv_error *err) {
    const struct cluster_table *const t = cluster_table_of(table);
    Wire__CloneTable *const clone =
        WIRE_NEW(clone_table, .name = wire_string(name), .as_of = as_of);
    Wire__Call *const call = WIRE_CALL(TABLE_CLONE, .table_clone = clone, .table = t->id);
    struct varve_table *mirrored = NULL;
    if (ask_master(t->client, call, &mirrored, err) < 0) return vv_error_code(err);
    return client_wrap_table(t->client, mirrored, out, err);
}

bool cluster_table_origin(const struct varve_table *table, struct varve_table **parent,
                          int64_t *forked) {
    const struct cluster_table *const t = cluster_table_of(table);
    if (t->parent && parent) *parent = (struct varve_table *)t->parent;
    return varve_table_origin(t->mirrored, NULL, forked);
}

/* Only the mount that writes knows whether a branch is in use. It has the filesystem's tables from
 * its node's store, which passes these calls on. */
static int find_writer(const struct varve_table *table, struct client **out, vv_error *err) {
    if (backend_of(table) == &cluster_backend)
        return vv_fail(err, -EROFS, "only the mount that writes can make or delete a branch");
    *out = client_of(db_of(table)->cluster_client);
    return 0;
}

/* If the master's answer is lost, the mount must still learn the outcome, or it would have a branch
 * whose regions it lacks, or use one that is gone. So this then gives -ECONNABORTED with the node
 * up to date. The barrier waits for the end of the master's pause. */
static int change_branches(struct client *c, Wire__Call *call, vv_error *err) {
    const int status = ask_master(c, call, NULL, err);
    if (status < 0 && status != -ECONNABORTED) return status;
    vv_error cause;
    (void)shared_barrier(node_store(c->node)->regions);
    return client_await_filesystem(c, &cause) < 0 ? vv_fail_as(err, &cause) : status;
}

int cluster_system_tables_clone(struct varve_table *table, const char *name, int64_t as_of,
                                struct varve_table **out, vv_error *err) {
    Wire__CloneTable *const clone =
        WIRE_NEW(clone_table, .name = wire_string(name), .as_of = as_of);
    struct client *c = NULL;
    if (find_writer(table, &c, err) < 0) return vv_error_code(err);
    struct region_set *const set = node_store(c->node)->regions;
    const struct varve_table *const namesake = region_set_find_table(set, name);
    const int status = change_branches(
        c, WIRE_CALL(SYSTEM_TABLE_CLONE, .system_table_clone = clone, .table = table->id), err);
    struct varve_table *const made = region_set_find_table(set, name);
    if (status < 0 && (status != -ECONNABORTED || made == namesake)) return status;
    *out = made;
    return 0;
}

int cluster_system_tables_destroy(struct varve_table *table, vv_error *err) {
    struct client *c = NULL;
    Wire__Call *const call = WIRE_EMPTY_CALL(SYSTEM_TABLE_DESTROY);
    if (find_writer(table, &c, err) < 0 || destroy_check(client_handle(c), table, err) < 0)
        return vv_error_code(err);
    call->table = table->id;
    const int status = change_branches(c, call, err);
    return table_is_destroyed(table) ? 0 : status;
}
