/* Maps ids or hashes to numbers, in some 32 bytes each, for there may be one for each file of a
 * tree. Neither keys nor values are 0. Start it zeroed. */
#pragma once

#include "base/error.h"
#include "base/slice.h"

struct id_map {
    struct id_pair {
        uint64_t key;
        uint64_t value;
    } * slots;
    size_t capacity;
    size_t len;
};

uint64_t id_map_get(const struct id_map *map, uint64_t key); /* 0 if it is not there. */
int id_map_set(struct id_map *map, uint64_t key, uint64_t value, vv_error *err);
void id_map_free(struct id_map *map);

static inline void *id_map_get_pointer(const struct id_map *map, uint64_t key) {
    return (void *)(uintptr_t)id_map_get(map, key); /* NOLINT(performance-no-int-to-ptr) */
}

static inline int id_map_set_pointer(struct id_map *map, uint64_t key, void *value, vv_error *err) {
    return id_map_set(map, key, (uintptr_t)value, err);
}

/* A key that stands for an id and some bytes. */
uint64_t id_map_hash(uint64_t id, vv_slice bytes);

/* Gives the pair after `at`, the first after NULL, and NULL after the last. Meanwhile values may be
 * changed, but no key added. */
const struct id_pair *id_map_next(const struct id_map *map, const struct id_pair *at);
