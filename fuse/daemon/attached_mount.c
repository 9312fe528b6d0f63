#include "fuse/daemon/attached_mount.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include "base/thread.h"
#include "fuse/daemon/requests/store_open.h"
#include "rpc/framing.h"
#include "rpc/target.h"
#include "rpc/unix_socket.h"

enum {
    RETRY_US = 20 * 1000
};

/* One byte, with the descriptors attached. */
struct fd_message {
    char byte;
    struct iovec part;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct attached_mount_descriptors))];
    struct msghdr header;
};

static void fd_message_init(struct fd_message *m) {
    *m = (struct fd_message){.part = {&m->byte, sizeof m->byte},
                             .header = {.msg_iov = &m->part,
                                        .msg_iovlen = 1,
                                        .msg_control = m->control,
                                        .msg_controllen = sizeof m->control}};
}

static int send_descriptors(int fd, struct attached_mount_descriptors given, vv_error *err) {
    struct fd_message m;
    fd_message_init(&m);
    struct cmsghdr *const rights = (void *)m.control;
    *rights = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof given), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), &given, sizeof given);
    return sendmsg(fd, &m.header, MSG_NOSIGNAL) < 0 ? vv_fail_errno(err, "send the mount") : 0;
}

int attached_mount_receive_descriptors(int fd, struct attached_mount_descriptors *out,
                                       vv_error *err) {
    struct fd_message m;
    fd_message_init(&m);
    if (recvmsg(fd, &m.header, MSG_CMSG_CLOEXEC) < 0)
        return vv_fail_errno(err, "receive the mount");
    const struct cmsghdr *const rights = CMSG_FIRSTHDR(&m.header);
    *out = (struct attached_mount_descriptors){-1, -1};
    if (rights && rights->cmsg_type == SCM_RIGHTS)
        memcpy(out, CMSG_DATA(rights), rights->cmsg_len - CMSG_LEN(0));
    if (out->leave_fd >= 0) return 0;
    if (out->fuse_fd >= 0) close(out->fuse_fd);
    return vv_fail(err, -EPROTO, "the mount came without its descriptors");
}

static int offer(struct attached_mount *attached, int leave_fd, vv_error *err) {
    const struct mount_connection connection = mount_connection(attached->mount);
    Wire__Mount mount = WIRE__MOUNT__INIT;
    mount.dir = wire_string(connection.dir);
    mount.options = wire_string(mount_options(attached->mount));
    mount.device = connection.device;
    const Wire__Request *const request = WIRE_REQUEST(MOUNT, .mount = &mount);
    int rc = wire_send_message(attached->fd, &request->base, err);
    if (rc == 0)
        rc = send_descriptors(attached->fd,
                              (struct attached_mount_descriptors){connection.fd, leave_fd}, err);
    /* A daemon that hung up may have sent its reason first, so read on. */
    if (rc < 0 && rc != -EPIPE && rc != -ECONNRESET) return rc;

    Wire__Reply *reply = NULL;
    rc = target_receive(attached->fd, WIRE__REPLY__KIND_MOUNTED, &reply, err);
    if (rc != 1) return rc < 0 ? rc : vv_fail(err, -EPROTO, "the daemon would not take the mount");
    attached->time = reply->mounted->has_time ? reply->mounted->time : VARVE_PRESENT;
    wire__reply__free_unpacked(reply, NULL);
    return 0;
}

static int try_handing_over(struct attached_mount *attached, vv_error *err) {
    attached->fd = control_connect(mount_connection(attached->mount).store, geteuid(), err);
    /* A socket that is closed to us may be one that root's killed daemon left in our store. */
    if (attached->fd < 0) return vv_fail(err, -ECONNREFUSED, "no daemon answers");
    int ends[2] = {-1, -1};
    const int rc = pipe2(ends, O_CLOEXEC) < 0 ? vv_fail_errno(err, "make a pipe")
                                              : offer(attached, ends[0], err);
    attached->leave_fd = ends[1];
    if (ends[0] >= 0) close(ends[0]);
    if (rc == 0) return 0;
    if (ends[1] >= 0) close(ends[1]);
    close(attached->fd);
    return rc;
}

int attached_mount_hand_over(struct mount *mount, struct attached_mount *out, vv_error *err) {
    *out = (struct attached_mount){.mount = mount};
    const int64_t deadline_ns = thread_now_ns() + STORE_WAIT_MS * VV_NS_PER_MS;
    for (;; usleep(RETRY_US)) {
        const int rc = try_handing_over(out, err);
        if (rc != -EBUSY || thread_now_ns() >= deadline_ns) return rc;
    }
}

int attached_mount_wait(struct attached_mount *attached, int stop_fd, vv_error *err) {
    struct pollfd either[] = {{attached->fd, POLLIN, 0}, {stop_fd, POLLIN, 0}};
    (void)TEMP_FAILURE_RETRY(poll(either, VV_COUNT(either), -1));
    close(attached->leave_fd);
    Wire__Reply *reply = NULL;
    int rc;
    while ((rc = target_receive(attached->fd, WIRE__REPLY__KIND_CLOSING, &reply, err)) == 1) {
        wire__reply__free_unpacked(reply, NULL);
        mount_detach(attached->mount);
    }
    close(attached->fd);
    /* The dead mount stays, so that programs do not write to the directory beneath it. */
    if (rc < 0) mount_abandon(attached->mount);
    return rc;
}
