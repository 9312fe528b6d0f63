#include "fuse/daemon/control_server.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/address.h"
#include "base/cancel.h"
#include "base/log.h"
#include "base/scheduler_hint.h"
#include "base/thread.h"
#include "fuse/daemon/client_authority.h"
#include "fuse/daemon/client_connection.h"
#include "fuse/daemon/other_user.h"
#include "fuse/daemon/requests/handlers.h"
#include "fuse/daemon/requests/service.h"
#include "fuse/daemon/shared_requests.h"
#include "fuse/kernel/mounts.h"
#include "rpc/framing.h"
#include "rpc/server/sessions.h"
#include "rpc/unix_socket.h"
#include "table/system_tables.h"

enum {
    ACCEPT_RETRY_MS = 1000,
    SLOTS = CONTROL_MAX_CLIENTS + CONTROL_MAX_OTHERS, /* Those of other users come last. */
};

struct client {
    struct control_server *server;
    pthread_t thread;
    bool needs_join; /* Only the acceptor uses this, until it has been joined. */
    bool is_active;
    bool is_dismissed;
    bool is_session; /* Its connection is to stay open, for calls or for answers about steps. */
    int fd;
    int proof_fd; /* What came with the request, or -1. See rpc/destructive_requests.h. */
    uid_t uid;    /* Only of another user. */
};

struct control_server {
    const struct service *service;
    struct daemon *daemon;
    int arrivals;   /* An epoll set of the listeners. */
    int stop_event; /* Readable once is_stopped. */
    pthread_t acceptor;
    struct sessions *sessions;
    struct control_listener shared; /* Its descriptor may be -1. */
    struct rivals rivals;

    pthread_mutex_t mu; /* Guards the rest. Never held across a call into the store. */
    pthread_cond_t changed;
    bool is_stopped;
    unsigned requests_running;
    unsigned others_running;                    /* Of those. */
    bool has_tried_store;                       /* Whether control.sock has been tried. */
    struct control_listener in_store, abstract; /* The descriptor of either may be -1. */
    struct client clients[SLOTS];
};

static bool has_lost_lease(const struct service *service) {
    struct fs_attr root;
    vv_error ignored;
    return address_is_cluster(service->store) &&
           rows_get_attr(fs_rows(mounts_fs(service->mounts)), fs_live(FS_ROOT_ID), &root,
                         &ignored) == -ENOLCK;
}

static int await_arrivals(struct control_server *server, const struct control_listener *listener,
                          vv_error *err) {
    struct epoll_event event = {.events = EPOLLIN, .data.fd = listener->fd};
    if (epoll_ctl(server->arrivals, EPOLL_CTL_ADD, listener->fd, &event) == 0) return 0;
    return vv_fail_errno(err, "watch the control socket");
}

/* A socket in the store is found from every namespace, but only a writer may put one there, and
 * some disks cannot hold one. Returns whether there is one. */
static bool listen_in_store(struct control_server *server) {
    const struct service *const service = server->service;
    if (address_is_cluster(service->store) || system_is_read_only(service->db)) return false;
    vv_error err;
    pthread_mutex_lock(&server->mu);
    if (!server->has_tried_store && (control_listen(service->store, &server->in_store, &err) < 0 ||
                                     await_arrivals(server, &server->in_store, &err) < 0))
        vv_log(VV_LOG_INFO, "%s; commands will use an abstract socket", err.msg);
    server->has_tried_store = true;
    const bool listens = server->in_store.fd >= 0;
    pthread_mutex_unlock(&server->mu);
    return listens;
}

