#include "cluster/client/node_calls.h"

#include "base/thread.h"

#define HOPELESS_NS (5 * VV_NS_PER_S) /* Longer than a master takes to stand in for another. */
#define BRIEF_NS VV_NS_PER_S

enum {
    FIRST_PAUSE_MS = 5,
    LONGEST_PAUSE_MS = 200,
};

/* What the cluster lacks to put anything right, or NULL. */
static const char *find_lack(struct client *c) {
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
    if (!talk_may_pass(*status)) return false;
    if (peers_are_interrupted(c->peers)) {
        *status = vv_fail(err, -ECANCELED, "cancelled");
        return false;
    }
    const int64_t now_ns = thread_now_ns();
    if (retry->deadline_ns == 0) retry->deadline_ns = now_ns + CALL_PATIENCE_NS;
    const char *const lack = retry->tries > 2 ? find_lack(c) : NULL;
    if (!lack || retry->hopeless_since_ns == 0) retry->hopeless_since_ns = now_ns;
    if (now_ns >= retry->deadline_ns || now_ns - retry->hopeless_since_ns >= HOPELESS_NS) {
        if (lack)
            vv_error_set(err, -ETIMEDOUT, "%s", lack);
        else
            vv_error_prefix(err, "gave up after %d s; see that a master is running, and its log",
                            (int)(CALL_PATIENCE_NS / VV_NS_PER_S));
        *status = err->code = -ETIMEDOUT;
        return false;
    }
    if (retry->tries > 0)
        thread_sleep_ms(VV_MIN(FIRST_PAUSE_MS * retry->tries * retry->tries, LONGEST_PAUSE_MS));
    retry->tries++;
    vv_error cause;
    if (shared_refresh(mirror_of(c), REFRESH_REGIONS, &cause) == 0) return true;
    *status = vv_fail_as(err, &cause);
    return false;
}

struct talk client_talk_to(struct client *c, uint64_t node) {
    return (struct talk){c->peers, node, .deadline_ns = thread_now_ns() + TRY_PATIENCE_NS};
}

static int outcome_of(int status, enum call_nature nature, vv_error *err) {
    return status == -ECONNABORTED && nature != CALL_ONCE ? (err->code = -EHOSTUNREACH) : status;
}

int client_try(struct talk *t, Wire__Call *call, enum call_nature nature, vv_error *err) {
    if (t->node == 0) return vv_fail(err, -EREMOTE, "a region has no server yet");
    if (nature == CALL_REPEATABLE_LONG) t->deadline_ns = PEERS_FOREVER;
    const int status = talk_call(t, call, err);
    /* The change has been made, whatever its server's clock says. */
    if (status == -ETIME && nature == CALL_ONCE && t->answer && t->answer->status >= 0)
        return t->answer->status;
    return outcome_of(status, nature, err);
}

int client_try_node(struct client *c, uint64_t node, Wire__Call *call, enum call_nature nature,
                    vv_error *err) {
    struct talk t = client_talk_to(c, node);
    const int status = client_try(&t, call, nature, err);
    talk_end(&t);
    return status;
}

/* ---- The master ---- */

int client_find_master(struct client *c, struct node_record *out, vv_error *err) {
    node_list nodes = {0};
    const int status = membership_list(c->cluster->pool, &nodes, err);
    uint32_t seen = 0;
    /* For a moment there are two: the new one has yet to fence the old. */
    for (size_t i = 0; status == 0 && i < nodes.len; i++)
        if (nodes.at[i].role == ROLE_MASTER && !nodes.at[i].is_fenced &&
            arc4random_uniform(++seen) == 0)
            *out = nodes.at[i];
    VEC_FREE(&nodes);
    return status < 0 || seen > 0 ? status : vv_fail(err, -EHOSTUNREACH, "there is no master");
}

static int try_master(struct client *c, Wire__Call *call, enum call_nature nature,
                      Wire__Answer **answer, vv_error *err) {
    struct node_record master = {0};
    if (client_find_master(c, &master, err) < 0) return vv_error_code(err);
    (void)client_now(c);
    struct talk t = client_talk_to(c, master.id);
    t.deadline_ns = nature == CALL_ONCE ? PEERS_FOREVER : t.deadline_ns;
    const int status = client_try(&t, call, nature, err);
    if (status >= 0 && answer) *answer = talk_take_answer(&t);
    talk_end(&t);
    return status;
}

