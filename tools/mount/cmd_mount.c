#include "tools/mount/cmd_mount.h"

#include <limits.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/address.h"
#include "base/env/mount_table.h"
#include "base/log.h"
#include "fs/views/time_text.h"
#include "fuse/daemon/attached_mount.h"
#include "fuse/daemon/control_server.h"
#include "fuse/daemon/daemon.h"
#include "fuse/daemon/daemonize.h"
#include "fuse/daemon/requests/store_open.h"
#include "rpc/unix_socket.h"
#include "tools/commands.h"
#include "tools/common/logging.h"
#include "tools/common/output.h"
#include "tools/common/secret.h"
#include "tools/common/settings.h"
#include "tools/mount/mount_options.h"

enum {
    MALLOC_ARENAS = 2,
    MALLOC_MAPPED_BYTES = 4 << 20,
};

static const struct flag foreground_flag = {"foreground", 'f', NULL,
                                            "stay in the foreground, and log to standard error"};

struct mounting {
    const struct mount_request *request;
    struct mount *mount;
    struct varve_options options;
    int stop_fd;
};

static void announce(const struct mounting *m, int64_t time) {
    if (time != VARVE_PRESENT) {
        char printed[TIME_TEXT_SIZE];
        time_format(time, printed);
        output_notice("%s shows %s", mount_dir(m->mount), printed);
    }
    if (!m->request->in_foreground) daemon_detach();
}

static void announce_as_daemon(void *context) {
    const struct mounting *const m = context;
    announce(m, mount_time(m->mount));
}

static bool is_of_cluster(const struct mounting *m) {
    return address_is_cluster(mount_store(m->mount));
}

static int open_store(const struct mounting *m, struct varve **db, vv_error *err) {
    char purpose[sizeof "mounted at " + PATH_MAX];
    snprintf(purpose, sizeof purpose, "mounted at %s", mount_dir(m->mount));
    struct varve_options options = m->options;
    options.purpose = purpose;
    if (mount_is_read_only(m->mount))
        return (is_of_cluster(m) ? store_follow : store_open_to_show)(mount_store(m->mount),
                                                                      options, db, err);
    if (is_of_cluster(m)) options.lock_wait_ms = STORE_TAKEOVER_MS;
    if (store_is_read_only(mount_store(m->mount))) {
        return vv_fail(err, -EROFS,
                       "cannot write to %s; fix its disk or its permissions, or mount with -o ro",
                       mount_store(m->mount));
    }
    return store_open(mount_store(m->mount), options, db, err);
}

/* Closes `db`. */
static int run_daemon(struct mounting *m, struct varve *db, vv_error *err) {
    struct service service = {
        .db = db, .store = mount_store(m->mount), .device = mount_connection(m->mount).device};
    struct control_server *server = NULL;
    secret_forget();
    int rc = mounts_open(db, &service.mounts, err);
    if (rc == 0) rc = daemon_open(db, service.mounts, m->mount, &service.daemon, err);
    if (rc == 0) rc = control_server_start(&service, &server, err);
    if (rc == 0) rc = daemon_run(service.daemon, m->stop_fd, announce_as_daemon, m, err);

    rc = daemon_stop(service.daemon, rc, err);
    control_server_stop(server);
    vv_error closing;
    if (mounts_close(service.mounts, &closing) < 0) rc = vv_fail_as(err, &closing);
    rc = store_close(db, rc, err);
    if (rc == 0) vv_log(VV_LOG_INFO, "closed %s", service.store);
    daemon_finish(service.daemon, rc < 0 ? err : NULL);
    control_server_finish(server);
    return rc;
}

/* -ECONNREFUSED, and `err` as it was, if the store has no daemon. */
static int attach_mount(struct mounting *m, vv_error *err) {
    struct attached_mount attached_mount;
    vv_error refusal;
    const int rc = attached_mount_enter(m->mount, &attached_mount, &refusal);
    if (rc < 0) return rc == -ECONNREFUSED ? rc : vv_fail_as(err, &refusal);
    if (m->options.cache_bytes || m->options.region_bytes || m->options.compress_level)
        output_notice("the store is open already, and keeps its cache, compress and region_size");
    secret_forget();
    announce(m, attached_mount.time);
    if (attached_mount_stay(&attached_mount, m->stop_fd, &refusal) == 0) return 0;
    return vv_fail(err, -EIO, "%s: %s", mount_dir(m->mount), refusal.msg);
}

