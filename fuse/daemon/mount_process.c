#include "fuse/daemon/mount_process.h"

#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/address.h"
#include "base/log.h"
#include "fuse/daemon/attached_mount.h"
#include "fuse/daemon/control_server.h"
#include "fuse/daemon/daemon.h"
#include "fuse/daemon/daemonize.h"
#include "fuse/daemon/expiry_thread.h"
#include "fuse/daemon/requests/store_open.h"

enum {
    MALLOC_ARENAS = 2,
    MALLOC_MAPPED_BYTES = 4 << 20,
};

struct process {
    struct mount *mount;
    const struct varve_options *options;
    const struct mount_process_hooks *hooks;
    int stop_fd;
};

static int open_store(const struct process *p, struct varve **db, vv_error *err) {
    const char *const store = mount_store(p->mount);
    const bool is_cluster = address_is_cluster(store);
    char purpose[sizeof "mounted at " + PATH_MAX];
    snprintf(purpose, sizeof purpose, "mounted at %s", mount_dir(p->mount));
    struct varve_options options = *p->options;
    options.purpose = purpose;
    if (mount_is_read_only(p->mount))
        return (is_cluster ? store_open_follower : store_open_read_only)(store, options, db, err);
    if (is_cluster) options.lock_wait_ms = STORE_TAKEOVER_MS;
    if (store_is_read_only(store)) {
        return vv_fail(err, -EROFS,
                       "cannot write to %s; fix its disk or its permissions, or mount with -o ro",
                       store);
    }
    return store_open(store, options, db, err);
}

/* Closes `db`. */
static int run_daemon(const struct process *p, struct varve *db, vv_error *err) {
    struct service service = service_for_owner(db, mount_store(p->mount));
    const dev_t device = mount_connection(p->mount).device;
    struct daemon *daemon = NULL;
    struct control_server *server = NULL;
    struct expiry_thread *expiry = NULL;
    int rc = p->hooks->opened(p->hooks->context, db, err);
    if (rc == 0) rc = mounts_open(db, &service.mounts, err);
    if (rc == 0) rc = daemon_open(db, service.mounts, p->mount, &daemon, err);
    if (rc == 0) rc = control_server_start(&service, daemon, device, &server, err);
    if (rc == 0) rc = expiry_thread_start(mounts_fs(service.mounts), &expiry, err);
    if (rc == 0) rc = daemon_run(daemon, p->stop_fd, p->hooks->ready, p->hooks->context, err);

    rc = daemon_stop(daemon, rc, err);
    control_server_stop(server);
    expiry_thread_stop(expiry);
    vv_error closing;
    if (mounts_close(service.mounts, &closing) < 0) rc = vv_fail_as(err, &closing);
    rc = store_close(db, rc, err);
    if (rc == 0) vv_log(VV_LOG_INFO, "closed %s", service.store);
    daemon_finish(daemon, rc < 0 ? err : NULL);
    control_server_finish(server);
    return rc;
}

/* Returns -ECONNREFUSED, and leaves `err` as it was, if the store has no daemon. */
static int run_attached(const struct process *p, vv_error *err) {
    struct attached_mount attached;
    vv_error refusal;
    const int rc = attached_mount_hand_over(p->mount, &attached, &refusal);
    if (rc < 0) return rc == -ECONNREFUSED ? rc : vv_fail_as(err, &refusal);
    p->hooks->attached(p->hooks->context);
    p->hooks->ready(p->hooks->context, attached.time);
    if (attached_mount_wait(&attached, p->stop_fd, &refusal) == 0) return 0;
    return vv_fail(err, -EIO, "%s: %s", mount_dir(p->mount), refusal.msg);
}

static int serve(const struct process *p, vv_error *err) {
    const bool may_attach =
        p->options->mode != VARVE_CREATE_NEW && !address_is_cluster(mount_store(p->mount));
    int rc = may_attach ? run_attached(p, err) : -ECONNREFUSED;
    if (rc != -ECONNREFUSED) return rc;
    struct varve *db = NULL;
    if (open_store(p, &db, err) == 0) return run_daemon(p, db, err);
    /* Two mounts may have started at once. */
    if (may_attach && err->code == -EBUSY) rc = run_attached(p, err);
    return rc == 0 ? 0 : vv_error_code(err);
}

int mount_process_run(struct mount *mount, const struct varve_options *options,
                      const struct mount_process_hooks *hooks, vv_error *err) {
    /* A reader that has gone, or a limit on a file's size, should fail a write and not kill us. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    /* By default threads get an arena each, and every arena stays as large as it has ever been. */
    mallopt(M_ARENA_MAX, MALLOC_ARENAS);
    /* Likewise the space of large cells, once freed, would stay in the arenas. */
    mallopt(M_MMAP_THRESHOLD, MALLOC_MAPPED_BYTES);
    mallopt(M_TRIM_THRESHOLD, 2 * MALLOC_MAPPED_BYTES);

    /* Otherwise the daemon would keep the caller's directory, and its disk, busy. */
    if (chdir("/") < 0) return vv_fail_errno(err, "change to /");
    const struct process p = {mount, options, hooks, daemon_watch_signals(err)};
    /* Everything that can be refused comes before the store is opened, which may make it. */
    if (p.stop_fd < 0 || mount_attach(mount, err) < 0) return vv_error_code(err);
    return serve(&p, err);
}
