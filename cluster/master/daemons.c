#include "cluster/master/daemons.h"

#include <poll.h>

#include "base/env/keys.h"
#include "base/log.h"
#include "cluster/master/exclusive.h"
#include "cluster/master/master.h"
#include "cluster/regionserver/node.h"
#include "cluster/storage/env_rados.h"

enum {
    WATCH_MS = 100,
    RETRY_MS = 1000,
    STANDBY_WAIT_MS = 1000,
};

struct daemon {
    const struct run_options *options;
    struct cluster_handle *cluster;
    struct lease *lease; /* Each term, from joining to leaving, has a new one. */
    struct cipher_key data_key;
    bool has_served;
    bool is_stopping;
    vv_error last_told; /* Why it is waiting. */
};

/* Returns whether it has been told to stop. */
static bool rest(struct daemon *d, int ms) {
    return d->is_stopping |= poll(&(struct pollfd){d->options->stop_fd, POLLIN, 0}, 1, ms) > 0;
}

static void tell_waiting(struct daemon *d, const vv_error *cause) {
    if (strcmp(d->last_told.msg, cause->msg) != 0) vv_log(VV_LOG_INFO, "waiting: %s", cause->msg);
    d->last_told = *cause;
}

static bool is_asked_to_step_aside(const struct daemon *d) {
    vv_error ignored; /* Out of ZooKeeper's reach, it serves nothing anyway. */
    return lease_is_locked(d->lease, LOCK_EXCLUSIVE, false, &ignored) > 0;
}

/* Returns 0 when it is told to leave, or the failure that ends its term. */
static int serve(struct daemon *d, int (*check)(void *self, vv_error *err), void *self,
                 vv_error *err) {
    d->has_served = true;
    d->last_told = (vv_error){0};
    int status = 0;
    while (!rest(d, WATCH_MS) && (status = check(self, err)) == 0 && !is_asked_to_step_aside(d))
        continue;
    return status;
}

static bool is_retryable(int status) {
    return status == -EBUSY || status == -ENOLCK || status == -EAGAIN || status == -ENODATA;
}

/* Unlocks the store's key at the start, since the secret may be changed before a later term. */
static int unlock(struct daemon *d, vv_error *err) {
    if (d->options->store.secret.len == 0) return 0;
    struct writer_id writer = {.pool = d->cluster->pool};
    struct env *const env = env_rados_new(&writer, (struct env_rados_options){0});
    if (!env) return vv_fail_memory(err);
    const int found = keys_unlock(env, d->options->store.secret, &d->data_key, err);
    env->ops->destroy(env);
    if (found > 0) d->cluster->data_key = &d->data_key;
    return VV_MIN(found, 0);
}

static int run_daemon(const struct run_options *options,
                      int (*serve_term)(struct daemon *, vv_error *), bool caches, vv_error *err) {
    struct daemon d = {.options = options};
    int status = cluster_handle_open(options->address, options->credentials, &d.cluster, err);
    if (status == 0) status = unlock(&d, err);
    if (status == 0 && caches) status = cluster_handle_cache_on_disk(d.cluster, err);
    while (status == 0 && !d.is_stopping) {
        status =
            lease_open(&d.cluster->address, &d.cluster->key, LEASE_OF_SERVER_MS, &d.lease, err);
        if (status == 0) {
            status = serve_term(&d, err);
            lease_close(d.lease);
        }
        if (status == 0 || d.is_stopping || (!d.has_served && !is_retryable(status))) continue;
        tell_waiting(&d, err);
        (void)rest(&d, status == -EBUSY || status == -ENOLCK ? WATCH_MS : RETRY_MS);
        status = 0;
    }
    cluster_handle_close(d.cluster);
    cipher_key_wipe(&d.data_key);
    return status;
}

