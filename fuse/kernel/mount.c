#include "fuse/kernel/mount.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/env/mount_table.h"
#include "base/log.h"
#include "base/thread.h"
#include "fs/core/fault.h"
#include "fs/core/rows.h"
#include "fs/views/instants.h"
#include "fuse/kernel/branch_bind.h"
#include "fuse/kernel/branch_trees.h"
#include "fuse/kernel/handshake.h"
#include "fuse/kernel/loop.h"
#include "fuse/kernel/mappings.h"
#include "fuse/kernel/mount_context.h"
#include "fuse/kernel/mount_point.h"
#include "fuse/kernel/options.h"
#include "fuse/kernel/proofs.h"
#include "fuse/kernel/requests.h"

struct mount {
    char store[PATH_MAX];
    char dir[PATH_MAX];
    struct kernel_options options;
    bool replaces_dead_mount;
    bool is_attached; /* By this process. */
    struct mount_context context;

    int64_t time;
    struct varve_pin *pin;
    struct loop *loop;
};

int mount_new(struct mount **out, vv_error *err) {
    struct mount *const m = calloc(1, sizeof *m);
    if (m) m->context.prefill = prefill_new();
    if (!m || !m->context.prefill) {
        free(m);
        return vv_fail_memory(err);
    }
    m->options = KERNEL_OPTIONS_DEFAULT;
    m->context.dir = m->dir;
    *out = m;
    return 0;
}

int mount_add_option(struct mount *m, const char *option, vv_error *err) {
    return kernel_options_add(&m->options, option, err);
}

bool mount_is_read_only(const struct mount *m) {
    return m->options.flags & MS_RDONLY;
}

bool mount_is_of_past(const struct mount *m) {
    return m->options.at != NULL;
}

const char *mount_branch(const struct mount *m) {
    return m->options.branch;
}

bool mount_grants_privileges(const struct mount *m) {
    return ~m->options.flags & (MS_NOSUID | MS_NODEV);
}

const char *mount_options(const struct mount *m) {
    return m->options.given ? m->options.given : "";
}

bool mount_is_remount(const struct mount *m) {
    return m->options.flags & MS_REMOUNT;
}

int mount_remount(const struct mount *m, const char *dir, vv_error *err) {
    char resolved[PATH_MAX];
    if (mount_table_resolve(dir, resolved, err) < 0) return vv_error_code(err);
    return mount_point_remount(resolved, &m->options, err);
}

int mount_prepare(struct mount *m, const char *store, const char *dir, vv_error *err) {
    if (mount_table_resolve_store(store, m->store, err) < 0 ||
        mount_table_resolve(dir, m->dir, err) < 0)
        return vv_error_code(err);
    const int rc = mount_point_check(m->store, m->dir, err);
    m->replaces_dead_mount = rc > 0;
    return VV_MIN(rc, 0);
}

const char *mount_store(const struct mount *m) {
    return m->store;
}

const char *mount_dir(const struct mount *m) {
    return m->dir;
}

/* ---- Attaching ---- */

/* While this is set, libfuse's messages go into it, to become the cause in our own error. */
static _Thread_local vv_error *libfuse_error;

VV_PRINTF(2, 0)
static void on_libfuse_log(enum fuse_log_level level, const char *format, va_list args) {
    char line[sizeof libfuse_error->msg];
    (void)vsnprintf(line, sizeof line, format, args);
    line[strcspn(line, "\n")] = '\0';
    if (libfuse_error)
        vv_error_set(libfuse_error, -EIO, "%s", line);
    else
        vv_log(level <= FUSE_LOG_WARNING ? VV_LOG_WARNING : VV_LOG_INFO, "%s", line);
}

static int new_session(struct mount *m, vv_error *err) {
    if (kernel_options_finish(&m->options, m->store, err) < 0) return vv_error_code(err);
    char *argv[] = {(char[]){MOUNT_SUBTYPE}, (char[]){"-o"}, m->options.list, NULL};
    struct fuse_args args = FUSE_ARGS_INIT(VV_COUNT(argv) - 1, argv);
    vv_error_set(err, -ENOMEM, "out of memory");
    libfuse_error = err;
    fuse_set_log_func(on_libfuse_log);
    const struct fuse_lowlevel_ops handlers = dispatch_handlers();
    m->context.session = fuse_session_new(&args, &handlers, sizeof handlers, &m->context);
    libfuse_error = NULL;
    fuse_opt_free_args(&args);
    return m->context.session ? 0 : vv_wrap(err, "cannot mount on %s", m->dir);
}

