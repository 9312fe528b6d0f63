#include "fuse/kernel/parent_lookups.h"

/* No unlisted directory has an inode id from FS_FIRST_ID on. */
#define PACKED_ID_LIMIT (((uint64_t)VIEW_MAX_NUMBER + 1) * FS_FIRST_ID)

/* Returns the directory that does not list it, or 0 if it is listed. */
static uint64_t parent_of_unlisted(uint64_t id) {
    if (id == NODE_SNAPSHOTS || id == NODE_VARVE) return FS_ROOT_ID;
    return node_is_view_root(id) ? NODE_SNAPSHOTS : 0;
}

/* Thread 0 could be any, and no other caller may be shown a false listing. */
void parent_lookups_note(struct parent_lookups *l, pid_t thread, uint64_t child) {
    if (thread > 0 && parent_of_unlisted(child))
        l->slots[l->next++ % PARENT_LOOKUP_SLOTS] = (uint64_t)thread * PACKED_ID_LIMIT +
                                                    (uint64_t)node_view(child) * FS_FIRST_ID +
                                                    node_inode(child);
}

uint64_t parent_lookups_take(struct parent_lookups *l, pid_t thread, uint64_t dir) {
    if (thread <= 0 || (dir != FS_ROOT_ID && dir != NODE_SNAPSHOTS)) return 0;
    for (size_t i = 0; i < PARENT_LOOKUP_SLOTS; i++) {
        uint64_t note = l->slots[i];
        if (note / PACKED_ID_LIMIT != (uint64_t)thread ||
            !atomic_compare_exchange_strong(&l->slots[i], &note, 0))
            continue;
        const uint64_t child =
            node_id((uint32_t)(note % PACKED_ID_LIMIT / FS_FIRST_ID), note % FS_FIRST_ID);
        if (parent_of_unlisted(child) == dir) return child;
    }
    return 0;
}
