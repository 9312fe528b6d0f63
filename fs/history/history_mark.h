/* The attribute user.varve.history=off, which stands for an ignore rule for one directory. It is
 * stored only as that rule. A directory that varve 0.1.0 has marked has a real attribute, and keeps
 * its files in the table without history; these calls leave that to fs.h. Errors are as there. */
#pragma once

#include "fs/core/fs.h"

/* Whether the directory has such a rule at its time. */
bool history_mark_is_set(struct fs *fs, struct fs_ref dir);

/* `flags` are those of fs_set_xattr. The caller checks who may do these. */
int history_mark_set(struct fs *fs, uint64_t id, vv_slice value, unsigned flags);
int history_mark_remove(struct fs *fs, uint64_t id);
