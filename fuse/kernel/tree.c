#include "fuse/kernel/tree.h"

#include "base/log.h"
#include "fs/core/branches.h"
#include "fuse/kernel/mount_context.h"
#include "fuse/kernel/mounts.h"

int tree_open(struct tree *t, struct mount_context *mnt, struct fs *fs, bool is_present,
              vv_error *err) {
    t->mnt = mnt;
    t->fs = fs;
    t->is_branch = fs_branch_name(fs) != NULL;
    return is_present ? mounts_hold_delegation(mnt->all, fs, &t->delegation, err) : 0;
}

void tree_close(struct tree *t) {
    vv_error err;
    if (t->is_branch && t->views && views_is_live(t->views, FS_ROOT_ID) &&
        !fs_branch_is_deleted(t->fs) && fs_release_all(t->fs, &err) < 0)
        vv_log(VV_LOG_ERROR, "branch %s: %s", fs_branch_name(t->fs), err.msg);
    views_close(t->views);
    if (t->delegation) mounts_release_delegation(t->mnt->all, t->delegation);
    fs_branch_release(t->fs);
    t->views = NULL;
    t->delegation = NULL;
    t->fs = NULL;
}

bool tree_invalidate(const struct tree *t, uint64_t id, int64_t offset, int64_t len) {
    return fuse_lowlevel_notify_inval_inode(t->mnt->session, tree_kernel_id(t, id), offset, len) ==
           0;
}

void tree_invalidate_name(const struct tree *t, struct fs_name name) {
    (void)fuse_lowlevel_notify_inval_entry(t->mnt->session, tree_kernel_id(t, name.dir), name.name,
                                           strlen(name.name));
}
