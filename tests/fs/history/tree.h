/* A whole tree as a view shows it, read the slow way, and a diff's check against two of them. */
#pragma once

#include "fs/history/who.h"
#include "tests/fs/history/history_rig.h"

enum {
    TREE_MAX_PATH = 128
};

struct node {
    char path[TREE_MAX_PATH];
    struct fs_attr attr;
    uint64_t content; /* A hash of the bytes or the target. */
    uint8_t xattr;    /* The value of TREE_XATTR, or 0. */
};

#define TREE_XATTR "user.x"

typedef VEC(struct node) tree; /* Parents before their children. */

/* What was at and below the path. The caller frees it. */
tree tree_read(struct fs_rig *t, const char *path, int64_t as_of);
const struct node *tree_find(const tree *nodes, const char *path);

/* Asserts that the diff turns the one tree into the other, and says no more than it must. Adds the
 * kinds of its lines to `seen`, as bits. */
void tree_check_diff(struct fs_rig *t, const char *path, int64_t from, int64_t to, unsigned *seen);

/* The same for the diff of chosen changes, which are all those between the two times. */
void tree_check_who_diff(struct fs_rig *t, const struct who *who, int64_t from, int64_t to,
                         unsigned *seen);

/* Asserts that the patches turn the one tree's files into the other's. They are those of the chosen
 * changes, or with NULL those between the times. */
void tree_check_patches(struct fs_rig *t, const struct who *who, int64_t from, int64_t to);
