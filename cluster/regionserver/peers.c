#include "cluster/regionserver/peers.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/thread.h"
#include "cluster/regionserver/hybrid_timestamp.h"

enum {
    MAX_IDLE = 256,
};

struct peer_line {
    struct node_record node;
    int fd;
    struct channel *channel;
};

struct peers {
    struct cluster_handle *cluster;
    struct clock *clock;
    _Atomic bool is_interrupted;
    pthread_mutex_t mu;
    VEC(struct peer_line *) idle; /* The longest unused first. */
};

static void line_close(struct peer_line *line) {
    if (!line) return;
    channel_close(line->channel);
    if (line->fd >= 0) close(line->fd);
    free(line);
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
    for (size_t i = 0; i < peers->idle.len; i++) line_close(peers->idle.at[i]);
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

static struct peer_line *take_locked(struct peers *peers, size_t i) {
    struct peer_line *const line = peers->idle.at[i];
    memmove(&peers->idle.at[i], &peers->idle.at[i + 1], (--peers->idle.len - i) * sizeof line);
    return line;
}

/* One that the node has closed would take a call and leave its fate in doubt. */
static struct peer_line *take_idle(struct peers *peers, uint64_t node) {
    for (;;) {
        struct peer_line *line = NULL;
        pthread_mutex_lock(&peers->mu);
        for (size_t i = peers->idle.len; !line && i-- > 0;)
            if (peers->idle.at[i]->node.id == node) line = take_locked(peers, i);
        pthread_mutex_unlock(&peers->mu);
        if (!line || !channel_await(line->channel, 0)) return line;
        line_close(line);
    }
}

static void keep_idle(struct peers *peers, struct peer_line *line) {
    pthread_mutex_lock(&peers->mu);
    struct peer_line *const oldest = peers->idle.len == MAX_IDLE ? take_locked(peers, 0) : NULL;
    const bool is_kept = VEC_PUSH(&peers->idle, line);
    pthread_mutex_unlock(&peers->mu);
    line_close(oldest);
    if (!is_kept) line_close(line);
}

/* A node that is frozen, or cut off, closes no connection. */
static bool is_worth_waiting_for(void *context) {
    const struct talk *const t = context;
    if (t->peers->is_interrupted || thread_now_ns() >= t->deadline_ns) return false;
    uint64_t is_alive = false;
    vv_error ignored;
    const struct metastore_key key = metastore_key(METASTORE_ALIVE, t->node);
    return metastore_get_number(t->peers->cluster->pool, key.text, &is_alive, &ignored) != 0;
}

static struct patience patience_of(struct talk *t) {
    return (struct patience){is_worth_waiting_for, t};
}

static int dial(struct talk *t, vv_error *err) {
    struct peer_line *const line = t->line = calloc(1, sizeof *line);
    if (!line) return vv_fail_memory(err);
    line->fd = -1;
    const int found = membership_find(t->peers->cluster->pool, t->node, &line->node, err);
    if (found < 0) return found;
    if (!found || line->node.is_fenced) {
        return vv_fail(err, -EHOSTUNREACH, "member %016" PRIx64 " %s", t->node,
                       found ? "has died, and no master has recovered it yet" : "has left");
    }
    line->fd = tcp_connect(&line->node.endpoint, patience_of(t), err);
    if (line->fd < 0) return line->fd;
    return channel_open(t->peers->cluster->tls, line->fd, CHANNEL_CLIENT, patience_of(t),
                        &line->channel, err);
}

static int fail_line(struct talk *t, int code, vv_error *err) {
    if (t->line && t->line->fd >= 0)
        vv_error_prefix(err, "the %s at %s", role_name(t->line->node.role),
                        t->line->node.endpoint.text);
    talk_hang_up(t);
    return err->code = code;
}

static void drop_answer(struct talk *t) {
    wire_answer_free(t->answer);
    t->answer = NULL;
}

int talk_send(struct talk *t, Wire__Call *call, vv_error *err) {
    VV_ASSERT(!t->is_awaited);
    if (!t->line) t->line = take_idle(t->peers, t->node);
    int status = t->line ? 0 : dial(t, err);
    Wire__HybridTimestamp stamp = stamp_of(t->peers->clock);
    call->node = t->node;
    call->timestamp = &stamp;
    if (status == 0) status = channel_send(t->line->channel, &call->base, patience_of(t), err);
    call->timestamp = NULL;
    drop_answer(t); /* Only now, as the call may borrow from it. */
    t->is_awaited = status == 0;
    if (status == 0) return 0;
    return fail_line(t, status == -ENOMEM || status == -EMSGSIZE ? status : -EHOSTUNREACH, err);
}

int talk_receive(struct talk *t, vv_error *err) {
    VV_ASSERT(t->is_awaited);
    if (channel_receive_answer(t->line->channel, patience_of(t), &t->answer, err) < 0)
        return fail_line(t, -ECONNABORTED, err);
    t->is_awaited = false;
    if (hybrid_timestamp_observe(t->peers->clock, t->answer->timestamp, err) < 0)
        return vv_error_code(err);
    return wire_answer_status(t->answer, err);
}

int talk_call(struct talk *t, Wire__Call *call, vv_error *err) {
    return talk_send(t, call, err) < 0 ? vv_error_code(err) : talk_receive(t, err);
}

void talk_hang_up(struct talk *t) {
    drop_answer(t);
    line_close(t->line);
    t->line = NULL;
    t->is_awaited = false;
}

void talk_end(struct talk *t) {
    if (t->line && !t->is_awaited) {
        keep_idle(t->peers, t->line);
        t->line = NULL;
    }
    talk_hang_up(t);
}
