/* Gives a file outside the store the owner, mode, times and extended attributes of an inode. */
#pragma once

#include "tools/extract/extract.h"

/* For a file that has its content, and a directory that has its entries. */
int attributes_set(struct extraction *x, const struct extracted *file, vv_error *err);

/* Lets the caller change the entries of a directory that has its attributes, with nothing for new
 * ones to inherit. */
int attributes_strip(const struct extracted *dir, vv_error *err);

int attributes_set_times(const struct extracted *file); /* Returns as utimensat does. */

/* Whether the system gives every file such an extended attribute, as SELinux and NFS do. */
bool attributes_is_label(const char *name);
