/* A master's term, and its threads. */
#include "cluster/master/master.h"
#include "base/log.h"
#include "base/thread.h"
#include "cluster/master/recover.h"
#include "cluster/storage/fencing.h"

enum {
    LOCK_POLL_MS = 50
};

static const struct {
    const char *thread_name;
    const char *what;
    int (*run)(struct master *m, vv_error *err);
    int64_t rest_ns;
} duties[DUTY_COUNT] = {
    [DUTY_FAILOVER] = {"varve-failover", "recover dead nodes", master_fail_over,
                       200 * VV_NS_PER_MS},
    [DUTY_BALANCE] = {"varve-balance", "balance the regions", master_balance, 2 * VV_NS_PER_S},
    [DUTY_CLEAN_UP] = {"varve-clean-up", "clean up", master_clean_up, 5 * VV_NS_PER_S},
    [DUTY_COLLECT] = {"varve-gc", "apply retention", master_collect_if_due, VV_NS_PER_S},
};

void master_wake(struct master *m, enum duty duty) {
    pthread_mutex_lock(&m->mu);
    m->duties[duty].is_woken = true;
    pthread_cond_broadcast(&m->changed);
    pthread_mutex_unlock(&m->mu);
}

/* Returns false when it is time to stop. */
static bool rest(struct duty_thread *d, int64_t duration_ns) {
    struct master *const m = d->master;
    const int64_t deadline_ns = thread_now_ns() + duration_ns;
    pthread_mutex_lock(&m->mu);
    while (!m->is_closing && !d->is_woken && thread_wait_until(&m->changed, &m->mu, deadline_ns))
        continue;
    d->is_woken = false;
    const bool goes_on = !m->is_closing;
    pthread_mutex_unlock(&m->mu);
    return goes_on;
}

static void *run_duty(void *argument) {
    struct duty_thread *const d = argument;
    const enum duty duty = (enum duty)(d - d->master->duties);
    for (int last = 0; rest(d, duties[duty].rest_ns);) {
        vv_error err;
        const int status = duties[duty].run(d->master, &err);
        if (status < 0 && status != last && status != -ECANCELED && !peer_rpc_is_retryable(status))
            vv_log(VV_LOG_ERROR, "%s: %s", duties[duty].what, err.msg);
        last = status;
    }
    return NULL;
}

int master_lock_files(struct master *m, bool waits, vv_error *err) {
    if (waits)
        pthread_mutex_lock(&m->files_mu);
    else if (pthread_mutex_trylock(&m->files_mu) != 0)
        return vv_fail(err, -EBUSY, "the master is collecting");
    int status = 0;
    while ((status = lease_lock(m->lease, LOCK_FILES, "collecting", err)) == -EBUSY && waits) {
        if (peers_are_interrupted(m->client->peers)) {
            status = vv_fail(err, -ECANCELED, "cancelled");
            break;
        }
        thread_sleep_ms(LOCK_POLL_MS);
    }
    if (status < 0) pthread_mutex_unlock(&m->files_mu);
    return status;
}

void master_unlock_files(struct master *m) {
    vv_error cause;
    /* If the lock may still be held, end the term. Otherwise checks and copies would wait for it.
     */
    if (lease_unlock(m->lease, LOCK_FILES, &cause) < 0) m->client->writer.is_lost = true;
    pthread_mutex_unlock(&m->files_mu);
}

int master_open_view(struct master *m, enum view_depth depth, struct cluster_view *out,
                     vv_error *err) {
    return view_open(m->client, (struct view_options){depth, true, m->region_bytes}, out, err);
}

int master_check(struct master *m, vv_error *err) {
    return shared_store_check(&m->client->mirror, m->lease, err);
}

/* The dead are fenced before joining, which waits for the catalog lock that one of them may hold.
 * Exclusive access is checked for again after joining: a command takes its lock before it reads the
 * membership, so one of the two always sees the other. */
static int begin_term(struct master *m, struct cluster_handle *cluster, const char *listen,
                      const struct varve_options *options, vv_error *err) {
    if (listener_open(cluster->tls, listen, &m->listener, err) < 0 ||
        membership_check_open(cluster->pool, m->lease, err) < 0 ||
        client_new(cluster, options, &m->client, err) < 0 ||
        recover_fence_dead(&m->client->writer, m->lease, NULL, err) < 0)
        return vv_error_code(err);
    m->endpoint = *listener_endpoint(m->listener);
    gc_init(&m->gc, &master_gc_steps, m, m->client->mirror.db);
    if (membership_join(&m->client->writer, lease_id(m->lease), ROLE_MASTER, &m->endpoint, err) <
            0 ||
        membership_check_open(cluster->pool, m->lease, err) < 0 ||
        listener_start(m->listener, master_handle, m, err) < 0)
        return vv_error_code(err);
    master_wake(m, DUTY_FAILOVER);
    for (enum duty duty = 0; duty < DUTY_COUNT; duty++) {
        struct duty_thread *const d = &m->duties[duty];
        d->master = m;
        d->is_running = thread_start(&d->thread, duties[duty].thread_name, run_duty, d, err) == 0;
        if (!d->is_running) return vv_error_code(err);
    }
    return 0;
}

int master_open(struct cluster_handle *cluster, struct lease *lease, const char *listen,
                const struct varve_options *options, struct master **out, vv_error *err) {
    struct master *const m = calloc(1, sizeof *m);
    if (!m) return vv_fail_memory(err);
    m->lease = lease;
    m->region_bytes = options->region_bytes;
    pthread_mutex_init(&m->files_mu, NULL);
    pthread_mutex_init(&m->moving_mu, NULL);
    pthread_mutex_init(&m->mu, NULL);
    pthread_cond_init(&m->changed, NULL);
    if (begin_term(m, cluster, listen, options, err) < 0) {
        master_close(m);
        return vv_error_code(err);
    }
    *out = m;
    return 0;
}

void master_close(struct master *m) {
    pthread_mutex_lock(&m->mu);
    m->is_closing = true;
    pthread_cond_broadcast(&m->changed);
    pthread_mutex_unlock(&m->mu);
    if (m->client) peers_interrupt(m->client->peers);
    listener_close(m->listener);
    for (enum duty duty = 0; duty < DUTY_COUNT; duty++)
        if (m->duties[duty].is_running) pthread_join(m->duties[duty].thread, NULL);
    vv_error ignored; /* Otherwise the next master removes this one. */
    struct writer_id *const writer = m->client ? &m->client->writer : NULL;
    if (writer && writer->node && pins_post(&m->client->pins, &ignored) == 0)
        (void)fence_and_remove_node(writer, writer->node, &ignored);
    (void)varve_close(client_handle(m->client), &ignored);
    VEC_FREE(&m->unlisted);
    pthread_cond_destroy(&m->changed);
    pthread_mutex_destroy(&m->mu);
    pthread_mutex_destroy(&m->moving_mu);
    pthread_mutex_destroy(&m->files_mu);
    free(m);
}
