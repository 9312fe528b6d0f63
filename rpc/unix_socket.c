#include "rpc/unix_socket.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/macros.h"
#include "base/thread.h"
#include "rpc/beacon.h"

enum {
    /* A device is free for the next mount before the last one's daemon has stopped listening. */
    NAME_WAIT_MS = 10 * 1000,
    NAME_RETRY_MS = 10,
};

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

static struct sockaddr_un abstract_name(dev_t mount) {
    struct sockaddr_un un = {.sun_family = AF_UNIX};
    snprintf(un.sun_path + 1, sizeof un.sun_path - 1, "varve/%ju", (uintmax_t)mount);
    return un;
}

static struct sockaddr_un beacon_name(uint64_t number) {
    struct sockaddr_un un = {.sun_family = AF_UNIX};
    snprintf(un.sun_path + 1, sizeof un.sun_path - 1, "varve/store/%" PRIx64, number);
    return un;
}

static int listen_on_name(struct sockaddr_un un, vv_error *err) {
    const int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0) return vv_fail_errno(err, "make a socket");
    int rc = 0;
    for (int waited = 0; (rc = bind(fd, (const struct sockaddr *)&un, sizeof un)) < 0 &&
                         errno == EADDRINUSE && waited < NAME_WAIT_MS;
         waited += NAME_RETRY_MS)
        thread_sleep_ms(NAME_RETRY_MS);
    if (rc == 0 && listen(fd, SOMAXCONN) == 0) return fd;
    vv_error_set_errno(err, "cannot listen on @%s", un.sun_path + 1);
    close(fd);
    return vv_error_code(err);
}

/* Returns a connection and who listens, or -1. */
static int connect_to_name(struct sockaddr_un un, struct ucred *daemon) {
    const int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    vv_error ignored;
    if (fd < 0 || (connect(fd, (const struct sockaddr *)&un, sizeof un) == 0 &&
                   control_peer(fd, daemon, &ignored) == 0))
        return fd;
    close(fd);
    return -1;
}

int control_listen_abstract(dev_t mount, struct control_listener *out, vv_error *err) {
    const int fd = listen_on_name(abstract_name(mount), err);
    if (fd >= 0) *out = (struct control_listener){.fd = fd, .store_fd = -1};
    return VV_MIN(fd, 0);
}

int control_connect_abstract(dev_t mount, uid_t owner, vv_error *err) {
    struct ucred daemon = {0};
    const int fd = connect_to_name(abstract_name(mount), &daemon);
    if (fd >= 0 && daemon.uid == owner) return fd;
    if (fd >= 0) close(fd);
    return vv_fail(err, -ECONNREFUSED, "no daemon serves the mount");
}

int control_listen_by_beacon(const char *store, struct control_listener *out, vv_error *err) {
    const uint64_t number = beacon_choose_number();
    const int fd = listen_on_name(beacon_name(number), err);
    if (fd < 0) return fd;
    const struct control_listener listener = {
        .fd = fd, .store_fd = open(store, O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
    if (listener.store_fd < 0 || beacon_raise(listener.store_fd, number) < 0) {
        vv_error_set_errno(err, "cannot lock %s, for commands to find its daemon", store);
        control_stop_listening(&listener);
        return vv_error_code(err);
    }
    *out = listener;
    return 0;
}

struct daemon_search {
    struct stat dir;
    uid_t owner;
    int fd;         /* The best connection so far, or -1. */
    bool is_denied; /* There is a daemon that would not serve us. */
};

/* Whoever can read the directory can raise a beacon. Requests hold secrets, so only those count who
 * could have put a socket there, or whom the caller expects. */
static bool may_be_daemon(const struct daemon_search *s, struct ucred peer) {
    return peer.uid == 0 || peer.uid == geteuid() || peer.uid == s->owner ||
           peer.uid == s->dir.st_uid || s->dir.st_mode & S_IWOTH ||
           (s->dir.st_mode & S_IWGRP && peer.gid == s->dir.st_gid);
}

static bool try_beacon(void *context, uint64_t number) {
    struct daemon_search *const s = context;
    struct ucred peer = {0};
    const int fd = connect_to_name(beacon_name(number), &peer);
    if (fd < 0) return false;
    const bool is_daemon = may_be_daemon(s, peer);
    const bool serves_us = is_daemon && (geteuid() == 0 || peer.uid == geteuid());
    s->is_denied |= is_daemon && !serves_us;
    const int unwanted = serves_us ? s->fd : fd;
    if (unwanted >= 0) close(unwanted);
    if (serves_us) s->fd = fd;
    return serves_us && peer.uid == s->owner;
}

int control_connect(const char *store, uid_t owner, vv_error *err) {
    const int fd = connect_in_directory(store, err);
    if (fd != -ECONNREFUSED && fd != -EACCES) return fd;
    struct daemon_search s = {.owner = owner, .fd = -1};
    const int dir_fd = open(store, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (dir_fd < 0) return fd;
    if (fstat(dir_fd, &s.dir) == 0) (void)beacon_find(dir_fd, try_beacon, &s);
    close(dir_fd);
    if (s.fd >= 0) return s.fd;
    return s.is_denied ? fail_denied(store, err) : fd;
}

int control_peer(int fd, struct ucred *out, vv_error *err) {
    socklen_t size = sizeof *out;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, out, &size) == 0) return 0;
    return vv_fail_errno(err, "identify the control socket's peer");
}
