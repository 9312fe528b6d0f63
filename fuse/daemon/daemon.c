#include "fuse/daemon/daemon.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/log.h"
#include "base/vec.h"
#include "fuse/kernel/mappings.h"
#include "rpc/stream.h"
#include "table/embedded.h"
#include "table/system_tables.h"
#include "tools/mount/attached_mount.h"
#include "tools/mount/mount_options.h"

/* Room for one of the store's mounts. */
struct slot {
    struct mount *mount; /* NULL if the slot is free. */
    int leave_fd;        /* Of a guest's mount, which we own; else -1. */
    bool is_leaving;
};

/* A connection that waits to hear of a mount's end. */
struct watcher {
    int fd;
    const struct slot *slot; /* NULL if it waits for the store to close. */
    bool knows_of_end;
};

struct host {
    struct varve *db;
    struct mounts *mounts;
    const char *store;
    int arrival_fd; /* Wakes host_run for a new slot. */

    _Atomic bool is_writing;
    pthread_mutex_t writing_mu; /* Held while it starts to. */

    pthread_mutex_t mu; /* Guards the rest. Only host_run's thread frees a slot. */
    bool is_closing;
    struct slot slots[HOST_MAX_MOUNTS];
    VEC(struct watcher) watchers;
};

/* ---- Watchers ---- */

/* One that has gone cannot be told anything, so a failure to send is ignored. */
static void tell(int fd, const Wire__Reply *reply) {
    vv_error ignored;
    (void)wire_send_message(fd, &reply->base, &ignored);
}

static void tell_of_end(struct watcher *watcher, bool is_last) {
    if (watcher->knows_of_end) return;
    watcher->knows_of_end = true;
    Wire__Closing closing = WIRE__CLOSING__INIT;
    closing.has_is_last = true;
    closing.is_last = is_last;
    Wire__Reply reply = WIRE__REPLY__INIT;
    reply.kind_case = WIRE__REPLY__KIND_CLOSING;
    reply.closing = &closing;
    tell(watcher->fd, &reply);
}

static void drop_watcher_locked(struct host *host, size_t i) {
    close(host->watchers.at[i].fd);
    host->watchers.at[i] = host->watchers.at[--host->watchers.len];
}

/* Answers the slot's watchers or, without one, all. */
static void dismiss_locked(struct host *host, const struct slot *slot, const vv_error *failure) {
    struct buf end = {0};
    vv_error ignored;
    const bool has_end = wire_encode_end(failure, &end, &ignored) == 0;
    for (size_t i = host->watchers.len; i-- > 0;) {
        if (slot && host->watchers.at[i].slot != slot) continue;
        if (has_end) (void)wire_send(host->watchers.at[i].fd, buf_slice(&end), &ignored);
        drop_watcher_locked(host, i);
    }
    buf_free(&end);
}

static int add_watcher_locked(struct host *host, int fd, const struct slot *slot, vv_error *err) {
    /* A client hangs up if it finds the mount busy. */
    for (size_t i = host->watchers.len; i-- > 0;)
        if (poll(&(struct pollfd){.fd = host->watchers.at[i].fd}, 1, 0) > 0)
            drop_watcher_locked(host, i);
    const struct watcher watcher = {.fd = fcntl(fd, F_DUPFD_CLOEXEC, 0), .slot = slot};
    if (watcher.fd < 0) return vv_fail_errno(err, "keep the connection");
    if (VEC_PUSH(&host->watchers, watcher)) return 0;
    close(watcher.fd);
    return vv_fail_memory(err);
}

/* ---- Writing ---- */

static int start_writing_locked(struct host *host, const char *dir, vv_error *err) {
    char purpose[sizeof "mounted at " + PATH_MAX];
    snprintf(purpose, sizeof purpose, "mounted at %s", dir);
    if (embedded_start_writing(host->db, purpose, err) < 0)
        return vv_wrap(err, "cannot write to %s", host->store);
    /* Before anyone else writes, or a restore's draft would pass for one that a crash has left. */
    fs_collect_orphans(mounts_fs(host->mounts));
    host->is_writing = true;
    return 0;
}

int host_start_writing(struct host *host, const char *dir, vv_error *err) {
    if (host->is_writing) return 0;
    pthread_mutex_lock(&host->writing_mu);
    const int rc = host->is_writing ? 0 : start_writing_locked(host, dir, err);
    pthread_mutex_unlock(&host->writing_mu);
    return rc;
}

/* ---- Arriving ---- */

static bool is_staying(const struct slot *slot) {
    return slot->mount && !slot->is_leaving;
}

static int watch_locked(struct host *host, int fd, const Wire__Request *request, vv_error *err) {
    const struct slot *watched = NULL;
    for (const struct slot *slot = host->slots; slot < host->slots + HOST_MAX_MOUNTS; slot++)
        if (request->has_mount_device && is_staying(slot) &&
            mount_connection(slot->mount).device == request->mount_device)
            watched = slot;
    if (request->has_mount_device && !watched)
        return vv_fail(err, -ESTALE, "the daemon of %s does not serve that mount", host->store);
    if (add_watcher_locked(host, fd, watched, err) < 0) return vv_error_code(err);
    Wire__Reply reply = WIRE__REPLY__INIT;
    reply.kind_case = WIRE__REPLY__KIND_WATCHING;
    reply.watching = wire_empty();
    tell(fd, &reply);
    return 0;
}

