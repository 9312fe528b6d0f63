#include "tools/common/any_target.h"

#include "base/address.h"
#include "base/env/mount_table.h"
#include "tools/common/branch_path.h"

/* A path in a branch counts though it is missing, so that the error names the branch, and so that
 * it can be named below a store's directory or a cluster's address. */
static bool is_in_branch(const char *path, struct user_path *out) {
    vv_error ignored;
    return user_path_locate(path, out, &ignored) > 0 && *out->target.branch &&
           !store_is_at(out->absolute);
}

static bool is_in_mount(const char *path, const struct target *mount, struct user_path *out) {
    vv_error ignored;
    return user_path_locate(path, out, &ignored) > 0 && out->target.is_mount &&
           strcmp(out->target.path, mount->path) == 0;
}

int any_target_resolve(const char *path, struct user_path *out, vv_error *err) {
    if (address_is_cluster(path) && is_in_branch(path, out)) return 0;
    char resolved[PATH_MAX];
    struct target around;
    if (mount_table_resolve_store(path, resolved, err) < 0 ||
        target_find_around(path, &around, err) < 0)
        return vv_error_code(err);
    /* The path may be a symlink that leads out of the mount. */
    if (around.is_mount ? is_in_mount(resolved, &around, out) || is_in_mount(path, &around, out)
                        : is_in_branch(resolved, out))
        return 0;
    *out = (struct user_path){.target = around};
    memcpy(out->absolute, resolved, sizeof out->absolute);
    return 0;
}

bool any_target_is_subfolder(const struct target *target) {
    char branch[VARVE_MAX_NAME + 1];
    const char *const in_branch = branch_path_split(target->shown + 1, branch);
    return target->is_mount && *(in_branch ? in_branch : target->shown + 1);
}

const char *any_target_whole(const struct target *target) {
    return any_target_is_subfolder(target) ? target->store : target->path;
}

int any_target_fail_not_mount_point(const char *dir, vv_error *err) {
    struct target around;
    vv_error ignored;
    if (target_find_around(dir, &around, &ignored) == 0 && around.is_mount)
        return vv_fail(err, -EINVAL,
                       "%s is not a varve mount, but is in one; name %s if you mean all of that",
                       dir, around.path);
    return vv_fail(err, -EINVAL, "%s is not a varve mount; 'findmnt -t %s' lists those that are",
                   dir, MOUNT_TYPE);
}
