/* To open a directory by its file handle, the kernel climbs to the root: it looks up "..", and then
 * lists the parent to learn the child's name. .snapshots, .varve and most views are not listed, so
 * we remember which thread has just left one, and show it that name. Any thread may call. */
#pragma once

#include <stdatomic.h>

#include "fs/views/node.h"

enum {
    PARENT_LOOKUP_SLOTS = 64
};

struct parent_lookup {
    _Atomic pid_t thread; /* 0 while the slot is free, and negative while it is being used. */
    uint64_t parent;
    uint64_t child;
};

/* Start it zeroed. The oldest note gives way to a new one. */
struct parent_lookups {
    atomic_uint next;
    struct parent_lookup slots[PARENT_LOOKUP_SLOTS];
};

/* Notes that the thread has looked up the parent of `child`, which that does not list. */
void parent_lookups_note(struct parent_lookups *l, pid_t thread, uint64_t parent, uint64_t child);

/* Returns, once, the unlisted child of `dir` that the thread has come from, or else 0. */
uint64_t parent_lookups_take(struct parent_lookups *l, pid_t thread, uint64_t dir);
