#include "rpc/target.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/address.h"
#include "base/env/dir_lock.h"
#include "base/env/mount_table.h"
#include "rpc/destructive_requests.h"
#include "rpc/framing.h"
#include "rpc/mount_proof.h"
#include "rpc/unix_socket.h"

static int find_mount(const char *resolved, struct mount_entry *out, vv_error *err) {
    if (!address_is_cluster(resolved)) return mount_table_find(resolved, out, err);
    const int found = mount_table_find_writer(resolved, out, err);
    if (found > 0 && out->owner != geteuid() && geteuid() != 0) *out = (struct mount_entry){0};
    return found;
}

int target_find(const char *path, struct target *out, vv_error *err) {
    struct mount_entry mounted = {0};
    if (mount_table_resolve_store(path, out->path, err) < 0 ||
        find_mount(out->path, &mounted, err) < 0)
        return vv_error_code(err);
    out->is_mount = mounted.is_varve && !address_is_cluster(path);
    out->is_dead = out->is_mount && mount_table_is_dead(out->path);
    out->is_read_only = out->is_mount && mounted.is_read_only;
    out->branch[0] = '\0';
    out->device = mounted.device;
    out->owner = mounted.owner;
    memcpy(out->store, out->is_mount ? mounted.source : out->path, PATH_MAX);
    memcpy(out->shown, mounted.root, PATH_MAX);
    out->is_cluster = address_is_cluster(out->store);
    return 0;
}

bool store_is_at(const char *path) {
    static const char magic[] = "varve.st";
    char root[PATH_MAX + sizeof "/store"];
    snprintf(root, sizeof root, "%s/store", path);
    const int fd = open(root, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0) return false;
    char start[sizeof magic] = "";
    const bool is_root = pread(fd, start, strlen(magic), 0) > 0 && strcmp(start, magic) == 0;
    close(fd);
    return is_root;
}

/* One that has lost its root object must not be mistaken for the store whose mount it is in. */
static bool was_store(const char *path) {
    char lock[PATH_MAX + sizeof "/" DIR_LOCK_FILE];
    (void)snprintf(lock, sizeof lock, "%s/" DIR_LOCK_FILE, path);
    return store_is_at(path) || access(lock, F_OK) == 0;
}

int target_find_around(const char *path, struct target *out, vv_error *err) {
    if (target_find(path, out, err) < 0) return vv_error_code(err);
    if (out->is_mount || out->is_cluster || was_store(out->path) ||
        lstat(path, &(struct stat){0}) < 0)
        return 0;
    struct mount_entry around = {0};
    if (mount_table_find_around(out->path, &around, err) < 0) return vv_error_code(err);
    char link[PATH_MAX];
    char dir[PATH_MAX];
    if (!around.is_varve && readlink(path, link, sizeof link) >= 0) {
        (void)snprintf(link, sizeof link, "%s", path);
        if (mount_table_resolve(dirname(link), dir, err) < 0 ||
            mount_table_find_around(dir, &around, err) < 0)
            return vv_error_code(err);
    }
    return around.is_varve ? target_find(around.dir, out, err) : 0;
}

