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
#include "fuse/daemon/requests/handlers.h"
#include "fuse/daemon/requests/service.h"
#include "fuse/kernel/mounts.h"
#include "rpc/framing.h"
#include "rpc/server/sessions.h"
#include "rpc/unix_socket.h"
#include "table/system_tables.h"

enum {
    ACCEPT_RETRY_MS = 1000,
    STOP_PATIENCE_MS = 5000,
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
};

struct control_server {
    const struct service *service;
    struct daemon *daemon;
    int arrivals;   /* An epoll set of the listeners. */
    int stop_event; /* Readable once is_stopped. */
    pthread_t acceptor;
    struct sessions *sessions;

    pthread_mutex_t mu; /* Guards the rest. Never held across a call into the store. */
    pthread_cond_t changed;
    bool is_stopped;
    unsigned requests_running;
    bool has_tried_store;                       /* Whether control.sock has been tried. */
    struct control_listener in_store, abstract; /* The descriptor of either may be -1. */
    struct client clients[CONTROL_MAX_CLIENTS];
};

struct connection {
    struct control_server *server;
    int fd;
};

/* The client may be writing to a pager, so wait for it without limit, but never hold up a stop. */
static int write_frames(void *context, vv_slice frames, vv_error *err) {
    const struct connection *const c = context;
    struct pollfd room_or_stop[] = {{.fd = c->fd, .events = POLLOUT},
                                    {.fd = c->server->stop_event, .events = POLLIN}};
    while (frames.len > 0) {
        const ssize_t sent = send(c->fd, frames.ptr, frames.len, MSG_NOSIGNAL | MSG_DONTWAIT);
        if (sent >= 0) {
            frames = slice_from(frames, (size_t)sent);
        } else if (errno != EAGAIN) {
            return vv_fail_errno(err, "send");
        } else if (poll(room_or_stop, VV_COUNT(room_or_stop), -1) > 0 && !room_or_stop[0].revents) {
            shutdown(c->fd, SHUT_WR); /* Nothing may follow half a frame. */
            return vv_fail(err, -ECANCELED, "the daemon is stopping");
        }
    }
    return 0;
}

static int receive(void *context, Wire__Request **out, vv_error *err) {
    const struct connection *const c = context;
    struct pollfd message_or_stop[] = {{.fd = c->fd, .events = POLLIN},
                                       {.fd = c->server->stop_event, .events = POLLIN}};
    (void)TEMP_FAILURE_RETRY(poll(message_or_stop, VV_COUNT(message_or_stop), -1));
    if (TEMP_FAILURE_RETRY(poll(message_or_stop, 1, STOP_PATIENCE_MS)) == 0)
        return vv_fail(err, -ETIMEDOUT, "the daemon is stopping");
    return wire_receive_request(c->fd, out, err);
}

/* POLLHUP means that the client has closed its end. Our own shutdown for reading does not set it.
 */
static const char *probe_connection(void *context) {
    const struct connection *const c = context;
    struct pollfd hang_up_or_stop[] = {{.fd = c->fd},
                                       {.fd = c->server->stop_event, .events = POLLIN}};
    if (poll(hang_up_or_stop, VV_COUNT(hang_up_or_stop), 0) <= 0) return NULL;
    return hang_up_or_stop[0].revents ? "the command has gone" : "the daemon is stopping";
}

/* A client that has gone cannot be told anything, so a failure to send is ignored. */
static void end_answer(struct reply_stream *out, int rc) {
    vv_error ignored;
    if (wire_encode_end(rc < 0 ? out->err : NULL, &out->frames, &ignored) == 0)
        reply_stream_flush(out);
    buf_free(&out->frames);
}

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