static int mount_session(struct mount *m, vv_error *err) {
    vv_error_set(err, -EPERM, "fusermount3 refused, or is missing");
    libfuse_error = err;
    m->is_attached = fuse_session_mount(m->context.session, m->dir) == 0;
    libfuse_error = NULL;
    if (!m->is_attached) return vv_wrap(err, "cannot mount on %s", m->dir);

    const int fd = fuse_session_fd(m->context.session);
    if (fcntl(fd, F_SETFL, O_NONBLOCK) < 0) return vv_fail_errno(err, "set up /dev/fuse");
    return handshake_prepare(m->context.session, fd, err);
}

/* The directory under a dead mount can be checked only once that mount has gone. */
static int clear_dead_mounts(struct mount *m, vv_error *err) {
    while (m->replaces_dead_mount) {
        int rc = mount_table_unmount(m->dir, UNMOUNT_LAZILY, err);
        if (rc == 0) rc = mount_point_check(m->store, m->dir, err);
        if (rc < 0) return rc;
        m->replaces_dead_mount = rc > 0;
    }
    return 0;
}

int mount_bind_branch(struct mount *m, vv_error *err) {
    char root[PATH_MAX];
    const int found = branch_bind_find(m->store, &m->options, root, err);
    if (found <= 0) return found;
    if (clear_dead_mounts(m, err) < 0) return vv_error_code(err);
    return branch_bind(root, m->dir, &m->options, err);
}

int mount_attach(struct mount *m, vv_error *err) {
    if (clear_dead_mounts(m, err) < 0 || new_session(m, err) < 0 || mount_session(m, err) < 0)
        return vv_error_code(err);
    struct mount_entry mounted;
    const int found = mount_table_find(m->dir, &mounted, err);
    if (found > 0) m->context.device = mounted.device;
    return VV_MIN(found, 0);
}

struct mount_connection mount_connection(const struct mount *m) {
    return (struct mount_connection){fuse_session_fd(m->context.session), m->store, m->dir,
                                     m->context.device, m->context.has_foreign_pids};
}

int mount_inherit(struct mount *m, const struct mount_connection *connection, vv_error *err) {
    (void)snprintf(m->store, sizeof m->store, "%s", connection->store);
    (void)snprintf(m->dir, sizeof m->dir, "%s", connection->dir);
    m->context.device = connection->device;
    m->context.has_foreign_pids = connection->has_foreign_pids;
    if (new_session(m, err) < 0) return vv_error_code(err);
    const int fd = fcntl(connection->fd, F_DUPFD_CLOEXEC, 0);
    if (fd < 0) return vv_fail_errno(err, "take over /dev/fuse");
    const int rc = handshake_prepare(m->context.session, fd, err);
    if (rc < 0) close(fd);
    return rc;
}

/* Ends the connection, and leaves in its place a descriptor that polls as an error. libfuse takes
 * that to mean that there is nothing left to unmount. */
static bool hang_up(int fd) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0) return false;
    const bool replaced = dup3(ends[1], fd, O_CLOEXEC) >= 0;
    close(ends[0]);
    close(ends[1]);
    return replaced;
}

/* libfuse unmounts by path, and after a lazy unmount that path may be another mount's. */
void mount_detach(struct mount *m) {
    if (!m->is_attached) return;
    m->is_attached = false;
    struct mount_entry top;
    vv_error ignored;
    const int found = mount_table_find(m->dir, &top, &ignored);
    const dev_t ours = m->context.device;
    const bool may_be_ours = found < 0 || (found && top.is_varve && (!ours || top.device == ours));
    if (may_be_ours || hang_up(fuse_session_fd(m->context.session)))
        fuse_session_unmount(m->context.session);
}

void mount_abandon(struct mount *m) {
    if (m->is_attached && hang_up(fuse_session_fd(m->context.session)))
        fuse_session_unmount(m->context.session);
    m->is_attached = false;
}

/* ---- Serving ---- */

static int receive_request(void *context, void *buffer) {
    const struct mount *const m = context;
    return fuse_session_receive_buf(m->context.session, buffer);
}

static void serve_request(void *context, void *buffer) {
    struct mount *const m = context;
    const enum request_kind kind = request_kind_of(((const struct fuse_buf *)buffer)->mem);
    const int64_t start_ns = thread_now_ns();
    dispatch_request(&m->context, buffer);
    latency_add(&mounts_latencies(m->context.all)->of[kind],
                (uint64_t)(thread_now_ns() - start_ns));
}

static void release_buffer(void *buffer) {
    free(((struct fuse_buf *)buffer)->mem);
}

