#include "cluster/client/node_calls.h"

#include "base/thread.h"

#define OUTAGE_TIMEOUT_NS                                                                          \
    (5 * VV_NS_PER_S) /* Longer than a standby master takes to replace another. */
#define BRIEF_TIMEOUT_NS VV_NS_PER_S

enum {
    FIRST_BACKOFF_MS = 5,
    MAX_BACKOFF_MS = 200,
};

/* Names the kind of process without which no retry can succeed, or returns NULL. */
static const char *find_outage(struct client *c) {
    node_list nodes = {0};
    vv_error ignored;
    bool has[ROLE_EXCLUSIVE + 1] = {0};
    const bool is_known = membership_list(c->cluster->pool, &nodes, &ignored) == 0;
    for (size_t i = 0; i < nodes.len; i++) has[nodes.at[i].role] |= !nodes.at[i].is_fenced;
    VEC_FREE(&nodes);
    if (!is_known || has[ROLE_EXCLUSIVE]) return NULL;
    if (!has[ROLE_MASTER]) return "no master is running; start 'varve master'";
    return has[ROLE_SERVER] ? NULL : "no region server is running; start 'varve regionserver'";
}

bool retry_again(struct retry *retry, int *status, vv_error *err) {
    struct client *const c = retry->client;
    if (!peer_rpc_is_retryable(*status)) return false;
    if (peers_are_interrupted(c->peers)) {
        *status = vv_fail(err, -ECANCELED, "cancelled");
        return false;
    }
    const int64_t now_ns = thread_now_ns();
    if (retry->deadline_ns == 0) retry->deadline_ns = now_ns + CALL_TIMEOUT_NS;
    const char *const outage = retry->tries > 2 ? find_outage(c) : NULL;
    if (!outage || retry->outage_since_ns == 0) retry->outage_since_ns = now_ns;
    if (now_ns >= retry->deadline_ns || now_ns - retry->outage_since_ns >= OUTAGE_TIMEOUT_NS) {
        if (outage)
            vv_error_set(err, -ETIMEDOUT, "%s", outage);
        else
            vv_error_prefix(err, "gave up after %d s; see that a master is running, and its log",
                            (int)(CALL_TIMEOUT_NS / VV_NS_PER_S));
        *status = err->code = -ETIMEDOUT;
        return false;
    }
    if (retry->tries > 0)
        thread_sleep_ms(VV_MIN(FIRST_BACKOFF_MS * retry->tries * retry->tries, MAX_BACKOFF_MS));
    retry->tries++;
    vv_error cause;
    if (shared_refresh(mirror_of(c), REFRESH_REGIONS, &cause) == 0) return true;
    *status = vv_fail_as(err, &cause);
    return false;
}

struct peer_rpc client_rpc_to(struct client *c, uint64_t node) {
    return (struct peer_rpc){c->peers, node, .deadline_ns = thread_now_ns() + TRY_TIMEOUT_NS};
}

static int outcome_of(int status, enum call_mode mode, vv_error *err) {
    return status == -ECONNABORTED && mode != CALL_ONCE ? (err->code = -EHOSTUNREACH) : status;
}

int client_try(struct peer_rpc *t, Wire__Call *call, enum call_mode mode, vv_error *err) {
    if (t->node == 0) return vv_fail(err, -EREMOTE, "a region has no server yet");
    if (mode == CALL_IDEMPOTENT_LONG) t->deadline_ns = PEERS_FOREVER;
    const int status = peer_rpc_call(t, call, err);
    /* The change has been made, whatever its server's clock says. */
    if (status == -ETIME && mode == CALL_ONCE && t->answer && t->answer->status >= 0)
        return t->answer->status;
    return outcome_of(status, mode, err);
}

int client_try_node(struct client *c, uint64_t node, Wire__Call *call, enum call_mode mode,
                    vv_error *err) {
    struct peer_rpc t = client_rpc_to(c, node);
    const int status = client_try(&t, call, mode, err);
    peer_rpc_finish(&t);
    return status;
}

/* ---- The master ---- */

int client_find_master(struct client *c, struct node_record *out, vv_error *err) {
    node_list nodes = {0};
    const int status = membership_list(c->cluster->pool, &nodes, err);
    uint32_t seen = 0;
    /* During a failover there are briefly two, until the new one has fenced the old. So pick at
     * random. */
    for (size_t i = 0; status == 0 && i < nodes.len; i++)
        if (nodes.at[i].role == ROLE_MASTER && !nodes.at[i].is_fenced &&
            arc4random_uniform(++seen) == 0)
            *out = nodes.at[i];
    VEC_FREE(&nodes);
    return status < 0 || seen > 0 ? status : vv_fail(err, -EHOSTUNREACH, "there is no master");
}

