/* What programs wrote to a file after it had lost its last name, through descriptors and mappings
 * that they still had. No view shows that, so it belongs to the path that the file had last.
 * paths.h has the conventions. */
#ifndef VARVE_FS_HISTORY_LATE_VERSIONS_H
#define VARVE_FS_HISTORY_LATE_VERSIONS_H

#include "fs/history/file_versions.h"

/* Visits each file's late versions, newest first. Their cookies mean nothing. */
int late_version_list(const struct rows *rows, const char *path, file_version_visitor *visit,
                      void *context, vv_error *err);

/* Returns 1 and the file, if at its time it had no name and this path had been its last; or 0. */
int late_version_find(const struct rows *rows, const char *path, struct fs_ref file,
                      struct fs_attr *out, vv_error *err);

#endif
