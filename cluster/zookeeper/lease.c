#include "cluster/zookeeper/lease.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/env/system.h"
#include "base/log.h"
#include "base/thread.h"

#define RENEWAL_NS (500 * VV_NS_PER_MS)

enum {
    POLL_MS = 50
};

static const char *const lock_znodes[] = {[LOCK_MASTER] = "master",
                                          [LOCK_WRITER] = "writer",
                                          [LOCK_FILES] = "files",
                                          [LOCK_EXCLUSIVE] = "sole"};

struct lease {
    struct zk_session *zk;
    uint64_t id;
    _Atomic int64_t holds_until_ns; /* On a clock that runs through a suspend. */
    _Atomic bool is_given_up;
    pthread_t thread;
    bool is_running;

    pthread_mutex_t mu;
    pthread_cond_t changed;
    bool is_closing;
    int (*check)(void *context, vv_error *err);
    void *context;
};

struct lease_znode {
    char text[sizeof LEASES_ZNODE "/0123456789abcdef"];
};

static struct lease_znode znode_of(uint64_t id) {
    struct lease_znode znode;
    (void)snprintf(znode.text, sizeof znode.text, LEASES_ZNODE "/%016" PRIx64, id);
    return znode;
}

/* It writes, because only ZooKeeper's leader knows that a session lives, and a read may not reach
 * the leader. Trusting only half of the timeout allows for the leader hearing late of a follower's
 * sessions, and for clocks that run at different rates. */
static int renew(struct lease *l, vv_error *err) {
    const int64_t sent_ns = env_system_steady_ns(NULL);
    if (zk_touch(l->zk, znode_of(l->id).text, err) < 0) return vv_error_code(err);
    pthread_mutex_lock(&l->mu);
    const int64_t until_ns = sent_ns + zk_timeout_ms(l->zk) * VV_NS_PER_MS / 2;
    if (!l->is_given_up) l->holds_until_ns = VV_MAX(l->holds_until_ns, until_ns);
    pthread_mutex_unlock(&l->mu);
    return 0;
}

static void check_holder_locked(struct lease *l) {
    vv_error cause;
    if (l->is_given_up || !l->check || l->check(l->context, &cause) == 0) return;
    vv_log(VV_LOG_ERROR, "%s; unmount, and mount again", cause.msg);
    l->holds_until_ns = 0;
    l->is_given_up = true;
}

static int give_up(struct lease *l, vv_error *err) {
    return zk_release(l->zk, znode_of(l->id).text, err) < 0 ? vv_error_code(err)
                                                            : lease_unlock(l, LOCK_WRITER, err);
}

static void *run(void *argument) {
    struct lease *const l = argument;
    pthread_mutex_lock(&l->mu);
    while (!l->is_closing) {
        if (thread_wait_until(&l->changed, &l->mu, thread_now_ns() + RENEWAL_NS)) continue;
        check_holder_locked(l);
        pthread_mutex_unlock(&l->mu);
        vv_error ignored; /* The lease runs out by itself. */
        (void)(l->is_given_up ? give_up : renew)(l, &ignored);
        pthread_mutex_lock(&l->mu);
    }
    pthread_mutex_unlock(&l->mu);
    return NULL;
}

int lease_open(const struct address *address, const struct cluster_key *key,
               enum lease_length length, struct lease **out, vv_error *err) {
    struct lease *const l = calloc(1, sizeof *l);
    if (!l) return vv_fail_memory(err);
    l->id = env_system_new_id();
    pthread_mutex_init(&l->mu, NULL);
    pthread_cond_init(&l->changed, NULL);
    l->is_running = zk_open(address, key, length, &l->zk, err) == 0 &&
                    zk_create(l->zk, znode_of(l->id).text, "", ZK_EPHEMERAL, err) == 0 &&
                    renew(l, err) == 0 && thread_start(&l->thread, "varve-lease", run, l, err) == 0;
    if (!l->is_running) {
        lease_close(l);
        return vv_error_code(err);
    }
    *out = l;
    return 0;
}

void lease_close(struct lease *l) {
    if (!l) return;
    pthread_mutex_lock(&l->mu);
    l->is_closing = true;
    pthread_cond_signal(&l->changed);
    pthread_mutex_unlock(&l->mu);
    if (l->is_running) pthread_join(l->thread, NULL);
    zk_close(l->zk);
    pthread_cond_destroy(&l->changed);
    pthread_mutex_destroy(&l->mu);
    free(l);
}

