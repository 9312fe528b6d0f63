#include "tools/mount/cmd_mount.h"

#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/address.h"
#include "base/env/mount_table.h"
#include "fs/views/time_text.h"
#include "fuse/daemon/daemonize.h"
#include "fuse/daemon/mount_process.h"
#include "rpc/unix_socket.h"
#include "table/system_tables.h"
#include "tools/common/command.h"
#include "tools/common/logging.h"
#include "tools/common/output.h"
#include "tools/common/secret.h"
#include "tools/common/settings.h"
#include "tools/mount/mount_options.h"

static const struct flag foreground_flag = {"foreground", 'f', NULL,
                                            "stay in the foreground, and log to standard error"};

struct mounting {
    const struct mount_request *request;
    struct mount *mount;
    struct varve_options options;
};

/* On exFAT, and some shares, a file's mode is whatever the disk was mounted with. */
static bool is_open_to_others(const char *path) {
    char root[PATH_MAX + sizeof "/store"];
    snprintf(root, sizeof root, "%s/store", path);
    struct stat st;
    return stat(root, &st) == 0 && st.st_mode & (S_IRWXG | S_IRWXO);
}

int announce_if_new(struct varve *db, const char *path, vv_error *err) {
    struct varve_status status;
    if (system_outline(db, &status, err) < 0) return vv_error_code(err);
    if (!status.is_new) return 0;
    output_notice("made a new %sstore in %s", status.is_encrypted ? "encrypted " : "", path);
    if (!status.is_encrypted && is_open_to_others(path))
        output_notice("its disk keeps no permissions, so other users can read its files; mount "
                      "that disk with umask=077, or use an encrypted store");
    return 0;
}

static int on_opened(void *context, struct varve *db, vv_error *err) {
    const struct mounting *const m = context;
    secret_forget();
    return mount_is_read_only(m->mount) ? 0 : announce_if_new(db, mount_store(m->mount), err);
}

static void on_attached(void *context) {
    const struct varve_options *const options = &((const struct mounting *)context)->options;
    secret_forget();
    if (options->cache_bytes || options->region_bytes || options->compress_level)
        output_notice("the store is open already, and keeps its cache, compress and region_size");
}

static void on_ready(void *context, int64_t time) {
    const struct mounting *const m = context;
    if (time != VARVE_PRESENT) {
        char printed[TIME_TEXT_SIZE];
        time_format(time, printed);
        output_notice("%s shows %s", mount_dir(m->mount), printed);
    }
    if (!m->request->in_foreground) daemon_detach();
}

static int be_the_daemon(void *context, vv_error *err) {
    struct mounting *const m = context;
    if (m->request->in_foreground)
        logging_to_stderr(LOGGING_PLAIN);
    else
        logging_to_syslog();
    const struct mount_process_hooks hooks = {on_opened, on_attached, on_ready, m};
    const int rc = mount_process_run(m->mount, &m->options, &hooks, err);
    mount_close(m->mount);
    m->mount = NULL;
    return rc;
}

/* This runs before the fork, while there is a terminal to prompt on. A mount that another daemon
 * will serve needs no secret. */
static int find_secret(struct mounting *m, vv_error *err) {
    const int daemon = control_connect(mount_store(m->mount), geteuid(), err);
    if (daemon >= 0) close(daemon);
    /* A mount of the present still asks: that daemon may be about to end, and leave us the store.
     */
    if (daemon >= 0 && mount_is_of_past(m->mount)) secret_stop_asking();
    return secret_for_store(mount_store(m->mount), &m->options.secret, err);
}

/* The daemon of a read-only mount starts writing for the first session that may write. */
static int ask_daemon_to_write(const char *dir, vv_error *err) {
    struct mount_entry mounted = {0};
    if (mount_table_find(dir, &mounted, err) < 0) return vv_error_code(err);
    if (!mounted.is_varve || !mounted.is_read_only || address_is_cluster(mounted.source)) return 0;
    struct varve *db = NULL;
    const int rc = varve_open(dir, &(struct varve_options){.mode = VARVE_OPEN_EXISTING}, &db, err);
    return rc < 0 ? rc : varve_close(db, err);
}

static int remount(const struct mounting *m, vv_error *err) {
    char dir[PATH_MAX];
    if (mount_table_resolve(m->request->dir, dir, err) < 0 ||
        (!mount_is_read_only(m->mount) && ask_daemon_to_write(dir, err) < 0))
        return vv_error_code(err);
    return mount_remount(m->mount, dir, err);
}

/* `mount -a` takes a branch's line for one that is not mounted yet, since the mount table has
 * another source or root for it. */
static bool is_in_place(const struct mounting *m) {
    char store[PATH_MAX];
    char dir[PATH_MAX];
    char root[sizeof "/" MOUNT_BRANCHES_DIR "/" + FS_MAX_BRANCH_NAME];
    struct mount_entry mounted;
    vv_error ignored; /* The usual checks report it. */
    if (m->request->mode != VARVE_OPEN_EXISTING || !mount_branch(m->mount)) return false;
    (void)snprintf(root, sizeof root, "/" MOUNT_BRANCHES_DIR "/%s", mount_branch(m->mount));
    return mount_table_resolve_store(m->request->store, store, &ignored) == 0 &&
           mount_table_resolve(m->request->dir, dir, &ignored) == 0 &&
           mount_table_find(dir, &mounted, &ignored) > 0 && strcmp(mounted.source, store) == 0 &&
           strcmp(mounted.root, root) == 0 && mount_table_is_alive(dir);
}

static int start(struct mounting *m, vv_error *err) {
    const struct mount_request *const request = m->request;
    if (mount_is_remount(m->mount)) return remount(m, err);
    if (is_in_place(m)) return 0;
    if (mount_prepare(m->mount, request->store, request->dir, err) < 0) return vv_error_code(err);
    /* A bind mount has no process to stay in the foreground. */
    const int is_bound = request->in_foreground ? 0 : mount_bind_branch(m->mount, err);
    if (is_bound != 0) return VV_MIN(is_bound, 0);
    if (mount_branch(m->mount)) m->options.mode = VARVE_OPEN_EXISTING;
    if ((address_is_cluster(mount_store(m->mount)) && settings_anchor(err) < 0) ||
        find_secret(m, err) < 0)
        return vv_error_code(err);
    return request->in_foreground ? be_the_daemon(m, err) : daemon_start(be_the_daemon, m, err);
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
               "  branch=NAME             show that branch, whether or not the store is mounted\n"
               "  history_access=WHO      who may read the past: owner, or all whom its\n"
               "                          permissions allowed then and allow now (owner)\n"
               "  allow_suid              let setuid bits and file capabilities take effect\n"
               "  allow_dev               let device nodes be opened\n"
               "  readdir32               let old 32-bit programs list even huge directories\n"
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
