#include "fs/undo/id_map.h"

#include <stdlib.h>
#include <xxhash.h>

enum {
    FIRST_CAPACITY = 64
};

/* The key's slot, or the empty one where it would go. */
static struct id_pair *slot_of(const struct id_map *map, uint64_t key) {
    size_t at = XXH3_64bits(&key, sizeof key) % map->capacity;
    while (map->slots[at].key && map->slots[at].key != key) at = (at + 1) % map->capacity;
    return &map->slots[at];
}

uint64_t id_map_get(const struct id_map *map, uint64_t key) {
    return map->capacity ? slot_of(map, key)->value : 0;
}

uint64_t id_map_hash(uint64_t id, vv_slice bytes) {
    return XXH3_64bits_withSeed(bytes.ptr, bytes.len, id) | 1;
}

static int grow(struct id_map *map, vv_error *err) {
    struct id_map larger = {.capacity = map->capacity ? 2 * map->capacity : FIRST_CAPACITY,
                            .len = map->len};
    larger.slots = calloc(larger.capacity, sizeof *larger.slots);
    if (!larger.slots) return vv_fail_memory(err);
    for (const struct id_pair *at = NULL; (at = id_map_next(map, at));)
        *slot_of(&larger, at->key) = *at;
    free(map->slots);
    *map = larger;
    return 0;
}

int id_map_set(struct id_map *map, uint64_t key, uint64_t value, vv_error *err) {
    VV_ASSERT(key && value);
    if (!id_map_get(map, key)) {
        if (4 * map->len >= 3 * map->capacity && grow(map, err) < 0) return vv_error_code(err);
        map->len++;
    }
    *slot_of(map, key) = (struct id_pair){key, value};
    return 0;
}

void id_map_free(struct id_map *map) {
    free(map->slots);
    *map = (struct id_map){0};
}

const struct id_pair *id_map_next(const struct id_map *map, const struct id_pair *at) {
    for (size_t i = at ? (size_t)(at - map->slots) + 1 : 0; i < map->capacity; i++)
        if (map->slots[i].key) return &map->slots[i];
    return NULL;
}
