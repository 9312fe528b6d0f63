#include "cluster/client/once.h"

#include "base/env/system.h"
#include "cluster/metastore/dedup_records.h"

static struct lane_of_calls take_lane(struct client *c) {
    pthread_mutex_lock(&c->mu);
    const struct lane_of_calls lane =
        c->lanes.len ? c->lanes.at[--c->lanes.len] : (struct lane_of_calls){env_system_new_id(), 0};
    pthread_mutex_unlock(&c->mu);
    return lane;
}

static void return_lane(struct client *c, struct lane_of_calls lane) {
    pthread_mutex_lock(&c->mu);
    (void)VEC_PUSH(&c->lanes, lane); /* Or else another is made. */
    pthread_mutex_unlock(&c->mu);
}

/* These return whether the attempt took effect. */

static int read_receipt(struct client *c, uint64_t member, const Cluster__Ticket *ticket,
                        struct change *change, vv_error *err) {
    struct receipts left;
    receipts_init(&left);
    int status = receipts_load(&left, c->site->pool, member, err);
    const struct receipt found = receipts_find(&left, ticket->lane);
    receipts_destroy(&left);
    if (status <= 0)
        return status < 0 ? status : vv_fail(err, -ESTALE, "its server left no record");
    change->time = found.time;
    change->number = found.sum;
    clock_raise(share_clock(mirror_of(c)), found.time);
    return found.serial == ticket->serial && found.time != 0;
}

static int try_settling(struct client *c, uint64_t member, Cluster__Ticket *ticket,
                        struct change *change, vv_error *err) {
    struct member_record record;
    const int is_listed = roster_find(c->site->pool, member, &record, err);
    if (is_listed <= 0)
        return is_listed < 0 ? is_listed : read_receipt(c, member, ticket, change, err);
    Cluster__Call call = call_of(CLUSTER__METHOD__SETTLE);
    call.ticket = ticket;
    struct talk t = client_talk_to(c, member);
    const int status = client_try(&t, &call, CALL_REPEATABLE, err);
    if (status > 0) {
        change->time = t.answer->time;
        change->number = t.answer->number;
    }
    talk_end(&t);
    return status;
}

static int settle(struct client *c, uint64_t member, Cluster__Ticket *ticket, int64_t sent_ns,
                  struct change *change, vv_error *err) {
    struct retry retry = retry_begin(c);
    int status = 0;
    do {
        status = try_settling(c, member, ticket, change, err);
    } while (retry_again(&retry, &status, err));
    if (status == 0 && env_system_steady_ns(NULL) - sent_ns > RECEIPTS_GOOD_NS)
        status = vv_fail(err, -ESTALE, "it was too long ago for its server to tell");
    if (status >= 0) return status;
    vv_error_prefix(err, "the change may or may not have been made");
    return err->code = -ECONNABORTED;
}

static int attempt(struct client *c, struct lane_of_calls *lane, uint32_t tries,
                   struct change *change, vv_error *err) {
    Cluster__Ticket ticket = CLUSTER__TICKET__INIT;
    ticket.lane = lane->id;
    ticket.serial = ++lane->serial;
    Cluster__Call call = CLUSTER__CALL__INIT;
    uint64_t member = 0;
    if (change->route(change, tries, &call, &member, err) < 0) return vv_error_code(err);
    call.ticket = &ticket;
    (void)client_now(c);
    const int64_t sent_ns = env_system_steady_ns(NULL);
    struct talk t = client_talk_to(c, member);
    int status = client_try(&t, &call, CALL_ONCE, err);
    if (status >= 0) {
        change->time = t.answer->time;
        change->number = t.answer->number;
    }
    talk_end(&t);
    if (status != -ECONNABORTED) return status;
    vv_error cause;
    status = settle(c, member, &ticket, sent_ns, change, &cause);
    if (status < 0) return vv_fail_as(err, &cause);
    return status > 0 ? change->status_if_made : (err->code = -EAGAIN);
}

int once_make(struct client *c, struct change *change, vv_error *err) {
    if (client_check_writable(c, err) < 0) return vv_error_code(err);
    struct lane_of_calls lane = take_lane(c);
    struct retry retry = retry_begin(c);
    int status = 0;
    do {
        status = attempt(c, &lane, retry.tries, change, err);
    } while (retry_again(&retry, &status, err));
    return_lane(c, lane);
    return status;
}
