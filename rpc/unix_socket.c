#include "rpc/unix_socket.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/env/system.h"
#include "base/macros.h"
#include "base/thread.h"

enum {
    /* A device is free for the next mount before the last one's daemon has stopped listening. */
    NAME_WAIT_MS = 10 * 1000,
    NAME_RETRY_MS = 10,
    QUEUE_WAIT_S = 5,
};

/* ---- The socket in the store's directory ---- */

/* An address holds only 107 bytes, so it names the store by a descriptor. */
struct socket_address {
    int store_fd;
    struct sockaddr_un un;
};

/* Returns false and sets errno on failure. */
static bool address_open(struct socket_address *address, const char *store) {
    *address = (struct socket_address){.store_fd = open(store, O_PATH | O_DIRECTORY | O_CLOEXEC),
                                       .un.sun_family = AF_UNIX};
    snprintf(address->un.sun_path, sizeof address->un.sun_path,
             "/proc/self/fd/%d/" CONTROL_SOCKET_NAME, address->store_fd);
    return address->store_fd >= 0;
}

static void address_close(const struct socket_address *address) {
    if (address->store_fd >= 0) close(address->store_fd);
}

int control_listen(const char *store, struct control_listener *out, vv_error *err) {
    const int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0) return vv_fail_errno(err, "make a socket");
    control_unlink(store);
    struct socket_address address;
    struct stat made;
    /* bind gives the name the socket's mode, so it is not open to others even for a moment. */
    if (!address_open(&address, store) || fchmod(fd, S_IRUSR | S_IWUSR) < 0 ||
        bind(fd, (const struct sockaddr *)&address.un, sizeof address.un) < 0 ||
        listen(fd, SOMAXCONN) < 0 || fstatat(address.store_fd, CONTROL_SOCKET_NAME, &made, 0) < 0) {
        vv_error_set_errno(err, "cannot listen on %s/" CONTROL_SOCKET_NAME, store);
        control_unlink(store); /* exFAT's FUSE driver leaves a regular file. */
        close(fd);
        address_close(&address);
        return vv_error_code(err);
    }
    *out = (struct control_listener){fd, address.store_fd, made};
    return 0;
}

/* On a share, another machine may have taken the store over, and with it the name and even the
 * inode's number. */
static bool still_has_its_file(const struct control_listener *listener) {
    const struct stat *const made = &listener->file;
    struct stat found;
    return made->st_mode != 0 && fstatat(listener->store_fd, CONTROL_SOCKET_NAME, &found, 0) == 0 &&
           found.st_ino == made->st_ino && found.st_mtim.tv_sec == made->st_mtim.tv_sec &&
           found.st_mtim.tv_nsec == made->st_mtim.tv_nsec;
}

void control_stop_listening(const struct control_listener *listener) {
    if (still_has_its_file(listener)) unlinkat(listener->store_fd, CONTROL_SOCKET_NAME, 0);
    if (listener->store_fd >= 0) close(listener->store_fd);
    close(listener->fd);
}

void control_unlink(const char *store) {
    struct socket_address address;
    if (address_open(&address, store)) unlinkat(address.store_fd, CONTROL_SOCKET_NAME, 0);
    address_close(&address);
}

static int fail_denied(const char *store, vv_error *err) {
    return vv_fail(err, -EACCES, "%s: permission denied; run this as the store's owner or root",
                   store);
}

static int explain_no_connection(const char *store, vv_error *err) {
    switch (errno) {
    case ENOENT:
    case ENOTDIR:
    case ECONNREFUSED:
        return vv_fail(err, -ECONNREFUSED, "no daemon serves %s", store);
    case EACCES:
        return fail_denied(store, err);
    default:
        return vv_fail_errno(err, "cannot connect to %s/" CONTROL_SOCKET_NAME, store);
    }
}

static int connect_in_directory(const char *store, vv_error *err) {
    const int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0) return vv_fail_errno(err, "make a socket");
    struct socket_address address;
    int rc = fd;
    if (!address_open(&address, store) ||
        connect(fd, (const struct sockaddr *)&address.un, sizeof address.un) < 0) {
        rc = explain_no_connection(store, err);
        close(fd);
    }
    address_close(&address);
    return rc;
}