static int start_listening(struct control_server *server, dev_t device, vv_error *err) {
    const struct service *const service = server->service;
    server->arrivals = epoll_create1(EPOLL_CLOEXEC);
    if (server->arrivals < 0) return vv_fail_errno(err, "make an epoll set");
    const struct abstract_name *const name = &mounts_proofs(service->mounts)->socket;
    if (control_listen_shared(name, &server->shared, err) < 0 ||
        await_arrivals(server, &server->shared, err) < 0)
        vv_log(VV_LOG_INFO, "%s; other users can run no commands", err->msg);
    if ((address_is_cluster(service->store)
             ? control_listen_for_mount(device, &server->abstract, err)
             : control_listen_abstract(service->store, &server->abstract, err)) < 0)
        return listen_in_store(server) ? 0 : vv_error_code(err);
    (void)listen_in_store(server);
    return await_arrivals(server, &server->abstract, err);
}

static bool needs_writing(const Wire__Request *request) {
    switch (request->kind_case) {
    case WIRE__REQUEST__KIND_OPEN_SESSION:
        return !request->open_session->read_only;
    case WIRE__REQUEST__KIND_CHECK: /* A repair of a mounted store is refused anyway. */
    case WIRE__REQUEST__KIND_MOUNT: /* The daemon decides, by its options. */
    case WIRE__REQUEST__KIND_SYNC:
    case WIRE__REQUEST__KIND_WATCH_CLOSE:
    case WIRE__REQUEST__KIND__NOT_SET:
        return false;
    default:
        return !service_only_reads(request);
    }
}

static int start_writing(struct control_server *server, vv_error *err) {
    char dir[PATH_MAX];
    mounts_main_dir(server->service->mounts, dir);
    if (daemon_start_writing(server->daemon, dir, err) < 0) return vv_error_code(err);
    (void)listen_in_store(server);
    return 0;
}

/* Returns 1 if the daemon or a session has taken the connection over, and answers on it. `other` is
 * NULL for the owner and root. */
static int dispatch(const struct client *client, struct other_user *other,
                    const Wire__Request *request, struct reply_stream *out) {
    struct control_server *const server = client->server;
    const int fd = client->fd;
    const struct service *const service = server->service;
    struct service for_peer = *service;
    if (other && other_user_admit(other, request, &for_peer, out->err) < 0)
        return vv_error_code(out->err);
    if (request->has_mount_device &&
        mounts_kind_of(service->mounts, request->mount_device) == MOUNT_NONE) {
        return vv_fail(out->err, -ESTALE, "the mount's store is no longer at %s; name its new path",
                       service->store);
    }
    /* A command that was given the address then goes to the cluster itself. */
    if (!request->has_mount_device && has_lost_lease(service))
        return vv_fail(out->err, -ESHUTDOWN, "the mount has lost its lease");
    struct ucred peer;
    if (control_peer(fd, &peer, out->err) < 0) return vv_error_code(out->err);
    for_peer.sender = (struct sender){peer.uid, peer.pid};
    for_peer.caller.uid = peer.uid;
    for_peer.gid = peer.gid;
    if (client_authority_admit(&for_peer, client->proof_fd, request, out->err) < 0 ||
        (needs_writing(request) && start_writing(server, out->err) < 0))
        return vv_error_code(out->err);
    if (request->kind_case == WIRE__REQUEST__KIND_OPEN_SESSION) {
        const int rc = sessions_admit(server->sessions, fd, request->open_session,
                                      for_peer.authority, out->err);
        return rc < 0 ? rc : 1;
    }
    if (request->kind_case != WIRE__REQUEST__KIND_MOUNT &&
        request->kind_case != WIRE__REQUEST__KIND_WATCH_CLOSE) {
        return service_handle(&for_peer, request, out);
    }
    if (daemon_take_over(server->daemon, fd, request, out->err) < 0) return vv_error_code(out->err);
    (void)listen_in_store(server); /* A mount may have made the daemon a writer. */
    return 1;
}

static void await_room_for_other_locked(struct control_server *server) {
    if (server->others_running < CONTROL_MAX_OTHERS_SERVED) return;
    server->rivals.queued++;
    while (!server->is_stopped && server->others_running >= CONTROL_MAX_OTHERS_SERVED)
        pthread_cond_wait(&server->changed, &server->mu);
    server->rivals.queued--;
}

