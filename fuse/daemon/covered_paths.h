/* Finds what other mounts cover of a varve mount, as one process sees it. A read-only bind mount of
 * a subfolder is the usual case: the process can change nothing there through the mount. */
#pragma once

#include "base/vec.h"
#include "fuse/kernel/proofs.h"

typedef VEC(char *) covered_paths;

/* Lists the mount points below `top`, which is the path of the proof's directory, as paths in the
 * same tree. `out` starts zeroed, and is freed by the caller whatever the outcome. */
int covered_paths_find(pid_t pid, const struct proof *proof, const char *top, covered_paths *out,
                       vv_error *err);
void covered_paths_free(covered_paths *paths);