/* Returns -1 if none is needed or can be had. It is for the daemon to refuse. */
static int open_proof(const struct target *target, const Wire__Request *request) {
    const char *const other = request_other_store(request);
    const char *const store = other ? other : target->store;
    if (!request_may_destroy(request) || address_is_cluster(store)) return -1;
    const int dir_fd = open(store, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (dir_fd < 0) return -1;
    const int proof_fd = dir_lock_open_proof(dir_fd);
    close(dir_fd);
    return proof_fd;
}

static int send_request(int fd, const struct target *target, const Wire__Request *request,
                        vv_error *err) {
    const int proof_fd = open_proof(target, request);
    if (proof_fd < 0) return wire_send_message(fd, &request->base, err);
    struct buf frame = {0};
    int rc = wire_encode(&request->base, &frame, err);
    if (rc == 0) rc = control_send_with(fd, frame.ptr[0], proof_fd, err);
    if (rc == 0) rc = wire_send(fd, slice_from(buf_slice(&frame), 1), err);
    buf_free(&frame);
    close(proof_fd);
    return rc;
}

/* Proves the directory that stands for all that the mount shows of the target's tree. */
static int connect_as_other_user(const struct target *target, vv_error *err) {
    char branch_root[sizeof "/" MOUNT_BRANCHES_DIR "/" + sizeof target->branch];
    (void)snprintf(branch_root, sizeof branch_root, "/" MOUNT_BRANCHES_DIR "/%s", target->branch);
    const size_t shown_len = strcmp(target->shown, "/") == 0 ? 0 : strlen(target->shown);
    const bool is_below = *target->branch && strncmp(branch_root, target->shown, shown_len) == 0 &&
                          branch_root[shown_len] == '/';
    char dir[PATH_MAX + sizeof branch_root];
    (void)snprintf(dir, sizeof dir, "%s%s", target->path, is_below ? branch_root + shown_len : "");
    return mount_proof_connect(dir, err);
}

static int connect_as_owner(const struct target *target, vv_error *err) {
    const int fd =
        target->is_cluster
            ? control_connect_to_mount(target->device, target->owner, err)
            : control_connect(target->store, target->is_mount ? target->owner : geteuid(), err);
    /* A daemon listens from before its mount first answers until after that has gone. */
    if (fd == -ECONNREFUSED && target->is_mount && !target->is_cluster &&
        mount_table_is_alive(target->path)) {
        return vv_fail(
            err, -ESTALE,
            "the mount's store is no longer at %s, or a sandbox or network namespace hides "
            "it or its daemon; name its new path, or do this from outside",
            target->store);
    }
    return fd;
}

/* In a user namespace our own id says little, so the mount is asked. A mount that is closed to root
 * does not keep root from its daemon. */
bool target_is_another_users(const struct target *target) {
    if (!target->is_mount || target->is_dead) return false;
    return getxattr(target->path, SOCKET_XATTR, NULL, 0) >= 0 || errno == EPERM || errno == EROFS ||
           errno == ENOTDIR || (errno == EACCES && geteuid() != 0 && geteuid() != target->owner);
}

int target_send(const struct target *target, const Wire__Request *request, vv_error *err) {
    const int fd = target_is_another_users(target) ? connect_as_other_user(target, err)
                                                   : connect_as_owner(target, err);
    if (fd < 0) return fd;
    Wire__Request addressed = *request;
    addressed.has_mount_device = target->is_mount && !target->is_dead;
    addressed.mount_device = target->device;
    const int rc = send_request(fd, target, &addressed, err);
    /* A daemon that hung up may have sent its reason first, which the caller will read. */
    if (rc == 0 || rc == -EPIPE || rc == -ECONNRESET) return fd;
    close(fd);
    return rc;
}

int target_check_reply(const Wire__Reply *reply, Wire__Reply__KindCase expected, vv_error *err) {
    if (reply->kind_case == WIRE__REPLY__KIND_END) return wire_outcome(reply->end, err);
    if (reply->kind_case == expected) return 1;
    return vv_fail(err, -EPROTO, "the daemon's reply does not fit the request");
}

int target_explain_hang_up(int rc, vv_error *err) {
    /* A reset means that the daemon closed the connection with the request unread. */
    if (rc == -ECONNRESET || rc == -ESHUTDOWN) {
        return vv_fail(err, -ECONNREFUSED, "the daemon did not take the request; try again");
    }
    if (rc == -ECONNABORTED) {
        return vv_fail(err, rc, "the daemon stopped before it had answered; see the system log");
    }
    return rc;
}

int target_receive(int fd, Wire__Reply__KindCase expected, Wire__Reply **out, vv_error *err) {
    Wire__Reply *reply = NULL;
    int rc = wire_receive_reply(fd, &reply, err);
    if (rc == 0) rc = target_check_reply(reply, expected, err);
    if (rc == 1) {
        *out = reply;
    } else {
        wire__reply__free_unpacked(reply, NULL);
    }
    return target_explain_hang_up(rc, err);
}