static int open_past(struct mount *m, struct view_rules *rules, vv_error *err) {
    const char *const at = m->options.at;
    struct fs *const fs = m->context.root.fs;
    const int is_name =
        m->options.at_date ? instant_find_snapshot(fs_rows(fs)->db, at, &m->time, err) : 1;
    if (is_name < 0 ||
        instant_pin(fs, is_name ? at : m->options.at_date, &m->time, &m->pin, err) < 0)
        return vv_wrap(err, "cannot mount as of '%s'", at);
    rules->time = m->time;
    return 0;
}

static int open_present(struct mount_context *mnt, struct view_rules *rules, vv_error *err) {
    if (mnt->root.is_branch && mounts_claim_home(mnt->all, mnt, err) < 0) return vv_error_code(err);
    if (!mnt->root.is_branch) fault_set_mount_point(mnt->root.fs, mnt->dir);
    return mounts_view_numbers(mnt->all, &rules->numbers, err);
}

static int open_trees(struct mount *m, vv_error *err) {
    struct mount_context *const mnt = &m->context;
    struct tree *const root = &mnt->root;
    const bool is_present = !mount_is_of_past(m);
    struct view_rules rules = kernel_options_view_rules(&m->options, VARVE_PRESENT);
    struct fs *fs = NULL;
    if (fs_branch_open(mounts_fs(mnt->all), m->options.branch, &fs, err) < 0 ||
        tree_open(root, mnt, fs, is_present, err) < 0 ||
        (is_present ? open_present(mnt, &rules, err) : open_past(m, &rules, err)) < 0 ||
        views_open(fs_rows(fs)->db, fs, rules, &root->views, err) < 0)
        return vv_error_code(err);
    if (!is_present || root->is_branch) return 0;
    if (branch_trees_open(root, &mnt->branches, err) < 0) return vv_error_code(err);
    return tables_open(fs, views_held_times(root->views), rules.is_shared, &mnt->tables, err);
}

static void close_trees(struct mount *m) {
    struct mount_context *const mnt = &m->context;
    tables_close(mnt->tables);
    branch_trees_close(mnt->branches);
    varve_unpin(m->pin);
    tree_close(&mnt->root);
    mounts_leave_home(mnt->all, mnt);
    mnt->all = NULL;
}

int mount_join(struct mount *m, struct mounts *all, vv_error *err) {
    m->context.all = all;
    m->context.has_only_short_offsets = m->options.has_only_short_offsets;
    m->context.admits_others = m->options.allows_others && m->options.is_history_shared;
    m->context.syncs_names = m->options.flags & (MS_SYNCHRONOUS | MS_DIRSYNC);
    if (open_trees(m, err) < 0) {
        close_trees(m);
        return vv_error_code(err);
    }
    if (m->context.admits_others) mounts_proofs(all)->is_offered = true;
    mounts_add(all, &m->context);
    return 0;
}

int64_t mount_time(const struct mount *m) {
    return m->time;
}

int mount_serve(struct mount *m, vv_error *err) {
    const struct loop_source source = {.fd = fuse_session_fd(m->context.session),
                                       .context = m,
                                       .buffer_bytes = sizeof(struct fuse_buf),
                                       .receive = receive_request,
                                       .serve = serve_request,
                                       .release = release_buffer};
    return loop_start(&source, &m->loop, err);
}

int mount_end_fd(const struct mount *m) {
    return loop_end_fd(m->loop);
}

int mount_write_back(struct mount *mount, vv_error *err) {
    const struct mount_connection connection = mount_connection(mount);
    const bool has_ended = poll(&(struct pollfd){.fd = connection.fd}, 1, 0) > 0;
    if (has_ended || mount_is_of_past(mount)) return 0;
    const int rc = mounts_write_back_all(&mount->context, err);
    return rc < 0 ? vv_wrap(err, "stores to mapped files in %s may be lost", connection.dir) : 0;
}

int mount_stop(struct mount *m, vv_error *err) {
    if (!m->context.all) return 0;
    mounts_remove(m->context.all, &m->context);
    mappings_stop_evicting(&m->context);
    const int rc = m->loop ? loop_stop(m->loop, err) : 0;
    close_trees(m);
    return rc;
}

void mount_close(struct mount *m) {
    if (!m) return;
    VV_ASSERT(!m->context.all);
    mount_detach(m);
    if (m->context.session) fuse_session_destroy(m->context.session);
    kernel_options_free(&m->options);
    prefill_free(m->context.prefill);
    free(m);
}
