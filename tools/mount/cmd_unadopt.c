/* The steps of an unadoption. The store is only read, and stays mounted until the copy is verified.
 * The staging directory is the only record of progress: it holds the copy and a link to the store,
 * and the link alone says that the copy is in its place. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/env/mount_table.h"
#include "base/size.h"
#include "base/thread.h"
#include "fuse/daemon/requests/store_open.h"
#include "table/authority.h"
#include "table/fsck.h"
#include "tools/common/any_target.h"
#include "tools/common/command.h"
#include "tools/common/control_client.h"
#include "tools/common/output.h"
#include "tools/common/secret.h"
#include "tools/mount/adopt/paths.h"
#include "tools/mount/cmd_unmount.h"
#include "tools/mount/unadopt/boot_entries.h"
#include "tools/mount/unadopt/mirror.h"
#include "tools/mount/unadopt/refusals.h"

#define STAGING_SUFFIX ".unadopting"
#define STRAYS_SUFFIX ".written-meanwhile"

enum {
    MAX_MOUNTED_PASSES = 4,
    QUIET_MS = 1000,    /* Without a change, before unmounting. */
    PATIENCE_MS = 5000, /* For such a moment, in which nothing uses the mount. */
    RETRY_MS = 50,
};

static const struct flag yes_flag = {"yes", 0, NULL, "go on though there are branches"};

struct unadoption {
    bool may_leave_branches;
    struct target target; /* Its store is set for an unmounted folder too, once that is known. */
    struct staging staging;
    struct mirror mirror;
    char strays[PATH_MAX]; /* Empty unless there are any. */
};

static bool is_staged(const struct unadoption *u, const char *name) {
    struct stat unused;
    return fstatat(u->staging.fd, name, &unused, AT_SYMLINK_NOFOLLOW) == 0 || errno != ENOENT;
}

static void start_mirror(struct unadoption *u) {
    u->mirror = (struct mirror){.staging = &u->staging,
                                .target = &u->target,
                                .drops_privileges = extraction_distrusts(u->target.store)};
}

/* ---- While it is mounted ---- */

static int begin_record(const struct unadoption *u, vv_error *err) {
    const struct staging *const s = &u->staging;
    if (staging_remove(s, s->fd, STAGING_STORE, err) < 0) return vv_error_code(err);
    if ((mkdirat(s->fd, STAGING_COPY, S_IRWXU) < 0 && errno != EEXIST) || fsync(s->fd) < 0 ||
        symlinkat(u->target.store, s->fd, STAGING_STORE) < 0 || fsync(s->fd) < 0)
        return vv_fail_errno(err, "write to %s", s->path);
    return 0;
}

static int copy_mounted(struct unadoption *u, struct varve *db, vv_error *err) {
    start_mirror(u);
    for (int pass = 0; pass < MAX_MOUNTED_PASSES && !u->mirror.was_clean; pass++) {
        client_commit_writes(&u->target);
        if (mirror_update(&u->mirror, db, err) < 0) return vv_error_code(err);
    }
    return 0;
}

/* Programs must not take the bare mount point for the folder, and write to it or back it up. */
static void remove_mount_point(const char *dir) {
    (void)rmdir(dir);
}

static bool is_mounted(const struct unadoption *u) {
    struct mount_entry mounted;
    vv_error ignored;
    return mount_table_find(u->target.path, &mounted, &ignored) != 0;
}

/* The kernel unmounts only what nothing uses. A program that keeps coming back to write would find
 * the folder missing, so this waits for a pause in the changes too. */
static int unmount_when_idle(const struct unadoption *u, struct varve *db, vv_error *err) {
    const int64_t deadline_ns = thread_now_ns() + PATIENCE_MS * VV_NS_PER_MS;
    for (;; thread_sleep_ms(RETRY_MS)) {
        const bool is_last_try = thread_now_ns() >= deadline_ns;
        const bool is_quiet = varve_last_commit(db) <= varve_time_ago(db, QUIET_MS * VV_NS_PER_MS);
        const int rc = is_quiet ? unmount_run(&u->target, remove_mount_point, err)
                                : vv_fail(err, -EBUSY, "%s keeps changing; stop what writes to it",
                                          u->target.path);
        if (rc != -EBUSY || is_last_try || !is_mounted(u)) return rc;
    }
}

