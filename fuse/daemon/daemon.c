#include "fuse/daemon/daemon.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/env/holders.h"
#include "base/log.h"
#include "base/vec.h"
#include "fs/core/proc_files.h"
#include "fuse/daemon/attached_mount.h"
#include "rpc/framing.h"
#include "rpc/unix_socket.h"
#include "table/embedded.h"
#include "table/system_tables.h"

/* Room for one of the store's mounts. */
struct slot {
    struct mount *mount; /* NULL if the slot is free. */
    int leave_fd;        /* Readable when an attached mount ends. -1 for the first mount. */
    bool is_leaving;
};

/* A connection that waits to hear of a mount's end. */
struct watcher {
    int fd;
    const struct slot *slot; /* NULL if it waits for the store to close. */
    bool knows_of_end;
};

struct daemon {
    struct varve *db;
    struct mounts *mounts;
    const char *store;
    int arrival_fd; /* Wakes daemon_run for a new slot. */

    _Atomic bool is_writing;
    pthread_mutex_t writing_mu; /* Held while the store becomes writable. */

    pthread_mutex_t mu; /* Guards the rest. Only daemon_run's thread frees a slot. */
    bool is_closing;
    struct slot slots[DAEMON_MAX_MOUNTS];
    VEC(struct watcher) watchers;
};

/* ---- Watchers ---- */

/* A failure to send means that the watcher has gone, and is ignored. */
static void notify(int fd, const Wire__Reply *reply) {
    vv_error ignored;
    (void)wire_send_message(fd, &reply->base, &ignored);
}

static void notify_of_end(struct watcher *watcher, bool is_last) {
    if (watcher->knows_of_end) return;
    watcher->knows_of_end = true;
    Wire__Closing closing = WIRE__CLOSING__INIT;
    closing.has_is_last = true;
    closing.is_last = is_last;
    notify(watcher->fd, WIRE_REPLY(CLOSING, .closing = &closing));
}

static void drop_watcher_locked(struct daemon *daemon, size_t i) {
    close(daemon->watchers.at[i].fd);
    daemon->watchers.at[i] = daemon->watchers.at[--daemon->watchers.len];
}

/* Sends the outcome to the slot's watchers, or to all if `slot` is NULL, and drops them. */
static void finish_watchers_locked(struct daemon *daemon, const struct slot *slot,
                                   const vv_error *failure) {
    struct buf end = {0};
    vv_error ignored;
    const bool has_end = wire_encode_end(failure, &end, &ignored) == 0;
    for (size_t i = daemon->watchers.len; i-- > 0;) {
        if (slot && daemon->watchers.at[i].slot != slot) continue;
        if (has_end) (void)wire_send(daemon->watchers.at[i].fd, buf_slice(&end), &ignored);
        drop_watcher_locked(daemon, i);
    }
    buf_free(&end);
}

static int add_watcher_locked(struct daemon *daemon, int fd, const struct slot *slot,
                              vv_error *err) {
    /* First drop those that have hung up, as `varve unmount` does if the mount is busy. */
    for (size_t i = daemon->watchers.len; i-- > 0;)
        if (poll(&(struct pollfd){.fd = daemon->watchers.at[i].fd}, 1, 0) > 0)
            drop_watcher_locked(daemon, i);
    const struct watcher watcher = {.fd = fcntl(fd, F_DUPFD_CLOEXEC, 0), .slot = slot};
    if (watcher.fd < 0) return vv_fail_errno(err, "keep the connection");
    if (VEC_PUSH(&daemon->watchers, watcher)) return 0;
    close(watcher.fd);
    return vv_fail_memory(err);
}

/* ---- Writing ---- */

static int start_writing_locked(struct daemon *daemon, const char *dir, vv_error *err) {
    char purpose[sizeof "mounted at " + PATH_MAX];
    snprintf(purpose, sizeof purpose, "mounted at %s", dir);
    if (embedded_start_writing(daemon->db, purpose, err) < 0)
        return vv_wrap(err, "cannot write to %s", daemon->store);
    /* This must come before any other write, or a running restore's staged copy would be taken for
     * one that a crash has left, and be deleted. */
    fs_collect_orphans(mounts_fs(daemon->mounts));
    daemon->is_writing = true;
    return 0;
}

