/* All that can be seen of a tree, read the slow way. Reading asserts that it is coherent. */
#pragma once

#include "tests/fs/history/history_rig.h"
#include "tests/support/rng.h"

enum {
    TREE_DUMP_MAX_PATH = 256
};

struct figure {
    char path[TREE_DUMP_MAX_PATH]; /* From the top, which is "". */
    struct fs_attr attr;
    uint64_t digest; /* Of the bytes, holes, target and xattrs. */
};

typedef VEC(struct figure) tree_dump; /* In order of path. */

/* Empty if the path leads nowhere. The caller frees it. */
tree_dump tree_dump_of(struct fs_rig *t, const char *path, int64_t as_of);
const struct figure *tree_dump_find(const tree_dump *p, const char *path);

/* The path of a random inode of that type, or NULL if there is none. */
const char *tree_dump_pick(const tree_dump *p, struct rng *rng, uint32_t type);

/* Asserts that the trees are alike in all but ids, ctimes and links that lead out of them. */
void assert_alike(const tree_dump *got, const tree_dump *wanted);
void assert_alike_but_for_times(const tree_dump *got, const tree_dump *wanted);

/* The same for a path of the present, and one of the past. */
void assert_restored(struct fs_rig *t, const char *path, const char *original, int64_t as_of);

/* Asserts which paths the whole tree has, with a space between two. */
void assert_paths(struct fs_rig *t, int64_t as_of, const char *wanted);