static int explain_while_mounted(const struct unadoption *u, vv_error *err) {
    const vv_error cause = *err;
    if (cause.code != -ENOSPC && cause.code != -EDQUOT) {
        return vv_fail(
            err, cause.code,
            "%s; it is still mounted, and running this again goes on with the copy in %s",
            cause.msg, u->staging.path);
    }
    if (staging_delete(&u->staging, err) < 0) return vv_error_code(err);
    return vv_fail(err, cause.code,
                   "a plain copy of %s does not fit beside it, so it stays mounted; make room, or "
                   "copy it to another disk with 'varve restore --to'",
                   u->target.path);
}

static int explain_while_unmounted(const struct unadoption *u, vv_error *err) {
    return vv_wrap(
        err,
        "%s is unmounted, with all its files in the store; fix this and run it again, or "
        "mount %s to go back",
        u->target.path, u->target.store);
}

static int copy_and_unmount(struct unadoption *u, const char *staging, vv_error *err) {
    struct varve *db = NULL;
    int rc = refusals_check_mount(&u->target, err);
    if (rc == 0)
        rc = varve_open(u->target.path, &(struct varve_options){.read_only = true}, &db, err);
    if (rc == 0) rc = refusals_check_store(&u->target, db, err);
    if (rc == 0 && !u->may_leave_branches) rc = refusals_check_branches(db, err);
    if (rc == 0) rc = staging_open(staging, &u->staging, err);
    if (rc == 0 && (begin_record(u, err) < 0 || copy_mounted(u, db, err) < 0 ||
                    unmount_when_idle(u, db, err) < 0))
        rc = is_mounted(u) ? explain_while_mounted(u, err) : explain_while_unmounted(u, err);
    vv_error ignored; /* The session has ended with the daemon. */
    (void)store_close(db, 0, &ignored);
    return rc;
}

/* ---- Once it is unmounted ---- */

/* What a program wrote to the bare mount point is in no store, and must not be lost. */
static int set_strays_aside(struct unadoption *u, vv_error *err) {
    if (paths_add_suffix(u->target.path, STRAYS_SUFFIX "-XXXXXX", u->strays, err) < 0)
        return vv_error_code(err);
    if (!mkdtemp(u->strays)) return vv_fail_errno(err, "make %s", u->strays);
    if (paths_move(u->target.path, u->strays, err) == 0) return 0;
    (void)rmdir(u->strays);
    return vv_error_code(err);
}

static int publish(struct unadoption *u, vv_error *err) {
    const int rc = staging_publish(&u->staging, STAGING_COPY, u->target.path, err);
    if (rc != -EEXIST) return rc;
    if (set_strays_aside(u, err) < 0) return vv_error_code(err);
    output_notice("what was written to %s while it was unmounted is in %s; move it back by hand",
                  u->target.path, u->strays);
    return staging_publish(&u->staging, STAGING_COPY, u->target.path, err);
}

/* Holding the store shows that no mount of it is left, so nothing can change it any more. */
static int catch_up_and_publish(struct unadoption *u, vv_error *err) {
    const char *const store = u->target.store;
    struct varve_options options = {.read_only = true, .purpose = "unadopting a folder"};
    struct varve *db = NULL;
    int rc = store_is_encrypted(store) ? secret_for_encrypted_store(&options.secret, err) : 0;
    if (rc == 0) rc = store_open(store, options, &db, err);
    if (rc == 0) rc = fsck_require_finished(db, err);
    while (rc == 0 && !mirror_is_current(&u->mirror, db)) rc = mirror_update(&u->mirror, db, err);
    if (rc == 0) rc = publish(u, err);
    vv_error ignored; /* It has only been read. */
    (void)store_close(db, 0, &ignored);
    return rc < 0 ? explain_while_unmounted(u, err) : 0;
}

