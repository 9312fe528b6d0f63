/* Answers the calls about the clock, snapshots and retention. */
#include "rpc/server/answer.h"

enum {
    MAX_MOMENTS = 1 << 20
};

static int give_number(struct answer *a, int64_t number) {
    a->number = number;
    return 0;
}

static int give_holding(void *given, const char *name, int64_t time, uint64_t bytes) {
    code_moment(given, &(struct moment){name, time, bytes});
    return 0;
}

static int give_snapshot(void *given, const char *name, int64_t time) {
    return give_holding(given, name, time, 0);
}

static int give_moment(void *given, int64_t time) {
    return give_holding(given, NULL, time, 0);
}

static int create_snapshot(struct answer *a) {
    const struct offer *const offer = a->caller->offer;
    if (offer->before_snapshot && offer->before_snapshot(offer->context, a->err) < 0)
        return vv_error_code(a->err);
    return varve_snapshot_create(a->db, a->call.name, a->call.time, &a->number, a->err);
}

static int give_policy(struct answer *a) {
    struct varve_policy policy;
    const bool is_own = varve_retention_get(a->db, a->table, &policy);
    code_policy(&a->given, &policy);
    return is_own;
}

static int set_policy(struct answer *a) {
    struct varve_policy policy = {0};
    code_policy(&a->added, &policy);
    if (answer_check(a) < 0) return vv_error_code(a->err);
    return varve_retention_set(a->db, a->table, &policy, a->err);
}

static int pin(struct answer *a, int64_t time) {
    struct caller *const caller = a->caller;
    size_t number = 0;
    while (number < caller->pins.len && caller->pins.at[number]) number++;
    if (number == CALLER_MAX_PINS)
        return vv_fail(a->err, -EMFILE, "a handle on a mount can have %d scans and pins at once",
                       CALLER_MAX_PINS);
    if (number == caller->pins.len && !VEC_PUSH(&caller->pins, NULL)) return vv_fail_memory(a->err);
    a->number = (int64_t)number;
    return varve_pin(a->db, a->table, time, &caller->pins.at[number], a->err);
}

/* Under a short policy, a commit and a thinning can come between taking the time and pinning it. */
static int pin_now(struct answer *a) {
    int64_t now = 0;
    int status = 0;
    do {
        now = varve_now(a->db);
        status = pin(a, now);
    } while (status == -ERANGE && varve_last_commit(a->db) > now);
    code_number(&a->given, now);
    return status;
}

static int unpin(struct answer *a) {
    const uint64_t number = (uint64_t)a->call.number;
    if (number >= a->caller->pins.len)
        return vv_fail(a->err, -EPROTO, "the session has no such pin");
    varve_unpin(a->caller->pins.at[number]);
    a->caller->pins.at[number] = NULL;
    return 0;
}

int answer_times(struct answer *a) {
    const struct call *const call = &a->call;
    switch (call->method) {
    case CALL_NOW:
        return give_number(a, varve_now(a->db));
    case CALL_TIME_AGO:
        return give_number(a, varve_time_ago(a->db, call->time));
    case CALL_TIME_OF_SYSTEM:
        return give_number(a, varve_time_of_system(a->db, call->time));
    case CALL_LAST_COMMIT:
        return give_number(a, varve_last_commit(a->db));
    case CALL_FIX_PAST:
        return varve_fix_past(a->db, call->time, a->err);
    case CALL_SNAPSHOT_CREATE:
        return create_snapshot(a);
    case CALL_SNAPSHOT_DELETE:
        return varve_snapshot_delete(a->db, call->name, a->err);
    case CALL_SNAPSHOT_FIND:
        return varve_snapshot_find(a->db, call->name, &a->number, a->err);
    case CALL_SNAPSHOT_LIST:
        return varve_snapshot_list(a->db, give_snapshot, &a->given, a->err);
    case CALL_SNAPSHOT_HOLDINGS:
        return varve_snapshot_holdings(a->db, give_holding, &a->given, a->err);
    case CALL_MOMENT_LIST:
        return varve_moment_list(a->db, VV_MIN((uint32_t)call->number, MAX_MOMENTS), give_moment,
                                 &a->given, a->err);
    case CALL_RETENTION_GET:
        return give_policy(a);
    case CALL_RETENTION_SET:
        return set_policy(a);
    case CALL_READABLE_BEFORE:
        return give_number(a, varve_readable_before(a->db, a->table, call->time));
    case CALL_READABLE_AFTER:
        return give_number(a, varve_readable_after(a->db, a->table, call->time));
    case CALL_PIN:
        return pin(a, call->time);
    case CALL_PIN_NOW:
        return pin_now(a);
    default:
        VV_ASSERT(call->method == CALL_UNPIN);
        return unpin(a);
    }
}
