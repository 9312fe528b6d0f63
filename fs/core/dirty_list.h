/* The inodes of all trees that have buffered writes, oldest first, and what it would cost to commit
 * them. Writes add inodes to the list, commits (change.h) take them off, and committer.h watches it
 * to decide when to commit. Any thread may call anything. */
#pragma once

#include "fs/core/inode.h"
#include "fs/core/write_buffer.h"

/* How long after a write the alarm rings, at the latest. */
#define DIRTY_ALARM_NS (400 * VV_NS_PER_MS)

struct dirty_list {
    struct write_buffer_totals totals;
    _Atomic int64_t ns_per_page; /* What recent commits have cost. */
    _Atomic int64_t oldest_ns;   /* When the first inode was added, or INT64_MAX. */

    pthread_mutex_t mu; /* Guards the rest. */
    pthread_cond_t changed;
    struct link inodes;
    int64_t alarm_ns; /* 0 if no alarm is set. */
    bool is_alarm_cancelled;
};

void dirty_list_init(struct dirty_list *d);
void dirty_list_destroy(struct dirty_list *d);

/* Gives the locked inode a write buffer and lists it, unless it has one already. */
int dirty_list_add(struct fs *fs, struct inode *inode);

/* Frees the locked inode's write buffer, if it has one, and takes the inode off the list. */
void dirty_list_remove(struct fs *fs, struct inode *inode);

/* The same for every inode of a branch that has been deleted. */
void dirty_list_remove_tree(struct fs *tree);

/* Appends the listed inodes of one tree or, with NULL, of all. Returns false if there was no memory
 * for all. */
bool dirty_list_get(struct dirty_list *d, const struct fs *tree, inode_list *out);

/* Records how long it took to commit that many buffered pages. */
void dirty_list_note_cost(struct dirty_list *d, size_t pages, int64_t ns);

/* Sleeps until the alarm rings, and returns true; or returns false once it has been cancelled for
 * good. Adding an inode sets the alarm, and so does `sets_alarm`. */
bool dirty_list_await_alarm(struct dirty_list *d, bool sets_alarm);
void dirty_list_cancel_alarm(struct dirty_list *d);