static int try_master(struct client *c, Wire__Call *call, enum call_mode mode,
                      Wire__Answer **answer, vv_error *err) {
    struct node_record master = {0};
    if (client_find_master(c, &master, err) < 0) return vv_error_code(err);
    (void)client_now(c);
    struct peer_rpc t = client_rpc_to(c, master.id);
    t.deadline_ns = mode == CALL_ONCE ? PEERS_FOREVER : t.deadline_ns;
    const int status = client_try(&t, call, mode, err);
    if (status >= 0 && answer) *answer = peer_rpc_take_answer(&t);
    peer_rpc_finish(&t);
    return status;
}

int client_ask_master(struct client *c, Wire__Call *call, enum call_mode mode,
                      Wire__Answer **answer, vv_error *err) {
    struct retry retry = retry_begin(c);
    int status = 0;
    do {
        status = try_master(c, call, mode, answer, err);
    } while (retry_again(&retry, &status, err));
    if (status == -ECONNABORTED) vv_error_prefix(err, "the change may or may not have been made");
    return status;
}

/* ---- Everyone ---- */

struct broadcast {
    struct client *client;
    Wire__Call *call;
    enum call_mode mode;
    int64_t timeout_ns; /* Or 0 for TRY_TIMEOUT_NS. */
    answer_visitor *visit;
    void *context;
    object_ids answered; /* Sorted. */
    vv_error failure;    /* The first that is final. Its code is 0 until there is one. */
    vv_error retryable;  /* The last failure of this pass that a retry may cure. Likewise. */
};

static void take_answer(struct broadcast *r, struct peer_rpc *t, int status, vv_error *cause) {
    if (status == 0) status = outcome_of(peer_rpc_receive(t, cause), r->mode, cause);
    if (status >= 0 && r->visit) status = r->visit(r->context, t->answer, cause);
    if (peer_rpc_is_retryable(status))
        r->retryable = *cause;
    else if (!VEC_PUSH(&r->answered, t->node))
        status = vv_fail_memory(cause);
    if (status < 0 && !peer_rpc_is_retryable(status) && !r->failure.code) r->failure = *cause;
    peer_rpc_finish(t);
}

static void ask_each(struct broadcast *r, const node_list *nodes, struct peer_rpc *rpcs) {
    vv_error cause;
    size_t count = 0;
    for (const struct node_record *node = nodes->at; node < nodes->at + nodes->len; node++)
        if (role_has_regions(node->role) && !object_ids_have(&r->answered, node->id))
            rpcs[count++] = client_rpc_to(r->client, node->id);
    (void)client_now(r->client);
    for (struct peer_rpc *t = rpcs; t < rpcs + count; t++) {
        if (r->timeout_ns) t->deadline_ns = thread_now_ns() + r->timeout_ns;
        const int status = peer_rpc_send(t, r->call, &cause);
        if (status < 0) take_answer(r, t, status, &cause);
        if (r->mode == CALL_IDEMPOTENT_LONG) t->deadline_ns = PEERS_FOREVER;
    }
    for (struct peer_rpc *t = rpcs; t < rpcs + count; t++)
        if (t->is_awaited) take_answer(r, t, 0, &cause);
    VEC_SORT(&r->answered, object_compare_ids);
}

static int ask_once(struct broadcast *r, vv_error *err) {
    node_list nodes = {0};
    int status = membership_list(r->client->cluster->pool, &nodes, err);
    struct peer_rpc *const rpcs = status == 0 ? calloc(nodes.len + 1, sizeof *rpcs) : NULL;
    if (status == 0 && !rpcs) status = vv_fail_memory(err);
    r->retryable.code = 0;
    if (status == 0 && nodes.len > 0) ask_each(r, &nodes, rpcs);
    free(rpcs);
    VEC_FREE(&nodes);
    return status == 0 && r->retryable.code ? vv_fail_as(err, &r->retryable) : status;
}

int client_ask_all(struct client *c, Wire__Call *call, enum call_mode mode, answer_visitor *visit,
                   void *context, vv_error *err) {
    struct broadcast r = {c, call, mode, .visit = visit, .context = context};
    struct retry retry = retry_begin(c);
    int status = 0;
    do {
        status = ask_once(&r, err);
    } while (retry_again(&retry, &status, err));
    VEC_FREE(&r.answered);
    return status == 0 && r.failure.code ? vv_fail_as(err, &r.failure) : status;
}

void client_ask_all_briefly(struct client *c, Wire__Call *call, answer_visitor *visit,
                            void *context) {
    struct broadcast r = {
        c, call, CALL_IDEMPOTENT, BRIEF_TIMEOUT_NS, .visit = visit, .context = context};
    vv_error ignored;
    (void)ask_once(&r, &ignored);
    VEC_FREE(&r.answered);
}
