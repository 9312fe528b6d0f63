#include "tools/common/any_target.h"

#include <unistd.h>

#include "base/address.h"
#include "base/env/mount_table.h"
#include "fuse/daemon/requests/store_open.h"

/* A path in a branch counts though it is missing, so that the error names the branch, and so that
 * it can be named below a store's directory or a cluster's address. */
static bool is_within(const char *path, struct user_path *out) {
    vv_error ignored;
    if (user_path_locate(path, out, &ignored) <= 0) return false;
    if (!out->target.is_mount) return *out->target.branch;
    if (strcmp(path, out->target.path) == 0) {
        out->path[0] = '\0';
        return true;
    }
    return !store_is_at(path) && (*out->target.branch || access(path, F_OK) == 0);
}

int any_target_resolve(const char *path, struct user_path *out, vv_error *err) {
    char resolved[PATH_MAX];
    if (address_is_cluster(path) && is_within(path, out)) return 0;
    if (mount_table_resolve_store(path, resolved, err) < 0) return vv_error_code(err);
    if (!address_is_cluster(path) && is_within(resolved, out)) return 0;
    *out = (struct user_path){0};
    memcpy(out->absolute, resolved, sizeof out->absolute);
    return target_find(resolved, &out->target, err);
}
