#include <signal.h>
#include <time.h>
#include <unistd.h>

#include "base/env/mount_table.h"
#include "base/log.h"
#include "base/size.h"
#include "cluster/master/exclusive.h"
#include "fs/views/time_text.h"
#include "fuse/daemon/requests/store_open.h"
#include "tools/common/command.h"
#include "tools/common/control_client.h"
#include "tools/common/interruption.h"
#include "tools/common/output.h"
#include "tools/common/secret.h"
#include "tools/common/settings.h"

enum {
    FOLLOW_PAUSE_S = 1,
    COARSEST_TIMESTAMP_S = 2,
};

static const struct flag follow_flag = {"follow", 0, NULL,
                                        "keep the replica up to date, until a signal"};
static const struct flag overwrite_flag = {"overwrite", 0, NULL,
                                           "discard what only the replica has"};

struct copying {
    struct target target;
    char to[PATH_MAX];
    Wire__Copy copy;
    Wire__Copied last;

    /* The store directory's ctime at the last update, if the store was unmounted then. Opening it
     * for writing changes the ctime, so until then there is nothing to copy. */
    struct timespec dormant_since;
    int waiting_for; /* The failure that the user has been told of, or 0. */
};

static int keep_outcome(void *context, const Wire__Reply *reply, vv_error *err) {
    (void)err;
    struct copying *const c = context;
    c->last = *reply->copied;
    return 0;
}

static int update(struct copying *c, vv_error *err) {
    struct stat st = {0};
    if (!address_is_cluster(c->to) && store_find_replica_dir(c->to, c->target.store, &st, err) < 0)
        return vv_error_code(err);
    c->copy.device = st.st_dev;
    c->copy.inode = st.st_ino;
    const Wire__Request *const request = WIRE_REQUEST(COPY, .copy = &c->copy);
    const struct listener listener = {"copying", WIRE__REPLY__KIND_COPIED, keep_outcome, c};
    if (client_stream(&c->target, request, &listener, err) < 0) return vv_error_code(err);
    c->copy.has_fingerprint = true;
    c->copy.fingerprint = c->last.fingerprint;
    c->copy.overwrite = false; /* --overwrite covers only what the replica had at first. */
    return 0;
}

/* ---- Following ---- */

/* A second signal ends it at once, which is as safe as any other interruption. */
static void catch_signals(void) {
    interruption_catch(SIGTERM);
    interruption_catch(SIGINT);
    interruption_catch(SIGHUP);
}

static bool needs_key(int code) {
    return code == -ENOKEY || code == -EKEYREJECTED;
}

/* The failures that are worth waiting out: a daemon is starting or stopping, the replica is
 * mounted, only a daemon has the store's key, or a cluster is out of reach. */
static bool will_pass(int code) {
    return code == -EBUSY || code == -EAGAIN || code == -ECANCELED || code == -ECONNABORTED ||
           code == -ECONNREFUSED || code == -ETIMEDOUT || code == -EHOSTUNREACH ||
           code == -ENOLCK || needs_key(code);
}

/* Which socket to ask depends on the cluster's mount, which may have come or gone. */
static int catch_up_with_cluster(struct copying *c, vv_error *err) {
    const struct target last = c->target;
    return target_find(last.store, &c->target, err) < 0 ? vv_error_code(err) : update(c, err);
}

static int catch_up(struct copying *c, vv_error *err) {
    if (c->target.is_cluster) return catch_up_with_cluster(c, err);
    struct stat dir;
    if (stat(c->target.store, &dir) < 0) return vv_fail_errno(err, "%s", c->target.store);
    if (dir.st_ctim.tv_sec == c->dormant_since.tv_sec &&
        dir.st_ctim.tv_nsec == c->dormant_since.tv_nsec) {
        return c->waiting_for;
    }
    const bool is_settled = time(NULL) - dir.st_ctim.tv_sec > COARSEST_TIMESTAMP_S;
    const int rc = update(c, err);
    const bool is_dormant = is_settled && (rc == 0 ? !c->last.is_mounted : needs_key(rc));
    c->dormant_since = is_dormant ? dir.st_ctim : (struct timespec){0};
    return rc;
}

static int follow(struct copying *c, vv_error *err) {
    c->target.is_mount = false; /* The mount may come and go, and the store stays. */
    secret_stop_asking();
    for (;;) {
        if (!interruption_has_come()) sleep(FOLLOW_PAUSE_S);
        const bool is_last = interruption_has_come();
        const int rc = catch_up(c, err);
        if (rc < 0 && (is_last || !will_pass(rc))) return vv_wrap(err, "the replica is behind");
        if (is_last) return 0;
        if (rc < 0 && rc != c->waiting_for) vv_log(VV_LOG_WARNING, "waiting: %s", err->msg);
        if (rc == 0 && c->waiting_for) output_notice("%s is up to date again", c->to);
        c->waiting_for = rc;
    }
}

static int prepare_cluster(struct copying *c, const char *pool, vv_error *err) {
    if (!address_is_cluster(c->to))
        return pool ? vv_fail(err, -EINVAL, "--pool is only for a copy to zk://...") : 0;
    if (strcmp(c->to, c->target.store) == 0)
        return vv_fail(err, -EINVAL, "%s is the store itself; name another", c->to);
    /* Asking whether the store is encrypted forks, so it comes before Ceph's threads. */
    vv_slice secret;
    if (settings_anchor(err) < 0 ||
        (pool && c->target.is_cluster && secret_for_store(c->target.store, &secret, err) < 0))
        return vv_error_code(err);
    const struct credentials ours = credentials_complete(NULL);
    c->copy.cluster_key = wire_string(ours.cluster_key);
    c->copy.ceph_conf = wire_string(ours.ceph_conf);
    c->copy.ceph_id = wire_string(ours.ceph_id);
    return pool && exclusive_register(c->to, NULL, pool, false, err) < 0
               ? vv_wrap(err, "cannot copy to %s", c->to)
               : 0;
}

static int run(const struct arguments *arguments, vv_error *err) {
    struct copying c = {.copy = WIRE__COPY__INIT};
    c.copy.to = c.to;
    c.copy.overwrite = arguments_find(arguments, &overwrite_flag) != NULL;
    if (target_find_around(arguments->operands[0], &c.target, err) < 0 ||
        mount_table_resolve_store(arguments->operands[1], c.to, err) < 0 ||
        prepare_cluster(&c, arguments_value(arguments, &pool_flag), err) < 0 ||
        update(&c, err) < 0) {
        return vv_error_code(err);
    }
    const bool follows = arguments_find(arguments, &follow_flag) != NULL;
    if (follows) catch_signals();
    char time[TIME_TEXT_SIZE];
    time_format(c.last.time, time);
    output_notice("copied %s; %s has everything up to %s", size_format(c.last.bytes).text, c.to,
                  time);
    return follows ? follow(&c, err) : 0;
}

const struct command copy_command = {
    .name = "copy",
    .operands = {"TARGET", "STORE"},
    .flags = {&follow_flag, &overwrite_flag, &pool_flag},
    .summary = "make or update a replica, with all its history",
    .details = "Copies TARGET, mounted or not, to the directory STORE, which must be missing,\n"
               "empty or a replica of it. Run again, it moves only what is new; interrupted, it\n"
               "leaves the last good replica. The replica can be read or mounted between updates,\n"
               "but is not updated while it is mounted.\n\n"
               "Either may be a cluster's. The first copy to zk://... takes --pool, in place of\n"
               "'varve init'.",
    .example = "varve copy ~/work /backup/work.varve --follow",
    .run = run,
};
