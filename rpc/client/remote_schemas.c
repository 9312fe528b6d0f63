/* The calls through a mount that find and change tables. The client keeps a handle for each table,
 * and a copy of each schema, until the store is closed. */
#include "rpc/client/connection.h"

struct kept_schema {
    struct kept_schema *next;
    struct buf packed;     /* To recognize it by. */
    Wire__Schema *message; /* Owns the names. */
    struct schema_space space;
};

static void kept_schema_free(struct kept_schema *k) {
    wire__schema__free_unpacked(k->message, NULL);
    buf_free(&k->packed);
    free(k);
}

/* Returns the table's one copy of that schema, or NULL if there is no memory. */
static const struct varve_schema *keep_locked(struct remote_table *t, const Wire__Schema *schema) {
    struct kept_schema *const copy = calloc(1, sizeof *copy);
    if (!copy) return NULL;
    wire_pack(&schema->base, &copy->packed);
    const struct kept_schema *kept = copy->packed.failed ? NULL : t->schemas;
    while (kept && !slice_equal(buf_slice(&kept->packed), buf_slice(&copy->packed)))
        kept = kept->next;
    if (!kept && !copy->packed.failed)
        copy->message = wire__schema__unpack(NULL, copy->packed.len, copy->packed.ptr);
    if (!copy->message) {
        kept_schema_free(copy);
        return kept ? &kept->space.schema : NULL;
    }
    copy->next = t->schemas;
    t->schemas = copy;
    return wire_to_schema(copy->message, &copy->space);
}

static int adopt_locked(struct connection *c, const Wire__Table *table, struct varve_table **out,
                        vv_error *err) {
    struct remote_table *const parent =
        table->parent < c->tables.len ? c->tables.at[table->parent] : NULL;
    if (!table->schema || (table->parent && !parent)) return connection_fail_malformed(err);
    while (c->tables.len <= table->number)
        if (!VEC_PUSH(&c->tables, NULL)) return vv_fail_memory(err);
    struct remote_table *t = c->tables.at[table->number];
    if (!t) {
        t = c->tables.at[table->number] = malloc(sizeof *t);
        if (!t) return vv_fail_memory(err);
        *t = (struct remote_table){.backend = &remote_backend,
                                   .connection = c,
                                   .number = table->number,
                                   .parent = (struct varve_table *)parent,
                                   .forked = table->forked};
    }
    const struct varve_schema *const latest = keep_locked(t, table->schema);
    if (!latest) return vv_fail_memory(err);
    t->latest = latest;
    *out = (struct varve_table *)t;
    return 0;
}

void connection_free_tables(struct connection *c) {
    for (size_t i = 0; i < c->tables.len; i++) {
        struct remote_table *const t = c->tables.at[i];
        while (t && t->schemas) {
            struct kept_schema *const first = t->schemas;
            t->schemas = first->next;
            kept_schema_free(first);
        }
        free(t);
    }
    VEC_FREE(&c->tables);
}

/* Makes a call that is answered with tables, and takes in their ancestors. The lock spans the call,
 * or an older schema could overtake a newer one. */
static int call_locked(struct connection *c, const struct varve_table *table, Wire__Call *call,
                       Wire__Answer **answer, vv_error *err) {
    int status = connection_call(c, table, call, answer, err);
    for (size_t i = 0; status == 0 && i < (*answer)->n_ancestors; i++)
        status = adopt_locked(c, (*answer)->ancestors[i], &(struct varve_table *){NULL}, err);
    return status;
}

static int ask_for_table(struct connection *c, const struct varve_table *table, Wire__Call *call,
                         struct varve_table **out, vv_error *err) {
    Wire__Answer *answer = NULL;
    pthread_mutex_lock(&c->tables_mu);
    int status = call_locked(c, table, call, &answer, err);
    if (status == 0 && answer->n_tables != 1) status = connection_fail_malformed(err);
    if (status == 0) status = adopt_locked(c, answer->tables[0], out, err);
    pthread_mutex_unlock(&c->tables_mu);
    wire_answer_free(answer);
    return status;
}

int remote_table_create_split(struct varve *db, const struct varve_schema *schema,
                              const vv_slice *rows, size_t count, struct varve_table **out,
                              vv_error *err) {
    struct wire_create_table space;
    Wire__CreateTable *const create = wire_from_create_table(schema, rows, count, &space);
    return ask_for_table(connection_of(db), NULL, WIRE_CALL(TABLE_CREATE, .table_create = create),
                         out, err);
}

