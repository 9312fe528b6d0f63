/* The calls through a mount that concern the store as a whole: its state, clock and history. */
#include "region/catalog/history_lock.h"
#include "rpc/client/connection.h"

static int ask(struct varve *db, Wire__Call *call, Wire__Answer **answer, vv_error *err) {
    return connection_call(connection_of(db), NULL, call, answer, err);
}

int remote_sync(struct varve *db, vv_error *err) {
    const bool had_unsynced = atomic_exchange(&connection_of(db)->has_unsynced, false);
    const int status = ask(db, WIRE_EMPTY_CALL(SYNC), NULL, err);
    if (status < 0 && had_unsynced) connection_of(db)->has_unsynced = true;
    return status;
}

int remote_change_secret(struct varve *db, vv_slice secret, vv_error *err) {
    (void)db, (void)secret;
    return vv_fail(err, -EOPNOTSUPP,
                   "a secret cannot be changed through a mount, which took none; run 'varve key', "
                   "or unmount first");
}

int remote_check_room(struct varve *db, vv_error *err) {
    return ask(db, WIRE_EMPTY_CALL(CHECK_ROOM), NULL, err);
}

int remote_flush(struct varve *db, vv_error *err) {
    return ask(db, WIRE_EMPTY_CALL(FLUSH), NULL, err);
}

int remote_status(struct varve *db, struct varve_status *out, vv_error *err) {
    Wire__Answer *answer = NULL;
    int status = ask(db, WIRE_EMPTY_CALL(STATUS), &answer, err);
    if (status == 0 && !answer->store_status) status = connection_fail_malformed(err);
    if (status == 0) *out = wire_to_status(answer->store_status);
    wire_answer_free(answer);
    return status;
}

int remote_statistics(struct varve *db, struct varve_statistics *out, vv_error *err) {
    Wire__Answer *answer = NULL;
    int status = ask(db, WIRE_EMPTY_CALL(STATISTICS), &answer, err);
    if (status == 0 && !answer->statistics) status = connection_fail_malformed(err);
    if (status == 0) *out = wire_to_statistics(answer->statistics);
    wire_answer_free(answer);
    return status;
}

int remote_region_list(struct varve *db, varve_region_visitor *visit, void *context,
                       vv_error *err) {
    Wire__Answer *answer = NULL;
    int status = ask(db, WIRE_EMPTY_CALL(REGION_LIST), &answer, err);
    for (size_t i = 0; status == 0 && i < answer->n_regions; i++) {
        const struct varve_region region = wire_to_region(answer->regions[i]);
        status = visit(context, &region);
    }
    wire_answer_free(answer);
    return status;
}

/* ---- The clock ---- */

/* For the functions that cannot report a failure. They give 0, and the next call reports it. */
static int64_t ask_time(struct varve *db, const struct varve_table *table, Wire__Call *call) {
    Wire__Answer *answer = NULL;
    vv_error ignored;
    const int64_t time =
        connection_call(connection_of(db), table, call, &answer, &ignored) == 0 ? answer->time : 0;
    wire_answer_free(answer);
    return time;
}

int64_t remote_now(struct varve *db) {
    return ask_time(db, NULL, WIRE_EMPTY_CALL(NOW));
}

int64_t remote_time_ago(struct varve *db, int64_t duration_ns) {
    return ask_time(db, NULL, WIRE_CALL(TIME_AGO_NS, .time_ago_ns = duration_ns));
}

int64_t remote_time_of_system(struct varve *db, int64_t system_ns) {
    return ask_time(db, NULL, WIRE_CALL(TIME_OF_SYSTEM, .time_of_system = system_ns));
}

int64_t remote_last_commit(struct varve *db) {
    return ask_time(db, NULL, WIRE_EMPTY_CALL(LAST_COMMIT));
}

int remote_fix_past(struct varve *db, int64_t time, vv_error *err) {
    return ask(db, WIRE_CALL(FIX_PAST, .fix_past = time), NULL, err);
}

/* ---- Snapshots ---- */

int remote_snapshot_create(struct varve *db, const char *name, int64_t time, int64_t *fixed,
                           vv_error *err) {
    Wire__Snapshot *const snapshot = WIRE_NEW(snapshot, .name = wire_string(name), .time = time);
    Wire__Answer *answer = NULL;
    const int status =
        ask(db, WIRE_CALL(SNAPSHOT_CREATE, .snapshot_create = snapshot), &answer, err);
    if (status == 0 && fixed) *fixed = answer->time;
    wire_answer_free(answer);
    return status;
}

int remote_snapshot_delete(struct varve *db, const char *name, vv_error *err) {
    Wire__DeleteSnapshot *const which = WIRE_NEW(delete_snapshot, .name = wire_string(name));
    return ask(db, WIRE_CALL(SNAPSHOT_DELETE, .snapshot_delete = which), NULL, err);
}

int remote_snapshot_find(struct varve *db, const char *name, int64_t *time, vv_error *err) {
    Wire__Answer *answer = NULL;
    const int found =
        ask(db, WIRE_CALL(SNAPSHOT_FIND, .snapshot_find = wire_string(name)), &answer, err);
    if (found > 0) *time = answer->time;
    wire_answer_free(answer);
    return found;
}

int remote_snapshot_list(struct varve *db, varve_snapshot_visitor *visit, void *context,
                         vv_error *err) {
    Wire__Answer *answer = NULL;
    int status = ask(db, WIRE_EMPTY_CALL(SNAPSHOT_LIST), &answer, err);
    for (size_t i = 0; status == 0 && i < answer->n_snapshots; i++)
        status = visit(context, answer->snapshots[i]->name, answer->snapshots[i]->time);
    wire_answer_free(answer);
    return status;
}

