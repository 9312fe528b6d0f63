#include "cluster/regionserver/peers.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/thread.h"
#include "cluster/regionserver/hybrid_timestamp.h"

enum {
    MAX_IDLE = 256,
};

struct peer_connection {
    struct node_record node;
    int fd;
    struct channel *channel;
};

struct peers {
    struct cluster_handle *cluster;
    struct clock *clock;
    _Atomic bool is_interrupted;
    pthread_mutex_t mu;
    VEC(struct peer_connection *) idle; /* The longest unused first. */
};

static void connection_close(struct peer_connection *connection) {
    if (!connection) return;
    channel_close(connection->channel);
    if (connection->fd >= 0) close(connection->fd);
    free(connection);
}

struct peers *peers_new(struct cluster_handle *cluster, struct clock *clock) {
    struct peers *const peers = calloc(1, sizeof *peers);
    if (!peers) return NULL;
    peers->cluster = cluster;
    peers->clock = clock;
    pthread_mutex_init(&peers->mu, NULL);
    return peers;
}

void peers_free(struct peers *peers) {
    if (!peers) return;
    for (size_t i = 0; i < peers->idle.len; i++) connection_close(peers->idle.at[i]);
    VEC_FREE(&peers->idle);
    pthread_mutex_destroy(&peers->mu);
    free(peers);
}

void peers_interrupt(struct peers *peers) {
    peers->is_interrupted = true;
}

bool peers_are_interrupted(const struct peers *peers) {
    return peers->is_interrupted;
}

static struct peer_connection *take_locked(struct peers *peers, size_t i) {
    struct peer_connection *const connection = peers->idle.at[i];
    memmove(&peers->idle.at[i], &peers->idle.at[i + 1],
            (--peers->idle.len - i) * sizeof connection);
    return connection;
}

/* Passes over those that the node has closed. A send on one would succeed, and leave the call's
 * fate in doubt. */
static struct peer_connection *take_idle(struct peers *peers, uint64_t node) {
    for (;;) {
        struct peer_connection *connection = NULL;
        pthread_mutex_lock(&peers->mu);
        for (size_t i = peers->idle.len; !connection && i-- > 0;)
            if (peers->idle.at[i]->node.id == node) connection = take_locked(peers, i);
        pthread_mutex_unlock(&peers->mu);
        if (!connection || !channel_await(connection->channel, 0)) return connection;
        connection_close(connection);
    }
}

static void keep_idle(struct peers *peers, struct peer_connection *connection) {
    pthread_mutex_lock(&peers->mu);
    struct peer_connection *const oldest =
        peers->idle.len == MAX_IDLE ? take_locked(peers, 0) : NULL;
    const bool is_kept = VEC_PUSH(&peers->idle, connection);
    pthread_mutex_unlock(&peers->mu);
    connection_close(oldest);
    if (!is_kept) connection_close(connection);
}

/* A node that is frozen or cut off closes no connection, so look in the metastore whether it has
 * been fenced. */
static bool is_worth_waiting_for(void *context) {
    const struct peer_rpc *const t = context;
    if (t->peers->is_interrupted || thread_now_ns() >= t->deadline_ns) return false;
    uint64_t is_alive = false;
    vv_error ignored;
    const struct metastore_key key = metastore_key(METASTORE_ALIVE, t->node);
    return metastore_get_number(t->peers->cluster->pool, key.text, &is_alive, &ignored) != 0;
}

static struct patience patience_of(struct peer_rpc *t) {
    return (struct patience){is_worth_waiting_for, t};
}

static int dial(struct peer_rpc *t, vv_error *err) {
    struct peer_connection *const connection = t->connection = calloc(1, sizeof *connection);
    if (!connection) return vv_fail_memory(err);
    connection->fd = -1;
    const int found = membership_find(t->peers->cluster->pool, t->node, &connection->node, err);
    if (found < 0) return found;
    if (!found || connection->node.is_fenced) {
        return vv_fail(err, -EHOSTUNREACH, "node %016" PRIx64 " %s", t->node,
                       found ? "has died, and no master has recovered it yet" : "has left");
    }
    connection->fd = tcp_connect(&connection->node.endpoint, patience_of(t), err);
    if (connection->fd < 0) return connection->fd;
    return channel_open(t->peers->cluster->tls, connection->fd, CHANNEL_CLIENT, patience_of(t),
                        &connection->channel, err);
}

static int fail_connection(struct peer_rpc *t, int code, vv_error *err) {
    if (t->connection && t->connection->fd >= 0)
        vv_error_prefix(err, "the %s at %s", role_name(t->connection->node.role),
                        t->connection->node.endpoint.text);
    peer_rpc_abort(t);
    return err->code = code;
}

static void drop_answer(struct peer_rpc *t) {
    wire_answer_free(t->answer);
    t->answer = NULL;
}

int peer_rpc_send(struct peer_rpc *t, Wire__Call *call, vv_error *err) {
    VV_ASSERT(!t->is_awaited);
    if (!t->connection) t->connection = take_idle(t->peers, t->node);
    int status = t->connection ? 0 : dial(t, err);
    Wire__HybridTimestamp timestamp = hybrid_timestamp_now(t->peers->clock);
    call->node = t->node;
    call->timestamp = &timestamp;
    if (status == 0)
        status = channel_send(t->connection->channel, &call->base, patience_of(t), err);
    call->timestamp = NULL;
    drop_answer(t); /* Not earlier, since the call may borrow from it. */
    t->is_awaited = status == 0;
    if (status == 0) return 0;
    return fail_connection(t, status == -ENOMEM || status == -EMSGSIZE ? status : -EHOSTUNREACH,
                           err);
}

int peer_rpc_receive(struct peer_rpc *t, vv_error *err) {
    VV_ASSERT(t->is_awaited);
    if (channel_receive_answer(t->connection->channel, patience_of(t), &t->answer, err) < 0)
        return fail_connection(t, -ECONNABORTED, err);
    t->is_awaited = false;
    if (hybrid_timestamp_observe(t->peers->clock, t->answer->timestamp, err) < 0)
        return vv_error_code(err);
    return wire_answer_status(t->answer, err);
}

int peer_rpc_call(struct peer_rpc *t, Wire__Call *call, vv_error *err) {
    return peer_rpc_send(t, call, err) < 0 ? vv_error_code(err) : peer_rpc_receive(t, err);
}

void peer_rpc_abort(struct peer_rpc *t) {
    drop_answer(t);
    connection_close(t->connection);
    t->connection = NULL;
    t->is_awaited = false;
}

void peer_rpc_finish(struct peer_rpc *t) {
    if (t->connection && !t->is_awaited) {
        keep_idle(t->peers, t->connection);
        t->connection = NULL;
    }
    peer_rpc_abort(t);
}
