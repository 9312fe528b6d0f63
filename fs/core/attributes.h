/* Attributes for the use of other operations. */
#ifndef VARVE_FS_CORE_ATTRIBUTES_H
#define VARVE_FS_CORE_ATTRIBUTES_H

#include "fs/core/fs.h"

/* fs_getattr, except that counts of the past include purged names. That can save a listing. */
int attributes_get_stored(struct fs *fs, struct fs_ref file, struct fs_attr *out);

#endif