/* Takes up an unadoption that was interrupted after it had unmounted the folder. */
static int resume(struct unadoption *u, const char *staging, vv_error *err) {
    char *const store = memset(u->target.store, 0, sizeof u->target.store);
    if (is_mounted(u) || access(staging, F_OK) < 0)
        return any_target_fail_not_mount_point(u->target.path, err);
    if (staging_open(staging, &u->staging, err) < 0) return vv_error_code(err);
    if (!is_staged(u, STAGING_STORE)) { /* It was at its very start, or at its very end. */
        if (!is_staged(u, STAGING_COPY) && access(u->target.path, F_OK) == 0 &&
            !directory_is_empty(u->target.path))
            return 0;
        return vv_fail(err, -EINVAL, "%s is not mounted; mount it, and run this again",
                       u->target.path);
    }
    if (readlinkat(u->staging.fd, STAGING_STORE, store, sizeof u->target.store - 1) < 0)
        return vv_fail_errno(err, "read %s/" STAGING_STORE, staging);
    start_mirror(u);
    return is_staged(u, STAGING_COPY) ? catch_up_and_publish(u, err) : 0;
}

static void conclude(const struct unadoption *u) {
    const char *const dir = u->target.path;
    const char *const store = u->target.store;
    const struct amount amount = u->mirror.amount;
    if (amount.items == 0) {
        output_notice("%s is a plain folder already", dir);
    } else {
        output_notice("%s is now a plain folder: %" PRIu64 " files and %s, copied and verified",
                      dir, amount.items - 1, size_format(amount.bytes).text);
    }
    if (!*store) return;
    if (store_is_encrypted(store)) output_notice("unlike the store, the folder is not encrypted");
    output_notice("its history, snapshots, branches and tables remain in %s; mount that elsewhere "
                  "to read them, and delete it when you are content",
                  store);
    boot_entries_report(dir);
}

static int unadopt(struct unadoption *u, const char *operand, vv_error *err) {
    char dir[PATH_MAX];
    char staging[PATH_MAX];
    /* DIR is never a store, so a colon in it does not make it remote. */
    if (authority_check(authority_of_self(), "unadopt", err) < 0 ||
        mount_table_resolve(operand, dir, err) < 0 || target_find(dir, &u->target, err) < 0 ||
        paths_add_suffix(dir, STAGING_SUFFIX, staging, err) < 0 ||
        (u->target.is_mount && secret_file() && store_is_encrypted(u->target.store) &&
         secret_for_encrypted_store(&(vv_slice){0}, err) < 0))
        return vv_error_code(err);
    /* This process would keep it mounted too. The key file, whose path may be relative, is read. */
    if (u->target.is_mount && chdir("/") < 0) return vv_fail_errno(err, "go to /");
    if (u->target.is_mount
            ? copy_and_unmount(u, staging, err) < 0 || catch_up_and_publish(u, err) < 0
            : resume(u, staging, err) < 0)
        return vv_error_code(err);
    conclude(u);
    return staging_delete(&u->staging, err);
}

static int run(const struct arguments *arguments, vv_error *err) {
    struct unadoption u = {.may_leave_branches = arguments_find(arguments, &yes_flag) != NULL,
                           .staging = {.fd = -1, .scratch_fd = -1}};
    const int rc = unadopt(&u, arguments->operands[0], err);
    secret_forget();
    mirror_free(&u.mirror);
    staging_close(&u.staging);
    return rc;
}

const struct command unadopt_command = {
    .name = "unadopt",
    .operands = {"DIR"},
    .flags = {&yes_flag},
    .summary = "turn a mount back into a plain folder",
    .details =
        "Copies the present files of the mount on DIR into DIR" STAGING_SUFFIX ", verifies the\n"
        "copy, unmounts DIR, and puts the copy in its place. Programs may go on working\n"
        "until the unmount. The store, with all history, stays as it is. If it is\n"
        "interrupted, run it again. Branches are not copied, so with any it needs --yes.",
    .example = "varve unadopt ~/work",
    .run = run,
};
