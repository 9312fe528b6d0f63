/* Opens and closes a cluster's handle. */
#include <stdio.h>

#include "base/log.h"
#include "cluster/client/changes_table.h"
#include "cluster/client/cluster.h"
#include "cluster/client/node_calls.h"
#include "region/catalog/schema.h"
#include "region/catalog/table_handle.h"

/* The mirror needs little, since the handle's node reads the blobs. */
#define WRITERS_MIRROR_CACHE_BYTES (16 * VV_MIB)

struct varve *cluster_system_store(struct varve *db) {
    const struct client *const c = client_of(db);
    return c->node ? node_store(c->node) : c->mirror.db;
}

bool cluster_system_tables_are_remote(struct varve *db) {
    return client_of(db)->node == NULL;
}

const struct backend cluster_backend = {
#define CLUSTER_ENTRY(result, name, ...) .name = cluster_##name,
    BACKEND_CALLS(CLUSTER_ENTRY)
#undef CLUSTER_ENTRY
};

/* ---- A handle that writes the filesystem. It joins as a node, and the master gives it the
 * filesystem's regions. So its commits wait for no network, and reach its log as they are synced.
 * ---- */

bool client_is_of_filesystem(const struct varve_schema *schema) {
    return schema_is_system(schema) && strcmp(schema->name, SNAPSHOTS_TABLE) != 0 &&
           strcmp(schema->name, CHANGES_TABLE) != 0;
}

static int find_missing(void *node, const struct varve_table *table, uint64_t region,
                        vv_slice from_row, uint64_t owner) {
    (void)region, (void)from_row;
    return client_is_of_filesystem(table->schema) && owner != *(const uint64_t *)node;
}

static int try_taking_over(struct client *c, vv_error *err) {
    struct region_set *const set = node_store(c->node)->regions;
    uint64_t self = lease_id(c->lease);
    if (node_check(c->node, err) < 0 || shared_refresh(set, REFRESH_REGIONS, err) < 0)
        return vv_error_code(err);
    if (shared_visit_regions(set, find_missing, &self) == 0) return shared_check_loaded(set, err);
    if (client_ask_master(c, WIRE_EMPTY_CALL(RECONCILE), CALL_IDEMPOTENT, NULL, err) < 0)
        return vv_error_code(err);
    return vv_fail(err, -EAGAIN, "the master has not passed on the filesystem; see its log");
}

int client_await_filesystem(struct client *c, vv_error *err) {
    struct retry retry = retry_begin(c);
    int status = 0;
    do {
        status = try_taking_over(c, err);
    } while (retry_again(&retry, &status, err));
    return status;
}

/* The master must be able to reach this node, so by default it listens on the address that leads to
 * the master. */
static int choose_where_to_listen(struct client *c, struct endpoint *out, vv_error *err) {
    const char *const chosen = getenv("VARVE_LISTEN");
    if (chosen && *chosen) {
        (void)snprintf(out->text, sizeof out->text, "%s", chosen);
        return 0;
    }
    struct retry retry = retry_begin(c);
    struct node_record master;
    int status = 0;
    do {
        status = client_find_master(c, &master, err);
    } while (retry_again(&retry, &status, err));
    return status < 0 ? status : tcp_find_own_host(&master.endpoint, out, err);
}

static int become_writer(struct client *c, const struct varve_options *options, vv_error *err) {
    struct endpoint where;
    const struct node_options joining = {ROLE_MOUNT, where.text, *options, c->mirror.env->key};
    if (lease_open(&c->cluster->address, &c->cluster->key, LEASE_OF_MOUNT_MS, &c->lease, err) < 0 ||
        lease_lock_waiting(c->lease, LOCK_WRITER, options->purpose, options->lock_wait_ms, err) <
            0 ||
        choose_where_to_listen(c, &where, err) < 0 ||
        node_join(c->cluster, c->lease, &joining, &c->node, err) < 0)
        return vv_error_code(err);
    node_store(c->node)->cluster_client = client_handle(c);
    lease_end_with(c->lease, node_check_context, c->node);
    return client_await_filesystem(c, err);
}

