/* The calls that describe a cluster's store as a whole. None of them needs a master. */
#include "cluster/client/cluster_view.h"
#include "cluster/client/node_calls.h"
#include "cluster/metastore/owners.h"
#include "cluster/storage/env_rados.h"
#include "region/space.h"
#include "table/snapshots.h"

enum {
    SPACE_ATTEMPTS = 2
};

static int add_node_status(void *status, const Wire__Answer *answer, vv_error *err) {
    (void)err;
    struct varve_status *const sum = status;
    const Wire__NodeStatus *const node = answer->node_status;
    if (!node) return 0;
    sum->last_commit = VV_MAX(sum->last_commit, node->last_commit);
    sum->log_bytes += node->log_bytes;
    sum->memstore_bytes += node->memstore_bytes;
    return 0;
}

int cluster_status(struct varve *db, struct varve_status *out, vv_error *err) {
    struct client *const c = client_of(db);
    struct cluster_view view;
    if (view_open(c, (struct view_options){.depth = VIEW_SIZES}, &view, err) < 0 ||
        view_close(&view, varve_status(view.db, out, err), err) < 0)
        return vv_error_code(err);
    out->cache_bytes = cache_used_bytes(system_store(db)->cache);
    client_ask_all_briefly(c, WIRE_EMPTY_CALL(PING), add_node_status, out);
    out->clock_lead_ns = clock_lead(shared_clock(mirror_of(c)));
    return 0;
}

int cluster_statistics(struct varve *db, struct varve_statistics *out, vv_error *err) {
    struct cluster_view view;
    if (view_open(client_of(db), (struct view_options){.depth = VIEW_SIZES}, &view, err) < 0 ||
        view_close(&view, varve_statistics(view.db, out, err), err) < 0)
        return vv_error_code(err);
    const struct cache_counts counts = cache_count(system_store(db)->cache);
    out->cache_hits = counts.hits;
    out->cache_misses = counts.misses;
    return 0;
}

static int count_answer(void *count, const Wire__Answer *answer, vv_error *err) {
    (void)answer, (void)err;
    ++*(size_t *)count;
    return 0;
}

/* Returns whether every node has flushed. One that is down or busy must not hold up a status. */
static int flush_briefly(struct client *c, vv_error *err) {
    size_t answers = 0;
    size_t expected = 0;
    node_list nodes = {0};
    client_ask_all_briefly(c, WIRE_EMPTY_CALL(FLUSH), count_answer, &answers);
    const int status = membership_list(c->cluster->pool, &nodes, err);
    for (size_t i = 0; i < nodes.len; i++) expected += role_has_regions(nodes.at[i].role);
    VEC_FREE(&nodes);
    return status < 0 ? status : answers >= expected;
}

/* A view has no memstores, so the nodes flush first. It does not lock the files, which would make
 * it wait for a collection; if a compaction removes one meanwhile, that looks like damage. */
int cluster_system_measure_space(struct varve *db, struct space *out, vv_error *err) {
    const int is_flushed = flush_briefly(client_of(db), err);
    if (is_flushed < 0) return is_flushed;
    for (int attempt = 1;; attempt++) {
        struct cluster_view view;
        if (view_open(client_of(db), (struct view_options){.depth = VIEW_SIZES}, &view, err) < 0 ||
            view_close(&view, system_measure_space(view.db, out, err), err) < 0)
            return vv_error_code(err);
        if (!out->has_met_damage || attempt == SPACE_ATTEMPTS) break;
    }
    /* The blobs of a node's unflushed commits would pass for garbage. */
    if (!is_flushed) out->garbage_bytes = 0;
    out->is_estimate |= !is_flushed;
    return 0;
}

int cluster_gc_estimate_tiers(struct varve *db, const struct varve_retention *policy,
                              uint64_t *bytes, vv_error *err) {
    struct cluster_view view;
    if (view_open(client_of(db), (struct view_options){.depth = VIEW_FLUSHED}, &view, err) < 0)
        return vv_error_code(err);
    return view_close(&view, varve_gc_estimate_tiers(view.db, policy, bytes, err), err);
}

