#include "cluster/client/posted_pins.h"

#include "base/env/system.h"
#include "base/thread.h"
#include "cluster/client/client.h"
#include "cluster/metastore/catalog_lock.h"
#include "cluster/time_vote.h"
#include "region/fork_times.h"
#include "region/time_pins.h"

#define PINS "pins/"
#define RENEWAL_NS (5 * VV_NS_PER_S)
#define POST_LIFE_NS VV_NS_PER_MINUTE

struct cluster_pin {
    const struct backend *backend;
    struct posted_pins *pins;
    struct link link;
    int64_t time;
};

void posted_pins_init(struct posted_pins *p, struct client *c) {
    *p = (struct posted_pins){.client = c, .id = env_system_new_id()};
    pthread_mutex_init(&p->post_mu, NULL);
    pthread_mutex_init(&p->mu, NULL);
    pthread_cond_init(&p->changed, NULL);
    list_init(&p->held);
}

/* ---- Posting ---- */

static bool list_held(struct posted_pins *p, time_list *out) {
    bool has_memory = true;
    pthread_mutex_lock(&p->mu);
    for (struct link *at = p->held.next; has_memory && at != &p->held; at = at->next)
        has_memory = VEC_PUSH(out, VV_CONTAINER(at, struct cluster_pin, link)->time);
    pthread_mutex_unlock(&p->mu);
    time_list_sort_unique(out);
    return has_memory;
}

static int store(struct writer_id *writer, uint64_t id, const time_list *times, vv_error *err) {
    struct buf value = {0};
    if (times->len > 0) buf_put_u64(&value, (uint64_t)(time_vote_wall_ns(NULL) + POST_LIFE_NS));
    for (size_t i = 0; i < times->len; i++) buf_put_u64(&value, (uint64_t)times->at[i]);
    int status = buf_check(&value, err);
    if (status == 0) {
        const struct metastore_change change = metastore_begin(writer);
        metastore_put(change, metastore_key(PINS, id).text, buf_slice(&value));
        status = metastore_commit(change, err);
    }
    buf_free(&value);
    return status;
}

static int post_locked(struct posted_pins *p, vv_error *err) {
    time_list held = {0};
    const int64_t now_ns = env_system_steady_ns(NULL);
    int status = list_held(p, &held) ? 0 : vv_fail_memory(err);
    if (status == 0 && (held.len > 0 || p->posted_ns != 0))
        status = store(&p->client->writer, p->id, &held, err);
    VEC_FREE(&p->posted);
    if (status == 0 || held.len > 0) p->posted_ns = held.len > 0 ? now_ns : 0;
    if (status == 0)
        p->posted = held;
    else
        VEC_FREE(&held);
    return status;
}

int pins_post(struct posted_pins *p, vv_error *err) {
    pthread_mutex_lock(&p->post_mu);
    const int status = post_locked(p, err);
    pthread_mutex_unlock(&p->post_mu);
    return status;
}

static void *renew(void *argument) {
    struct posted_pins *const p = argument;
    pthread_mutex_lock(&p->mu);
    while (!p->is_closing) {
        if (thread_wait_until(&p->changed, &p->mu, thread_now_ns() + RENEWAL_NS)) continue;
        pthread_mutex_unlock(&p->mu);
        vv_error ignored; /* If the time is removed meanwhile, reads of it say so. */
        (void)pins_post(p, &ignored);
        pthread_mutex_lock(&p->mu);
    }
    pthread_mutex_unlock(&p->mu);
    return NULL;
}

void posted_pins_destroy(struct posted_pins *p) {
    pthread_mutex_lock(&p->mu);
    p->is_closing = true;
    pthread_cond_signal(&p->changed);
    pthread_mutex_unlock(&p->mu);
    if (p->is_running) pthread_join(p->thread, NULL);
    vv_error ignored; /* The post expires anyway. */
    (void)post_locked(p, &ignored);
    VEC_FREE(&p->posted);
    pthread_cond_destroy(&p->changed);
    pthread_mutex_destroy(&p->mu);
    pthread_mutex_destroy(&p->post_mu);
}

/* ---- Pinning ---- */

