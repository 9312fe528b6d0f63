/* The last versions of the files that have changed most recently. paths.h has the conventions. */
#pragma once

#include "base/vec.h"
#include "fs/history/paths.h"

typedef VEC(struct fs_ref) version_list;

/* For each path at or below `path` at which a file was saved or deleted, adds its last two saved
 * versions to *out; then sorts them, newest first. Some may come twice. It goes back in time only
 * as far as a fixed amount of work takes it. The thread must not be between cancel_begin and
 * cancel_end. */
int recent_versions_list(const struct rows *rows, const char *path, version_list *out,
                         vv_error *err);
