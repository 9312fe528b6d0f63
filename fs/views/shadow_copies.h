/* The names in .varve/shadow-copies, which Samba's shadow_copy2 offers to Windows as Previous
 * Versions. The protocol has only whole seconds of UTC, as in @GMT-2026.12.25-17.30.05. So a named
 * snapshot takes over the second in which it lies, or the next one that no earlier snapshot has.
 * Any other second stands for itself. Any thread may call anything. */
#pragma once

#include <pthread.h>

#include "fs/history/dir_past.h"
#include "fs/views/access.h"
#include "region/cell/readable_times.h"

enum {
    SHADOW_COPIES_MAX = 1200 /* Each is 50 bytes of a reply that must stay under 64 KiB. */
};

/* Its fields are private. */
struct shadow_copies {
    pthread_mutex_t mu; /* Guards all below. Held while the snapshots are read. */

    /* Samba looks a name up dozens of times for each file that it opens. */
    int64_t read_at;   /* The store's last commit when these two were read, or 0. */
    time_list named;   /* The snapshots' times, in order, */
    time_list seconds; /* and the second that each has taken over. */

    /* Samba lists twice, first only to count, and fails if the list has outgrown the count. */
    struct {
        pid_t thread;
        uid_t uid;
        uint64_t dir;
        int64_t expires_ns;
        time_list seconds;
    } last_listing;
};

void shadow_copies_init(struct shadow_copies *c);
void shadow_copies_destroy(struct shadow_copies *c);

/* Gives the readable time that a name stands for. -ENOENT, or fails as instant_find. */
int shadow_copies_find(struct shadow_copies *c, struct fs *fs, const char *name, int64_t *time,
                       vv_error *err);

/* Visits the names that are worth offering for a directory, each with its time. If there are too
 * many, those are the newest snapshots, fewer moments the older they are, and what shows the last
 * versions of recently changed files that the caller may read. */
int shadow_copies_list(struct shadow_copies *c, const struct access_rules *access,
                       struct caller caller, const struct dir_past *dir,
                       varve_snapshot_visitor *visit, void *context, vv_error *err);
