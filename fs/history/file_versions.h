/* A file's versions. They follow its path, not its inode. paths.h has the conventions. */
#pragma once

#include "fs/history/paths.h"

struct file_version {
    struct fs_ref file; /* Its time names the version: the view of that time shows it. */
    uint32_t type;      /* The S_IFMT bits. */
    bool is_unsaved;    /* Writes that no close or sync followed. Later ones move its time. */
    uint64_t cookie;    /* Resumes the listing after it. Not below FS_COOKIE_FIRST_NAME. */
};

typedef int file_version_visitor(void *context, const struct file_version *version);

/* Visits versions, newest first, from just after `cookie`; one below FS_COOKIE_FIRST_NAME is the
 * start. There is one for each save, one for each time that a file came to the path ready-made, and
 * one for what a file held unsaved when it left the path, or holds unsaved now. */
int file_version_list(const struct rows *rows, const char *path, uint64_t cookie,
                      file_version_visitor *visit, void *context, vv_error *err);

/* Returns 1 and the file as a view of `time` shows it, or 0 if that shows none there or is not
 * readable. Any time will do, so a name that was listed goes on resolving. Costs a lookup for each
 * component. */
int file_version_find(const struct rows *rows, const char *path, int64_t time, struct fs_attr *out,
                      vv_error *err);

/* For a time that thinning has removed: returns 1 and the next readable one, if the file at the
 * path has stayed there unchanged in between. Otherwise returns 0. */
int file_version_follow(const struct rows *rows, const char *path, int64_t thinned, int64_t *kept,
                        vv_error *err);

/* Sets *time to that of the unsaved writes that a binding ends with, or to 0. The caller pins
 * `as_of`, the time as of which the binding was found. */
int file_version_unsaved(const struct rows *rows, const struct path_binding *binding, int64_t as_of,
                         int64_t *time, vv_error *err);

/* ---- Late versions ---- */

/* What programs wrote to a file after it had lost its last name, through descriptors and mappings
 * that they still had. No view shows that, so it belongs to the path that the file had last.
 * paths.h has the conventions. */

/* Visits each file's late versions, newest first. Their cookies mean nothing. */
int late_version_list(const struct rows *rows, const char *path, file_version_visitor *visit,
                      void *context, vv_error *err);

/* Returns 1 and the file, if at its time it had no name and this path had been its last; or 0. */
int late_version_find(const struct rows *rows, const char *path, struct fs_ref file,
                      struct fs_attr *out, vv_error *err);
