/* Runs a request in the command's own process, for a store that has no daemon. */
#pragma once

#include "fuse/daemon/requests/reply_stream.h"
#include "fuse/daemon/requests/store_open.h"

/* The caller sets the first three, which are borrowed. */
struct unmounted {
    const char *store;
    const Wire__Request *request;
    vv_slice secret;
    struct varve *db;
    struct store_files files; /* In place of `db` for a check, since the store may not open. */
};

/* Opens the store no further than the request needs. Fails as varve_open does. */
int unmounted_open(struct unmounted *u, uint32_t lock_wait_ms, vv_error *err);

/* As service_handle. Closes the store, whatever the outcome. */
int unmounted_answer(struct unmounted *u, struct reply_stream *out);
