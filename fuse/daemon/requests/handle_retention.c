/* The requests that decide which history is kept: `varve retain`, `gc` and `snapshot`. */

#include "fs/views/time_text.h"
#include "fuse/daemon/requests/handlers.h"
#include "fuse/daemon/requests/service.h"
#include "fuse/daemon/requests/user_time.h"

/* ---- retain ---- */

static int change_policy(struct varve *db, const struct varve_table *table,
                         const Wire__Retain *request, vv_error *err) {
    struct varve_policy current;
    struct varve_policy next;
    if (varve_policy_parse(request->policy, &next, err) < 0) return vv_error_code(err);
    varve_retention_get(db, table, &current);
    if (request->may_shorten || !varve_policy_shortens(&current, &next)) {
        return varve_retention_set(db, table, &next, err);
    }
    char text[VARVE_POLICY_TEXT_SIZE];
    varve_policy_format(&current, text);
    return vv_fail(err, -EPERM, "%s keeps less than %s, and what goes is gone for good; add --yes",
                   request->policy, text);
}

int handle_retain(const struct service *service, const Wire__Retain *request,
                  struct reply_stream *out) {
    struct varve_table *table = NULL;
    if ((request->table && varve_table_find(service->db, request->table, &table, out->err) < 0) ||
        (request->policy && change_policy(service->db, table, request, out->err) < 0)) {
        return vv_error_code(out->err);
    }
    struct varve_policy found;
    const bool is_own = varve_retention_get(service->db, table, &found);
    char text[VARVE_POLICY_TEXT_SIZE];
    varve_policy_format(&found, text);
    Wire__Policy policy = WIRE__POLICY__INIT;
    policy.text = text;
    policy.is_inherited = table && !is_own;
    return reply_stream_add(out, WIRE_REPLY(POLICY, .policy = &policy));
}

/* ---- gc ---- */

static int collect(struct varve *db, const Wire__Collect *request, uint64_t *bytes, vv_error *err) {
    if (!request->policy) {
        return request->dry_run ? varve_gc_estimate(db, NULL, bytes, err)
                                : varve_gc(db, bytes, err);
    }
    if (!request->dry_run) {
        return vv_fail(err, -EINVAL, "a POLICY is only for --dry-run; set one with 'varve retain'");
    }
    struct varve_policy policy;
    if (varve_policy_parse(request->policy, &policy, err) < 0) return vv_error_code(err);
    return varve_gc_estimate(db, &policy, bytes, err);
}

int handle_collect(const struct service *service, const Wire__Collect *request,
                   struct reply_stream *out) {
    /* The commit fails on a full disk, and collecting has to work there. */
    vv_error ignored;
    service_commit(service, &ignored);
    Wire__Freed freed = WIRE__FREED__INIT;
    if (collect(service->db, request, &freed.bytes, out->err) < 0) return vv_error_code(out->err);
    return reply_stream_add(out, WIRE_REPLY(FREED, .freed = &freed));
}

/* ---- snapshot ---- */

static int add_snapshot(void *context, const char *name, int64_t time, uint64_t own_bytes) {
    Wire__Snapshot snapshot = WIRE__SNAPSHOT__INIT;
    snapshot.name = wire_string(name);
    snapshot.time = time;
    snapshot.own_bytes = own_bytes;
    return reply_stream_add(context, WIRE_REPLY(SNAPSHOT, .snapshot = &snapshot));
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
    return rc < 0 ? rc : add_snapshot(out, request->name, time, 0);
}

int handle_list_snapshots(const struct service *service, struct reply_stream *out) {
    return varve_snapshot_holdings(service->db, add_snapshot, out, out->err);
}
