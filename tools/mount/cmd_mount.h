/* What `varve mount` shares with `adopt` and `init`. */
#pragma once

#include "base/error.h"

struct mount_request {
    const char *store;
    const char *dir;
    const char *options; /* A list with commas. */
    enum varve_open_mode mode;
    bool in_foreground;
};

/* Returns once the mount is usable or, in the foreground, once it has ended. */
int mount_run(const struct mount_request *request, vv_error *err);

/* Tells the user if opening `db` has just made a store in the directory `path`. */
int announce_if_new(struct varve *db, const char *path, vv_error *err);