/* Returns whether the store is free for its daemons; if not, it has waited a little. */
static int await_open_store(struct daemon *d, vv_error *err) {
    const int status = membership_check_open(d->cluster->pool, d->lease, err);
    if (status != -EBUSY) return status < 0 ? status : true;
    tell_waiting(d, err);
    (void)rest(d, WATCH_MS);
    return false;
}

/* ---- A region server ---- */

static int be_a_region_server(struct daemon *d, vv_error *err) {
    int status = 0;
    while (!d->is_stopping && (status = await_open_store(d, err)) == 0) continue;
    if (status <= 0) return status;
    const struct node_options joining = {ROLE_SERVER, d->options->listen, d->options->store,
                                         d->cluster->data_key};
    struct node *m = NULL;
    if (node_join(d->cluster, d->lease, &joining, &m, err) < 0) return vv_error_code(err);
    vv_log(VV_LOG_INFO, "serving regions of %s at %s", d->cluster->address.text,
           node_endpoint(m)->text);
    vv_error cause;
    const int served = serve(d, node_check_context, m, &cause);
    status = node_leave(m, err);
    if (status == 0) vv_log(VV_LOG_INFO, "has handed its regions over");
    if (served < 0) status = vv_fail_as(err, &cause);
    return status < 0 ? vv_wrap(err, "stopped serving, and left its log to the master") : 0;
}

int run_region_server(const struct run_options *options, vv_error *err) {
    return run_daemon(options, be_a_region_server, true, err);
}

/* ---- A master ---- */

static int check_master(void *master, vv_error *err) {
    return master_check(master, err);
}

/* A command that died with exclusive access may have left a log. Taking that access replays it. */
static int recover_after_command(const struct daemon *d, vv_error *err) {
    const struct exclusive_options options = {.use = EXCLUSIVE_TO_CHANGE,
                                              .purpose = "recovering after a command",
                                              .wait_ms = STANDBY_WAIT_MS,
                                              .credentials = d->options->credentials,
                                              .secret = d->options->store.secret,
                                              .key = d->cluster->data_key};
    struct exclusive *a = NULL;
    if (exclusive_open(d->options->address, &options, &a, err) < 0) return vv_error_code(err);
    exclusive_close(a);
    return 0;
}

/* Returns whether it has become the master; if not, it has waited a little. */
static int stand_by(struct daemon *d, vv_error *err) {
    const int is_free = await_open_store(d, err);
    if (is_free < 0) return is_free;
    if (!is_free) {
        const int is_taken = lease_is_locked(d->lease, LOCK_EXCLUSIVE, true, err);
        if (is_taken != 0) return VV_MIN(is_taken, 0);
        return membership_check_open(d->cluster->pool, d->lease, err) == -EBUSY &&
                       recover_after_command(d, err) < 0
                   ? vv_error_code(err)
                   : false;
    }
    const int status = lease_lock(d->lease, LOCK_MASTER, "the active master", err);
    if (status != -EBUSY) return status < 0 ? status : true;
    vv_error_prefix(err, "on standby, as the store is");
    tell_waiting(d, err);
    while (!rest(d, WATCH_MS) && lease_is_locked(d->lease, LOCK_MASTER, false, err) > 0) continue;
    return false;
}

static int be_the_master(struct daemon *d, vv_error *err) {
    int status = 0;
    while (!d->is_stopping && (status = stand_by(d, err)) == 0) continue;
    if (status <= 0) return status;
    struct master *m = NULL;
    if (master_open(d->cluster, d->lease, d->options->listen, &d->options->store, &m, err) < 0)
        return vv_error_code(err);
    vv_log(VV_LOG_INFO, "is the master of %s at %s", d->cluster->address.text, m->endpoint.text);
    status = serve(d, check_master, m, err);
    master_close(m);
    return status < 0 ? vv_wrap(err, "is the master no more") : 0;
}

int run_master(const struct run_options *options, vv_error *err) {
    return run_daemon(options, be_the_master, false, err);
}
