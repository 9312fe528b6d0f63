#include "fuse/daemon/shared_requests.h"

#include <limits.h>

#include "base/macros.h"
#include "fs/history/paths.h"

/* The handlers of these keep to the service's `caller`, `access` and `top`. */
static const Wire__Request__KindCase shared[] = {
    WIRE__REQUEST__KIND_LOG,      WIRE__REQUEST__KIND_DIFF,    WIRE__REQUEST__KIND_LIST_RUNS,
    WIRE__REQUEST__KIND_FIND_RUN, WIRE__REQUEST__KIND_RESTORE, WIRE__REQUEST__KIND_UNDO,
};

bool request_is_shared(const Wire__Request *request) {
    for (size_t i = 0; i < VV_COUNT(shared); i++)
        if (shared[i] == request->kind_case) return true;
    return false;
}

/* A command sends no other kind of path. One with ".." would only seem to be below the top. */
static bool is_canonical(const char *path) {
    for (const char *name = path; *path; name++) {
        const size_t len = strcspn(name, "/");
        if (len > FS_MAX_NAME || (len <= strlen("..") && strspn(name, ".") == len)) return false;
        name += len;
        if (!*name) break;
    }
    return true;
}

static int check_paths(char *const *paths, size_t count, const char *top, vv_error *err) {
    for (size_t i = 0; i < count; i++) {
        /* A restore makes each missing parent, and keeps the whole path of each. */
        if (strlen(paths[i]) >= PATH_MAX)
            return vv_fail(err, -ENAMETOOLONG, "a path has at most %d bytes", PATH_MAX - 1);
        if (!is_canonical(paths[i]))
            return vv_fail(err, -EINVAL, "'%s' is no path from the root", paths[i]);
        if (!fs_path_is_within(paths[i], top))
            return vv_fail(err, -EACCES,
                           "permission denied: '%s' is outside what this mount shows; name paths "
                           "in one mount",
                           paths[i]);
    }
    return 0;
}

static int check_restore(const Wire__Restore *restore, const char *top, vv_error *err) {
    if (check_paths(&restore->path, 1, top, err) < 0 ||
        check_paths(&restore->to, restore->to != NULL, top, err) < 0)
        return vv_error_code(err);
    return check_paths(restore->more_paths, restore->n_more_paths, top, err);
}

int request_check_paths(const Wire__Request *request, const char *top, vv_error *err) {
    switch (request->kind_case) {
    case WIRE__REQUEST__KIND_LOG:
        return check_paths(&request->log->path, 1, top, err);
    case WIRE__REQUEST__KIND_DIFF:
        return check_paths(&request->diff->path, 1, top, err);
    case WIRE__REQUEST__KIND_RESTORE:
        return check_restore(request->restore, top, err);
    case WIRE__REQUEST__KIND_UNDO:
        if (request->undo->n_paths == 0) return vv_fail(err, -EINVAL, "name the paths to undo");
        return check_paths(request->undo->paths, request->undo->n_paths, top, err);
    case WIRE__REQUEST__KIND_LIST_RUNS:
    case WIRE__REQUEST__KIND_FIND_RUN:
        return 0;
    default:
        return vv_fail(err, -EACCES, "permission denied: the request is not for other users");
    }
}
