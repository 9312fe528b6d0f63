/* Pairs each original that has several names with its one copy. Start it zeroed. */
#ifndef VARVE_TOOLS_MOUNT_ADOPT_LINKS_H
#define VARVE_TOOLS_MOUNT_ADOPT_LINKS_H

#include "fs/core/fs.h"

struct links {
    void *by_original;
    void *by_copy;
};

/* The id of the original's copy, or 0 if it has none yet. */
uint64_t links_copy_of(const struct links *links, const struct stat *original);

/* Whether `copy` can stand for `original`: neither is paired with, or shared by, another. */
bool links_allow(const struct links *links, const struct stat *original,
                 const struct fs_attr *copy);

/* Does nothing if the original has only one name, or is paired already. */
int links_pair(struct links *links, const struct stat *original, uint64_t copy, vv_error *err);

void links_free(struct links *links);

#endif
