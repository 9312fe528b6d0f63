/* The steps of an adoption. The original is only ever renamed, and the store gets its name last. */
#include <inttypes.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/env/mount_table.h"
#include "base/size.h"
#include "fs/history/dir_policies.h"
#include "fuse/daemon/requests/store_open.h"
#include "tools/common/command.h"
#include "tools/common/output.h"
#include "tools/common/secret.h"
#include "tools/mount/adopt/pass.h"
#include "tools/mount/adopt/paths.h"
#include "tools/mount/adopt/survey.h"
#include "tools/mount/cmd_mount.h"
#include "tools/mount/mount_options.h"

static const struct flag store_flag = {"store", 0, "STORE",
                                       "where to make the store (DIR" STORE_SUFFIX ")"};

static const struct flag ignore_flag = {
    "ignore", 0, "GLOB", "keep no history in directories of this name; may be repeated"};

/* ---- The line for /etc/fstab ---- */

static void print_escaped(const char *text) {
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        printf(*c > ' ' && *c <= '~' && *c != '\\' ? "%c" : "\\%03o", *c);
    }
}

/* Prints, on standard output, the line that mounts `store` on `dir` at boot for the present user.
 * `options` is a list with commas. The line is printable ASCII, whatever the paths hold. */
static void fstab_print_line(const char *store, const char *dir, const char *options) {
    print_escaped(store);
    putchar(' ');
    print_escaped(dir);
    fputs(" " MOUNT_TYPE " ", stdout);
    print_escaped(options);
    char key_file[PATH_MAX]; /* A boot needs the absolute path. The last key_file counts. */
    if (secret_file() && realpath(secret_file(), key_file)) {
        fputs(",key_file=", stdout);
        print_escaped(key_file);
    }
    /* Otherwise the daemon would be root's, and the mount closed to this user. */
    const struct passwd *const user = geteuid() == 0 ? NULL : getpwuid(geteuid());
    if (user) {
        fputs(",setuid=", stdout);
        print_escaped(user->pw_name);
    }
    puts(",nofail 0 0");
}

/* ---- The steps ---- */

struct adoption {
    struct paths paths;
    char *mount_options;
    struct globs ignored;
    bool withholds_privileges; /* The folder's filesystem allows suid or dev, and the mount not. */
    struct varve_options store_options;
    struct survey survey;
    struct varve *db; /* These two are NULL between the steps. */
    struct fs *fs;
};

static int open_copy(struct adoption *a, const char *path, enum varve_open_mode mode,
                     vv_error *err) {
    struct varve_options options = a->store_options;
    options.mode = mode;
    options.lock_wait_ms = STORE_WAIT_MS;
    options.exclusive = true;
    options.purpose = "adopting a folder";
    if (secret_for_store(path, &options.secret, err) < 0) return vv_error_code(err);
    /* Another user may have made it since paths_find_stage looked. */
    if (varve_open(path, &options, &a->db, err) < 0 || paths_check_owner(path, err) < 0) {
        return vv_error_code(err);
    }
    return fs_open(a->db, &a->fs, err);
}

/* Returns `rc`, the outcome so far, unless that is 0. */
static int close_copy(struct adoption *a, int rc, vv_error *err) {
    vv_error closing;
    if (fs_close(a->fs, &closing) < 0 && rc == 0) rc = vv_fail_as(err, &closing);
    rc = store_close(a->db, rc, err);
    a->fs = NULL;
    a->db = NULL;
    return rc;
}

/* Moves the original back. Holding the staged store's lock shows that no other adoption is at this
 * very step. */
static int put_back(struct adoption *a, vv_error *err) {
    int rc = open_copy(a, a->paths.staged, VARVE_OPEN_EXISTING, err);
    if (rc == 0) rc = paths_move(a->paths.aside, a->paths.dir, err);
    return close_copy(a, rc, err);
}

/* The space that it needs is not known beforehand, since the store compresses and deduplicates. */
static int make_staged_copy(struct adoption *a, vv_error *err) {
    const struct paths *const p = &a->paths;
    int rc = open_copy(a, p->staged, VARVE_OPEN_OR_CREATE, err);
    const bool is_ours = a->db != NULL;
    if (rc == 0) rc = ignoring_set_rules(a->fs, a->ignored, err);
    if (rc == 0) rc = copy_folder(a->fs, p->dir, a->survey.amount, err);
    rc = close_copy(a, rc, err);
    if (rc != -ENOSPC && rc != -EDQUOT) return rc;
    if (is_ours && paths_discard_staged(p, err) < 0) return vv_error_code(err);
    return vv_fail(err, rc,
                   "the %s in %s do not fit in %s; make room, or choose another disk with --store",
                   size_format(a->survey.amount.bytes).text, p->dir, p->store);
}

