/* A cache of immutable items, bounded in bytes, that drops the least recently used first. Any
 * thread may use it. An item that is held stays alive, even beyond the bound. */
#pragma once

#include "base/error.h"
#include "base/list.h"

struct cache;

struct cache_key {
    uint64_t object; /* Objects' ids are random, and so never clash, whatever their kind. */
    uint64_t part;
};

/* Embed it in the item. The first two fields are the item's to set; the rest are the cache's. */
struct cache_item {
    size_t bytes;
    void (*destroy)(struct cache_item *item);
    /* A holder may set it. Such items are evicted last, as long as they fill at most half of the
     * cache. */
    _Atomic bool is_high_priority;

    struct cache_key key;
    uint32_t holders;
    bool is_forgotten;
    bool is_listed_high;
    struct cache_item *next_in_bucket;
    struct link idle;
};

int cache_new(uint64_t capacity_bytes, struct cache **out, vv_error *err);
void cache_free(struct cache *c); /* Accepts NULL. No item may be held. */

/* Returns the item, held until cache_release, or NULL. */
struct cache_item *cache_find(struct cache *c, struct cache_key key);

/* Takes the item over and returns it, held. If another thread was first with the same key, it
 * destroys this one and returns that. */
struct cache_item *cache_add(struct cache *c, struct cache_key key, struct cache_item *item);

void cache_release(struct cache *c, struct cache_item *item);
/* No later find returns the item that has this key now. Its holders may go on using it. */
void cache_forget(struct cache *c, struct cache_key key);

struct cache_counts {
    uint64_t hits;
    uint64_t misses;
};

struct cache_counts cache_count(struct cache *c); /* Of cache_find. */
uint64_t cache_used_bytes(struct cache *c);