static int handle(struct client *client, struct other_user *other, const Wire__Request *request,
                  struct reply_stream *out) {
    struct control_server *const server = client->server;
    if (request->takes_steps) out->receive = client_connection_receive;
    pthread_mutex_lock(&server->mu);
    if (other) await_room_for_other_locked(server);
    client->is_session = request->kind_case == WIRE__REQUEST__KIND_OPEN_SESSION || out->receive;
    const bool admitted = !server->is_stopped && !(client->is_session && client->is_dismissed);
    if (admitted) server->requests_running++;
    if (admitted && other) server->others_running++;
    pthread_mutex_unlock(&server->mu);
    if (!admitted) return vv_fail(out->err, -ESHUTDOWN, "the daemon is stopping");

    const bool takes_turns = service_takes_turns(request) && (!other || request_is_shared(request));
    server->rivals.taking_turns += takes_turns;
    const int rc = dispatch(client, other, request, out);
    server->rivals.taking_turns -= takes_turns;

    pthread_mutex_lock(&server->mu);
    server->requests_running--;
    if (other) server->others_running--;
    pthread_cond_broadcast(&server->changed);
    pthread_mutex_unlock(&server->mu);
    return rc;
}

static bool is_other_user(const struct client *client) {
    return client - client->server->clients >= CONTROL_MAX_CLIENTS;
}

/* The wait for a proof uses the mounts, so it counts as a request, which a stop waits for. */
static int receive_from_other(struct client *client, struct other_user *other, Wire__Request **out,
                              vv_error *err) {
    struct control_server *const server = client->server;
    pthread_mutex_lock(&server->mu);
    const bool admitted = !server->is_stopped;
    if (admitted) server->requests_running++;
    pthread_mutex_unlock(&server->mu);
    if (!admitted) return vv_fail(err, -ESHUTDOWN, "the daemon is stopping");

    const int rc = other_user_receive(other, client->fd, server->service->mounts, out, err);

    pthread_mutex_lock(&server->mu);
    server->requests_running--;
    pthread_cond_broadcast(&server->changed);
    pthread_mutex_unlock(&server->mu);
    return rc;
}

static int receive_request(struct client *client, struct other_user *other, Wire__Request **out,
                           vv_error *err) {
    /* Closing a descriptor can wait for good on a filesystem that another user serves. */
    client->proof_fd = other ? -1 : control_peek_descriptor(client->fd);
    const int rc = other ? receive_from_other(client, other, out, err)
                         : wire_receive_request(client->fd, out, err);
    if (rc != -ECONNABORTED) return rc;
    return vv_fail(err, -ESHUTDOWN, "the daemon has stopped waiting for the request");
}

static void serve_request(struct client *client) {
    vv_error err;
    struct client_connection connection = {.fd = client->fd,
                                           .stop_event = client->server->stop_event};
    struct reply_stream out = client_connection_stream(&connection, &err);
    struct other_user user = {0};
    struct other_user *const other = is_other_user(client) ? &user : NULL;
    Wire__Request *request = NULL;
    int rc = receive_request(client, other, &request, &err);
    if (rc == 0) {
        connection.rivals = other ? &client->server->rivals : NULL;
        connection.takes_turns = other && service_takes_turns(request);
        if (service_is_cancellable(request)) cancel_begin(client_connection_probe, &connection);
        rc = handle(client, other, request, &out);
        cancel_end();
        connection.rivals = NULL;
        wire__request__free_unpacked(request, NULL);
    }
    other_user_free(&user);
    if (client->proof_fd >= 0) close(client->proof_fd);
    if (rc != 1) client_connection_end(&out, rc);
}

static void release_client(struct client *client) {
    struct control_server *const server = client->server;
    pthread_mutex_lock(&server->mu);
    close(client->fd);
    client->is_active = false;
    pthread_cond_broadcast(&server->changed);
    pthread_mutex_unlock(&server->mu);
}

static void *serve_client(void *argument) {
    struct client *const client = argument;
    scheduler_hint_set(SCHEDULER_HINT_BATCH);
    serve_request(client);
    release_client(client);
    return NULL;
}

