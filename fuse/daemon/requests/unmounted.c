#include "fuse/daemon/requests/unmounted.h"

#include <unistd.h>

#include "base/address.h"
#include "fs/fsck/fs_check.h"
#include "fs/undo/expiry.h"
#include "fuse/daemon/requests/handlers.h"
#include "fuse/daemon/requests/store_open.h"
#include "region/repair/finding.h"
#include "rpc/destructive_requests.h"
#include "rpc/unix_socket.h"
#include "table/system_tables.h"

static int open_store(struct unmounted *u, bool read_only, uint32_t lock_wait_ms, vv_error *err) {
    const struct varve_options options = {.lock_wait_ms = lock_wait_ms,
                                          .read_only = read_only,
                                          .exclusive = true,
                                          .purpose = "running a command",
                                          .secret = u->secret};
    return varve_open(u->store, &options, &u->db, err);
}

static int open_files(struct unmounted *u, enum exclusive_use use, uint32_t lock_wait_ms,
                      vv_error *err) {
    const struct exclusive_options options = {
        .use = use, .purpose = "repairing the store", .wait_ms = lock_wait_ms, .secret = u->secret};
    if (store_files_open(u->store, &options, &u->files, err) == 0) return 0;
    return vv_wrap(err, "cannot open store %s", u->store);
}

/* Only the holder of the filesystem's lease can free what directories no longer keep. If a mount
 * has it, that does so by itself, and the rest of the collection goes ahead without it. */
static void take_lease_if_free(struct unmounted *u, struct varve_options options) {
    vv_error ignored;
    struct varve *holder = NULL;
    options.exclusive = true;
    options.lock_wait_ms = 0;
    if (varve_open(u->store, &options, &holder, &ignored) < 0) return;
    (void)varve_close(u->db, &ignored);
    u->db = holder;
}

/* The cluster's servers keep running meanwhile, except during a repair. */
static int open_cluster(struct unmounted *u, vv_error *err) {
    const bool is_check = u->request->kind_case == WIRE__REQUEST__KIND_CHECK;
    if (is_check && u->request->check->repair)
        return open_files(u, EXCLUSIVE_TO_REPAIR, STORE_TAKEOVER_MS, err);
    const struct varve_options options = {.lock_wait_ms = STORE_TAKEOVER_MS,
                                          .exclusive = service_writes_filesystem(u->request),
                                          .purpose = "running a command",
                                          .secret = u->secret};
    const int rc = varve_open(u->store, &options, &u->db, err);
    if (rc == 0 && u->request->kind_case == WIRE__REQUEST__KIND_COLLECT &&
        !u->request->collect->dry_run && expiry_has_rules(u->db))
        take_lease_if_free(u, options);
    return is_check && is_damage(rc) ? open_files(u, EXCLUSIVE_TO_READ, 0, err) : rc;
}

int unmounted_open(struct unmounted *u, uint32_t lock_wait_ms, vv_error *err) {
    if (request_check_authority(u->request, authority_of_self(), err) < 0)
        return vv_error_code(err);
    if (address_is_cluster(u->store)) return open_cluster(u, err);
    if (u->request->kind_case == WIRE__REQUEST__KIND_CHECK)
        return open_files(u, u->request->check->repair ? EXCLUSIVE_TO_REPAIR : EXCLUSIVE_TO_READ,
                          lock_wait_ms, err);
    return open_store(u, store_is_read_only(u->store) || service_only_reads(u->request),
                      lock_wait_ms, err);
}

static bool awaits_recovery(const struct unmounted *u) {
    return u->files.exclusive && exclusive_is_unrecovered(u->files.exclusive);
}

/* In a cluster a repair does the files first, and then one node's log at a time. */
static int check_closed(struct unmounted *u, struct reply_stream *out) {
    int rc = handle_check_closed(u->files.env, u->secret, u->request->check, out);
    for (bool is_first = true; awaits_recovery(u) && (rc == FSCK_REPAIRED || (is_first && rc >= 0));
         is_first = false) {
        store_files_close(&u->files);
        rc = open_files(u, EXCLUSIVE_TO_REPAIR_LOG, STORE_TAKEOVER_MS, out->err);
        if (awaits_recovery(u))
            rc = handle_check_closed(u->files.env, u->secret, u->request->check, out);
    }
    store_files_close(&u->files);
    const char *const verb = u->request->check->repair ? "repair" : "check";
    return rc < 0 ? vv_wrap(out->err, "cannot %s %s", verb, u->store) : 0;
}

int unmounted_answer(struct unmounted *u, struct reply_stream *out) {
    if (u->files.env) return check_closed(u, out);
    if (!system_is_read_only(u->db)) control_unlink(u->store); /* If a killed daemon left it. */
    struct service service = service_for_owner(u->db, u->store);
    service.authority = authority_of_self();
    return store_close(u->db, service_handle(&service, u->request, out), out->err);
}