/* ---- Abstract names, which any user can take ---- */

/* Returns the address's length. With padding, /proc would not list the name as it is. */
static socklen_t abstract_address(const char *name, struct sockaddr_un *out) {
    *out = (struct sockaddr_un){.sun_family = AF_UNIX};
    const size_t len = strnlen(name, sizeof out->sun_path - 1);
    memcpy(out->sun_path + 1, name, len);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + len);
}

static int listen_on_name(struct sockaddr_un un, socklen_t len, vv_error *err) {
    const int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0) return vv_fail_errno(err, "make a socket");
    int rc = 0;
    for (int waited = 0; (rc = bind(fd, (const struct sockaddr *)&un, len)) < 0 &&
                         errno == EADDRINUSE && waited < NAME_WAIT_MS;
         waited += NAME_RETRY_MS)
        thread_sleep_ms(NAME_RETRY_MS);
    if (rc == 0 && listen(fd, SOMAXCONN) == 0) return fd;
    vv_error_set_errno(err, "cannot listen on @%s", un.sun_path + 1);
    close(fd);
    return vv_error_code(err);
}

/* Returns a blocking connection and who listens, or -1. Connecting itself does not block, since a
 * stranger's socket whose queue is full would hold us up for good. */
static int connect_to_name(struct sockaddr_un un, socklen_t len, struct ucred *peer) {
    const int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    vv_error ignored;
    if (fd < 0 || (connect(fd, (const struct sockaddr *)&un, len) == 0 &&
                   fcntl(fd, F_SETFL, 0) == 0 && control_peer(fd, peer, &ignored) == 0))
        return fd;
    close(fd);
    return -1;
}

/* For a name that is known to be the daemon's. Any user can fill its queue, so this waits its turn.
 */
static int connect_patiently(struct sockaddr_un un, socklen_t len, struct ucred *peer) {
    const int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    const struct timeval patience = {.tv_sec = QUEUE_WAIT_S};
    const struct timeval unlimited = {0};
    vv_error ignored;
    if (fd < 0 || (setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) == 0 &&
                   connect(fd, (const struct sockaddr *)&un, len) == 0 &&
                   setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &unlimited, sizeof unlimited) == 0 &&
                   control_peer(fd, peer, &ignored) == 0))
        return fd;
    close(fd);
    return -1;
}

/* ---- The name of a cluster's mount ---- */

static struct sockaddr_un mount_address(dev_t mount) {
    struct sockaddr_un un = {.sun_family = AF_UNIX};
    snprintf(un.sun_path + 1, sizeof un.sun_path - 1, "varve/%ju", (uintmax_t)mount);
    return un;
}

int control_listen_for_mount(dev_t mount, struct control_listener *out, vv_error *err) {
    const int fd = listen_on_name(mount_address(mount), sizeof(struct sockaddr_un), err);
    if (fd >= 0) *out = (struct control_listener){.fd = fd, .store_fd = -1};
    return VV_MIN(fd, 0);
}

int control_connect_to_mount(dev_t mount, uid_t owner, vv_error *err) {
    struct ucred daemon = {0};
    const int fd = connect_patiently(mount_address(mount), sizeof(struct sockaddr_un), &daemon);
    if (fd >= 0 && daemon.uid == owner) return fd;
    if (fd >= 0) close(fd);
    return vv_fail(err, -ECONNREFUSED, "no daemon serves the mount");
}

/* ---- The name for other users ---- */

struct abstract_name control_new_shared_name(void) {
    struct abstract_name name;
    snprintf(name.text, sizeof name.text, "varve/shared/%" PRIx64, env_system_new_id());
    return name;
}

int control_listen_shared(const struct abstract_name *name, struct control_listener *out,
                          vv_error *err) {
    struct sockaddr_un un;
    const socklen_t len = abstract_address(name->text, &un);
    const int fd = listen_on_name(un, len, err);
    if (fd >= 0) *out = (struct control_listener){.fd = fd, .store_fd = -1};
    return VV_MIN(fd, 0);
}