/* ---- Any handle ---- */

int cluster_close(struct varve *db, vv_error *err) {
    struct client *const c = client_of(db);
    int status = 0;
    posted_pins_destroy(&c->pins);
    if (c->node) {
        lease_end_with(c->lease, NULL, NULL);
        status = varve_sync(node_store(c->node), err);
        vv_error cause;
        if (node_leave(c->node, &cause) < 0 && status == 0)
            vv_log(VV_LOG_WARNING, "the log stays, for the master to recover: %s", cause.msg);
    }
    lease_close(c->lease);
    peers_free(c->peers);
    shared_store_close(&c->mirror);
    for (size_t i = 0; i < c->tables.len; i++) free(c->tables.at[i]);
    VEC_FREE(&c->tables);
    VEC_FREE(&c->sequences);
    if (c->owns_cluster) cluster_handle_close(c->cluster);
    pthread_mutex_destroy(&c->mu);
    free(c);
    return status;
}

static int open_mirror(struct client *c, const struct varve_options *options, vv_error *err) {
    if (shared_store_init(&c->mirror, &c->writer, 0, err) < 0) return vv_error_code(err);
    c->mirror.sharing.visit_seconds = client_visit_seconds;
    if (shared_store_open(&c->mirror, options,
                          (struct embedding){.work = EMBEDDED_INLINE, .key = c->cluster->data_key},
                          err) < 0)
        return vv_error_code(err);
    c->peers = peers_new(c->cluster, shared_clock(mirror_of(c)));
    return c->peers ? 0 : vv_fail_memory(err);
}

static int fail_opening(struct client *c, vv_error *err) {
    vv_error ignored;
    (void)cluster_close(client_handle(c), &ignored);
    return vv_error_code(err);
}

int client_new(struct cluster_handle *cluster, const struct varve_options *options,
               struct client **out, vv_error *err) {
    struct client *const c = malloc(sizeof *c);
    if (!c) return vv_fail_memory(err);
    *c = (struct client){.backend = &cluster_backend,
                         .cluster = cluster,
                         .is_read_only = options->read_only,
                         .writer.pool = cluster->pool};
    pthread_mutex_init(&c->mu, NULL);
    posted_pins_init(&c->pins, c);
    if (open_mirror(c, options, err) < 0) return fail_opening(c, err);
    *out = c;
    return 0;
}

static int open_at(struct cluster_handle *cluster, const struct varve_options *options, bool writes,
                   struct client **out, vv_error *err) {
    struct varve_options of_mirror = *options;
    if (writes) of_mirror.cache_bytes = WRITERS_MIRROR_CACHE_BYTES;
    if ((options->exclusive && cluster_handle_cache_on_disk(cluster, err) < 0) ||
        client_new(cluster, &of_mirror, out, err) < 0)
        return vv_error_code(err);
    if (options->mode == VARVE_CREATE_NEW)
        vv_error_set(err, -EEXIST, "there is a store already");
    else if (!writes || become_writer(*out, options, err) == 0)
        return 0;
    return fail_opening(*out, err);
}

static int open_address(const char *address, const struct varve_options *options, bool writes,
                        struct varve **out, vv_error *err) {
    struct cluster_handle *cluster = NULL;
    struct client *c = NULL;
    if (cluster_handle_open(address, NULL, &cluster, err) < 0 ||
        open_at(cluster, options, writes, &c, err) < 0) {
        cluster_handle_close(cluster);
        return vv_error_code(err);
    }
    c->owns_cluster = true;
    *out = client_handle(c);
    return 0;
}

int cluster_open(const char *address, const struct varve_options *options, struct varve **out,
                 vv_error *err) {
    return open_address(address, options, options->exclusive && !options->read_only, out, err);
}

int cluster_follow(const char *address, const struct varve_options *options, struct varve **out,
                   vv_error *err) {
    return open_address(address, options, false, out, err);
}

int client_check_writable(const struct client *c, vv_error *err) {
    return c->is_read_only ? vv_fail(err, -EROFS, "the store is open only for reading") : 0;
}
