#include "tools/mount/unadopt/refusals.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/env/dir_lock.h"
#include "base/env/mount_table.h"
#include "fs/core/branch_rows.h"
#include "fuse/daemon/requests/store_open.h"
#include "tools/common/control_client.h"
#include "tools/common/output.h"
#include "tools/common/processes.h"
#include "tools/common/secret.h"
#include "tools/mount/adopt/paths.h"
#include "tools/mount/unadopt/boot_entries.h"

#define COPY_INSTEAD "copy the files out with 'varve restore --to'"

static int check_kind(const struct target *target, vv_error *err) {
    const char *const dir = target->path;
    if (target->is_dead) {
        return vv_fail(err, -ENOTCONN,
                       "the daemon of %s has died; mount it again, and then run this", dir);
    }
    if (target->is_cluster)
        return vv_fail(err, -EINVAL, "%s is a cluster's, which others share; " COPY_INSTEAD, dir);
    if (target->is_read_only)
        return vv_fail(err, -EROFS, "%s is read-only, and may show the past; " COPY_INSTEAD, dir);
    return 0;
}

/* A sandbox may be able to write the mount, but cannot write the store. */
static int check_authority(const struct target *target, vv_error *err) {
    const int dir_fd = open(target->store, O_PATH | O_DIRECTORY | O_CLOEXEC);
    const int proof_fd = dir_fd < 0 ? -1 : dir_lock_open_proof(dir_fd);
    if (dir_fd >= 0) close(dir_fd);
    if (proof_fd >= 0) return close(proof_fd), 0;
    return vv_fail(err, -EPERM,
                   "cannot unadopt without the right to write %s; run this as its owner, outside "
                   "any sandbox",
                   target->store);
}

struct neighbours {
    const struct target *target;
    struct mount_entry own;
    vv_error *err;
};

static int check_neighbour(void *context, const struct mount_entry *mount) {
    const struct neighbours *const n = context;
    const char *const dir = n->target->path;
    if (mount->id == n->own.id) return 0;
    if (mount->parent_id == n->own.id)
        return vv_fail(n->err, -EBUSY, "%s is a mount point; unmount it first", mount->dir);
    if (mount->id == n->own.parent_id && strcmp(mount->dir, dir) == 0) {
        return vv_fail(n->err, -EBUSY, "%s covers %s; %s", dir,
                       mount->is_automount ? "an automount" : "another mount",
                       mount->is_automount ? "stop that, and mount it by hand" : COPY_INSTEAD);
    }
    if (!mount->is_varve || strcmp(mount->source, n->target->store) != 0) return 0;
    return vv_fail(n->err, -EBUSY, "its store is also mounted on %s; unmount that first",
                   mount->dir);
}

static int check_other_mounts(const struct target *target, vv_error *err) {
    struct neighbours n = {.target = target, .err = err};
    if (mount_table_find(target->path, &n.own, err) < 0) return vv_error_code(err);
    if (strcmp(n.own.root, "/") != 0) {
        return vv_fail(err, -EINVAL, "%s shows only a part of its store; " COPY_INSTEAD,
                       target->path);
    }
    if (mount_table_visit(MOUNT_TABLE_OWN, check_neighbour, &n, err) < 0) return vv_error_code(err);
    char dir[PATH_MAX];
    const pid_t pid = processes_find_other_mount(target->path, dir);
    if (!pid) return 0;
    return vv_fail(err, -EBUSY,
                   "%s has it mounted on %s, in another mount namespace; stop that first",
                   process_name(pid).text, dir);
}

/* Others can still leave while the copy is being made, but the caller's shell is waiting for us. */
static int check_working_directories(const char *dir, vv_error *err) {
    pid_t pid = processes_find_caller_in(dir);
    if (pid) {
        return vv_fail(err, -EBUSY,
                       "%s is in %s, which keeps that mounted; cd out of it, and run this again",
                       process_name(pid).text, dir);
    }
    pid = processes_find_working_in(dir);
    if (pid) {
        output_notice("%s works in the folder, and has to leave before the copy is done",
                      process_name(pid).text);
    }
    return 0;
}

int refusals_check_mount(const struct target *target, vv_error *err) {
    if (check_kind(target, err) < 0 || check_authority(target, err) < 0 ||
        check_other_mounts(target, err) < 0 || boot_entries_check(target->path, err) < 0 ||
        paths_check_parent(target->path, "the copy has to be made there", err) < 0)
        return vv_error_code(err);
    return check_working_directories(target->path, err);
}

static int refuse_branch(void *context, const struct fs_branch_info *branch, vv_error *err) {
    (void)context;
    return vv_fail(err, -ENOTEMPTY,
                   "the folder would get none of the branches, such as '%s'; merge and delete "
                   "them, or add --yes to leave them in the store",
                   branch->name);
}

int refusals_check_branches(struct varve *db, vv_error *err) {
    return branch_rows_list(db, refuse_branch, NULL, err);
}

/* The last look at the store needs the secret, and by then the folder is unmounted. */
static int check_secret(const struct target *target, vv_error *err) {
    vv_slice secret = SLICE_EMPTY;
    if (secret_for_encrypted_store(&secret, err) < 0) return vv_error_code(err);
    if (secret.len == 0) return vv_fail(err, -ENOKEY, "%s is encrypted", target->store);
    struct answer answer = {0};
    const int rc =
        client_ask(target->path, WIRE_REQUEST(CHECK_KEY, .check_key = wire_bytes(secret)),
                   WIRE__REPLY__KIND_END, &answer, err);
    answer_free(&answer);
    return rc;
}

int refusals_check_store(const struct target *target, struct varve *db, vv_error *err) {
    struct varve_lock lock;
    if (varve_lock_get(db, NULL, &lock, err) < 0) return vv_error_code(err);
    if (lock.age_ns) {
        return vv_fail(
            err, -EPERM,
            "the history is locked, so it cannot be turned off; end the lock with 'varve "
            "retain', or " COPY_INSTEAD);
    }
    return store_is_encrypted(target->store) ? check_secret(target, err) : 0;
}