/* Once the original is out of everybody's way, a last look shows whether it changed since the
 * first, and so whether the copy is still right. */
static int swap(struct adoption *a, vv_error *err) {
    const struct paths *const p = &a->paths;
    if (paths_move(p->dir, p->aside, err) < 0) return vv_error_code(err);
    struct survey last;
    int rc = survey_folder(p->aside, a->ignored, &last, err);
    if (rc == 0 && last.fingerprint != a->survey.fingerprint) {
        rc = vv_fail(err, -EAGAIN, "%s changed while it was being copied", p->dir);
    }
    if (rc == 0) return paths_move(p->staged, p->store, err);
    vv_error stuck;
    if (paths_move(p->aside, p->dir, &stuck) == 0) return rc;
    return vv_fail(err, stuck.code, "the original is whole, but has to be moved back: %s",
                   stuck.msg);
}

static int copy_and_swap(struct adoption *a, vv_error *err) {
    int rc = survey_folder(a->paths.dir, a->ignored, &a->survey, err);
    if (rc == 0) rc = make_staged_copy(a, err);
    /* Reopen it, so that the comparison reads the disk and not the cache. */
    if (rc == 0) rc = open_copy(a, a->paths.staged, VARVE_OPEN_EXISTING, err);
    if (rc == 0) rc = verify_folder(a->fs, a->paths.dir, a->survey.amount, err);
    if (rc == 0) rc = swap(a, err);
    rc = close_copy(a, rc, err);
    if (rc != -EAGAIN) return rc;
    const vv_error cause = *err;
    return vv_fail(err, rc, "%s; stop what is changing the folder, and run this again", cause.msg);
}

/* The user is about to hear that the original can go, and a store of the right name does not prove
 * that. */
static int verify_again(struct adoption *a, vv_error *err) {
    int rc = survey_folder(a->paths.aside, a->ignored, &a->survey, err);
    if (rc == 0) rc = open_copy(a, a->paths.store, VARVE_OPEN_EXISTING, err);
    if (rc == 0) rc = verify_folder(a->fs, a->paths.aside, a->survey.amount, err);
    rc = close_copy(a, rc, err);
    if (rc != -EAGAIN) return rc;
    return vv_wrap(
        err, "%s exists already; mount it with 'varve mount', or name a new store with --store",
        a->paths.store);
}

/* Whoever could use the folder can use the mount. Only root may grant that. */
static int choose_options(struct adoption *a, const char *original,
                          const struct arguments *arguments, vv_error *err) {
    struct statvfs volume = {.f_flag = ST_NOSUID | ST_NODEV};
    const bool is_root = geteuid() == 0;
    if (is_root && statvfs(original, &volume) < 0) return vv_fail_errno(err, "%s", original);
    char usual[sizeof "allow_other,noexec"];
    snprintf(usual, sizeof usual, "%s%s", is_root ? "allow_other" : "defaults",
             volume.f_flag & ST_NOEXEC ? ",noexec" : "");
    char *const given = mount_options_join(usual, arguments);
    if (given) a->mount_options = mount_options_respell_privileges(given, PRIVILEGES_FOR_FSTAB);
    free(given);
    if (!a->mount_options) return vv_fail_memory(err);
    struct mount *trial = NULL;
    int rc = mount_new(&trial, err);
    if (rc == 0) rc = mount_options_apply(a->mount_options, false, &a->store_options, trial, err);
    if (rc == 0 && (mount_is_of_past(trial) || mount_is_remount(trial))) {
        rc = vv_fail(err, -EINVAL, "adopt makes a new mount of the present; leave out '%s'",
                     mount_is_remount(trial) ? "remount" : "at=");
    }
    a->withholds_privileges =
        rc == 0 && ~volume.f_flag & (ST_NOSUID | ST_NODEV) && !mount_grants_privileges(trial);
    mount_close(trial);
    return rc;
}

/* Each step leaves a stage that a rerun knows. A store from an earlier run may have gained a
 * history since, so it does not get the staged name again, under which it could be deleted. */
