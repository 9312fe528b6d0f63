#include "cluster/metastore/sweep_set.h"
#include "cluster/regionserver/node_state.h"
#include "cluster/storage/env_rados.h"
#include "cluster/storage/fencing.h"

/* A node stores an upper bound on the times that it has shown, for its successor's clock to start
 * from. The bound is put this far ahead, so it is stored about this often. That must be less than a
 * lease, or the successor would start with a clock that is ahead. */
#define UPPER_BOUND_LEAD_NS VV_NS_PER_S

static struct node *node_of(void *shared) {
    return VV_CONTAINER(shared, struct node, shared);
}

/* ---- What the regions ask of it ---- */

static int check_lease(void *shared, vv_error *err) {
    struct node *const n = node_of(shared);
    return writer_id_check(&n->writer, err) < 0 ? vv_error_code(err) : lease_check(n->lease, err);
}

/* A dedup record may describe a commit that is not yet durable, so sync between copying the records
 * and storing them. */
static int keep_dedup_records(void *shared, int64_t flushed, vv_error *err) {
    struct node *const n = node_of(shared);
    struct buf encoded = {0};
    dedup_records_encode(&n->dedup_records, flushed, &encoded);
    int status = region_set_sync(regions_of(n), err);
    if (status == 0) status = dedup_records_store(&n->writer, n->writer.node, &encoded, err);
    buf_free(&encoded);
    return status;
}

/* ---- Serving ---- */

static int raise_upper_bound(struct node *n, vv_error *err) {
    const int64_t now = region_set_now(regions_of(n));
    if (now <= n->upper_bound) return 0;
    pthread_mutex_lock(&n->upper_bound_mu);
    const int64_t next = now + UPPER_BOUND_LEAD_NS;
    const bool is_due = now > n->upper_bound;
    const int status =
        is_due ? membership_set_upper_bound(&n->writer, n->writer.node, next, err) : 0;
    if (is_due && status == 0) n->upper_bound = next;
    pthread_mutex_unlock(&n->upper_bound_mu);
    return status;
}

int node_make_durable(struct node *n, vv_error *err) {
    if (region_set_check_running(regions_of(n), err) < 0) return vv_error_code(err);
    /* After a failed sync the memstores have commits that the log may never get, so the node must
     * stop. */
    if (region_set_sync(regions_of(n), err) < 0) return region_set_stop(regions_of(n), err);
    return raise_upper_bound(n, err) < 0 ? vv_error_code(err) : check_lease(&n->shared, err);
}

int node_load_sweep_set(struct node *n, vv_error *err) {
    struct mark_bitmap next = {0};
    if (sweep_set_load(n->cluster->pool, &next, NULL, err) < 0) return vv_error_code(err);
    /* The old set no longer refuses its blobs, so drop the cached indexes of their packs, which may
     * still list them. */
    for (size_t i = 0; i < n->sweep_set.packs.len; i++)
        packs_forget(n->shared.db->packs, n->sweep_set.packs.at[i].id);
    mark_bitmap_free(&n->sweep_set);
    n->sweep_set = next;
    blob_pins_refuse(&n->shared.db->blob_pins, &n->sweep_set);
    return 0;
}

struct varve *node_store(const struct node *n) {
    return n->shared.db;
}

const struct endpoint *node_endpoint(const struct node *n) {
    return &n->endpoint;
}

int node_check(struct node *n, vv_error *err) {
    return shared_store_check(&n->shared, n->lease, err);
}

int node_check_context(void *node, vv_error *err) {
    return node_check(node, err);
}

/* ---- Joining ---- */

static void node_free(struct node *n) {
    if (n->peers) peers_interrupt(n->peers);
    if (n->shared.db) region_set_interrupt(regions_of(n));
    listener_close(n->listener);
    peers_free(n->peers);
    shared_store_close(&n->shared);
    mark_bitmap_free(&n->sweep_set);
    dedup_records_destroy(&n->dedup_records);
    pthread_mutex_destroy(&n->upper_bound_mu);
    free(n);
}

/* The upper bound goes first: if it is 0, a recovery knows that the log is not needed. */
static int deregister(struct node *n, vv_error *err) {
    if (membership_set_upper_bound(&n->writer, n->writer.node, 0, err) < 0 ||
        (n->shared.env && env_rados_remove_log(n->shared.env, err) < 0))
        return vv_error_code(err);
    return fence_and_remove_node(&n->writer, n->writer.node, err);
}

