#include "tools/history/any_target.h"

#include <unistd.h>

#include "fuse/daemon/requests/store_open.h"

int any_target_resolve(const char *path, struct user_path *out, vv_error *err) {
    struct target direct;
    if (target_find(path, &direct, err) < 0) return vv_error_code(err);
    vv_error ignored;
    if (!direct.is_mount && !direct.is_cluster && !store_is_at(direct.path) &&
        access(direct.path, F_OK) == 0 &&
        user_path_resolve(direct.path, USER_PATH_READ, out, &ignored) == 0 && out->target.is_mount)
        return 0;
    *out = (struct user_path){.target = direct};
    memcpy(out->absolute, direct.path, sizeof out->absolute);
    return 0;
}
