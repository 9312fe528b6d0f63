/* A set of the ids of inodes that keep history. Ids come from a counter, so it takes about a bit
 * for each inode that the store has had. Start it zeroed. */
#pragma once

#include "base/error.h"
#include "base/vec.h"

struct id_set {
    VEC(uint64_t *) pages; /* NULL where there is no member. */
};

/* Returns whether the id is new to the set. */
int id_set_add(struct id_set *set, uint64_t id, vv_error *err);

bool id_set_has(const struct id_set *set, uint64_t id);

/* The least member above `id`, or 0. */
uint64_t id_set_next(const struct id_set *set, uint64_t id);

void id_set_free(struct id_set *set);