int remote_table_clone(struct varve_table *table, const char *name, int64_t as_of,
                       struct varve_table **out, vv_error *err) {
    Wire__CloneTable *const clone =
        WIRE_NEW(clone_table, .name = wire_string(name), .as_of = as_of);
    return ask_for_table(remote_table_of(table)->connection, table,
                         WIRE_CALL(TABLE_CLONE, .table_clone = clone), out, err);
}

bool remote_table_origin(const struct varve_table *table, struct varve_table **parent,
                         int64_t *forked) {
    const struct remote_table *const t = remote_table_of(table);
    if (t->parent && parent) *parent = t->parent;
    if (t->parent && forked) *forked = t->forked;
    return t->parent != NULL;
}

int remote_table_find_at(struct varve *db, const char *name, int64_t as_of,
                         struct varve_table **out, vv_error *err) {
    Wire__FindTable *const find = WIRE_NEW(find_table, .name = wire_string(name), .as_of = as_of);
    return ask_for_table(connection_of(db), NULL, WIRE_CALL(TABLE_FIND, .table_find = find), out,
                         err);
}

int remote_table_list(struct varve *db, int64_t as_of, varve_table_visitor *visit, void *context,
                      vv_error *err) {
    struct connection *const c = connection_of(db);
    Wire__Answer *answer = NULL;
    VEC(struct varve_table *) listed = {0};
    pthread_mutex_lock(&c->tables_mu);
    int status = call_locked(c, NULL, WIRE_CALL(TABLE_LIST, .table_list = as_of), &answer, err);
    for (size_t i = 0; status == 0 && i < answer->n_tables; i++) {
        struct varve_table *table = NULL;
        status = adopt_locked(c, answer->tables[i], &table, err);
        if (status == 0 && !VEC_PUSH(&listed, table)) status = vv_fail_memory(err);
    }
    pthread_mutex_unlock(&c->tables_mu);
    wire_answer_free(answer);
    for (size_t i = 0; status == 0 && i < listed.len; i++) status = visit(context, listed.at[i]);
    VEC_FREE(&listed);
    return status;
}

const struct varve_schema *remote_table_schema(const struct varve_table *table) {
    return remote_table_of(table)->latest;
}

const struct varve_schema *remote_table_schema_at(const struct varve_table *table, int64_t as_of) {
    struct connection *const c = remote_table_of(table)->connection;
    const struct varve_schema *schema = NULL;
    Wire__Answer *answer = NULL;
    vv_error ignored;
    if (remote_table_call(table, WIRE_CALL(TABLE_SCHEMA_AT, .table_schema_at = as_of), &answer,
                          &ignored) == 0 &&
        answer->schema) {
        pthread_mutex_lock(&c->tables_mu);
        schema = keep_locked(c->tables.at[remote_table_of(table)->number], answer->schema);
        pthread_mutex_unlock(&c->tables_mu);
    }
    wire_answer_free(answer);
    return schema;
}

static int change_schema(struct varve_table *table, Wire__Call *call, vv_error *err) {
    return ask_for_table(remote_table_of(table)->connection, table, call, &table, err);
}

int remote_table_alter(struct varve_table *table, const struct varve_family *families, size_t count,
                       vv_error *err) {
    struct wire_schema space;
    Wire__Schema *const changes = wire_from_families(families, count, &space);
    return change_schema(table, WIRE_CALL(TABLE_ALTER, .table_alter = changes), err);
}

int remote_table_truncate(struct varve_table *table, vv_error *err) {
    return change_schema(table, WIRE_EMPTY_CALL(TABLE_TRUNCATE), err);
}

int remote_table_drop(struct varve_table *table, vv_error *err) {
    return change_schema(table, WIRE_EMPTY_CALL(TABLE_DROP), err);
}

int remote_compact(struct varve_table *table, vv_error *err) {
    return remote_table_call(table, WIRE_EMPTY_CALL(COMPACT), NULL, err);
}

int remote_split(struct varve_table *table, vv_slice row, vv_error *err) {
    return remote_table_call(table, WIRE_CALL(SPLIT, .split = wire_bytes(row)), NULL, err);
}

int remote_merge(struct varve_table *table, vv_slice row, vv_error *err) {
    return remote_table_call(table, WIRE_CALL(MERGE, .merge = wire_bytes(row)), NULL, err);
}