/* Ends the wait for every request that has yet to arrive, in the first `count` slots. Those that
 * have are not affected, and a client that was merely slow tries again. */
static void dismiss_idle_clients_locked(struct control_server *server, size_t count) {
    for (size_t i = 0; i < count; i++) {
        struct client *const client = &server->clients[i];
        if (!client->is_active || client->is_session) continue;
        client->is_dismissed = true;
        shutdown(client->fd, SHUT_RD);
    }
}

/* Gives `fd` a free slot from `first` up to `end`, or returns NULL. */
static struct client *take_slot_locked(struct control_server *server, size_t first, size_t end,
                                       int fd) {
    for (struct client *client = server->clients + first; client < server->clients + end;
         client++) {
        if (client->is_active) continue;
        client->is_active = true;
        client->is_dismissed = client->is_session = false;
        client->fd = fd;
        return client;
    }
    return NULL;
}

/* Waits for a free slot. The socket's mode is not enough: it can be changed, some filesystems
 * ignore it, and an abstract socket has none. */
static int acquire_for_owner(struct control_server *server, int fd, uid_t uid, struct client **out,
                             vv_error *err) {
    if (uid != 0 && uid != geteuid())
        return vv_fail(err, -EACCES, "permission denied; run this as the mount's owner or root");
    pthread_mutex_lock(&server->mu);
    while (!server->is_stopped && !(*out = take_slot_locked(server, 0, CONTROL_MAX_CLIENTS, fd))) {
        dismiss_idle_clients_locked(server, CONTROL_MAX_CLIENTS);
        pthread_cond_wait(&server->changed, &server->mu);
    }
    pthread_mutex_unlock(&server->mu);
    return *out ? 0 : vv_fail(err, -ESHUTDOWN, "the daemon is stopping");
}

/* It never waits, since the owner's clients would wait behind it. */
static int acquire_for_other(struct control_server *server, int fd, uid_t uid, struct client **out,
                             vv_error *err) {
    if (!mounts_proofs(server->service->mounts)->is_offered)
        return vv_fail(err, -EACCES, "permission denied: no mount of this store is shared");
    pthread_mutex_lock(&server->mu);
    unsigned own = 0;
    for (size_t i = CONTROL_MAX_CLIENTS; i < SLOTS; i++)
        own += server->clients[i].is_active && server->clients[i].uid == uid;
    if (own < CONTROL_MAX_PER_OTHER && !server->is_stopped)
        *out = take_slot_locked(server, CONTROL_MAX_CLIENTS, SLOTS, fd);
    if (*out) (*out)->uid = uid;
    pthread_mutex_unlock(&server->mu);
    if (*out) return 0;
    if (own < CONTROL_MAX_PER_OTHER)
        return vv_fail(err, -EAGAIN, "the daemon is busy with other users' commands; try again");
    return vv_fail(err, -EAGAIN, "you have %u commands running on this store; wait for one to end",
                   own);
}

static void refuse(const struct control_server *server, int fd, vv_error *why) {
    struct client_connection connection = {.fd = fd, .stop_event = server->stop_event};
    struct reply_stream out = client_connection_stream(&connection, why);
    client_connection_end(&out, why->code);
    close(fd);
}

static void admit(struct control_server *server, int fd, bool is_shared) {
    vv_error err;
    struct ucred peer;
    struct client *client = NULL;
    if (control_peer(fd, &peer, &err) < 0 ||
        (is_shared ? acquire_for_other(server, fd, peer.uid, &client, &err)
                   : acquire_for_owner(server, fd, peer.uid, &client, &err)) < 0) {
        refuse(server, fd, &err);
        return;
    }
    if (client->needs_join) pthread_join(client->thread, NULL);
    client->needs_join = thread_start(&client->thread, "request", serve_client, client, &err) == 0;
    if (!client->needs_join) {
        vv_log(VV_LOG_ERROR, "control socket: %s", err.msg);
        release_client(client);
    }
}

