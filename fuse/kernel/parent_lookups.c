#include "fuse/kernel/parent_lookups.h"

enum {
    BUSY = -1
};

/* Thread 0 could be any, and no other caller may be shown a false listing. */
void parent_lookups_note(struct parent_lookups *l, pid_t thread, uint64_t parent, uint64_t child) {
    if (thread <= 0) return;
    struct parent_lookup *slot;
    do slot = &l->slots[l->next++ % PARENT_LOOKUP_SLOTS];
    while (atomic_exchange(&slot->thread, BUSY) == BUSY);
    slot->parent = parent;
    slot->child = child;
    slot->thread = thread;
}

uint64_t parent_lookups_take(struct parent_lookups *l, pid_t thread, uint64_t dir) {
    if (thread <= 0 || l->next == 0) return 0;
    for (size_t i = 0; i < PARENT_LOOKUP_SLOTS; i++) {
        struct parent_lookup *const slot = &l->slots[i];
        pid_t expected = thread;
        if (slot->thread != thread ||
            !atomic_compare_exchange_strong(&slot->thread, &expected, BUSY))
            continue;
        const uint64_t child = slot->parent == dir ? slot->child : 0;
        slot->thread = 0;
        if (child) return child;
    }
    return 0;
}
