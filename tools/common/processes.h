/* What other processes do with a mount, as far as /proc shows them to this one. The functions that
 * take a device send no request to any filesystem's daemon. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "base/env/proc.h"
#include "base/error.h"
#include "base/vec.h"

typedef VEC(char *) path_list;

int path_list_add(path_list *paths, const char *path, vv_error *err); /* Copies it. */
void path_list_free(path_list *paths);

/* Lists where something is mounted on the filesystem of that device, in any mount namespace, as
 * paths from its root in the order of strcmp. `out` starts zeroed, and is freed by the caller. */
int processes_list_mount_points(dev_t device, path_list *out, vv_error *err);

/* Finds a mount of the filesystem on `dir` that would outlast the unmounting of `dir`: a bind
 * mount, or a copy in another mount namespace. Returns a process that sees it, or 0. */
pid_t processes_find_other_mount(const char *dir, char out[static PATH_MAX]);

/* The same, but only among the mounts of its branches. */
pid_t processes_find_branch_mount(const char *dir, char out[static PATH_MAX]);

/* Visits each descriptor and shared mapping through which a process could write to a file of that
 * device, a process at a time. */
typedef void writer_visitor(void *context, pid_t pid, uint64_t inode);
void processes_visit_writers(dev_t device, writer_visitor *visit, void *context);

/* Returns a process whose working directory is at or below `dir`, which is canonical, or 0. Passes
 * over this command, the shells that it was started from, and the rest of their pipelines. */
pid_t processes_find_working_in(const char *dir);

/* The same, but only among those shells, which wait for this command. */
pid_t processes_find_caller_in(const char *dir);
