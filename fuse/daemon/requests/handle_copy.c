/* The request of `varve copy`: makes or updates a replica. */

#include <stdio.h>
#include <unistd.h>

#include "base/env/dir_lock.h"
#include "fuse/daemon/requests/handlers.h"
#include "fuse/daemon/requests/service.h"
#include "fuse/daemon/requests/store_open.h"
#include "fuse/kernel/mounts.h"
#include "table/replicate.h"
#include "table/system_tables.h"

enum {
    LOCK_WAIT_MS = 1000
};

/* The lock file gives away a store whose root is damaged. */
static bool may_hold_history(const char *dir) {
    char lock[PATH_MAX + sizeof DIR_LOCK_FILE];
    (void)snprintf(lock, sizeof lock, "%s/" DIR_LOCK_FILE, dir);
    return store_is_at(dir) || access(lock, F_OK) == 0;
}

static int check_destination(const struct service *service, const Wire__Copy *request,
                             vv_error *err) {
    /* An update takes from a replica whatever the original has thinned or purged. */
    if ((address_is_cluster(request->to) || may_hold_history(request->to)) &&
        authority_check(service->authority, "copy onto a store", err) < 0)
        return vv_error_code(err);
    if (address_is_cluster(request->to)) return 0;
    struct stat st;
    if (store_find_replica_dir(request->to, service->store, &st, err) < 0)
        return vv_error_code(err);
    if (service->mounts && mounts_kind_of(service->mounts, st.st_dev) != MOUNT_NONE) {
        return vv_fail(err, -EINVAL, "%s is inside the mount; put a replica on another disk",
                       request->to);
    }
    if (st.st_dev != request->device || st.st_ino != request->inode) {
        return vv_fail(err, -EXDEV,
                       "the daemon sees another directory at %s; mount that disk where the daemon "
                       "runs",
                       request->to);
    }
    /* If its disk was unmounted under --follow, a new replica would fill the disk beneath. */
    if (request->has_fingerprint && !store_is_at(request->to)) {
        return vv_fail(err, -ENOENT, "the replica %s has gone; check that its disk is mounted",
                       request->to);
    }
    return 0;
}

struct copying {
    const struct service *service;
    struct reply_stream *out;
};

/* An update can take hours, and loses nothing by being cut short. */
static int stop_if_unwanted(void *context, vv_error *err) {
    const struct copying *const c = context;
    if (!c->service->mounts) return 0;
    char dir[PATH_MAX];
    mounts_main_dir(c->service->mounts, dir);
    if (!*dir) return vv_fail(err, -ECANCELED, "the store was unmounted; run this again to go on");
    /* This fails if the command has gone. */
    return reply_stream_progress(c->out, 0) < 0 ? vv_fail_as(err, c->out->err) : 0;
}

static const char *remedy_for(int code) {
    switch (code) {
    case -EBUSY:
        return "; it can be updated only while it is unmounted";
    case -EEXIST:
        return "; take what you need from it, then add --overwrite";
    default:
        return "";
    }
}

static int copy_from(struct varve *db, struct env *to, const struct replica_options *options,
                     struct copy_result *result, vv_error *err) {
    struct system_view view;
    if (system_view_open(db, SYSTEM_VIEW_TO_COPY, &view, err) < 0) return vv_error_code(err);
    return system_view_close(&view, copy_store(view.db, to, options, result, err), err);
}

static int update(const struct service *service, const Wire__Copy *request,
                  struct copy_result *result, struct reply_stream *out) {
    struct copying copying = {service, out};
    const struct replica_options options = {
        .overwrites = request->overwrite, .on_file = stop_if_unwanted, .context = &copying};
    const struct credentials credentials = {request->cluster_key, request->ceph_conf,
                                            request->ceph_id};
    const struct exclusive_options to_change = {.use = EXCLUSIVE_TO_CHANGE,
                                                .purpose = "copying into the store",
                                                .wait_ms = LOCK_WAIT_MS,
                                                .credentials = &credentials,
                                                .key = copy_data_key(system_store(service->db))};
    struct store_files to = {0};
    vv_error cause;
    int rc = store_files_open(request->to, &to_change, &to, &cause);
    if (rc == 0) rc = copy_from(service->db, to.env, &options, result, &cause);
    store_files_close(&to);
    if (rc == 0) return 0;
    return vv_fail(out->err, rc, "cannot copy to %s: %s%s", request->to, cause.msg, remedy_for(rc));
}

int handle_copy(const struct service *service, const Wire__Copy *request,
                struct reply_stream *out) {
    /* With --follow, buffered writes can wait for their usual commit, within a second. */
    if (!request->has_fingerprint && service_commit(service, out->err) < 0)
        return vv_error_code(out->err);
    const bool is_cluster = address_is_cluster(service->store);
    Wire__Copied copied = WIRE__COPIED__INIT;
    copied.is_mounted = service->mounts != NULL;
    copied.fingerprint = is_cluster ? copy_fingerprint_as_of(system_store(service->db),
                                                             varve_last_commit(service->db))
                                    : copy_fingerprint(service->db);
    if (!request->has_fingerprint || request->fingerprint != copied.fingerprint) {
        struct copy_result result;
        if (check_destination(service, request, out->err) < 0 ||
            update(service, request, &result, out) < 0) {
            return vv_error_code(out->err);
        }
        if (!is_cluster) copied.fingerprint = result.fingerprint;
        copied.time = result.time;
        copied.bytes = result.bytes;
    }
    return reply_stream_add(out, WIRE_REPLY(COPIED, .copied = &copied));
}
