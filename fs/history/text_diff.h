/* Compares and merges text by lines, in memory, with libgit2. That is loaded on first use, and
 * reads no git configuration here; without it, text_diff and text_merge fail with -ELIBACC. Any
 * thread may call anything. */
#pragma once

#include "fs/history/compare.h"

enum { /* A comparison takes about 100 bytes of memory for each line. */
    TEXT_MAX_BYTES = 16 << 20,
    TEXT_MAX_LINES = 250000,
};

enum text_kind {
    TEXT_PLAIN,
    TEXT_BINARY, /* It holds a NUL. */
    TEXT_HUGE,   /* It passes one of the limits above. */
};

enum text_kind text_kind_of(vv_slice content);

/* Returns the text_kind of a regular file's content or a symlink's target, or an error. *out is
 * replaced, and holds all the bytes if they are TEXT_PLAIN. Anything else, and an id of 0, reads as
 * empty. The caller pins the time. */
int text_read(const struct rows *rows, const struct inode_version *file, struct buf *out,
              vv_error *err);

struct line_counts {
    uint64_t added;
    uint64_t removed;
};

/* The two below take only TEXT_PLAIN. */

/* Appends the hunks of a unified diff to *hunks, unless that is NULL, and adds to *counts. */
int text_diff(vv_slice old, vv_slice new, struct buf *hunks, struct line_counts *counts,
              vv_error *err);

/* Returns 1 and replaces *out with `base` plus the changes of both sides, or returns 0 if those
 * overlap or touch. The inputs may point into *out. */
int text_merge(vv_slice base, vv_slice ours, vv_slice theirs, struct buf *out, vv_error *err);
