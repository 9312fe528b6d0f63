/* Failover: five times a second, fences the nodes whose leases have ended, recovers them, and
 * assigns their regions. */
#include "base/log.h"
#include "base/thread.h"
#include "cluster/master/master.h"
#include "cluster/master/recover.h"

#define ASSIGN_REST_NS (2 * VV_NS_PER_S)

/* Goes on after a failure, so that a node that cannot be recovered does not keep the other dead
 * nodes' regions out of service. */
static int recover_all(struct master *m, const node_list *dead, vv_error *err) {
    const struct recovery how = {&m->client->writer, m->client->mirror.env->key, false};
    int status = 0;
    for (const struct node_record *d = dead->at; d && d < dead->at + dead->len; d++) {
        vv_error cause;
        /* A command that died with exclusive access is recovered by taking that access, which a
         * master can do only after it has stepped down. See daemons.c. */
        if (d->role == ROLE_EXCLUSIVE) continue;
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
    const bool has_changed = membership != m->seen_membership;
    if (!has_changed && thread_now_ns() - m->assigned_ns < ASSIGN_REST_NS) return 0;
    if (master_assign(m, err) < 0) return vv_error_code(err);
    m->seen_membership = membership;
    m->assigned_ns = thread_now_ns();
    if (has_changed) master_wake(m, DUTY_BALANCE);
    return 0;
}

int master_fail_over(struct master *m, vv_error *err) {
    node_list nodes = {0};
    vv_error recovery_err;
    int status = recover_fence_dead(&m->client->writer, m->lease, &nodes, err);
    const int recovered = status == 0 ? recover_all(m, &nodes, &recovery_err) : 0;
    if (status == 0) status = assign_if_due(m, err);
    VEC_FREE(&nodes);
    return status == 0 && recovered < 0 ? vv_fail_as(err, &recovery_err) : status;
}
