/* A private directory beside a destination, in which a copy is built until it is whole. Nobody else
 * can enter it, so nobody can swap a name in it for a symlink. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "base/error.h"

#define STAGING_COPY "copy"   /* The name of the copy. Others may start with it. */
#define STAGING_STORE "store" /* A symlink to the copy's source, if the caller wants one. */

struct staging {
    char path[PATH_MAX];
    int fd;         /* Locked, against a second command. */
    int scratch_fd; /* A directory in it, for names that are needed only for a while. */
};

/* Makes the directory, or takes over the one that an interrupted command left. Refuses one that is
 * in use, is another user's, or holds anything else. */
int staging_open(const char *path, struct staging *out, vv_error *err);
void staging_close(struct staging *s); /* Leaves the directory as it is. */

/* Removes a file or a tree of any depth from the copy, if it is there. Part of it may move to the
 * scratch directory. */
int staging_remove(const struct staging *s, int dir_fd, const char *name, vv_error *err);
int staging_clear_scratch(const struct staging *s, vv_error *err);

/* Deletes all that it holds; and the same, with the directory itself. */
int staging_clear(const struct staging *s, vv_error *err);
int staging_delete(const struct staging *s, vv_error *err);

/* Makes all that has been written to its filesystem durable. */
int staging_sync(const struct staging *s, vv_error *err);

/* Durably moves a name from it to `path`, which is beside it. Replaces nothing but an empty
 * directory, and otherwise fails with -EEXIST. */
int staging_publish(const struct staging *s, const char *name, const char *path, vv_error *err);

/* Visits a directory's names, but for "." and "..". A non-zero result ends that, and is returned.
 */
typedef int name_visitor(void *context, int dir_fd, const char *name, vv_error *err);
int directory_visit_names(int dir_fd, name_visitor *visit, void *context, vv_error *err);

/* Returns false if it cannot be listed. */
bool directory_is_empty(const char *path);

/* Opens a directory, never through a symlink. Returns -1 and sets errno if it fails. */
int directory_open(int dir_fd, const char *name);