int client_ask_master(struct client *c, Wire__Call *call, enum call_nature nature,
                      Wire__Answer **answer, vv_error *err) {
    struct retry retry = retry_begin(c);
    int status = 0;
    do {
        status = try_master(c, call, nature, answer, err);
    } while (retry_again(&retry, &status, err));
    if (status == -ECONNABORTED) vv_error_prefix(err, "the change may or may not have been made");
    return status;
}

/* ---- Everyone ---- */

struct round {
    struct client *client;
    Wire__Call *call;
    enum call_nature nature;
    int64_t patience_ns; /* Or 0 for the usual. */
    answer_visitor *visit;
    void *context;
    object_ids answered; /* In order. */
    vv_error failure;    /* The first that is for good. Its code is 0 until there is one. */
    vv_error setback;    /* The last that may pass. Likewise. */
};

static void hear(struct round *r, struct talk *t, int status, vv_error *cause) {
    if (status == 0) status = outcome_of(talk_receive(t, cause), r->nature, cause);
    if (status >= 0 && r->visit) status = r->visit(r->context, t->answer, cause);
    if (talk_may_pass(status))
        r->setback = *cause;
    else if (!VEC_PUSH(&r->answered, t->node))
        status = vv_fail_memory(cause);
    if (status < 0 && !talk_may_pass(status) && !r->failure.code) r->failure = *cause;
    talk_end(t);
}

static void ask_each(struct round *r, const node_list *nodes, struct talk *talks) {
    vv_error cause;
    size_t count = 0;
    for (const struct node_record *m = nodes->at; m < nodes->at + nodes->len; m++)
        if (role_has_regions(m->role) && !object_ids_have(&r->answered, m->id))
            talks[count++] = client_talk_to(r->client, m->id);
    (void)client_now(r->client);
    for (struct talk *t = talks; t < talks + count; t++) {
        if (r->patience_ns) t->deadline_ns = thread_now_ns() + r->patience_ns;
        const int status = talk_send(t, r->call, &cause);
        if (status < 0) hear(r, t, status, &cause);
        if (r->nature == CALL_REPEATABLE_LONG) t->deadline_ns = PEERS_FOREVER;
    }
    for (struct talk *t = talks; t < talks + count; t++)
        if (t->is_awaited) hear(r, t, 0, &cause);
    VEC_SORT(&r->answered, object_compare_ids);
}

static int go_round(struct round *r, vv_error *err) {
    node_list nodes = {0};
    int status = membership_list(r->client->cluster->pool, &nodes, err);
    struct talk *const talks = status == 0 ? calloc(nodes.len + 1, sizeof *talks) : NULL;
    if (status == 0 && !talks) status = vv_fail_memory(err);
    r->setback.code = 0;
    if (status == 0 && nodes.len > 0) ask_each(r, &nodes, talks);
    free(talks);
    VEC_FREE(&nodes);
    return status == 0 && r->setback.code ? vv_fail_as(err, &r->setback) : status;
}

int client_ask_all(struct client *c, Wire__Call *call, enum call_nature nature,
                   answer_visitor *visit, void *context, vv_error *err) {
    struct round r = {c, call, nature, .visit = visit, .context = context};
    struct retry retry = retry_begin(c);
    int status = 0;
    do {
        status = go_round(&r, err);
    } while (retry_again(&retry, &status, err));
    VEC_FREE(&r.answered);
    return status == 0 && r.failure.code ? vv_fail_as(err, &r.failure) : status;
}

void client_ask_around(struct client *c, Wire__Call *call, answer_visitor *visit, void *context) {
    struct round r = {c, call, CALL_REPEATABLE, BRIEF_NS, .visit = visit, .context = context};
    vv_error ignored;
    (void)go_round(&r, &ignored);
    VEC_FREE(&r.answered);
}
