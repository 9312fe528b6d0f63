/* Notices nodes that have died, and gives out the regions that have none. */
#include "base/log.h"
#include "base/thread.h"
#include "cluster/master/layout.h"
#include "cluster/master/recover.h"
#include "cluster/metastore/owners.h"

#define ASSIGN_REST_NS (2 * VV_NS_PER_S)

/* Returns whether it has a node now. */
static int assign_region(struct master *m, struct cluster_layout *l, const struct placed_region *r,
                         vv_error *err) {
    struct server_load *const server =
        r->is_of_filesystem && l->mount ? NULL : cluster_layout_idlest(l);
    const uint64_t node = server ? server->node : r->is_of_filesystem ? l->mount : 0;
    if (node == 0) return false;
    m->moves++;
    const int status = owners_reassign(&m->client->writer, &r->record, node, err);
    if (status < 0) return status == -EAGAIN ? false : status;
    if (server) server->regions++;
    return true;
}

int master_assign(struct master *m, vv_error *err) {
    struct cluster_layout l = {0};
    int status = cluster_layout_read(m, &l, err);
    int left = 0;
    bool has_given = false;
    for (size_t i = 0; status >= 0 && i < l.regions.len; i++) {
        if (l.regions.at[i].has_node) continue;
        status = assign_region(m, &l, &l.regions.at[i], err);
        has_given |= status > 0;
        left += status == 0;
    }
    cluster_layout_free(&l);
    if (has_given) master_wake(m, DUTY_BALANCE);
    return status < 0 ? status : left;
}

/* One that cannot be recovered must not keep the others' regions out of service. */
static int recover_all(struct master *m, const node_list *dead, vv_error *err) {
    const struct recovery how = {&m->client->writer, m->client->mirror.env->key, false};
    int status = 0;
    for (const struct node_record *d = dead->at; d && d < dead->at + dead->len; d++) {
        vv_error cause;
        if (d->role == ROLE_EXCLUSIVE) continue; /* This term is about to end. */
        if (recover_node(&how, d, &cause) < 0)
            status = vv_fail_as(err, &cause);
        else if (role_has_regions(d->role))
            vv_log(VV_LOG_INFO, "recovered the %s that was at %s", role_name(d->role),
                   d->endpoint.text);
    }
    if (status == -EBADMSG) vv_error_prefix(err, "it takes 'varve fsck --repair' to");
    return status;
}

static int assign_if_due(struct master *m, vv_error *err) {
    uint64_t membership = 0;
    if (membership_get_version(m->client->cluster->pool, &membership, err) < 0)
        return vv_error_code(err);
    const bool has_changed = membership != m->watched;
    if (!has_changed && thread_now_ns() - m->assigned_ns < ASSIGN_REST_NS) return 0;
    if (master_assign(m, err) < 0) return vv_error_code(err);
    m->watched = membership;
    m->assigned_ns = thread_now_ns();
    if (has_changed) master_wake(m, DUTY_BALANCE);
    return 0;
}

int master_watch(struct master *m, vv_error *err) {
    node_list nodes = {0};
    vv_error setback;
    int status = recover_fence_dead(&m->client->writer, m->lease, &nodes, err);
    const int recovered = status == 0 ? recover_all(m, &nodes, &setback) : 0;
    if (status == 0) status = assign_if_due(m, err);
    VEC_FREE(&nodes);
    return status == 0 && recovered < 0 ? vv_fail_as(err, &setback) : status;
}
