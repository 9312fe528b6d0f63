/* varve_open, which chooses a handle's back end: a cluster's client, a connection to the mount that
 * has the store, or else the store in this process. */
#include "base/address.h"
#include "base/env/mount_table.h"
#include "base/macros.h"
#include "base/thread.h"
#include "cluster/client/cluster.h"
#include "rpc/client/remote.h"
#include "table/embedded.h"

enum {
    RETRY_MS = 10,
    /* The least time that a daemon which is stopping is given to finish. */
    STOPPING_WAIT_MS = 5000,
};

/* *asked is the outcome of looking for a daemon. */
static int try_opening(struct target *target, const char *store, struct varve_options options,
                       int *asked, struct varve **out, vv_error *err) {
    *asked = remote_open(target, &options, out, err);
    /* The daemon refuses to speak for a mount that has just been unmounted, but it still has the
     * store. */
    if (*asked == -ESTALE && !mount_table_is_alive(target->path)) {
        target->is_dead = true;
        *asked = remote_open(target, &options, out, err);
    }
    if (*asked != -ECONNREFUSED && *asked != -ESHUTDOWN && *asked != -EACCES) return *asked;
    if (address_is_cluster(store))
        return *asked == -EACCES ? *asked : cluster_open(store, &options, out, err);
    /* Try the store even if we may not use its socket: a daemon of root's may have been killed, and
     * left that behind. */
    vv_error cause;
    options.lock_wait_ms = 0;
    /* A store that has gone from under a mount must not be made again. */
    if (target->is_mount && options.mode == VARVE_OPEN_OR_CREATE)
        options.mode = VARVE_OPEN_EXISTING;
    if (embedded_open_directory(store, &options, out, &cause) == 0) return 0;
    return *asked == -EACCES ? *asked : vv_fail_as(err, &cause);
}

/* Whoever is willing to make a store in a directory means that directory, also in a mount. */
static int find_target(const char *path, enum varve_open_mode mode, struct target *out,
                       vv_error *err) {
    return mode == VARVE_OPEN_EXISTING ? target_find_around(path, out, err)
                                       : target_find(path, out, err);
}

static int open_target(const char *path, const struct varve_options *options, struct varve **out,
                       vv_error *err) {
    if (address_is_cluster(path)) return cluster_open(path, options, out, err);
    struct target target;
    /* A path that cannot be resolved is no mount, and opening it gives the best message. */
    if (options->exclusive || find_target(path, options->mode, &target, err) < 0)
        return embedded_open_directory(path, options, out, err);
    const int64_t start_ns = thread_now_ns();
    uint32_t wait_ms = options->lock_wait_ms;
    /* A daemon that is starting or stopping has the store but no socket, so keep trying both. */
    for (;;) {
        int asked = 0;
        const int status =
            try_opening(&target, target.is_mount ? target.store : path, *options, &asked, out, err);
        if (asked == -ESHUTDOWN || (target.is_mount && asked == -ECONNREFUSED))
            wait_ms = VV_MAX(wait_ms, STOPPING_WAIT_MS);
        if (status != -EBUSY || thread_now_ns() - start_ns >= wait_ms * VV_NS_PER_MS) return status;
        thread_sleep_ms(RETRY_MS);
    }
}

int varve_open(const char *path, const struct varve_options *options, struct varve **out,
               vv_error *err) {
    struct varve_options complete;
    if (address_refuse_remote(path, err) < 0 ||
        embedded_complete_options(options, &complete, err) < 0)
        return vv_error_code(err);
    return open_target(path, &complete, out, err) < 0 ? vv_wrap(err, "cannot open store %s", path)
                                                      : 0;
}
