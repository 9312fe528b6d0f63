#include "rpc/mount_proof.h"

#include <stdio.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "rpc/target.h"
#include "rpc/unix_socket.h"

static int explain_no_socket(const char *dir, vv_error *err) {
    switch (errno) {
    case EPERM:
        return vv_fail(err, -EACCES,
                       "permission denied: run this as the mount's owner or root, or have %s "
                       "mounted with allow_other,history_access=all",
                       dir);
    case EACCES:
        return vv_fail(err, -EACCES,
                       "permission denied: run this as the mount's owner or root, or have %s "
                       "opened to you and mounted with allow_other,history_access=all",
                       dir);
    case ENOTDIR:
    case EROFS:
        return vv_fail(err, -EACCES,
                       "permission denied: run this as the mount's owner or root, or in a mount of "
                       "a directory of the present, which %s is not",
                       dir);
    default:
        return vv_fail_errno(err, "cannot reach the daemon of %s", dir);
    }
}

static int answer_challenge(int fd, const char *dir, vv_error *err) {
    Wire__Reply *reply = NULL;
    const int rc = target_receive(fd, WIRE__REPLY__KIND_CHALLENGE, &reply, err);
    if (rc <= 0) return rc < 0 ? rc : vv_fail(err, -EPROTO, "the daemon sent no challenge");
    char name[sizeof PROOF_XATTR "0123456789abcdef"];
    (void)snprintf(name, sizeof name, PROOF_XATTR "%" PRIx64, reply->challenge);
    wire__reply__free_unpacked(reply, NULL);
    (void)removexattr(dir, name); /* It always fails, so that watchers see no change. */
    if (getxattr(dir, name, NULL, 0) == 0) return 0;
    if (errno != ENODATA) return explain_no_socket(dir, err);
    return vv_fail(err, -EACCES, "what answered on the socket of %s is not that mount's daemon",
                   dir);
}

int mount_proof_connect(const char *dir, vv_error *err) {
    struct abstract_name name = {0};
    if (getxattr(dir, SOCKET_XATTR, name.text, sizeof name.text - 1) < 0)
        return explain_no_socket(dir, err);
    const int fd = control_connect_shared(&name, err);
    if (fd == -ECONNREFUSED)
        return vv_fail(err, -EACCES,
                       "a network namespace hides the daemon of %s; do this from outside, or copy "
                       "from .varve/snapshots",
                       dir);
    if (fd < 0 || answer_challenge(fd, dir, err) == 0) return fd;
    close(fd);
    return vv_error_code(err);
}
