#include "base/cache.h"

#include <pthread.h>
#include <stdlib.h>
#include <xxhash.h>

#include "base/macros.h"

enum {
    BYTES_PER_BUCKET = 4096,
    MAX_BUCKETS = 1 << 24,
    /* What malloc adds to the two or three allocations of an item. */
    ITEM_OVERHEAD = 64,
};

struct cache {
    uint64_t capacity_bytes;
    size_t bucket_count;
    pthread_mutex_t mu; /* Guards the rest, and the cache's fields in every item. */
    uint64_t used_bytes;
    struct cache_counts counts;
    struct link idle;             /* The items that nobody holds, least recently used first. */
    struct link high_priority;    /* Likewise. */
    uint64_t high_priority_bytes; /* Of that list. */
    struct cache_item *buckets[];
};

int cache_new(uint64_t capacity_bytes, struct cache **out, vv_error *err) {
    const size_t buckets = (size_t)VV_MIN(capacity_bytes / BYTES_PER_BUCKET + 1, MAX_BUCKETS);
    struct cache *c = calloc(1, sizeof *c + buckets * sizeof(struct cache_item *));
    if (!c) return vv_fail_memory(err);
    c->capacity_bytes = capacity_bytes;
    c->bucket_count = buckets;
    pthread_mutex_init(&c->mu, NULL);
    list_init(&c->idle);
    list_init(&c->high_priority);
    *out = c;
    return 0;
}

/* The link that points to the key's item, or the null one that ends its bucket. */
static struct cache_item **find_locked(struct cache *c, struct cache_key key) {
    struct cache_item **at = &c->buckets[XXH3_64bits(&key, sizeof key) % c->bucket_count];
    while (*at && ((*at)->key.object != key.object || (*at)->key.part != key.part))
        at = &(*at)->next_in_bucket;
    return at;
}

static void hold_locked(struct cache *c, struct cache_item *item) {
    item->holders++;
    list_remove(&item->idle);
    if (item->is_listed_high) c->high_priority_bytes -= item->bytes;
    item->is_listed_high = false;
}

static void make_idle_locked(struct cache *c, struct cache_item *item) {
    item->is_listed_high = item->is_high_priority;
    if (item->is_listed_high) c->high_priority_bytes += item->bytes;
    list_append(item->is_listed_high ? &c->high_priority : &c->idle, &item->idle);
}

/* Unlocks first, because destroying an item may close a file. */
static void shrink_and_unlock(struct cache *c) {
    struct cache_item *evicted = NULL;
    while (c->used_bytes > c->capacity_bytes) {
        const bool spares_high_priority =
            c->high_priority_bytes <= c->capacity_bytes / 2 && !list_empty(&c->idle);
        struct link *const list = spares_high_priority ? &c->idle : &c->high_priority;
        if (list_empty(list)) break;
        struct cache_item *const item = VV_CONTAINER(list->next, struct cache_item, idle);
        hold_locked(c, item);
        *find_locked(c, item->key) = item->next_in_bucket;
        c->used_bytes -= item->bytes + ITEM_OVERHEAD;
        item->next_in_bucket = evicted;
        evicted = item;
    }
    pthread_mutex_unlock(&c->mu);
    while (evicted) {
        struct cache_item *const item = evicted;
        evicted = item->next_in_bucket;
        item->destroy(item);
    }
}

void cache_free(struct cache *c) {
    if (!c) return;
    pthread_mutex_lock(&c->mu);
    c->capacity_bytes = 0;
    shrink_and_unlock(c);
    VV_ASSERT(c->used_bytes == 0);
    pthread_mutex_destroy(&c->mu);
    free(c);
}

struct cache_item *cache_find(struct cache *c, struct cache_key key) {
    pthread_mutex_lock(&c->mu);
    struct cache_item *const item = *find_locked(c, key);
    if (item) hold_locked(c, item);
    ++*(item ? &c->counts.hits : &c->counts.misses);
    pthread_mutex_unlock(&c->mu);
    return item;
}

struct cache_item *cache_add(struct cache *c, struct cache_key key, struct cache_item *item) {
    item->key = key;
    item->holders = 0;
    item->is_high_priority = false;
    item->is_forgotten = item->is_listed_high = false;
    item->next_in_bucket = NULL;
    list_init(&item->idle);

    pthread_mutex_lock(&c->mu);
    struct cache_item **const at = find_locked(c, key);
    if (!*at) {
        *at = item;
        c->used_bytes += item->bytes + ITEM_OVERHEAD;
    }
    struct cache_item *const kept = *at;
    hold_locked(c, kept);
    shrink_and_unlock(c);
    if (kept != item) item->destroy(item);
    return kept;
}

void cache_release(struct cache *c, struct cache_item *item) {
    pthread_mutex_lock(&c->mu);
    const bool is_idle = --item->holders == 0;
    const bool is_done = is_idle && item->is_forgotten;
    if (is_idle && !is_done) make_idle_locked(c, item);
    shrink_and_unlock(c);
    if (is_done) item->destroy(item);
}

void cache_forget(struct cache *c, struct cache_key key) {
    pthread_mutex_lock(&c->mu);
    struct cache_item **const at = find_locked(c, key);
    struct cache_item *const item = *at;
    if (item) {
        hold_locked(c, item);
        item->is_forgotten = true;
        *at = item->next_in_bucket;
        c->used_bytes -= item->bytes + ITEM_OVERHEAD;
    }
    pthread_mutex_unlock(&c->mu);
    if (item) cache_release(c, item);
}

struct cache_counts cache_count(struct cache *c) {
    pthread_mutex_lock(&c->mu);
    const struct cache_counts counts = c->counts;
    pthread_mutex_unlock(&c->mu);
    return counts;
}

uint64_t cache_used_bytes(struct cache *c) {
    pthread_mutex_lock(&c->mu);
    const uint64_t used = c->used_bytes;
    pthread_mutex_unlock(&c->mu);
    return used;
}
