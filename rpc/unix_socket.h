/* The control socket: how a process reaches the daemon that owns a store. It lives in the store's
 * directory, so finding the store is finding the daemon. A daemon that only reads puts no socket
 * there, and some disks cannot hold one, so it also listens on an abstract name that is made from
 * the directory's identity. A cluster's store has no directory, and has a daemon for each mount, so
 * there the name is made from the mount's device. */
#pragma once

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/error.h"

#define CONTROL_SOCKET_NAME "control.sock"

struct abstract_name {
    char text[sizeof((struct sockaddr_un){0}).sun_path - 1];
};

struct control_listener {
    int fd;           /* Non-blocking. */
    int store_fd;     /* The store may be renamed while it is open. -1 in a cluster. */
    struct stat file; /* The socket's, as it was made. Zeroed for an abstract name. */
};

/* Listens, in place of any socket that a killed daemon left. Only the process that has the store
 * open for writing may call these two. */
int control_listen(const char *store, struct control_listener *out, vv_error *err);
void control_unlink(const char *store);

/* Listens without changing the directory. Only this network namespace can connect. */
int control_listen_abstract(const char *store, struct control_listener *out, vv_error *err);

/* The same for a mount of a cluster's store. */
int control_listen_for_mount(dev_t mount, struct control_listener *out, vv_error *err);
void control_stop_listening(const struct control_listener *listener);

/* As control_connect, for a cluster's mount. Anyone can take an abstract name, so only `owner`
 * counts as the daemon. */
int control_connect_to_mount(dev_t mount, uid_t owner, vv_error *err);

/* Returns a connection, or -ECONNREFUSED if no daemon listens, as when `store` is none. Of several
 * daemons, root gets the one that runs as `owner`. */
int control_connect(const char *store, uid_t owner, vv_error *err);

/* The socket of other users, which has a random name; see mount_proof.h. Connecting does not check
 * who listens. It is -ECONNREFUSED if nobody does, and -EAGAIN if the queue is full. */
struct abstract_name control_new_shared_name(void);
int control_listen_shared(const struct abstract_name *name, struct control_listener *out,
                          vv_error *err);
int control_connect_shared(const struct abstract_name *name, vv_error *err);

/* Who is at the other end of a connection. The pid is 0 if that process cannot be seen from here.
 */
int control_peer(int fd, struct ucred *out, vv_error *err);

/* Its supplementary groups when it connected. The caller frees *out, whatever the outcome. */
int control_peer_groups(int fd, gid_t **out, size_t *count, vv_error *err);

/* Sends one byte, with a descriptor attached. */
int control_send_with(int fd, uint8_t byte, int attached_fd, vv_error *err);

/* Waits for the next byte and leaves it unread. Returns a descriptor that is attached to it, which
 * the caller owns, or -1. */
int control_peek_descriptor(int fd);
