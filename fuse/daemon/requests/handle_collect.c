/* The request of `varve gc`. */
#include "fs/core/actors_removal.h"
#include "fs/undo/expiry.h"
#include "fs/undo/merge_records.h"
#include "fuse/daemon/requests/handlers.h"
#include "table/guarded_calls.h"
#include "table/system_tables.h"

static int estimate(const struct service *service, const struct varve_retention *policy,
                    uint64_t *bytes, vv_error *err) {
    struct rows rows;
    uint64_t expired = 0;
    const int has_tree = expiry_has_rules(service->db) ? rows_find(service->db, &rows, err) : 0;
    if (has_tree < 0 || (has_tree > 0 && expiry_estimate(&rows, policy, &expired, err) < 0) ||
        varve_gc_estimate_tiers(service->db, policy, bytes, err) < 0)
        return vv_error_code(err);
    *bytes += expired;
    return 0;
}

/* In a cluster, that is for the mount with the lease. */
static int expire(const struct service *service, vv_error *err) {
    struct service_fs tree;
    if (system_tables_are_remote(service->db)) return 0;
    if (service_open_fs(service, &tree, err) < 0) return vv_error_code(err);
    const int rc = expiry_run(tree.fs, NULL, EXPIRY_THINS_FIRST | EXPIRY_DROPS_INODES, err);
    return service_close_fs(&tree, rc, err);
}

/* The collection runs even if the directories' part has failed, since it may make room for that. */
static int free_space(const struct service *service, uint64_t *bytes, vv_error *err) {
    vv_error failure;
    uint64_t before = 0;
    if (!expiry_has_rules(service->db))
        return guarded_gc(service->authority, service->db, bytes, err);
    if (authority_check(service->authority, "thin the history now", err) < 0 ||
        service_measure(service, &before, err) < 0)
        return vv_error_code(err);
    const int expired = expire(service, &failure);
    if (service_collect(service, before, bytes, err) < 0) return vv_error_code(err);
    return expired < 0 ? vv_fail_as(err, &failure) : 0;
}

static int collect(const struct service *service, const Wire__Collect *request, uint64_t *bytes,
                   vv_error *err) {
    if (!request->policy)
        return request->dry_run ? estimate(service, NULL, bytes, err)
                                : free_space(service, bytes, err);
    if (!request->dry_run) {
        return vv_fail(err, -EINVAL, "a POLICY is only for --dry-run; set one with 'varve retain'");
    }
    struct varve_retention policy;
    int64_t lock_ns = 0;
    if (varve_retention_parse(request->policy, &policy, &lock_ns, err) < 0)
        return vv_error_code(err);
    policy.all_ns = VV_MAX(policy.all_ns, lock_ns);
    return estimate(service, &policy, bytes, err);
}

/* On a full disk, or in a cluster without the lease, old runs are left for another time. */
static int prune_runs(const struct service *service, vv_error *err) {
    struct actor_rows actors;
    struct service_fs tree;
    if (system_tables_are_remote(service->db)) return 0;
    if (actor_rows_find(service->db, &actors, err) < 0) return vv_error_code(err);
    if (!actors.table) return 0;
    int rc = service_open_fs(service, &tree, err);
    if (rc == 0) rc = service_close_fs(&tree, actors_prune(tree.fs, err), err);
    return fs_is_unwritable(rc) ? 0 : rc;
}

int handle_collect(const struct service *service, const Wire__Collect *request,
                   struct reply_stream *out) {
    /* The commit fails on a full disk, and collecting has to work there. */
    vv_error ignored;
    service_commit(service, &ignored);
    Wire__Freed freed = WIRE__FREED__INIT;
    /* A crash or a history lock may have left a deleted branch's snapshots. */
    if (!request->dry_run && !system_tables_are_remote(service->db))
        (void)merge_records_sweep(service->db, &ignored);
    if (collect(service, request, &freed.bytes, out->err) < 0 ||
        (!request->dry_run && prune_runs(service, out->err) < 0))
        return vv_error_code(out->err);
    return reply_stream_add(out, WIRE_REPLY(FREED, .freed = &freed));
}