/* The kernel's caches of two mounts of the present could not be kept alike. */
static int find_slot_locked(struct host *host, const struct mount *mount, struct slot **out,
                            vv_error *err) {
    for (struct slot *slot = host->slots; slot < host->slots + HOST_MAX_MOUNTS; slot++) {
        if (!slot->mount)
            *out = slot;
        else if (!mount_is_of_past(slot->mount) && !mount_is_of_past(mount))
            return vv_fail(err, -EBUSY,
                           "%s: in use by process %d, mounted at %s; unmount it there, or mount "
                           "its past with -o at=TIME",
                           host->store, getpid(), mount_connection(slot->mount).dir);
    }
    if (*out) return 0;
    return vv_fail(err, -EMFILE, "a store can have %d mounts at once; unmount one, or use %s",
                   HOST_MAX_MOUNTS, FS_SNAPSHOTS_NAME);
}

static void log_mount(const char *event, const struct mount *mount) {
    const struct mount_connection connection = mount_connection(mount);
    vv_log(VV_LOG_INFO, "%s %s at %s", event, connection.store, connection.dir);
}

static int serve_guest_locked(struct host *host, int fd, struct slot guest, vv_error *err) {
    struct slot *slot = NULL;
    if (find_slot_locked(host, guest.mount, &slot, err) < 0 ||
        (!mount_is_read_only(guest.mount) &&
         host_start_writing(host, mount_connection(guest.mount).dir, err) < 0) ||
        mount_join(guest.mount, host->mounts, err) < 0)
        return vv_error_code(err);
    if (mount_serve(guest.mount, err) < 0 || add_watcher_locked(host, fd, slot, err) < 0) {
        vv_error ignored;
        (void)mount_stop(guest.mount, &ignored);
        return vv_error_code(err);
    }
    *slot = guest;
    (void)eventfd_write(host->arrival_fd, 1);
    log_mount("mounted", guest.mount);
    Wire__Mounted mounted = WIRE__MOUNTED__INIT;
    mounted.has_time = mount_is_of_past(guest.mount);
    mounted.time = mount_time(guest.mount);
    Wire__Reply reply = WIRE__REPLY__INIT;
    reply.kind_case = WIRE__REPLY__KIND_MOUNTED;
    reply.mounted = &mounted;
    tell(fd, &reply);
    return 0;
}

static int lock_unless_closing(struct host *host, vv_error *err) {
    pthread_mutex_lock(&host->mu);
    if (!host->is_closing) return 0;
    pthread_mutex_unlock(&host->mu);
    return vv_fail(err, -ESHUTDOWN, "the daemon is stopping");
}

static int admit_guest(struct host *host, int fd, const Wire__Mount *request, vv_error *err) {
    struct guest_descriptors given;
    if (guest_receive_descriptors(fd, &given, err) < 0) return vv_error_code(err);
    const struct mount_connection connection = {given.fuse_fd, host->store, request->dir,
                                                request->device};
    struct slot guest = {.leave_fd = given.leave_fd};
    struct varve_options unused = {0};
    int rc = mount_new(&guest.mount, err);
    if (rc == 0) rc = mount_options_apply(request->options, false, &unused, guest.mount, err);
    if (rc == 0) rc = mount_inherit(guest.mount, &connection, err);
    close(given.fuse_fd);
    if (rc == 0) rc = lock_unless_closing(host, err);
    if (rc == 0) {
        rc = serve_guest_locked(host, fd, guest, err);
        pthread_mutex_unlock(&host->mu);
    }
    if (rc == 0) return 0;
    mount_close(guest.mount);
    close(guest.leave_fd);
    return rc;
}

int host_take_over(struct host *host, int fd, const Wire__Request *request, vv_error *err) {
    if (request->kind_case == WIRE__REQUEST__KIND_MOUNT)
        return admit_guest(host, fd, request->mount, err);
    if (lock_unless_closing(host, err) < 0) return vv_error_code(err);
    const int rc = watch_locked(host, fd, request, err);
    pthread_mutex_unlock(&host->mu);
    return rc;
}

int host_open(struct varve *db, struct mounts *mounts, struct mount *first, struct host **out,
              vv_error *err) {
    struct host *const host = malloc(sizeof *host);
    if (!host) return vv_fail_memory(err);
    *host = (struct host){.db = db,
                          .mounts = mounts,
                          .store = mount_connection(first).store,
                          .arrival_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                          .is_writing = !own_is_read_only(db),
                          .slots = {{.mount = first, .leave_fd = -1}}};
    pthread_mutex_init(&host->writing_mu, NULL);
    pthread_mutex_init(&host->mu, NULL);
    const int rc = host->arrival_fd < 0 ? vv_fail_errno(err, "make an eventfd")
                                        : mount_join(first, mounts, err);
    if (rc == 0)
        *out = host;
    else
        host_finish(host, NULL);
    return rc;
}

