#include "tools/mount/cmd_unmount.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/pidfd.h>
#include <unistd.h>

#include "base/env/holders.h"
#include "base/env/mount_table.h"
#include "fs/history/paths.h"
#include "fuse/daemon/requests/store_open.h"
#include "rpc/unix_socket.h"
#include "tools/common/any_target.h"
#include "tools/common/command.h"
#include "tools/common/control_client.h"
#include "tools/common/processes.h"
#include "tools/common/secret.h"
#include "tools/mount/run_copies.h"

/* Returns a connection on which the store's daemon will report its closing. */
static int start_watching(const struct target *target, vv_error *err) {
    const Wire__Request *const request = WIRE_REQUEST(WATCH_CLOSE, .watch_close = wire_empty());
    const int fd = target_send(target, request, err);
    if (fd < 0) return fd;
    Wire__Reply *reply = NULL;
    const int rc = target_receive(fd, WIRE__REPLY__KIND_WATCHING, &reply, err);
    if (rc == 1) {
        wire__reply__free_unpacked(reply, NULL);
        return fd;
    }
    close(fd);
    return rc < 0 ? rc : vv_fail(err, -EPROTO, "the daemon would not report its closing");
}

static int await_close(int fd, dev_t device, bool *is_last, vv_error *err) {
    /* The daemon hears of the last unmount at once. Closing may then take as long as it needs. */
    struct pollfd closing = {.fd = fd, .events = POLLIN};
    if (poll(&closing, 1, STORE_WAIT_MS) == 0)
        return vv_fail(err, -EBUSY, "%s", holders_of_filesystem(device).text);
    Wire__Reply *reply = NULL;
    int rc;
    while ((rc = target_receive(fd, WIRE__REPLY__KIND_CLOSING, &reply, err)) == 1) {
        *is_last = reply->closing->is_last;
        wire__reply__free_unpacked(reply, NULL);
    }
    return rc;
}

