/* Handles for the daemon's tables, and copies of their schemas. */
#include "rpc/client/connection.h"

struct kept_schema {
    struct kept_schema *next;
    struct flat_schema flat;
    size_t size;
    uint8_t bytes[]; /* As it came. The names point into it. */
};

/* Returns the table's one copy of that schema, or NULL. */
static const struct varve_schema *keep_locked(struct remote_table *t, vv_slice bytes,
                                              vv_error *err) {
    for (const struct kept_schema *k = t->schemas; k; k = k->next)
        if (slice_equal(slice_of(k->bytes, k->size), bytes)) return &k->flat.schema;
    struct kept_schema *const k = calloc(1, sizeof *k + bytes.len);
    if (!k) {
        (void)vv_fail_memory(err);
        return NULL;
    }
    struct coder c = {.in = cursor_over(slice_copy_to(&(uint8_t *){k->bytes}, bytes))};
    code_schema(&c, &k->flat);
    if (!cursor_done(&c.in)) {
        free(k);
        vv_error_set(err, -EPROTO, "the daemon sent a malformed schema");
        return NULL;
    }
    k->size = bytes.len;
    k->next = t->schemas;
    t->schemas = k;
    return &k->flat.schema;
}

static int adopt_locked(struct connection *c, struct coder *given, struct varve_table **out,
                        vv_error *err) {
    const uint32_t number = (uint32_t)code_number(given, 0);
    vv_slice schema = SLICE_EMPTY;
    code_slice(given, &schema);
    while (c->tables.len <= number)
        if (!VEC_PUSH(&c->tables, NULL)) return vv_fail_memory(err);
    struct remote_table *t = c->tables.at[number];
    if (!t) {
        t = c->tables.at[number] = malloc(sizeof *t);
        if (!t) return vv_fail_memory(err);
        *t = (struct remote_table){.backend = &remote_backend, .connection = c, .number = number};
    }
    const struct varve_schema *const latest = keep_locked(t, schema, err);
    if (!latest) return vv_error_code(err);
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
            free(first);
        }
        free(t);
    }
    VEC_FREE(&c->tables);
}

/* The lock spans the call, or an older schema could overtake a newer one. */
static int ask_for_table(struct connection *c, struct call call, struct buf *added,
                         struct varve_table **out, vv_error *err) {
    struct reply reply = {0};
    pthread_mutex_lock(&c->tables_mu);
    int status = connection_call(c, call, added, &reply, err);
    if (status == 0) status = adopt_locked(c, &reply.given, out, err);
    pthread_mutex_unlock(&c->tables_mu);
    return reply_end(&reply, status, err);
}

int remote_table_create_split(struct varve *db, const struct varve_schema *schema,
                              const vv_slice *rows, size_t count, struct varve_table **out,
                              vv_error *err) {
    struct buf added = {0};
    put_schema(&added, schema);
    count = VV_MIN(count, VARVE_MAX_SPLITS + 1); /* Enough for the store to refuse. */
    for (size_t i = 0; i < count; i++) buf_put_sized(&added, rows[i]);
    const struct call call = {.method = CALL_TABLE_CREATE, .number = (int64_t)count};
    return ask_for_table(connection_of(db), call, &added, out, err);
}

int remote_table_find_at(struct varve *db, const char *name, int64_t as_of,
                         struct varve_table **out, vv_error *err) {
    const struct call call = {.method = CALL_TABLE_FIND, .name = name, .time = as_of};
    return ask_for_table(connection_of(db), call, NULL, out, err);
}

int remote_table_list(struct varve *db, int64_t as_of, varve_table_visitor *visit, void *context,
                      vv_error *err) {
    struct connection *const c = connection_of(db);
    const struct call call = {.method = CALL_TABLE_LIST, .time = as_of};
    struct reply reply = {0};
    VEC(struct varve_table *) listed = {0};
    pthread_mutex_lock(&c->tables_mu);
    int status = connection_call(c, call, NULL, &reply, err);
    while (status == 0 && cursor_more(&reply.given.in)) {
        struct varve_table *table = NULL;
        status = adopt_locked(c, &reply.given, &table, err);
        if (status == 0 && !VEC_PUSH(&listed, table)) status = vv_fail_memory(err);
    }
    pthread_mutex_unlock(&c->tables_mu);
    status = reply_end(&reply, status, err);
    for (size_t i = 0; status == 0 && i < listed.len; i++) status = visit(context, listed.at[i]);
    VEC_FREE(&listed);
    return status;
}

const struct varve_schema *remote_table_schema(const struct varve_table *table) {
    return remote_table_of(table)->latest;
}

const struct varve_schema *remote_table_schema_at(const struct varve_table *table, int64_t as_of) {
    struct connection *const c = remote_table_of(table)->connection;
    const struct call call = {
        .method = CALL_TABLE_SCHEMA_AT, .table = remote_table_of(table)->number, .time = as_of};
    const struct varve_schema *schema = NULL;
    struct reply reply = {0};
    vv_error ignored;
    if (connection_call(c, call, NULL, &reply, &ignored) > 0) {
        pthread_mutex_lock(&c->tables_mu);
        schema = keep_locked(c->tables.at[call.table], reply.given.in.rest, &ignored);
        pthread_mutex_unlock(&c->tables_mu);
    }
    (void)reply_end(&reply, 0, &ignored);
    return schema;
}

static int change(struct varve_table *table, enum method method, struct buf *added, vv_error *err) {
    const struct call call = {.method = method, .table = remote_table_of(table)->number};
    return ask_for_table(remote_table_of(table)->connection, call, added, &table, err);
}

int remote_table_alter(struct varve_table *table, const struct varve_family *families, size_t count,
                       vv_error *err) {
    const struct varve_schema changes = {.families = families,
                                         .family_count = (uint32_t)VV_MIN(count, UINT32_MAX)};
    struct buf added = {0};
    put_schema(&added, &changes);
    return change(table, CALL_TABLE_ALTER, &added, err);
}

int remote_table_truncate(struct varve_table *table, vv_error *err) {
    return change(table, CALL_TABLE_TRUNCATE, NULL, err);
}

int remote_table_drop(struct varve_table *table, vv_error *err) {
    return change(table, CALL_TABLE_DROP, NULL, err);
}

int remote_compact(struct varve_table *table, vv_error *err) {
    return remote_table_ask(table, (struct call){.method = CALL_COMPACT}, NULL, err);
}

int remote_split(struct varve_table *table, vv_slice row, vv_error *err) {
    return remote_table_ask(table, (struct call){.method = CALL_SPLIT, .column.row = row}, NULL,
                            err);
}

int remote_merge(struct varve_table *table, vv_slice row, vv_error *err) {
    return remote_table_ask(table, (struct call){.method = CALL_MERGE, .column.row = row}, NULL,
                            err);
}
