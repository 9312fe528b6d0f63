/* The master's answers to its clients. */
#include "base/thread.h"
#include "cluster/client/pause.h"
#include "cluster/master/state.h"
#include "cluster/regionserver/hybrid_timestamp.h"
#include "region/catalog/table_handle.h"
#include "rpc/protocol.h"
#include "table/gc.h"

#define SEND_NS VV_NS_PER_MINUTE

struct request {
    struct master *master;
    const Cluster__Call *call;
    struct varve_table *table; /* The mirror's. */
    struct flat_schema flat;
    VEC(vv_slice) rows;
    int64_t number;
};

/* ---- Schemas ---- */

static int alter(struct request *r, vv_error *err) {
    struct region_set *const mirror = mirror_of(r->master->client);
    switch (r->call->method) {
    case CLUSTER__METHOD__CREATE:
        return region_set_create_table(mirror, &r->flat.schema, r->rows.at, r->rows.len, &r->table,
                                       err);
    case CLUSTER__METHOD__ALTER:
        return region_set_alter(r->table, r->flat.families, r->flat.schema.family_count, err);
    case CLUSTER__METHOD__TRUNCATE:
        return region_set_truncate(r->table, err);
    default:
        return region_set_drop(r->table, err);
    }
}

static int alter_in_pause(void *request, vv_error *err) {
    struct region_set *const mirror = mirror_of(((struct request *)request)->master->client);
    if (alter(request, err) < 0) return vv_error_code(err);
    shared_compact_catalog(mirror);
    vv_error ignored; /* It stands; and the next change posts this second too. */
    (void)region_set_sync(mirror, &ignored);
    return 0;
}

static int read_schema(struct request *r, vv_error *err) {
    struct coder given = {.in = cursor_over(slice_of_field(r->call->packed))};
    if (r->call->method == CLUSTER__METHOD__CREATE || r->call->method == CLUSTER__METHOD__ALTER)
        code_schema(&given, &r->flat);
    for (int64_t i = 0; i < r->call->number && !given.in.bad; i++)
        if (!VEC_PUSH(&r->rows, cursor_sized(&given.in))) return vv_fail_memory(err);
    if (given.in.bad) return fail_malformed_call(err);
    const bool is_users = r->call->method == CLUSTER__METHOD__CREATE && !r->call->is_own;
    return is_users ? db_refuse_system(&r->flat.schema, err) : 0;
}

static int change_schema(struct request *r, vv_error *err) {
    const struct pause pause = {.work = alter_in_pause, .context = r};
    if (read_schema(r, err) < 0 || pause_run(r->master->client, &pause, err) < 0)
        return vv_error_code(err);
    r->number = r->table->id;
    vv_error ignored; /* The next round does it. */
    if (r->call->method == CLUSTER__METHOD__CREATE) (void)master_assign(r->master, &ignored);
    return 0;
}

/* ---- The rest ---- */

static int erase(const struct request *r, vv_error *err) {
    const struct shared_store *const mirror = &r->master->client->mirror;
    struct coder given = {.in = cursor_over(slice_of_field(r->call->packed))};
    VEC(struct varve_erasure) places = {0};
    int status = 0;
    while (status == 0 && cursor_more(&given.in)) {
        struct varve_erasure place = {0};
        uint32_t table = 0;
        code_erasure(&given, &table, &place);
        status = given.in.bad ? fail_malformed_call(err)
                              : shared_store_find_table(mirror, table, &place.table, err);
        if (status == 0) status = gc_check_erasure(mirror->db, &place, err);
        if (status == 0 && !VEC_PUSH(&places, place)) status = vv_fail_memory(err);
    }
    if (status == 0) status = gc_erase(&r->master->gc, places.at, places.len, err);
    VEC_FREE(&places);
    return status;
}

static int collect(struct request *r, vv_error *err) {
    uint64_t freed = 0;
    const int status = gc_collect(&r->master->gc, &freed, err);
    r->number = (int64_t)freed;
    return status;
}

static int dispatch(struct request *r, vv_error *err) {
    struct master *const m = r->master;
    if (shared_refresh(mirror_of(m->client), REFRESH_TABLES, err) < 0 ||
        shared_store_find_table(&m->client->mirror, r->call->table, &r->table, err) < 0)
        return vv_error_code(err);
    switch (r->call->method) {
    case CLUSTER__METHOD__CREATE:
    case CLUSTER__METHOD__ALTER:
    case CLUSTER__METHOD__TRUNCATE:
    case CLUSTER__METHOD__DROP:
        return change_schema(r, err);
    case CLUSTER__METHOD__MERGE:
        return master_merge(m, r->table, slice_of_field(r->call->row), err);
    case CLUSTER__METHOD__COLLECT:
        return collect(r, err);
    case CLUSTER__METHOD__ERASE:
        return erase(r, err);
    case CLUSTER__METHOD__RECONCILE:
        master_wake(m, DUTY_WATCH);
        master_wake(m, DUTY_BALANCE);
        return 0;
    default:
        return vv_fail(err, -EOPNOTSUPP, "the master does not know that call; upgrade it");
    }
}

static int admit(struct master *m, const Cluster__Call *call, vv_error *err) {
    if (call->node != m->client->writer.node)
        return vv_fail(err, -EREMOTE, "another master listens at %s now", m->endpoint.text);
    if (master_check(m, err) < 0) return err->code = -EAGAIN;
    return hybrid_timestamp_observe(shared_clock(mirror_of(m->client)), call->stamp, err);
}

int master_handle(void *master, struct channel *channel, const Cluster__Call *call, vv_error *err) {
    struct request r = {.master = master, .call = call};
    vv_error failure;
    int status = admit(master, call, &failure);
    if (status == 0) {
        status = dispatch(&r, &failure);
        VEC_FREE(&r.rows);
        /* A master that is lost cannot tell whether its last change was made. */
        if (status < 0 && master_check(master, err) < 0) return vv_error_code(err);
    }
    Cluster__HybridTimestamp stamp = stamp_of(shared_clock(mirror_of(r.master->client)));
    Cluster__Answer answer;
    cluster__answer__init(&answer);
    answer.status = status == -ECANCELED ? -EAGAIN : status; /* The next master can do it. */
    answer.message = wire_string(status < 0 ? failure.msg : "");
    answer.stamp = &stamp;
    answer.number = r.number;
    int64_t deadline_ns = thread_now_ns() + SEND_NS;
    return channel_send(channel, &answer.base, patience_until(&deadline_ns), err);
}