static int sync_volume(const char *store, vv_error *err) {
    const int fd = open(store, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    const int rc = fd < 0 || syncfs(fd) < 0 ? vv_fail_errno(err, "sync %s", store) : 0;
    if (fd >= 0) close(fd);
    return rc;
}

/* No daemon can confirm that the store is closed, so we open it ourselves. That waits for the last
 * owner's lock, replays its log, and closes durably. After a read-only mount it only waits. */
static int settle(const struct target *target, vv_error *err) {
    Wire__Request request = WIRE__REQUEST__INIT;
    request.kind_case =
        target->is_read_only ? WIRE__REQUEST__KIND_STATUS : WIRE__REQUEST__KIND_SYNC;
    *(target->is_read_only ? &request.status : &request.sync) = wire_empty();
    struct answer answer = {0};
    secret_stop_asking();
    const int rc = client_ask(target->store, &request, WIRE__REPLY__KIND_STATUS, &answer, err);
    answer_free(&answer);
    /* Its owner has gone all the same, and recovery can wait for whoever next writes to it. */
    if (rc == -ENOKEY || (rc == 0 && target->is_read_only)) return sync_volume(target->store, err);
    return rc == -ENOENT ? 0 : rc; /* A store that is gone, or was never made, is not open. */
}

static int detach(const struct target *target, unmount_hook *on_detached, vv_error *err) {
    /* Nothing can use a dead mount, so whoever still stands in it need not hold this up. */
    const enum unmount_mode mode = target->is_dead ? UNMOUNT_LAZILY : UNMOUNT_IF_UNUSED;
    const int rc = mount_table_unmount(target->path, mode, err);
    if (rc == 0 && on_detached) on_detached(target->path);
    if (rc != -EBUSY) return rc;
    struct mount_entry own = {0};
    if (mount_table_find(target->path, &own, err) < 0) return vv_error_code(err);
    return vv_fail(err, rc, "%s is busy: %s", target->path, holders_of_mount(&own, USES_ALL).text);
}

static int fail_unsafe(const struct target *target, vv_error *err) {
    const vv_error cause = *err;
    return vv_fail(err, cause.code, "%s is unmounted, but its store is not safely closed: %s",
                   target->path, cause.msg);
}

/* A copy goes only after its original, so that a refusal leaves every run as it was. */
static int detach_with_copies(const struct target *target, unmount_hook *on_detached,
                              vv_error *err) {
    struct mount_entry own;
    run_copies copies = {0};
    int rc = mount_table_find(target->path, &own, err);
    if (rc > 0) rc = run_copies_find(&own, &copies, err);
    if (rc == 0) rc = detach(target, on_detached, err);
    if (rc == 0) run_copies_unmount(&copies, target->path);
    run_copies_free(&copies);
    return rc;
}

static int unmount_watching(const struct target *target, int watch, unmount_hook *on_detached,
                            vv_error *err) {
    struct ucred daemon;
    if (control_peer(watch, &daemon, err) < 0) return vv_error_code(err);
    /* Until it has exited, the daemon may keep a disk busy. From another pid namespace there is no
     * pidfd, so its last reply has to do. */
    struct pollfd exited = {.fd = pidfd_open(daemon.pid, 0), .events = POLLIN};
    bool is_last = false;
    int rc = detach_with_copies(target, on_detached, err);
    if (rc == 0 && await_close(watch, target->device, &is_last, err) < 0)
        rc = fail_unsafe(target, err);
    if (exited.fd < 0) return rc;
    if (rc == 0 && is_last) poll(&exited, 1, STORE_WAIT_MS);
    close(exited.fd);
    return rc;
}

/* ---- Bind mounts of branches and subfolders ---- */

static int is_same_session(void *own, const struct mount_entry *entry) {
    const struct mount_entry *const mount = own;
    return entry->device == mount->device && entry->id != mount->id;
}

/* They would keep the daemon going, and the store from being mounted again. */
static int check_no_bound_branch(const struct target *target, vv_error *err) {
    char dir[PATH_MAX];
    const pid_t pid = target->is_dead ? 0 : processes_find_branch_mount(target->path, dir);
    if (pid == 0) return 0;
    if (pid == getpid())
        return vv_fail(err, -EBUSY,
                       "%s is busy: one of its branches is mounted at %s; unmount that first",
                       target->path, dir);
    return vv_fail(err, -EBUSY,
                   "%s is busy: %s has one of its branches mounted, as a run with --branch does; "
                   "end that first",
                   target->path, process_name(pid).text);
}

/* The daemon goes on serving the mount that it was made from, and so will not report an end. */
static int unmount_bound(const struct target *target, unmount_hook *on_detached, vv_error *err) {
    if (detach(target, on_detached, err) < 0) return vv_error_code(err);
    if (target->is_dead || target->is_read_only) return 0;
    /* If this was the last mount of the store after all, its daemon is closing it. */
    const int rc = target->is_cluster || store_is_at(target->store)
                       ? settle(target, err)
                       : vv_fail(err, -ESTALE, "its store is no longer at %s", target->store);
    return rc < 0 ? vv_wrap(err, "%s is unmounted, but may not be synced", target->path) : 0;
}

/* ---- Any mount ---- */

int unmount_run(const struct target *target, unmount_hook *on_detached, vv_error *err) {
    struct mount_entry own = {0};
    if (mount_table_find(target->path, &own, err) < 0) return vv_error_code(err);
    if (any_target_is_subfolder(target)) return unmount_bound(target, on_detached, err);
    const int is_bound = fs_path_is_within(own.root, "/" MOUNT_BRANCHES_DIR)
                             ? mount_table_visit(MOUNT_TABLE_OWN, is_same_session, &own, err)
                             : check_no_bound_branch(target, err);
    if (is_bound != 0) return is_bound < 0 ? is_bound : unmount_bound(target, on_detached, err);
    const int watch = target->is_dead ? -ECONNREFUSED : start_watching(target, err);
    if (watch >= 0) {
        const int rc = unmount_watching(target, watch, on_detached, err);
        close(watch);
        return rc;
    }
    if (watch != -ECONNREFUSED && watch != -ESTALE) return watch;
    /* The master recovers what a dead mount has left. */
    if (target->is_cluster) return detach(target, on_detached, err);
    if (detach(target, on_detached, err) < 0) return vv_error_code(err);
    /* A store that is read-only has nothing to close. */
    if (watch == -ESTALE && !store_is_read_only(target->store)) {
        return vv_fail(
            err, watch,
            "%s is unmounted, but its store is no longer at %s, so its closing cannot "
            "be confirmed; run 'varve status' on the new path until it says 'not mounted'",
            target->path, target->store);
    }
    return settle(target, err) < 0 ? fail_unsafe(target, err) : 0;
}

static int run(const struct arguments *arguments, vv_error *err) {
    /* DIR is never a store, so a colon in it does not make it remote. */
    char dir[PATH_MAX];
    struct target target;
    if (mount_table_resolve(arguments->operands[0], dir, err) < 0 ||
        target_find(dir, &target, err) < 0)
        return vv_error_code(err);
    if (target.is_mount) return unmount_run(&target, NULL, err);
    return any_target_fail_not_mount_point(target.path, err);
}

const struct command unmount_command = {
    .name = "unmount",
    .operands = {"DIR"},
    .summary = "unmount, and wait until the store is closed",
    .details = "Unmounts DIR, and returns once its store is durable and, unless it has other\n"
               "mounts, closed. Refuses while DIR is in use. Also clears a mount whose daemon\n"
               "has died.",
    .example = "varve unmount ~/work",
    .run = run,
};
