/* The master's answers to its clients. */
#include "cluster/client/pause.h"
#include "cluster/master/master.h"
#include "cluster/regionserver/hybrid_timestamp.h"
#include "region/catalog/schema.h"
#include "region/catalog/table_handle.h"
#include "table/gc.h"

struct request {
    struct master *master;
    const Wire__Call *call;
    struct varve_table *table; /* The mirror's. */
    Wire__Answer answer;
};

/* ---- Schemas ---- */

static int create(struct request *r, vv_error *err) {
    struct create_table_arguments given;
    wire_to_create_table(r->call->table_create, &given);
    return region_set_create_table(mirror_of(r->master->client), given.schema, given.rows,
                                   given.row_count, &r->table, err);
}

static int alter(struct request *r, vv_error *err) {
    struct schema_space space;
    const struct varve_schema *const changes = wire_to_schema(r->call->table_alter, &space);
    return region_set_alter(r->table, changes->families, changes->family_count, err);
}

static int make_clone(struct request *r, const Wire__CloneTable *asked, vv_error *err) {
    if (r->call->kind_case == WIRE__CALL__KIND_TABLE_CLONE)
        return varve_table_clone(r->table, asked->name, asked->as_of, &r->table, err);
    return region_set_clone(r->table, asked->name, asked->as_of, &r->table, err);
}

static int change_catalog(struct request *r, vv_error *err) {
    switch (r->call->kind_case) {
    case WIRE__CALL__KIND_TABLE_CREATE:
        return create(r, err);
    case WIRE__CALL__KIND_TABLE_CLONE:
        return make_clone(r, r->call->table_clone, err);
    case WIRE__CALL__KIND_SYSTEM_TABLE_CLONE:
        return make_clone(r, r->call->system_table_clone, err);
    case WIRE__CALL__KIND_TABLE_ALTER:
        return alter(r, err);
    case WIRE__CALL__KIND_TABLE_TRUNCATE:
        return region_set_truncate(r->table, err);
    case WIRE__CALL__KIND_SYSTEM_TABLE_DESTROY:
        return region_set_destroy(r->table, err);
    default:
        return region_set_drop(r->table, err);
    }
}

static int alter_in_pause(void *request, vv_error *err) {
    struct region_set *const mirror = mirror_of(((struct request *)request)->master->client);
    if (change_catalog(request, err) < 0) return vv_error_code(err);
    shared_compact_catalog(mirror);
    /* The change stands, and the next one posts this second to the change index too. */
    vv_error ignored;
    (void)region_set_sync(mirror, &ignored);
    return 0;
}

static int change_schema(struct request *r, vv_error *err) {
    return pause_run(r->master->client, &(struct pause){.work = alter_in_pause, .context = r}, err);
}

static int assign_new_table(struct request *r) {
    r->answer.table_id = r->table->id;
    vv_error ignored; /* The next round of assigning tries again. */
    (void)master_assign(r->master, &ignored);
    return 0;
}

static int create_table(struct request *r, vv_error *err) {
    const Wire__CreateTable *const asked = r->call->table_create;
    struct schema_space space;
    if ((!asked->is_system_table &&
         db_refuse_system(wire_to_schema(asked->schema, &space), err) < 0) ||
        change_schema(r, err) < 0)
        return vv_error_code(err);
    return assign_new_table(r);
}

/* The clone's server may have only the ancestors' files to go by, so the pause flushes. The first
 * flush leaves it little to do. */
static int clone_table(struct request *r, vv_error *err) {
    struct client *const c = r->master->client;
    const struct pause pause = {.flushes = true, .work = alter_in_pause, .context = r};
    if (varve_flush(client_handle(c), err) < 0 || pause_run(c, &pause, err) < 0)
        return vv_error_code(err);
    return assign_new_table(r);
}

/* The mount has checked the lock, which takes a scan of its regions. */
static int destroy_table(struct request *r, vv_error *err) {
    if (!schema_is_system(r->table->schema)) return wire_fail_malformed_call(err);
    if (change_schema(r, err) < 0) return vv_error_code(err);
    r->master->gc.is_requested = true;
    return 0;
}

/* ---- The rest ---- */

static int erase(const struct request *r, vv_error *err) {
    const struct shared_store *const mirror = &r->master->client->mirror;
    const Wire__Erase *const asked = r->call->erase;
    struct varve_erasure *const places = calloc(asked->n_places + 1, sizeof *places);
    int status = places ? 0 : vv_fail_memory(err);
    for (size_t i = 0; status == 0 && i < asked->n_places; i++) {
        places[i] = wire_to_erasure(asked->places[i]);
        status = shared_store_find_table(mirror, asked->places[i]->table, &places[i].table, err);
        if (status == 0) status = gc_check_erasure(mirror->db, &places[i], err);
    }
    if (status == 0) status = gc_erase(&r->master->gc, places, asked->n_places, err);
    free(places);
    return status;
}

static int dispatch(struct request *r, vv_error *err) {
    struct master *const m = r->master;
    if (shared_refresh(mirror_of(m->client), REFRESH_TABLES, err) < 0 ||
        shared_store_find_table(&m->client->mirror, r->call->table, &r->table, err) < 0)
        return vv_error_code(err);
    switch (r->call->kind_case) {
    case WIRE__CALL__KIND_TABLE_CREATE:
        return create_table(r, err);
    case WIRE__CALL__KIND_TABLE_CLONE:
    case WIRE__CALL__KIND_SYSTEM_TABLE_CLONE:
        return clone_table(r, err);
    case WIRE__CALL__KIND_TABLE_ALTER:
    case WIRE__CALL__KIND_TABLE_TRUNCATE:
    case WIRE__CALL__KIND_TABLE_DROP:
        return change_schema(r, err);
    case WIRE__CALL__KIND_SYSTEM_TABLE_DESTROY:
        return destroy_table(r, err);
    case WIRE__CALL__KIND_MERGE:
        return master_merge(m, r->table, wire_slice(r->call->merge), err);
    case WIRE__CALL__KIND_GC:
        return gc_collect(&m->gc, &r->answer.freed_bytes, err);
    case WIRE__CALL__KIND_ERASE:
        return erase(r, err);
    case WIRE__CALL__KIND_RECONCILE:
        master_wake(m, DUTY_FAILOVER);
        master_wake(m, DUTY_BALANCE);
        return 0;
    default:
        return wire_fail_unknown_call("the master", err);
    }
}

static int admit(struct master *m, const Wire__Call *call, vv_error *err) {
    if (call->node != m->client->writer.node)
        return vv_fail(err, -EREMOTE, "another master listens at %s now", m->endpoint.text);
    if (master_check(m, err) < 0) return err->code = -EAGAIN;
    return hybrid_timestamp_observe(shared_clock(mirror_of(m->client)), call->timestamp, err);
}

int master_handle(void *master, struct channel *channel, const Wire__Call *call, vv_error *err) {
    struct request r = {.master = master, .call = call};
    wire__answer__init(&r.answer);
    vv_error failure;
    int status = admit(master, call, &failure);
    if (status == 0) {
        status = dispatch(&r, &failure);
        /* A master that has lost its lease cannot tell whether the change was made, so it does not
         * answer. */
        if (status < 0 && master_check(master, err) < 0) return vv_error_code(err);
    }
    if (status == -ECANCELED)
        status = -EAGAIN; /* This master is stopping, and the next can do it. */
    return listener_answer(channel, shared_clock(mirror_of(r.master->client)), r.answer, status,
                           &failure, err);
}