int daemon_start_writing(struct daemon *daemon, const char *dir, vv_error *err) {
    if (daemon->is_writing) return 0;
    pthread_mutex_lock(&daemon->writing_mu);
    const int rc = daemon->is_writing ? 0 : start_writing_locked(daemon, dir, err);
    pthread_mutex_unlock(&daemon->writing_mu);
    return rc;
}

/* ---- Adding mounts ---- */

static bool is_staying(const struct slot *slot) {
    return slot->mount && !slot->is_leaving;
}

static int watch_locked(struct daemon *daemon, int fd, const Wire__Request *request,
                        vv_error *err) {
    const struct slot *watched = NULL;
    for (const struct slot *slot = daemon->slots; slot < daemon->slots + DAEMON_MAX_MOUNTS; slot++)
        if (request->has_mount_device && is_staying(slot) &&
            mount_connection(slot->mount).device == request->mount_device)
            watched = slot;
    if (request->has_mount_device && !watched)
        return vv_fail(err, -ESTALE, "the daemon of %s does not serve that mount", daemon->store);
    if (add_watcher_locked(daemon, fd, watched, err) < 0) return vv_error_code(err);
    notify(fd, WIRE_REPLY(WATCHING, .watching = wire_empty()));
    return 0;
}

static bool shows_main_present(const struct mount *mount) {
    return !mount_is_of_past(mount) && !mount_branch(mount);
}

static int fail_mounted(const struct daemon *daemon, const struct mount *mount, vv_error *err) {
    const struct mount_connection connection = mount_connection(mount);
    if (holders_is_detached(connection.dir, connection.device))
        return vv_fail(err, -EBUSY, "%s: in use by process %d: %s", daemon->store, getpid(),
                       holders_of_filesystem(connection.device).text);
    return vv_fail(err, -EBUSY,
                   "%s: in use by process %d, mounted at %s; unmount it there, or mount its past "
                   "with -o at=TIME",
                   daemon->store, getpid(), connection.dir);
}

/* Only one mount may show the present, since the kernel's caches of two could not be kept coherent.
 * For a branch, mount_join sees to that. */
static int find_slot_locked(struct daemon *daemon, const struct mount *mount, struct slot **out,
                            vv_error *err) {
    for (struct slot *slot = daemon->slots; slot < daemon->slots + DAEMON_MAX_MOUNTS; slot++) {
        if (!slot->mount)
            *out = slot;
        else if (shows_main_present(slot->mount) && shows_main_present(mount))
            return fail_mounted(daemon, slot->mount, err);
    }
    if (*out) return 0;
    return vv_fail(err, -EMFILE, "a store can have %d mounts at once; unmount one, or use %s",
                   DAEMON_MAX_MOUNTS, FS_SNAPSHOTS_NAME);
}

static void log_mount(const char *event, const struct mount *mount) {
    const struct mount_connection connection = mount_connection(mount);
    vv_log(VV_LOG_INFO, "%s %s at %s", event, connection.store, connection.dir);
}

static int serve_attached_mount_locked(struct daemon *daemon, int fd, struct slot attached,
                                       vv_error *err) {
    struct slot *slot = NULL;
    if (find_slot_locked(daemon, attached.mount, &slot, err) < 0) return vv_error_code(err);
    VV_ASSERT(slot);
    if ((!mount_is_read_only(attached.mount) &&
         daemon_start_writing(daemon, mount_connection(attached.mount).dir, err) < 0) ||
        mount_join(attached.mount, daemon->mounts, err) < 0)
        return vv_error_code(err);
    if (mount_serve(attached.mount, err) < 0 || add_watcher_locked(daemon, fd, slot, err) < 0) {
        vv_error ignored;
        (void)mount_stop(attached.mount, &ignored);
        return vv_error_code(err);
    }
    *slot = attached;
    (void)eventfd_write(daemon->arrival_fd, 1);
    log_mount("mounted", attached.mount);
    Wire__Mounted mounted = WIRE__MOUNTED__INIT;
    mounted.has_time = mount_is_of_past(attached.mount);
    mounted.time = mount_time(attached.mount);
    notify(fd, WIRE_REPLY(MOUNTED, .mounted = &mounted));
    return 0;
}

