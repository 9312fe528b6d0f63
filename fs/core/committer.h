/* Knows which inodes have gathered writes, and commits them in time. */
#ifndef VARVE_FS_CORE_COMMITTER_H
#define VARVE_FS_CORE_COMMITTER_H

#include <stdatomic.h>

#include "fs/core/inode.h"
#include "fs/core/write_buffer.h"

struct committer {
    struct write_buffer_totals gathered;
    _Atomic int64_t ns_per_page; /* What commits have cost of late. */
    _Atomic int64_t overdue_ns;  /* When the oldest gather will be. */
    size_t max_bytes;            /* Of all gathers. */
    pthread_t thread;
    bool is_running;

    pthread_mutex_t mu;
    pthread_cond_t changed;
    struct link waiting; /* Oldest first. */
    int64_t alarm_ns;    /* 0 while the thread sleeps without one. */
    bool is_stopping;
};

void committer_init(struct committer *c);
int committer_start(struct fs *fs, vv_error *err);
void committer_stop(struct committer *c); /* Commits nothing. Harmless if it is not running. */
void committer_destroy(struct committer *c);

/* Gives the locked inode a gather, unless it has one. */
int committer_begin_gather(struct fs *fs, struct inode *inode);

/* Frees the locked inode's gather, if it has one. */
void committer_end_gather(struct fs *fs, struct inode *inode);

/* Says how long it took to commit that many gathered pages. */
void committer_note_cost(struct committer *c, size_t pages, int64_t ns);

/* The caller of the rest holds no lock. This tries every inode, and gives the first failure. */
int committer_commit_all(struct fs *fs);

/* Before a write: commits if the gathers are too large or too old, and fails if they still are. */
int committer_make_room(struct fs *fs);

/* After a write, whose second has not begun until it returns: commits if there is more than could
 * be committed in time. A failure leaves the writes gathered. */
void committer_throttle(struct fs *fs);

#endif