/* Returns 1 if the daemon or a session has taken the connection over, and answers on it. */
static int dispatch(const struct client *client, const Wire__Request *request,
                    struct reply_stream *out) {
    struct control_server *const server = client->server;
    const int fd = client->fd;
    const struct service *const service = server->service;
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
    struct service for_peer = *service;
    for_peer.sender = (struct sender){peer.uid, peer.pid};
    for_peer.caller.uid = peer.uid;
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

static int handle(struct client *client, const Wire__Request *request, struct reply_stream *out) {
    struct control_server *const server = client->server;
    if (request->takes_steps) out->receive = receive;
    pthread_mutex_lock(&server->mu);
    client->is_session = request->kind_case == WIRE__REQUEST__KIND_OPEN_SESSION || out->receive;
    const bool admitted = !server->is_stopped && !(client->is_session && client->is_dismissed);
    if (admitted) server->requests_running++;
    pthread_mutex_unlock(&server->mu);
    if (!admitted) return vv_fail(out->err, -ESHUTDOWN, "the daemon is stopping");

    const int rc = dispatch(client, request, out);

    pthread_mutex_lock(&server->mu);
    server->requests_running--;
    pthread_cond_broadcast(&server->changed);
    pthread_mutex_unlock(&server->mu);
    return rc;
}

static void serve_request(struct client *client) {
    vv_error err;
    struct connection connection = {client->server, client->fd};
    struct reply_stream out = {.write_frames = write_frames, .context = &connection, .err = &err};
    Wire__Request *request = NULL;
    client->proof_fd = control_peek_descriptor(client->fd);
    int rc = wire_receive_request(client->fd, &request, &err);
    if (rc == -ECONNABORTED) {
        rc = vv_fail(&err, -ESHUTDOWN, "the daemon has stopped waiting for the request");
    } else if (rc == 0) {
        if (service_is_cancellable(request)) cancel_begin(probe_connection, &connection);
        rc = handle(client, request, &out);
        cancel_end();
        wire__request__free_unpacked(request, NULL);
    }
    if (client->proof_fd >= 0) close(client->proof_fd);
    if (rc != 1) end_answer(&out, rc);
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

/* Ends the wait for every request that has yet to arrive. Those that have are not affected, and a
 * client that was merely slow tries again. */
static void dismiss_idle_clients_locked(struct control_server *server) {
    for (size_t i = 0; i < CONTROL_MAX_CLIENTS; i++) {
        struct client *const client = &server->clients[i];
        if (!client->is_active || client->is_session) continue;
        client->is_dismissed = true;
        shutdown(client->fd, SHUT_RD);
    }
}

/* Waits for a free slot and gives it `fd`. NULL if the server stops first. */
static struct client *acquire_client(struct control_server *server, int fd) {
    struct client *client = NULL;
    pthread_mutex_lock(&server->mu);
    while (!server->is_stopped) {
        for (size_t i = 0; i < CONTROL_MAX_CLIENTS && !client; i++) {
            if (!server->clients[i].is_active) client = &server->clients[i];
        }
        if (client) {
            client->is_active = true;
            client->is_dismissed = client->is_session = false;
            client->fd = fd;
            break;
        }
        dismiss_idle_clients_locked(server);
        pthread_cond_wait(&server->changed, &server->mu);
    }
    pthread_mutex_unlock(&server->mu);
    return client;
}

/* The socket's mode is not enough: it can be changed, some filesystems ignore it, and an abstract
 * socket has none. */
static int check_peer(int fd, vv_error *err) {
    struct ucred peer;
    if (control_peer(fd, &peer, err) < 0) return vv_error_code(err);
    if (peer.uid == 0 || peer.uid == geteuid()) return 0;
    return vv_fail(err, -EACCES, "permission denied; run this as the mount's owner or root");
}

static void admit(struct control_server *server, int fd) {
    vv_error err;
    if (check_peer(fd, &err) < 0) {
        struct connection connection = {server, fd};
        end_answer(&(struct reply_stream){.write_frames = write_frames,
                                          .context = &connection,
                                          .err = &err},
                   err.code);
        close(fd);
        return;
    }
    struct client *const client = acquire_client(server, fd);
    if (!client) {
        close(fd);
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
            admit(server, fd);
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
    server->in_store.fd = server->abstract.fd = -1;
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
    server->arrivals = server->in_store.fd = server->abstract.fd = -1;
    pthread_mutex_init(&server->mu, NULL);
    pthread_cond_init(&server->changed, NULL);
    for (size_t i = 0; i < CONTROL_MAX_CLIENTS; i++) server->clients[i].server = server;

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
    dismiss_idle_clients_locked(server);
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
    for (size_t i = 0; i < CONTROL_MAX_CLIENTS; i++) {
        if (server->clients[i].needs_join) pthread_join(server->clients[i].thread, NULL);
    }
    destroy(server);
}