static int serve(struct mounting *m, vv_error *err) {
    const bool may_join = m->options.mode != VARVE_CREATE_NEW && !is_of_cluster(m);
    int rc = may_join ? attach_mount(m, err) : -ECONNREFUSED;
    if (rc != -ECONNREFUSED) return rc;
    struct varve *db = NULL;
    if (open_store(m, &db, err) == 0) return run_daemon(m, db, err);
    /* Two mounts may have started at once. */
    if (may_join && err->code == -EBUSY) rc = attach_mount(m, err);
    return rc == 0 ? 0 : vv_error_code(err);
}

static int be_the_daemon(void *context, vv_error *err) {
    struct mounting *const m = context;
    /* Nobody listening to a message, or a limit on a file's size, is no reason to die. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    /* By default threads get an arena each, and every arena stays as large as it has ever been. */
    mallopt(M_ARENA_MAX, MALLOC_ARENAS);
    /* Likewise the space of large cells, once freed, would stay in the arenas. */
    mallopt(M_MMAP_THRESHOLD, MALLOC_MAPPED_BYTES);
    mallopt(M_TRIM_THRESHOLD, 2 * MALLOC_MAPPED_BYTES);

    /* Otherwise the daemon would keep the caller's directory, and its disk, busy. */
    int rc = chdir("/") < 0 ? vv_fail_errno(err, "change to /") : 0;
    if (rc == 0 && (m->stop_fd = daemon_watch_signals(err)) < 0) rc = m->stop_fd;
    /* Everything that can be refused comes before the store is opened, which may make it. */
    if (rc == 0) rc = mount_attach(m->mount, err);
    if (rc == 0) rc = serve(m, err);
    mount_close(m->mount);
    m->mount = NULL;
    return rc;
}

/* Before the fork, while there is a terminal. An attached mount needs none. */
static int find_secret(struct mounting *m, vv_error *err) {
    const int daemon = control_connect(mount_store(m->mount), geteuid(), err);
    if (daemon >= 0) close(daemon);
    /* Beside a mount of the present, the daemon may be one that is about to go. */
    if (daemon >= 0 && mount_is_of_past(m->mount)) secret_stop_asking();
    return secret_for_store(mount_store(m->mount), &m->options.secret, err);
}

/* The daemon of a read-only mount starts writing for the first session that may write. One of
 * another release refuses the session, but has been writing all along. */
static int ask_daemon_to_write(const char *dir, vv_error *err) {
    struct mount_entry mounted = {0};
    if (mount_table_find(dir, &mounted, err) < 0) return vv_error_code(err);
    if (!mounted.is_varve || !mounted.is_read_only || address_is_cluster(mounted.source)) return 0;
    struct varve *db = NULL;
    const int rc = varve_open(dir, &(struct varve_options){.mode = VARVE_OPEN_EXISTING}, &db, err);
    return rc == 0 ? varve_close(db, err) : rc == -EPROTONOSUPPORT ? 0 : rc;
}

static int remount(const struct mounting *m, vv_error *err) {
    char dir[PATH_MAX];
    if (mount_table_resolve(m->request->dir, dir, err) < 0 ||
        (!mount_is_read_only(m->mount) && ask_daemon_to_write(dir, err) < 0))
        return vv_error_code(err);
    return mount_remount(m->mount, dir, err);
}

static int start(struct mounting *m, vv_error *err) {
    const struct mount_request *const request = m->request;
    if (mount_is_remount(m->mount)) return remount(m, err);
    if (mount_prepare(m->mount, request->store, request->dir, err) < 0) return vv_error_code(err);
    if ((is_of_cluster(m) && settings_anchor(err) < 0) || find_secret(m, err) < 0)
        return vv_error_code(err);
    if (!request->in_foreground) return daemon_start(be_the_daemon, m, err);
    logging_to_stderr(LOGGING_PLAIN);
    return be_the_daemon(m, err);
}