/* Returns whether every policy keeps the time for a while yet. -ERANGE if it has been removed. */
static int is_kept_anyway(struct client *c, const struct varve_table *table, int64_t time,
                          vv_error *err) {
    if (time < region_set_created(mirror_of(c))) return true;
    const int64_t age = client_now(c) - time;
    struct rules *const rules = retention_hold_rules(mirror_of(c));
    const bool is_readable = table_readable_after(table, rules, time) == time;
    bool is_safe = true;
    for (const struct rule *r = rules->list.at; r < rules->list.at + rules->list.len; r++) {
        is_safe &= r->policy.max_bytes == 0 && time >= r->evicted_before;
        if (rule_has_policy(r)) is_safe &= age < r->policy.all_ns - POST_LIFE_NS;
    }
    rules_release(rules);
    return is_readable ? is_safe : vv_fail(err, -ERANGE, "retention has removed that time");
}

static bool is_posted_locked(const struct posted_pins *p, int64_t time) {
    const size_t i = time_list_seek(&p->posted, time);
    return i < p->posted.len && p->posted.at[i] == time &&
           env_system_steady_ns(NULL) - p->posted_ns < POST_LIFE_NS / 2;
}

/* The master reads the posts while it holds the catalog lock. So after posting, wait until the
 * current holder has released it: the time has then either been removed, or is safe. */
static int secure(struct posted_pins *p, const struct varve_table *table, int64_t time,
                  enum pin_urgency urgency, vv_error *err) {
    struct client *const c = p->client;
    if (client_refresh_rules(c, false, err) < 0) return vv_error_code(err);
    int status = is_kept_anyway(c, table, time, err);
    if (status < 0 || (status > 0 && urgency == PIN_SOON)) return VV_MIN(status, 0);
    pthread_mutex_lock(&p->post_mu);
    const bool is_posted = urgency != PIN_AT_ONCE && is_posted_locked(p, time);
    status = is_posted ? 0 : post_locked(p, err);
    if (!is_posted && status == 0 && fencing_token() == 0)
        status = catalog_lock_await(&c->writer, err);
    if (!is_posted && status == 0) status = client_refresh_rules(c, true, err);
    pthread_mutex_unlock(&p->post_mu);
    return status < 0 || is_kept_anyway(c, table, time, err) < 0 ? vv_error_code(err) : 0;
}

int pins_add(struct posted_pins *p, const struct varve_table *table, int64_t time,
             enum pin_urgency urgency, struct varve_pin **out, vv_error *err) {
    struct cluster_pin *const pin = malloc(sizeof *pin);
    if (!pin) return vv_fail_memory(err);
    *pin = (struct cluster_pin){.backend = &cluster_backend, .pins = p, .time = time};
    pthread_mutex_lock(&p->mu);
    list_append(&p->held, &pin->link);
    if (!p->is_running) p->is_running = thread_start(&p->thread, "varve-pins", renew, p, err) == 0;
    const bool is_renewed = p->is_running;
    pthread_mutex_unlock(&p->mu);
    if (!is_renewed || secure(p, table, time, urgency, err) < 0) {
        cluster_unpin((struct varve_pin *)pin);
        return vv_error_code(err);
    }
    *out = (struct varve_pin *)pin;
    return 0;
}

int cluster_pin(struct varve *db, const struct varve_table *table, int64_t time,
                struct varve_pin **out, vv_error *err) {
    struct varve_table *mirrored = NULL;
    if (client_mirror_table(client_of(db), table, &mirrored, err) < 0) return vv_error_code(err);
    return pins_add(&client_of(db)->pins, mirrored, time, PIN_UNLESS_POSTED, out, err);
}

void cluster_unpin(struct varve_pin *pin) {
    struct cluster_pin *const held = (struct cluster_pin *)pin;
    pthread_mutex_lock(&held->pins->mu);
    list_remove(&held->link);
    pthread_mutex_unlock(&held->pins->mu);
    free(held);
}

/* ---- The master's side ---- */

struct post_reading {
    struct writer_id *writer;
    time_list *times;
};

static int take_post(void *context, const char *name, vv_slice value, vv_error *err) {
    const struct post_reading *const g = context;
    struct cursor c = cursor_over(value);
    if ((int64_t)cursor_u64(&c) >= time_vote_wall_ns(NULL)) {
        while (cursor_more(&c))
            if (!VEC_PUSH(g->times, (int64_t)cursor_u64(&c))) return vv_fail_memory(err);
        return 0;
    }
    const struct metastore_key key = metastore_key_named(PINS, name);
    const struct metastore_change change = metastore_begin(g->writer);
    metastore_require(change, key.text, value);
    metastore_delete(change, key.text);
    return metastore_commit(change, err);
}

int pins_list_posted(struct writer_id *writer, time_list *out, vv_error *err) {
    return metastore_list(writer->pool, PINS, take_post, &(struct post_reading){writer, out}, err);
}