int control_connect_shared(const struct abstract_name *name, vv_error *err) {
    struct sockaddr_un un;
    const socklen_t len = abstract_address(name->text, &un);
    const int fd = connect_patiently(un, len, &(struct ucred){0});
    return fd < 0 ? vv_fail_errno(err, "cannot connect to the mount's daemon") : fd;
}

/* ---- The names of a local store's daemons ---- */

/* What their names start with. It stays the same when the directory is renamed. Over NFS, a btrfs
 * snapshot of a store has the store's device and inode number, and differs only in its file handle.
 * A filesystem without handles leaves that empty. */
static struct abstract_name store_prefix(int dir_fd, const struct stat *dir) {
    union {
        char bytes[sizeof(struct file_handle) + MAX_HANDLE_SZ];
        struct file_handle header;
    } handle = {0};
    handle.header.handle_bytes = MAX_HANDLE_SZ;
    (void)name_to_handle_at(dir_fd, "", &handle.header, &(int){0}, AT_EMPTY_PATH);
    struct abstract_name prefix;
    snprintf(prefix.text, sizeof prefix.text, "varve/store/%jx-%jx-%" PRIx64 "/",
             (uintmax_t)dir->st_dev, (uintmax_t)dir->st_ino,
             (uint64_t)XXH3_64bits(handle.bytes, sizeof handle.bytes));
    return prefix;
}

/* The name ends in a random number, so that nobody can take it first, and so that each user can
 * have a daemon on read-only media. The open directory keeps its inode number from changing. */
int control_listen_abstract(const char *store, struct control_listener *out, vv_error *err) {
    const int dir_fd = open(store, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct stat dir;
    int fd = dir_fd < 0 || fstat(dir_fd, &dir) < 0 ? vv_fail_errno(err, "open %s", store) : 0;
    if (fd == 0) {
        struct abstract_name name = store_prefix(dir_fd, &dir);
        const size_t len = strlen(name.text);
        snprintf(name.text + len, sizeof name.text - len, "%" PRIx64, env_system_new_id());
        struct sockaddr_un un;
        const socklen_t un_len = abstract_address(name.text, &un);
        fd = listen_on_name(un, un_len, err);
    }
    if (fd >= 0) *out = (struct control_listener){.fd = fd, .store_fd = dir_fd};
    if (fd < 0 && dir_fd >= 0) close(dir_fd);
    return VV_MIN(fd, 0);
}

struct daemon_search {
    int dir_fd;
    struct stat dir;
    uid_t owner;
    int fd;         /* The best connection so far, or -1. */
    bool is_denied; /* There is a daemon that would not serve us. */
};

/* `bit` is one of the mode's bits for others, such as S_IWOTH. */
static bool mode_allows(const struct stat *dir, struct ucred peer, mode_t bit) {
    return peer.uid == dir->st_uid || dir->st_mode & bit ||
           (peer.gid == dir->st_gid && dir->st_mode & bit << 3);
}

/* Whether the peer may search the directory `dir` and each one above it. */
static bool can_reach(int dir_fd, struct stat dir, struct ucred peer) {
    if (!mode_allows(&dir, peer, S_IXOTH)) return false;
    const int parent_fd = openat(dir_fd, "..", O_PATH | O_CLOEXEC);
    if (parent_fd < 0) return false;
    struct stat parent;
    const bool can = fstat(parent_fd, &parent) == 0 &&
                     ((parent.st_dev == dir.st_dev && parent.st_ino == dir.st_ino) ||
                      can_reach(parent_fd, parent, peer));
    close(parent_fd);
    return can;
}

/* Requests hold secrets, so a listener counts only if the caller expects that user, or if that user
 * could have put a socket in the directory anyway. */
static bool may_be_daemon(const struct daemon_search *s, struct ucred peer) {
    return peer.uid == 0 || peer.uid == geteuid() || peer.uid == s->owner ||
           peer.uid == s->dir.st_uid ||
           (mode_allows(&s->dir, peer, S_IWOTH) && can_reach(s->dir_fd, s->dir, peer));
}

/* Returns whether the search is over. */
static bool try_name(struct daemon_search *s, const char *name) {
    struct sockaddr_un un;
    const socklen_t len = abstract_address(name, &un);
    struct ucred peer = {0};
    const int fd = connect_to_name(un, len, &peer);
    if (fd < 0) return false;
    const bool is_daemon = may_be_daemon(s, peer);
    const bool serves_us = is_daemon && (geteuid() == 0 || peer.uid == geteuid());
    s->is_denied |= is_daemon && !serves_us;
    const int unwanted = serves_us ? s->fd : fd;
    if (unwanted >= 0) close(unwanted);
    if (serves_us) s->fd = fd;
    return serves_us && peer.uid == s->owner;
}

/* The kernel lists each socket on a line that ends in its name. A listener's connections have that
 * name too, but not its flags. */
static void try_listeners(struct daemon_search *s) {
    static const char listening[] = " 00010000 ";
    FILE *const sockets = fopen("/proc/thread-self/net/unix", "re");
    if (!sockets) return;
    const struct abstract_name prefix = store_prefix(s->dir_fd, &s->dir);
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, sockets) > 0;) {
        char *name = strstr(line, prefix.text);
        if (name && strstr(line, listening) && try_name(s, strsep(&name, "\n"))) break;
    }
    free(line);
    (void)fclose(sockets);
}