static void *accept_clients(void *argument) {
    struct control_server *const server = argument;
    struct pollfd stop_or_client[] = {{.fd = server->stop_event, .events = POLLIN},
                                      {.fd = server->arrivals, .events = POLLIN}};
    while (poll(stop_or_client, 2, -1) < 0 || !stop_or_client[0].revents) {
        struct epoll_event arrival;
        if (epoll_wait(server->arrivals, &arrival, 1, 0) < 1) continue;
        const int fd = accept4(arrival.data.fd, NULL, NULL, SOCK_CLOEXEC);
        if (fd >= 0) {
            admit(server, fd, arrival.data.fd == server->shared.fd);
        } else if (errno != EAGAIN && errno != ECONNABORTED) {
            /* Out of descriptors or memory: the client is still there, so do not spin on it. */
            vv_error err;
            vv_error_set_errno(&err, "control socket: accept");
            vv_log(VV_LOG_ERROR, "%s", err.msg);
            poll(stop_or_client, 1, ACCEPT_RETRY_MS);
        }
    }
    return NULL;
}

static void stop_listening(struct control_server *server) {
    if (server->in_store.fd >= 0) control_stop_listening(&server->in_store);
    if (server->abstract.fd >= 0) control_stop_listening(&server->abstract);
    if (server->shared.fd >= 0) control_stop_listening(&server->shared);
    server->in_store.fd = server->abstract.fd = server->shared.fd = -1;
}

static void destroy(struct control_server *server) {
    stop_listening(server);
    sessions_end(server->sessions);
    if (server->arrivals >= 0) close(server->arrivals);
    if (server->stop_event >= 0) close(server->stop_event);
    pthread_cond_destroy(&server->changed);
    pthread_mutex_destroy(&server->mu);
    free(server);
}

/* A snapshot holds every write that has returned. */
static int before_snapshot(const void *service, vv_error *err) {
    return service_commit(service, err);
}

int control_server_start(const struct service *service, struct daemon *daemon, dev_t device,
                         struct control_server **out, vv_error *err) {
    struct control_server *const server = calloc(1, sizeof *server);
    if (!server) return vv_fail_memory(err);
    server->service = service;
    server->daemon = daemon;
    server->arrivals = server->in_store.fd = server->abstract.fd = server->shared.fd = -1;
    pthread_mutex_init(&server->mu, NULL);
    pthread_cond_init(&server->changed, NULL);
    for (size_t i = 0; i < SLOTS; i++) server->clients[i].server = server;

    server->stop_event = eventfd(0, EFD_CLOEXEC);
    if (server->stop_event < 0) {
        vv_error_set_errno(err, "make an eventfd");
        goto fail;
    }
    const struct served_store store = {service->db, before_snapshot, service};
    if (sessions_new(store, &server->sessions, err) < 0) goto fail;
    if (start_listening(server, device, err) < 0) goto fail;
    if (thread_start(&server->acceptor, "control", accept_clients, server, err) < 0) goto fail;
    *out = server;
    return 0;
fail:
    destroy(server);
    return vv_error_code(err);
}

void control_server_stop(struct control_server *server) {
    if (!server) return;
    pthread_mutex_lock(&server->mu);
    server->is_stopped = true;
    eventfd_write(server->stop_event, 1);
    dismiss_idle_clients_locked(server, SLOTS);
    pthread_cond_broadcast(&server->changed);
    while (server->requests_running > 0) pthread_cond_wait(&server->changed, &server->mu);
    pthread_mutex_unlock(&server->mu);
    pthread_join(server->acceptor, NULL);
    stop_listening(server);
    sessions_end(server->sessions);
    server->sessions = NULL;
}

void control_server_finish(struct control_server *server) {
    if (!server) return;
    for (size_t i = 0; i < SLOTS; i++) {
        if (server->clients[i].needs_join) pthread_join(server->clients[i].thread, NULL);
    }
    destroy(server);
}