static int roll_back(const struct paths *p, enum stage began_at, vv_error *err) {
    const bool is_new = began_at != STAGE_STORED;
    vv_error stuck;
    if ((rmdir(p->dir) < 0 && errno != ENOENT) ||
        (is_new && paths_move(p->store, p->staged, &stuck) < 0) ||
        paths_move(p->aside, p->dir, &stuck) < 0) {
        return vv_wrap(err,
                       "the files are in the store, and the original is %s; run this again after "
                       "fixing this",
                       p->aside);
    }
    if (is_new)
        return vv_wrap(err, "the folder is back in place; run this again after fixing this");
    return vv_wrap(err, "the folder is back in place, and %s holds a copy", p->store);
}

static int mount_copy(const struct adoption *a, enum stage began_at, vv_error *err) {
    const struct paths *const p = &a->paths;
    const struct mount_request request = {
        .store = p->store, .dir = p->dir, .options = a->mount_options, .mode = VARVE_OPEN_EXISTING};
    if (paths_make_mount_point(p, err) < 0 || mount_run(&request, err) < 0) {
        return roll_back(p, began_at, err);
    }
    output_notice("%s is now on varve: %" PRIu64 " files and %s, copied to %s and verified", p->dir,
                  a->survey.amount.items - 1, size_format(a->survey.amount.bytes).text, p->store);
    output_notice("the original is %s; delete it when you are content", p->aside);
    output_notice("shells and programs that were in the folder are still in the original");
    return 0;
}

static int adopt(struct adoption *a, const struct arguments *arguments, vv_error *err) {
    const struct paths *const p = &a->paths;
    enum stage stage;
    if (paths_find_stage(p, &stage, err) < 0) return vv_error_code(err);
    const bool is_aside = stage == STAGE_SET_ASIDE || stage == STAGE_STORED;
    if (choose_options(a, is_aside ? p->aside : p->dir, arguments, err) < 0 ||
        (stage == STAGE_SET_ASIDE && put_back(a, err) < 0)) {
        return vv_error_code(err);
    }
    if (stage == STAGE_MOUNTED) {
        output_notice("%s is on varve already", p->dir);
    } else if ((stage == STAGE_STORED ? verify_again(a, err) : copy_and_swap(a, err)) < 0 ||
               mount_copy(a, stage, err) < 0) {
        return vv_error_code(err);
    }
    if (a->withholds_privileges && a->survey.has_privileged_files) {
        output_notice("its setuid programs and devices take effect only once it is mounted with "
                      "allow_suid and allow_dev");
    }
    if (a->ignored.len > 0 && (stage == STAGE_STORED || stage == STAGE_MOUNTED))
        output_notice("the store was made earlier, and keeps its rules; see 'varve ignore list'");
    generated_point_out(&a->survey.generated, p->dir);
    output_notice("to mount it at boot, add this line to /etc/fstab:");
    fstab_print_line(p->store, p->dir, a->mount_options);
    return 0;
}

static int read_globs(const struct arguments *arguments, struct globs *out, vv_error *err) {
    out->at = calloc(arguments->flags.len + 1, sizeof *out->at);
    if (!out->at) return vv_fail_memory(err);
    for (size_t i = 0; i < arguments->flags.len; i++) {
        const struct given_flag *const given = &arguments->flags.at[i];
        if (given->flag != &ignore_flag) continue;
        if (ignore_rule_check(given->value, err) < 0) return vv_error_code(err);
        out->at[out->len++] = given->value;
    }
    return 0;
}

static int run(const struct arguments *arguments, vv_error *err) {
    const char *const store = arguments_value(arguments, &store_flag);
    struct adoption a = {0};
    int rc = read_globs(arguments, &a.ignored, err);
    if (rc == 0) rc = paths_resolve(arguments->operands[0], store, &a.paths, err);
    if (rc == 0) rc = adopt(&a, arguments, err);
    free(a.mount_options);
    free(a.ignored.at);
    return rc;
}

const struct command adopt_command = {
    .name = "adopt",
    .operands = {"DIR"},
    .flags = {&store_flag, &ignore_flag, &options_flag},
    .summary = "put an existing folder under varve, in place",
    .details = "Copies DIR into a new store, verifies the copy, renames the original to\n"
               "DIR" ASIDE_SUFFIX ", and mounts the store on DIR. Deletes nothing. If it is\n"
               "interrupted, run it again. Prints the line that /etc/fstab needs.\n"
               "Directories that --ignore names are copied too, but keep no history.",
    .example = "varve adopt ~/work --ignore node_modules --ignore .venv",
    .run = run,
};
