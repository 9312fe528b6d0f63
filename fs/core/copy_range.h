/* Copies between the files of two trees. */
#pragma once

#include "fs/core/fs.h"

/* As fs_copy, but the source is in `source_tree`, which may be any tree of the store. */
int64_t fs_copy_from(struct fs *source_tree, struct fs *fs, struct fs_copy copy);
