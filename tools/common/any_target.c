#include "tools/common/any_target.h"

#include <unistd.h>

#include "base/address.h"
#include "fuse/daemon/requests/store_open.h"

/* A path in a branch counts though it is missing, so that the error names the branch, and so that
 * it can be named below a store's directory or a cluster's address. */
static bool is_within(const char *path, struct user_path *out) {
    vv_error ignored;
    if (user_path_locate(path, out, &ignored) <= 0) return false;
    return *out->target.branch || (out->target.is_mount && access(path, F_OK) == 0);
}

int any_target_resolve(const char *path, struct user_path *out, vv_error *err) {
    if (address_is_cluster(path) && is_within(path, out)) return 0;
    struct target direct;
    if (target_find(path, &direct, err) < 0) return vv_error_code(err);
    if (!address_is_cluster(path) && (direct.is_mount || !store_is_at(direct.path)) &&
        is_within(direct.path, out)) {
        if (direct.is_mount) out->path[0] = '\0';
        return 0;
    }
    *out = (struct user_path){.target = direct};
    memcpy(out->absolute, direct.path, sizeof out->absolute);
    return 0;
}
