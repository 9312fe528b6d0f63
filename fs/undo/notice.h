/* Restore and purge change the tree behind the kernel's back, so they say what it must forget. */
#pragma once

#include "fs/core/fs.h"

enum undo_notice_kind {
    UNDO_NAME_CHANGED,  /* `name` in the directory `id` came, went or leads elsewhere. */
    UNDO_INODE_CHANGED, /* The attributes, xattrs, listing or content of `id`. */
    UNDO_PAST_CHANGED,  /* A purge has changed what any past time shows. */
};

struct undo_notice {
    struct fs *tree; /* The listener's. */
    enum undo_notice_kind kind;
    uint64_t id;
    const char *name; /* Borrowed for the call; NULL unless it is about a name. */
};

/* Called on the caller's thread, after the change and before the restore or purge returns, also
 * when that fails. No lock is held that any function of fs.h waits for. A notice may repeat. */
struct undo_listener {
    void (*notify)(void *context, const struct undo_notice *notice); /* NULL if unmounted. */
    void *context;
    struct fs *tree; /* What the notices are about. Copy the listener for another tree. */
};

static inline void undo_notify(const struct undo_listener *listener, enum undo_notice_kind kind,
                               uint64_t id, const char *name) {
    if (listener->notify)
        listener->notify(listener->context, &(struct undo_notice){listener->tree, kind, id, name});
}
