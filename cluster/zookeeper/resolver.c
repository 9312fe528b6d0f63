#include "cluster/zookeeper/resolver.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <netdb.h>
#include <stdlib.h>

#include "base/buf.h"
#include "base/thread.h"
#include "base/vec.h"

#define USUAL_REST_NS (10 * VV_NS_PER_S)
#define URGENT_REST_NS (500 * VV_NS_PER_MS)

struct numeric_address {
    char text[INET6_ADDRSTRLEN + IF_NAMESIZE];
};

typedef VEC(struct numeric_address) address_list; /* In order, so that a rotation is no change. */

struct host {
    const char *name;
    const char *port;
    address_list addresses;
};

struct resolver {
    char text[ADDRESS_MAX_HOSTS + 1]; /* The hosts point into it. */
    VEC(struct host) hosts;
    resolver_listener *listen;
    void *context;
    pthread_t thread;
    bool is_running;

    pthread_mutex_t listen_mu; /* Held while `listen` runs. */
    pthread_mutex_t mu;
    pthread_cond_t changed;
    bool is_urgent;
    _Atomic bool is_stopping; /* Set under both. */
};

/* The syntax has been checked. */
static bool split_hosts(struct resolver *r) {
    for (char *rest = r->text; rest;) {
        char *name = strsep(&rest, ",");
        char *const colon = strrchr(name, ':');
        *colon = '\0';
        if (*name == '[') {
            colon[-1] = '\0';
            name++;
        }
        const struct host host = {.name = name, .port = colon + 1};
        if (!VEC_PUSH(&r->hosts, host)) return false;
    }
    return true;
}

static bool has_names(const struct resolver *r) {
    struct in6_addr number;
    for (const struct host *h = r->hosts.at; h < r->hosts.at + r->hosts.len; h++)
        if (inet_pton(AF_INET, h->name, &number) != 1 && inet_pton(AF_INET6, h->name, &number) != 1)
            return true;
    return false;
}

static int compare_addresses(const void *left, const void *right) {
    return strcmp(left, right);
}

/* Returns whether its addresses have changed. */
static bool look_up(struct host *h) {
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    struct addrinfo *found = NULL;
    if (getaddrinfo(h->name, NULL, &hints, &found) != 0) return false;
    address_list next = {0};
    for (const struct addrinfo *a = found; a; a = a->ai_next) {
        struct numeric_address one = {""};
        if (getnameinfo(a->ai_addr, a->ai_addrlen, one.text, sizeof one.text, NULL, 0,
                        NI_NUMERICHOST) == 0 &&
            !VEC_PUSH(&next, one))
            break;
    }
    freeaddrinfo(found);
    VEC_SORT(&next, compare_addresses);
    const bool has_changed =
        next.len > 0 && (next.len != h->addresses.len ||
                         memcmp(next.at, h->addresses.at, next.len * sizeof *next.at) != 0);
    address_list unused = has_changed ? h->addresses : next;
    if (has_changed) h->addresses = next;
    VEC_FREE(&unused);
    return has_changed;
}

static int announce(struct resolver *r, vv_error *err) {
    struct buf all = {0};
    for (const struct host *h = r->hosts.at; h < r->hosts.at + r->hosts.len; h++) {
        for (size_t i = 0; i < h->addresses.len; i++) {
            if (all.len > 0) buf_put_u8(&all, ',');
            buf_put(&all, slice_of_string(h->addresses.at[i].text));
            buf_put_u8(&all, ':');
            buf_put(&all, slice_of_string(h->port));
        }
    }
    buf_put_u8(&all, '\0');
    int status = buf_check(&all, err);
    pthread_mutex_lock(&r->listen_mu);
    if (status == 0 && !r->is_stopping) status = r->listen(r->context, (const char *)all.ptr, err);
    pthread_mutex_unlock(&r->listen_mu);
    buf_free(&all);
    return status;
}

/* Returns false when it is time to stop. */
static bool rest(struct resolver *r) {
    const int64_t start_ns = thread_now_ns();
    pthread_mutex_lock(&r->mu);
    while (!r->is_stopping &&
           thread_wait_until(&r->changed, &r->mu,
                             start_ns + (r->is_urgent ? URGENT_REST_NS : USUAL_REST_NS)))
        continue;
    pthread_mutex_unlock(&r->mu);
    return !r->is_stopping;
}

static void *run(void *argument) {
    struct resolver *const r = argument;
    bool is_due = false;
    while (rest(r)) {
        /* Announce after each host, so that a slow name does not hold up the others. */
        for (size_t i = 0; i < r->hosts.len && !r->is_stopping; i++) {
            vv_error ignored; /* It is tried again. */
            is_due |= look_up(&r->hosts.at[i]);
            if (is_due) is_due = announce(r, &ignored) < 0;
        }
    }
    return NULL;
}

struct resolver *resolver_new(resolver_listener *listen, void *context) {
    struct resolver *const r = malloc(sizeof *r);
    if (!r) return NULL;
    *r = (struct resolver){.listen = listen, .context = context, .is_urgent = true};
    pthread_mutex_init(&r->listen_mu, NULL);
    pthread_mutex_init(&r->mu, NULL);
    pthread_cond_init(&r->changed, NULL);
    return r;
}

int resolver_start(struct resolver *r, const struct address *address, vv_error *err) {
    memcpy(r->text, address->hosts, sizeof r->text);
    if (!split_hosts(r)) return vv_fail_memory(err);
    bool has_any = false;
    for (size_t i = 0; i < r->hosts.len; i++) has_any |= look_up(&r->hosts.at[i]);
    if (!has_any)
        return vv_fail(err, -EHOSTUNREACH, "cannot find ZooKeeper's hosts, %s", address->hosts);
    if (announce(r, err) < 0) return vv_error_code(err);
    if (!has_names(r)) return 0;
    r->is_running = thread_start(&r->thread, "varve-resolve", run, r, err) == 0;
    return r->is_running ? 0 : vv_error_code(err);
}

void resolver_set_urgent(struct resolver *r, bool is_urgent) {
    pthread_mutex_lock(&r->mu);
    r->is_urgent = is_urgent;
    pthread_cond_signal(&r->changed);
    pthread_mutex_unlock(&r->mu);
}

void resolver_stop(struct resolver *r) {
    if (!r) return;
    pthread_mutex_lock(&r->listen_mu);
    pthread_mutex_lock(&r->mu);
    r->is_stopping = true;
    pthread_cond_signal(&r->changed);
    pthread_mutex_unlock(&r->mu);
    pthread_mutex_unlock(&r->listen_mu);
}

void resolver_free(struct resolver *r) {
    if (!r) return;
    resolver_stop(r);
    if (r->is_running) pthread_join(r->thread, NULL);
    for (size_t i = 0; i < r->hosts.len; i++) VEC_FREE(&r->hosts.at[i].addresses);
    VEC_FREE(&r->hosts);
    pthread_cond_destroy(&r->changed);
    pthread_mutex_destroy(&r->mu);
    pthread_mutex_destroy(&r->listen_mu);
    free(r);
}