static int lock_unless_closing(struct daemon *daemon, vv_error *err) {
    pthread_mutex_lock(&daemon->mu);
    if (!daemon->is_closing) return 0;
    pthread_mutex_unlock(&daemon->mu);
    return vv_fail(err, -ESHUTDOWN, "the daemon is stopping");
}

/* `list` is what mount_options gave the sender, so it has none of the store's options. */
static int add_options(struct mount *mount, const char *list, vv_error *err) {
    char *const copy = strdup(list);
    int rc = copy ? 0 : vv_fail_memory(err);
    for (char *rest = copy; rest && *rest && rc == 0;)
        rc = mount_add_option(mount, strsep(&rest, ","), err);
    free(copy);
    return rc;
}

static int accept_attached_mount(struct daemon *daemon, int fd, const Wire__Mount *request,
                                 vv_error *err) {
    struct ucred peer;
    struct attached_mount_descriptors given;
    if (control_peer(fd, &peer, err) < 0 || attached_mount_receive_descriptors(fd, &given, err) < 0)
        return vv_error_code(err);
    const struct mount_connection connection = {given.fuse_fd, daemon->store, request->dir,
                                                request->device,
                                                !process_shares_our_pids(peer.pid)};
    struct slot attached = {.leave_fd = given.leave_fd};
    int rc = mount_new(&attached.mount, err);
    if (rc == 0) rc = add_options(attached.mount, request->options, err);
    if (rc == 0) rc = mount_inherit(attached.mount, &connection, err);
    close(given.fuse_fd);
    if (rc == 0) rc = lock_unless_closing(daemon, err);
    if (rc == 0) {
        rc = serve_attached_mount_locked(daemon, fd, attached, err);
        pthread_mutex_unlock(&daemon->mu);
    }
    if (rc == 0) return 0;
    mount_close(attached.mount);
    close(attached.leave_fd);
    return rc;
}

int daemon_take_over(struct daemon *daemon, int fd, const Wire__Request *request, vv_error *err) {
    if (request->kind_case == WIRE__REQUEST__KIND_MOUNT)
        return accept_attached_mount(daemon, fd, request->mount, err);
    if (lock_unless_closing(daemon, err) < 0) return vv_error_code(err);
    const int rc = watch_locked(daemon, fd, request, err);
    pthread_mutex_unlock(&daemon->mu);
    return rc;
}

int daemon_open(struct varve *db, struct mounts *mounts, struct mount *first, struct daemon **out,
                vv_error *err) {
    struct daemon *const daemon = malloc(sizeof *daemon);
    if (!daemon) return vv_fail_memory(err);
    *daemon = (struct daemon){.db = db,
                              .mounts = mounts,
                              .store = mount_connection(first).store,
                              .arrival_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                              .is_writing = !system_is_read_only(db),
                              .slots = {{.mount = first, .leave_fd = -1}}};
    pthread_mutex_init(&daemon->writing_mu, NULL);
    pthread_mutex_init(&daemon->mu, NULL);
    const int rc = daemon->arrival_fd < 0 ? vv_fail_errno(err, "make an eventfd")
                                          : mount_join(first, mounts, err);
    if (rc == 0)
        *out = daemon;
    else
        daemon_finish(daemon, NULL);
    return rc;
}

/* ---- Ending mounts ---- */

/* Returns whether the store is to be closed. */
static bool begin_leaving(struct daemon *daemon, struct slot *leaving) {
    pthread_mutex_lock(&daemon->mu);
    leaving->is_leaving = true;
    bool is_last = true;
    for (size_t i = 0; i < DAEMON_MAX_MOUNTS; i++) is_last &= !is_staying(&daemon->slots[i]);
    const bool is_closing = daemon->is_closing |= is_last;
    for (size_t i = 0; i < daemon->watchers.len; i++)
        if (is_closing || daemon->watchers.at[i].slot == leaving)
            notify_of_end(&daemon->watchers.at[i], is_closing);
    pthread_mutex_unlock(&daemon->mu);
    return is_closing;
}

/* When a mount of the present ends and the store stays open, its writes must be as durable as if
 * the store had been closed. */
static int make_durable(struct daemon *daemon, const struct mount *ended, vv_error *err) {
    vv_error syncing;
    struct fs *const fs = mounts_fs(daemon->mounts);
    const int rc = mount_branch(ended) ? fs_commit(fs, err) : fs_release_all(fs, err);
    return varve_sync(daemon->db, &syncing) < 0 && rc == 0 ? vv_fail_as(err, &syncing) : rc;
}

