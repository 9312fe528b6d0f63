/* Compares a copy with its original, in all but access times and change times. */
#ifndef VARVE_TOOLS_MOUNT_ADOPT_VERIFY_H
#define VARVE_TOOLS_MOUNT_ADOPT_VERIFY_H

#include "tools/mount/adopt/pass.h"

/* Both fail with -EAGAIN, and say how, if the two differ. verify_file does not look into a
 * directory. */
int verify_folder(struct fs *fs, const char *path, struct amount total, vv_error *err);
int verify_file(struct pass *pass, const struct original *file, const struct fs_attr *copy,
                vv_error *err);

#endif