int control_connect(const char *store, uid_t owner, vv_error *err) {
    const int fd = connect_in_directory(store, err);
    if (fd != -ECONNREFUSED && fd != -EACCES) return fd;
    struct daemon_search s = {
        .dir_fd = open(store, O_RDONLY | O_DIRECTORY | O_CLOEXEC), .owner = owner, .fd = -1};
    if (s.dir_fd < 0) return fd;
    if (fstat(s.dir_fd, &s.dir) == 0) try_listeners(&s);
    close(s.dir_fd);
    if (s.fd >= 0) return s.fd;
    return s.is_denied ? fail_denied(store, err) : fd;
}

int control_peer(int fd, struct ucred *out, vv_error *err) {
    socklen_t size = sizeof *out;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, out, &size) == 0) return 0;
    return vv_fail_errno(err, "identify the control socket's peer");
}

int control_peer_groups(int fd, gid_t **out, size_t *count, vv_error *err) {
    *out = NULL;
    socklen_t size = 0;
    int rc = getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, NULL, &size);
    if (rc < 0 && errno == ERANGE) {
        *out = malloc(size);
        if (!*out) return vv_fail_memory(err);
        rc = getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, *out, &size);
    }
    *count = rc == 0 ? size / sizeof **out : 0;
    return rc == 0 ? 0 : vv_fail_errno(err, "find the groups of the control socket's peer");
}

/* ---- Descriptors ---- */

union one_descriptor {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

int control_send_with(int fd, uint8_t byte, int attached_fd, vv_error *err) {
    union one_descriptor control = {.bytes = {0}};
    control.header = (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof attached_fd),
                                      .cmsg_level = SOL_SOCKET,
                                      .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(&control.header), &attached_fd, sizeof attached_fd);
    const struct msghdr message = {.msg_iov = &(struct iovec){&byte, sizeof byte},
                                   .msg_iovlen = 1,
                                   .msg_control = &control,
                                   .msg_controllen = sizeof control};
    const ssize_t sent = TEMP_FAILURE_RETRY(sendmsg(fd, &message, MSG_NOSIGNAL));
    return sent < 0 ? vv_fail_errno(err, "send") : 0;
}

int control_peek_descriptor(int fd) {
    union one_descriptor control;
    char byte = 0;
    /* The padding is left out, or there would be room for a second descriptor. */
    struct msghdr message = {.msg_iov = &(struct iovec){&byte, sizeof byte},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = CMSG_LEN(sizeof(int))};
    int attached_fd = -1;
    if (TEMP_FAILURE_RETRY(recvmsg(fd, &message, MSG_PEEK | MSG_CMSG_CLOEXEC)) > 0 &&
        CMSG_FIRSTHDR(&message) && control.header.cmsg_type == SCM_RIGHTS)
        memcpy(&attached_fd, CMSG_DATA(&control.header), sizeof attached_fd);
    return attached_fd;
}