/* Returns 1 if the store stays open, and then the outcome has gone to the watchers and the log. */
static int end_mount(struct daemon *daemon, struct slot *slot, vv_error *err) {
    /* This comes first, since an attached mount's process unmounts as soon as it hears of the end.
     */
    int rc = mount_write_back(slot->mount, err);
    const bool is_closing = begin_leaving(daemon, slot);
    const struct slot left = *slot;
    if (mount_stop(left.mount, err) < 0) rc = vv_error_code(err);
    mount_detach(left.mount);
    if (!is_closing) {
        if (!mount_is_of_past(left.mount) && make_durable(daemon, left.mount, err) < 0)
            rc = vv_error_code(err);
        if (rc < 0) vv_log(VV_LOG_ERROR, "%s", err->msg);
        log_mount("unmounted", left.mount);
    }
    pthread_mutex_lock(&daemon->mu);
    if (!is_closing) finish_watchers_locked(daemon, slot, rc < 0 ? err : NULL);
    *slot = (struct slot){0};
    pthread_mutex_unlock(&daemon->mu);
    if (left.leave_fd >= 0) {
        mount_close(left.mount);
        close(left.leave_fd);
    }
    return is_closing ? rc : 1;
}

/* Returns 1 to go on. */
static int await_change(struct daemon *daemon, int stop_fd, vv_error *err) {
    enum {
        STOP = 2 * DAEMON_MAX_MOUNTS,
        ARRIVAL,
    };
    struct pollfd fds[] = {
        [STOP] = {stop_fd, POLLIN, 0}, [ARRIVAL] = {daemon->arrival_fd, POLLIN, 0}};
    pthread_mutex_lock(&daemon->mu);
    for (size_t i = 0; i < DAEMON_MAX_MOUNTS; i++) {
        const struct slot *const slot = &daemon->slots[i];
        fds[2 * i] = (struct pollfd){slot->mount ? mount_end_fd(slot->mount) : -1, POLLIN, 0};
        fds[2 * i + 1] = (struct pollfd){slot->mount ? slot->leave_fd : -1, POLLIN, 0};
    }
    pthread_mutex_unlock(&daemon->mu);
    if (TEMP_FAILURE_RETRY(poll(fds, VV_COUNT(fds), -1)) < 0)
        return vv_fail_errno(err, "wait for an unmount");
    if (fds[STOP].revents) return 0;
    (void)eventfd_read(daemon->arrival_fd, &(eventfd_t){0});
    for (size_t i = 0; i < STOP; i++)
        if (fds[i].revents) return end_mount(daemon, &daemon->slots[i / 2], err);
    return 1;
}

int daemon_run(struct daemon *daemon, int stop_fd, daemon_ready *ready, void *context,
               vv_error *err) {
    struct mount *const first = daemon->slots[0].mount;
    if (mount_serve(first, err) < 0) return vv_error_code(err);
    log_mount("mounted", first);
    ready(context, mount_time(first));
    int rc = 1;
    while (rc == 1) rc = await_change(daemon, stop_fd, err);
    return rc;
}

int daemon_stop(struct daemon *daemon, int rc, vv_error *err) {
    if (!daemon) return rc;
    pthread_mutex_lock(&daemon->mu);
    daemon->is_closing = true;
    pthread_mutex_unlock(&daemon->mu);
    for (struct slot *slot = daemon->slots; slot < daemon->slots + DAEMON_MAX_MOUNTS; slot++) {
        vv_error stopping;
        if (slot->mount && end_mount(daemon, slot, &stopping) < 0 && rc == 0)
            rc = vv_fail_as(err, &stopping);
    }
    return rc;
}

void daemon_finish(struct daemon *daemon, const vv_error *failure) {
    if (!daemon) return;
    finish_watchers_locked(daemon, NULL, failure);
    VEC_FREE(&daemon->watchers);
    if (daemon->arrival_fd >= 0) close(daemon->arrival_fd);
    pthread_mutex_destroy(&daemon->mu);
    pthread_mutex_destroy(&daemon->writing_mu);
    free(daemon);
}