/* ---- Leaving ---- */

/* Returns whether the store is to be closed. */
static bool begin_leaving(struct host *host, struct slot *leaving) {
    pthread_mutex_lock(&host->mu);
    leaving->is_leaving = true;
    bool is_last = true;
    for (size_t i = 0; i < HOST_MAX_MOUNTS; i++) is_last &= !is_staying(&host->slots[i]);
    const bool is_closing = host->is_closing |= is_last;
    for (size_t i = 0; i < host->watchers.len; i++)
        if (is_closing || host->watchers.at[i].slot == leaving)
            tell_of_end(&host->watchers.at[i], is_closing);
    pthread_mutex_unlock(&host->mu);
    return is_closing;
}

/* What closing the store would have done for a mount of the present. */
static int make_durable(struct host *host, vv_error *err) {
    vv_error syncing;
    const int rc = fs_release_all(mounts_fs(host->mounts), err);
    return varve_sync(host->db, &syncing) < 0 && rc == 0 ? vv_fail_as(err, &syncing) : rc;
}

/* Returns 1 if the store stays open, and then the outcome has gone to the watchers and the log. */
static int end_mount(struct host *host, struct slot *slot, vv_error *err) {
    /* First, since a guest detaches its mount as soon as it hears of the end. */
    int rc = mappings_write_back(mounts_fs(host->mounts), slot->mount, err);
    const bool is_closing = begin_leaving(host, slot);
    const struct slot left = *slot;
    if (mount_stop(left.mount, err) < 0) rc = vv_error_code(err);
    mount_detach(left.mount);
    if (!is_closing) {
        if (!mount_is_of_past(left.mount) && make_durable(host, err) < 0) rc = vv_error_code(err);
        if (rc < 0) vv_log(VV_LOG_ERROR, "%s", err->msg);
        log_mount("unmounted", left.mount);
    }
    pthread_mutex_lock(&host->mu);
    if (!is_closing) dismiss_locked(host, slot, rc < 0 ? err : NULL);
    *slot = (struct slot){0};
    pthread_mutex_unlock(&host->mu);
    if (left.leave_fd >= 0) {
        mount_close(left.mount);
        close(left.leave_fd);
    }
    return is_closing ? rc : 1;
}

/* Returns 1 to go on. */
static int await_change(struct host *host, int stop_fd, vv_error *err) {
    enum {
        STOP = 2 * HOST_MAX_MOUNTS,
        ARRIVAL,
    };
    struct pollfd fds[] = {
        [STOP] = {stop_fd, POLLIN, 0}, [ARRIVAL] = {host->arrival_fd, POLLIN, 0}};
    pthread_mutex_lock(&host->mu);
    for (size_t i = 0; i < HOST_MAX_MOUNTS; i++) {
        const struct slot *const slot = &host->slots[i];
        fds[2 * i] = (struct pollfd){slot->mount ? mount_end_fd(slot->mount) : -1, POLLIN, 0};
        fds[2 * i + 1] = (struct pollfd){slot->mount ? slot->leave_fd : -1, POLLIN, 0};
    }
    pthread_mutex_unlock(&host->mu);
    if (TEMP_FAILURE_RETRY(poll(fds, VV_COUNT(fds), -1)) < 0)
        return vv_fail_errno(err, "wait for an unmount");
    if (fds[STOP].revents) return 0;
    (void)eventfd_read(host->arrival_fd, &(eventfd_t){0});
    for (size_t i = 0; i < STOP; i++)
        if (fds[i].revents) return end_mount(host, &host->slots[i / 2], err);
    return 1;
}

int host_run(struct host *host, int stop_fd, host_ready *ready, void *context, vv_error *err) {
    struct mount *const first = host->slots[0].mount;
    if (mount_serve(first, err) < 0) return vv_error_code(err);
    log_mount("mounted", first);
    ready(context);
    int rc = 1;
    while (rc == 1) rc = await_change(host, stop_fd, err);
    return rc;
}

int host_stop(struct host *host, int rc, vv_error *err) {
    if (!host) return rc;
    pthread_mutex_lock(&host->mu);
    host->is_closing = true;
    pthread_mutex_unlock(&host->mu);
    for (struct slot *slot = host->slots; slot < host->slots + HOST_MAX_MOUNTS; slot++) {
        vv_error stopping;
        if (slot->mount && end_mount(host, slot, &stopping) < 0 && rc == 0)
            rc = vv_fail_as(err, &stopping);
    }
    return rc;
}

void host_finish(struct host *host, const vv_error *failure) {
    if (!host) return;
    dismiss_locked(host, NULL, failure);
    VEC_FREE(&host->watchers);
    if (host->arrival_fd >= 0) close(host->arrival_fd);
    pthread_mutex_destroy(&host->mu);
    pthread_mutex_destroy(&host->writing_mu);
    free(host);
}
