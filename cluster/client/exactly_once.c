#include "cluster/client/exactly_once.h"

#include "base/env/system.h"
#include "cluster/metastore/dedup_records.h"

static struct request_sequence take_sequence(struct client *c) {
    pthread_mutex_lock(&c->mu);
    const struct request_sequence sequence =
        c->sequences.len ? c->sequences.at[--c->sequences.len]
                         : (struct request_sequence){env_system_new_id(), 0};
    pthread_mutex_unlock(&c->mu);
    return sequence;
}

static void return_sequence(struct client *c, struct request_sequence sequence) {
    pthread_mutex_lock(&c->mu);
    (void)VEC_PUSH(&c->sequences, sequence); /* Without memory, a later change makes a new one. */
    pthread_mutex_unlock(&c->mu);
}

/* The next three return whether the attempt took effect. A node that has left is answered for by
 * the dedup records that it stored. */

static int read_dedup_record(struct client *c, uint64_t node, struct change *change,
                             vv_error *err) {
    struct dedup_records left;
    dedup_records_init(&left);
    int status = dedup_records_load(&left, c->cluster->pool, node, err);
    const struct dedup_record found = dedup_records_find(&left, change->request_id.client_id);
    dedup_records_destroy(&left);
    if (status <= 0)
        return status < 0 ? status : vv_fail(err, -ESTALE, "its server left no record");
    change->time = found.time;
    change->sum = found.sum;
    clock_raise(shared_clock(mirror_of(c)), found.time);
    return found.serial == change->request_id.serial && found.time != 0;
}

static int try_resolving(struct client *c, uint64_t node, struct change *change, vv_error *err) {
    struct node_record record;
    const int is_listed = membership_find(c->cluster->pool, node, &record, err);
    if (is_listed <= 0) return is_listed < 0 ? is_listed : read_dedup_record(c, node, change, err);
    struct peer_rpc t = client_rpc_to(c, node);
    const int status =
        client_try(&t, WIRE_CALL(RESOLVE, .resolve = &change->request_id), CALL_IDEMPOTENT, err);
    if (status > 0) {
        change->time = t.answer->commit_time;
        change->sum = t.answer->sum;
    }
    peer_rpc_finish(&t);
    return status;
}

static int resolve(struct client *c, uint64_t node, int64_t sent_ns, struct change *change,
                   vv_error *err) {
    struct retry retry = retry_begin(c);
    int status = 0;
    do {
        status = try_resolving(c, node, change, err);
    } while (retry_again(&retry, &status, err));
    if (status == 0 && env_system_steady_ns(NULL) - sent_ns > DEDUP_RECORDS_GOOD_NS)
        status = vv_fail(err, -ESTALE, "it was too long ago for its server to tell");
    if (status >= 0) return status;
    vv_error_prefix(err, "the change may or may not have been made");
    return err->code = -ECONNABORTED;
}

static int attempt(struct client *c, struct request_sequence *sequence, uint32_t tries,
                   struct change *change, vv_error *err) {
    change->request_id =
        *WIRE_NEW(request_id, .client_id = sequence->id, .serial = ++sequence->serial);
    uint64_t node = 0;
    if (change->route(change, tries, &node, err) < 0) return vv_error_code(err);
    (void)client_now(c);
    const int64_t sent_ns = env_system_steady_ns(NULL);
    struct peer_rpc t = client_rpc_to(c, node);
    int status = client_try(&t, change->call, CALL_ONCE, err);
    if (status >= 0) {
        change->time = t.answer->commit_time;
        change->sum = t.answer->sum;
    }
    peer_rpc_finish(&t);
    if (status != -ECONNABORTED) return status;
    vv_error cause;
    status = resolve(c, node, sent_ns, change, &cause);
    if (status < 0) return vv_fail_as(err, &cause);
    return status > 0 ? change->status_if_made : (err->code = -EAGAIN);
}

int change_make_once(struct client *c, struct change *change, vv_error *err) {
    if (client_check_writable(c, err) < 0) return vv_error_code(err);
    struct request_sequence sequence = take_sequence(c);
    struct retry retry = retry_begin(c);
    int status = 0;
    do {
        status = attempt(c, &sequence, retry.tries, change, err);
    } while (retry_again(&retry, &status, err));
    return_sequence(c, sequence);
    return status;
}
