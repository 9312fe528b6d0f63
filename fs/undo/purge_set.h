/* Decides what a purge erases, of a path that has been removed from the present. */
#ifndef VARVE_FS_UNDO_PURGE_SET_H
#define VARVE_FS_UNDO_PURGE_SET_H

#include "fs/history/history.h"
#include "fs/undo/id_map.h"

enum verdict { /* Bits. */
    /* It was at or below the path, or in a directory that came there later and stayed. Else it is
     * erased for having no path. */
    VERDICT_INSIDE = 1 << 0,
    VERDICT_DIRECTORY = 1 << 1,
    VERDICT_ALIVE = 1 << 2,  /* It has a name now. */
    VERDICT_NEEDED = 1 << 3, /* A directory on the way to something that was never inside. */
    VERDICT_ERASED = 1 << 4,
    VERDICT_LEFT = 1 << 5, /* It has no name now, but its last was outside the path. */
};

/* Start it with only the first two set. */
struct verdicts {
    const struct rows *rows;
    bool is_dry_run; /* The path is still there, and is judged as if it had been removed. */
    struct moment now;
    struct id_map inodes;
    struct id_map departures;    /* The time from which an inode was not inside again. */
    struct id_map present_names; /* In a dry run, how many of an inode's are inside. */
    /* Deleted files that stay because they are open, and no readable time says whose they were. */
    struct id_map open_pathless;
    /* The entries by which the path itself led to an inode: by their hashes, whether they are
     * VERDICT_NEEDED; and in a list, each one's directory, and its name with a NUL. */
    struct id_map tops;
    struct buf top_names;
};

/* For a name in the present of an inode that history does not know. */
int verdicts_add(struct verdicts *v, uint64_t id, uint32_t mode, vv_error *err);

int verdicts_reach(struct verdicts *v, const char *path, vv_error *err);
void verdicts_free(struct verdicts *v);

static inline bool verdicts_erase_inode(const struct verdicts *v, uint64_t id) {
    return id_map_get(&v->inodes, id) & VERDICT_ERASED;
}

/* Whether the entry was the path's own, and no other path's history needs it. */
bool verdicts_erase_top(const struct verdicts *v, struct fs_name name, uint64_t id);

/* The time since an inode was last inside. */
static inline struct past_period verdicts_afterwards(const struct verdicts *v, uint64_t id) {
    return (struct past_period){(int64_t)id_map_get(&v->departures, id), VARVE_FOREVER};
}

/* Never 0. `id` may be 0, for the name alone. */
uint64_t verdicts_hash(struct fs_name name, uint64_t id);

typedef int binding_visitor(void *context, const struct past_binding *binding, vv_error *err);

/* Visits each name that a directory has held, with those that an earlier purge had to leave. */
int verdicts_list_stored_entries(const struct verdicts *v, uint64_t dir, binding_visitor *visit,
                                 void *context, vv_error *err);

/* Visits each name that an inode has had within a period. */
int verdicts_list_links(const struct verdicts *v, uint64_t id, struct past_period within,
                        binding_visitor *visit, void *context, vv_error *err);

#endif