int remote_snapshot_holdings(struct varve *db, varve_holding_visitor *visit, void *context,
                             vv_error *err) {
    Wire__Answer *answer = NULL;
    int status = ask(db, WIRE_EMPTY_CALL(SNAPSHOT_HOLDINGS), &answer, err);
    for (size_t i = 0; status == 0 && i < answer->n_snapshots; i++) {
        const Wire__Snapshot *const snapshot = answer->snapshots[i];
        status = visit(context, snapshot->name, snapshot->time, snapshot->own_bytes);
    }
    wire_answer_free(answer);
    return status;
}

/* ---- Retention ---- */

bool remote_retention_get_tiers(struct varve *db, const struct varve_table *table,
                                struct varve_retention *out) {
    Wire__Answer *answer = NULL;
    vv_error ignored;
    const int status = connection_call(connection_of(db), table, WIRE_EMPTY_CALL(RETENTION_GET),
                                       &answer, &ignored);
    /* Without an answer, give the one policy that does no harm if the caller sets it again. */
    *out = (struct varve_retention){.all_ns = VARVE_FOREVER};
    if (status >= 0 && answer->policy) *out = wire_to_policy(answer->policy);
    wire_answer_free(answer);
    return status > 0;
}

int remote_lock_get(struct varve *db, const struct varve_table *table, struct varve_lock *out,
                    vv_error *err) {
    Wire__Answer *answer = NULL;
    const int status =
        connection_call(connection_of(db), table, WIRE_EMPTY_CALL(LOCK_GET), &answer, err);
    if (status == 0) *out = wire_to_lock(answer->lock);
    wire_answer_free(answer);
    return status;
}

struct rules *remote_system_hold_rules(struct varve *db) {
    Wire__Answer *answer = NULL;
    struct rules *rules = NULL;
    vv_error ignored;
    if (connection_call(connection_of(db), NULL, WIRE_EMPTY_CALL(RETENTION_RULES), &answer,
                        &ignored) == 0) {
        const ProtobufCBinaryData bytes = answer->retention_rules;
        (void)rules_decode(slice_of(bytes.data, bytes.len), &rules, &ignored);
    }
    wire_answer_free(answer);
    return rules;
}

int remote_retention_set(struct varve *db, const struct varve_table *table,
                         const struct varve_retention *policy, int64_t lock_ns, vv_error *err) {
    Wire__RetentionPolicy message = wire_from_policy(policy);
    Wire__LockedPolicy *const locked =
        WIRE_NEW(locked_policy, .policy = &message, .lock_ns = lock_ns);
    Wire__Call *const call =
        lock_ns == HISTORY_LOCK_UNCHANGED
            ? WIRE_CALL(RETENTION_SET, .retention_set = &message)
            : WIRE_CALL(RETENTION_SET_WITH_LOCK, .retention_set_with_lock = locked);
    return connection_call(connection_of(db), table, call, NULL, err);
}

int64_t remote_readable_before(struct varve *db, const struct varve_table *table, int64_t time) {
    return ask_time(db, table, WIRE_CALL(READABLE_BEFORE, .readable_before = time));
}

int64_t remote_readable_after(struct varve *db, const struct varve_table *table, int64_t time) {
    return ask_time(db, table, WIRE_CALL(READABLE_AFTER, .readable_after = time));
}

int remote_moment_list(struct varve *db, uint32_t most, varve_moment_visitor *visit, void *context,
                       vv_error *err) {
    Wire__Answer *answer = NULL;
    int status = ask(db, WIRE_CALL(MOMENT_LIST, .moment_list = most), &answer, err);
    for (size_t i = 0; status == 0 && i < answer->n_moments; i++)
        status = visit(context, answer->moments[i]);
    wire_answer_free(answer);
    return status;
}

static int ask_freed_bytes(struct varve *db, Wire__Call *call, uint64_t *bytes, vv_error *err) {
    Wire__Answer *answer = NULL;
    const int status = ask(db, call, &answer, err);
    if (status == 0 && bytes) *bytes = answer->freed_bytes;
    wire_answer_free(answer);
    return status;
}

int remote_gc(struct varve *db, uint64_t *freed_bytes, vv_error *err) {
    return ask_freed_bytes(db, WIRE_EMPTY_CALL(GC), freed_bytes, err);
}

int remote_gc_estimate_tiers(struct varve *db, const struct varve_retention *policy,
                             uint64_t *bytes, vv_error *err) {
    Wire__RetentionPolicy message =
        wire_from_policy(policy ? policy : &(struct varve_retention){0});
    Wire__GcEstimate *const estimate = WIRE_NEW(gc_estimate, .policy = policy ? &message : NULL);
    return ask_freed_bytes(db, WIRE_CALL(GC_ESTIMATE, .gc_estimate = estimate), bytes, err);
}

int remote_erase(struct varve *db, const struct varve_erasure *places, size_t count,
                 vv_error *err) {
    if (wire_check_item_count(count, err) < 0) return vv_error_code(err);
    Wire__Erase *const erase =
        WIRE_NEW(erase, .places = wire_from_erasures(places, count), .n_places = count);
    int status = erase->places ? 0 : vv_fail_memory(err);
    for (size_t i = 0; status == 0 && i < count; i++)
        status = connection_number_table(connection_of(db), places[i].table,
                                         &erase->places[i]->table, err);
    if (status == 0) status = ask(db, WIRE_CALL(ERASE, .erase = erase), NULL, err);
    free(erase->places);
    return status;
}
