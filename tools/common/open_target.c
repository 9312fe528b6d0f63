#include "tools/common/open_target.h"

#include "base/macros.h"
#include "base/thread.h"
#include "fuse/daemon/requests/store_open.h"
#include "tools/common/progress.h"
#include "tools/common/secret.h"

enum {
    /* Longer than other commands wait, since many of these may queue for one unmounted store. */
    WAIT_MS = 6 * STORE_WAIT_MS,
    /* Between attempts the store may have been mounted, and then need not be waited for. */
    ATTEMPT_MS = 250,
};

static int open_waiting(const char *target, struct varve_options options, struct varve **out,
                        vv_error *err) {
    options.lock_wait_ms = ATTEMPT_MS;
    const int64_t deadline_ns = thread_now_ns() + WAIT_MS * VV_NS_PER_MS;
    struct progress progress;
    progress_start(&progress, "opening the store");
    int rc = 0;
    do {
        rc = varve_open(target, &options, out, err);
    } while (rc == -EBUSY && thread_now_ns() < deadline_ns);
    progress_end(&progress);
    return rc;
}

static int explain_open(const char *target, const vv_error *cause, vv_error *err) {
    switch (cause->code) {
    case -ENOENT:
    case -ENOTDIR:
    case -ENOTEMPTY:
        return vv_fail(err, -ENOENT,
                       "%s is neither a store nor a varve mount; check the path, or make a store "
                       "with 'varve init'",
                       target);
    case -EBUSY:
        return vv_fail(err, -EBUSY, "%s; wait for it to end, or mount the store to share it",
                       cause->msg);
    default:
        return vv_fail_as(err, cause);
    }
}

int open_target(const char *target, struct varve_options options, struct varve **out,
                vv_error *err) {
    if (secret_file() && secret_for_encrypted_store(&options.secret, err) < 0)
        return vv_error_code(err);
    vv_error cause;
    int rc = open_waiting(target, options, out, &cause);
    /* Only now is it worth asking: a mount needs no passphrase. */
    if (rc == -ENOKEY) {
        if (secret_for_encrypted_store(&options.secret, err) < 0) return vv_error_code(err);
        if (options.secret.len > 0) rc = open_waiting(target, options, out, &cause);
    }
    secret_forget();
    return rc < 0 ? explain_open(target, &cause, err) : 0;
}
