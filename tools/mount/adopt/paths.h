/* The four paths of an adoption. It keeps no other record of its progress than which of them exist.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "base/error.h"

#define STORE_SUFFIX ".varve"
#define STAGED_SUFFIX ".adopting"
#define ASIDE_SUFFIX ".before-varve"

struct paths {
    char dir[PATH_MAX];
    char aside[PATH_MAX];  /* Where the original goes. */
    char staged[PATH_MAX]; /* The store's name until it is verified, so that nobody mounts it. */
    char store[PATH_MAX];
};

/* `store` may be NULL. */
int paths_resolve(const char *dir, const char *store, struct paths *out, vv_error *err);

enum stage {
    STAGE_COPYING,   /* Or not begun. The original is in its place. */
    STAGE_SET_ASIDE, /* The original is aside, and the store is still staged. */
    STAGE_STORED,    /* All that is left is to mount. */
    STAGE_MOUNTED,
};

/* Refuses a store, staged or not, that is not the caller's: its owner could change the copy at
 * will. */
int paths_check_owner(const char *store, vv_error *err);

/* Refuses if something is in the way. */
int paths_find_stage(const struct paths *paths, enum stage *out, vv_error *err);

/* `path` is absolute. */
int paths_add_suffix(const char *path, const char *suffix, char out[static PATH_MAX],
                     vv_error *err);

/* Refuses a path beside which the caller cannot make another. */
int paths_check_parent(const char *path, const char *remedy, vv_error *err);

/* Renames within a directory, durably. */
int paths_move(const char *from, const char *to, vv_error *err);

/* Makes `dir` again, durably, unless it is there. */
int paths_make_mount_point(const struct paths *paths, vv_error *err);

/* Deletes the staged store, which must be closed. */
int paths_discard_staged(const struct paths *paths, vv_error *err);