int cluster_snapshot_holdings(struct varve *db, varve_holding_visitor *visit, void *context,
                              vv_error *err) {
    const int has_any = snapshots_exist(db, err);
    if (has_any <= 0) return has_any;
    struct cluster_view view;
    if (view_open(client_of(db), (struct view_options){.depth = VIEW_FLUSHED}, &view, err) < 0)
        return vv_error_code(err);
    return view_close(&view, varve_snapshot_holdings(view.db, visit, context, err), err);
}

/* ---- Who has what ---- */

struct region_listing {
    ownership_list owners;
    node_list nodes;
    varve_region_visitor *visit;
    void *context;
};

static int read_owners(struct client *c, struct region_listing *out, vv_error *err) {
    if (owners_read(c->cluster->pool, &out->owners, err) < 0) return vv_error_code(err);
    return membership_list(c->cluster->pool, &out->nodes, err);
}

static void free_listing(struct region_listing *listing) {
    VEC_FREE(&listing->owners);
    VEC_FREE(&listing->nodes);
}

static int add_server(void *context, const struct varve_region *found) {
    const struct region_listing *const listing = context;
    const struct node_record *const owner =
        membership_among(&listing->nodes, ownership_among(&listing->owners, found->id).node);
    struct varve_region region = *found;
    if (owner && !owner->is_fenced) region.server = owner->endpoint.text;
    return listing->visit(listing->context, &region);
}

int cluster_region_list(struct varve *db, varve_region_visitor *visit, void *context,
                        vv_error *err) {
    struct region_listing listing = {.visit = visit, .context = context};
    struct cluster_view view;
    if (view_open(client_of(db), (struct view_options){.depth = VIEW_MANIFESTS}, &view, err) < 0)
        return vv_error_code(err);
    int status = read_owners(client_of(db), &listing, err);
    if (status == 0) status = varve_region_list(view.db, add_server, &listing, err);
    free_listing(&listing);
    return view_close(&view, status, err);
}

struct tally {
    uint64_t node;
    uint32_t regions;
};

static int count_region(void *context, const struct varve_table *table, uint64_t region,
                        vv_slice from_row, uint64_t owner) {
    (void)table, (void)region, (void)from_row;
    struct tally *const tally = context;
    tally->regions += owner == tally->node;
    return 0;
}

int cluster_system_visit_nodes(struct varve *db, system_node_visitor *visit, void *context,
                               vv_error *err) {
    struct client *const c = client_of(db);
    node_list nodes = {0};
    int status = shared_refresh(mirror_of(c), REFRESH_REGIONS, err);
    if (status == 0) status = membership_list(c->cluster->pool, &nodes, err);
    for (size_t i = 0; status == 0 && i < nodes.len; i++) {
        const struct node_record *const node = &nodes.at[i];
        struct tally tally = {.node = node->id};
        (void)shared_visit_regions(mirror_of(c), count_region, &tally);
        status = visit(context,
                       &(struct system_node){role_name(node->role), node->endpoint.text, node->host,
                                             node->pid, node->is_fenced, tally.regions});
    }
    VEC_FREE(&nodes);
    return status;
}

static int visit_log(struct client *c, uint64_t node, system_log_visitor *visit, void *context,
                     vv_error *err) {
    /* With a node's writer id, opening the log would fence its owner. */
    struct writer_id reader = {.pool = c->cluster->pool};
    struct env *const env = env_rados_new(&reader, (struct env_rados_options){.log_owner = node});
    if (!env) return vv_fail_memory(err);
    env->key = c->mirror.env->key;
    const int status = visit(context, env, err);
    env->ops->destroy(env);
    return status;
}

int cluster_system_visit_logs(struct varve *db, system_log_visitor *visit, void *context,
                              vv_error *err) {
    struct client *const c = client_of(db);
    node_list nodes = {0};
    int status = cluster_sync(db, err);
    if (status == 0) status = shared_refresh(mirror_of(c), REFRESH_TABLES, err);
    if (status == 0) status = membership_list(c->cluster->pool, &nodes, err);
    for (size_t i = 0; status == 0 && i < nodes.len; i++)
        if (role_has_regions(nodes.at[i].role))
            status = visit_log(c, nodes.at[i].id, visit, context, err);
    VEC_FREE(&nodes);
    return status;
}
