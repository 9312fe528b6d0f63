/* A handle that writes the filesystem. It joins as a node, and the master gives it the
 * filesystem's regions; so its commits wait for no network, and reach its log as they are synced.
 */
#include <stdio.h>

#include "cluster/client/node_calls.h"
#include "region/catalog/schema.h"
#include "region/catalog/table_handle.h"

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
    if (client_ask_master(c, WIRE_EMPTY_CALL(RECONCILE), CALL_REPEATABLE, NULL, err) < 0)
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

/* The master has to reach it, and so must be reached by the same way. */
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

int client_become_writer(struct client *c, const struct varve_options *options, vv_error *err) {
    struct endpoint where;
    const struct node_options joining = {ROLE_MOUNT, where.text, *options, c->mirror.env->key};
    if (lease_open(&c->cluster->address, &c->cluster->key, LEASE_OF_MOUNT_MS, &c->lease, err) < 0 ||
        lease_lock_waiting(c->lease, LOCK_WRITER, options->purpose, options->lock_wait_ms, err) <
            0 ||
        choose_where_to_listen(c, &where, err) < 0 ||
        node_join(c->cluster, c->lease, &joining, &c->node, err) < 0)
        return vv_error_code(err);
    lease_end_with(c->lease, node_check_context, c->node);
    return client_await_filesystem(c, err);
}