uint64_t lease_id(const struct lease *l) {
    return l->id;
}

bool lease_has_ended(const struct lease *l) {
    return l->is_given_up || zk_has_expired(l->zk);
}

void lease_end_with(struct lease *l, int (*check)(void *context, vv_error *err), void *context) {
    pthread_mutex_lock(&l->mu);
    l->check = check;
    l->context = context;
    pthread_mutex_unlock(&l->mu);
}

int lease_check(struct lease *l, vv_error *err) {
    int64_t now_ns = env_system_steady_ns(NULL);
    if (now_ns < l->holds_until_ns) return 0;
    const int64_t deadline_ns = now_ns + zk_timeout_ms(l->zk) * VV_NS_PER_MS;
    for (; now_ns >= l->holds_until_ns; now_ns = env_system_steady_ns(NULL)) {
        if (lease_has_ended(l))
            return vv_fail(err, -ENOLCK, "this process's lease in ZooKeeper has ended");
        if (now_ns >= deadline_ns)
            return vv_fail(err, -ENOLCK, "ZooKeeper has not renewed this process's lease");
        thread_sleep_ms(POLL_MS);
    }
    return 0;
}

int lease_list(struct lease *l, bool is_exact, object_ids *out, vv_error *err) {
    out->len = 0;
    if (is_exact && renew(l, err) < 0) return vv_error_code(err);
    return zk_list(l->zk, LEASES_ZNODE, out, err);
}

/* ---- Locks. A lock's znode has its holder's id, and then a description for messages. ---- */

static int try_lock(struct lease *l, enum lease_lock lock, const char *purpose, uint64_t *holder,
                    vv_error *err) {
    char host[64] = "";
    (void)gethostname(host, sizeof host - 1);
    struct zk_znode znode;
    for (;;) {
        (void)snprintf(znode.text, sizeof znode.text, "%016" PRIx64 " process %d on %s, %.300s",
                       l->id, getpid(), host, purpose ? purpose : "at work");
        int status = zk_create(l->zk, lock_znodes[lock], znode.text, ZK_EPHEMERAL, err);
        if (status != -EEXIST) return status;
        status = zk_get(l->zk, lock_znodes[lock], &znode, err);
        if (status == -ENOENT) continue;
        if (status < 0) return status;
        *holder = strtoull(znode.text, NULL, 16);
        return vv_fail(err, -EBUSY, "in use by%s", strchrnul(znode.text, ' '));
    }
}

int lease_lock(struct lease *l, enum lease_lock lock, const char *purpose, vv_error *err) {
    return try_lock(l, lock, purpose, &(uint64_t){0}, err);
}

int lease_lock_waiting(struct lease *l, enum lease_lock lock, const char *purpose, uint32_t wait_ms,
                       vv_error *err) {
    const int64_t deadline_ns = thread_now_ns() + wait_ms * VV_NS_PER_MS;
    uint64_t last_holder = 0;
    int32_t last_version = 0;
    for (;; thread_sleep_ms(POLL_MS)) {
        uint64_t holder = 0;
        const int status = try_lock(l, lock, purpose, &holder, err);
        if (status != -EBUSY) return status;
        struct zk_znode life;
        vv_error cause;
        const int found = zk_get(l->zk, znode_of(holder).text, &life, &cause);
        if (found == -ENOENT) continue;
        if (found < 0) return vv_fail_as(err, &cause);
        /* Only a renewal shows that the holder is alive. A dead one is waited out. */
        if (holder == last_holder && life.version != last_version && thread_now_ns() >= deadline_ns)
            return status;
        last_holder = holder;
        last_version = life.version;
    }
}

int lease_unlock(struct lease *l, enum lease_lock lock, vv_error *err) {
    return zk_release(l->zk, lock_znodes[lock], err);
}

static int read_lock(struct lease *l, enum lease_lock lock, vv_error *err) {
    struct zk_znode znode;
    const int status = zk_get(l->zk, lock_znodes[lock], &znode, err);
    if (status < 0) return status == -ENOENT ? 0 : status;
    return !znode.is_ours;
}

/* A read is up to date only after a write. That is spared while the lock is taken, or those who
 * poll for its release would fill ZooKeeper's log. */
int lease_is_locked(struct lease *l, enum lease_lock lock, bool is_exact, vv_error *err) {
    const int is_locked = read_lock(l, lock, err);
    if (is_locked != 0 || !is_exact) return is_locked;
    return renew(l, err) < 0 ? vv_error_code(err) : read_lock(l, lock, err);
}
