#include "fuse/kernel/mount_context.h"

#include <limits.h>

#include "fuse/kernel/loop.h"

static enum membership membership_of(void *request, gid_t group) {
    if (fuse_req_ctx(request)->gid == group) return MEMBERSHIP_HELD;
    gid_t *const groups = malloc(NGROUPS_MAX * sizeof *groups);
    const int count = groups ? fuse_req_getgroups(request, NGROUPS_MAX, groups) : -ENOMEM;
    enum membership membership = count < 0 ? MEMBERSHIP_UNKNOWN : MEMBERSHIP_NONE;
    for (int i = 0; i < VV_MIN(count, NGROUPS_MAX); i++)
        if (groups[i] == group) membership = MEMBERSHIP_HELD;
    free(groups);
    return membership;
}

struct caller caller_of(fuse_req_t req) {
    const struct fuse_ctx *const context = fuse_req_ctx(req);
    return (struct caller){context->uid, context->pid, membership_of, req};
}

int sync_if_dirsync(fuse_req_t req, int rc) {
    if (rc < 0 || !context_of(req)->syncs_names) return rc;
    loop_hand_over();
    return fs_sync(fs_of(req), FS_ROOT_ID);
}
