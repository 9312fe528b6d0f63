/* A restore or an undo fills a tree before it gives it a name. So the changes that made the files
 * in it come at a time that shows them nowhere. */
#pragma once

#include "fs/core/rows.h"

/* Sets *out to the time at which the tree that held the file got its name; or to the file's own
 * time, if it was in no such tree then, or that has got no name by `known`. The caller pins both
 * times. */
int history_install_time(const struct rows *rows, struct fs_ref file, int64_t known, int64_t *out,
                         vv_error *err);
