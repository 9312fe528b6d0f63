#include "cluster/master/layout.h"

#include "cluster/metastore/owners.h"
#include "region/catalog/table_handle.h"

struct reading {
    struct cluster_layout *layout;
    ownership_list owners;
};

static int add_region(void *context, const struct varve_table *table, uint64_t region,
                      vv_slice from_row, uint64_t owner) {
    (void)from_row, (void)owner;
    struct reading *const r = context;
    struct cluster_layout *const l = r->layout;
    struct placed_region placed = {ownership_among(&r->owners, region),
                                   client_is_of_filesystem(table->schema), false};
    placed.has_node = membership_among(&l->nodes, placed.record.node) != NULL;
    for (size_t i = 0; i < l->servers.len; i++)
        l->servers.at[i].regions += l->servers.at[i].node == placed.record.node;
    return !VEC_PUSH(&l->regions, placed);
}

static bool sort_nodes(struct cluster_layout *l) {
    for (size_t i = 0; i < l->nodes.len; i++) {
        const struct node_record *const node = &l->nodes.at[i];
        if (node->is_fenced) continue;
        if (node->role == ROLE_MOUNT) l->mount = node->id;
        if (node->role == ROLE_SERVER &&
            !VEC_PUSH(&l->servers, (struct server_load){.node = node->id}))
            return false;
    }
    return true;
}

/* The membership last: an owner that it lacks has then left for good, and has not just joined. */
int cluster_layout_read(struct master *m, struct cluster_layout *out, vv_error *err) {
    struct client *const c = m->client;
    struct reading r = {.layout = out};
    int status = shared_refresh(mirror_of(c), REFRESH_TABLES, err);
    if (status == 0) status = owners_read(c->cluster->pool, &r.owners, err);
    if (status == 0) status = membership_list(c->cluster->pool, &out->nodes, err);
    if (status == 0 && (!sort_nodes(out) || shared_visit_regions(mirror_of(c), add_region, &r)))
        status = vv_fail_memory(err);
    VEC_FREE(&r.owners);
    return status;
}

void cluster_layout_free(struct cluster_layout *l) {
    VEC_FREE(&l->regions);
    VEC_FREE(&l->servers);
    VEC_FREE(&l->nodes);
    l->mount = 0;
}

struct server_load *cluster_layout_idlest(struct cluster_layout *l) {
    struct server_load *idlest = NULL;
    for (size_t i = 0; i < l->servers.len; i++)
        if (!idlest || l->servers.at[i].regions < idlest->regions) idlest = &l->servers.at[i];
    return idlest;
}
