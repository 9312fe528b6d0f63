/* Commits buffered writes that no close or fsync has committed, so that each is in the store within
 * a second. A thread does so shortly after each write; and writers that outrun it are made to
 * commit for themselves. Callers hold no inode's lock. */
#pragma once

#include <pthread.h>

#include "fs/core/fs.h"

struct committer {
    size_t max_bytes; /* Of all write buffers together. */
    pthread_t thread;
    bool is_running;
};

int committer_start(struct fs *fs, vv_error *err);
void committer_stop(struct fs *fs); /* Commits nothing. Harmless if it is not running. */

/* Tries to commit every file's writes, and returns the first failure: the first in all trees, and
 * the second in that one. */
int committer_commit_all(struct fs *fs);
int committer_commit_tree(struct fs *fs);

/* Before a write: commits if the buffers are too large or too old, and fails if they still are. */
int committer_make_room(struct fs *fs);

/* After a write: commits if more is buffered than the thread could commit in time. The promised
 * second begins only when the write returns, so this does not count against it. After a failure the
 * writes stay buffered. */
void committer_throttle(struct fs *fs);