static int open_store(struct node *n, const struct node_options *options, vv_error *err) {
    const struct embedding how = {.work = EMBEDDED_THREADS,
                                  .key = options->key,
                                  .has_blob_index = options->role == ROLE_MOUNT};
    int64_t lower_bound = 0;
    if (shared_store_init(&n->shared, &n->writer, n->writer.node, err) < 0)
        return vv_error_code(err);
    n->shared.sharing.is_joining = true;
    n->shared.sharing.syncs_light_work = options->role == ROLE_MOUNT;
    n->shared.sharing.check_lease = check_lease;
    n->shared.sharing.keep_notes = keep_dedup_records;
    if (membership_get_lower_bound(n->cluster->pool, &lower_bound, err) < 0 ||
        shared_store_open(&n->shared, &options->store, how, err) < 0)
        return vv_error_code(err);
    clock_raise(shared_clock(regions_of(n)), lower_bound);
    n->peers = peers_new(n->cluster, shared_clock(regions_of(n)));
    if (!n->peers) return vv_fail_memory(err);
    /* The upper bound comes last, since it tells a recovery that there is a log. */
    if (node_load_sweep_set(n, err) < 0 ||
        keep_dedup_records(&n->shared, region_set_now(regions_of(n)), err) < 0)
        return vv_error_code(err);
    return raise_upper_bound(n, err);
}

/* A node joins and then checks that no command has exclusive access. Such a command takes its lock
 * and then looks for nodes. So at least one of the two sees the other. */
static int join(struct node *n, const struct node_options *options, vv_error *err) {
    if (listener_open(n->cluster->tls, options->listen, &n->listener, err) < 0 ||
        membership_check_open(n->cluster->pool, n->lease, err) < 0)
        return vv_error_code(err);
    n->endpoint = *listener_endpoint(n->listener);
    if (membership_join(&n->writer, lease_id(n->lease), options->role, &n->endpoint, err) < 0)
        return vv_error_code(err);
    if (membership_check_open(n->cluster->pool, n->lease, err) == 0 &&
        open_store(n, options, err) == 0)
        return listener_start(n->listener, exchange_handle, n, err);
    vv_error ignored; /* If this fails, the master removes the node. */
    (void)deregister(n, &ignored);
    return vv_error_code(err);
}

int node_join(struct cluster_handle *cluster, struct lease *lease,
              const struct node_options *options, struct node **out, vv_error *err) {
    struct node *const n = calloc(1, sizeof *n);
    if (!n) return vv_fail_memory(err);
    n->cluster = cluster;
    n->lease = lease;
    n->writer.pool = cluster->pool;
    dedup_records_init(&n->dedup_records);
    pthread_mutex_init(&n->upper_bound_mu, NULL);
    if (join(n, options, err) < 0) {
        node_free(n);
        return vv_error_code(err);
    }
    *out = n;
    return 0;
}

/* ---- Leaving ---- */

/* Picks a live region server at random, so that the regions stay in service even without a master.
 * If there is one, it balances them later. */
static uint64_t choose_successor(struct node *n) {
    node_list nodes = {0};
    object_ids alive = {0};
    uint64_t successor = 0;
    vv_error ignored;
    if (membership_list(n->cluster->pool, &nodes, &ignored) < 0 ||
        lease_list(n->lease, true, &alive, &ignored) < 0)
        nodes.len = 0;
    for (uint32_t i = 0, seen = 0; i < nodes.len; i++) {
        const struct node_record *const other = &nodes.at[i];
        if (other->role == ROLE_SERVER && !other->is_fenced && other->id != n->writer.node &&
            object_ids_have(&alive, other->id) && arc4random_uniform(++seen) == 0)
            successor = other->id;
    }
    VEC_FREE(&nodes);
    VEC_FREE(&alive);
    return successor;
}

static int leave(struct node *n, vv_error *err) {
    struct region_set *const set = regions_of(n);
    /* Do most of the flushing while the node still serves. */
    if (node_check(n, err) < 0 || region_set_sync(set, err) < 0 || region_set_flush(set, err) < 0)
        return vv_error_code(err);
    region_set_interrupt(set);
    listener_close(n->listener);
    n->listener = NULL;
    packs_retire(n->shared.db->packs);
    /* The refresh loads the regions that the node has been given but not yet asked for, so that
     * those are handed over too. */
    if (packs_sync(n->shared.db->packs, err) < 0 || shared_refresh(set, REFRESH_REGIONS, err) < 0 ||
        shared_hand_over(set, NULL, 0, choose_successor(n), err) < 0 ||
        keep_dedup_records(&n->shared, region_set_now(set), err) < 0)
        return vv_error_code(err);
    return deregister(n, err);
}

int node_leave(struct node *n, vv_error *err) {
    const int status = leave(n, err);
    n->writer.is_lost = true; /* Whatever is still under way stops here. */
    node_free(n);
    return status;
}
