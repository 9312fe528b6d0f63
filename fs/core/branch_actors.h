/* The actors of what branches have changed. A merge checks their rights, however long ago they
 * wrote, so retention leaves them alone. */
#pragma once

#include "base/vec.h"
#include "fs/core/fs.h"

struct branch_actors {   /* Start it zeroed. */
    VEC(uint64_t) words; /* A bit for each actor's number. */
};

/* Finds who made each change that a branch still keeps of the time since its fork. */
int branch_actors_find(struct fs *any, struct branch_actors *out, vv_error *err);
bool branch_actors_have(const struct branch_actors *actors, uint32_t number);
void branch_actors_free(struct branch_actors *actors);
