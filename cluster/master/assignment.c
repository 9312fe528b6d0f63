/* Decides which node owns each region. Regions without an owner are assigned. The others are moved:
 * to the mount, to even out the servers, and to merge with a neighbour. */
#include "cluster/master/master.h"
#include "cluster/metastore/owners.h"
#include "region/catalog/table_handle.h"
#include "region/maintenance.h"

enum {
    MOVES_AT_ONCE = 64,
    MERGES_A_ROUND = 16,
};

/* ---- The layout: who has which region, as of a moment ago ---- */

struct placed_region {
    struct ownership record;
    bool is_of_filesystem;
    bool has_node; /* Its owner is in the membership, though perhaps dead. */
};

struct server_load {
    uint64_t node;
    uint32_t regions;
};

struct layout {                        /* Start it zeroed. */
    VEC(struct placed_region) regions; /* By table, and then by row. */
    VEC(struct server_load) servers;   /* Those that are not fenced. */
    uint64_t mount;                    /* The one that writes, or 0. */
    node_list nodes;
};

struct reading {
    struct layout *layout;
    ownership_list owners;
};

static int add_region(void *context, const struct varve_table *table, uint64_t region,
                      vv_slice from_row, uint64_t owner) {
    (void)from_row, (void)owner;
    struct reading *const r = context;
    struct layout *const l = r->layout;
    struct placed_region placed = {ownership_among(&r->owners, region),
                                   client_is_of_filesystem(table->schema), false};
    placed.has_node = membership_among(&l->nodes, placed.record.node) != NULL;
    for (size_t i = 0; i < l->servers.len; i++)
        l->servers.at[i].regions += l->servers.at[i].node == placed.record.node;
    return !VEC_PUSH(&l->regions, placed);
}

