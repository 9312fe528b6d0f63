/* The requests that decide which history is kept: `varve retain` and `snapshot`. */

#include "fs/history/retained_paths.h"
#include "fs/views/time_text.h"
#include "fuse/daemon/requests/handlers.h"
#include "fuse/daemon/requests/service.h"
#include "fuse/daemon/requests/user_time.h"
#include "rpc/messages.h"
#include "table/guarded_calls.h"
#include "table/policy_text.h"
#include "table/system_tables.h"

/* ---- retain ---- */

struct retention {
    struct varve_retention policy;
    struct varve_lock lock;
    bool is_inherited; /* A table that follows the store. */
    char text[VARVE_RETENTION_TEXT_SIZE];
};

static int get_retention(struct varve *db, const struct varve_table *table, struct retention *out,
                         vv_error *err) {
    if (varve_lock_get(db, table, &out->lock, err) < 0) return vv_error_code(err);
    out->is_inherited = !varve_retention_get_tiers(db, table, &out->policy) && table;
    varve_retention_format(&out->policy, out->lock.age_ns, out->text);
    return 0;
}

static int require_consent(const struct retention *current, const char *text,
                           const struct varve_retention *next, int64_t lock_ns, vv_error *err) {
    if (varve_retention_shortens(&current->policy, next))
        return vv_fail(err, -EPERM,
                       "%s keeps less than %s, and what goes is gone for good; add --yes", text,
                       current->text);
    if (!current->is_inherited && lock_ns < current->lock.next_age_ns)
        return vv_fail(err, -EPERM, "%s weakens the lock of %s; add --yes", text, current->text);
    if (lock_ns == VARVE_FOREVER && current->lock.age_ns != VARVE_FOREVER)
        return vv_fail(err, -EPERM,
                       "lock:forever can never be ended, and no space is ever freed; add --yes");
    return 0;
}

/* As policy_text_complete. */
static char *complete_policy(const struct retention *current, const char *text) {
    /* The store's max and lock hold for its tables anyway, and are no part of their policies. */
    struct varve_retention policy = current->policy;
    if (current->is_inherited) policy.max_bytes = 0;
    char present[VARVE_RETENTION_TEXT_SIZE];
    varve_retention_format(&policy, current->is_inherited ? 0 : current->lock.next_age_ns, present);
    return policy_text_complete(present, text);
}

static int change_policy(const struct service *service, const struct varve_table *table,
                         const Wire__Retain *request, vv_error *err) {
    struct retention current;
    if ((!table && service_require_main_tree(service, "its policy", err) < 0) ||
        get_retention(service->db, table, &current, err) < 0)
        return vv_error_code(err);
    char *const text = complete_policy(&current, request->policy);
    if (!text) return vv_fail_memory(err);
    struct varve_retention next;
    int64_t lock_ns = 0;
    int rc = varve_retention_parse(text, &next, &lock_ns, err);
    /* A caller that would be refused anyway is not first told to add --yes. */
    if (rc == 0)
        rc = authority_check_policy(service->authority, service->db, table, &next, lock_ns, err);
    if (rc == 0 && !request->may_shorten) rc = require_consent(&current, text, &next, lock_ns, err);
    free(text);
    if (rc < 0) return rc;
    return guarded_retention_set(service->authority, service->db, table, &next, &lock_ns, err);
}

int handle_retain(const struct service *service, const Wire__Retain *request,
                  struct reply_stream *out) {
    struct varve_table *table = NULL;
    struct retention found;
    struct varve_lock of_store;
    if ((request->table && varve_table_find(service->db, request->table, &table, out->err) < 0) ||
        (request->policy && change_policy(service, table, request, out->err) < 0) ||
        get_retention(service->db, table, &found, out->err) < 0 ||
        varve_lock_get(service->db, NULL, &of_store, out->err) < 0) {
        return vv_error_code(out->err);
    }
    Wire__Lock lock = wire_from_lock(&found.lock);
    Wire__Policy *const policy = WIRE_NEW(
        policy, .text = found.text, .is_inherited = found.is_inherited, .lock = &lock,
        .has_store_lock_ns = table && !found.is_inherited, .store_lock_ns = of_store.age_ns);
    return reply_stream_add(out, WIRE_REPLY(POLICY, .policy = policy));
}

/* ---- snapshot ---- */

static int add_snapshot(void *context, const char *name, int64_t time, uint64_t own_bytes) {
    Wire__Snapshot snapshot = WIRE__SNAPSHOT__INIT;
    snapshot.name = wire_string(name);
    snapshot.time = time;
    snapshot.own_bytes = own_bytes;
    return reply_stream_add(context, WIRE_REPLY(SNAPSHOT, .snapshot = &snapshot));
}

/* A snapshot cannot bring back a time that a directory has given up, and its owner must not rely on
 * it for that. */
static int report_missing_directory(const struct service *service, int64_t time,
                                    struct reply_stream *out) {
    if (!retained_has_rules(service->db)) return 0;
    struct rows rows;
    struct retained retained = {0};
    int rc = rows_find(service->db, &rows, out->err);
    if (rc <= 0) return rc;
    rc = retained_open(&rows, time, &retained, out->err);
    if (rc == 0)
        rc = retained_require_below(&retained, "", NULL, (struct visibility){0}, time, out->err);
    retained_close(&retained);
    if (rc != -ERANGE) return rc;
    const vv_error cause = *out->err;
    return reply_stream_notice(out, "the snapshot is incomplete: %s", cause.msg);
}

int handle_create_snapshot(const struct service *service, const Wire__CreateSnapshot *request,
                           struct reply_stream *out) {
    vv_error *const err = out->err;
    struct pinned_time at = {.time = VARVE_PRESENT};
    /* The commit comes first because a snapshot holds every write that has returned. */
    if (snapshot_name_check(request->name, err) < 0 || service_commit(service, err) < 0 ||
        (request->when &&
         user_time_pin(service->db, request->when, "name one of those", &at, err) < 0)) {
        return vv_error_code(err);
    }
    int64_t time = 0;
    const int rc = varve_snapshot_create(service->db, request->name, at.time, &time, err);
    varve_unpin(at.pin);
    if (rc < 0 || (request->when && report_missing_directory(service, time, out) < 0))
        return vv_error_code(err);
    return add_snapshot(out, request->name, time, 0);
}

int handle_list_snapshots(const struct service *service, struct reply_stream *out) {
    return varve_snapshot_holdings(service->db, add_snapshot, out, out->err);
}
