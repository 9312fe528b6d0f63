/* What must hold before a store is mounted on a directory, or remounted. */
#pragma once

#include "base/error.h"

/* mount_prepare's checks, on resolved paths. Returns 1 if a dead varve mount is in the way, else 0.
 */
int mount_point_check(const char *store, const char *dir, vv_error *err);

/* For adopt: those of them that do not depend on what `dir` holds now, and the kernel's age. */
int mount_point_check_ahead(const char *store, const char *dir, vv_error *err);

/* The options include "remount". Unless they say otherwise, nosuid and nodev stay as they are. */
struct kernel_options;
int mount_point_remount(const char *dir, const struct kernel_options *options, vv_error *err);