int mount_run(const struct mount_request *request, vv_error *err) {
    struct mounting m = {.request = request, .options.mode = request->mode};
    int rc = mount_new(&m.mount, err);
    if (rc == 0)
        rc = mount_options_apply(request->options, address_is_cluster(request->store), &m.options,
                                 m.mount, err);
    if (rc == 0) rc = start(&m, err);
    mount_close(m.mount);
    return rc;
}

/* Frees `options`, which is NULL for a lack of memory. */
static int run(const struct arguments *arguments, char *options, enum varve_open_mode mode,
               vv_error *err) {
    if (!options) return vv_fail_memory(err);
    const struct mount_request request = {
        .store = arguments->operands[0],
        .dir = arguments->operands[1],
        .options = options,
        .mode = mode,
        .in_foreground = arguments_find(arguments, &foreground_flag) != NULL,
    };
    const int rc = mount_run(&request, err);
    free(options);
    return rc;
}

static int run_mount(const struct arguments *arguments, vv_error *err) {
    return run(arguments, mount_options_join("", arguments), VARVE_OPEN_OR_CREATE, err);
}

/* A disk that is missing at boot must not turn into an empty store. */
static int run_fstab(const struct arguments *arguments, vv_error *err) {
    char *const given = mount_options_join("", arguments);
    char *const meant =
        given ? mount_options_respell_privileges(given, PRIVILEGES_FROM_FSTAB) : NULL;
    free(given);
    return run(arguments, meant, VARVE_OPEN_EXISTING, err);
}

const struct command mount_command = {
    .name = "mount",
    .operands = {"STORE", "DIR"},
    .flags = {&foreground_flag, &options_flag},
    .summary = "mount a store, making it if need be",
    .details = "Mounts the store in the directory STORE on the empty directory DIR, and returns\n"
               "once that is usable. Makes the store if STORE is missing or empty.\n\n"
               "Mount options, besides the usual ones such as allow_other and nofail:\n"
               "  ro                      change nothing in the store, and never make one\n"
               "  at=TIME                 show a past time or a snapshot, read-only, beside any\n"
               "                          other mounts of the store\n"
               "  history_access=WHO      who may read the past: owner, or all whom its\n"
               "                          permissions allowed then and allow now (owner)\n"
               "  allow_suid              let setuid bits and file capabilities take effect\n"
               "  allow_dev               let device nodes be opened\n"
               "  key_file=FILE           as --key-file; a store that is made is encrypted\n"
               "  cache=SIZE              memory for cached data (128M)\n"
               "  compress=LEVEL          zstd's level from 1 to 19, or 0 for none (2)\n"
               "  region_size=SIZE        split a region at this size (grows with the table)\n\n"
               "With zk://HOST:PORT/NAME for STORE, one mount writes, and any number with ro\n"
               "follow it. These stand for the variables in brackets:\n"
               "  cluster_key=FILE        as --cluster-key (VARVE_CLUSTER_KEY)\n"
               "  ceph_conf=FILE          Ceph's configuration (CEPH_CONF)\n"
               "  ceph_id=USER            the cephx user, by default admin (VARVE_CEPH_ID)\n"
               "  listen=ADDR[:PORT]      where the others reach the writer (VARVE_LISTEN)\n"
               "  disk_cache=SIZE         local disk for cached data: 1G, or 0 (VARVE_DISK_CACHE)\n"
               "  cache_dir=DIR           where that is, by default /var/tmp (VARVE_CACHE_DIR)",
    .example = "varve mount ~/work.varve ~/work -o cache=256M",
    .run = run_mount,
};

const struct command fstab_command = {
    .name = "mount",
    .operands = {"STORE", "DIR"},
    .flags = {&foreground_flag, &options_flag},
    .details =
        "Without the word 'mount', as fstab runs it, this never makes a store, and\n"
        "ignores suid and dev, which mount.fuse3 adds unasked; use allow_suid and allow_dev.",
    .example = "varve /srv/work.varve /srv/work -o allow_other",
    .run = run_fstab,
};