static bool sort_nodes(struct layout *l) {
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

/* The membership is read last, so that an owner that it lacks has left for good, and is not one
 * that has only just joined. */
static int layout_read(struct master *m, struct layout *out, vv_error *err) {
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

static void layout_free(struct layout *l) {
    VEC_FREE(&l->regions);
    VEC_FREE(&l->servers);
    VEC_FREE(&l->nodes);
    l->mount = 0;
}

static struct server_load *idlest_server(struct layout *l) {
    struct server_load *idlest = NULL;
    for (size_t i = 0; i < l->servers.len; i++)
        if (!idlest || l->servers.at[i].regions < idlest->regions) idlest = &l->servers.at[i];
    return idlest;
}

/* ---- Assigning regions that have no owner ---- */

/* Returns whether it has a node now. */
static int assign_region(struct master *m, struct layout *l, const struct placed_region *r,
                         vv_error *err) {
    struct server_load *const server = r->is_of_filesystem && l->mount ? NULL : idlest_server(l);
    const uint64_t node = server ? server->node : r->is_of_filesystem ? l->mount : 0;
    if (node == 0) return false;
    m->moves++;
    const int status = owners_reassign(&m->client->writer, &r->record, node, err);
    if (status < 0) return status == -EAGAIN ? false : status;
    if (server) server->regions++;
    return true;
}

int master_assign(struct master *m, vv_error *err) {
    struct layout l = {0};
    int status = layout_read(m, &l, err);
    int left = 0;
    bool has_given = false;
    for (size_t i = 0; status >= 0 && i < l.regions.len; i++) {
        if (l.regions.at[i].has_node) continue;
        status = assign_region(m, &l, &l.regions.at[i], err);
        has_given |= status > 0;
        left += status == 0;
    }
    layout_free(&l);
    if (has_given) master_wake(m, DUTY_BALANCE);
    return status < 0 ? status : left;
}

/* ---- Moving regions between live nodes ---- */

static int call_node(struct master *m, uint64_t node, Wire__Call *call, vv_error *err) {
    return client_try_node(m->client, node, call, CALL_IDEMPOTENT_LONG, err);
}

static int move(struct master *m, uint64_t from, const object_ids *regions, uint64_t to,
                vv_error *err) {
    Wire__HandOver *const which =
        WIRE_NEW(hand_over, .regions = regions->at, .n_regions = regions->len, .successor = to);
    m->moves++;
    const int status = call_node(m, from, WIRE_CALL(HAND_OVER, .hand_over = which), err);
    m->moves++;
    return status < 0 ? status : call_node(m, to, WIRE_EMPTY_CALL(REFRESH), err);
}

/* Moves the filesystem's regions from the servers to the writable mount, if there is one, so that
 * its writes stay in its own process. Returns whether it has moved any. */
static int give_filesystem(struct master *m, const struct layout *l, vv_error *err) {
    object_ids regions = {0};
    int status = 0;
    bool has_moved = false;
    for (size_t i = 0; l->mount && status == 0 && i < l->servers.len; i++) {
        regions.len = 0;
        for (const struct placed_region *r = l->regions.at; r < l->regions.at + l->regions.len; r++)
            if (r->is_of_filesystem && r->record.node == l->servers.at[i].node &&
                !VEC_PUSH(&regions, r->record.region))
                status = vv_fail_memory(err);
        if (status == 0 && regions.len > 0)
            status = move(m, l->servers.at[i].node, &regions, l->mount, err);
        has_moved |= regions.len > 0;
    }
    VEC_FREE(&regions);
    return status < 0 ? status : has_moved;
}

/* Picks evenly from the server's tables and rows, so that each table's load is shared too. */
static bool choose_spread(const struct layout *l, const struct server_load *from, uint32_t count,
                          object_ids *out) {
    uint64_t seen = 0;
    for (const struct placed_region *r = l->regions.at; r < l->regions.at + l->regions.len; r++)
        if (r->record.node == from->node && ++seen * count / from->regions > out->len &&
            !VEC_PUSH(out, r->record.region))
            return false;
    return true;
}

/* Moves some regions from the server with the most to the one with the fewest. Returns whether it
 * has moved any. */
static int even_out(struct master *m, struct layout *l, vv_error *err) {
    const struct server_load *const idlest = idlest_server(l);
    const struct server_load *busiest = idlest;
    uint32_t total = 0;
    for (size_t i = 0; i < l->servers.len; i++) {
        total += l->servers.at[i].regions;
        if (l->servers.at[i].regions > busiest->regions) busiest = &l->servers.at[i];
    }
    if (l->servers.len == 0 || busiest->regions <= idlest->regions + 1 || m->is_rewriting)
        return false;
    const uint32_t share = total / (uint32_t)l->servers.len;
    const uint32_t count = VV_MIN(share - idlest->regions, busiest->regions - share);
    object_ids regions = {0};
    const int status = choose_spread(l, busiest, VV_MIN(VV_MAX(count, 1), MOVES_AT_ONCE), &regions)
                           ? move(m, busiest->node, &regions, idlest->node, err)
                           : vv_fail_memory(err);
    VEC_FREE(&regions);
    return status < 0 ? status : true;
}

int master_balance(struct master *m, vv_error *err) {
    struct layout l = {0};
    pthread_mutex_lock(&m->moving_mu);
    int status = layout_read(m, &l, err);
    if (status == 0) status = give_filesystem(m, &l, err);
    if (status == 0) status = even_out(m, &l, err);
    pthread_mutex_unlock(&m->moving_mu);
    layout_free(&l);
    if (status > 0) master_wake(m, DUTY_BALANCE);
    return VV_MIN(status, 0);
}

/* ---- Merging ---- */

struct boundary {
    const struct varve_table *table;
    vv_slice row;
    uint64_t low_owner;
    uint64_t high;
    uint64_t high_owner;
};

static int find_boundary(void *context, const struct varve_table *table, uint64_t region,
                         vv_slice from_row, uint64_t owner) {
    struct boundary *const b = context;
    if (table != b->table) return 0;
    const int order = slice_compare(from_row, b->row);
    if (order < 0 || from_row.len == 0) b->low_owner = owner;
    if (order != 0 || from_row.len == 0) return order > 0;
    b->high = region;
    b->high_owner = owner;
    return 1;
}

static int try_merging_locked(struct master *m, struct varve_table *table, vv_slice row,
                              vv_error *err) {
    struct boundary b = {.table = table, .row = row};
    if (shared_refresh(mirror_of(m->client), REFRESH_REGIONS, err) < 0) return vv_error_code(err);
    (void)shared_visit_regions(mirror_of(m->client), find_boundary, &b);
    const object_ids high = {&b.high, 1, 1};
    if (b.high && b.low_owner && b.high_owner != b.low_owner &&
        move(m, b.high_owner, &high, b.low_owner, err) < 0)
        return vv_error_code(err);
    /* If there is no such boundary, its server says so. */
    return call_node(m, b.low_owner, WIRE_CALL(MERGE, .merge = wire_bytes(row), .table = table->id),
                     err);
}

int master_merge(struct master *m, struct varve_table *mirrored, vv_slice row, vv_error *err) {
    struct retry retry = retry_begin(m->client);
    int status = 0;
    do {
        pthread_mutex_lock(&m->moving_mu);
        status = try_merging_locked(m, mirrored, row, err);
        pthread_mutex_unlock(&m->moving_mu);
    } while (retry_again(&retry, &status, err));
    return status;
}

struct merging {
    struct master *master;
    struct layout layout;
    uint64_t last_high;
    uint32_t count;
    vv_error *err;
};

static uint64_t owner_in(const struct layout *l, uint64_t region) {
    for (size_t i = 0; i < l->regions.len; i++)
        if (l->regions.at[i].record.region == region) return l->regions.at[i].record.node;
    return 0;
}

static int merge_pair(void *context, uint64_t low, uint64_t high) {
    struct merging *const g = context;
    const uint64_t low_owner = owner_in(&g->layout, low);
    const uint64_t high_owner = owner_in(&g->layout, high);
    if (low == g->last_high || !low_owner || !high_owner) return 0;
    g->last_high = high;
    const object_ids moved = {&high, 1, 1};
    if ((high_owner != low_owner && move(g->master, high_owner, &moved, low_owner, g->err) < 0) ||
        call_node(g->master, low_owner, WIRE_EMPTY_CALL(MERGE_SMALL_REGIONS), g->err) < 0)
        return vv_error_code(g->err);
    return ++g->count == MERGES_A_ROUND;
}

int master_merge_small(struct master *m, const struct cluster_view *view, vv_error *err) {
    struct merging g = {.master = m, .err = err};
    pthread_mutex_lock(&m->moving_mu);
    int status = layout_read(m, &g.layout, err);
    if (status == 0) status = merge_visit_candidates(view->db->regions, merge_pair, &g);
    pthread_mutex_unlock(&m->moving_mu);
    layout_free(&g.layout);
    return VV_MIN(status, 0);
}
